//! Taking back the last `apply`: the checkout is as before it, and the changes are in the draft again.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use nix::fcntl::AtFlags;
use nix::unistd::{AccessFlags, faccessat};

use super::journal::{Action, Journal, Phase, Step, is_same_file};
use super::owner::Owner;
use super::release::Uninterrupted;
use super::staging::{Staging, slot};
use super::store::Store;
use super::{Session, now};
use crate::error::hinted;
use crate::tree::{Kind, RelPath};

#[derive(Debug, PartialEq, Eq)]
pub enum Undone {
    /// There is no `apply` to take back.
    Nothing,
    /// The user has changed these paths since, so nothing was touched.
    Refused(Vec<RelPath>),
    Restored(Vec<RelPath>),
}

impl Session {
    pub fn undo(&mut self) -> Result<Undone> {
        let (closed, dir) = (self.closed_record(), self.open_record());
        let Some(mut journal) = Journal::read(&closed)? else { return Ok(Undone::Nothing) };
        self.reconcile()?;
        let edited = self.edited_since(&mut journal, &Store::ours(&closed.join("returned"))?)?;
        if !edited.is_empty() {
            return Ok(Undone::Refused(edited));
        }
        self.check_writable(&journal)?;
        fs::rename(&closed, &dir)?;
        let staged = self.stage_originals(&mut journal, &dir);
        let _uninterrupted = Uninterrupted::begin();
        // Later work leaves the draft for a moment, and the ledger then forgets what that covers.
        journal.unseen.extend(self.ledger.hidden.iter().cloned());
        let begun = staged.and_then(|()| journal.enter(Phase::Undoing, &dir));
        self.recover_release().and(begun)?;
        Ok(Undone::Restored(journal.listed.into_iter().collect()))
    }

    /// The paths where taking a step back would destroy something of the user's.
    fn edited_since(&self, journal: &mut Journal, returned: &Store) -> Result<Vec<RelPath>> {
        let paths = |pick: fn(&Action) -> bool| -> HashSet<RelPath> {
            journal.steps.iter().filter(|step| pick(&step.action)).map(|step| step.path.clone()).collect()
        };
        let made = paths(|action| matches!(action, Action::Put(_) | Action::MakeFolder { .. }));
        let removed = paths(|action| matches!(action, Action::Take(_) | Action::RemoveFolder { .. }));
        let mut edited = BTreeSet::new();
        for Step { path, action } in &mut journal.steps {
            let found = self.host.stamp(path)?;
            let is_intact = match action {
                Action::Put(stamp) => {
                    let is_intact = is_same_file(stamp, found) || self.host.same(path, returned, path)?;
                    *stamp = found.unwrap_or(*stamp);
                    is_intact
                }
                Action::MakeFolder { .. } if removed.contains(path) => {
                    let inside = strangers(&self.host, path, &made)?;
                    found.is_some_and(|found| found.kind == Kind::Dir) && inside == 0
                }
                Action::Take(_) | Action::RemoveFolder { .. } if !made.contains(path) => {
                    let parent = path.parent().unwrap_or_default();
                    found.is_none() && (removed.contains(&parent) || self.host.is_dir(&parent)?)
                }
                _ => true,
            };
            edited.extend((!is_intact).then(|| path.clone()));
        }
        Ok(edited.into_iter().collect())
    }

    /// An undo cannot itself be taken back, so it must not run into a read-only folder halfway.
    fn check_writable(&self, journal: &Journal) -> Result<()> {
        let is_mode = |step: &&Step| matches!(step.action, Action::SetMode { .. });
        let opened: HashSet<&RelPath> = journal.steps.iter().filter(is_mode).map(|step| &step.path).collect();
        let folders: BTreeSet<RelPath> =
            journal.steps.iter().filter(|step| !is_mode(step)).filter_map(|step| step.path.parent()).collect();
        for folder in folders.iter().filter(|folder| !opened.contains(folder)) {
            let access =
                || self.host.tree().at(folder, |dir, name| faccessat(dir, name, AccessFlags::W_OK, AtFlags::empty()));
            if self.host.is_dir(folder)? && access().is_err() {
                bail!(hinted(format!("nothing was undone: cannot write in {folder}"), "make that folder writable"));
            }
        }
        Ok(())
    }

    fn stage_originals(&self, journal: &mut Journal, dir: &Path) -> Result<()> {
        journal.beside = Staging::choose(dir, &self.host, journal.steps.iter().map(|step| &step.path))?;
        journal.enter(Phase::Settled, dir)?;
        let staging = journal.staging(dir, &self.host)?;
        for (index, Step { path, action }) in journal.steps.iter().enumerate() {
            if matches!(action, Action::Take(_)) {
                let (files, staging) = (&staging.own, staging.near(path));
                if staging.stamp(&slot(index))?.is_none() {
                    files.copy(&slot(index), staging, &slot(index))?;
                    Owner::nearest(&self.host, path).inspect(|owner| owner.give(staging, &slot(index)));
                }
                // What was built from the applied version must not look newer than the restored one.
                staging.set_mtime(&slot(index), now()).with_context(|| format!("cannot restore {path}"))?;
            }
        }
        Ok(())
    }
}

/// How many entries beneath `folder` are not among `known`.
fn strangers(host: &Store, folder: &RelPath, known: &HashSet<RelPath>) -> Result<usize> {
    let mut count = 0;
    super::stack::walk(host, folder, &mut |path, _| {
        count += usize::from(!known.contains(path));
        Ok(count == 0)
    })?;
    Ok(count)
}
