//! The part of a layer that depends on those beneath it: whiteouts, and hard links into them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nix::fcntl::{AtFlags, OFlag};
use nix::unistd::linkat;

use crate::sys;
use crate::tree::{Kind, RelPath, Tree};

/// A layer whose own entries are written.
pub(super) struct Unpacked {
    pub tree: Tree,
    /// In order, so that a folder comes before what it holds.
    pub whiteouts: BTreeSet<RelPath>,
    /// Each hard link whose target this layer lacks.
    pub links: BTreeMap<RelPath, RelPath>,
    pub folder_times: Vec<(RelPath, i64)>,
}

impl Unpacked {
    pub fn new(tree: Tree) -> Self {
        Self { tree, whiteouts: BTreeSet::new(), links: BTreeMap::new(), folder_times: Vec::new() }
    }

    /// Completes the layer over `lowers`, bottom first, and gives its folder.
    pub fn settle(self, lowers: &[PathBuf]) -> Result<PathBuf> {
        let (tree, lowers) = (&self.tree, visible(lowers)?);
        for (path, target) in &self.links {
            // A later entry may have taken the link's place, or its folder's.
            if tree.stamp(path)?.is_none() && is_folder(tree, &path.parent().unwrap_or_default())? {
                let missing = || format!("{path} is a hard link to {target}, which is not in the image");
                link(holder(&lowers, target)?.with_context(missing)?, target, tree, path)?;
            }
        }
        for path in &self.whiteouts {
            // overlayfs lists a whiteout as an entry where no lower layer shares its folder.
            if covers(tree, path)? || holder(&lowers, path)?.is_none() {
                continue;
            }
            match tree.stamp(path)?.map(|stamp| stamp.kind) {
                None if is_folder(tree, &path.parent().unwrap_or_default())? => tree.create_whiteout(path)?,
                Some(Kind::Dir) => sys::set_opaque(&tree.open_at(path, OFlag::O_DIRECTORY, 0)?, true)?,
                _ => {}
            }
        }
        for (path, mtime) in &self.folder_times {
            Tree::found(tree.set_mtime(path, *mtime))?;
        }
        Ok(tree.path().into())
    }
}

/// Those of `layers`, given bottom first, that can be seen, top first. overlayfs ignores an opaque root.
pub(super) fn visible(layers: &[PathBuf]) -> Result<Vec<Tree>> {
    let mut trees = Vec::new();
    for layer in layers.iter().rev() {
        let tree = Tree::open(layer).with_context(|| format!("cannot open {}", layer.display()))?;
        let is_last = is_opaque(&tree, &RelPath::root())?;
        trees.push(tree);
        if is_last {
            break;
        }
    }
    Ok(trees)
}

pub(super) fn link(from: &Tree, target: &RelPath, into: &Tree, path: &RelPath) -> Result<()> {
    let linked = from.at(target, |from_dir, from_name| {
        Ok(into.at(path, |dir, name| linkat(from_dir, from_name, dir, name, AtFlags::empty())))
    });
    linked.and_then(|linked| linked).with_context(|| format!("cannot make {path} a hard link to {target}"))
}

/// The layer whose entry at `path` shows in an overlay of `layers`.
fn holder<'a>(layers: &'a [Tree], path: &RelPath) -> io::Result<Option<&'a Tree>> {
    for layer in layers {
        match layer.stamp(path)? {
            Some(stamp) => return Ok((stamp.kind != Kind::Whiteout).then_some(layer)),
            None if covers(layer, path)? => break,
            None => {}
        }
    }
    Ok(None)
}

/// Whether something above `path` in `layer` hides all that lower layers have there.
fn covers(layer: &Tree, path: &RelPath) -> io::Result<bool> {
    for folder in path.parent().unwrap_or_default().lineage() {
        match layer.stamp(&folder)? {
            None => break,
            Some(stamp) if stamp.kind != Kind::Dir || is_opaque(layer, &folder)? => return Ok(true),
            Some(_) => {}
        }
    }
    Ok(false)
}

fn is_folder(layer: &Tree, path: &RelPath) -> io::Result<bool> {
    Ok(layer.stamp(path)?.is_some_and(|stamp| stamp.kind == Kind::Dir))
}

fn is_opaque(layer: &Tree, folder: &RelPath) -> io::Result<bool> {
    sys::is_opaque(&layer.open_at(folder, OFlag::O_DIRECTORY, 0)?)
}
