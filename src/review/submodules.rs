//! Bringing out a submodule's commits together with a commit that names one of them.

use anyhow::{Context, Result};

use super::commits::GuestRepository;
use super::objects::Maker;
use super::{Held, Hold, Publication, Published, publish};
use crate::draft::{Snapshot, Store};
use crate::rootfs::git::Repository;
use crate::tree::{RelPath, Tree};

/// A submodule, and the commit that the new branch names for it.
pub struct Link<'a> {
    pub submodule: &'a Repository,
    pub id: String,
}

impl Link<'_> {
    /// Makes `branch` in the submodule too, if only the guest has that commit.
    pub fn bring_along(&self, snapshot: &Snapshot, branch: &str, published: &mut Published) -> Result<()> {
        let lines = GuestRepository::open(snapshot, self.submodule)?.map(|guest| guest.lines()).unwrap_or_default();
        if let Some(line) = lines.into_iter().find(|line| line.commits.iter().any(|commit| commit.id == self.id)) {
            // A commit that names a submodule's gets this far only with the user's word.
            let (branch, from) = (Some(branch.into()), Some(line.name));
            let wish = Publication { branch, from, accept: true, ..Publication::default() };
            let place = || format!("in the submodule {}", self.submodule.worktree);
            published.submodules.extend(publish(snapshot.draft(), &wish).with_context(place)?.submodules);
        }
        self.release(snapshot, &mut published.held)
    }

    /// Takes from `held` the submodule's files that are as its commit has them.
    fn release(&self, snapshot: &Snapshot, held: &mut Vec<Held>) -> Result<()> {
        let inner = |held: &Held| held.path.beneath(&self.submodule.worktree).filter(|_| held.why == Hold::Submodule);
        let paths: Vec<RelPath> = held.iter().filter_map(inner).collect();
        let git = self.submodule.as_checkout(&snapshot.draft().checkout().root).git()?;
        let drafted = Tree::found(snapshot.tree.tree().subtree(&self.submodule.worktree))?.map(Store::users);
        let Some((drafted, commit)) = drafted.zip(git.resolve(&format!("{}^{{commit}}", self.id))?) else {
            return Ok(());
        };
        let left =
            Maker { git: &git, snapshot }.differing(&drafted, Some(&commit), &paths.iter().collect::<Vec<_>>())?;
        held.retain(|held| inner(held).is_none_or(|path| left.contains(&path)));
        Ok(())
    }
}
