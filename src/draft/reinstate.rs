//! Ending conflicts by making their versions the draft's changes to what the host has now.

use std::collections::HashSet;

use anyhow::Result;

use super::ledger::{LARGEST_BASE, Seen, merge_modes};
use super::run_log::{Begun, RunLog};
use super::store::Store;
use super::{Cause, Conflict, Reconciled, Session, database_of, now, stack};
use crate::state;
use crate::tree::{Kind, RelPath, Stamp};

/// A layer of versions, which is merged as a run's would be.
pub struct Reinstatement<'a> {
    upper: Store,
    begun: Begun,
    conflicts: Vec<&'a Conflict>,
    paths: HashSet<&'a RelPath>,
}

/// Why a conflict needs no answer.
enum Ending {
    /// The host has the guest's base again: a stash, a rebase or a formatter only passes through other texts.
    TakenBack,
    /// The guest changed only the mode. The user's text, with the merged mode.
    Chmod(Vec<u8>, u32),
}

impl Session {
    /// Like [`Session::reconcile`], and then ends the conflicts that need no answer.
    /// No run may be merging, since its guest has not seen their versions.
    pub fn bring_up_to_date(&mut self) -> Result<Reconciled> {
        self.reconcile()?;
        let (conflicts, mut layer) = (self.conflicts()?, None);
        for conflict in conflicts.iter().rev() {
            let Some(ending) = self.ending_of(conflict)? else { continue };
            let mut into = layer.take().map_or_else(|| Reinstatement::begin(self), Ok)?;
            let merged = if let Ending::Chmod(text, mode) = &ending { Some((&text[..], *mode)) } else { None };
            if !into.overlaps(&conflict.path)? && into.add(self, conflict, merged)? {
                self.outcome.revived.push(conflict.path.clone());
            }
            layer = Some(into);
        }
        layer.map(|layer| layer.finish(self)).transpose()?;
        Ok(self.outcome.clone())
    }

    fn ending_of(&mut self, conflict: &Conflict) -> Result<Option<Ending>> {
        let (path, own) = (&conflict.path, conflict.stamp);
        let is_single = |seen: &&Seen| seen.digest.is_some() && !seen.database && database_of(path).is_none();
        let Some((seen, host)) = conflict.seen.as_ref().filter(is_single).zip(self.host.stamp(path)?) else {
            return Ok(None);
        };
        if conflict.cause != Cause::Edited
            || own.kind == Kind::Dir
            || !self.ledger.is_echo(path) && self.covers(path)?
        {
            return Ok(None);
        }
        if host.mode == seen.stamp.mode && seen.has_content_of(path, &self.host, host) {
            return Ok(Some(Ending::TakenBack));
        }
        // The user's text goes through the draft, so it must be no secret.
        let is_chmod = (own.kind, host.kind) == (Kind::File, Kind::File)
            && seen.has_content_of(&Conflict::version(), &Store::ours(&conflict.dir)?, own)
            && self.classifier.is_tracked(path)?;
        let text = is_chmod.then(|| self.host.read(path, &host, LARGEST_BASE).ok().flatten()).flatten();
        Ok(text.map(|text| Ending::Chmod(text, merge_modes(seen.stamp.mode, host.mode, own.mode))))
    }

    /// Where the guest's view of `path` comes from, and what is there.
    pub fn view(&self, path: &RelPath) -> Result<Option<(&Store, Stamp)>> {
        let store = if self.covers(path)? { &self.tree } else { &self.host };
        Ok(store.stamp(path)?.filter(|stamp| stamp.kind != Kind::Whiteout).map(|stamp| (store, stamp)))
    }
}

impl<'a> Reinstatement<'a> {
    pub fn begin(session: &Session) -> Result<Self> {
        let dir = session.draft.dir.join("scratch/reinstated");
        state::remove_tree(&dir)?;
        let begun = Begun { generation: session.generation.clone(), start: now(), ..Begun::default() };
        Ok(Self { upper: Store::create(&dir)?, begun, conflicts: Vec::new(), paths: HashSet::new() })
    }

    /// Whether `path` must wait for the next layer, since this one has something at, above or beneath it.
    pub fn overlaps(&self, path: &RelPath) -> Result<bool> {
        Ok(self.upper.stamp(path)?.is_some() || path.lineage().any(|step| self.paths.contains(&step)))
    }

    /// Adds the conflict's version, or else `merged` with that mode. Says whether there is a place for it.
    pub fn add(&mut self, session: &mut Session, conflict: &'a Conflict, merged: Option<(&[u8], u32)>) -> Result<bool> {
        let (path, kept) = (&conflict.path, Store::ours(&conflict.dir)?);
        if conflict.is_deletion() && session.view(path)?.is_none() {
            self.conflicts.push(conflict);
            return Ok(true);
        }
        for folder in path.parent().unwrap_or_default().lineage() {
            match session.view(&folder)? {
                Some((_, stamp)) if stamp.kind != Kind::Dir => return Ok(false),
                _ if self.upper.is_dir(&folder)? => {}
                shown => self.upper.create_dir(&folder, shown.map_or(0o755, |(_, stamp)| stamp.mode | 0o700))?,
            }
        }
        match merged {
            Some((content, mode)) => self.upper.tree().write(path, content, mode)?,
            None => stack::link_entry(&kept, &Conflict::version(), &self.upper, path)?,
        }
        self.upper.set_mtime(path, now())?;
        // With no common ancestor, the host's file may be a secret that no guest has seen.
        let is_unrelated = merged.is_none()
            && !conflict.is_deletion()
            && kept.stamp(&Conflict::base())?.is_none()
            && session.ending_of(conflict)?.is_none();
        if is_unrelated && session.host.kind(path)? == Some(Kind::File) {
            self.begun.hidden.insert(path.clone());
            if session.ledger.is_echo(path) {
                session.take_out(path)?;
            }
        }
        self.conflicts.push(conflict);
        self.paths.insert(path);
        Ok(true)
    }

    pub fn finish(self, session: &mut Session) -> Result<()> {
        let seen = [Store::ours(&session.dir().join("tree"))?];
        session.absorb(&self.upper, &RunLog { begun: self.begun, ..RunLog::default() }, &seen)?;
        self.conflicts.into_iter().try_for_each(Conflict::remove)
    }
}
