//! Merging the git folders of two runs that overlapped. The later one wins, but no commit is dropped,
//! and the index stays with the commit that it was made for.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use bstr::ByteSlice;

use super::stack::walk;
use super::store::Store;
use crate::checkout::set_aside_name;
use crate::tree::{Kind, RelPath};

const LARGEST_REFS: u64 = 64 << 20;

pub struct Overlap<'a> {
    /// The later run's layer, which is about to be folded into `draft`.
    pub upper: &'a Store,
    pub draft: &'a Store,
    /// What the later run saw of the draft, from the highest layer down.
    pub seen: &'a [Store],
}

impl Overlap<'_> {
    /// For a repository's git folder, and those of its submodules. It can be called again after a kill.
    pub fn settle(&self, git: &RelPath) -> Result<()> {
        let (own, others) = (refs_in(self.upper, git)?, refs_in(self.draft, git)?);
        let mut moved = BTreeSet::new();
        for path in others {
            moved.extend(self.is_others(&path)?.then_some(path));
        }
        for path in moved.intersection(&own) {
            self.keep_tips(git, path)?;
        }
        let (head, heads, index) = (git.join("HEAD"), git.join("refs/heads"), git.join("index"));
        let any_branch = |paths: &BTreeSet<RelPath>| paths.iter().any(|path| path.is_within(&heads));
        let is_others_commit =
            !own.contains(&head) && (moved.contains(&head) || any_branch(&moved) && !any_branch(&own));
        if is_others_commit && self.is_others(&index)? {
            self.upper.remove(&index)?;
        }
        walk(self.upper, &git.join("modules"), &mut |path, kind| {
            let is_git_folder = kind == Kind::Dir && self.upper.kind(&path.join("index"))? == Some(Kind::File);
            if is_git_folder { self.settle(path).map(|()| false) } else { Ok(true) }
        })
    }

    /// Whether the draft's file is another run's work, which the later one has not seen.
    fn is_others(&self, path: &RelPath) -> Result<bool> {
        if self.draft.kind(path)? != Some(Kind::File) {
            return Ok(false);
        }
        for layer in self.seen {
            if layer.stamp(path)?.is_some() {
                return Ok(!self.draft.same(path, layer, path)?);
            }
        }
        Ok(true)
    }

    /// Gives a name to each commit that the draft's `path` names, and the later run's does not.
    fn keep_tips(&self, git: &RelPath, path: &RelPath) -> Result<()> {
        let (theirs, ours) = (read(self.draft, path)?, read(self.upper, path)?);
        let ours: HashSet<&str> = ours.lines().collect();
        let file = path.as_path().strip_prefix(git.as_path())?.to_string_lossy();
        for line in theirs.lines().filter(|line| !ours.contains(line)) {
            let (id, name) = line.split_once(' ').unwrap_or((line, &file));
            let Some(kept) = set_aside_name(name, id).and_then(|kept| RelPath::new(kept).ok()) else { continue };
            // The guest can have put anything in the way, and spoils only its own git folder by that.
            self.upper.tree().write(&git.join(kept), format!("{id}\n").as_bytes(), 0o644).ok();
        }
        Ok(())
    }
}

/// The files of this layer's git folder that can name a commit, deleted ones included.
fn refs_in(layer: &Store, git: &RelPath) -> Result<BTreeSet<RelPath>> {
    let mut found = BTreeSet::new();
    for path in ["HEAD", "packed-refs"].map(|name| git.join(name)) {
        found.extend(layer.stamp(&path)?.map(|_| path));
    }
    walk(layer, &git.join("refs"), &mut |path, kind| {
        found.extend((kind != Kind::Dir).then(|| path.clone()));
        Ok(true)
    })?;
    Ok(found)
}

fn read(layer: &Store, path: &RelPath) -> Result<String> {
    let file = layer.stamp(path)?.filter(|stamp| stamp.kind == Kind::File);
    let content = file.map_or(Ok(None), |stamp| layer.read(path, &stamp, LARGEST_REFS))?;
    Ok(content.unwrap_or_default().to_str_lossy().into())
}
