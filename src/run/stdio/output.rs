//! Copying the guest's output to where the caller's goes.

use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{read, write};

use super::escapes::Filter;
use super::guard_job_log;

pub const CHUNK: usize = 64 << 10;

/// Returns at the end of `from`, or when `to` fails; the guest then meets a closed pipe.
pub fn copy(from: &OwnedFd, to: &OwnedFd) {
    let mut filter = to.is_terminal().then(Filter::default);
    let mut to = guard_job_log(Patient(to));
    let (mut buffer, mut filtered) = (vec![0; CHUNK], Vec::new());
    while let Ok(count @ 1..) = patiently(from, PollFlags::POLLIN, || read(from, &mut buffer)) {
        let mut bytes = &buffer[..count];
        if let Some(filter) = &mut filter {
            filtered.clear();
            filter.push(bytes, &mut filtered);
            bytes = &filtered;
        }
        if to.write_all(bytes).is_err() {
            return;
        }
    }
}

struct Patient<'a>(&'a OwnedFd);

impl Write for Patient<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(write_all(self.0, bytes).map(|()| bytes.len())?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsFd for Patient<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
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
