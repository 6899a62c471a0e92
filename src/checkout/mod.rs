//! The user's checkout on the host: where it is, what git makes of its paths, and how programs run beside it.

mod git;
mod git_dirs;
mod ignored;
mod programs;
mod refs;
mod tracked;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

pub use git::{Git, answer, output};
pub use git_dirs::GitDirs;
pub use ignored::{Classifier, compile_rules, read_rules};
pub use programs::host_program;
pub use refs::{AUTOSTASHES, OPERATIONS, STASH, STASH_LOG, is_object_id, set_aside_name, tips_in};

use crate::error::hinted;
use crate::state::{self, Dirs};
use crate::tree::{RelPath, Tree};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkout {
    /// The top of the git working tree, or the folder itself where there is none. It holds no link.
    pub root: PathBuf,
    pub git: Option<GitDirs>,
}

impl Checkout {
    /// The checkout that `folder`, a path without links, belongs to.
    pub fn find(folder: &Path, dirs: &Dirs) -> Result<Self> {
        let home = dirs.home.canonicalize().unwrap_or_else(|_| dirs.home.clone());
        if home.starts_with(folder) {
            bail!(hinted(
                format!("refusing to use {} as a checkout: it holds your whole home folder", folder.display()),
                "change to a project's folder, or name one with `sandbox -C DIR`",
            ));
        }
        // A dotfiles repository in the home folder, or a stray one in /tmp, must not widen the view.
        let candidates = folder.ancestors().take_while(|above| !home.starts_with(above) && !is_shared(above));
        let root = candidates.into_iter().find(|above| above.join(".git").symlink_metadata().is_ok());
        let root = root.unwrap_or(folder);
        if root.to_str().is_none() {
            bail!(hinted(format!("the path {} is not UTF-8", root.display()), "rename that folder"));
        }
        Ok(Self { root: root.into(), git: GitDirs::find(root) })
    }

    /// A name for files that belong to this checkout.
    pub fn id(&self) -> String {
        state::digest(self.root.as_os_str().as_encoded_bytes())[..16].into()
    }

    pub fn tree(&self) -> Result<Tree> {
        Tree::open(&self.root).with_context(|| format!("cannot open {}", self.root.display()))
    }

    /// git, for this checkout's repository.
    pub fn git(&self) -> Result<Git> {
        let not_git = || hinted(format!("{} is not a git checkout", self.root.display()), "run `git init` there");
        Git::in_repository(self.git.as_ref().with_context(not_git)?, &self.root)
    }

    /// Where `path`, as the user typed it in `cwd`, lies in the checkout. Links are not followed.
    pub fn relative(&self, cwd: &Path, path: &Path) -> Result<RelPath> {
        let mut whole = PathBuf::new();
        for part in cwd.join(path).components() {
            match part {
                std::path::Component::ParentDir => drop(whole.pop()),
                part => whole.push(part),
            }
        }
        let outside = || {
            let problem = format!("{} is outside the checkout {}", path.display(), self.root.display());
            hinted(problem, "name a path inside it")
        };
        RelPath::new(whole.strip_prefix(&self.root).ok().with_context(outside)?.as_os_str().as_encoded_bytes())
    }
}

/// Whether everyone may create entries in `folder`, as in /tmp.
fn is_shared(folder: &Path) -> bool {
    crate::tree::Stamp::of(folder).is_some_and(|stamp| stamp.mode & 0o1002 == 0o1002)
}
