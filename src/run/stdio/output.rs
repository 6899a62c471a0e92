//! Copying the guest's output to where the caller's goes.

use std::io::IsTerminal;
use std::os::fd::{AsFd, OwnedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{read, write};

use super::escapes::Filter;

pub const CHUNK: usize = 64 << 10;

/// Returns at the end of `from`, or when `to` fails; the guest then meets a closed pipe.
pub fn copy(from: &OwnedFd, to: &OwnedFd) {
    let mut filter = to.is_terminal().then(Filter::default);
    let (mut buffer, mut filtered) = (vec![0; CHUNK], Vec::new());
    while let Ok(count @ 1..) = patiently(from, PollFlags::POLLIN, || read(from, &mut buffer)) {
        let mut bytes = &buffer[..count];
        if let Some(filter) = &mut filter {
            filtered.clear();
            filter.push(bytes, &mut filtered);
            bytes = &filtered;
        }
        if write_all(to, bytes).is_err() {
            return;
        }
    }
}

pub fn write_all(to: &OwnedFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[patiently(to, PollFlags::POLLOUT, || write(to, bytes))?..];
    }
    Ok(())
}

/// Blocks even on a descriptor that another process has made non-blocking.
pub fn patiently(fd: &OwnedFd, ready: PollFlags, mut call: impl FnMut() -> nix::Result<usize>) -> nix::Result<usize> {
    loop {
        match call() {
            Err(Errno::EAGAIN | Errno::EINTR) => wait(fd, ready),
            result => return result,
        }
    }
}

pub fn wait(fd: &OwnedFd, ready: PollFlags) {
    poll(&mut [PollFd::new(fd.as_fd(), ready)], PollTimeout::NONE).ok();
}
