//! The mode of the user's terminal.

use std::io;
use std::os::fd::OwnedFd;

use nix::sys::termios::{LocalFlags, SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};

/// While it lives, every key goes to the guest's terminal, which does the editing and the signals.
pub struct RawMode {
    terminal: OwnedFd,
    usual: Termios,
}

impl RawMode {
    pub fn enter(terminal: &OwnedFd) -> io::Result<Self> {
        let (terminal, usual) = (terminal.try_clone()?, tcgetattr(terminal)?);
        let mut raw = usual.clone();
        cfmakeraw(&mut raw);
        tcsetattr(&terminal, SetArg::TCSANOW, &raw)?;
        Ok(Self { terminal, usual })
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        tcsetattr(&self.terminal, SetArg::TCSANOW, &self.usual).ok();
    }
}

/// False in a background job, which a read or a change of mode would stop.
pub fn is_ours(terminal: &OwnedFd) -> bool {
    tcgetpgrp(terminal).map_or(true, |foreground| foreground == getpgrp())
}

/// False while a full-screen program has the terminal.
pub fn reads_lines(terminal: &OwnedFd) -> bool {
    tcgetattr(terminal).is_ok_and(|settings| settings.local_flags.contains(LocalFlags::ICANON))
}
