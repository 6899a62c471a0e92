//! The user's edits, which init repeats in the guest so that its caches and watchers learn of them.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// The name under which init writes a file, beside its place, before it renames it.
pub const SCRATCH: &str = ".sandbox-edit~";

/// Init answers each with whether it worked.
#[derive(Serialize, Deserialize)]
pub struct Edit {
    /// Absolute.
    pub path: OsString,
    pub change: Change,
    /// Nanoseconds since 1970.
    pub mtime: i64,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    /// Carries a descriptor with the content. `in_place` keeps the inode, as the user's write did.
    File {
        mode: u32,
        in_place: bool,
    },
    Link {
        target: OsString,
    },
    Folder {
        mode: u32,
    },
    Mode {
        mode: u32,
    },
    Remove,
    Rename {
        to: OsString,
    },
    /// Has gVisor forget that the name was free.
    Reveal,
    /// Changes nothing, and fails if a process works in this folder or has a file there open for writing.
    CheckIdle,
}
