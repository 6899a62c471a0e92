//! What `lstat` says of an entry: enough to tell that it has changed.

use std::path::Path;

use nix::sys::stat::FileStat;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File,
    Dir,
    Link,
    /// overlayfs's mark for a deleted entry: the character device 0:0.
    Whiteout,
    /// A socket, a pipe or a device.
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub kind: Kind,
    /// Permission bits, with setuid, setgid and sticky.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub ino: u64,
    pub size: u64,
    /// Nanoseconds since 1970.
    pub mtime: i64,
    pub ctime: i64,
}

impl Stamp {
    /// For a trusted path: links are followed.
    pub fn of(path: &Path) -> Option<Self> {
        nix::sys::stat::stat(path).ok().map(Self::from)
    }
}

impl From<FileStat> for Stamp {
    fn from(stat: FileStat) -> Self {
        let nanos = |seconds: i64, nanos: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
        Self {
            kind: match stat.st_mode & libc::S_IFMT {
                libc::S_IFREG => Kind::File,
                libc::S_IFDIR => Kind::Dir,
                libc::S_IFLNK => Kind::Link,
                libc::S_IFCHR if stat.st_rdev == 0 => Kind::Whiteout,
                _ => Kind::Special,
            },
            mode: stat.st_mode & 0o7777,
            uid: stat.st_uid,
            gid: stat.st_gid,
            ino: stat.st_ino,
            size: stat.st_size.unsigned_abs(),
            mtime: nanos(stat.st_mtime, stat.st_mtime_nsec),
            ctime: nanos(stat.st_ctime, stat.st_ctime_nsec),
        }
    }
}
