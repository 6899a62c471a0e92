//! Telling the user's edits from changes of the checkout that are no news to a running guest.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Layer;
use super::ledger::{Base, merge_modes};
use super::run_log::Left;
use super::stack;
use super::store::{Store, ownerless};
use crate::tree::{Kind, RelPath, Stamp};

/// The host's entry at one path.
#[derive(Clone, Copy, Default)]
pub struct HostChange {
    /// When the guest last learned of it.
    pub was: Option<Stamp>,
    pub now: Option<Stamp>,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Verdict {
    /// The host's entry takes the place of the guest's.
    #[default]
    Show,
    /// The guest has that very file already.
    Same,
    /// The guest's version stands.
    Keep,
    /// It stands, and gets this mode.
    Chmod(u32),
}

/// What a layer above the host gives the guest at one path.
#[derive(Clone, Copy)]
pub struct Version {
    /// A whiteout stands for every way of not being there.
    pub kind: Kind,
    pub(super) mode: u32,
    pub(super) is_in_upper: bool,
    /// False for what only repeats the host.
    pub is_guests: bool,
}

impl Layer {
    /// `None` where the guest looks through to the host.
    pub fn version(&self, path: &RelPath) -> Result<Option<Version>> {
        let gone = |is_in_upper| Version { kind: Kind::Whiteout, mode: 0, is_in_upper, is_guests: true };
        if let Some(entry) = self.upper.stamp(path)? {
            let is_guests = entry.kind == Kind::Dir || !self.run.is_users(path, &entry);
            return Ok(Some(Version { kind: entry.kind, mode: entry.mode, is_in_upper: true, is_guests }));
        }
        // What only the upper layer had leaves no whiteout.
        let edit = self.run.edits.get(path);
        let has_vanished = edit.is_some_and(|edit| edit.host.is_some())
            || self.run.delivered()?.map_or(Ok(None), |delivered| delivered.stamp(path))?.is_some();
        if has_vanished || stack::covers(&self.upper, path)? {
            let is_users = edit.is_some_and(|edit| matches!(edit.left, Left::Removal | Left::Mask));
            return Ok(Some(Version { is_guests: !is_users, ..gone(true) }));
        }
        Ok(match self.generation.stamp(path)? {
            Some(Stamp { kind, mode, .. }) => {
                Some(Version { kind, mode, is_in_upper: false, is_guests: !self.run.originals.is_echo(path) })
            }
            None if stack::covers(&self.generation, path)? => Some(gone(false)),
            None => edit.filter(|edit| edit.left == Left::Removal).map(|_| Version { is_guests: false, ..gone(true) }),
        })
    }

    /// Whether no layer above the host has `path`, or hides it.
    pub fn looks_through(&self, path: &RelPath) -> Result<bool> {
        Ok(!stack::covers(&self.upper, path)? && !stack::covers(&self.generation, path)?)
    }

    pub(super) fn holder(&self, version: Version) -> &Store {
        if version.is_in_upper { &self.upper } else { &self.generation }
    }

    /// Call it before looking at the host's `top`, which an `apply` may be halfway through replacing.
    pub fn await_apply(&mut self, top: &RelPath) -> Result<()> {
        self.version(top)?.map_or(Ok(()), |_| self.hold_draft().map(drop))
    }

    /// Gives each of `changes`, which lie within `top`, its verdict, and adds the guest's own paths there.
    /// Nothing stands that was `discarded`.
    pub fn judge(&mut self, top: &RelPath, changes: &mut BTreeMap<RelPath, HostChange>, discarded: bool) -> Result<()> {
        self.run.disown_rewritten(top)?;
        let Some(session) = &mut self.session else { return Ok(()) };
        for layer in self.run.delivered()?.iter().chain([&self.upper, &self.generation]) {
            stack::walk(layer, top, &mut |path, kind| {
                changes.entry(path.clone()).or_default();
                Ok(kind == Kind::Dir && !session.is_output(path, true)?)
            })?;
        }
        let mut displaced = BTreeSet::new();
        for (path, change) in changes.iter_mut().filter(|_| !discarded) {
            if !path.lineage().any(|step| displaced.contains(&step)) {
                change.verdict = self.verdict(path, change.was.map(ownerless), change.now.map(ownerless))?;
            }
            if change.verdict == Verdict::Show && change.now.or(change.was).is_some_and(|host| host.kind != Kind::Dir) {
                displaced.insert(path.clone());
            }
        }
        Ok(())
    }

