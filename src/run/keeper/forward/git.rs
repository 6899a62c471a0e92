//! Keeping the guest's git folder in step with the host's.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::checkout::{Checkout, GitDirs};
use crate::draft::now;
use crate::rootfs::git::{File, Objects, Repository, Step, staged};
use crate::run::Notice;
use crate::run::keeper::workspace::Workspace;
use crate::tree::{RelPath, Stamp};
use crate::wire::edit::{Change, Edit};

const LARGEST_INDEX: u64 = 128 << 20;
/// How long the guest's git may take to write the index. A lock that lasts longer is a stale one, or waits for an editor.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

impl Workspace {
    pub(super) fn forward_git(&mut self) -> Result<()> {
        let old = self.read_git()?;
        let Some(line) = &mut self.line else { return Ok(()) };
        let target = line.objects.renew()?.into();
        line.ask(&Edit { path: Objects::LINK.into(), change: Change::Link { target }, mtime: 0 }, None)?;
        for step in self.git.state.steps_since(&old.state, &line.merged)? {
            match step {
                Step::Write(path, text) => self.give_git_file(&path, File { content: text.into(), mtime: None })?,
                Step::GiveWay(path) if path.name() == b"index" => self.restore_index(&path)?,
                Step::GiveWay(path) => self.restore_git(&path)?,
            }
        }
        Ok(())
    }

    /// A `git status` that holds the lock may be about to put a refreshed copy of the old index over the new one.
    /// A later one finds the new. Taking the lock would fail the guest's git, and could leave it behind.
    fn restore_index(&mut self, path: &RelPath) -> Result<()> {
        let read = |workspace: &Self| workspace.line.as_ref()?.merged.read(path, LARGEST_INDEX).ok();
        let before = read(self);
        self.restore_git(path)?;
        let lock = path.parent().unwrap_or_default().join("index.lock");
        let holder = || self.line.as_ref()?.merged.stamp(&lock).ok()?;
        let first = holder();
        let is_fresh = |lock: Stamp| lock.mtime.abs_diff(now()) < LOCK_PATIENCE.as_nanos() as u64;
        while first.zip(holder()).is_some_and(|(first, now)| first.ino == now.ino && is_fresh(first)) {
            thread::sleep(Duration::from_millis(2));
        }
        let other = read(self).filter(|after| self.git.files.get(path).is_none_or(|given| given.content != *after));
        let is_back = other.zip(before).is_some_and(|(other, before)| staged(&other) == staged(&before));
        if is_back { self.restore_git(path) } else { Ok(()) }
    }

    /// Names each repository that a new sandbox would have, and this one has not.
    pub(super) fn check_repositories(&mut self) -> Result<()> {
        let Some(line) = &self.line else { return Ok(()) };
        let now = Checkout { root: self.checkout.root.clone(), git: GitDirs::find(&self.checkout.root) };
        for repository in Repository::find_all(&now) {
            let (folder, dot_git) = (&repository.worktree, repository.worktree.join(".git"));
            // A submodule that has left the checkout comes back as plain files.
            let is_filled = || line.merged.list_some(folder, 1).is_ok_and(|entries| !entries.is_empty());
            let is_plain = !folder.is_root() && line.merged.stamp(&dot_git)?.is_none() && is_filled();
            if is_plain || !self.repositories.contains(&repository) {
                self.notices.push(Notice::LateRepository(dot_git));
            }
        }
        Ok(())
    }

    /// Gives the guest the host's file or folder at `path`, or nothing if there is none.
    pub(super) fn restore_git(&mut self, path: &RelPath) -> Result<()> {
        let Some(line) = &self.line else { return Ok(()) };
        if !self.git.files.contains_key(path) && line.merged.stamp(path)?.is_some() {
            self.place(path, Change::Remove, None::<&[u8]>, now())?;
        }
        let files: Vec<_> = path.entries_in(&self.git.files).map(|(path, file)| (path.clone(), file.clone())).collect();
        files.into_iter().try_for_each(|(path, file)| self.give_git_file(&path, file))
    }

    fn give_git_file(&mut self, path: &RelPath, file: File) -> Result<()> {
        let change = Change::File { mode: 0o644, in_place: false };
        self.place(path, change, Some(&file.content[..]), file.mtime.unwrap_or_else(now)).map(drop)
    }
}
