//! Mount attributes, which the classic `mount` call cannot set recursively.

use std::io;
use std::path::Path;

use nix::NixPath;
use nix::errno::Errno;

/// Turns off setuid and devices, and writes too if `read_only`, on the mount at `path` and all beneath it.
pub fn restrict_mounts(path: &Path, read_only: bool) -> io::Result<()> {
    let writes = if read_only { libc::MOUNT_ATTR_RDONLY } else { 0 };
    let attr_set = writes | libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
    let attr = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (at, flags, size) = (libc::AT_FDCWD, libc::AT_RECURSIVE, size_of_val(&attr));
    // SAFETY: the path is NUL-terminated, and `attr` is passed with its own size.
    let call = |path: &std::ffi::CStr| unsafe {
        libc::syscall(libc::SYS_mount_setattr, at, path.as_ptr(), flags, &attr, size)
    };
    Errno::result(path.with_nix_path(call)?)?;
    Ok(())
}
