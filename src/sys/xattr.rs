//! The attribute by which a layer's folder hides the layers beneath it.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;

/// Every overlay is mounted with `userxattr`, as root too, so layers have one format.
const OPAQUE: &CStr = c"user.overlay.opaque";

/// `dir` must be open for reading.
pub fn is_opaque(dir: &impl AsFd) -> io::Result<bool> {
    let mut value = [0u8; 1];
    // SAFETY: the name is NUL-terminated, and the length is the buffer's own.
    let size = unsafe { libc::fgetxattr(dir.as_fd().as_raw_fd(), OPAQUE.as_ptr(), value.as_mut_ptr().cast(), 1) };
    match Errno::result(size) {
        Ok(_) => Ok(value == *b"y"),
        Err(Errno::ENODATA | Errno::EOPNOTSUPP | Errno::ERANGE) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

pub fn set_opaque(dir: &impl AsFd, opaque: bool) -> io::Result<()> {
    let fd = dir.as_fd().as_raw_fd();
    // SAFETY: the name is NUL-terminated, and the value is one byte long.
    let result = unsafe {
        if opaque {
            libc::fsetxattr(fd, OPAQUE.as_ptr(), c"y".as_ptr().cast(), 1, 0)
        } else {
            libc::fremovexattr(fd, OPAQUE.as_ptr())
        }
    };
    match Errno::result(result) {
        Ok(_) | Err(Errno::ENODATA) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
