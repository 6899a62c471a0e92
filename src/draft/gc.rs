//! Removing the drafts of checkouts that are gone, and measuring the rest.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::conflicts::SHELF;
use super::{Draft, Meta, children, claim};
use crate::checkout::Checkout;
use crate::state::{self, Dirs};

/// How long work that nothing points to any more is kept.
const GRACE: Duration = Duration::from_hours(30 * 24);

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
        // It may only have been moved, or be on a disk that is not mounted.
        if is_gone && !holds_recent_work(&draft)? {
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
            let _lock = draft.mutex()?;
            let is_shelf = |dir: &PathBuf| {
                dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(SHELF.as_bytes()))
            };
            for shelf in
                children(&draft.dir.join("conflicts"))?.into_iter().filter(is_shelf).filter(|dir| !is_recent(dir))
            {
                state::remove_tree(&shelf)?;
            }
        }
        collected.kept.push(DraftSpace { checkout: root, bytes: space(&draft.dir) });
    }
    Ok(collected)
}

fn is_recent(path: &Path) -> bool {
    path.metadata().and_then(|found| found.modified()).is_ok_and(|time| time.elapsed().unwrap_or_default() < GRACE)
}

fn holds_recent_work(draft: &Draft) -> Result<bool> {
    let generation = draft.generation(&draft.current()?);
    let is_work = |path: &PathBuf| !path.ends_with(".git") || path.join("objects").exists();
    let holds_work =
        children(&generation.join("tree"))?.iter().any(is_work) || !children(&draft.dir.join("conflicts"))?.is_empty();
    Ok(holds_work && is_recent(&generation))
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
