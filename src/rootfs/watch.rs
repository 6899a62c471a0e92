//! Hearing what the user changes in the checkout.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};

use crate::tree::RelPath;

pub struct Watcher {
    /// `None` if the user has no inotify instance left.
    inotify: Option<Inotify>,
    root: PathBuf,
    /// `None` stands for one of git's folders.
    watched: HashMap<WatchDescriptor, Option<RelPath>>,
    /// Whether some folder could not be watched.
    pub is_partial: bool,
}

#[derive(Default)]
pub struct Batch {
    pub paths: BTreeMap<RelPath, Touch>,
    pub git: bool,
    /// The kernel dropped events.
    pub overflowed: bool,
}

/// What happened to a path; the greater covers the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touch {
    /// Its content or its mode changed.
    Written,
    /// It was removed, or another took its place.
    Replaced,
    /// It was not there before.
    Created,
}

impl Watcher {
    pub fn new(root: &Path) -> Self {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok();
        Self { is_partial: inotify.is_none(), inotify, root: root.into(), watched: HashMap::new() }
    }

    pub fn watch(&mut self, folder: &RelPath) {
        self.add(&self.root.join(folder.as_path()), Some(folder.clone()));
    }

    pub fn watch_git(&mut self, folder: &Path) {
        self.add(folder, None);
    }

    /// A folder that was moved away goes on sending events, under a name that is no longer its own.
    pub fn forget(&mut self, top: &RelPath) {
        self.watched.retain(|_, folder| !folder.as_ref().is_some_and(|folder| folder.is_within(top)));
    }

    fn add(&mut self, path: &Path, folder: Option<RelPath>) {
        let names = Flags::IN_CREATE | Flags::IN_DELETE | Flags::IN_MOVE;
        let flags = names
            | Flags::IN_MODIFY
            | Flags::IN_CLOSE_WRITE
            | Flags::IN_ATTRIB
            | Flags::IN_ONLYDIR
            | Flags::IN_DONT_FOLLOW;
        match self.inotify.as_ref().map(|inotify| inotify.add_watch(path, flags)) {
            Some(Ok(descriptor)) => drop(self.watched.insert(descriptor, folder)),
            Some(Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES)) => {}
            _ => self.is_partial = true,
        }
    }

    /// Adds what has happened since the last call to `batch`, and returns the names that are new.
    pub fn drain(&mut self, batch: &mut Batch) -> Vec<RelPath> {
        let mut new_names = Vec::new();
        while let Some(Ok(events)) = self.inotify.as_ref().map(Inotify::read_events) {
            for event in events {
                batch.overflowed |= event.mask.contains(Flags::IN_Q_OVERFLOW);
                let Some((folder, name)) = self.watched.get(&event.wd).zip(event.name) else { continue };
                let Some(folder) = folder else {
                    batch.git |= !name.as_encoded_bytes().ends_with(b".lock");
                    continue;
                };
                let path = folder.join(name.as_encoded_bytes());
                new_names.extend(event.mask.intersects(Flags::IN_CREATE | Flags::IN_MOVED_TO).then(|| path.clone()));
                let is_first = !batch.paths.contains_key(&path);
                let touch = match event.mask {
                    mask if mask.contains(Flags::IN_CREATE) && is_first => Touch::Created,
                    mask if mask.intersects(Flags::IN_CREATE | Flags::IN_DELETE | Flags::IN_MOVE) => Touch::Replaced,
                    _ => Touch::Written,
                };
                batch.paths.entry(path).and_modify(|known| *known = touch.max(*known)).or_insert(touch);
            }
        }
        new_names
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && !self.git && !self.overflowed
    }

    /// Whether what is ignored or tracked may have changed anywhere.
    pub fn changes_rules(&self) -> bool {
        self.git || self.overflowed || self.paths.keys().any(|path| path.name() == b".gitignore")
    }
}
