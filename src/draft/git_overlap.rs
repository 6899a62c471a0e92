//! Merging the git folders of two runs that overlapped. The later one wins, but no commit is dropped,
//! and the index stays with the commit, and the merge or rebase, that it was made for.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use super::GitFiles;
use super::stack::walk;
use super::store::Store;
use crate::checkout::{OPERATIONS, set_aside_name, tips_in};
use crate::tree::{Kind, RelPath};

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
        let [ours, theirs] = [self.upper, self.draft].map(|layer| GitFiles { layer, folder: git });
        let (own, mut moved) = (ours.with_tips()?, BTreeSet::new());
        for file in theirs.with_tips()? {
            moved.extend(self.is_others(&git.join(&file))?.then_some(file));
        }
        for file in moved.intersection(&own) {
            self.keep_tips(git, file, &theirs.read(file)?, &ours.read(file)?);
        }
        let (mut has_stopped, mut stopped) = (false, Vec::new());
        for path in OPERATIONS.iter().map(|name| git.join(name)) {
            match self.upper.kind(&path)? {
                Some(kind) => has_stopped |= kind != Kind::Whiteout,
                None => stopped.extend(self.holds_others(&path)?.then_some(path)),
            }
        }
        let any_branch = |files: &BTreeSet<String>| files.iter().any(|file| file.starts_with("refs/heads/"));
        let is_others_commit = !own.contains("HEAD")
            && !has_stopped
            && (moved.contains("HEAD") || (any_branch(&moved) || !stopped.is_empty()) && !any_branch(&own));
        let index = git.join("index");
        if is_others_commit && self.is_others(&index)? {
            self.upper.remove(&index)?;
        } else if self.upper.kind(&index)?.is_some() && !stopped.is_empty() {
            for file in moved.iter().filter(|file| stopped.iter().any(|path| git.join(file).is_within(path))) {
                self.keep_tips(git, file, &theirs.read(file)?, "");
            }
            stopped.iter().try_for_each(|path| self.upper.create_whiteout(path))?;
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

    /// The same for a file, or for any file in a folder.
    fn holds_others(&self, path: &RelPath) -> Result<bool> {
        let mut files = self.draft.list(path)?.into_iter().map(|(file, _)| file);
        files.try_fold(self.is_others(path)?, |found, file| Ok(found || self.is_others(&file)?))
    }

    /// Gives a name to each commit that the draft's text of `file` names, and the later run's does not.
    fn keep_tips(&self, git: &RelPath, file: &str, theirs: &str, ours: &str) {
        let ours: HashSet<&str> = tips_in(file, ours).into_iter().map(|(_, id)| id).collect();
        for (name, id) in tips_in(file, theirs).into_iter().filter(|(_, id)| !ours.contains(id)) {
            let Some(kept) = set_aside_name(&name, id).and_then(|kept| RelPath::new(kept).ok()) else { continue };
            // The guest can have put anything in the way, and spoils only its own git folder by that.
            self.upper.tree().write(&git.join(kept), format!("{id}\n").as_bytes(), 0o644).ok();
        }
    }
}
