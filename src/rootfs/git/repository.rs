//! The repositories of a checkout: its own, and its submodules'.

use std::path::Path;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::checkout::{Checkout, GitDirs};
use crate::tree::{Kind, RelPath, Stamp};

/// Each costs a mount and two git processes. Any beyond are shown without git.
const MOST: usize = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    pub worktree: RelPath,
    /// Where the guest has its git folder: `.git`, or a folder inside that.
    pub git_folder: RelPath,
    pub dirs: GitDirs,
    /// The inode of its objects folder, which tells it from a later repository in the same place.
    objects: Option<u64>,
}

impl Repository {
    fn new(worktree: RelPath, git_folder: RelPath, dirs: GitDirs) -> Self {
        Self { worktree, git_folder, objects: Stamp::of(&dirs.common.join("objects")).map(|found| found.ino), dirs }
    }

    /// The checkout's own comes first.
    pub fn find_all(checkout: &Checkout) -> Vec<Self> {
        let (Some(dirs), Ok(tree)) = (checkout.git.clone(), checkout.tree()) else { return Vec::new() };
        let mut found = vec![Self::new(RelPath::root(), RelPath::root().join(".git"), dirs)];
        let mut next = 0;
        while let Some(parent) = found.get(next).cloned() {
            next += 1;
            let modules = tree.read(&parent.worktree.join(".gitmodules"), 1 << 20).unwrap_or_default();
            for inner in modules.lines().filter_map(submodule_path) {
                let worktree = parent.worktree.join(&inner);
                let is_folder = tree.stamp(&worktree).ok().flatten().is_some_and(|stamp| stamp.kind == Kind::Dir);
                if !is_folder || found.len() == MOST || found.iter().any(|known| known.worktree == worktree) {
                    continue;
                }
                let Some(dirs) = GitDirs::find(&checkout.root.join(worktree.as_path())) else { continue };
                let name = dirs.own.strip_prefix(parent.dirs.own.join("modules")).ok();
                let name =
                    name.and_then(|name| RelPath::new(name.as_os_str().as_encoded_bytes()).ok()).unwrap_or(inner);
                found.push(Self::new(worktree, parent.git_folder.join("modules").join(name), dirs));
            }
        }
        found
    }

    /// `root` is the top of the checkout that it was found in.
    pub fn as_checkout(&self, root: &Path) -> Checkout {
        Checkout { root: root.join(self.worktree.as_path()).components().collect(), git: Some(self.dirs.clone()) }
    }

    /// False once the user has removed or replaced it.
    pub fn is_there(&self, root: &Path) -> bool {
        let found = GitDirs::find(&self.as_checkout(root).root);
        found.is_some_and(|dirs| Self::new(self.worktree.clone(), self.git_folder.clone(), dirs) == *self)
    }
}

/// The value of a `path = ..` line of `.gitmodules`.
fn submodule_path(line: &[u8]) -> Option<RelPath> {
    let (key, value) = line.to_str().ok()?.split_once('=')?;
    let path = RelPath::new(value.trim().trim_matches('"').trim_end_matches('/')).ok()?;
    let is_sound = !path.is_root() && !path.names().any(|name| name == b".git");
    (key.trim().eq_ignore_ascii_case("path") && is_sound).then_some(path)
}
