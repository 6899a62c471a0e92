//! Making the draft give way wherever the user has changed the checkout.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::conflicts::Cause;
use super::ledger::{Base, merge_modes};
use super::store::PERMISSIONS;
use super::units::{database_files, database_of};
use super::{Session, now};
use crate::tree::{Kind, RelPath, Stamp};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reconciled {
    /// Paths whose draft version has just been set aside.
    pub conflicts: Vec<RelPath>,
    /// Ignored files and trees whose draft version has just been shelved.
    pub dropped_units: Vec<RelPath>,
    /// Paths whose conflict has just ended by itself.
    pub revived: Vec<RelPath>,
}

impl Reconciled {
    pub fn each_once(mut self) -> Self {
        self.dropped_units.sort();
        self.dropped_units.dedup();
        // One that began and ended at once is no news.
        let (began, ended) = (BTreeSet::from_iter(self.conflicts), BTreeSet::from_iter(self.revived));
        (self.conflicts, self.revived) = (Vec::from_iter(&began - &ended), Vec::from_iter(&ended - &began));
        self
    }
}

struct Pass<'a> {
    session: &'a mut Session,
    /// The paths whose base is still needed.
    live: HashSet<RelPath>,
}

impl Session {
    /// Afterwards the draft covers only host entries that are as the guest saw them, and no
    /// folder outside an ignored tree is opaque.
    pub(super) fn reconcile(&mut self) -> Result<Reconciled> {
        for path in self.ledger.hidden.clone() {
            if self.host.stamp(&path)?.is_none() || !self.covers(&path)? {
                self.ledger.hidden.remove(&path);
            }
        }
        let mut pass = Pass { session: self, live: HashSet::new() };
        pass.folder(&RelPath::root())?;
        let live = pass.live;
        self.ledger.bases.retain(|path, _| live.contains(path));
        self.save()?;
        Ok(self.outcome.clone())
    }
}

