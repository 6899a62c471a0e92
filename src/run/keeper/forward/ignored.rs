//! Noticing which ignored trees have changed beside a long-lived sandbox.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use anyhow::Result;

use crate::run::keeper::workspace::Workspace;
use crate::tree::{Kind, RelPath, Stamp};

/// Entries that one step of the search for changes looks at.
const SLICE: usize = 1024;
/// Each costs a twin in memory.
const MOST_FOLDERS: usize = 100_000;

#[derive(Default)]
pub struct IgnoredTrees {
    /// Each top's inode, and the time up to which the guest has the tree's changes. `None` until the first command.
    known: Option<BTreeMap<RelPath, (u64, i64)>>,
    /// Folders that have no watch yet, nearest first, each with its top.
    unwatched: VecDeque<(RelPath, RelPath)>,
    pub stale: BTreeSet<RelPath>,
    /// The names of all that the guest had written or removed in the folders that were taken from it.
    pub written_names: HashSet<Vec<u8>>,
}

/// An ignored tree of the host's.
#[derive(Default)]
pub struct Listing {
    /// Parents first.
    pub folders: Vec<(RelPath, Stamp)>,
    pub files: Vec<RelPath>,
}

impl IgnoredTrees {
    pub fn has_chores(&self) -> bool {
        !self.unwatched.is_empty()
    }

    pub fn note_renewed(&mut self, top: &RelPath, since: i64) {
        if let Some(known) = self.known.as_mut().and_then(|known| known.get_mut(top)) {
            known.1 = since;
        }
    }

    /// After events were lost.
    pub fn search_again(&mut self) {
        self.unwatched = self.known.iter().flatten().map(|(top, _)| (top.clone(), top.clone())).collect();
    }
}

impl Workspace {
    pub(super) fn check_ignored(&mut self) {
        let (start, is_first) = (self.layer().start(), self.ignored.known.is_none());
        let known = self.ignored.known.get_or_insert_default();
        known.retain(|top, _| {
            let is_there = self.survey.ignored.contains_key(top);
            if !is_there {
                self.ignored.stale.remove(top);
            }
            is_there
        });
        // Python checks each of its caches against the source.
        for (top, stamp) in self.survey.ignored.iter().filter(|(top, _)| top.name() != b"__pycache__") {
            if known.get(top).is_none_or(|(ino, _)| *ino != stamp.ino) {
                known.insert(top.clone(), (stamp.ino, start));
                self.ignored.stale.extend((!is_first).then(|| top.clone()));
                self.ignored.unwatched.push_back((top.clone(), top.clone()));
            }
        }
        self.watch_ignored();
        // The forwarding thread does the rest.
        self.has_chores().then(|| self.watcher.wake());
    }

    /// Watches some more folders, and finds what has changed in them before that.
    pub(super) fn watch_ignored(&mut self) {
        let (trees, mut budget) = (&mut self.ignored, SLICE);
        while let Some((top, folder)) = (budget > 0).then(|| trees.unwatched.pop_front()).flatten() {
            let Some(&(_, since)) = trees.known.as_ref().and_then(|known| known.get(&top)) else { continue };
            let Ok(tree) = self.survey.tree.subtree(&folder) else { continue };
            let is_watched = self.watcher.watch_ignored(&top, &folder);
            let entries = tree.list_some(&RelPath::root(), 8 * SLICE).unwrap_or_default();
            budget = budget.saturating_sub(1 + entries.len());
            let mut names = entries.iter().map(|entry| RelPath::root().join(&entry.name)).chain([RelPath::root()]);
            if names.any(|name| tree.stamp(&name).is_ok_and(|found| found.is_some_and(|found| found.ctime > since))) {
                trees.stale.insert(top.clone());
            }
            let folders = entries.iter().filter(|entry| is_watched && entry.kind == Kind::Dir);
            trees.unwatched.extend(folders.map(|entry| (top.clone(), folder.join(&entry.name))));
        }
    }

    /// `None` if the host has too many folders within `top`.
    pub(super) fn watch_whole(&mut self, top: &RelPath) -> Result<Option<Listing>> {
        self.ignored.unwatched.retain(|(other, _)| other != top);
        let (mut found, mut pending) = (Listing::default(), VecDeque::from([top.clone()]));
        while let Some(folder) = pending.pop_front().filter(|_| found.folders.len() <= MOST_FOLDERS) {
            let Ok(Some(stamp @ Stamp { kind: Kind::Dir, .. })) = self.survey.tree.stamp(&folder) else { continue };
            self.watcher.watch_ignored(top, &folder);
            for entry in self.survey.tree.list(&folder).unwrap_or_default() {
                let path = folder.join(&entry.name);
                if entry.kind == Kind::Dir { pending.push_back(path) } else { found.files.push(path) }
            }
            found.folders.push((folder, stamp));
        }
        Ok((found.folders.len() <= MOST_FOLDERS).then_some(found))
    }
}
