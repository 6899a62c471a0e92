//! Removing the drafts of checkouts that are gone, and measuring the rest.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::{Draft, Meta, children, claim};
use crate::checkout::Checkout;
use crate::state::{self, Dirs};

#[derive(Debug, Default, Serialize)]
pub struct Collected {
    pub removed: Vec<DraftSpace>,
    pub kept: Vec<DraftSpace>,
}

#[derive(Debug, Serialize)]
pub struct DraftSpace {
    /// Or the draft's own folder, if its format is unknown.
    pub checkout: PathBuf,
    pub bytes: u64,
}

/// With `dry_run`, only says what would go.
pub fn gc(dirs: &Dirs, dry_run: bool) -> Result<Collected> {
    let mut collected = Collected::default();
    for dir in children(&dirs.state.join("drafts"))? {
        let Ok(Some(Meta { checkout: root, .. })) = Meta::read(&dir) else {
            collected.kept.push(DraftSpace { bytes: space(&dir), checkout: dir });
            continue;
        };
        let is_gone = root.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        let draft = Draft { dir, dirs: dirs.clone(), checkout: Checkout { root: root.clone(), git: None } };
        if is_gone {
            let _lock = draft.mutex()?;
            if draft.layers()?.iter().all(|layer| claim(layer).is_some()) {
                collected.removed.push(DraftSpace { checkout: root, bytes: space(&draft.dir) });
                if !dry_run {
                    state::remove_tree(&draft.dir)?;
                }
                continue;
            }
        } else if !dry_run {
            draft.sweep()?;
        }
        collected.kept.push(DraftSpace { checkout: root, bytes: space(&draft.dir) });
    }
    Ok(collected)
}

/// The disk space of what can be read beneath `top`, with hard links counted once.
fn space(top: &Path) -> u64 {
    let (mut pending, mut linked, mut bytes) = (vec![top.to_path_buf()], HashSet::new(), 0);
    while let Some(folder) = pending.pop() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.is_dir() {
                pending.push(entry.path());
            } else if metadata.nlink() > 1 && !linked.insert(metadata.ino()) {
                continue;
            }
            bytes += metadata.blocks() * 512;
        }
    }
    bytes
}
