//! Copying one stream to another without ever blocking init.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};
use nix::unistd::{read, write};

use crate::sys;

/// The buffer starts small, since each fresh page costs a fault, and grows when a read fills it.
const SMALLEST: usize = 4 << 10;
const LARGEST: usize = 256 << 10;

/// More than a pipe holds, so all that the command wrote fits, and a noisy background process ends.
const AFTER_EXIT: usize = 2 << 20;

pub struct Relay {
    /// Whether `poll` found work.
    pub ready: bool,
    from: OwnedFd,
    /// `None` once the reader has been given its end of file.
    to: Option<OwnedFd>,
    buffer: Vec<u8>,
    pending: std::ops::Range<usize>,
    /// How much more is passed on, once the command has ended.
    allowance: Option<usize>,
}

impl Relay {
    pub fn new(from: OwnedFd, to: OwnedFd) -> io::Result<Self> {
        sys::set_nonblocking(&from, true)?;
        sys::set_nonblocking(&to, true)?;
        Ok(Self { ready: false, from, to: Some(to), buffer: Vec::new(), pending: 0..0, allowance: None })
    }

    pub fn interest(&self) -> PollFd<'_> {
        match &self.to {
            Some(to) if !self.pending.is_empty() => PollFd::new(to.as_fd(), PollFlags::POLLOUT),
            _ => PollFd::new(self.from.as_fd(), PollFlags::POLLIN),
        }
    }

    /// Passes on what has been written so far, and then lets go of the reader.
    pub fn finish(&mut self) {
        if self.allowance.is_none() {
            (self.allowance, self.ready) = (Some(AFTER_EXIT), true);
        }
    }

    pub fn is_detached(&self) -> bool {
        self.to.is_none()
    }

    /// Moves what can be moved. False once either side has closed.
    pub fn pump(&mut self) -> bool {
        let mut again = std::mem::take(&mut self.ready);
        while again {
            match self.step() {
                Ok(open) if !open => return false,
                Ok(_) => again = self.allowance.is_some() && self.to.is_some(),
                Err(Errno::EAGAIN) => break,
                Err(_) => return false,
            }
        }
        true
    }

    fn step(&mut self) -> nix::Result<bool> {
        if self.pending.is_empty() {
            if self.pending.end == self.buffer.len() {
                self.buffer.resize((self.buffer.len() * 4).clamp(SMALLEST, LARGEST), 0);
            }
            let count = read(&self.from, &mut self.buffer);
            if self.allowance.is_some_and(|left| left == 0 || count == Err(Errno::EAGAIN)) {
                self.to = None;
            }
            self.pending = 0..count?;
            self.allowance = self.allowance.map(|left| left.saturating_sub(self.pending.end));
            if self.pending.is_empty() {
                return Ok(false);
            }
        }
        self.pending.start += match &self.to {
            Some(to) => write(to, &self.buffer[self.pending.clone()])?,
            None => self.pending.len(),
        };
        Ok(true)
    }
}
