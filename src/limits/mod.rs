//! Caps on memory, CPU, processes and disk, and the means by which this machine can hold them.

mod cgroup;
mod disk;
mod machine;
mod processes;
mod scope;
mod watchdog;

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::sched_setaffinity;
use nix::unistd::Pid;

pub use cgroup::sweep;
pub use disk::Writable;
pub use machine::defaults;
pub use watchdog::{Outcome, Watch, Watchdog};

use self::cgroup::Cgroups;
use crate::policy::{Enforcement, Limits};
use crate::sys;

/// The guest's init and its threads count against the guest's process limit too.
const INIT_TASKS: u64 = 4;

/// How limits would be held for a run started by this process. It changes nothing.
pub fn enforcement() -> Enforcement {
    cgroup::available().unwrap_or(if scope::is_offered() { Enforcement::SystemdScope } else { Enforcement::Watchdog })
}

/// The guest's `RLIMIT_NPROC`.
pub fn max_processes(limits: &Limits) -> u64 {
    limits.pids + INIT_TASKS
}

/// All that the host's kernel holds around one sandbox.
pub struct Cage {
    limits: Limits,
    cgroups: Option<Cgroups>,
}

impl Cage {
    /// Call it outside any namespace of ours. Where no cgroup can be had, the watchdog takes its place.
    pub fn prepare(limits: &Limits) -> Self {
        let cgroups = match cgroup::available() {
            Some(kind) => Cgroups::beneath_own(kind, limits).ok(),
            None => scope::enter().and_then(|scope| Cgroups::in_scope(&scope, limits)).ok(),
        };
        Self { limits: limits.clone(), cgroups }
    }

    pub fn enforcement(&self) -> Enforcement {
        self.cgroups.as_ref().map_or(Enforcement::Watchdog, |cgroups| cgroups.kind)
    }

    /// Makes `runsc` start inside the cage, and show the limits to the guest as the size of its machine.
    ///
    /// Call it in a private mount namespace. `scratch` is a folder on a tmpfs there that the guest never sees.
    pub fn confine(&self, runsc: &mut Command, scratch: &Path) -> Result<()> {
        if self.limits.memory < machine::physical_memory() {
            show_memory(self.limits.memory, scratch).context("cannot show the memory limit to gVisor")?;
        }
        // The guest's `nproc` follows them.
        let choose = |count: f64| sys::choose_cpus(&machine::own_cpus()?, count.ceil() as usize);
        let cpus = self.limits.cpus.map(choose).transpose().context("cannot choose CPUs")?;
        let doors: Vec<OwnedFd> = self.cgroups.iter().flat_map(Cgroups::doors).collect::<Result<_, _>>()?;
        sys::before_exec(runsc, move || {
            for door in &doors {
                nix::unistd::write(door, b"0")?;
            }
            Ok(cpus.iter().try_for_each(|cpus| sched_setaffinity(Pid::from_raw(0), cpus))?)
        });
        Ok(())
    }

    /// Removes the cgroups once the sandbox has ended, and any that a killed supervisor left.
    pub fn release(self) {
        if let Some(cgroups) = self.cgroups {
            cgroups.remove();
            sweep();
        }
    }
}

/// Unless it made the cgroup itself, runsc takes the guest's memory size from `/proc/meminfo`.
fn show_memory(bytes: u64, scratch: &Path) -> Result<()> {
    let bind =
        |from: &Path, to: &Path| mount(Some(from), to, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>);
    let (uncovered, meminfo) = (scratch.join("whole-proc"), scratch.join("meminfo"));
    // runsc mounts a proc of its own, which the kernel permits only while some proc has no file covered.
    fs::create_dir(&uncovered)?;
    bind(Path::new("/proc"), &uncovered)?;
    mount(None::<&str>, &uncovered, None::<&str>, MsFlags::MS_PRIVATE | MsFlags::MS_REC, None::<&str>)?;
    fs::write(&meminfo, format!("MemTotal: {} kB\n", bytes / 1024))?;
    Ok(bind(&meminfo, Path::new("/proc/meminfo"))?)
}
