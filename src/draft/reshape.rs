//! Changes to the draft's form, each in steps that a kill cannot tear.

use anyhow::Result;
use nix::fcntl::RenameFlags;

use super::ledger::Base;
use super::{Session, stack};
use crate::tree::{Kind, RelPath};

impl Session {
    /// Whether the draft has an entry at `path`, or hides the host's from above.
    pub(super) fn covers(&self, path: &RelPath) -> Result<bool> {
        Ok(self.tree.stamp(path)?.is_some() || stack::covers(&self.tree, path)?)
    }

    /// Removes an entry in one step, however much it holds.
    pub(super) fn take_out(&mut self, path: &RelPath) -> Result<()> {
        if self.writable()?.is_dir(path)? {
            let (scratch, name) = self.scratch()?;
            self.tree.rename(path, &scratch, &name)?;
            scratch.remove(&name)?;
        } else {
            self.tree.remove(path)?;
        }
        self.ledger.bases.remove(path);
        Ok(())
    }

    /// Puts an empty, opaque folder in the place of what hides a folder of the host's.
    pub(super) fn replace_with_folder(&mut self, path: &RelPath, mode: u32) -> Result<()> {
        let (scratch, name) = self.scratch()?;
        scratch.create_dir(&name, mode)?;
        scratch.set_opaque(&name, true)?;
        scratch.rename_with(&name, self.writable()?, path, RenameFlags::RENAME_EXCHANGE)?;
        scratch.remove(&name)
    }

    /// Turns an opaque folder into one that hides, name by name, only what the guest saw there.
    pub(super) fn make_transparent(&mut self, folder: &RelPath) -> Result<()> {
        self.writable()?;
        let in_unit = self.ledger.unit_of(folder).is_some();
        for (path, kind) in self.host.list(folder)? {
            let base = self.ledger.bases.get(&path);
            let was_seen = in_unit && !self.ledger.hidden.contains(&path)
                || base.is_some_and(|base| !matches!(base, Base::Echo(_)));
            match self.tree.kind(&path)? {
                None if was_seen => self.tree.create_whiteout(&path)?,
                Some(Kind::Dir) if kind == Kind::Dir => self.tree.set_opaque(&path, true)?,
                _ => {}
            }
        }
        self.tree.set_opaque(folder, false)
    }
}
