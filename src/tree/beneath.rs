//! Access beneath one folder. The kernel refuses every link on the way.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{self, AtFlags, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::{self, Mode, SFlag};
use nix::unistd::{self, UnlinkatFlags};

use super::{Kind, RelPath, Stamp, spread};

/// How many files are gathered before they are removed together.
const FILES_AT_ONCE: usize = 4096;

#[derive(Debug)]
pub struct Tree {
    root: OwnedFd,
    path: PathBuf,
}

/// One name of a folder's listing.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: Vec<u8>,
    pub kind: Kind,
}

impl Tree {
    /// `path` itself is trusted, and may go through links.
    pub fn open(path: &Path) -> io::Result<Self> {
        let root = fcntl::open(path, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?;
        Ok(Self { root, path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn subtree(&self, path: &RelPath) -> io::Result<Self> {
        let root = self.open_at(path, OFlag::O_PATH | OFlag::O_DIRECTORY, 0)?;
        Ok(Self { root, path: self.path.join(path.as_path()) })
    }

    pub fn open_at(&self, path: &RelPath, flags: OFlag, mode: u32) -> io::Result<OwnedFd> {
        let how = OpenHow::new()
            .flags(flags | OFlag::O_CLOEXEC | OFlag::O_NOFOLLOW)
            .mode(Mode::from_bits_truncate(mode))
            .resolve(ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_SYMLINKS);
        Ok(fcntl::openat2(&self.root, path.as_path(), how)?)
    }

    /// Calls one of the `*at` functions with the folder that holds `path`, and its last name.
    pub fn at<T>(&self, path: &RelPath, call: impl FnOnce(BorrowedFd<'_>, &[u8]) -> nix::Result<T>) -> io::Result<T> {
        Ok(match path.parent() {
            None => call(self.root.as_fd(), b"."),
            Some(parent) if parent.is_root() => call(self.root.as_fd(), path.name()),
            Some(parent) => call(self.open_at(&parent, OFlag::O_PATH | OFlag::O_DIRECTORY, 0)?.as_fd(), path.name()),
        }?)
    }

    /// `None` when nothing is there, also when a file or a link stands where a folder is needed.
    pub fn stamp(&self, path: &RelPath) -> io::Result<Option<Stamp>> {
        Self::found(self.at(path, |dir, name| stat::fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW)).map(Stamp::from))
    }

    /// Turns "no such entry", in each of its spellings, into `None`.
    pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
        match result {
            Err(e) if matches!(e.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// A folder's entries, in no order.
    pub fn list(&self, path: &RelPath) -> io::Result<Vec<Entry>> {
        self.list_some(path, usize::MAX)
    }

    pub fn list_some(&self, path: &RelPath, most: usize) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.scan(path, |name, kind| {
            entries.push(Entry { name: name.into(), kind });
            entries.len() < most
        })?;
        Ok(entries)
    }

    /// Gives each entry of a folder to `visit`, for as long as that returns true.
    pub fn scan(&self, path: &RelPath, mut visit: impl FnMut(&[u8], Kind) -> bool) -> io::Result<()> {
        let mut dir = Dir::from_fd(self.open_at(path, OFlag::O_RDONLY | OFlag::O_DIRECTORY, 0)?)?;
        for entry in dir.iter() {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            let kind = match entry.file_type() {
                _ if matches!(name, b"." | b"..") => None,
                Some(Type::File) => Some(Kind::File),
                Some(Type::Directory) => Some(Kind::Dir),
                Some(Type::Symlink) => Some(Kind::Link),
                _ => self.stamp(&path.join(name))?.map(|stamp| stamp.kind),
            };
            if kind.is_some_and(|kind| !visit(name, kind)) {
                break;
            }
        }
        Ok(())
    }

    /// Opens a regular file. Anything else is an error, and a pipe does not block.
    pub fn open_file(&self, path: &RelPath) -> io::Result<File> {
        let file = File::from(self.open_at(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY, 0)?);
        if !file.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        Ok(file)
    }

    /// A whole file, or an error if it holds more than `limit` bytes.
    pub fn read(&self, path: &RelPath, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.open_file(path)?.take(limit.saturating_add(1)).read_to_end(&mut bytes)? as u64 > limit {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("larger than {limit} bytes")));
        }
        Ok(bytes)
    }

    pub fn read_link(&self, path: &RelPath) -> io::Result<Vec<u8>> {
        self.at(path, |dir, name| fcntl::readlinkat(dir, name)).map(OsStringExt::into_vec)
    }

    /// Creates a file that must not exist yet, with exactly `mode`.
    pub fn create_file(&self, path: &RelPath, mode: u32) -> io::Result<File> {
        let file = self.open_at(path, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, 0o600)?;
        stat::fchmod(&file, Mode::from_bits_truncate(mode))?;
        Ok(file.into())
    }

    /// Puts a new file with `bytes` in the place of whatever is there, making its folders.
    pub fn write(&self, path: &RelPath, bytes: &[u8], mode: u32) -> io::Result<()> {
        self.create_dirs(&path.parent().unwrap_or_default())?;
        self.remove_all(path)?;
        self.create_file(path, mode)?.write_all(bytes)
    }

    /// Makes `path` and the folders above it, where they are missing.
    pub fn create_dirs(&self, path: &RelPath) -> io::Result<()> {
        if self.stamp(path)?.is_some_and(|stamp| stamp.kind == Kind::Dir) {
            return Ok(());
        }
        path.lineage().try_for_each(|step| {
            self.at(&step, |dir, name| match stat::mkdirat(dir, name, Mode::from_bits_truncate(0o755)) {
                Err(Errno::EEXIST) => Ok(()),
                other => other,
            })
        })
    }

    pub fn create_link(&self, path: &RelPath, target: &[u8]) -> io::Result<()> {
        self.at(path, |dir, name| unistd::symlinkat(target, dir, name))
    }

    pub fn create_whiteout(&self, path: &RelPath) -> io::Result<()> {
        self.at(path, |dir, name| stat::mknodat(dir, name, SFlag::S_IFCHR, Mode::empty(), 0))
    }

    /// Sets the permission bits of a file or folder, also of one that cannot be read.
    pub fn set_mode(&self, path: &RelPath, mode: u32) -> io::Result<()> {
        let entry = self.open_at(path, OFlag::O_PATH, 0)?;
        // `fchmod` takes no `O_PATH` descriptor, but its name under /proc leads to the same inode.
        let mode = std::os::unix::fs::PermissionsExt::from_mode(mode);
        std::fs::set_permissions(crate::sys::fd_path(&entry), mode)
    }

    /// Sets the modification time, in nanoseconds since 1970.
    pub fn set_mtime(&self, path: &RelPath, mtime: i64) -> io::Result<()> {
        use nix::sys::time::{TimeSpec, TimeValLike};
        let (time, flags) = (TimeSpec::nanoseconds(mtime), stat::UtimensatFlags::NoFollowSymlink);
        self.at(path, |dir, name| stat::utimensat(dir, name, &TimeSpec::UTIME_OMIT, &time, flags))
    }

    pub fn rename(&self, from: &RelPath, into: &Tree, to: &RelPath) -> io::Result<()> {
        self.at(from, |dir, name| Ok(into.at(to, |to_dir, to_name| fcntl::renameat(dir, name, to_dir, to_name))))?
    }

    /// Removes an entry and all beneath it, whatever its modes and depth. Nothing there is no error.
    pub fn remove_all(&self, path: &RelPath) -> io::Result<()> {
        let Err(refusal) = Self::found(self.unlink(path, UnlinkatFlags::NoRemoveDir)) else { return Ok(()) };
        match self.stamp(path)? {
            None => return Ok(()),
            Some(stamp) if stamp.kind != Kind::Dir => return Err(refusal),
            Some(_) => {}
        }
        self.unlock(path)?;
        // Folders are hoisted to the top one before they are emptied, so no path grows long.
        let top = self.subtree(path)?;
        let (mut pending, mut files, mut listed) = (vec![RelPath::root()], Vec::new(), Vec::new());
        // Another process may be removing the same tree, or a part of it.
        while let Some(folder) = pending.pop() {
            for entry in Self::found(top.list(&folder))?.unwrap_or_default() {
                let child = folder.join(&entry.name);
                match entry.kind {
                    Kind::Dir => pending.extend(Self::found(top.hoist(child))?.flatten()),
                    _ => files.push(child),
                }
            }
            listed.extend((!folder.is_root()).then_some(folder));
            if files.len() >= FILES_AT_ONCE || pending.is_empty() {
                for (paths, flags) in
                    [(&mut files, UnlinkatFlags::NoRemoveDir), (&mut listed, UnlinkatFlags::RemoveDir)]
                {
                    spread(&std::mem::take(paths), |path| Self::found(top.unlink(path, flags)))?;
                }
            }
        }
        self.unlink(path, UnlinkatFlags::RemoveDir)
    }

    /// Moves a folder that is being removed to the top, and returns its name there unless it has gone.
    fn hoist(&self, folder: RelPath) -> io::Result<Option<RelPath>> {
        let hoisted = RelPath::root().join(format!(".removing-{}", self.unlock(&folder)?));
        if folder.names().count() == 1 {
            return Ok(Some(folder));
        }
        match self.rename(&folder, self, &hoisted) {
            // An overlay moves no folder of a lower layer.
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => self.remove_all(&folder).map(|()| None),
            moved => moved.map(|()| Some(hoisted)),
        }
    }

    /// Gives a folder's owner full access to it, and returns its inode number.
    fn unlock(&self, path: &RelPath) -> io::Result<u64> {
        let stamp = self.stamp(path)?.ok_or(Errno::ENOENT)?;
        if stamp.mode & 0o700 != 0o700 {
            self.set_mode(path, stamp.mode | 0o700)?;
        }
        Ok(stamp.ino)
    }

    pub fn unlink(&self, path: &RelPath, flags: UnlinkatFlags) -> io::Result<()> {
        self.at(path, |dir, name| unistd::unlinkat(dir, name, flags))
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_operation_goes_through_a_link() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(outside.path().join("kept"), "x").unwrap();
        std::os::unix::fs::symlink(outside.path(), inside.path().join("out")).unwrap();
        let tree = Tree::open(inside.path()).unwrap();
        let kept = RelPath::root().join("out/kept");
        assert!(tree.read(&kept, 9).is_err());
        assert!(tree.write(&kept, b"y", 0o644).is_err());
        assert_eq!(tree.stamp(&kept).unwrap(), None);
        tree.remove_all(&RelPath::root().join("out")).unwrap();
        assert_eq!(std::fs::read(outside.path().join("kept")).unwrap(), b"x");
    }

    #[test]
    fn a_tree_deeper_than_any_path_is_removed() {
        let dir = tempfile::tempdir().unwrap();
        let (tree, name) = (Tree::open(dir.path()).unwrap(), RelPath::root().join("d".repeat(100)));
        let mut level = tree.subtree(&RelPath::root()).unwrap();
        for _ in 0..100 {
            level.create_dirs(&name).unwrap();
            level = level.subtree(&name).unwrap();
        }
        tree.remove_all(&name).unwrap();
        assert!(tree.list(&RelPath::root()).unwrap().is_empty());
    }
}
