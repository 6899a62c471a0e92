//! Things that must never be half the host's and half the draft's: ignored trees and databases.

use std::collections::VecDeque;

use anyhow::Result;

use super::Session;
use super::store::Store;
use crate::tree::{Entry, Kind, RelPath};

/// Package managers and builds write near the top of their tree, so this many entries tell.
pub const SCAN_BUDGET: usize = 1024;

const SIDECARS: [&[u8]; 3] = [b"-wal", b"-shm", b"-journal"];

/// The database that `path` would be a sidecar of.
pub fn database_of(path: &RelPath) -> Option<RelPath> {
    RelPath::new(SIDECARS.iter().find_map(|suffix| path.as_bytes().strip_suffix(*suffix))?)
        .ok()
        .filter(|stem| !stem.is_root())
}

/// A database and its sidecars.
pub fn database_files(database: &RelPath) -> Vec<RelPath> {
    let sidecars = SIDECARS.iter().filter_map(|suffix| RelPath::new([database.as_bytes(), suffix].concat()).ok());
    std::iter::once(database.clone()).chain(sidecars.filter(|path| path.name().len() <= 255)).collect()
}

/// Whether some file system would take `name` for `.git`: NTFS and HFS+ have other spellings of it.
pub fn is_git_name(name: &[u8]) -> bool {
    if !matches!(name.first(), Some(b'.' | b'g' | b'G' | 0x80..)) {
        return false;
    }
    let is_skipped = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let name: String = String::from_utf8_lossy(name).chars().filter(|c| !is_skipped(c)).collect();
    let stem = name.split([':', '\\']).next().unwrap_or_default().trim_end_matches(['.', ' ']);
    stem.eq_ignore_ascii_case(".git") || stem.eq_ignore_ascii_case("git~1")
}

/// The latest change among the first `budget` entries of a host tree, breadth first.
pub fn latest_change(host: &Store, top: &RelPath, mut budget: usize) -> Result<i64> {
    let Some(stamp) = host.stamp(top)? else { return Ok(i64::MIN) };
    let (mut latest, mut folders) = (stamp.ctime, VecDeque::from([top.clone()]));
    while let Some(folder) = folders.pop_front().filter(|_| budget > 0) {
        // What the user cannot read, the guest has not seen either.
        let Ok(opened) = host.tree().subtree(&folder) else { continue };
        for Entry { name, kind } in opened.list_some(&RelPath::root(), budget).unwrap_or_default() {
            budget -= 1;
            let stamp = opened.stamp(&RelPath::root().join(&name)).ok().flatten();
            latest = latest.max(stamp.map_or(latest, |stamp| stamp.ctime));
            folders.extend((kind == Kind::Dir).then(|| folder.join(name)));
        }
    }
    Ok(latest)
}

impl Session {
    /// Ignored files within `paths` may be about to replace the user's, so no edit there may be missed.
    pub fn want_ignored(&mut self, paths: &[RelPath]) {
        self.wanted = paths.into();
    }

    /// Whether `path` is only output: ignored by git, or part of a nested repository's own data.
    pub(super) fn is_output(&mut self, path: &RelPath, is_dir: bool) -> Result<bool> {
        Ok(path.names().any(is_git_name) || self.classifier.is_ignored(path, is_dir)?)
    }

    pub(super) fn unit_has_changed(&mut self, top: &RelPath, ino: u64, since: i64) -> Result<bool> {
        if self.host.stamp(top)?.is_none_or(|stamp| stamp.ino != ino) {
            return Ok(true);
        }
        let is_wanted = self.wanted.iter().any(|path| path.is_within(top) || top.is_within(path));
        // A tree that git has stopped ignoring holds the user's work.
        let budget = if is_wanted || !self.is_output(top, true)? { usize::MAX } else { SCAN_BUDGET };
        Ok(latest_change(&self.host, top, budget)? > since || self.covers_a_change(top, since)?)
    }

    /// Whether the draft only adds names to this folder of the host's, so that neither hides any of the other.
    pub(super) fn lies_beside_hosts(&self, top: &RelPath) -> Result<bool> {
        if is_git_name(top.name()) || !self.tree.is_dir(top)? || !self.host.is_dir(top)? || self.tree.is_opaque(top)? {
            return Ok(false);
        }
        for (path, kind) in self.tree.list(top)? {
            let mut files = database_files(&database_of(&path).unwrap_or(path)).into_iter();
            if kind == Kind::Whiteout || files.any(|file| !matches!(self.host.stamp(&file), Ok(None))) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn covers_a_change(&self, folder: &RelPath, since: i64) -> Result<bool> {
        if !self.tree.is_dir(folder)? || self.tree.is_opaque(folder)? {
            return Ok(false);
        }
        let Ok(twin) = self.host.tree().subtree(folder) else { return Ok(false) };
        for (path, kind) in self.tree.list(folder)? {
            let Ok(Some(host)) = twin.stamp(&RelPath::root().join(path.name())) else { continue };
            if host.ctime > since
                || kind == Kind::Dir && host.kind == Kind::Dir && self.covers_a_change(&path, since)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::is_git_name;

    #[test]
    fn every_spelling_of_the_git_folder_is_known() {
        for name in [".git", ".GiT", ".git. ", "GIT~1", ".git::$INDEX_ALLOCATION", "\u{200c}.g\u{feff}it"] {
            assert!(is_git_name(name.as_bytes()), "{name}");
        }
        assert!(![".gitignore", "git", ".github", "a.git"].iter().any(|name| is_git_name(name.as_bytes())));
    }
}
