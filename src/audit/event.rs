//! What a line of the trail can say. `docs/audit.md` describes the format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::hosts::Hosts;
use crate::draft::ChangeKind;
use crate::policy::network::NetEvent;
use crate::policy::{Enforcement, Hit, Policy, Usage};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub seq: u64,
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Start(Start),
    /// What the user asked to run.
    Command {
        id: u64,
        argv: Vec<String>,
        cwd: String,
    },
    /// Only the guest's init knows a command's status.
    CommandExit {
        id: u64,
        status: u8,
        guests_word: bool,
    },
    Exec(Exec),
    /// A program ended with a status other than 0; 128+N for a signal.
    ProcessExit {
        pid: i32,
        status: u8,
    },
    Net {
        decision: Decision,
        #[serde(flatten)]
        net: NetEvent,
    },
    File(FileChange),
    /// How many paths changed. Those that git ignores are not listed.
    Changes {
        total: u64,
        ignored: u64,
    },
    Limit(Hit),
    Lost {
        count: u64,
        cause: String,
    },
    Omitted(Omitted),
    End(Ending),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub version: u32,
    pub run: String,
    pub checkout: PathBuf,
    /// Of a long-lived sandbox.
    pub name: Option<String>,
    pub image_digest: Option<String>,
    pub enforcement: Enforcement,
    pub policy: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exec {
    pub pid: i32,
    /// The nearest ancestor that executed a program. It is `pid` itself if this replaces an earlier one.
    pub parent: i32,
    pub path: String,
    pub argv: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Path and arguments were read back from the program's memory, where it could have changed them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guests_word: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Deny,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub change: ChangeKind,
}

/// Events that were counted and not written, since the last such record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Omitted {
    pub events: u64,
    pub programs: BTreeMap<String, u64>,
    pub hosts: Hosts,
    pub lost: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// What `sandbox` itself exits with.
    pub exit_code: u8,
    pub ended: Ended,
    pub usage: Usage,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ended {
    /// The command ended, by itself or by a signal.
    Exit,
    Timeout,
    Limit,
    /// The command succeeded, and `--fail-on-deny` failed the run.
    Denied,
    /// `sandbox stop`, an idle timeout, or the caller went away.
    Stopped,
    /// The sandbox itself failed.
    Failure,
}

/// The policy, less the values of variables and the sources of secrets. `clean` is for the user's free text.
pub fn policy_record(policy: &Policy, clean: impl Fn(&str) -> String) -> Value {
    let (network, limits) = (&policy.network, &policy.limits);
    let mounts =
        policy.mount.iter().map(|grant| json!({ "path": grant.path.to_string_lossy(), "writable": grant.writable }));
    json!({
        "allow": network.allow,
        "add_host": network.add_host,
        "publish": network.publish,
        "secret": network.secret.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "env": policy.env.iter().map(|grant| &grant.name).collect::<Vec<_>>(),
        "mount": mounts.collect::<Vec<_>>(),
        "hide": policy.hide,
        "hide_untracked": policy.hide_untracked,
        "caches": policy.caches,
        "write": policy.write,
        "memory": limits.memory,
        "cpus": limits.cpus,
        "pids": limits.pids,
        "disk": limits.disk,
        "timeout": limits.timeout.map(|time| time.as_secs_f64()),
        "image": policy.image,
        "setup": policy.setup.iter().map(|command| clean(command)).collect::<Vec<_>>(),
        "platform": policy.platform,
        "fail_on_deny": policy.fail_on_deny,
    })
}

/// Bytes as JSON text: what is not UTF-8 is spelled `\xNN`.
pub fn spelled(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}
