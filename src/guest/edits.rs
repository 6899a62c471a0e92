//! Repeating the user's edits. gVisor caches the checkout, and tells watchers only of the guest's own writes.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::{TimeSpec, TimeValLike};

use crate::wire::edit::{Change, Edit, SCRATCH, next_part};

pub fn serve(mut host: &UnixStream) -> io::Result<()> {
    let mut edits = BufReader::new(host);
    while let Some(edit) = Edit::read(&mut edits)? {
        let mut content = std::iter::from_fn(|| next_part(&mut edits).transpose()).fuse();
        // Either side may have made the folder read-only.
        let folder = Path::new(&edit.path).parent().unwrap_or("/".as_ref());
        let mode = folder.metadata().ok().filter(|folder| folder.is_dir()).map(|folder| folder.permissions());
        let closed = mode.clone().filter(|closed| closed.mode() & 0o700 != 0o700);
        closed.as_ref().map(|closed| fs::set_permissions(folder, Permissions::from_mode(closed.mode() | 0o700)));
        let repeated = match edit.change {
            _ if mode.is_some() => repeat(&edit, &mut content),
            Change::Remove | Change::Unmake | Change::CheckIdle => Ok(()),
            _ => fs::create_dir_all(folder).and_then(|()| repeat(&edit, &mut content)),
        };
        if repeated.is_err() {
            fs::remove_file(Path::new(&edit.path).with_file_name(SCRATCH)).ok();
        }
        closed.map(|closed| fs::set_permissions(folder, closed));
        content.try_for_each(|unused| unused.map(drop))?;
        host.write_all(&[repeated.is_ok().into()])?;
    }
    Ok(())
}

fn repeat(edit: &Edit, content: &mut impl Iterator<Item = io::Result<Vec<u8>>>) -> io::Result<()> {
    let path = Path::new(&edit.path);
    let scratch = path.with_file_name(SCRATCH);
    let date = |path: &Path| {
        let time = TimeSpec::nanoseconds(edit.mtime);
        utimensat(AT_FDCWD, path, &TimeSpec::UTIME_OMIT, &time, UtimensatFlags::NoFollowSymlink)
    };
    let before = fs::symlink_metadata(path).ok().map(|old| old.file_type());
    let put_scratch_in_place = || {
        date(&scratch)?;
        if before.is_some_and(|old| old.is_dir()) {
            fs::remove_dir_all(path)?;
        }
        fs::rename(&scratch, path)
    };
    match &edit.change {
        Change::File { mode, in_place } => {
            let same =
                (*in_place && before.is_some_and(|old| old.is_file())).then(|| File::create(path).ok()).flatten();
            let replacing = same.is_none();
            let mut file = same.map_or_else(|| File::create(&scratch), Ok)?;
            content.try_for_each(|part| file.write_all(&part?))?;
            file.set_permissions(Permissions::from_mode(*mode))?;
            if replacing { put_scratch_in_place() } else { Ok(date(path)?) }
        }
        Change::Mode { mode } => fs::set_permissions(path, Permissions::from_mode(*mode)),
        Change::Rename { .. } if before.is_none() => Ok(()),
        Change::Rename { to } => fs::rename(path, to),
        Change::Reveal => reveal(path, &scratch, edit.mtime),
        Change::CheckIdle if is_in_use(path) => Err(io::ErrorKind::ResourceBusy.into()),
        Change::CheckIdle => Ok(()),
        Change::Link { target } => symlink(target, &scratch).and_then(|()| put_scratch_in_place()),
        Change::Folder { mode } => {
            if before.is_some_and(|old| !old.is_dir()) {
                fs::remove_file(path)?;
            }
            forget_listing(&scratch)?;
            fs::create_dir_all(path)?;
            fs::set_permissions(path, Permissions::from_mode(*mode))
        }
        Change::Unmake => forget_listing(&scratch).and_then(|()| fs::remove_dir_all(path)),
        Change::Remove if before.is_some_and(|old| old.is_dir()) => {
            // `remove_dir_all` takes the error that a ghost of the overlay gives for success.
            fs::remove_dir(path).or_else(|_| fs::remove_dir_all(path))?;
            if path.exists() { Err(io::ErrorKind::DirectoryNotEmpty.into()) } else { Ok(()) }
        }
        // The name may be gone already, and yet be in a cached listing and known to a watcher.
        Change::Remove => {
            if before.is_none() {
                File::create(&scratch).and_then(|_| fs::rename(&scratch, path))?;
            }
            fs::remove_file(path)
        }
    }
}

/// gVisor remembers the last thousand names that it has found free in a folder.
fn reveal(path: &Path, scratch: &Path, nonce: i64) -> io::Result<()> {
    for round in 0..10 {
        forget_listing(scratch)?;
        if path.symlink_metadata().is_ok() {
            return Ok(());
        }
        (0..500).for_each(|n| _ = path.with_file_name(format!(".sandbox-{nonce}-{round}-{n}")).symlink_metadata());
    }
    Err(io::ErrorKind::NotFound.into())
}

fn is_in_use(folder: &Path) -> bool {
    let list = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
    let leads_there = |link: &Path| fs::read_link(link).is_ok_and(|target| target.starts_with(folder));
    let is_writable = |info: String| {
        let flags = info.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
        flags.is_none_or(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY)
    };
    // Init stays in the folder of the last command.
    let is_other = |name: &str| name.parse().is_ok_and(|id: u32| id != std::process::id());
    let others = list("/proc".as_ref()).filter(|process| process.file_name().to_str().is_some_and(is_other));
    others.map(|process| process.path()).any(|process| {
        let mut open = list(&process.join("fd")).filter(|fd| leads_there(&fd.path()));
        leads_there(&process.join("cwd"))
            || open.any(|fd| fs::read_to_string(process.join("fdinfo").join(fd.file_name())).is_ok_and(is_writable))
    })
}

/// Any change to a folder makes gVisor list it anew.
fn forget_listing(scratch: &Path) -> io::Result<()> {
    File::create(scratch).and_then(|_| fs::remove_file(scratch))
}
