//! Hearing what the user changes in the checkout.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};

use crate::tree::{RelPath, Tree};

const NEW_NAMES: Flags = Flags::IN_CREATE.union(Flags::IN_MOVED_TO);
const NAMES: Flags = NEW_NAMES.union(Flags::IN_DELETE).union(Flags::IN_MOVED_FROM);
const CHANGES: Flags = NAMES.union(Flags::IN_MODIFY).union(Flags::IN_CLOSE_WRITE).union(Flags::IN_ATTRIB);

static USERS_WATCHES: LazyLock<usize> = LazyLock::new(|| {
    let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
    limit.trim().parse().unwrap_or(8192)
});

pub struct Watcher {
    /// `None` if the user has no inotify instance left.
    inotify: Option<Inotify>,
    root: PathBuf,
    watched: HashMap<WatchDescriptor, Place>,
    /// Whether some folder could not be watched.
    pub is_partial: bool,
}

enum Place {
    Folder(RelPath),
    Git,
    /// A folder of the upper layer. Its watch ends with its first event.
    Guest(RelPath),
    /// A folder of the ignored tree with this top, likewise.
    Ignored(RelPath),
}

#[derive(Default)]
pub struct Batch {
    pub paths: BTreeMap<RelPath, Touch>,
    /// The folders of the upper layer that have gained a name.
    pub by_guest: Vec<RelPath>,
    /// The tops of the ignored trees that have changed.
    pub ignored: BTreeSet<RelPath>,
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
    /// The guest's version has left the draft.
    Discarded,
}

impl Watcher {
    pub fn new(root: &Path) -> Self {
        let inotify = new_inotify();
        Self { is_partial: inotify.is_none(), inotify, root: root.into(), watched: HashMap::new() }
    }

    pub fn watch(&mut self, folder: &RelPath) {
        self.is_partial |= !self.add(&self.root.join(folder.as_path()), CHANGES, Place::Folder(folder.clone()));
    }

    pub fn watch_git(&mut self, folder: &Path) {
        self.is_partial |= !self.add(folder, CHANGES, Place::Git);
    }

    pub fn watch_guest(&mut self, upper: &Tree, folder: &RelPath) {
        // The guest can put a link on the way.
        if let Ok(open) = upper.subtree(folder) {
            let path = crate::sys::fd_path(&open).join(".");
            self.add(&path, NEW_NAMES | Flags::IN_ONESHOT, Place::Guest(folder.clone()));
        }
    }

    /// False once the watches would leave too few for the user's other programs.
    pub fn watch_ignored(&mut self, top: &RelPath, folder: &RelPath) -> bool {
        let events = CHANGES.difference(Flags::IN_CLOSE_WRITE) | Flags::IN_ONESHOT;
        (self.watched.len() < *USERS_WATCHES / 4 || folder == top)
            && self.add(&self.root.join(folder.as_path()), events, Place::Ignored(top.clone()))
    }

    /// Makes [`Watcher::fd`] readable, since the end of a watch is an event.
    pub fn wake(&self) {
        let Some(inotify) = &self.inotify else { return };
        inotify.add_watch("/proc", Flags::IN_DELETE_SELF).and_then(|watch| inotify.rm_watch(watch)).ok();
    }

    /// A folder that was moved away goes on sending events, under a name that is no longer its own.
    pub fn forget(&mut self, top: &RelPath) {
        self.watched.retain(|_, place| !matches!(place, Place::Folder(folder) if folder.is_within(top)));
    }

