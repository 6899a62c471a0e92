//! What an image has in its home folder, as layers to lie beneath the guest's.
//!
//! The image's own overlay cannot serve as one: the kernel stacks only two, and the store may be on a third.

use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::fcntl::OFlag;

use super::inside;
use crate::sys;
use crate::tree::{Kind, RelPath, Tree};

/// Images are built as root, so this is where their installers put toolchains.
const ROOTS_HOME: &str = "/root";

/// The folders that make up `within` of the image's home, top first, as `layers` are.
pub fn home_layers(layers: &[PathBuf], home: &Path, within: &RelPath) -> Result<Vec<PathBuf>> {
    let mut homes = vec![home, Path::new(ROOTS_HOME)];
    homes.dedup();
    let mut found = Vec::new();
    for home in homes {
        found.extend(folders(layers, &inside(&home.join(within.as_path()))?)?);
    }
    Ok(found)
}

fn folders(layers: &[PathBuf], folder: &RelPath) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for layer in layers {
        let (tree, mut is_last) = (Tree::open(layer)?, false);
        for step in folder.lineage() {
            match tree.stamp(&step)? {
                None => break,
                Some(stamp) if stamp.kind != Kind::Dir => return Ok(found),
                Some(_) => is_last |= sys::is_opaque(&tree.open_at(&step, OFlag::O_DIRECTORY, 0)?)?,
            }
            found.extend((step == *folder).then(|| layer.join(folder.as_path())));
        }
        if is_last {
            break;
        }
    }
    Ok(found)
}
