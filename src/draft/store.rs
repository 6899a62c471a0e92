//! A layer or the checkout, with the operations that the draft needs and errors that name the path.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use nix::fcntl::{AtFlags, OFlag, RenameFlags, renameat2};
use nix::sys::stat::{Mode, fstat, mkdirat};
use nix::unistd::{self, UnlinkatFlags, Whence};

use crate::checkout::Checkout;
use crate::sys;
use crate::tree::{Entry, Kind, RelPath, Stamp, Tree};

/// The mode bits that count as content. Setuid, setgid and sticky never leave the draft.
pub const PERMISSIONS: u32 = 0o777;

/// Owners read differently inside a user namespace, and stamps taken on both sides of one must compare.
pub fn ownerless(stamp: Stamp) -> Stamp {
    Stamp { uid: 0, gid: 0, ..stamp }
}

#[derive(Debug)]
pub struct Store {
    tree: Tree,
    /// In a folder of ours, a mode that the guest set never keeps us out.
    ours: bool,
}

impl Store {
    pub fn ours(path: &Path) -> Result<Self> {
        Ok(Self { tree: Tree::open(path).with_context(|| format!("cannot open {}", path.display()))?, ours: true })
    }

    /// Makes the folder if it is missing.
    pub fn create(path: &Path) -> Result<Self> {
        crate::state::create_private_dir(path)?;
        Self::ours(path)
    }

    pub fn host(checkout: &Checkout) -> Result<Self> {
        Ok(Self::users(checkout.tree()?))
    }

