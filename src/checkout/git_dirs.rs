//! Finding a working tree's git folders without believing what the tree says of them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::tree::{Kind, RelPath, Tree};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitDirs {
    /// Holds `HEAD` and the index.
    pub own: PathBuf,
    /// Holds objects, refs and config. It differs from `own` in a linked worktree.
    pub common: PathBuf,
}

impl GitDirs {
    /// The folders of the working tree at `root`.
    ///
    /// An archive can bring a `.git` file that names any repository of the user's. So a git folder
    /// elsewhere counts only if it names this tree in return, as git's worktrees and submodules do.
    pub fn find(root: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        if dot_git.symlink_metadata().ok()?.is_dir() {
            return Self::checked(dot_git.clone(), dot_git);
        }
        let own = follow(root, ".git", |text| text.strip_prefix(b"gitdir: "))?;
        match follow(&own, "commondir", |text| Some(text)) {
            Some(common) => {
                let registered = own.parent()? == common.join("worktrees");
                let named_back = follow(&own, "gitdir", |text| Some(text))? == dot_git;
                (registered && named_back).then_some(())?;
                Self::checked(own, common)
            }
            None => {
                (follow(&own, "config", configured_worktree)? == root).then_some(())?;
                Self::checked(own.clone(), own)
            }
        }
    }

    fn checked(own: PathBuf, common: PathBuf) -> Option<Self> {
        let kind =
            |folder: &Path, name: &str| Some(Tree::open(folder).ok()?.stamp(&RelPath::root().join(name)).ok()??.kind);
        let redirected = own == common && kind(&own, "commondir").is_some();
        let sound = kind(&own, "HEAD")? == Kind::File && kind(&common, "objects")? == Kind::Dir;
        (sound && !redirected && own.to_str().is_some() && common.to_str().is_some()).then_some(Self { own, common })
    }
}

/// The real path that `pick` finds in the file `name`, taken from `folder`.
fn follow(folder: &Path, name: &str, pick: impl Fn(&[u8]) -> Option<&[u8]>) -> Option<PathBuf> {
    let text = Tree::open(folder).ok()?.read(&RelPath::root().join(name), 1 << 20).ok()?;
    folder.join(OsStr::from_bytes(pick(&text)?.trim_ascii())).canonicalize().ok()
}

/// `core.worktree`, as `git submodule` writes it.
fn configured_worktree(config: &[u8]) -> Option<&[u8]> {
    let value = config.split(|&byte| byte == b'\n').find_map(|line| line.trim_ascii().strip_prefix(b"worktree = "))?;
    Some(value.strip_prefix(b"\"").and_then(|quoted| quoted.strip_suffix(b"\"")).unwrap_or(value))
}
