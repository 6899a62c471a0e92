//! Keeping the guest's git folder in step with the host's.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::draft::now;
use crate::rootfs::git::{File, Objects, Step};
use crate::run::keeper::workspace::Workspace;
use crate::tree::RelPath;
use crate::wire::edit::{Change, Edit};

impl Workspace {
    pub(super) fn forward_git(&mut self) -> Result<()> {
        let old = self.read_git()?;
        let Some(line) = &mut self.line else { return Ok(()) };
        let target = line.objects.renew()?.into();
        line.ask(&Edit { path: Objects::LINK.into(), change: Change::Link { target }, mtime: 0 }, None)?;
        let steps = self.git.state.steps_since(&old.state, &line.merged)?;
        let is_changed = |path: &&RelPath| path.name() != b"index" && old.files.get(*path) != self.git.files.get(*path);
        let changed = self
            .git
            .files
            .keys()
            .chain(old.files.keys().filter(|path| !self.git.files.contains_key(*path)))
            .filter(is_changed);
        let mut writes = BTreeMap::new();
        for step in changed.cloned().map(Step::GiveWay).chain(steps) {
            match step {
                Step::Write(path, text) => writes.insert(path, Some(File { content: text.into_bytes(), mtime: None })),
                Step::GiveWay(path) if self.git.files.contains_key(&path) => {
                    writes.insert(path.clone(), self.git.files.get(&path).cloned())
                }
                Step::GiveWay(path) if line.merged.stamp(&path)?.is_some() => writes.insert(path, None),
                Step::GiveWay(_) => None,
            };
        }
        // Refs that are set aside are written before the names that held them go.
        writes.into_iter().rev().try_for_each(|(path, file)| self.give_git_file(&path, file))
    }

    /// `None` removes it.
    pub(super) fn give_git_file(&mut self, path: &RelPath, file: Option<File>) -> Result<()> {
        let change = if file.is_some() { Change::File { mode: 0o644, in_place: false } } else { Change::Remove };
        let mtime = file.as_ref().and_then(|file| file.mtime).unwrap_or_else(now);
        self.place(path, change, file.as_ref().map(|file| &file.content[..]), mtime).map(drop)
    }
}