    pub fn users(tree: Tree) -> Self {
        Self { tree, ours: false }
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Calls `act`. If a mode refuses it, calls it again with `path` and the folders above opened up.
    fn reach<T>(&self, path: &RelPath, act: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match act() {
            Err(error) if self.ours && error.kind() == io::ErrorKind::PermissionDenied => {}
            result => return result,
        }
        let mut opened = Vec::new();
        for step in std::iter::once(RelPath::root()).chain(path.lineage()) {
            // Looking up "." takes the very permission that a closed root lacks.
            let stamp = if step.is_root() {
                fstat(&self.tree).ok().map(Stamp::from)
            } else {
                self.tree.stamp(&step).ok().flatten()
            };
            let Some(stamp) = stamp.filter(|stamp| stamp.kind != Kind::Link) else { break };
            if stamp.mode & 0o700 != 0o700 && self.chmod(&step, stamp.mode | 0o700).is_ok() {
                opened.push((step, stamp.mode));
            }
        }
        let result = act();
        opened.iter().rev().for_each(|(step, mode)| drop(self.chmod(step, *mode)));
        result
    }

    fn chmod(&self, path: &RelPath, mode: u32) -> io::Result<()> {
        if path.is_root() {
            return std::fs::set_permissions(
                sys::fd_path(&self.tree),
                std::os::unix::fs::PermissionsExt::from_mode(mode),
            );
        }
        self.tree.set_mode(path, mode)
    }

    fn on<T>(&self, verb: &str, path: &RelPath, act: impl Fn() -> io::Result<T>) -> Result<T> {
        self.reach(path, act).with_context(|| self.failed(verb, path))
    }

    fn in_parent<T>(&self, verb: &str, path: &RelPath, act: impl Fn() -> io::Result<T>) -> Result<T> {
        self.reach(&path.parent().unwrap_or_default(), act).with_context(|| self.failed(verb, path))
    }

    fn failed(&self, verb: &str, path: &RelPath) -> String {
        format!("cannot {verb} {}/{path}", self.tree.path().display())
    }

    pub fn stamp(&self, path: &RelPath) -> Result<Option<Stamp>> {
        Ok(self.in_parent("look at", path, || self.tree.stamp(path))?.map(ownerless))
    }

    pub fn kind(&self, path: &RelPath) -> Result<Option<Kind>> {
        Ok(self.stamp(path)?.map(|stamp| stamp.kind))
    }

    pub fn is_dir(&self, path: &RelPath) -> Result<bool> {
        Ok(self.kind(path)? == Some(Kind::Dir))
    }

    /// A folder's entries, with their whole paths. What is not a folder has none.
    pub fn list(&self, folder: &RelPath) -> Result<Vec<(RelPath, Kind)>> {
        let entries = self.on("list", folder, || Tree::found(self.tree.list(folder)))?.unwrap_or_default();
        Ok(entries.into_iter().map(|Entry { name, kind }| (folder.join(name), kind)).collect())
    }

    pub fn open(&self, path: &RelPath) -> Result<File> {
        self.on("read", path, || self.tree.open_file(path))
    }

    /// A file's bytes or a link's target.
    pub fn content(&self, path: &RelPath, kind: Kind) -> Result<Box<dyn Read>> {
        Ok(if kind == Kind::Link {
            Box::new(io::Cursor::new(self.read_link(path)?))
        } else {
            Box::new(self.open(path)?)
        })
    }

    /// The same in memory, or `None` if there are more than `limit` bytes.
    pub fn read(&self, path: &RelPath, stamp: &Stamp, limit: u64) -> Result<Option<Vec<u8>>> {
        if stamp.size > limit || !matches!(stamp.kind, Kind::File | Kind::Link) {
            return Ok(None);
        }
        let mut bytes = Vec::with_capacity(stamp.size as usize + 1);
        let read = self.content(path, stamp.kind)?.take(limit + 1).read_to_end(&mut bytes);
        Ok((read.with_context(|| self.failed("read", path))? as u64 <= limit).then_some(bytes))
    }

    pub fn read_link(&self, path: &RelPath) -> Result<Vec<u8>> {
        self.in_parent("read", path, || self.tree.read_link(path))
    }

    /// Whether two files or links have the same permissions and content.
    pub fn same(&self, path: &RelPath, other: &Self, other_path: &RelPath) -> Result<bool> {
        let (Some(a), Some(b)) = (self.stamp(path)?, other.stamp(other_path)?) else { return Ok(false) };
        Ok(a.mode & PERMISSIONS == b.mode & PERMISSIONS && self.same_content(path, &a, other, other_path, &b)?)
    }

    /// One that cannot be read is like no other.
    pub fn same_content(
        &self,
        path: &RelPath,
        a: &Stamp,
        other: &Self,
        other_path: &RelPath,
        b: &Stamp,
    ) -> Result<bool> {
        if (a.kind, a.size) != (b.kind, b.size) || !matches!(a.kind, Kind::File | Kind::Link) {
            return Ok(false);
        }
        let (Ok(mut ours), Ok(mut theirs)) = (self.content(path, a.kind), other.content(other_path, a.kind)) else {
            return Ok(false);
        };
        const BLOCK: u64 = 1 << 16;
        let mut blocks = [(); 2].map(|()| Vec::with_capacity(a.size.min(BLOCK) as usize + 1));
        loop {
            for (source, block) in [&mut ours, &mut theirs].into_iter().zip(&mut blocks) {
                block.clear();
                source.take(BLOCK).read_to_end(block).with_context(|| self.failed("compare", path))?;
            }
            if blocks[0] != blocks[1] || (blocks[0].len() as u64) < BLOCK {
                return Ok(blocks[0] == blocks[1]);
            }
        }
    }

    pub fn is_opaque(&self, folder: &RelPath) -> Result<bool> {
        self.on("look at", folder, || sys::is_opaque(&self.tree.open_at(folder, OFlag::O_DIRECTORY, 0)?))
    }

    pub fn set_opaque(&self, folder: &RelPath, opaque: bool) -> Result<()> {
        self.on("mark", folder, || sys::set_opaque(&self.tree.open_at(folder, OFlag::O_DIRECTORY, 0)?, opaque))
    }

    pub fn set_mode(&self, path: &RelPath, mode: u32) -> Result<()> {
        self.in_parent("set the mode of", path, || self.tree.set_mode(path, mode))
    }

    pub fn set_mtime(&self, path: &RelPath, mtime: i64) -> Result<()> {
        self.in_parent("set the time of", path, || self.tree.set_mtime(path, mtime))
    }

    pub fn create_dir(&self, path: &RelPath, mode: u32) -> Result<()> {
        let mkdir = || self.tree.at(path, |dir, name| mkdirat(dir, name, Mode::from_bits_truncate(mode)));
        self.in_parent("create", path, mkdir)?;
        // The umask may have taken bits away. Setgid, inherited from the folder above, must stay.
        let made = self.stamp(path)?.map_or(0, |stamp| stamp.mode);
        if made & mode == mode { Ok(()) } else { self.set_mode(path, mode | made & !PERMISSIONS) }
    }

    /// Makes the folders above `path` that are missing, with the modes that they have in `model`.
    pub fn create_parents(&self, path: &RelPath, model: &Self) -> Result<()> {
        let parent = path.parent().unwrap_or_default();
        if self.is_dir(&parent)? {
            return Ok(());
        }
        for step in parent.lineage() {
            if self.stamp(&step)?.is_none() {
                let model = model.stamp(&step)?.filter(|stamp| stamp.kind == Kind::Dir);
                self.create_dir(&step, model.map_or(0o755, |stamp| stamp.mode))?;
            }
        }
        Ok(())
    }

    pub fn create_whiteout(&self, path: &RelPath) -> Result<()> {
        self.in_parent("create", path, || self.tree.create_whiteout(path))
    }

    /// Removes an entry and all beneath it.
    pub fn remove(&self, path: &RelPath) -> Result<()> {
        self.in_parent("remove", path, || self.tree.remove_all(path))
    }

    /// Removes a folder if it is empty, and says whether it was.
    pub fn remove_if_empty(&self, folder: &RelPath) -> Result<bool> {
        self.in_parent("remove", folder, || match self.tree.unlink(folder, UnlinkatFlags::RemoveDir) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(false),
            removed => removed.map(|()| true),
        })
    }

