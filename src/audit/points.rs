//! gVisor's trace points: which ones are asked for, and what their messages mean.
//!
//! gVisor silently drops a message that holds text that is not UTF-8, and its message for an exec holds the
//! whole environment. So one odd variable would hide every program. Two more points close that gap: the
//! system call's own, which has no environment, and a raw one, which has no text and lets the rest be counted.

use std::collections::HashMap;

use prost::Message;
use serde_json::{Value, json};

#[cfg(target_arch = "x86_64")]
const FORKS: &[i64] = &[libc::SYS_clone, libc::SYS_clone3, libc::SYS_fork, libc::SYS_vfork];
#[cfg(not(target_arch = "x86_64"))]
const FORKS: &[i64] = &[libc::SYS_clone, libc::SYS_clone3];
const EXECS: &[i64] = &[libc::SYS_execve, libc::SYS_execveat];

/// A handshake message whose field 1, the protocol's version, is 1.
pub const HANDSHAKE: [u8; 2] = [0x08, 0x01];

const SENTRY_CLONE: u16 = 2;
const SENTRY_EXEC: u16 = 3;
const SENTRY_EXIT: u16 = 4;
const RAW_SYSCALL: u16 = 6;
const SYSCALL_EXEC: u16 = 11;

/// When gVisor loads the program of an exec.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Loading {
    /// So the system call's result says whether it ran.
    #[default]
    InTheCall,
    /// The call reports success either way, and a failure is told only by the lack of the exec's own message.
    /// A third message, with the same kinds of text, shows whether that one could have been sent.
    AfterTheCall,
}

/// What `runsc --pod-init-config` takes.
pub fn session(endpoint: &str, loading: Loading) -> Value {
    let named = ["sentry/clone", "sentry/exit_notify_parent", "syscall/execve/exit", "syscall/execveat/exit"];
    let named = named.iter().map(|name| json!({ "name": name, "context_fields": ["group_id"] }));
    let raw = FORKS.iter().chain(EXECS).map(|number| json!({ "name": format!("syscall/sysno/{number}/exit") }));
    let exec = json!({ "name": "sentry/execve", "context_fields": ["group_id", "cwd"] });
    let probes = ["syscall/execve/enter", "syscall/execveat/enter"].iter().filter(|_| loading == Loading::AfterTheCall);
    let probes =
        probes.map(|name| json!({ "name": name, "context_fields": ["group_id", "cwd"], "optional_fields": ["envv"] }));
    json!({ "trace_session": {
        "name": "Default",
        "points": named.chain(raw).chain([exec]).chain(probes).collect::<Vec<_>>(),
        // With a full socket the guest waits up to a second before an event is given up.
        "sinks": [{ "name": "remote", "config": { "endpoint": endpoint, "retries": 110 } }],
    }})
}

#[derive(Message)]
struct Context {
    #[prost(int32, tag = "4")]
    pid: i32,
    #[prost(bytes, tag = "8")]
    cwd: Vec<u8>,
}

#[derive(Message)]
struct SentryClone {
    #[prost(message, required, tag = "1")]
    context: Context,
    #[prost(int32, tag = "4")]
    new_pid: i32,
}

/// Its field 4, the environment, is never decoded.
#[derive(Message)]
struct SentryExec {
    #[prost(message, required, tag = "1")]
    context: Context,
    #[prost(bytes, tag = "2")]
    path: Vec<u8>,
    #[prost(bytes, repeated, tag = "3")]
    argv: Vec<Vec<u8>>,
}

#[derive(Message)]
struct SentryExit {
    #[prost(message, required, tag = "1")]
    context: Context,
    #[prost(int32, tag = "2")]
    wait_status: i32,
}

#[derive(Message)]
struct Return {
    #[prost(int64, tag = "2")]
    errno: i64,
}

#[derive(Message)]
struct RawSyscall {
    #[prost(message, required, tag = "2")]
    exit: Return,
    #[prost(int64, tag = "4")]
    number: i64,
}

/// Its environment is never decoded either.
#[derive(Message)]
struct SyscallExec {
    #[prost(message, required, tag = "1")]
    context: Context,
    /// `None` on entering the call.
    #[prost(message, optional, tag = "2")]
    exit: Option<Return>,
    #[prost(bytes, tag = "6")]
    path: Vec<u8>,
    #[prost(bytes, repeated, tag = "7")]
    argv: Vec<Vec<u8>>,
}

pub enum Point {
    /// `cwd` is `None` where only the system call's own point was readable.
    Exec {
        pid: i32,
        parent: i32,
        path: Vec<u8>,
        argv: Vec<Vec<u8>>,
        cwd: Option<Vec<u8>>,
    },
    Failed {
        pid: i32,
        status: u8,
    },
    /// The guest was refused a process or thread, having made this many so far.
    ForkRefused {
        made: u64,
    },
    Lost {
        count: u64,
        cause: &'static str,
    },
}

