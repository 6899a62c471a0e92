//! The layer between the draft and the host's checkout. It masks secrets, holds the guest's git
//! folder, and has copies of what the overlay could not serve. The guest never writes to it, so a
//! mask never becomes a deletion.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use nix::fcntl::OFlag;

use super::git::GitView;
use super::{Survey, copy_entry, copy_tree};
use crate::sys;
use crate::tree::{RelPath, Tree};

pub struct Veil {
    tree: Tree,
    /// Whether the checkout is not among the overlay's layers.
    pub stands_alone: bool,
    /// Under `--write direct` only the git folders come from this layer.
    is_for_git: bool,
}

impl Veil {
    pub fn create(folder: &Path, checkout: &Path, is_for_git: bool) -> Result<Self> {
        std::fs::create_dir(folder)?;
        Ok(Self { tree: Tree::open(folder)?, stands_alone: is_for_git || has_mount_inside(checkout)?, is_for_git })
    }

    pub fn path(&self) -> &Path {
        self.tree.path()
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Replaces all but the top git folder. The overlay must not have looked into the layer yet.
    pub fn draw(&self, survey: &Survey, git: &GitView) -> Result<()> {
        let root = RelPath::root();
        for entry in self.tree.list(&root)?.iter().filter(|entry| entry.name != b".git" || git.is_empty()) {
            self.tree.remove_all(&root.join(&entry.name))?;
        }
        let host = &survey.tree;
        let make_way = |path: &RelPath| {
            path.parent()
                .unwrap_or_default()
                .lineage()
                .try_for_each(|step| copy_entry(host, &self.tree, &step).map(drop))
        };
        for path in &survey.hidden {
            // A folder that has gone since the survey may be back in a moment, with the secret.
            make_way(path)
                .and_then(|()| self.tree.create_dirs(&path.parent().unwrap_or_default()))
                .and_then(|()| self.tree.create_whiteout(path))
                .with_context(|| format!("cannot hide {path}"))?;
        }
        for (path, text) in git.pointers() {
            make_way(&path)?;
            self.tree.write(&path, text.as_bytes(), 0o644)?;
        }
        if self.is_for_git {
            return Ok(());
        }
        let wanted = |path: &RelPath| !survey.hidden.contains(path) && path.name() != b".git";
        let whole = self.stands_alone.then_some(&root);
        let copied: io::Result<()> = (|| {
            for path in &survey.foreign {
                make_way(path)?;
                copy_tree(host, &self.tree, path, |_| false)?;
            }
            survey
                .foreign_trees
                .iter()
                .chain(whole)
                .try_for_each(|top| make_way(top).and_then(|()| copy_tree(host, &self.tree, top, wanted)))
        })();
        copied.context("cannot copy the files that an overlay cannot serve")?;
        // Filling a folder has moved its time, and a build that watches the folder would start again.
        let filled = survey.hidden.iter().chain(&survey.foreign).filter_map(RelPath::parent);
        for folder in RelPath::with_folders(filled) {
            host.stamp(&folder)?.map(|stamp| self.tree.set_mtime(&folder, stamp.mtime));
        }
        Ok(())
    }

    /// Replaces the top git folder.
    pub fn draw_git(&self, git: &GitView) -> Result<()> {
        if git.is_empty() {
            return Ok(());
        }
        let dot_git = RelPath::root().join(".git");
        self.tree.remove_all(&dot_git)?;
        self.tree.create_dirs(&dot_git)?;
        sys::set_opaque(&self.tree.open_at(&dot_git, OFlag::O_RDONLY, 0)?, true).context(
            crate::runsc::explain_namespace_failure(
                crate::runsc::NamespaceStep::Overlay,
                nix::errno::Errno::EOPNOTSUPP,
            ),
        )?;
        git.write_to(&self.tree).context("cannot make the guest's git folder")
    }
}

/// An overlay does not show mounts inside a layer, and refuses such a layer to an ordinary user.
fn has_mount_inside(checkout: &Path) -> Result<bool> {
    let escaped = checkout
        .display()
        .to_string()
        .replace('\\', "\\134")
        .replace(' ', "\\040")
        .replace('\t', "\\011")
        .replace('\n', "\\012");
    let mounts = std::fs::read("/proc/self/mountinfo").context("cannot list the mounts")?;
    let mut points = mounts.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b' ').nth(4));
    Ok(points.any(|point| point.starts_with(format!("{escaped}/").as_bytes())))
}
