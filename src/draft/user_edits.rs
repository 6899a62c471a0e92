//! Making way in a run's layer for the user's edits, so that none is taken for the guest's and no work is lost.

use anyhow::Result;

use super::conflicts::Cause;
use super::ledger::Base;
use super::news::Version;
use super::run_log::{Begun, Edit, Left, RunLog};
use super::store::{PERMISSIONS, Store, ownerless};
use super::{Layer, Reconciled, Session, stack};
use crate::state;
use crate::tree::{Kind, RelPath, Stamp, Tree};

impl Layer {
    /// Takes the draft's lock until [`Layer::end_user_edits`].
    pub(super) fn hold_draft(&mut self) -> Result<(&mut Session, &RunLog)> {
        let session = self.take_session()?;
        Ok((self.session.insert(session), &self.run))
    }

    pub(super) fn take_session(&mut self) -> Result<Session> {
        self.session.take().map_or_else(|| self.draft.lock(), Ok)
    }

    /// Lets the draft give way as the guest has, and says what was set aside.
    pub fn end_user_edits(&mut self) -> Result<Reconciled> {
        let Some(mut session) = self.session.take() else { return Ok(Reconciled::default()) };
        session.set_aside_held(&self.run)?;
        if std::mem::take(&mut self.is_draft_stale) { session.reconcile() } else { Ok(session.outcome) }
    }

    /// A secret has appeared at `path`. The whiteout that hides it is no deletion.
    pub fn hide(&mut self, path: &RelPath) -> Result<()> {
        self.record(path, None, Left::Mask)
    }

    /// The user's edit is about to replace what the guest has at `path`, where the host had `was`. Keeps
    /// work that is not in the draft yet as a conflict.
    pub fn rescue(&mut self, path: &RelPath, was: Option<Stamp>) -> Result<()> {
        let Some(version) = self.version(path)?.filter(|version| version.is_guests) else { return Ok(()) };
        self.is_draft_stale |= self.hold_draft()?.0.covers(path)?;
        let (session, run) = self.hold_draft()?;
        if run.begun.keep && version.is_in_upper { session.rescue(run, path, version, was) } else { Ok(()) }
    }

    /// The user's edit takes the place of what was delivered at `path`, so that the guest can make the same change again.
    pub fn forget_delivered(&self, path: &RelPath, keeps_folder: bool) -> Result<()> {
        match self.run.delivered()? {
            Some(delivered) if !(keeps_folder && delivered.is_dir(path)?) => delivered.remove(path),
            _ => Ok(()),
        }
    }

    /// Keeps the guest's `path` in [`Layer::held`] while the folder around it is replaced.
    pub fn hold(&mut self, path: &RelPath) -> Result<()> {
        let Some(version) = self.version(path)? else { return Ok(()) };
        if matches!(version.kind, Kind::Whiteout | Kind::Special) {
            return Ok(());
        }
        if version.kind == Kind::Dir && self.session.as_mut().map_or(Ok(false), |draft| draft.is_output(path, true))? {
            return self.rescue(path, None);
        }
        // The new folder will hide the generation, whose version must still count as one that the guest has seen.
        if self.is_drafted(path)? {
            let delivered = self.run.begin_delivering()?;
            if delivered.stamp(path)?.is_none() && self.run.saw(&self.draft.seen_by(&self.run)?, path)?.is_some() {
                link_one(&self.generation, path, &delivered)?;
            }
        }
        link_one(self.holder(version), path, &self.held()?)
    }

    /// A file that is left in it becomes a conflict.
    pub fn held(&self) -> Result<Store> {
        Store::create(&self.run.part("held"))
    }

    /// Whether the draft that the guest has mounted has something at `path`.
    pub fn is_drafted(&self, path: &RelPath) -> Result<bool> {
        Ok(self.generation.stamp(path)?.is_some())
    }

