//! Taking a run's upper layer into the draft: first record what it covers, then move it.

use std::io::Read;

use anyhow::Result;

use super::conflicts::Cause;
use super::git_overlap::Overlap;
use super::ledger::{Base, LARGEST_BASE, Seen};
use super::run_log::{Begun, Left, RunLog};
use super::stack::{self, Folding, Whiteouts, is_too_deep};
use super::store::Store;
use super::units::{database_files, database_of};
use super::{Session, now};
use crate::state;
use crate::tree::{Kind, RelPath, Stamp};

struct Intake<'a> {
    session: &'a mut Session,
    upper: &'a Store,
    run: &'a RunLog,
    /// The layers that the guest saw above the host, from the highest down.
    seen: &'a [Store],
    /// Whether the draft may hold versions that this guest did not see.
    diverged: bool,
    /// The user's files that were forwarded to the guest.
    forwarded: Vec<RelPath>,
}

impl Session {
    /// Merges `upper`, a layer over the checkout, and leaves it empty of changes.
    pub(super) fn absorb(&mut self, upper: &Store, run: &RunLog, seen: &[Store]) -> Result<()> {
        if upper.list(&RelPath::root())?.is_empty() {
            return Ok(());
        }
        self.reconcile()?;
        self.writable()?;
        let diverged = self.generation != run.begun.generation || !run.edits.is_empty();
        let unseen: Vec<_> =
            run.begun.hidden.iter().filter(|path| !self.ledger.bases.contains_key(*path)).cloned().collect();
        self.ledger.hidden.extend(unseen);
        let mut intake = Intake { session: self, upper, run, seen, diverged, forwarded: Vec::new() };
        intake.folder(&RelPath::root(), true)?;
        let forwarded = intake.forwarded;
        self.ledger.active = now();
        self.ledger.first_run.get_or_insert(run.begun.start);
        self.save()?;
        for (path, kind) in upper.list(&RelPath::root())? {
            let whiteouts = if path.as_bytes() == b".git" { Whiteouts::All } else { Whiteouts::Over(&self.host) };
            Folding { upper, lower: &self.tree, bin: self.bin.as_ref() }.fold(&path, kind, whiteouts)?;
        }
        // A build may have read the old text after the host's file was written.
        forwarded.iter().try_for_each(|path| self.tree.set_mtime(path, now()))?;
        self.reconcile().map(drop)
    }

    /// Gives each of the draft's entries within `top` a base of its own, since git has stopped ignoring that tree.
    pub(super) fn dissolve_unit(&mut self, top: &RelPath, since: i64) -> Result<()> {
        self.writable()?;
        self.ledger.bases.remove(top);
        let (upper, host) = (Store::ours(&self.dir().join("tree"))?, self.host.stamp(top)?);
        let run = RunLog { begun: Begun { start: since, ..Begun::default() }, ..RunLog::default() };
        let mut intake =
            Intake { session: self, upper: &upper, run: &run, seen: &[], diverged: false, forwarded: Vec::new() };
        upper.stamp(top)?.map_or(Ok(()), |entry| intake.entry(top, entry, host))
    }
}

