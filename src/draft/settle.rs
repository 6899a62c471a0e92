//! Bringing the draft and its ledger up to date with what a journal's steps did to the checkout.

use std::collections::BTreeSet;

use anyhow::Result;

use super::journal::{Action, Journal, Step, is_same_file};
use super::ledger::Base;
use super::store::PERMISSIONS;
use super::{Session, now};
use crate::tree::{Kind, RelPath, Stamp, spread};

impl Session {
    /// Takes out of the draft what the checkout now has.
    pub(super) fn settle(&mut self, journal: &Journal) -> Result<()> {
        self.writable()?;
        let paths: BTreeSet<&RelPath> = journal.steps.iter().map(|step| &step.path).collect();
        let (mut files, mut folders) = (Vec::new(), BTreeSet::new());
        for &path in &paths {
            self.ledger.hidden.remove(path);
            let unit = self.ledger.unit_of(path).map(|(top, _)| top);
            let drafted = self.tree.kind(path)?;
            if unit.is_some() && drafted.is_some() {
                self.expose(path)?;
            }
            if drafted != Some(Kind::Dir) {
                self.ledger.bases.remove(path);
                files.extend(drafted.map(|_| path));
                folders.extend(path.parent());
                continue;
            }
            folders.insert(path.clone());
            let Some(host) = self.host.stamp(path).unwrap_or_default().filter(|host| host.kind == Kind::Dir) else {
                continue;
            };
            if unit.as_ref().map_or_else(|| self.is_output(path, true), |top| Ok(top == path))? {
                self.ledger.bases.insert(path.clone(), Base::Unit { ino: host.ino, since: now() });
            } else if unit.is_none() {
                self.ledger.bases.insert(path.clone(), Base::of(host));
            }
            if self.tree.is_opaque(path)? {
                self.make_transparent(path)?;
            }
        }
        spread(&files, |path| self.tree.remove(path))?;
        self.excuse(journal)?;
        for folder in RelPath::with_folders(folders).iter().rev() {
            let shape = |stamp: Option<Stamp>| stamp.map(|stamp| (stamp.kind, stamp.mode & PERMISSIONS));
            let drafted = shape(self.tree.stamp(folder)?).filter(|(kind, _)| *kind == Kind::Dir);
            if drafted.is_some() && drafted == shape(self.host.stamp(folder)?) && !self.tree.is_opaque(folder)? {
                self.tree.remove_if_empty(folder)?;
            }
        }
        self.reconcile()?;
        if self.survey(&|_| false)?.changes.iter().all(|change| change.ignored || change.implied) {
            self.ledger.first_run = None;
        }
        self.save()
    }

    /// The journal's steps moved change times on the host. That must not pass for the user's work.
    pub(super) fn excuse(&mut self, journal: &Journal) -> Result<()> {
        let time = now();
        for Step { path, action } in &journal.steps {
            if let Some((top, _)) = self.ledger.unit_of(path) {
                if let Some(host) = self.host.stamp(&top)? {
                    self.ledger.bases.insert(top.clone(), Base::Unit { ino: host.ino, since: time });
                }
                self.ledger.applied.insert(top, time);
            } else if let (Action::Take(_), Some(Base::Seen(seen))) = (action, self.ledger.bases.get_mut(path)) {
                let found = self.host.stamp(path)?;
                seen.stamp = found.filter(|_| is_same_file(&seen.stamp, found)).unwrap_or(seen.stamp);
            }
        }
        self.save()
    }
}
