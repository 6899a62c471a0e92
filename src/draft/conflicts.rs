//! Versions that were set aside. Each stays until the user merges or discards it, or takes their edit back.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::ledger::{Base, LARGEST_BASE, Seen};
use super::store::Store;
use super::{Session, children, now, read_json, stack, write_json};
use crate::checkout::output;
use crate::state;
use crate::tree::{Kind, RelPath, Stamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The user changed the path too.
    Edited,
    /// A run that ended later changed it too.
    OtherRun,
    /// The path is too long or too deep to be handled.
    TooDeep,
    /// An interrupted `apply` had replaced this file of the user's, who has since edited the replacement.
    Interrupted,
    /// Ignored output that gave way to the user's, or the draft of an earlier checkout at this path.
    /// It is kept in case it is wanted, and asks for no answer.
    Superseded,
}

/// How the folders of superseded versions begin.
pub const SHELF: &str = "shelved-";

#[derive(Serialize, Deserialize)]
struct Record {
    path: RelPath,
    cause: Cause,
    base: Option<Seen>,
}

/// A folder with the record, `base` if the common ancestor is known, and, put there last, `version`.
#[derive(Debug)]
pub struct Conflict {
    pub path: RelPath,
    pub cause: Cause,
    /// Of the version that was set aside. A whiteout stands for a deletion.
    pub stamp: Stamp,
    /// The host's entry that the version was made from.
    pub(super) seen: Option<Seen>,
    pub dir: PathBuf,
}

impl Conflict {
    /// The name of the version in [`Conflict::dir`].
    pub fn version() -> RelPath {
        RelPath::root().join("version")
    }

    pub fn base() -> RelPath {
        RelPath::root().join("base")
    }

    pub fn base_mode(&self) -> Option<u32> {
        self.seen.as_ref().map(|seen| seen.stamp.mode)
    }

    /// The version, or all that is in it if it is a folder: each path in the checkout, with its name in [`Conflict::dir`].
    pub fn entries(&self) -> Result<Vec<(RelPath, RelPath)>> {
        let mut names = vec![Self::version()];
        if self.stamp.kind == Kind::Dir {
            stack::walk(&Store::ours(&self.dir)?, &Self::version(), &mut |name, _| {
                names.push(name.clone());
                Ok(true)
            })?;
        }
        names.sort();
        let path_of = |name: &RelPath| name.names().skip(1).fold(self.path.clone(), |path, step| path.join(step));
        Ok(names.into_iter().map(|name| (path_of(&name), name)).collect())
    }

    pub fn is_deletion(&self) -> bool {
        self.stamp.kind == Kind::Whiteout
    }

    pub fn remove(&self) -> Result<()> {
        state::remove_tree(&self.dir)
    }
}

impl Session {
    /// Oldest first.
    pub fn conflicts(&self) -> Result<Vec<Conflict>> {
        Self::conflicts_in(&self.draft.dir.join("conflicts"))
    }

    pub(super) fn conflicts_in(folder: &Path) -> Result<Vec<Conflict>> {
        let mut conflicts = Vec::new();
        for dir in children(folder)? {
            match (read_json(&dir.join("record.json"))?, Store::ours(&dir)?.stamp(&Conflict::version())?) {
                (Some(Record { path, cause, base: seen }), Some(stamp)) => {
                    conflicts.push(Conflict { path, cause, stamp, seen, dir })
                }
                _ => state::remove_tree(&dir)?,
            }
        }
        Ok(conflicts)
    }

    /// The base of a file whose version from `start` the user has overwritten. The committed one is an
    /// ancestor of both sides, as long as `HEAD` has not moved since.
    pub(super) fn missed(&self, path: &RelPath, start: i64) -> Base {
        let checkout = &self.draft.checkout;
        let committed = || {
            Stamp::of(&checkout.git.as_ref()?.own.join("logs/HEAD")).filter(|moves| moves.ctime <= start)?;
            let name = OsString::from_vec([b"HEAD:", path.as_bytes()].concat());
            let ask = |what| output(checkout.git()?.reader(["cat-file", what])?.arg(&name));
            str::from_utf8(&ask("-s").ok()?).ok()?.trim().parse().ok().filter(|size: &u64| *size <= LARGEST_BASE)?;
            let content = ask("blob").ok()?;
            let digest = state::digest(&content);
            state::write_atomically(&self.base_copy(&digest), &content).ok().map(|()| digest)
        };
        Base::Missed(committed())
    }

    /// Records the draft's entry at `path` as a conflict, and leaves it in place.
    pub(super) fn keep_as_conflict(&mut self, path: &RelPath, cause: Cause) -> Result<()> {
        let tree = Store::ours(&self.dir().join("tree"))?;
        self.set_aside(path, cause, |into, name| stack::link_entry(&tree, path, into, name))
    }

    /// Moves an entry out of `from`, into the place of what was last shelved at its path under `label`.
    pub(super) fn shelve(&mut self, from: &Store, path: &RelPath, label: &str) -> Result<()> {
        let dir = self.draft.dir.join("conflicts").join(format!("{SHELF}{}-{label}", state::digest(path.as_bytes())));
        state::remove_tree(&dir)?;
        write_json(&dir.join("record.json"), &Record { path: path.clone(), cause: Cause::Superseded, base: None })?;
        from.rename(path, &Store::ours(&dir)?, &Conflict::version())?;
        self.outcome.dropped_units.push(path.clone());
        Ok(())
    }

    /// The same for an entry of the draft's.
    pub(super) fn shelve_drafted(&mut self, path: &RelPath) -> Result<()> {
        self.writable()?;
        self.shelve(&Store::ours(&self.dir().join("tree"))?, path, "draft")
    }

    /// Records a conflict at `path`, whose version `place` puts at the name that it is given.
    pub(super) fn set_aside(
        &mut self,
        path: &RelPath,
        cause: Cause,
        place: impl FnOnce(&Store, &RelPath) -> Result<()>,
    ) -> Result<()> {
        let dir = self.draft.dir.join("conflicts").join(format!("{:020}-{}", now(), state::random_hex(2)?));
        let base = if let Some(Base::Seen(seen)) = self.ledger.bases.get(path) { Some(seen.clone()) } else { None };
        write_json(&dir.join("record.json"), &Record { path: path.clone(), cause, base })?;
        if let Some(digest) = self.ledger.bases.get(path).and_then(Base::digest) {
            // A file that the guest deleted has a digest but no copy.
            fs::hard_link(self.base_copy(digest), dir.join(Conflict::base().as_path())).ok();
        }
        let (store, partial) = (Store::ours(&dir)?, RelPath::root().join("partial"));
        // What is too deep to copy is moved, and must land under its final name.
        if cause == Cause::TooDeep {
            place(&store, &Conflict::version())?;
        } else {
            place(&store, &partial)?;
            store.rename(&partial, &store, &Conflict::version())?;
        }
        self.outcome.conflicts.push(path.clone());
        Ok(())
    }
}