    pub fn rename(&self, from: &RelPath, into: &Self, to: &RelPath) -> Result<()> {
        self.rename_with(from, into, to, RenameFlags::empty())
    }

    /// Moves an entry unless something is at `to`, and says whether it did.
    pub fn rename_to_free(&self, from: &RelPath, into: &Self, to: &RelPath) -> Result<bool> {
        let Err(error) = self.rename_with(from, into, to, RenameFlags::RENAME_NOREPLACE) else { return Ok(true) };
        match error.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error) {
            Some(libc::EEXIST) => Ok(false),
            // NFS and some FUSE file systems lack the flag.
            Some(libc::EINVAL) if into.stamp(to)?.is_some() => Ok(false),
            Some(libc::EINVAL) => self.rename(from, into, to).map(|()| true),
            _ => Err(error),
        }
    }

    pub fn rename_with(&self, from: &RelPath, into: &Self, to: &RelPath, flags: RenameFlags) -> Result<()> {
        let rename = || self.tree.at(from, |a, b| Ok(into.tree.at(to, |c, d| renameat2(a, b, c, d, flags))))?;
        let failed = || if into.ours && !self.ours { self.failed("replace", from) } else { into.failed("write", to) };
        match rename() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            result => return result.with_context(failed),
        }
        // Moving a folder writes to it, so it may be opened up, and gets its mode back where it lands.
        let folder = self.stamp(from)?.filter(|stamp| stamp.kind == Kind::Dir);
        let source = if folder.is_some() { from.clone() } else { from.parent().unwrap_or_default() };
        self.reach(&source, || into.reach(&to.parent().unwrap_or_default(), rename)).with_context(failed)?;
        folder.map_or(Ok(()), |stamp| into.set_mode(to, stamp.mode))
    }

    /// Gives an entry that is not a folder a second name.
    pub fn link(&self, from: &RelPath, into: &Self, to: &RelPath) -> Result<()> {
        if self.kind(from)? == Some(Kind::Whiteout) {
            // overlayfs makes all whiteouts links to one inode, and a protected one at that.
            return into.create_whiteout(to);
        }
        let link =
            || self.tree.at(from, |a, b| Ok(into.tree.at(to, |c, d| unistd::linkat(a, b, c, d, AtFlags::empty()))))?;
        into.in_parent("create", to, || self.reach(&from.parent().unwrap_or_default(), link))
    }

    /// Copies a file, link or whiteout, with its permissions and modification time.
    pub fn copy(&self, from: &RelPath, into: &Self, to: &RelPath) -> Result<()> {
        let stamp = self
            .stamp(from)?
            .ok_or(io::Error::from(io::ErrorKind::NotFound))
            .with_context(|| self.failed("read", from))?;
        self.copy_as(from, &stamp, into, to)
    }

    /// The same for an entry whose kind and size `stamp` has. The copy gets its permissions and time too.
    pub fn copy_as(&self, from: &RelPath, stamp: &Stamp, into: &Self, to: &RelPath) -> Result<()> {
        match stamp.kind {
            Kind::Whiteout => return into.create_whiteout(to),
            Kind::Link => {
                let target = self.read_link(from)?;
                into.in_parent("create", to, || into.tree.create_link(to, &target))?;
            }
            _ => {
                let source = self.open(from)?;
                let copy = into.in_parent("create", to, || into.tree.create_file(to, stamp.mode & PERMISSIONS))?;
                copy_data(&source, &copy, stamp.size)
                    .with_context(|| format!("cannot copy {from} to {}", into.tree.path().display()))?;
            }
        }
        into.set_mtime(to, stamp.mtime)
    }
}

/// Holes stay holes: a sparse file costs the guest nothing, and must not fill the user's disk.
fn copy_data(mut from: &File, mut to: &File, size: u64) -> io::Result<()> {
    // One block has no room for a hole, and looking for one takes more calls than the copy.
    let mut block = [0; 4096];
    if size <= block.len() as u64 {
        let length = from.read(&mut block[..size as usize])?;
        if length as u64 == size {
            return io::Write::write_all(&mut to, &block[..length]);
        }
    }
    let mut at = 0;
    while (at as u64) < size {
        let start = match unistd::lseek(from, at, Whence::SeekData) {
            Err(nix::errno::Errno::ENXIO) => break,
            start => start?,
        };
        at = unistd::lseek(from, start, Whence::SeekHole)?;
        unistd::lseek(from, start, Whence::SeekSet)?;
        unistd::lseek(to, start, Whence::SeekSet)?;
        io::copy(&mut Read::take(&mut from, (at - start).unsigned_abs()), &mut to)?;
    }
    to.set_len(size)
}
