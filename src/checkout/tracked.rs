//! The paths in git's index, kept in a cache so that most runs start no git.

use std::fs;
use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;

use super::{Git, GitDirs, output};
use crate::state::{self, Dirs};
use crate::tree::{RelPath, Stamp};

/// Length of `<mode> <hash> <stage>\t` is not fixed, so each record is cut at its tab.
const TAB: u8 = b'\t';

/// One repository's index. The cache holds a key, a digest and the paths, sorted, each ended by NUL.
#[derive(Default)]
pub struct Tracked {
    /// Changes when an entry does, but not when git only refreshes its timestamps.
    pub digest: String,
    bytes: Vec<u8>,
    paths_start: usize,
}

impl Tracked {
    pub fn load(git: &GitDirs, worktree: &Path, dirs: &Dirs) -> Result<Self> {
        let Some(stamp) = Stamp::of(&git.own.join("index")) else { return Ok(Self::default()) };
        let key = format!("{stamp:?}\n");
        let cache = dirs.cache.join("tracked").join(&state::digest(git.own.as_os_str().as_encoded_bytes())[..16]);
        let bytes = match fs::read(&cache).ok().filter(|bytes| bytes.starts_with_str(&key)) {
            Some(bytes) => bytes,
            None => {
                let listing = output(&mut Git::in_repository(git, worktree)?.reader(["ls-files", "--stage", "-z"])?)?;
                let mut bytes = [key.as_bytes(), state::digest(&listing).as_bytes()].concat();
                for record in listing.split_inclusive(|&byte| byte == 0) {
                    bytes.extend(&record[record.find_byte(TAB).map_or(0, |tab| tab + 1)..]);
                }
                state::write_atomically(&cache, &bytes).ok();
                bytes
            }
        };
        let paths_start = bytes.len().min(key.len() + 64);
        Ok(Self { digest: bytes[key.len()..paths_start].to_str_lossy().into(), bytes, paths_start })
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        self.first_from(path.as_bytes()) == Some(path.as_bytes())
    }

    pub fn contains_beneath(&self, folder: &RelPath) -> bool {
        let prefix = [folder.as_bytes(), b"/"].concat();
        self.first_from(&prefix).is_some_and(|found| found.starts_with(&prefix))
    }

    /// The first path that does not sort before `key`, by bisecting the bytes.
    fn first_from(&self, key: &[u8]) -> Option<&[u8]> {
        let (mut rest, mut best) = (&self.bytes[self.paths_start..], None);
        while !rest.is_empty() {
            let start = rest[..rest.len() / 2].rfind_byte(0).map_or(0, |end| end + 1);
            let end = start + rest[start..].find_byte(0)?;
            if &rest[start..end] < key {
                rest = &rest[end + 1..];
            } else {
                (best, rest) = (Some(&rest[start..end]), &rest[..start]);
            }
        }
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_folders_are_found_by_whole_names() {
        let tracked = Tracked { bytes: b"a.b\0a/x\0ab\0c/d/e\0".to_vec(), ..Tracked::default() };
        let path = |text| RelPath::root().join(text);
        assert!(["a.b", "a/x", "ab", "c/d/e"].iter().all(|text| tracked.contains(&path(text))));
        assert!(!["a", "c/d", "z", "0"].iter().any(|text| tracked.contains(&path(text))));
        assert!(tracked.contains_beneath(&path(&"a")) && tracked.contains_beneath(&path(&"c/d")));
        assert!(!tracked.contains_beneath(&path(&"ab")));
    }
}
