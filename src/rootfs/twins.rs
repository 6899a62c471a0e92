//! An empty twin of each folder of the checkout, in a layer just above the host's.
//!
//! When the user removes a folder that the guest has looked up, as a change of branch does, overlayfs
//! keeps a ghost of it that can be neither listed nor removed. But it knows a folder by its topmost
//! lower layer, and moves what it has cached when that turns up under another name. With a twin on
//! top, a ghost can be led away.

use std::fs;
use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, mkdirat};

use crate::tree::{Kind, RelPath, Stamp, Tree};

pub struct Twins {
    tree: Tree,
    ghosts: u64,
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
    pub fn mirror(&self, folders: &[(RelPath, Stamp)]) -> io::Result<()> {
        for (path, stamp) in folders {
            let mode = Mode::from_bits_truncate(stamp.mode);
            Tree::found(self.tree.at(path, |dir, name| match mkdirat(dir, name, mode) {
                Ok(()) if mode.bits() & !0o755 == 0 => Ok(()),
                Ok(()) | Err(Errno::EEXIST) => fchmodat(dir, name, mode, FchmodatFlags::FollowSymlink),
                Err(error) => Err(error),
            }))?;
        }
        folders.iter().try_for_each(|(path, stamp)| Tree::found(self.tree.set_mtime(path, stamp.mtime)).map(drop))
    }

    pub fn has(&self, path: &RelPath) -> bool {
        self.tree.stamp(path).is_ok_and(|twin| twin.is_some())
    }

    pub fn remove(&self, top: &RelPath) -> io::Result<()> {
        if !top.is_root() {
            return self.tree.remove_all(top);
        }
        self.tree.list(top)?.iter().try_for_each(|entry| self.tree.remove_all(&top.join(&entry.name)))
    }

    /// Makes the overlay `merged` look `path` up afresh. What `others`, the other layers that are this
    /// sandbox's own, have there is lost. Returns a free name beside it.
    pub fn lead_away(&mut self, path: &RelPath, merged: &Tree, others: [&Tree; 2]) -> io::Result<RelPath> {
        self.ghosts += 1;
        let away = path.parent().unwrap_or_default().join(format!(".sandbox-ghost-{}", self.ghosts));
        let layers = [&self.tree, others[0], others[1]];
        for layer in layers {
            if layer.stamp(path)?.is_some_and(|stamp| stamp.kind == Kind::Dir) {
                layer.rename(path, layer, &away)?;
            }
        }
        merged.stamp(&away).ok();
        layers.iter().try_for_each(|layer| layer.remove_all(&away))?;
        Ok(away.parent().unwrap_or_default().join([away.name(), b"~"].concat()))
    }
}
