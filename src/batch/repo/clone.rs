//! A clone that lasts for one task, in `clones/<random>/<name>` under the state folder.
//!
//! Its process holds a lock on the random folder, so one without a lock was left by a kill.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Pace, Source};
use crate::audit;
use crate::checkout::{Checkout, Git, GitDirs, output};
use crate::draft::Draft;
use crate::error::hinted;
use crate::state::{self, Dirs};
use crate::text::GuestText;

/// Dropping it removes the clone and its draft.
pub struct Scratch {
    pub checkout: Checkout,
    /// `None` in an empty repository.
    pub base: Option<String>,
    folder: PathBuf,
    dirs: Dirs,
    _lock: File,
}

impl Scratch {
    pub fn make(source: &Source, dirs: &Dirs, pace: &Pace<'_>) -> Result<Self> {
        source.check_present()?;
        sweep(dirs)?;
        let (all, turn) = enter(dirs)?;
        let folder = all.join(state::random_hex(8)?);
        state::create_private_dir(&folder)?;
        let lock = claim(&folder).with_context(|| format!("cannot lock {}", folder.display()))?;
        drop(turn);
        let checkout = Checkout { root: folder.join(source.name()), git: None };
        let mut clone = Self { checkout, base: None, folder, dirs: dirs.clone(), _lock: lock };
        clone.fill(source, pace).map_err(|error| source.without_secrets(error))?;
        Ok(clone)
    }

    /// Submodules and LFS objects are left out: the repository chooses their addresses, and the
    /// host would fetch them with the user's logins.
    fn fill(&mut self, source: &Source, pace: &Pace<'_>) -> Result<()> {
        let root = &self.checkout.root;
        let run = |command: &mut std::process::Command| output(command.env("GIT_LFS_SKIP_SMUDGE", "1"));
        // A plain copy of a local repository would bring its stashes and unreachable objects too.
        let mut clone = Git::anywhere().command(["clone", "-q", "--no-local", "--template=", "--origin=origin"])?;
        clone.args(source.reference.as_ref().map(|_| "--no-checkout")).args(["--", source.address()]).arg(root);
        let cannot = || format!("cannot clone {}", GuestText::new(&source.to_string()));
        pace.patiently(|| run(&mut clone)).with_context(cannot)?;
        self.checkout.git = GitDirs::find(root);
        let git = self.checkout.git()?;
        if let Some(name) = &source.reference
            && run(&mut git.command(["checkout", "-q", "--guess", name, "--"])?).is_err()
        {
            let missing = || {
                let problem = format!("the repository has no branch, tag or commit `{}`", GuestText::new(name));
                hinted(problem, "check what follows the `#`")
            };
            let mut fetch = git.command(["fetch", "-q", "--no-tags", "--", source.address(), name])?;
            pace.patiently(|| run(&mut fetch)).with_context(missing)?;
            run(&mut git.command(["checkout", "-q", "--detach", "FETCH_HEAD", "--"])?)?;
        }
        self.base = git.resolve("HEAD")?;
        // A clone whose HEAD leads nowhere is empty, and the command would find nothing to change.
        let is_headless = self.base.is_none() && !output(&mut git.reader(["for-each-ref", "--count=1"])?)?.is_empty();
        anyhow::ensure!(!is_headless, hinted("the repository has no default branch", "name one, as in URL#BRANCH"));
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What stays is found by the next sweep.
        remove(&self.folder, &self.dirs).ok();
    }
}

/// Removes the clones that a kill left behind, and says whether some must wait for their sandbox to end.
pub fn sweep(dirs: &Dirs) -> Result<bool> {
    Ok(abandoned(dirs)?.iter().filter(|(_, folder)| remove(folder, dirs).is_err()).count() > 0)
}

/// The same, but says how many went, or with `dry_run` would.
pub fn gc(dirs: &Dirs, dry_run: bool) -> Result<usize> {
    Ok(abandoned(dirs)?.iter().filter(|(_, folder)| dry_run || remove(folder, dirs).is_ok()).count())
}

/// Each with its lock.
fn abandoned(dirs: &Dirs) -> Result<Vec<(File, PathBuf)>> {
    let (all, _turn) = enter(dirs)?;
    let folders = fs::read_dir(all)?.flatten().map(|entry| entry.path());
    Ok(folders.filter_map(|folder| Some((claim(&folder)?, folder))).collect())
}

/// The folder of all clones, locked so that no sweep meets a new one before its owner has claimed it.
fn enter(dirs: &Dirs) -> Result<(PathBuf, File)> {
    let all = dirs.state.join("clones");
    state::create_private_dir(&all)?;
    let turn = File::open(&all).and_then(|folder| folder.lock().map(|()| folder));
    Ok((all.canonicalize()?, turn.with_context(|| format!("cannot lock {}", all.display()))?))
}

fn claim(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|folder| folder.try_lock().is_ok())
}

fn remove(folder: &Path, dirs: &Dirs) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let checkout = Checkout { root: entry?.path(), git: None };
        let is_in_use = audit::runs(dirs, Some(&checkout))?.iter().any(audit::Run::is_running);
        anyhow::ensure!(!is_in_use, "a sandbox still uses the clone");
        Draft::open(dirs, &checkout)?.destroy()?;
    }
    state::remove_tree(folder)
}