    fn verdict(&mut self, path: &RelPath, was: Option<Stamp>, now: Option<Stamp>) -> Result<Verdict> {
        let Some(version) = self.version(path)? else { return Ok(Verdict::Show) };
        if self.is_drafted_over(path, version, now)? {
            if version.kind == Kind::Whiteout && version.is_in_upper {
                self.note_delivered(path)?;
            }
            return Ok(Verdict::Keep);
        }
        if now.is_some() && self.holder(version).same(path, &self.host, path)? {
            // A build in the guest must notice a touch.
            return Ok(if version.is_guests { Verdict::Same } else { Verdict::Show });
        }
        let Some(now) = now.filter(|_| version.is_guests) else {
            let is_added = version.is_guests && version.kind != Kind::Whiteout && was.is_none();
            return Ok(if is_added { Verdict::Keep } else { Verdict::Show });
        };
        if now.kind == Kind::Dir {
            let is_replaced = version.kind != Kind::Dir && was.is_some_and(|was| was.kind == Kind::Dir);
            return Ok(if is_replaced { Verdict::Keep } else { Verdict::Show });
        }
        let original = was.and(self.run.originals.get(path));
        Ok(match original.filter(|seen| seen.has_content_of(path, &self.host, now)) {
            Some(seen) if seen.stamp.mode == now.mode => Verdict::Keep,
            Some(seen) if version.kind == Kind::File => {
                Verdict::Chmod(merge_modes(seen.stamp.mode, now.mode, version.mode))
            }
            None if self.is_applied(path)? => Verdict::Keep,
            _ => Verdict::Show,
        })
    }

    /// Whether the draft has the guest's version, and made it from what the host has now, as after an `undo`.
    fn is_drafted_over(&mut self, path: &RelPath, version: Version, now: Option<Stamp>) -> Result<bool> {
        let Some(session) = &mut self.session else { return Ok(false) };
        if session.ledger.is_echo(path) || !session.covers(path)? {
            return Ok(false);
        }
        self.is_draft_stale = true;
        let is_folder = now.is_some_and(|now| now.kind == Kind::Dir);
        let is_guests = match session.tree.kind(path)? {
            None | Some(Kind::Whiteout) => version.kind == Kind::Whiteout,
            // A folder that the host had from the start would stay behind as a ghost.
            Some(Kind::Dir) => {
                let came_later = self.run.edits.get(path).is_some_and(|edit| edit.left == Left::Folder);
                version.kind == Kind::Dir && !is_folder && (now.is_some() || came_later)
            }
            Some(_) => {
                let seen = self.draft.seen_by(&self.run)?;
                let saw = self.run.saw(&seen, path)?.filter(|_| version.kind != Kind::Whiteout);
                saw.map_or(Ok(false), |(layer, _)| layer.same(path, &session.tree, path))?
            }
        };
        Ok(is_guests
            && match session.ledger.bases.get(path).and_then(Base::folder_mode) {
                Some(_) => is_folder,
                None => session.ledger.still_holds(path, &self.host, now)?,
            })
    }

    /// Whether the host has at `path` what the draft had from this guest, as after an `apply`.
    /// The guest may have written more since.
    pub fn is_applied(&self, path: &RelPath) -> Result<bool> {
        let seen = self.draft.seen_by(&self.run)?;
        self.run.saw(&seen, path)?.map_or(Ok(false), |(layer, _)| layer.same(path, &self.host, path))
    }

    /// Remembers the host's entry at `path`, where the guest has just put something, and returns the
    /// host's entries beneath it that this has hidden.
    pub fn note_original(&mut self, path: &RelPath) -> Result<Vec<RelPath>> {
        let is_due = self.run.originals.get(path).is_none() && !self.run.begun.hidden.contains(path);
        let Some(host) = is_due.then(|| self.host.stamp(path)).transpose()?.flatten() else { return Ok(Vec::new()) };
        if host.kind == Kind::Dir && stack::covers(&self.upper, path)? {
            return Ok(self.host.list(path)?.into_iter().map(|(path, _)| path).collect());
        }
        if host.kind != Kind::Dir && host.ctime <= self.run.begun.start {
            self.run.originals.note(path, Some(host), &self.host);
        }
        Ok(Vec::new())
    }
}