impl Pass<'_> {
    /// Says whether the folder is left empty.
    fn folder(&mut self, folder: &RelPath) -> Result<bool> {
        let mut entries = self.session.tree.list(folder)?;
        if self.databases(&entries)? {
            entries = self.session.tree.list(folder)?;
        }
        let mut is_empty = true;
        for (path, kind) in entries {
            if path.as_bytes() == b".git" || self.session.ledger.hidden.contains(&path) || self.entry(&path, kind)? {
                self.live.insert(path);
                is_empty = false;
            }
        }
        Ok(is_empty)
    }

    /// Says whether the draft still has an entry at `path`.
    fn entry(&mut self, path: &RelPath, kind: Kind) -> Result<bool> {
        let host = self.session.host.stamp(path)?;
        let host_folder = host.filter(|host| host.kind == Kind::Dir);
        if let Some(&Base::Unit { ino, since }) = self.session.ledger.bases.get(path)
            && host_folder.is_some_and(|host| host.ino == ino)
            && !self.session.is_output(path, true)?
        {
            self.session.dissolve_unit(path, since)?;
        }
        let base = self.session.ledger.bases.get(path);
        let (has_base, base_mode) = (base.is_some(), base.and_then(Base::folder_mode));
        let stands = match (base, host_folder) {
            (Some(&Base::Unit { ino, since }), _) => {
                !self.session.unit_has_changed(path, ino, since)? || self.session.lies_beside_hosts(path)?
            }
            (_, Some(host)) if kind == Kind::Dir => {
                if base_mode.is_some() || !self.session.is_output(path, true)? {
                    return self.shared_folder(path, host, base_mode);
                }
                self.session.ledger.bases.insert(path.clone(), Base::Unit { ino: host.ino, since: now() });
                self.session.lies_beside_hosts(path)?
            }
            (_, Some(host)) if base_mode.is_some() => {
                if self.deleted_folder_holds(path)? {
                    return Ok(true);
                }
                if kind != Kind::Whiteout {
                    self.session.keep_as_conflict(path, Cause::Edited)?;
                }
                self.session.replace_with_folder(path, host.mode)?;
                return self.shared_folder(path, host, base_mode);
            }
            (_, None) if kind == Kind::Dir && base_mode.is_some() => {
                // The user removed the folder. What the guest added to it is no conflict.
                self.session.ledger.bases.remove(path);
                if self.folder(path)? {
                    return self.session.writable()?.remove(path).map(|()| false);
                }
                host.is_none()
            }
            _ if kind == Kind::Whiteout && !has_base => {
                return self.session.writable()?.remove(path).map(|()| false);
            }
            _ => self.session.ledger.still_holds(path, &self.session.host, host)? || self.takes_chmod(path, host)?,
        };
        if stands {
            return Ok(true);
        }
        self.give_way(path, kind)?;
        self.session.echo_if_older(path)
    }

    /// Where the user has changed only a file's mode, changes the draft's alike. Says whether it did.
    fn takes_chmod(&mut self, path: &RelPath, host: Option<Stamp>) -> Result<bool> {
        let session = &mut *self.session;
        let drafted = session.tree.stamp(path)?.filter(|drafted| drafted.kind == Kind::File);
        let (Some(Base::Seen(seen)), Some(host), Some(drafted)) = (session.ledger.bases.get_mut(path), host, drafted)
        else {
            return Ok(false);
        };
        if !seen.has_content_of(path, &session.host, host) {
            return Ok(false);
        }
        let base = std::mem::replace(&mut seen.stamp, host);
        session.tree.set_mode(path, merge_modes(base.mode, host.mode, drafted.mode)).map(|()| true)
    }

    fn shared_folder(&mut self, path: &RelPath, host: Stamp, base_mode: Option<u32>) -> Result<bool> {
        let session = &mut *self.session;
        if session.tree.is_opaque(path)? {
            session.make_transparent(path)?;
        }
        let mut mode = session.tree.stamp(path)?.map_or(host.mode, |stamp| stamp.mode);
        if base_mode != Some(host.mode) {
            mode = host.mode;
            session.writable()?.set_mode(path, mode)?;
            session.ledger.bases.insert(path.clone(), Base::of(host));
        }
        let is_needless = self.folder(path)? && mode & PERMISSIONS == host.mode & PERMISSIONS;
        if is_needless {
            self.session.writable()?.remove(path)?;
        }
        Ok(!is_needless)
    }

    /// Whether all that the host has in a folder that the guest deleted is as the guest saw it.
    fn deleted_folder_holds(&mut self, folder: &RelPath) -> Result<bool> {
        for (path, kind) in self.session.host.list(folder)? {
            let session = &mut *self.session;
            let holds = match session.ledger.bases.get(&path) {
                _ if session.ledger.hidden.contains(&path) => true,
                Some(&Base::Unit { ino, since }) => !session.unit_has_changed(&path, ino, since)?,
                Some(base) if kind == Kind::Dir => base.folder_mode().is_some() && self.deleted_folder_holds(&path)?,
                _ => session.ledger.still_holds(&path, &session.host, session.host.stamp(&path)?)?,
            };
            if !holds {
                return Ok(false);
            }
            self.live.insert(path);
        }
        Ok(true)
    }

    /// Makes each database among `entries` give way as a whole. Says whether any did.
    fn databases(&mut self, entries: &[(RelPath, Kind)]) -> Result<bool> {
        let bases = &self.session.ledger.bases;
        let marked =
            |path: &RelPath| matches!(bases.get(path), Some(Base::Seen(seen)) if seen.database).then(|| path.clone());
        let files = entries.iter().filter(|(_, kind)| *kind != Kind::Dir);
        let databases: BTreeSet<RelPath> =
            files.filter_map(|(path, _)| database_of(path).or_else(|| marked(path))).collect();
        let mut any = false;
        for database in databases {
            let session = &mut *self.session;
            let files = database_files(&database);
            let (mut holds, mut is_database) = (true, true);
            for path in &files {
                let host = session.host.stamp(path)?;
                is_database &= !session.ledger.hidden.contains(path) && host.is_none_or(|host| host.kind == Kind::File);
                holds &= session.ledger.still_holds(path, &session.host, host)?;
            }
            for path in files.into_iter().filter(|_| is_database) {
                if holds {
                    self.live.insert(path);
                } else if let Some(kind) = self.session.tree.kind(&path)? {
                    self.give_way(&path, kind)?;
                    any = true;
                }
            }
        }
        Ok(any)
    }

    /// Takes the draft's entry out, keeping it as a conflict unless nothing would be lost.
    fn give_way(&mut self, path: &RelPath, kind: Kind) -> Result<()> {
        let session = &mut *self.session;
        let host = session.host.kind(path)?;
        let agree = session.ledger.is_echo(path)
            || kind == Kind::Whiteout && host.is_none()
            || session.tree.same(path, &session.host, path)?;
        let is_dir = kind == Kind::Dir || kind == Kind::Whiteout && host == Some(Kind::Dir);
        if !agree && session.is_output(path, is_dir)? {
            session.shelve_drafted(path)?;
        } else if !agree {
            session.keep_as_conflict(path, Cause::Edited)?;
        }
        session.take_out(path)
    }
}
