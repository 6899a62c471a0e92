//! What a run may see and do. Pure data and rules: nothing here touches the machine.

pub mod network;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The settings of one run, after every file and flag has been merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    /// Later entries win.
    pub env: Vec<EnvGrant>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Systrap,
    Kvm,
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
