//! Keeping a long-lived sandbox's view of ignored trees current.
//!
//! They are too large to forward file by file. Once one has changed, the next command finds it under a name that
//! neither gVisor nor the overlay remembers, with the draft's part as a new run would have it. Only where the
//! overlay does not reach the host's tree is that copied.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;

use anyhow::Result;

use super::files::is_folder;
use crate::draft::now;
use crate::policy::WriteMode;
use crate::run::Notice;
use crate::run::keeper::line::Line;
use crate::run::keeper::workspace::Workspace;
use crate::tree::{Kind, RelPath, Stamp};
use crate::wire::edit::Change;

/// Entries that one step of the search for changes looks at.
const SLICE: usize = 1024;
/// Each costs a twin in memory.
const MOST_FOLDERS: usize = 100_000;
const MOST_COPIED: usize = 50_000;
const MOST_BYTES_COPIED: u64 = 1 << 30;

#[derive(Default)]
pub struct IgnoredTrees {
    /// Each top's inode, and the time up to which the guest has the tree's changes. `None` until the first command.
    known: Option<BTreeMap<RelPath, (u64, i64)>>,
    /// Folders that have no watch yet, nearest first, each with its top.
    unwatched: VecDeque<(RelPath, RelPath)>,
    pub stale: BTreeSet<RelPath>,
}

impl IgnoredTrees {
    pub fn has_chores(&self) -> bool {
        !self.unwatched.is_empty()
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

    /// What cannot be renewed is named, and tried again before the next command.
    pub(super) fn renew_ignored(&mut self) {
        for top in std::mem::take(&mut self.ignored.stale) {
            let is_busy = self.send(&top, Change::CheckIdle, None::<File>, 0).is_ok_and(|is_idle| !is_idle);
            let is_renewed = if is_busy { self.look(&top).map(|_| false) } else { self.renew(&top) };
            if !is_renewed.unwrap_or(false) {
                self.notices.push(if is_busy { Notice::Busy } else { Notice::Outdated }(top.clone()));
                self.ignored.stale.insert(top);
            }
        }
    }

    fn renew(&mut self, top: &RelPath) -> Result<bool> {
        for step in top.parent().unwrap_or_default().lineage() {
            if self.layer().version(&step)?.is_some_and(|own| own.kind != Kind::Dir) {
                return Ok(true);
            }
        }
        let is_unkept = self.write == WriteMode::Discard && self.upper.is_dir(top)?;
        self.look(top)?;
        let host = self.survey.tree.stamp(top)?;
        let is_copied =
            self.veil.stands_alone || self.survey.foreign_trees.contains(top) || self.layer().is_cut_off(top)?;
        if is_unkept
            || top.lineage().any(|step| self.survey.hidden.contains(&step))
            || self.layer().is_drafted(top)? && self.layer().claim_generation()?.is_none()
        {
            return Ok(false);
        }
        let since = now();
        let Some(folders) = self.watch_whole(top)? else { return Ok(false) };
        let copies = if is_copied { self.list_for_copy(&folders)? } else { Some(Vec::new()) };
        let Some(copies) = copies else { return Ok(false) };
        copies.iter().for_each(|(path, entry)| self.excuse(path, entry.size));
        self.layer().begin_edit(top)?;
        // The overlay would pair the host's file with the guest's copy again, for as long as gVisor has that open.
        for path in self.layer().overwritten(top)? {
            self.send(&path, Change::Remove, None::<File>, 0)?;
        }
        if let Some(Line { merged, .. }) =
            self.line.as_ref().filter(|line| !is_folder(line.merged.stamp(top).unwrap_or(None)))
        {
            merged.remove_all(top)?;
            merged.create_dirs(top)?;
        }
        let is_removed = self.remove_ghost(top)?;
        // With a new twin, no folder is taken for one that the overlay has cached.
        let secrets: Vec<_> = self.survey.hidden.iter().filter(|path| path.is_within(top)).cloned().collect();
        self.twins.mirror(&folders, &secrets)?;
        self.upper.remove(top)?;
        self.layer().renew_tree(top, &copies, since)?;
        if let Some(known) = self.ignored.known.as_mut().and_then(|known| known.get_mut(top)) {
            known.1 = since;
        }
        let is_there = self.layer().version(top)?.map_or(host.is_some(), |own| own.kind != Kind::Whiteout);
        Ok(is_removed && (!is_there || self.send(top, Change::Reveal, None::<File>, since)?))
    }

    /// `folders` with their files and links, less the secrets. `None` if they are too much to copy.
    fn list_for_copy(&self, folders: &[(RelPath, Stamp)]) -> Result<Option<Vec<(RelPath, Stamp)>>> {
        let (tree, mut found, mut bytes) = (&self.survey.tree, Vec::new(), 0);
        let is_shown = |path: &RelPath| !path.lineage().any(|step| self.survey.hidden.contains(&step));
        for (folder, stamp) in folders.iter().filter(|(folder, _)| is_shown(folder)) {
            found.push((folder.clone(), *stamp));
            let entries = tree.list(folder).unwrap_or_default();
            for path in entries.iter().map(|entry| folder.join(&entry.name)).filter(is_shown) {
                let file = tree.stamp(&path)?.filter(|file| matches!(file.kind, Kind::File | Kind::Link));
                bytes += file.map_or(0, |file| file.size);
                found.extend(file.map(|file| (path, file)));
                if found.len() > MOST_COPIED || bytes > MOST_BYTES_COPIED {
                    return Ok(None);
                }
            }
        }
        Ok(Some(found))
    }

    /// The host's folders within `top`, parents first. `None` if they are too many.
    fn watch_whole(&mut self, top: &RelPath) -> Result<Option<Vec<(RelPath, Stamp)>>> {
        self.ignored.unwatched.retain(|(other, _)| other != top);
        let (mut folders, mut pending) = (Vec::new(), VecDeque::from([top.clone()]));
        while let Some(folder) = pending.pop_front().filter(|_| folders.len() <= MOST_FOLDERS) {
            let Ok(Some(stamp @ Stamp { kind: Kind::Dir, .. })) = self.survey.tree.stamp(&folder) else { continue };
            self.watcher.watch_ignored(top, &folder);
            let entries = self.survey.tree.list(&folder).unwrap_or_default();
            pending
                .extend(entries.iter().filter(|entry| entry.kind == Kind::Dir).map(|entry| folder.join(&entry.name)));
            folders.push((folder, stamp));
        }
        Ok((folders.len() <= MOST_FOLDERS).then_some(folders))
    }
}