    /// The draft as the guest has it mounted, to be changed. `None` while another sandbox has it too.
    pub fn claim_generation(&mut self) -> Result<Option<Tree>> {
        let (session, run) = self.hold_draft()?;
        for layer in session.draft.layers()?.iter().filter(|layer| **layer != run.dir) {
            if Begun::read(layer)?.is_some_and(|begun| begun.generation == run.begun.generation) {
                return Ok(None);
            }
        }
        (session.generation == run.begun.generation).then(|| session.writable()).transpose()?;
        Ok(Some(self.generation.tree().subtree(&RelPath::root())?))
    }

    /// Should the sandbox die before the edit's result is noted, `path` is not merged.
    pub fn begin_edit(&mut self, path: &RelPath) -> Result<()> {
        self.under_way.push(path.clone());
        self.disregard(path)
    }

    /// For the edits that an error has cut short, while the guest lives on.
    pub fn give_up_edits(&mut self) -> Result<()> {
        let mut paths = std::mem::take(&mut self.under_way);
        paths.retain(|path| self.run.edits.get(path).is_some_and(|edit| edit.left == Left::Litter));
        let noted: Vec<_> = paths.iter().map(|path| self.note_spoilt(path)).collect();
        noted.into_iter().collect()
    }

    /// What is at `path` is never merged.
    pub fn disregard(&mut self, path: &RelPath) -> Result<()> {
        let is_known = self.run.edits.get(path).is_some_and(|edit| edit.left == Left::Litter);
        if is_known { Ok(()) } else { self.record(path, None, Left::Litter) }
    }

    /// The guest's `path` is now a copy of `host` with the time `mtime`, or is gone.
    pub fn note_shown(&mut self, path: &RelPath, host: Option<Stamp>, mtime: i64) -> Result<()> {
        let left = match host {
            None => Left::Removal,
            Some(host) if host.kind == Kind::Dir => Left::Folder,
            Some(host) => {
                let shape = |stamp: &Stamp, mtime| (stamp.kind, stamp.mode & PERMISSIONS, mtime);
                // The guest may have added to the copy before that got its time.
                let copy = self.run.copy_at(path)?.filter(|copy| copy.stamp.size <= host.size);
                copy.filter(|copy| shape(&copy.stamp, copy.stamp.mtime) == shape(&host, mtime))
                    .map_or(Left::Own, Left::Copy)
            }
        };
        self.run.originals.note(path, host.map(ownerless), &self.host);
        self.record(path, host, left)
    }

    /// The guest could not take the edit. What it has at `path` is neither its work nor the host's file.
    pub fn note_spoilt(&mut self, path: &RelPath) -> Result<()> {
        let left = self.run.copy_at(path)?.map_or(Left::Removal, Left::Copy);
        self.record(path, None, left)
    }

    /// The guest's version of `path` now rests on `host`, and stays its own.
    pub fn note_kept(&mut self, path: &RelPath, host: Option<Stamp>) -> Result<()> {
        self.run.originals.note(path, host.map(ownerless), &self.host);
        match self.version(path)? {
            Some(version) if version.is_in_upper => self.record(path, host, Left::Own),
            _ => Ok(()),
        }
    }

    /// Like [`Layer::note_shown`], for a file that the guest had already, and may still have open.
    pub fn note_same(&mut self, path: &RelPath, host: Option<Stamp>) -> Result<()> {
        // The time comes first, so that a write during the comparison stays the guest's.
        match self.upper.stamp(path)? {
            Some(own) if self.upper.same(path, &self.host, path)? => self.note_shown(path, host, own.mtime),
            _ => self.note_kept(path, host),
        }
    }

    pub(super) fn record(&mut self, path: &RelPath, host: Option<Stamp>, left: Left) -> Result<()> {
        self.run.append(Edit { path: path.clone(), host: host.map(ownerless), left })
    }
}

