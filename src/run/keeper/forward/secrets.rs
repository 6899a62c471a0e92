//! Hiding what becomes a secret while the guest runs.

use std::fs::File;

use anyhow::Result;

use super::files::is_folder;
use crate::run::keeper::workspace::Workspace;
use crate::tree::{Kind, RelPath};
use crate::wire::edit::Change;

impl Workspace {
    pub(super) fn is_hidden(&self, path: &RelPath) -> bool {
        path.lineage().any(|step| self.survey.hidden.contains(&step))
    }

    /// Leaves a whiteout in the upper layer, unless the guest has a file of its own there.
    pub(super) fn mask(&mut self, path: &RelPath) -> Result<()> {
        let is_guests = self.layer().version(path)?.is_some_and(|own| own.kind != Kind::Whiteout);
        self.survey.hidden.insert(path.clone());
        if is_folder(self.survey.tree.stamp(path)?) {
            // That hides all of it at once, unless the overlay has looked it up already.
            self.twins.mirror(&[], std::slice::from_ref(path))?;
        }
        if is_guests && self.layer().is_applied(path)? {
            let host = self.survey.tree.stamp(path)?;
            return self.layer().note_kept(path, host);
        }
        self.layer().hide(path)?;
        if let (false, Some(line)) = (is_guests, &self.line) {
            // The overlay may remember the name as absent, and would forget that under memory pressure.
            line.merged.create_file(path, 0o600).ok();
            line.cover(path)?;
        }
        Ok(())
    }

    /// Takes from the guest the files that were shown only because git tracked them. gVisor keeps each open,
    /// and would read the keys that the user puts there next.
    pub(super) fn withdraw_untracked(&mut self) -> Result<()> {
        for top in self.survey.untracked_secrets()? {
            let files = top.entries_in(self.census.entries()).filter(|(_, stamp)| stamp.kind != Kind::Dir);
            for path in Vec::from_iter(files.map(|(path, _)| path.clone())) {
                if self.layer().version(&path)?.is_none_or(|own| !own.is_guests) {
                    self.layer().hide(&path)?;
                    self.send(&path, Change::Remove, None::<File>, 0)?;
                }
                self.mask(&path)?;
            }
            self.survey.hidden.insert(top.clone());
            self.census.replace(&top, Vec::new());
        }
        Ok(())
    }
}
