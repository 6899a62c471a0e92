//! What a run may see and do. Pure data and rules: nothing here touches the machine.

mod ceiling;
mod key;
mod merge;
pub mod network;
mod setting;
pub mod units;
mod usage;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use ceiling::Ceiling;
pub use key::{Key, suggest};
pub use merge::{Entry, Origin, Place, Settings, source};
pub use setting::{Anchors, Setting};
pub use usage::{Enforcement, Hit, Usage};

/// The settings of one run, after every file and flag has been merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    /// Later entries win.
    pub env: Vec<EnvGrant>,
    /// The names in `env` that someone added to the built-in list. Their values are kept out of the audit trail.
    pub private_env: Vec<String>,
    pub mount: Vec<MountGrant>,
    /// Patterns, as in `.gitignore`, for paths of the checkout that the guest does not see.
    pub hide: Vec<String>,
    /// The same, for files that are hidden unless git tracks them.
    pub hide_untracked: Vec<String>,
    /// Whether the host's package caches are shown.
    pub caches: bool,
    pub write: WriteMode,
    pub limits: Limits,
    pub network: network::Grants,
    pub fail_on_deny: bool,
    pub image: Option<String>,
    /// Shell commands whose result is cached as a layer over the image.
    pub setup: Vec<String>,
    pub platform: Platform,
    /// Whether a sandbox may be booted ahead of the next run.
    pub spare: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnvGrant {
    /// A variable's name. Without a value it may end in `*`.
    pub name: String,
    /// `None` passes the host's value.
    pub value: Option<String>,
}

/// Whether `name` is the variable that `pattern` names, or one of the family that it names with `*`.
pub fn names_variable(pattern: &str, name: &[u8]) -> bool {
    pattern.strip_suffix('*').map_or(pattern.as_bytes() == name, |prefix| name.starts_with(prefix.as_bytes()))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MountGrant {
    /// Absolute.
    pub path: PathBuf,
    pub writable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteMode {
    Review,
    Apply,
    Discard,
    Direct,
}

impl WriteMode {
    /// In the order of the variants.
    const NAMED: [(&str, Self); 4] =
        [("review", Self::Review), ("apply", Self::Apply), ("discard", Self::Discard), ("direct", Self::Direct)];

    /// How far the guest's writes get.
    fn reach(self) -> u8 {
        match self {
            Self::Discard => 0,
            Self::Review => 1,
            Self::Apply => 2,
            Self::Direct => 3,
        }
    }
}

impl fmt::Display for WriteMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMED[*self as usize].0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Systrap,
    Kvm,
}

impl Platform {
    /// In the order of the variants.
    const NAMED: [(&str, Self); 2] = [("systrap", Self::Systrap), ("kvm", Self::Kvm)];
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMED[*self as usize].0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Bytes.
    pub memory: u64,
    pub cpus: Option<f64>,
    pub pids: u64,
    /// Bytes.
    pub disk: u64,
    pub timeout: Option<Duration>,
}