#[derive(Clone, Copy, Default)]
struct Process {
    /// As in [`super::Exec::parent`], for the next program that it executes.
    parent: i32,
    /// Its exec is on record, or will be if it succeeds, and the system call has yet to return.
    is_executing: bool,
}

#[derive(Default)]
pub struct Decoder {
    loading: Loading,
    /// Bounded by the guest's range of ids.
    processes: HashMap<i32, Process>,
    tasks_made: u64,
    dropped: u32,
    execs_done: u64,
    execs_accounted: u64,
}

impl Decoder {
    pub fn new(loading: Loading) -> Self {
        Self { loading, ..Self::default() }
    }

    pub fn decode(&mut self, message: &[u8], emit: &mut impl FnMut(Point)) {
        let mut read = || {
            let &[a, b, c, d, e, f, g, h] = message.first_chunk()?;
            let (header, kind, dropped) =
                (u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]), u32::from_le_bytes([e, f, g, h]));
            // Messages of different threads can overtake one another.
            if dropped > self.dropped {
                emit(Point::Lost { count: (dropped - self.dropped).into(), cause: "gVisor could not send them" });
                self.dropped = dropped;
            }
            self.point(kind, message.get(header.into()..)?).ok()
        };
        read()
            .unwrap_or(Some(Point::Lost { count: 1, cause: "gVisor's message could not be read" }))
            .into_iter()
            .for_each(emit);
    }

    fn point(&mut self, kind: u16, body: &[u8]) -> Result<Option<Point>, prost::DecodeError> {
        Ok(match kind {
            SENTRY_CLONE => {
                let SentryClone { context, new_pid } = Message::decode(body)?;
                self.tasks_made += 1;
                if new_pid != context.pid {
                    let parent = self.processes.get(&context.pid).map_or(context.pid, |process| process.parent);
                    self.processes.insert(new_pid, Process { parent, is_executing: false });
                }
                None
            }
            SENTRY_EXEC => {
                let SentryExec { context, path, argv } = Message::decode(body)?;
                let is_in_call = self.loading == Loading::InTheCall;
                self.execs_accounted += u64::from(is_in_call);
                Some(self.exec(context.pid, is_in_call, path, argv, Some(context.cwd)))
            }
            SYSCALL_EXEC => {
                let SyscallExec { context, exit, path, argv } = Message::decode(body)?;
                let process = self.processes.entry(context.pid).or_default();
                let is_on_record = std::mem::replace(&mut process.is_executing, exit.is_none());
                let has_succeeded = exit.is_some_and(|exit| exit.errno == 0);
                let is_news = has_succeeded && !is_on_record;
                self.execs_accounted += u64::from(is_news || has_succeeded && self.loading == Loading::AfterTheCall);
                is_news.then(|| self.exec(context.pid, false, path, argv, None))
            }
            RAW_SYSCALL => {
                let RawSyscall { exit, number } = Message::decode(body)?;
                // An exec that was interrupted has been announced too.
                self.execs_done += u64::from(EXECS.contains(&number) && [0, libc::EINTR.into()].contains(&exit.errno));
                let is_refusal = FORKS.contains(&number) && exit.errno == i64::from(libc::EAGAIN);
                is_refusal.then_some(Point::ForkRefused { made: self.tasks_made })
            }
            SENTRY_EXIT => {
                let SentryExit { context: Context { pid, .. }, wait_status } = Message::decode(body)?;
                let has_executed = self.processes.remove(&pid).is_some_and(|process| process.parent == pid);
                let signalled = libc::WIFSIGNALED(wait_status).then(|| 128 + libc::WTERMSIG(wait_status));
                let status = signalled.unwrap_or(libc::WEXITSTATUS(wait_status)) as u8;
                (has_executed && status != 0).then_some(Point::Failed { pid, status })
            }
            _ => None,
        })
    }

    fn exec(&mut self, pid: i32, is_executing: bool, path: Vec<u8>, argv: Vec<Vec<u8>>, cwd: Option<Vec<u8>>) -> Point {
        let before = self.processes.insert(pid, Process { parent: pid, is_executing });
        Point::Exec { pid, parent: before.map_or(0, |process| process.parent), path, argv, cwd }
    }

    /// The programs that ran and that no message described, since the last call.
    pub fn unexplained(&mut self) -> Option<Point> {
        let count = self.execs_done.checked_sub(self.execs_accounted).filter(|count| *count > 0)?;
        self.execs_accounted += count;
        Some(Point::Lost { count, cause: "programs ran whose path or arguments were not UTF-8, or too long to send" })
    }
}
