//! Folding one overlay layer into the one beneath it, and copying a layer.

use anyhow::Result;

use super::store::Store;
use crate::tree::{Kind, RelPath};

/// Well above real use, and low enough that every path in the draft can be opened in one call.
const DEEPEST: usize = 200;
const LONGEST: usize = 3000;

pub fn is_too_deep(path: &RelPath) -> bool {
    path.as_bytes().len() > LONGEST || path.names().count() > DEEPEST
}

/// Which of the upper layer's whiteouts are worth keeping.
#[derive(Clone, Copy)]
pub enum Whiteouts<'a> {
    All,
    /// Those that hide something here. overlayfs lists a whiteout in a folder that no other layer has.
    Over(&'a Store),
    None,
}

pub struct Folding<'a> {
    pub upper: &'a Store,
    pub lower: &'a Store,
    /// Takes the folders that are replaced, for whoever has time to remove them.
    pub bin: Option<&'a Store>,
}

impl Folding<'_> {
    /// Moves the upper layer's entry at `path` into the lower. It can be called again after a kill.
    pub fn fold(&self, path: &RelPath, kind: Kind, whiteouts: Whiteouts<'_>) -> Result<()> {
        let Self { upper, lower, bin } = *self;
        let beneath = lower.stamp(path)?;
        if let Some(beneath) = beneath.filter(|_| kind == Kind::Dir) {
            if beneath.kind != Kind::Dir {
                upper.set_opaque(path, true)?;
            } else if !upper.is_opaque(path)? {
                let Some(stamp) = upper.stamp(path)? else { return Ok(()) };
                let sealed = matches!(whiteouts, Whiteouts::Over(_)) && lower.is_opaque(path)?;
                for (child, kind) in upper.list(path)? {
                    self.fold(&child, kind, if sealed { Whiteouts::None } else { whiteouts })?;
                }
                if stamp.mode != beneath.mode {
                    lower.set_mode(path, stamp.mode)?;
                }
                return lower.set_mtime(path, stamp.mtime);
            }
        }
        let is_needless = kind == Kind::Whiteout
            && match whiteouts {
                Whiteouts::All => false,
                Whiteouts::Over(host) => host.stamp(path)?.is_none(),
                Whiteouts::None => true,
            };
        match (beneath, bin) {
            (Some(old), Some(bin)) if old.kind == Kind::Dir => {
                lower.rename(path, bin, &RelPath::root().join(old.ino.to_string()))?;
            }
            (Some(old), _) if is_needless || kind == Kind::Dir || old.kind == Kind::Dir => lower.remove(path)?,
            _ => {}
        }
        if is_needless { Ok(()) } else { upper.rename(path, lower, path) }
    }
}

/// Whether `layer` has something at `path` or above it that hides what the layers beneath have there.
pub fn covers(layer: &Store, path: &RelPath) -> Result<bool> {
    for step in path.lineage() {
        match layer.kind(&step)? {
            None => return Ok(false),
            Some(Kind::Dir) if !layer.is_opaque(&step)? => {}
            Some(_) => return Ok(true),
        }
    }
    Ok(false)
}

/// Fills `to` with hard links to what is in `from`.
pub fn link_tree(from: &Store, to: &Store) -> Result<()> {
    from.list(&RelPath::root())?.iter().try_for_each(|(path, _)| link_entry(from, path, to, path))
}

/// Copies an entry and all beneath it, by hard links.
pub fn link_entry(from: &Store, path: &RelPath, to: &Store, copy: &RelPath) -> Result<()> {
    let Some(stamp) = from.stamp(path)?.filter(|stamp| stamp.kind == Kind::Dir) else {
        return from.link(path, to, copy);
    };
    to.create_dir(copy, 0o700)?;
    for (child, _) in from.list(path)? {
        link_entry(from, &child, to, &copy.join(child.name()))?;
    }
    if from.is_opaque(path)? {
        to.set_opaque(copy, true)?;
    }
    to.set_mode(copy, stamp.mode)?;
    to.set_mtime(copy, stamp.mtime)
}

/// Copies an entry and all beneath it to the same path, so that either can be written to.
/// An overlay lists the whiteouts of a folder that lies over no other.
pub fn copy_entry(from: &Store, path: &RelPath, to: &Store, with_whiteouts: bool) -> Result<()> {
    match from.stamp(path)? {
        Some(stamp) if stamp.kind == Kind::Dir => {
            to.create_dir(path, stamp.mode)?;
            from.list(path)?.iter().try_for_each(|(child, _)| copy_entry(from, child, to, with_whiteouts))?;
            to.set_opaque(path, from.is_opaque(path)?)
        }
        Some(stamp) if stamp.kind == Kind::Whiteout && !with_whiteouts => Ok(()),
        Some(stamp) if stamp.kind != Kind::Special => from.copy(path, to, path),
        _ => Ok(()),
    }
}

/// Visits all beneath `folder`. `visit` says whether to go on into a folder.
pub fn walk(store: &Store, folder: &RelPath, visit: &mut impl FnMut(&RelPath, Kind) -> Result<bool>) -> Result<()> {
    for (path, kind) in store.list(folder)? {
        if visit(&path, kind)? && kind == Kind::Dir && !is_too_deep(&path) {
            walk(store, &path, visit)?;
        }
    }
    Ok(())
}

/// Removes what lies too deep in a tree that is only output.
pub fn trim(store: &Store, folder: &RelPath) -> Result<()> {
    walk(store, folder, &mut |path, _| if is_too_deep(path) { store.remove(path).map(|()| false) } else { Ok(true) })
}

/// Folds a cache folder in. Nothing in a cache hides the host's, which may grow at any time.
pub fn fold_cache(upper: &Store, lower: &Store, cache: &RelPath) -> Result<()> {
    walk(upper, cache, &mut |path, kind| {
        let is_dropped = kind == Kind::Whiteout || is_too_deep(path);
        let replaces =
            kind == Kind::Dir && (upper.is_opaque(path)? || lower.kind(path)?.is_some_and(|kind| kind != Kind::Dir));
        if is_dropped || replaces {
            lower.remove(path)?;
            if is_dropped { upper.remove(path)? } else { upper.set_opaque(path, false)? }
        }
        Ok(!is_dropped)
    })?;
    lower.tree().create_dirs(cache)?;
    let folding = Folding { upper, lower, bin: None };
    upper.list(cache)?.iter().try_for_each(|(path, kind)| folding.fold(path, *kind, Whiteouts::None))
}
