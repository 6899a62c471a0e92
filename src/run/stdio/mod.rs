//! The caller's streams. The guest gets only pipes and sockets: gVisor would write to a file from its
//! start, change its mode on request, and leave it non-blocking.

mod escapes;
mod input;
mod job_log;
mod output;
mod terminal;
mod workflow;

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;

use anyhow::Result;
use nix::sys::stat::fstat;

use crate::sys::{self, WindowSize};
use crate::wire::control::{Stream, Streams, Terminal};
use input::Input;
use terminal::RawMode;
pub use workflow::guard_job_log;

pub struct Stdio {
    pub streams: Streams,
    guest_ends: Vec<OwnedFd>,
    input: Input,
    /// From the guest, and to where.
    outputs: Vec<(OwnedFd, OwnedFd)>,
    copying: Vec<JoinHandle<()>>,
    /// The user's terminal, if any stream leads to it.
    screen: Option<OwnedFd>,
    raw: Option<RawMode>,
}

impl Stdio {
    /// This process's own three streams.
    pub fn inherit() -> Result<Self> {
        Self::new(Some(own(io::stdin())?), own(io::stdout())?, own(io::stderr())?)
    }

    /// No input, and all output on stderr.
    pub fn aside() -> Result<Self> {
        Self::new(None, own(io::stderr())?, own(io::stderr())?)
    }

    fn new(stdin: Option<OwnedFd>, stdout: OwnedFd, stderr: OwnedFd) -> Result<Self> {
        let (mut stdio, mut guest_ends, mut outputs) = ([Stream::Terminal; 3], Vec::new(), Vec::new());
        let keyboard = stdin.as_ref().filter(|stdin| stdin.is_terminal()).map(OwnedFd::try_clone).transpose()?;
        let screen =
            [Some(&stdout), Some(&stderr), keyboard.as_ref()].into_iter().flatten().find(|fd| fd.is_terminal());
        let screen = screen.map(OwnedFd::try_clone).transpose()?;
        // With its output in a pipe, a pager may own the terminal, and its mode is not ours to change.
        let passive = !(stdout.is_terminal() && keyboard.as_ref().is_some_and(terminal::is_ours));

        let mut input = Input::None;
        if keyboard.is_none() {
            let guest_end;
            (input, guest_end) = stdin.map_or(Ok((Input::None, None)), Input::open)?;
            stdio[0] = if guest_end.is_some() { Stream::Pipe } else { Stream::Null };
            guest_ends.extend(guest_end);
        }
        let identity = |fd: &OwnedFd| fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
        let is_shared = identity(&stdout)? == identity(&stderr)?;
        for (index, target) in [(1, stdout), (2, stderr)] {
            if index == 2 && is_shared {
                stdio[2] = Stream::SameAsStdout;
            } else if !target.is_terminal() || screen.as_ref().map(identity) != Some(identity(&target)) {
                let (read, write) = io::pipe()?;
                stdio[index] = Stream::Pipe;
                guest_ends.push(write.into());
                outputs.push((read.into(), target));
            }
        }
        let mut terminal = None;
        if let Some(screen) = &screen {
            let (ours, theirs) = UnixStream::pair()?;
            terminal = Some(Terminal { size: sys::window_size(screen).unwrap_or_default(), passive });
            if let Some(keyboard) = keyboard {
                input = Input::Keyboard { keyboard, to: ours.try_clone()?.into(), passive };
            }
            guest_ends.push(theirs.into());
            outputs.push((ours.into(), screen.try_clone()?));
        }
        Ok(Self {
            streams: Streams { stdio, terminal },
            guest_ends,
            input,
            outputs,
            copying: Vec::new(),
            screen,
            raw: None,
        })
    }

    pub(super) fn take_guest_ends(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.guest_ends)
    }

    /// Whether the guest has the keys, Ctrl-C and Ctrl-Z included.
    pub(super) fn is_interactive(&self) -> bool {
        self.streams.terminal.is_some_and(|terminal| !terminal.passive)
    }

    pub(super) fn begin(&mut self) -> Result<()> {
        self.resume_terminal();
        for (from, to) in self.outputs.drain(..) {
            self.copying.push(std::thread::Builder::new().spawn(move || output::copy(&from, &to))?);
        }
        self.input.begin()
    }

    /// Takes the terminal, again if a shell had it meanwhile, and gives its size.
    pub(super) fn resume_terminal(&mut self) -> Option<WindowSize> {
        let screen = self.screen.as_ref()?;
        if self.is_interactive() && self.raw.is_none() && terminal::is_ours(screen) {
            self.raw = RawMode::enter(screen).ok();
        }
        sys::window_size(screen).ok()
    }

    pub(super) fn with_usual_terminal<T>(&mut self, act: impl FnOnce() -> T) -> T {
        self.raw = None;
        let result = act();
        self.resume_terminal();
        result
    }

    /// Waits until all output is written. `unguard` is called as soon as dying would leave the terminal sound.
    pub(super) fn finish(mut self, unguard: impl FnOnce()) {
        let mut unguard = Some(unguard);
        unguard.take_if(|_| self.raw.is_none()).into_iter().for_each(|unguard| unguard());
        self.input.give_back();
        self.copying.drain(..).for_each(|thread| drop(thread.join()));
        self.raw = None;
        unguard.into_iter().for_each(|unguard| unguard());
    }
}

fn own(stream: impl AsFd) -> io::Result<OwnedFd> {
    stream.as_fd().try_clone_to_owned()
}
