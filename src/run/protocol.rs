//! What a keeper and its callers say to each other.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Plan;
use crate::audit::Report;
use crate::draft::Changes;
use crate::egress::Secrets;
use crate::error::Failure;
use crate::policy::network::{Refusal, Rule};
use crate::policy::{Hit, WriteMode};
use crate::rootfs::Variables;
use crate::sys::WindowSize;
use crate::tree::RelPath;
use crate::wire::Channel;
use crate::wire::control::Streams;

/// Changes whenever a keeper of an older binary could misread a caller, or the other way round.
pub const VERSION: u32 = 1;

/// About what a caller takes to exit once it has its answer. Background work leaves it the CPU for that long.
pub const CALLERS_EXIT: Duration = Duration::from_millis(6);

pub type ToKeeper = Channel<Request, Reply>;
pub type ToCaller = Channel<Reply, Request>;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// A new keeper's first message. For a spare it carries the socket to listen on.
    Launch {
        plan: Box<Plan>,
        start: Start,
    },
    /// For a named sandbox it carries the socket to listen on.
    Claim {
        tenure: Tenure,
        env: Variables,
        secrets: Secrets,
    },
    /// Carries the descriptors of the streams.
    Run {
        invocation: Invocation,
        streams: Streams,
    },
    Signal {
        signal: i32,
        whole_group: bool,
    },
    Resize(WindowSize),
    Describe,
    /// If the sandbox works in this checkout, bring the draft up to date with it. One that another CI job
    /// has left running ends, or the two jobs would take the draft from each other.
    Checkpoint {
        root: PathBuf,
        job: Option<String>,
    },
    /// If the sandbox works in this checkout, show it what has changed there by now.
    CatchUp(PathBuf),
    /// If the sandbox works in this checkout, show it the host's version of these paths.
    Refresh(PathBuf, Vec<RelPath>),
    Stop,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Start {
    /// Boot, and wait to be claimed under this socket name.
    Spare(String),
    /// Boot while the checkout is being looked at.
    Eager,
    /// Look at the checkout and pin the draft first. This one is never stale.
    InOrder,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tenure {
    OneCommand,
    /// It ends when told to, after `idle` without a command, or, if `tied`, with the session that claimed it.
    Named {
        name: String,
        idle: Option<Duration>,
        tied: bool,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
    /// On top of the sandbox's own.
    pub env: Variables,
    /// It can only shorten the policy's.
    pub timeout: Option<Duration>,
    pub umask: u32,
    /// Under `--write apply`: should its caller die, its changes count as the next command's.
    pub hands_on: bool,
    /// The caller's credentials, which are kept out of the trail and never reach the guest.
    pub private: Vec<(String, Vec<u8>)>,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Claimed(Vec<Notice>),
    /// The sandbox no longer matches the checkout or the draft, and nothing has run.
    Stale(Vec<Notice>),
    Notice(Notice),
    /// A signal has stopped the command.
    Suspended,
    Finished(Box<Outcome>),
    Described(Description),
    Done,
    Failed(Failure),
}

/// Something to tell the user now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {
    Refused(Refusal),
    /// An allowed `host:port`, and why no connection came about.
    Unreachable(String, String),
    /// The user's edits won over these paths of the draft.
    SetAside(Vec<RelPath>),
    /// Such conflicts have ended by themselves.
    Revived(Vec<RelPath>),
    /// The draft's ignored output here gave way to the host's.
    Dropped(Vec<RelPath>),
    /// The host has removed this folder, and the guest's view of it could not follow.
    Ghost(RelPath),
    /// The guest could not take the host's version of this path.
    NotShown(RelPath),
    /// The guest still sees an older state of this ignored tree.
    Outdated(RelPath),
    /// The same, because a process is at work in it.
    Busy(RelPath),
    /// This `.git` came after the sandbox had started, and its objects cannot be mounted any more.
    LateRepository(RelPath),
    /// A `.git` that appeared under `--write direct` now has this name.
    HeldRepository(RelPath),
    /// The kernel's limit on watches was reached.
    Unwatched,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited,
    /// It succeeded, but something was refused under `--fail-on-deny`.
    Denied,
    Limit(Hit),
    /// By `sandbox stop`, or because the caller went away.
    Stopped,
    /// The sandbox died under the command, with what runsc said.
    Crashed(String),
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    /// What the caller should exit with.
    pub status: u8,
    pub ending: Ending,
    /// Whether processes that the command left running were ended.
    pub ended_others: bool,
    /// Each with how often it happened.
    pub refusals: Vec<(Refusal, u64)>,
    /// The preset that a command may have lacked, if it failed after a refusal.
    pub preset: Option<Rule>,
    /// For a command in a named sandbox, only under `--write apply`.
    pub changes: Changes,
    pub write: WriteMode,
    /// Only when the sandbox has ended.
    pub report: Option<Report>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub version: u32,
    /// `None` for a spare.
    pub tenure: Option<Tenure>,
    pub checkout: Option<PathBuf>,
    /// The CI job that started it.
    pub job: Option<String>,
    pub started: jiff::Timestamp,
    /// The command lines that are running.
    pub commands: Vec<String>,
    /// Starts this binary inside the guest.
    pub own_argv: Vec<String>,
    /// What runs when no command is given.
    pub default_argv: Vec<OsString>,
}

impl Invocation {
    /// With this process's umask, and nothing added to the sandbox's variables or timeout.
    pub fn new(argv: Vec<OsString>, cwd: PathBuf) -> Self {
        let mask = nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o077));
        nix::sys::stat::umask(mask);
        Self {
            argv,
            cwd,
            env: Vec::new(),
            timeout: None,
            umask: mask.bits(),
            hands_on: false,
            private: crate::audit::own_credentials(),
        }
    }
}
