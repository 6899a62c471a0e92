//! Who owns what `apply` and `undo` make: whoever would, had the checkout's owner made it.

use nix::fcntl::AtFlags;
use nix::unistd::{fchownat, geteuid};

use super::store::Store;
use crate::tree::{Kind, RelPath, Stamp};

/// The host's entry that a new one takes after.
#[derive(Clone, Copy)]
pub struct Owner(Stamp);

impl Owner {
    pub fn at(host: &Store, path: &RelPath) -> Option<Self> {
        host.tree().stamp(path).ok().flatten().map(Self)
    }

    /// Of the entry at `path`, or else the nearest above it.
    pub fn nearest(host: &Store, path: &RelPath) -> Option<Self> {
        Self::at(host, path).or_else(|| {
            let places: Vec<RelPath> = [RelPath::root()].into_iter().chain(path.lineage()).collect();
            // What exists of a path is a start of it, so bisection finds the nearest entry.
            let found = places.partition_point(|place| Self::at(host, place).is_some());
            Self::at(host, places[..found].last()?)
        })
    }

    pub fn give(self, store: &Store, name: &RelPath) {
        let (Self(model), is_root) = (self, geteuid().is_root());
        if is_root || model.kind != Kind::Dir || model.mode & libc::S_ISGID != 0 {
            let (user, group) = (is_root.then(|| model.uid.into()), Some(model.gid.into()));
            // A user who is not in the group cannot give it, and nor could their editor.
            store.tree().at(name, |dir, name| fchownat(dir, name, user, group, AtFlags::AT_SYMLINK_NOFOLLOW)).ok();
        }
    }
}
