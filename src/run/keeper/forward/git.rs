//! Keeping the guest's git folder in step with the host's.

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
        for step in self.git.state.steps_since(&old.state, &line.merged)? {
            match step {
                Step::Write(path, text) => self.give_git_file(&path, File { content: text.into(), mtime: None })?,
                Step::GiveWay(path) => self.restore_git(&path)?,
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
