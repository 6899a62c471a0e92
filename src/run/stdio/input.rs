//! The caller's input. What the command does not read is left for the next reader, as in
//! `while read name; do sandbox run ..; done < list`.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use nix::fcntl::{OFlag, open};
use nix::poll::PollFlags;
use nix::sys::stat::{Mode, fstat, makedev};
use nix::sys::uio::pread;
use nix::unistd::{Whence, lseek, read, write};

use super::output::{CHUNK, copy, patiently, wait, write_all};
use super::terminal;
use crate::sys;

const END_OF_FILE_KEY: u8 = 4;

pub enum Input {
    /// There is none, or the guest reads it directly.
    None,
    Keyboard {
        keyboard: OwnedFd,
        to: OwnedFd,
        passive: bool,
    },
    Stream {
        from: OwnedFd,
        to: OwnedFd,
    },
    File {
        file: Arc<Position>,
        to: Option<OwnedFd>,
    },
}

/// How far a file has been sent. The file's own offset moves only at the end.
pub struct Position {
    file: OwnedFd,
    /// The guest's end, to see how much it left.
    pipe: OwnedFd,
    sent: Mutex<i64>,
}

impl Input {
    /// With the descriptor for the guest, unless the input is empty.
    pub fn open(stdin: OwnedFd) -> Result<(Self, Option<OwnedFd>)> {
        let stat = fstat(&stdin)?;
        let kind = stat.st_mode & libc::S_IFMT;
        if kind == libc::S_IFCHR && stat.st_rdev == makedev(1, 3) {
            return Ok((Self::None, None));
        }
        // An unnamed pipe, opened anew, has flags of its own and no mode worth changing.
        let path = sys::fd_path(&stdin);
        if path.read_link().is_ok_and(|target| target.as_os_str().as_encoded_bytes().starts_with(b"pipe:"))
            && let Ok(own) = open(&path, OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC, Mode::empty())
        {
            return Ok((Self::None, Some(own)));
        }
        let (read, write) = io::pipe()?;
        let (guest_end, to) = (OwnedFd::from(read), OwnedFd::from(write));
        let input = match lseek(&stdin, 0, Whence::SeekCur) {
            Ok(start) if kind == libc::S_IFREG => {
                sys::set_nonblocking(&to, true)?;
                Self::File {
                    file: Arc::new(Position { file: stdin, pipe: guest_end.try_clone()?, sent: Mutex::new(start) }),
                    to: Some(to),
                }
            }
            _ => Self::Stream { from: stdin, to },
        };
        Ok((input, Some(guest_end)))
    }

    /// The thread may wait for input for ever, so nothing joins it.
    pub fn begin(&mut self) -> Result<()> {
        let feed: Box<dyn FnOnce() + Send> = match std::mem::replace(self, Self::None) {
            Self::Keyboard { keyboard, to, passive } => Box::new(move || pass_keys(&keyboard, &to, passive)),
            Self::Stream { from, to } => Box::new(move || copy(&from, &to)),
            Self::File { file, to: Some(to) } => {
                *self = Self::File { file: file.clone(), to: None };
                Box::new(move || while file.send_more(&to).is_some() {})
            }
            Self::File { .. } | Self::None => return Ok(()),
        };
        thread::Builder::new().spawn(feed)?;
        Ok(())
    }

    /// Moves a file's offset to just after what the command read.
    pub fn give_back(&self) {
        if let Self::File { file, .. } = self
            && let Ok(sent) = file.sent.lock()
            && let Ok(unread) = sys::unread_bytes(&file.pipe)
        {
            lseek(&file.file, *sent - unread as i64, Whence::SeekSet).ok();
        }
    }
}

impl Position {
    fn send_more(&self, to: &OwnedFd) -> Option<()> {
        wait(to, PollFlags::POLLOUT);
        let (mut sent, mut buffer) = (self.sent.lock().ok()?, [0; CHUNK]);
        let count = pread(&self.file, &mut buffer, *sent).ok().filter(|&count| count > 0)?;
        *sent += write(to, &buffer[..count]).ok()? as i64;
        Some(())
    }
}

fn pass_keys(keyboard: &OwnedFd, to: &OwnedFd, passive: bool) {
    let mut buffer = [0; 4096];
    loop {
        wait(keyboard, PollFlags::POLLIN);
        if !terminal::is_ours(keyboard) || passive && !terminal::reads_lines(keyboard) {
            thread::sleep(Duration::from_millis(100));
            continue;
        }
        let sent = match patiently(keyboard, PollFlags::POLLIN, || read(keyboard, &mut buffer)) {
            Ok(0) if passive => write_all(to, &[END_OF_FILE_KEY]),
            Ok(0) | Err(_) => return,
            Ok(count) => write_all(to, &buffer[..count]),
        };
        if sent.is_err() {
            return;
        }
    }
}
