//! The files of the host's git folder that the guest gets a copy of.

use std::collections::BTreeMap;

use anyhow::Result;
use bstr::ByteSlice;

use super::LARGEST_FILE;
use super::config::without_login;
use crate::checkout::{OPERATIONS, STASH_LOG};
use crate::tree::{Kind, RelPath, Tree};

/// What git notes of how `HEAD` and the index came to be as they are, besides an operation that has stopped.
pub const ABOUT_HEAD: &[&str] = &[
    HEAD_LOG,
    "ORIG_HEAD",
    "REBASE_HEAD",
    "AUTO_MERGE",
    "MERGE_MODE",
    "MERGE_MSG",
    "SQUASH_MSG",
    "BISECT_LOG",
    "BISECT_NAMES",
    "BISECT_START",
    "BISECT_TERMS",
];
const HEAD_LOG: &str = "logs/HEAD";
const MOST_MOVES: usize = 1000;
const COMMON: &[&str] = &["shallow", "info/exclude", "info/attributes", STASH_LOG];

/// By their path in the git folder.
pub fn read(own: &Tree, common: &Tree) -> Result<BTreeMap<String, Vec<u8>>> {
    let root = RelPath::root();
    let mut paths = vec![root.join("info/sparse-checkout")];
    paths.extend(ABOUT_HEAD.iter().map(|name| root.join(name)));
    for entry in own.list(&root)? {
        let path = root.join(&entry.name);
        if OPERATIONS.iter().any(|name| name.as_bytes() == entry.name) || entry.name.starts_with(b"sharedindex.") {
            let within = if entry.kind == Kind::Dir { own.list(&path).unwrap_or_default() } else { Vec::new() };
            paths.extend(within.iter().map(|entry| path.join(&entry.name)).chain([path.clone()]));
        }
    }
    let places = paths.into_iter().map(|path| (own, path)).chain(COMMON.iter().map(|name| (common, root.join(name))));
    let copy =
        |(tree, path): (&Tree, RelPath)| Some((path.as_path().to_str()?.into(), tree.read(&path, LARGEST_FILE).ok()?));
    let mut files: BTreeMap<String, Vec<u8>> = places.filter_map(copy).collect();
    files.entry(HEAD_LOG.into()).and_modify(|log| *log = latest_moves(log));
    Ok(files)
}

/// `git pull` and `git clone` log their arguments, and a URL among them can hold a token.
fn latest_moves(log: &[u8]) -> Vec<u8> {
    let start = log.rfind_iter("\n").nth(MOST_MOVES).map_or(0, |end| end + 1);
    let clean = |line: &str| line.split(' ').map(without_login).collect::<Vec<_>>().join(" ") + "\n";
    log[start..].to_str_lossy().lines().map(clean).collect::<String>().into()
}