    /// False if the kernel has no watch left.
    fn add(&mut self, path: &Path, events: Flags, place: Place) -> bool {
        let flags = events | Flags::IN_ONLYDIR | Flags::IN_DONT_FOLLOW;
        match self.inotify.as_ref().map(|inotify| inotify.add_watch(path, flags)) {
            Some(Ok(descriptor)) => drop(self.watched.insert(descriptor, place)),
            Some(Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES)) => {}
            _ => return false,
        }
        true
    }

    /// Adds what has happened since the last call to `batch`, and returns the names that are new.
    pub fn drain(&mut self, batch: &mut Batch) -> Vec<RelPath> {
        let mut new_names = Vec::new();
        while let Some(Ok(events)) = self.inotify.as_ref().map(Inotify::read_events) {
            for event in events {
                batch.overflowed |= event.mask.contains(Flags::IN_Q_OVERFLOW);
                match (self.watched.get(&event.wd), event.name) {
                    (Some(Place::Folder(folder)), Some(name)) => {
                        let path = folder.join(name.as_encoded_bytes());
                        new_names.extend(event.mask.intersects(NEW_NAMES).then(|| path.clone()));
                        let touch = match event.mask {
                            mask if mask.contains(Flags::IN_CREATE) && !batch.paths.contains_key(&path) => {
                                Touch::Created
                            }
                            mask if mask.intersects(NAMES) => Touch::Replaced,
                            _ => Touch::Written,
                        };
                        batch.add(path, touch);
                    }
                    (Some(Place::Git), Some(name)) => batch.git |= !name.as_encoded_bytes().ends_with(b".lock"),
                    (Some(Place::Guest(folder)), Some(_)) => batch.by_guest.push(folder.clone()),
                    (Some(Place::Ignored(top)), _) => _ = batch.ignored.insert(top.clone()),
                    _ => {}
                }
                let is_once = matches!(self.watched.get(&event.wd), Some(Place::Guest(_) | Place::Ignored(_)));
                if is_once || event.mask.contains(Flags::IN_IGNORED) {
                    self.watched.remove(&event.wd);
                }
            }
        }
        new_names
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }
}

/// Watches that each fire once, when their folder gains or loses a name. They have an instance of their own, since
/// one instance holds only one watch for a folder.
#[derive(Default)]
pub struct Tripwires {
    /// Made when first needed.
    inotify: Option<Inotify>,
    labels: HashMap<WatchDescriptor, RelPath>,
}

impl Tripwires {
    /// False if `folder` cannot be watched, or the watches would leave too few for the user's other programs.
    pub fn lay(&mut self, folder: &Path, label: &RelPath) -> bool {
        self.fd();
        let flags = NAMES | Flags::IN_ONESHOT | Flags::IN_ONLYDIR | Flags::IN_DONT_FOLLOW;
        let inotify = self.inotify.as_ref().filter(|_| self.labels.len() < *USERS_WATCHES / 8);
        let watch = inotify.and_then(|inotify| inotify.add_watch(folder, flags).ok());
        watch.map(|watch| self.labels.insert(watch, label.clone())).is_some()
    }

    /// The labels of those that have fired; `None` if the kernel dropped events.
    pub fn drain(&mut self) -> Option<BTreeSet<RelPath>> {
        let (mut fired, mut is_whole) = (BTreeSet::new(), true);
        while let Some(Ok(events)) = self.inotify.as_ref().map(Inotify::read_events) {
            is_whole &= events.iter().all(|event| !event.mask.contains(Flags::IN_Q_OVERFLOW));
            fired.extend(events.iter().filter_map(|event| self.labels.remove(&event.wd)));
        }
        is_whole.then_some(fired)
    }

    pub fn fd(&mut self) -> Option<BorrowedFd<'_>> {
        self.inotify = self.inotify.take().or_else(new_inotify);
        self.inotify.as_ref().map(AsFd::as_fd)
    }
}

fn new_inotify() -> Option<Inotify> {
    Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()
}

impl Batch {
    pub fn add(&mut self, path: RelPath, touch: Touch) {
        self.paths.entry(path).and_modify(|known| *known = touch.max(*known)).or_insert(touch);
    }

    /// Whether the user has changed nothing.
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && !self.git && !self.overflowed
    }

    /// Whether what is ignored or tracked may have changed anywhere.
    pub fn changes_rules(&self) -> bool {
        self.git || self.overflowed || self.paths.keys().any(|path| path.name() == b".gitignore")
    }
}
