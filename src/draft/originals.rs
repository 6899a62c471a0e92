//! The host's files as a running guest saw them, at the paths that it may have changed.
//!
//! Once the user has saved over a file, only this can tell an edit from a touch, and give a merge its base.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::Session;
use super::ledger::{Base, LARGEST_BASE, Seen};
use super::run_log::RunLog;
use super::store::Store;
use crate::state;
use crate::tree::{Kind, RelPath, Stamp};

/// Beyond this many bytes only digests are kept.
const MOST_KEPT: usize = 64 << 20;

#[derive(Debug, Default)]
pub struct Originals {
    bases: BTreeMap<RelPath, Base>,
    contents: HashMap<RelPath, Vec<u8>>,
    kept: usize,
}

impl Originals {
    /// `bases` are those of the draft that the guest starts from.
    pub fn new(bases: BTreeMap<RelPath, Base>) -> Self {
        Self { bases, ..Self::default() }
    }

    pub fn get(&self, path: &RelPath) -> Option<&Seen> {
        match self.bases.get(path) {
            Some(Base::Seen(seen)) if seen.stamp.kind != Kind::Dir => Some(seen),
            _ => None,
        }
    }

    /// Whether the draft that the guest started from had only a copy of the host's file.
    pub fn is_echo(&self, path: &RelPath) -> bool {
        matches!(self.bases.get(path), Some(Base::Echo(_)))
    }

    /// What the guest has at `path` rests on the host's entry with this stamp.
    pub fn note(&mut self, path: &RelPath, stamp: Option<Stamp>, host: &Store) {
        self.bases.remove(path);
        self.kept -= self.contents.remove(path).map_or(0, |content| content.len());
        let Some(stamp) = stamp.filter(|stamp| matches!(stamp.kind, Kind::File | Kind::Link)) else { return };
        let content = host.read(path, &stamp, LARGEST_BASE).ok().flatten();
        let content = content.filter(|_| host.stamp(path).is_ok_and(|after| after == Some(stamp)));
        let digest = content.as_deref().map(state::digest);
        self.bases.insert(path.clone(), Base::Seen(Seen { stamp, digest, database: false }));
        if let Some(content) =
            content.filter(|content| stamp.kind == Kind::File && self.kept + content.len() <= MOST_KEPT)
        {
            self.kept += content.len();
            self.contents.insert(path.clone(), content);
        }
    }
}

impl Session {
    /// The base of the guest's version of `path`, where the host's entry has changed since the guest saw it.
    pub(super) fn earlier_base(&self, path: &RelPath, run: &RunLog) -> Result<Base> {
        let Some(seen) = run.originals.get(path) else { return Ok(self.missed(path, run.begun.start)) };
        if let Some((digest, content)) = seen.digest.as_ref().zip(run.originals.contents.get(path)) {
            state::write_atomically(&self.base_copy(digest), content)?;
        }
        Ok(Base::Seen(seen.clone()))
    }
}
