//! Removing images that have gone unused, and the layers that nothing needs any more.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::store::{Store, unused_for};
use crate::state::{self, Dirs};
use crate::tree::Tree;

#[derive(Debug, Default)]
pub struct Collected {
    pub removed_images: usize,
    pub removed_layers: usize,
    /// A pull was under way, so nothing was touched.
    pub busy: bool,
}

/// Removes each image that no sandbox is using and none has used for `age`. With `dry_run`, only counts them.
pub fn gc(dirs: &Dirs, age: Duration, dry_run: bool) -> Result<Collected> {
    let store = Store::of(dirs);
    let mut collected = Collected::default();
    let Some(lock) = Tree::found(File::open(&store.root))? else { return Ok(collected) };
    if lock.try_lock().is_err() {
        return Ok(Collected { busy: true, ..collected });
    }
    let is_leased = |layer: &PathBuf| File::open(layer).is_ok_and(|layer| layer.try_lock().is_err());
    let mut needed = HashSet::new();
    for record in entries(&store.root.join("records"))? {
        match store.read_record(&record)? {
            Some(image) if unused_for(&record) < age || image.layers.first().is_some_and(is_leased) => {
                needed.extend(image.layers);
            }
            image => {
                if !dry_run {
                    state::remove_tree(&record)?;
                }
                collected.removed_images += usize::from(image.is_some());
            }
        }
    }
    let mut doomed = entries(&store.root.join("layers"))?;
    doomed.retain(|layer| !needed.contains(layer) && !is_leased(layer));
    collected.removed_layers = doomed.len();
    if dry_run {
        return Ok(collected);
    }
    doomed.extend(entries(&store.root.join("partial"))?);
    // A rename is atomic and quick: no half-removed layer keeps its name, and no run waits for the removal.
    let trash = store.root.join("trash");
    state::create_private_dir(&trash)?;
    for folder in doomed {
        let moved = fs::rename(&folder, trash.join(state::random_hex(8)?));
        moved.with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    drop(lock);
    let emptying = File::open(&trash)?;
    emptying.lock()?;
    entries(&trash)?.iter().try_for_each(|folder| state::remove_tree(folder))?;
    Ok(collected)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = Tree::found(fs::read_dir(folder)).with_context(|| format!("cannot read {}", folder.display()))?;
    listing.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}
