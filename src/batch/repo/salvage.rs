//! Saving what a clone's draft holds before both are removed: files as a patch, commits as a bundle.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Delivery;
use crate::checkout::output;
use crate::draft::Draft;
use crate::review::{self, Held, Hold, Item, PatchStyle, Patches, Pending, Publication, Scope};
use crate::state::{self, Dirs};

/// What is in this folder is the only copy of a task's work, so only the user removes it.
pub fn patches(dirs: &Dirs) -> PathBuf {
    dirs.state.join("patches")
}

pub struct Salvage<'a> {
    pub draft: &'a Draft,
    /// The start of the name of each file that is kept among the [`patches`].
    pub stem: String,
}

impl Salvage<'_> {
    /// Writes the changes to `asked`, or else to a file of ours. Unless `accept`, those that need the
    /// user's word, and those in `held`, go in a file apart; they are added to `held`.
    pub fn files(
        &self,
        asked: Option<(&Path, &File)>,
        accept: bool,
        held: &mut Vec<Held>,
        delivery: &mut Delivery,
    ) -> Result<()> {
        let mut session = self.draft.lock()?;
        let pending = Pending::find(&mut session, &Scope::default())?;
        let snapshot = session.into_snapshot()?;
        let is_held = |hold: &Hold| *hold != Hold::Special && !(accept && hold.is_risk());
        held.extend(pending.held().into_iter().filter(|held| is_held(&held.why)));
        held.sort_by(|a, b| a.path.cmp(&b.path));
        held.dedup_by(|a, b| a.path == b.path);
        let patches = Patches::new(&snapshot, PatchStyle::Exact);
        let write = |items: &[&Item], path: &Path, file: &File| {
            let mut out = BufWriter::new(file);
            let written = items.iter().try_for_each(|item| patches.write_change(&item.change, &mut out).map(drop));
            written.and_then(|()| Ok(out.flush()?)).with_context(|| format!("cannot write {}", path.display()))
        };
        let store = |items: &[&Item], ending: &str| -> Result<Option<PathBuf>> {
            if items.is_empty() {
                return Ok(None);
            }
            let path = self.place(ending)?;
            let file = File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?;
            write(items, &path, &file).map(|()| Some(path))
        };
        let items = pending.listed().filter(|item| item.hold != Some(Hold::Special));
        let (guarded, plain): (Vec<_>, Vec<_>) =
            items.partition(|item| held.binary_search_by(|held| held.path.cmp(&item.change.path)).is_ok());
        delivery.held_patch = store(&guarded, "held.patch")?;
        let written = asked.map(|(path, file)| write(&plain, path, file).map(|()| path));
        delivery.patch = match written {
            Some(Ok(path)) => (!plain.is_empty()).then(|| path.into()),
            _ => store(&plain, "patch")?,
        };
        written.transpose().map(drop)
    }

    /// Bundles the guest's commits that the branch does not have, each line of them as `kept/NAME`.
    pub fn commits(&self, delivery: &mut Delivery) -> Result<()> {
        let lines = review::guest_commits(&self.draft.lock()?.into_snapshot()?)?;
        let delivered = lines.iter().find(|line| line.is_current && delivery.commit.is_some());
        let is_delivered = |tip: &String| delivered.is_some_and(|line| line.commits.iter().any(|one| one.id == *tip));
        let mut branches = Vec::new();
        for line in lines.iter().filter(|line| !line.is_broken && !is_delivered(&line.tip)) {
            let (branch, from) = (Some(format!("kept/{}", line.name)), Some(line.name.clone()));
            let wish = Publication { branch, from, accept: true, ..Publication::default() };
            branches.extend(review::publish(self.draft, &wish)?.branch.map(|name| format!("refs/heads/{name}")));
        }
        if !branches.is_empty() {
            let path = self.place("bundle")?;
            let mut bundle = self.draft.checkout().git()?.command(["bundle", "create", "-q"])?;
            output(bundle.arg(&path).args(branches).args(["--not", "--remotes"]).args(&delivery.base))?;
            delivery.bundle = Some(path);
        }
        Ok(())
    }

    fn place(&self, ending: &str) -> Result<PathBuf> {
        let folder = patches(self.draft.dirs());
        state::create_private_dir(&folder)?;
        Ok(folder.join(format!("{}.{ending}", self.stem)))
    }
}
