//! How limits are held, what a run used, and which limit it met.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::units::{show_duration, show_size};

/// What holds the memory and CPU limits. Processes and disk are held the same way everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Enforcement {
    CgroupV2,
    /// cgroup v2, in a scope of the user's systemd.
    SystemdScope,
    CgroupV1,
    Watchdog,
}

impl fmt::Display for Enforcement {
    /// Which means it is, and how exact.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CgroupV2 => "cgroup v2: memory is exact; ",
            Self::SystemdScope => "cgroup v2 in a systemd user scope: memory is exact; ",
            Self::CgroupV1 => "cgroup v1: memory is exact; ",
            Self::Watchdog => {
                "a watchdog, as no cgroup is writable: memory is sampled and can overshoot, CPUs round up; "
            }
        })?;
        f.write_str("processes are exact; disk is sampled and can overshoot")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// gVisor's own work included.
    pub cpu_seconds: f64,
    /// The highest sample.
    pub peak_memory_bytes: u64,
    /// What the run's writes took up when it ended.
    pub disk_bytes: u64,
}

/// A limit that was reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "limit", rename_all = "snake_case")]
pub enum Hit {
    Memory {
        bytes: u64,
    },
    Pids {
        count: u64,
    },
    Disk {
        bytes: u64,
    },
    /// The host's disk was about to fill, below the limit.
    HostDisk {
        free_bytes: u64,
    },
    /// What was written could not be counted, so the disk limit could not be held.
    Uncounted {
        cause: String,
    },
    Timeout {
        seconds: f64,
    },
}

impl fmt::Display for Hit {
    /// A line for the user, which names the flag.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory { bytes } => {
                write!(
                    f,
                    "reached the memory limit of {}, files in /tmp included; raise it with --memory",
                    show_size(*bytes)
                )
            }
            Self::Pids { count } => {
                write!(f, "reached the limit of {count} processes and threads; raise it with --pids")
            }
            Self::Disk { bytes } => write!(f, "reached the disk limit of {}; raise it with --disk", show_size(*bytes)),
            Self::HostDisk { free_bytes } => {
                let free = show_size(*free_bytes);
                write!(f, "this machine's disk is nearly full ({free} free); make room, perhaps with `sandbox gc`")
            }
            Self::Uncounted { cause } => write!(f, "cannot count what was written, so --disk cannot be held: {cause}"),
            Self::Timeout { seconds } => {
                let time = show_duration(Duration::try_from_secs_f64(*seconds).unwrap_or_default());
                write!(f, "reached the time limit of {time}; raise it with --timeout")
            }
        }
    }
}
