//! One command: its process, its terminal and its streams.
//!
//! Output goes through pipes of the guest's own, because a write to a closed host pipe raises no
//! `SIGPIPE` under gVisor.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use nix::fcntl::{OFlag, open};
use nix::pty::{PtyMaster, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::stat::Mode;
use nix::sys::termios::{InputFlags, LocalFlags, OutputFlags, SetArg, tcgetattr, tcsetattr};
use nix::unistd::{Pid, pipe2, tcgetpgrp};

use super::relay::Relay;
use super::spawn::spawn;
use crate::sys::{self, WindowSize};
use crate::wire::control::{Command, CommandId, Stream, Terminal};

pub struct Job {
    pub id: CommandId,
    /// Whether the sandbox ends with this command.
    pub last: bool,
    /// Until it is reaped.
    pub pid: Option<Pid>,
    pub status: Option<u8>,
    reported: bool,
    pty: Option<Pty>,
    outputs: Vec<Relay>,
    keyboard: Option<Relay>,
}

struct Pty {
    master: PtyMaster,
    name: String,
    /// Held open, since gVisor fails reads of a master while nobody has the other side.
    replica: OwnedFd,
}

impl Job {
    /// A command that cannot start is a job that has already ended.
    pub fn start(id: CommandId, command: &Command, fds: Vec<OwnedFd>, last: bool) -> Result<Self> {
        let (outputs, keyboard) = Default::default();
        let mut job = Self { id, last, pid: None, status: None, reported: false, pty: None, outputs, keyboard };
        let Ok(stdio) = job.connect(command, fds) else {
            job.status = Some(125);
            return Ok(job);
        };
        match spawn(command, &stdio, job.pty.as_ref().map(|pty| &*pty.name)) {
            Ok(pid) => job.pid = Some(pid),
            Err(refusal) => {
                File::from(stdio[2].try_clone()?).write_all(refusal.message.as_bytes()).ok();
                job.status = Some(refusal.status);
            }
        }
        Ok(job)
    }

    /// Makes the command's three descriptors, and the relays behind them.
    fn connect(&mut self, command: &Command, mut fds: Vec<OwnedFd>) -> Result<Vec<OwnedFd>> {
        if let Some(terminal) = command.streams.terminal {
            let (pty, host) = (Pty::open(terminal)?, fds.pop().context("no terminal socket")?);
            let master = || std::os::fd::AsFd::as_fd(&pty.master).try_clone_to_owned();
            self.keyboard = Some(Relay::new(host.try_clone()?, master()?)?);
            self.outputs.push(Relay::new(master()?, host)?);
            // An older gVisor cannot open /dev/tty. The newest terminal is the best guess.
            fs::remove_file("/dev/tty").and_then(|()| std::os::unix::fs::symlink(&pty.name, "/dev/tty")).ok();
            self.pty = Some(pty);
        }
        let (mut fds, mut stdio) = (fds.into_iter(), Vec::<OwnedFd>::new());
        for stream in command.streams.stdio {
            stdio.push(match stream {
                Stream::Null => open("/dev/null", OFlag::O_RDWR | OFlag::O_CLOEXEC, Mode::empty())?,
                Stream::Terminal => self.pty.as_ref().context("no terminal")?.replica.try_clone()?,
                Stream::SameAsStdout => stdio.get(1).context("no stdout")?.try_clone()?,
                Stream::Pipe if stdio.is_empty() => {
                    let input = fds.next().context("no input pipe")?;
                    sys::set_nonblocking(&input, false)?;
                    input
                }
                Stream::Pipe => {
                    let (read, write) = pipe2(OFlag::O_CLOEXEC)?;
                    self.outputs.push(Relay::new(read, fds.next().context("no output pipe")?)?);
                    write
                }
            });
        }
        Ok(stdio)
    }

    pub fn relays(&self) -> impl Iterator<Item = &Relay> {
        self.outputs.iter().chain(&self.keyboard)
    }

    pub fn relays_mut(&mut self) -> impl Iterator<Item = &mut Relay> {
        self.outputs.iter_mut().chain(&mut self.keyboard)
    }

    pub fn signal(&self, signal: i32, whole_group: bool) {
        if let (Some(pid), Ok(signal)) = (self.pid, Signal::try_from(signal)) {
            if whole_group { killpg(pid, signal) } else { kill(pid, signal) }.ok();
        }
    }

    pub fn resize(&self, size: WindowSize) {
        let Some(pty) = &self.pty else { return };
        sys::set_window_size(&pty.master, size).ok();
        // gVisor's terminals send no signal of their own, and name their foreground only to their session.
        let foreground = tcgetpgrp(&pty.master).ok().into_iter().chain(self.pid.into_iter().flat_map(session_groups));
        for group in foreground.collect::<std::collections::BTreeSet<_>>() {
            killpg(group, Signal::SIGWINCH).ok();
        }
    }

    /// Moves bytes. Returns the status, once, when the command has ended and its output has gone out.
    pub fn advance(&mut self, may_close: bool) -> Option<u8> {
        let status = self.status.filter(|_| may_close);
        if status.is_some() {
            self.keyboard = None;
            self.outputs.iter_mut().for_each(Relay::finish);
        }
        self.outputs.retain_mut(Relay::pump);
        self.keyboard.take_if(|keyboard| !keyboard.pump());
        let status = status.filter(|_| !self.reported && self.outputs.iter().all(Relay::is_detached))?;
        self.reported = true;
        if self.pty.take().is_some() {
            self.outputs.clear();
        }
        Some(status)
    }

    /// A job lingers to swallow what its background processes print.
    pub fn is_spent(&self) -> bool {
        self.reported && self.outputs.is_empty()
    }
}

/// The process groups of the session that `leader` started.
fn session_groups(leader: Pid) -> Vec<Pid> {
    let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    let members = pids.filter(|&pid| nix::unistd::getsid(Some(pid)) == Ok(leader));
    members.filter_map(|pid| nix::unistd::getpgid(Some(pid)).ok()).collect()
}

impl Pty {
    fn open(terminal: Terminal) -> Result<Self> {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let master = posix_openpt(flags)?;
        unlockpt(&master)?;
        let name = ptsname_r(&master)?;
        let replica = open(&*name, flags, Mode::empty())?;
        sys::set_window_size(&master, terminal.size)?;
        let mut settings = tcgetattr(&replica)?;
        // Without it, backspace erases one byte of a character.
        settings.input_flags.insert(InputFlags::IUTF8);
        if terminal.passive {
            settings.local_flags.remove(LocalFlags::ECHO);
            settings.output_flags.remove(OutputFlags::OPOST);
        }
        tcsetattr(&replica, SetArg::TCSANOW, &settings)?;
        Ok(Self { master, name, replica })
    }
}
