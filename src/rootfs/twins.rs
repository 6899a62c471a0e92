//! An empty twin of each folder of the checkout, in a layer just above the host's.
//!
//! When the user removes a folder that the guest has looked up, as a change of branch does, overlayfs
//! keeps a ghost of it that can be neither listed nor removed. But it knows a folder by its topmost
//! lower layer, and moves what it has cached when that turns up under another name. With a twin on
//! top, a ghost can be led away.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, mkdirat};

use crate::sys;
use crate::tree::{Kind, RelPath, Stamp, Tree};

pub struct Twins {
    tree: Tree,
    ghosts: usize,
}

impl Twins {
    /// `folder` should be on a tmpfs, where a folder costs a tenth of what it does on disk.
    pub fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir(folder)?;
        Ok(Self { tree: Tree::open(folder)?, ghosts: 0 })
    }

    pub fn path(&self) -> &Path {
        self.tree.path()
    }

    /// A folder must come before those in it. The guest sees the twin's mode and time.
    /// Should the host get a file at one of `masks`, the overlay does not show it.
    pub fn mirror(&self, folders: &[(RelPath, Stamp)], masks: &[RelPath]) -> io::Result<()> {
        for (path, stamp) in folders {
            let mode = Mode::from_bits_truncate(stamp.mode);
            Tree::found(self.tree.at(path, |dir, name| match mkdirat(dir, name, mode) {
                Ok(()) if mode.bits() & !0o755 == 0 => Ok(()),
                Ok(()) | Err(Errno::EEXIST) => fchmodat(dir, name, mode, FchmodatFlags::FollowSymlink),
                Err(error) => Err(error),
            }))?;
        }
        // It is there already, or its folder is one that the user cannot write to either.
        masks.iter().for_each(|mask| self.tree.create_whiteout(mask).unwrap_or_default());
        folders.iter().try_for_each(|(path, stamp)| Tree::found(self.tree.set_mtime(path, stamp.mtime)).map(drop))
    }

    /// The overlay then takes the file for one that it has never seen.
    pub fn copy(&self, host: &Tree, path: &RelPath) -> io::Result<()> {
        super::copy_entry(host, &self.tree, path).map(drop)
    }

    pub fn stamp(&self, path: &RelPath) -> Option<Stamp> {
        self.tree.stamp(path).ok()?.filter(|twin| twin.kind == Kind::Dir)
    }

    pub fn has(&self, path: &RelPath) -> bool {
        self.stamp(path).is_some()
    }

    pub fn remove(&self, top: &RelPath) -> io::Result<()> {
        if !top.is_root() {
            return self.tree.remove_all(top);
        }
        self.tree.list(top)?.iter().try_for_each(|entry| self.tree.remove_all(&top.join(&entry.name)))
    }

    /// Two free names beside `path`, and one at the top: gVisor cannot remove a folder that has a ghost in it.
    /// Touching a ghost makes the overlay copy it up under its new name.
    pub fn name_ghosts(&mut self, path: &RelPath) -> [RelPath; 3] {
        self.ghosts += 1;
        let (parent, top) = (path.parent().unwrap_or_default(), RelPath::root());
        [(&parent, 'a'), (&parent, 'b'), (&top, 'c')]
            .map(|(folder, end)| folder.join(format!(".sandbox-ghost-{}{end}", self.ghosts)))
    }

    /// Moves the ghost at `path` in the overlay `merged` to `away`. What this sandbox's own layers have
    /// at `path` is lost, and the overlay shows an empty folder there, whatever the host does meanwhile.
    pub fn lead_away(
        &self,
        path: &RelPath,
        [away, further]: &[RelPath; 2],
        merged: &Tree,
        lowers: &[&Tree],
        upper: &Tree,
        secrets: &BTreeSet<RelPath>,
    ) -> io::Result<()> {
        // The overlay must know the parent's upper half, and makes that for any change.
        let parent = path.parent().unwrap_or_default();
        merged.stamp(&parent)?.map(|stamp| merged.set_mtime(&parent, stamp.mtime)).transpose()?;
        let layers = [lowers, &[&self.tree, upper]].concat();
        for layer in &layers {
            if layer.stamp(path)?.is_some() {
                layer.rename(path, layer, away)?;
            }
        }
        upper.create_dirs(path)?;
        sys::set_opaque(&upper.open_at(path, OFlag::O_RDONLY, 0)?, true)?;
        merged.stamp(away).ok();
        // A folder that the guest made before the host did is known by its upper half.
        if upper.rename(away, upper, further).is_ok() {
            merged.stamp(further).ok();
            upper.rename(further, upper, away)?;
        }
        let within =
            secrets.iter().filter_map(|secret| secret.as_bytes().strip_prefix(path.as_bytes())?.strip_prefix(b"/"));
        let masks = RelPath::with_folders(within.map(|inner| away.join(inner)));
        layers.iter().enumerate().try_for_each(|(index, layer)| bury(layer, away, &masks, index))
    }
}

/// Takes `ghost` out of `layer`. The guest can still look into a ghost, so its `masks` live on beside the layer.
fn bury(layer: &Tree, ghost: &RelPath, masks: &BTreeSet<RelPath>, index: usize) -> io::Result<()> {
    if masks.is_empty() || layer.stamp(ghost)?.is_none() {
        return layer.remove_all(ghost);
    }
    for folder in masks.iter().filter(|folder| folder.is_within(ghost)) {
        let entries = Tree::found(layer.list(folder))?.unwrap_or_default();
        let mut unneeded = entries.iter().map(|entry| folder.join(&entry.name)).filter(|path| !masks.contains(path));
        unneeded.try_for_each(|path| layer.remove_all(&path))?;
    }
    let beside = Tree::open(&layer.path().join(".."))?;
    layer.rename(ghost, &beside, &RelPath::root().join([ghost.name(), index.to_string().as_bytes()].concat()))
}