impl Session {
    fn rescue(&mut self, run: &RunLog, path: &RelPath, version: Version, was: Option<Stamp>) -> Result<()> {
        let (upper, seen) = (run.upper()?, self.draft.seen_by(run)?);
        let saw = run.saw(&seen, path)?;
        let is_at_stake = match version.kind {
            Kind::Dir if self.is_output(path, true)? => return self.shelve_copy(run, path),
            Kind::Dir | Kind::Special => return Ok(()),
            Kind::Whiteout => {
                let is_drafted = self.covers(path)? && self.tree.kind(path)?.is_none_or(|kind| kind == Kind::Whiteout);
                if is_drafted || run.saw_deleted(&seen, path)? {
                    return Ok(());
                }
                let kinds = was.map(|was| was.kind).zip(self.host.kind(path)?);
                kinds.is_some_and(|kinds| kinds != (Kind::Dir, Kind::Dir))
            }
            _ if saw.map_or(Ok(false), |(layer, _)| upper.same(path, layer, path))? => return Ok(()),
            _ => {
                let is_original =
                    run.originals.get(path).zip(upper.stamp(path)?).is_some_and(|(seen, own)| {
                        seen.stamp.mode == own.mode && seen.has_content_of(path, &upper, own)
                    });
                !is_original && !upper.same(path, &self.host, path)?
            }
        };
        if is_at_stake && self.is_output(path, false)? {
            self.shelve_copy(run, path)?;
        } else if is_at_stake {
            if self.ledger.bases.get(path).and_then(Base::digest).is_none() && !run.begun.hidden.contains(path) {
                let base = self.earlier_base(path, run)?;
                self.ledger.bases.insert(path.clone(), base);
            }
            self.set_aside(path, Cause::Edited, |into, name| match version.kind {
                Kind::Whiteout => into.create_whiteout(name),
                _ => upper.copy(path, into, name),
            })?;
        }
        // The draft's version, if the guest worked from it, would only be a second and older conflict.
        let is_outdated = self.tree.stamp(path)?.zip(saw).is_some_and(|(drafted, (_, saw))| match drafted.kind {
            Kind::Dir => false,
            Kind::Whiteout => saw.kind == Kind::Whiteout,
            _ => saw.ino == drafted.ino,
        });
        if is_outdated { self.take_out(path) } else { Ok(()) }
    }

    /// Shelves the ignored file or tree that the upper layer has at `path`, which is about to go.
    fn shelve_copy(&mut self, run: &RunLog, path: &RelPath) -> Result<()> {
        let (upper, holder) = (run.upper()?, Store::create(&run.part("output"))?);
        let Some(kind) = upper.kind(path)?.filter(|kind| *kind != Kind::Whiteout) else { return Ok(()) };
        holder.remove(path)?;
        holder.create_parents(path, &upper)?;
        // A file may be overwritten in place.
        if kind == Kind::Dir {
            stack::link_entry(&upper, path, &holder, path)
        } else {
            upper.copy(path, &holder, path)
        }?;
        self.shelve(&holder, path, "run")
    }

    /// Keeps the files that were held and never put back.
    pub(super) fn set_aside_held(&mut self, run: &RunLog) -> Result<()> {
        let folder = run.part("held");
        if !folder.exists() || !run.begun.keep {
            return state::remove_tree(&folder);
        }
        let held = Store::ours(&folder)?;
        stack::walk(&held, &RelPath::root(), &mut |path, kind| {
            if kind != Kind::Dir {
                self.set_aside(path, Cause::Edited, |into, name| held.link(path, into, name))?;
            }
            Ok(true)
        })?;
        state::remove_tree(&folder)
    }
}

/// Gives `to` the entry at `path`, without what lies beneath it.
fn link_one(from: &Store, path: &RelPath, to: &Store) -> Result<()> {
    to.create_parents(path, from)?;
    match from.stamp(path)? {
        _ if to.stamp(path)?.is_some() => Ok(()),
        Some(folder) if folder.kind == Kind::Dir => to.create_dir(path, folder.mode),
        _ => from.link(path, to, path),
    }
}