impl Intake<'_> {
    fn folder(&mut self, folder: &RelPath, on_host: bool) -> Result<()> {
        let upper = self.upper;
        for (path, kind) in upper.list(folder)? {
            if path.as_bytes() == b".git" {
                stack::trim(upper, &path)?;
                if self.diverged {
                    Overlap { upper, draft: &self.session.tree, seen: self.seen }.settle(&path)?;
                }
            } else if is_too_deep(&path) {
                self.session.set_aside(&path, Cause::TooDeep, |into, name| upper.rename(&path, into, name))?;
            } else if on_host || self.diverged || matches!(kind, Kind::Dir | Kind::Whiteout) {
                let host = if on_host { self.session.host.stamp(&path)? } else { None };
                upper.stamp(&path)?.map_or(Ok(()), |entry| self.entry(&path, entry, host))?;
            }
        }
        Ok(())
    }

    fn entry(&mut self, path: &RelPath, entry: Stamp, host: Option<Stamp>) -> Result<()> {
        let (is_dir, host_is_dir) = (entry.kind == Kind::Dir, host.is_some_and(|host| host.kind == Kind::Dir));
        let is_users = self.run.is_users(path, &entry);
        if is_users && !is_dir {
            return self.users_entry(path, entry);
        }
        let drafted = self.session.tree.kind(path)?;
        if entry.kind == Kind::Whiteout && host.is_none() && drafted.is_none() {
            return self.upper.remove(path);
        }
        if is_dir && self.diverged && host.is_none() && self.saw(path)?.is_none() {
            // A folder that was renamed into place is opaque even where it replaced nothing.
            self.upper.set_opaque(path, false)?;
        }
        let replaces = !is_dir || self.upper.is_opaque(path)?;
        if self.diverged && drafted.is_some_and(|kind| replaces || kind != Kind::Dir) {
            self.keep_other_runs_work(path)?;
        }
        if self.session.ledger.hidden.contains(path) && host.is_some() {
            if entry.kind == Kind::Whiteout {
                self.session.tree.remove(path)?;
                return self.upper.remove(path);
            }
            return self.folder(path, false);
        }
        if (is_dir || host_is_dir) && self.is_unit(path)? {
            return self.unit(path, host, !replaces && drafted.is_none());
        }
        if let Some(host) = host {
            if !is_dir && self.upper.same(path, &self.session.host, path)? {
                if drafted.is_none()
                    && entry.mtime == host.mtime
                    && !self.session.covers(path)?
                    && !self.is_in_replaced_folder(path)?
                {
                    return self.upper.remove(path);
                }
                self.session.ledger.bases.insert(path.clone(), Base::Echo(host));
                return Ok(());
            }
            self.remember(path, host, entry.kind == Kind::File, true)?;
            if host_is_dir && replaces {
                self.remember_beneath(path)?;
            }
        }
        if host.is_none() && !is_dir && self.run.originals.get(path).is_some() {
            // The user has removed the file that the guest was changing.
            let base = self.session.earlier_base(path, self.run)?;
            self.session.ledger.bases.entry(path.clone()).or_insert(base);
        }
        if !is_dir {
            return self.remember_database(path, host);
        }
        if let Some(host) = host.filter(|_| is_users && host_is_dir) {
            self.upper.set_mode(path, host.mode)?;
        }
        self.folder(path, host_is_dir)
    }

    fn is_in_replaced_folder(&self, path: &RelPath) -> Result<bool> {
        stack::covers(self.upper, &path.parent().unwrap_or_default())
    }

    /// A forwarded file becomes an echo, unless the draft has a version that still stands.
    fn users_entry(&mut self, path: &RelPath, entry: Stamp) -> Result<()> {
        let session = &mut *self.session;
        let is_free = session.tree.stamp(path)?.is_none() || session.ledger.is_echo(path);
        match self.run.edits.get(path).and_then(|edit| edit.host) {
            Some(host) if is_free && entry.kind == Kind::File && !session.is_output(path, false)? => {
                session.ledger.bases.insert(path.clone(), Base::Echo(host));
                self.forwarded.push(path.clone());
                Ok(())
            }
            _ => {
                // In a folder that the guest replaced, a base would turn the entry's absence into a deletion.
                if is_free && !session.ledger.is_echo(path) {
                    session.ledger.bases.remove(path);
                }
                self.upper.remove(path)
            }
        }
    }

    fn is_unit(&mut self, path: &RelPath) -> Result<bool> {
        match self.session.ledger.bases.get(path) {
            Some(base) => Ok(matches!(base, Base::Unit { .. })),
            None => self.session.is_output(path, true),
        }
    }

    /// `lost_its_draft`: the upper layer only adds to this tree, and the draft has none of it.
    fn unit(&mut self, path: &RelPath, host: Option<Stamp>, lost_its_draft: bool) -> Result<()> {
        self.drop_masks(path)?;
        if self.upper.stamp(path)?.is_none() {
            return Ok(());
        }
        // The user's files were forwarded while git did not ignore this tree.
        for (inner, _) in path.entries_in(&self.run.edits) {
            if self
                .upper
                .stamp(inner)?
                .is_some_and(|own| own.kind != Kind::Dir && self.run.is_users(inner, &own) && inner != path)
            {
                self.upper.remove(inner)?;
            }
        }
        let seen_at = self.run.saw_tree_at(path);
        let applied = self.session.ledger.applied.get(path).copied().filter(|applied| *applied > seen_at);
        let built_on_draft = self.seen.last().map_or(Ok(false), |generation| generation.is_dir(path))?;
        if lost_its_draft && applied.is_none() && (built_on_draft || self.session.outcome.dropped_units.contains(path))
        {
            return self.session.shelve(self.upper, path, "run");
        }
        if let Some(host) = host {
            let unit = Base::Unit { ino: host.ino, since: applied.unwrap_or(seen_at) };
            if self.session.lies_beside_hosts(path)? {
                self.session.ledger.bases.remove(path);
            }
            self.session.ledger.bases.entry(path.clone()).or_insert(unit);
        }
        stack::trim(self.upper, path)
    }

    /// A mask, and the folders that were copied up for it, are no work of the guest's in the ignored tree `top`.
    fn drop_masks(&self, top: &RelPath) -> Result<()> {
        for (mask, _) in top.entries_in(&self.run.edits).filter(|(_, edit)| edit.left == Left::Mask) {
            if self.upper.kind(mask)? == Some(Kind::Whiteout) && self.session.tree.kind(mask)?.is_none() {
                self.upper.remove(mask)?;
                for folder in mask.lineage().rev().skip(1).take_while(|folder| folder.is_within(top)) {
                    if !stack::covers(self.upper, &folder)? {
                        self.upper.remove_if_empty(&folder)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The layer above the host in which the guest saw `path`.
    fn saw(&self, path: &RelPath) -> Result<Option<(&Store, Stamp)>> {
        self.run.saw(self.seen, path)
    }

    /// Sets aside what the draft has at or beneath `path` that this guest replaces without having seen it.
    fn keep_other_runs_work(&mut self, path: &RelPath) -> Result<()> {
        let Some(drafted) = self.session.tree.stamp(path)? else { return Ok(()) };
        if self.session.ledger.is_echo(path) || self.session.is_output(path, drafted.kind == Kind::Dir)? {
            return Ok(());
        }
        let is_known = match drafted.kind {
            Kind::Dir => {
                return self
                    .session
                    .tree
                    .list(path)?
                    .iter()
                    .try_for_each(|(child, _)| self.keep_other_runs_work(child));
            }
            Kind::Whiteout => {
                self.run.saw_deleted(self.seen, path)?
                    || self.is_in_replaced_folder(path)?
                    || self.upper.kind(path)?.is_none_or(|kind| kind == Kind::Whiteout)
            }
            _ => {
                let saw = self.saw(path)?;
                saw.is_some_and(|(_, saw)| saw.ino == drafted.ino) || self.session.tree.same(path, self.upper, path)?
                // An `undo` returns a version as a copy.
                || saw.map_or(Ok(false), |(layer, _)| self.session.tree.same(path, layer, path))?
            }
        };
        if is_known { Ok(()) } else { self.session.keep_as_conflict(path, Cause::OtherRun) }
    }

    /// Records the host's entry as the base of `path`. One that the guest cannot have seen is a conflict
    /// if the guest changed that very path (`is_named`), and is otherwise just left alone.
    fn remember(&mut self, path: &RelPath, host: Stamp, keep_copy: bool, is_named: bool) -> Result<()> {
        let known = self.session.ledger.bases.get(path).filter(|base| !matches!(base, Base::Echo(_)));
        let lacks_copy = |digest: &str| keep_copy && !self.session.base_copy(digest).exists();
        if known.is_some_and(|base| !base.digest().is_some_and(lacks_copy)) {
            return Ok(());
        }
        let is_seen = known.is_some()
            || host.kind == Kind::Dir
            || host.ctime <= self.run.begun.start
            || self.run.edits.get(path).is_some_and(|edit| edit.host == Some(host))
            || self.saw(path)?.map_or(Ok(false), |(layer, _)| layer.same(path, &self.session.host, path))?;
        let session = &mut *self.session;
        let base = if !is_seen {
            is_named.then(|| session.earlier_base(path, self.run)).transpose()?
        } else if host.kind == Kind::Dir || session.is_output(path, false)? {
            Some(Base::of(host))
        } else {
            let content = session.host.read(path, &host, LARGEST_BASE).ok().flatten();
            let digest = content.as_deref().map(state::digest);
            if let Some((digest, content)) =
                digest.as_ref().zip(content).filter(|_| keep_copy && host.kind == Kind::File)
            {
                state::write_atomically(&session.base_copy(digest), &content)?;
            }
            Some(Base::Seen(Seen { stamp: host, digest, database: false }))
        };
        match base {
            Some(base) => session.ledger.bases.insert(path.clone(), base),
            None => session.ledger.bases.remove(path),
        };
        Ok(())
    }

    /// Records all that goes with a host folder that the guest deleted. What has no base stays.
    fn remember_beneath(&mut self, folder: &RelPath) -> Result<()> {
        for (path, _) in self.session.host.list(folder).unwrap_or_default() {
            let Some(host) = self.session.host.stamp(&path)? else { continue };
            let is_users = |entry: Stamp| entry.kind != Kind::Dir && self.run.is_users(&path, &entry);
            if self.session.ledger.hidden.contains(&path)
                || is_too_deep(&path)
                || self.upper.stamp(&path)?.is_some_and(is_users)
            {
                continue;
            }
            if host.kind != Kind::Dir {
                self.remember(&path, host, false, false)?;
            } else if self.is_unit(&path)? {
                let unit = Base::Unit { ino: host.ino, since: self.run.saw_tree_at(&path) };
                self.session.ledger.bases.entry(path).or_insert(unit);
            } else {
                self.remember(&path, host, false, false)?;
                self.remember_beneath(&path)?;
            }
        }
        Ok(())
    }

    /// A database's files stand or fall together, so each that the host has gets a base.
    fn remember_database(&mut self, path: &RelPath, host: Option<Stamp>) -> Result<()> {
        const MAGIC: [u8; 16] = *b"SQLite format 3\0";
        let is_sqlite = || {
            let mut head = [0; MAGIC.len()];
            // Its size is a whole number of pages, which spares most files the look.
            host.is_some_and(|host| host.size > 0 && host.size % 512 == 0)
                && self
                    .session
                    .host
                    .open(path)
                    .is_ok_and(|mut file| file.read_exact(&mut head).is_ok() && head == MAGIC)
        };
        let Some(database) = database_of(path).or_else(|| is_sqlite().then(|| path.clone())) else { return Ok(()) };
        for file in database_files(&database).iter().filter(|file| !self.run.begun.hidden.contains(file)) {
            if let Some(host) = self
                .session
                .host
                .stamp(file)?
                .filter(|host| host.kind == Kind::File && !self.session.ledger.is_echo(file))
            {
                self.remember(file, host, false, true)?;
            }
        }
        if let Some(Base::Seen(seen)) = self.session.ledger.bases.get_mut(&database) {
            seen.database = true;
        }
        Ok(())
    }
}
