//! Which checkout, and which CI job, a draft belongs to. A path tells neither: a checkout can be moved or
//! replaced, and a runner gives one folder to job after job.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, statfs};
use serde::{Deserialize, Serialize};

use super::run_log::Begun;
use super::{Draft, Meta, children, claim, write_json};

#[derive(Default, Serialize, Deserialize)]
pub struct Belonging {
    /// When the checkout's folder was made, which tells it from a later one at the same path.
    born: Option<SystemTime>,
    /// With `born`, this finds the folder under another name.
    ino: Option<u64>,
    /// The last job that has used the draft.
    job: Option<String>,
}

impl Belonging {
    fn is_at(&self, other: &Self) -> bool {
        self.born.is_some() && (self.born, self.ino) == (other.born, other.ino)
    }

    fn of(checkout: &Path) -> Self {
        // On overlayfs, as in a container, a folder is born again when it is first written to.
        let is_stable = statfs(checkout).is_ok_and(|found| found.filesystem_type() != OVERLAYFS_SUPER_MAGIC);
        let folder = checkout.metadata().ok().filter(|_| is_stable);
        Self {
            born: folder.as_ref().and_then(|folder| folder.created().ok()),
            ino: folder.map(|folder| folder.ino()),
            job: None,
        }
    }
}

impl Draft {
    /// What to record now. A command without the job's variables, as under `sudo`, leaves the job as it was.
    pub(super) fn belonging(&self) -> Belonging {
        let job = self.dirs.job.clone().or_else(|| Meta::read(&self.dir).ok()??.belonging.job);
        Belonging { job, ..Belonging::of(&self.checkout.root) }
    }

    /// Whether an earlier checkout at this path, or an earlier job, has left it.
    pub(super) fn is_inherited(&self) -> Result<bool> {
        let then = Meta::read(&self.dir)?.map(|meta| meta.belonging).unwrap_or_default();
        let (born, job) = (Belonging::of(&self.checkout.root).born, &self.dirs.job);
        Ok(then.born.zip(born).is_some_and(|(then, now)| then != now) || job.is_some() && *job != then.job)
    }

    /// Takes over the draft that the checkout had before it was moved, unless a sandbox is running on that.
    pub(super) fn follow_move(&self) -> Result<()> {
        let (root, now) = (&self.checkout.root, Belonging::of(&self.checkout.root));
        let is_led_here = |meta: &Meta| meta.checkout.canonicalize().is_ok_and(|real| real == *root);
        let is_ours = |meta: &Meta| {
            // A bind mount shows one folder at two paths.
            let has_left = || meta.checkout == *root || !Belonging::of(&meta.checkout).is_at(&now) || is_led_here(meta);
            meta.belonging.is_at(&now) && has_left()
        };
        let read = |dir: &Path| Meta::read(dir).ok().flatten().filter(is_ours);
        let Some(dir) = children(&self.dirs.state.join("drafts"))?.into_iter().find(|dir| read(dir).is_some()) else {
            return Ok(());
        };
        let former = Self { dir, ..self.clone() };
        // Another command may be taking it over too.
        let Some((_lock, meta)) = former.mutex().ok().and_then(|lock| Some((lock, read(&former.dir)?))) else {
            return Ok(());
        };
        for layer in former.layers()? {
            if Begun::read(&layer)?.is_some() && claim(&layer).is_none() {
                return Ok(());
            }
        }
        write_json(&former.dir.join("meta.json"), &Meta { checkout: root.clone(), ..meta })?;
        Ok(fs::rename(&former.dir, &self.dir)?)
    }
}
