//! What the host had at each path that the draft covers, when the guest saw it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::store::{PERMISSIONS, Store};
use crate::state;
use crate::tree::{Kind, RelPath, Stamp};

/// The largest file whose content is remembered, and so the largest that can be merged.
pub const LARGEST_BASE: u64 = 8 << 20;

/// A path with no base had nothing on the host, so a new folder costs no record, whatever it holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    #[serde(with = "super::pairs")]
    pub bases: BTreeMap<RelPath, Base>,
    /// Host paths that the draft covers, but that the guest never saw.
    pub hidden: BTreeSet<RelPath>,
    /// When `apply` last wrote in each ignored tree. That is no change by the user.
    #[serde(with = "super::pairs")]
    pub applied: BTreeMap<RelPath, i64>,
    /// When a run last left something. Build output in the draft may be this new.
    pub active: i64,
    /// When the first run started that left something which has not come out.
    pub first_run: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Base {
    Seen(Seen),
    /// The draft holds a copy of this host file, only to give it a later time.
    Echo(Stamp),
    /// An ignored tree, which has one record for all it holds: nothing in it had changed after `since`.
    Unit {
        ino: u64,
        since: i64,
    },
    /// The host's entry changed while the guest was changing it too. The digest is of an earlier version.
    Missed(Option<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub stamp: Stamp,
    /// Of the content. It also names the copy in `bases/`, where there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub database: bool,
}

impl Seen {
    /// Whether `store`'s entry at `path`, which has the stamp `now`, holds the same bytes.
    pub fn has_content_of(&self, path: &RelPath, store: &Store, now: Stamp) -> bool {
        let then = self.stamp;
        let digest = || store.read(path, &now, LARGEST_BASE).ok().flatten().map(|bytes| state::digest(&bytes));
        let is_only_chmod = then.mode != now.mode && Stamp { mode: now.mode, ctime: now.ctime, ..then } == now;
        then == now
            || (then.kind, then.size) == (now.kind, now.size)
                && if self.digest.is_some() { digest() == self.digest } else { is_only_chmod }
    }
}

/// The guest's permissions, with each bit that the user has changed since `base`.
pub fn merge_modes(base: u32, users: u32, guests: u32) -> u32 {
    let changed = base ^ users;
    (guests & !changed | users & changed) & PERMISSIONS
}

impl Base {
    pub fn of(stamp: Stamp) -> Self {
        Self::Seen(Seen { stamp, digest: None, database: false })
    }

    pub fn digest(&self) -> Option<&str> {
        match self {
            Self::Seen(Seen { digest, .. }) | Self::Missed(digest) => digest.as_deref(),
            _ => None,
        }
    }

    /// The mode of the folder that this stands for, if it does for one.
    pub fn folder_mode(&self) -> Option<u32> {
        match self {
            Self::Seen(seen) if seen.stamp.kind == Kind::Dir => Some(seen.stamp.mode),
            _ => None,
        }
    }
}

impl Ledger {
    pub fn is_echo(&self, path: &RelPath) -> bool {
        matches!(self.bases.get(path), Some(Base::Echo(_)))
    }

    /// The ignored tree that `path` is in, with its time.
    pub fn unit_of(&self, path: &RelPath) -> Option<(RelPath, i64)> {
        path.lineage().find_map(|step| match self.bases.get(&step) {
            Some(Base::Unit { since, .. }) => Some((step, *since)),
            _ => None,
        })
    }

    /// Whether the host's file or link is still what the guest saw. One that was only touched is.
    pub fn still_holds(&mut self, path: &RelPath, host: &Store, now: Option<Stamp>) -> Result<bool> {
        Ok(match (self.bases.get_mut(path), now) {
            (None, None) => true,
            (Some(Base::Echo(then)), Some(now)) => *then == now,
            (Some(Base::Seen(seen)), Some(now)) => {
                if seen.stamp.mode & PERMISSIONS == now.mode & PERMISSIONS && seen.has_content_of(path, host, now) {
                    seen.stamp = now;
                }
                seen.stamp == now
            }
            _ => false,
        })
    }
}
