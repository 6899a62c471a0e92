//! Keeping modification times true to what the guest last saw, so that no build calls stale output fresh.

use std::collections::VecDeque;

use anyhow::Result;

use super::ledger::Base;
use super::store::Store;
use super::units::{SCAN_BUDGET, latest_change};
use super::{Session, now};
use crate::tree::{Kind, RelPath, Tree};

/// A larger file is data, which no build would notice sooner for being copied.
const LARGEST_ECHO: u64 = 64 << 20;

impl Session {
    /// For a path where the host's file has just come into view. If output in the draft could be newer,
    /// leaves a copy of the file that is newer still. Says whether it did.
    pub(super) fn echo_if_older(&mut self, path: &RelPath) -> Result<bool> {
        let is_due = |kind, size, mtime| kind == Kind::File && size <= LARGEST_ECHO && mtime <= self.ledger.active;
        let Some(host) = self.host.stamp(path)?.filter(|host| is_due(host.kind, host.size, host.mtime)) else {
            return Ok(false);
        };
        if self.is_output(path, false)? {
            return Ok(false);
        }
        let (scratch, name) = self.scratch()?;
        if self.host.copy(path, &scratch, &name).is_err() {
            return Ok(false);
        }
        scratch.set_mtime(&name, now())?;
        self.writable()?;
        self.ledger.bases.insert(path.clone(), Base::Echo(host));
        self.tree.create_parents(path, &self.host)?;
        scratch.rename(&name, &self.tree, path)?;
        Ok(true)
    }

    /// Drops the draft's copies of the host's files that the next run must not see.
    pub(super) fn drop_copies(&mut self, hidden: &[RelPath]) -> Result<()> {
        let mut copies = Vec::new();
        for (path, base) in hidden.iter().flat_map(|top| top.entries_in(&self.ledger.bases)) {
            let is_copy = match self.tree.stamp(path)?.zip(self.host.stamp(path)?) {
                _ if matches!(base, Base::Echo(_)) => true,
                Some((own, host)) => self.tree.same_content(path, &own, &self.host, path, &host)?,
                None => false,
            };
            copies.extend(is_copy.then(|| path.clone()));
        }
        copies.iter().try_for_each(|path| self.take_out(path))
    }

    /// The host's build output comes from the host's sources. Where it is newer than a source file
    /// that the draft replaces, makes that file newer.
    pub(super) fn outdate_host_output(&mut self) -> Result<()> {
        let is_source =
            |base: &Base| matches!(base, Base::Seen(seen) if seen.stamp.kind == Kind::File && seen.digest.is_some());
        let mut sources = Vec::new();
        for (path, _) in self.ledger.bases.iter().filter(|(_, base)| is_source(base)) {
            sources.extend(
                self.tree
                    .stamp(path)?
                    .filter(|stamp| stamp.kind == Kind::File)
                    .map(|stamp| (path.clone(), stamp.mtime)),
            );
        }
        let mut folders = RelPath::with_folders(sources.iter().filter_map(|(path, _)| path.parent()));
        folders.extend(sources.first().map(|_| RelPath::root()));
        let mut built = i64::MIN;
        for folder in &folders {
            for (path, kind) in self.host.list(folder)? {
                if self.classifier.is_ignored(&path, kind == Kind::Dir)? {
                    built = built.max(latest_change(&self.host, &path, SCAN_BUDGET / 4)?);
                }
            }
        }
        let now = now();
        sources.iter().filter(|(_, mtime)| *mtime <= built).try_for_each(|(path, _)| self.tree.set_mtime(path, now))
    }

    /// Drops the cache files near the top of `caches` whose twin in the user's home is newer.
    pub(super) fn refresh_caches(&mut self, caches: &[RelPath]) -> Result<()> {
        let home = Store::ours(&self.dir().join("home"))?;
        let mut stale = Vec::new();
        for cache in caches {
            let mut entries = VecDeque::from(home.list(cache)?);
            if entries.is_empty() {
                continue;
            }
            let Ok(host) = Tree::open(&self.draft.dirs.home.join(cache.as_path())) else { continue };
            for _ in 0..SCAN_BUDGET / 4 {
                let Some((path, kind)) = entries.pop_front() else { break };
                let inner = RelPath::new(&path.as_bytes()[cache.as_bytes().len() + 1..])?;
                let Ok(Some(twin)) = host.stamp(&inner) else { continue };
                if kind == Kind::Dir && twin.kind == Kind::Dir {
                    entries.extend(home.list(&path)?);
                } else if home.stamp(&path)?.is_some_and(|ours| ours.mtime < twin.mtime) {
                    stale.push(path);
                }
            }
        }
        if !stale.is_empty() {
            self.writable()?;
            let home = Store::ours(&self.dir().join("home"))?;
            stale.iter().try_for_each(|path| home.remove(path))?;
        }
        Ok(())
    }
}
