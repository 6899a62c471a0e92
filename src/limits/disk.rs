//! Counting what the guest has written to the host's disks.

use std::collections::HashSet;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};
use nix::sys::statvfs::fstatvfs;
use nix::time::{ClockId, clock_gettime};
use rustix::fs::RawDir;

use super::processes::Processes;
use crate::tree::Tree;

/// What an entry counts as at least, so that the limit bounds the number of files too.
const ENTRY: u64 = 4096;
/// How much of the host's disk a run must leave free.
const RESERVE: u64 = 256 << 20;

/// Where a guest's writes land on the host.
pub struct Writable {
    /// The folder that holds this run's own layers, and nothing older.
    pub layer: PathBuf,
    /// How much of that is not the guest's.
    pub excused: Arc<AtomicU64>,
    /// The user's paths that it writes in place: `--mount PATH:rw`, and the checkout under `--write direct`.
    pub shared: Vec<PathBuf>,
}

/// A path, and the room that its file system had when the run began.
struct Place {
    root: File,
    room_at_start: Room,
}

#[derive(Clone, Copy)]
pub struct Room {
    bytes: u64,
    /// Free inodes, each as [`ENTRY`] bytes.
    entries: u64,
}

impl Room {
    fn of(file: &File) -> Self {
        // A file system with no fixed number of blocks or inodes reports zero of them.
        let free = |total: u64, free: u64, unit: u64| if total == 0 { u64::MAX } else { free.saturating_mul(unit) };
        fstatvfs(file).map_or(Self { bytes: u64::MAX, entries: u64::MAX }, |volume| Self {
            bytes: free(volume.blocks(), volume.blocks_available(), volume.fragment_size()),
            entries: free(volume.files(), volume.files_available(), ENTRY),
        })
    }

    fn least(self) -> u64 {
        self.bytes.min(self.entries)
    }

    /// The most that can have been written since there was `before`, unless something else was deleted.
    pub fn lost_since(self, before: Self) -> u64 {
        before.bytes.saturating_sub(self.bytes).saturating_add(before.entries.saturating_sub(self.entries))
    }
}

pub struct Disk {
    /// The layer comes first.
    places: Vec<Place>,
    excused: Arc<AtomicU64>,
    limit: u64,
    /// Seconds and nanoseconds, by the clock that stamps files.
    started: (i64, i64),
}

impl Disk {
    pub fn open(writable: &Writable, limit: u64) -> Result<Self> {
        let place = |path: &PathBuf| -> Result<Place> {
            let root = nix::fcntl::open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty());
            let root = File::from(root.with_context(|| format!("cannot watch {}", path.display()))?);
            Ok(Place { room_at_start: Room::of(&root), root })
        };
        let places = [&writable.layer].into_iter().chain(&writable.shared).map(place).collect::<Result<_>>()?;
        let now = clock_gettime(ClockId::CLOCK_REALTIME_COARSE)?;
        Ok(Self { places, excused: writable.excused.clone(), limit, started: (now.tv_sec(), now.tv_nsec()) })
    }

    /// The room in each place now. Cheap.
    pub fn rooms(&self) -> Vec<Room> {
        self.places.iter().map(|place| Room::of(&place.root)).collect()
    }

    /// The place that is closest to its reserve: its room, and that reserve.
    pub fn tightest(&self, rooms: &[Room]) -> (u64, u64) {
        let each = self.places.iter().zip(rooms);
        let each = each.map(|(place, room)| (room.least(), RESERVE.min(place.room_at_start.least() / 4)));
        each.min_by_key(|(room, reserve)| room.saturating_sub(*reserve)).unwrap_or((u64::MAX, 0))
    }

    /// For when the guest's processes have ended, and the files that only they held have gone.
    pub fn in_named_files(&self) -> io::Result<u64> {
        self.with_shared(self.in_layer_with(0)?)
    }

    fn in_layer_with(&self, deleted: u64) -> io::Result<u64> {
        // Holes take no room, but whatever reads the draft must go through them.
        let size = |stat: &FileStat| {
            Some(stat.st_size.unsigned_abs()).filter(|length| *length > self.limit).unwrap_or(taken(stat))
        };
        let all = size_of_tree(&self.places[0].root, size)?.saturating_add(deleted);
        Ok(all.saturating_sub(self.excused.load(Ordering::Relaxed)))
    }

    /// Everything, deleted files that are still open included.
    pub fn in_all(&self, processes: &Processes) -> io::Result<u64> {
        let mut seen = HashSet::new();
        let deleted = processes.deleted_files().filter(|file| seen.insert((file.dev(), file.ino())));
        let deleted: u64 = deleted.map(|file| file.blocks() * 512).sum();
        self.with_shared(self.in_layer_with(deleted)?)
    }

    /// Adds the user's own paths, where only growth counts. They can be huge, so they are walked only when it matters.
    fn with_shared(&self, private: u64) -> io::Result<u64> {
        let shared = &self.places[1..];
        let growth: Vec<u64> =
            shared.iter().map(|place| Room::of(&place.root).lost_since(place.room_at_start)).collect();
        let (room, reserve) = self.tightest(&self.rooms());
        if growth.iter().fold(private, |sum, more| sum.saturating_add(*more)) < self.limit && room >= reserve {
            return Ok(private);
        }
        let if_touched =
            |stat: &FileStat| if (stat.st_ctime, stat.st_ctime_nsec) >= self.started { taken(stat) } else { 0 };
        shared.iter().zip(growth).try_fold(private, |sum, (place, growth)| {
            Ok(sum.saturating_add(size_of_tree(&place.root, if_touched)?.min(growth)))
        })
    }
}

fn taken(stat: &FileStat) -> u64 {
    (stat.st_blocks.unsigned_abs() * 512).max(ENTRY)
}

/// The sum of the `size` of each entry beneath `root`, while the guest changes them.
///
/// It goes by descriptor, so no depth is too great and no link is followed.
fn size_of_tree(root: &File, size: impl Fn(&FileStat) -> u64) -> io::Result<u64> {
    let top = fstat(root)?;
    let is_folder = |stat: &FileStat| stat.st_mode & libc::S_IFMT == libc::S_IFDIR;
    if !is_folder(&top) {
        return Ok(size(&top));
    }
    let (mut total, mut linked) = (0, HashSet::new());
    let mut buffer = Vec::with_capacity(32 << 10);
    let mut pending = vec![(Rc::new(OwnedFd::from(root.try_clone()?)), CString::from(c"."))];
    while let Some((parent, name)) = pending.pop() {
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let folder = match Tree::found(openat(parent.as_fd(), &*name, flags, Mode::empty()).map_err(Into::into)) {
            // Another user's folder in a shared path, where the guest cannot write either.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
            Err(error) => return Err(error),
            Ok(None) => continue,
            Ok(Some(folder)) => Rc::new(folder),
        };
        let mut entries = RawDir::new(folder.as_fd(), buffer.spare_capacity_mut());
        while let Some(Ok(entry)) = entries.next() {
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            let Ok(stat) = fstatat(folder.as_fd(), name, AtFlags::AT_SYMLINK_NOFOLLOW) else { continue };
            if is_folder(&stat) && stat.st_dev != top.st_dev {
                continue;
            }
            if is_folder(&stat) {
                pending.push((folder.clone(), name.into()));
            }
            if is_folder(&stat) || stat.st_nlink < 2 || linked.insert(stat.st_ino) {
                total = size(&stat).saturating_add(total);
            }
        }
    }
    Ok(total)
}
