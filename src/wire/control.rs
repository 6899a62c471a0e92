//! Starting commands in the guest, and hearing how they ended.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::sys::WindowSize;

/// The argument that makes the binary the guest's init.
pub const INIT_ROLE: &str = "__init";

/// Tells the commands of one sandbox apart.
pub type CommandId = u64;

#[derive(Serialize, Deserialize)]
pub enum ToInit {
    /// The first message. It carries the network socket, then the socket for edits.
    Boot(Boot),
    /// Nothing waits, so get gVisor ready for a command. Answered with [`FromInit::Ready`].
    WarmUp,
    /// Carries one descriptor for each of [`Streams::descriptors`], in that order.
    Run {
        id: CommandId,
        command: Command,
        last: bool,
    },
    Signal {
        id: CommandId,
        signal: i32,
        whole_group: bool,
    },
    Resize {
        id: CommandId,
        size: WindowSize,
    },
}

/// Once a command has started, these are the guest's word.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromInit {
    Ready,
    Stopped {
        id: CommandId,
    },
    /// All the command's output has been passed on by now.
    Exited {
        id: CommandId,
        exit: Exit,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Exit {
    pub status: u8,
    pub ended_others: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Boot {
    pub uid: u32,
    pub gid: u32,
    pub max_processes: u64,
    /// Links that init makes in the guest's memory, each with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub net: super::net::Config,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<OsString>,
    /// Later entries win.
    pub env: Vec<(OsString, OsString)>,
    pub cwd: OsString,
    pub umask: u32,
    pub streams: Streams,
}

/// Where a command's stdin, stdout and stderr lead.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Streams {
    pub stdio: [Stream; 3],
    pub terminal: Option<Terminal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Null,
    Pipe,
    Terminal,
    /// For stderr: one pipe keeps the two in order.
    SameAsStdout,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Terminal {
    pub size: WindowSize,
    /// The user's terminal still echoes and translates newlines, so the guest's must not.
    pub passive: bool,
}

impl Streams {
    /// One end of a pipe for each [`Stream::Pipe`], then a socket for the terminal.
    pub fn descriptors(&self) -> usize {
        self.stdio.iter().filter(|&&stream| stream == Stream::Pipe).count() + usize::from(self.terminal.is_some())
    }
}
