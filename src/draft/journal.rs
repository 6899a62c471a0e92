//! Changing the checkout in steps that can each be taken back, whatever moment a kill chose.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::conflicts::Cause;
use super::owner::Owner;
use super::staging::{Staging, slot};
use super::store::Store;
use super::{Session, read_json, write_json};
use crate::error::hinted;
use crate::tree::{Kind, RelPath, Stamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Moves the user's file or link to the staging folder.
    Take(Stamp),
    /// Moves a staged file or link into the checkout.
    Put(Stamp),
    RemoveFolder {
        mode: u32,
    },
    MakeFolder {
        mode: u32,
    },
    SetMode {
        from: u32,
        to: u32,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub path: RelPath,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The steps may have been taken in part. Recovery takes them back.
    Applying,
    /// All were taken, and the draft has yet to let go of them.
    Applied,
    /// Only the staging folder may be left to tidy.
    Settled,
    /// The steps are being taken back for the user, and the changes then return to the draft.
    Undoing,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Journal {
    pub phase: Phase,
    /// The staging folders in the checkout.
    pub beside: Vec<RelPath>,
    pub steps: Vec<Step>,
    /// Host paths that were replaced although the guest never saw them.
    pub unseen: Vec<RelPath>,
    /// The changes that `apply` reported, which leaves out the folders that only come or go with their files.
    pub listed: BTreeSet<RelPath>,
}

/// Whether `found` is the file that `stamp` was taken of, unchanged but for having been moved.
pub fn is_same_file(stamp: &Stamp, found: Option<Stamp>) -> bool {
    found.is_some_and(|found| Stamp { ctime: stamp.ctime, ..found } == *stamp)
}

impl Journal {
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        read_json(&dir.join("journal.json"))
    }

    pub fn enter(&mut self, phase: Phase, dir: &Path) -> Result<()> {
        self.phase = phase;
        write_json(&dir.join("journal.json"), self)
    }

    pub fn staging(&self, dir: &Path, host: &Store) -> Result<Staging> {
        Staging::open(dir, host, &self.beside)
    }
}

impl Session {
    pub(super) fn take_steps(&self, journal: &Journal, staging: &Staging) -> Result<()> {
        let host = &self.host;
        for (index, Step { path, action }) in journal.steps.iter().enumerate() {
            let staging = staging.near(path);
            let raced =
                || hinted(format!("{path} changed while the draft was being applied"), "run `sandbox apply` again");
            match *action {
                Action::Take(stamp) => {
                    host.rename(path, staging, &slot(index))?;
                    if !is_same_file(&stamp, staging.stamp(&slot(index))?) {
                        bail!(raced());
                    }
                }
                Action::Put(_) => {
                    if !staging.rename_to_free(&slot(index), host, path)? {
                        bail!(raced());
                    }
                }
                Action::RemoveFolder { .. } => {
                    if !host.remove_if_empty(path)? {
                        bail!(raced());
                    }
                }
                Action::MakeFolder { mode } => self.make_folder(path, mode)?,
                Action::SetMode { to, .. } => host.set_mode(path, to)?,
            }
        }
        Ok(())
    }

    /// Takes back each step that was taken, and leaves alone whatever the user has made since.
    pub(super) fn take_steps_back(&mut self, journal: &Journal, staging: &Staging) -> Result<()> {
        for (index, Step { path, action }) in journal.steps.iter().enumerate().rev() {
            let (host, staging) = (&self.host, staging.near(path));
            // A folder that is closed to us is one whose steps were never reached.
            let found = host.stamp(path).unwrap_or_default();
            let folder = found.filter(|found| found.kind == Kind::Dir);
            match *action {
                // Freeing its space is the slow part, which can wait. A full disk may refuse the move.
                Action::Put(stamp) if is_same_file(&stamp, found) => {
                    host.rename(path, staging, &slot(index)).or_else(|_| host.remove(path))?
                }
                Action::Take(_) if staging.stamp(&slot(index))?.is_some() => {
                    let has_folder = found.is_none() && host.create_parents(path, host).is_ok();
                    if !(has_folder && staging.rename_to_free(&slot(index), host, path)?) {
                        self.set_aside(path, Cause::Interrupted, |into, name| staging.copy(&slot(index), into, name))?;
                        staging.remove(&slot(index))?;
                    }
                }
                Action::MakeFolder { .. } if folder.is_some() => drop(host.remove_if_empty(path)?),
                // The folder is there if the step was not reached, or if a kill came before it had its mode.
                Action::RemoveFolder { mode } if folder.is_some_and(|folder| folder.mode != mode) => {
                    host.set_mode(path, mode)?
                }
                Action::RemoveFolder { mode }
                    if found.is_none() && host.is_dir(&path.parent().unwrap_or_default())? =>
                {
                    self.make_folder(path, mode)?
                }
                Action::SetMode { from, to } if folder.is_some_and(|folder| folder.mode == to) => {
                    host.set_mode(path, from)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn make_folder(&self, path: &RelPath, mode: u32) -> Result<()> {
        let owner = Owner::nearest(&self.host, &path.parent().unwrap_or_default());
        self.host.create_dir(path, mode)?;
        owner.inspect(|owner| owner.give(&self.host, path));
        Ok(())
    }
}
