//! The user's edits, which init repeats in the guest so that its caches and watchers learn of them.
//!
//! An edit travels as parts, each a length and that many bytes: its description in JSON, a file's content
//! in pieces, and an empty one. Init answers with one byte, 1 if it worked.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};

use serde::{Deserialize, Serialize};

/// The name under which init writes a file, beside its place, before it renames it.
pub const SCRATCH: &str = ".sandbox-edit~";
/// The most bytes in one part.
pub const PART: usize = 256 << 10;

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
    /// `in_place` keeps the inode, as the user's write did.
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
    /// Takes away a new folder of the host's that shows through already, so that watchers hear of its making.
    Unmake,
    Rename {
        to: OsString,
    },
    /// Has gVisor forget that the name was free.
    Reveal,
    /// Changes nothing, and fails if a process works in this folder or has a file there open for writing.
    CheckIdle,
}

impl Edit {
    /// Says whether `content` could be read to its end. The edit is complete either way.
    pub fn write(&self, mut content: impl Read, to: &mut impl Write) -> io::Result<bool> {
        let (mut part, mut is_whole) = (serde_json::to_vec(self)?, true);
        loop {
            to.write_all(&u32::try_from(part.len()).map_err(io::Error::other)?.to_le_bytes())?;
            to.write_all(&part)?;
            if part.is_empty() {
                return to.flush().map(|()| is_whole);
            }
            part.clear();
            is_whole = is_whole && content.by_ref().take(PART as u64).read_to_end(&mut part).is_ok();
        }
    }

    /// `None` once the host has gone. Call [`next_part`] until the content ends.
    pub fn read(from: &mut impl BufRead) -> io::Result<Option<Self>> {
        if from.fill_buf()?.is_empty() {
            return Ok(None);
        }
        Ok(Some(serde_json::from_slice(&next_part(from)?.unwrap_or_default())?))
    }
}

pub fn next_part(from: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut part = vec![0; u32::from_le_bytes(length) as usize];
    from.read_exact(&mut part)?;
    Ok(Some(part).filter(|part| !part.is_empty()))
}
