//! What this machine has to give, and the default limits that follow from it.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sched::sched_getaffinity;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::statvfs;
use nix::sys::sysinfo::sysinfo;
use nix::unistd::Pid;

use crate::policy::Limits;
use crate::state::Dirs;

const MIB: u64 = 1 << 20;
pub const CGROUPS: &str = "/sys/fs/cgroup";

/// Limits that real builds do not reach, and that leave the machine usable.
///
/// They follow totals and never what is free, so that the next run asks for the same sandbox and finds its spare.
pub fn defaults(dirs: &Dirs) -> Limits {
    let own = OwnCgroups::read();
    let memory = physical_memory().min(own.limit("memory", "memory.limit_in_bytes", "memory.max")) / 4 * 3 / MIB * MIB;
    // A guest process costs two of the host's, and gVisor crashes when the host refuses it one.
    let for_user = getrlimit(Resource::RLIMIT_NPROC).map_or(u64::MAX, |(soft, _)| soft) / 4;
    let host_pids = for_user.min(own.limit("pids", "pids.max", "pids.max") / 3);
    let cpus = own_cpus().map_or(1, |cpus| cpus.len() as u64);
    let pids = (128 * cpus).max(4096).min(memory / (2 * MIB)).min(host_pids).max(64);
    let volume = dirs.state.ancestors().find_map(|folder| statvfs(folder).ok());
    let total = volume.map_or(0, |volume| volume.blocks().saturating_mul(volume.fragment_size()));
    // Some file systems do not tell their size.
    let disk = if total == 0 { 64 << 30 } else { (total / 2 / MIB).max(1) * MIB };
    Limits { memory, cpus: None, pids, disk, timeout: None }
}

pub fn physical_memory() -> u64 {
    sysinfo().map_or(4 << 30, |info| info.ram_total())
}

/// The CPUs that this process may run on.
pub fn own_cpus() -> nix::Result<Vec<usize>> {
    sched_getaffinity(Pid::from_raw(0)).map(|own| crate::sys::cpus_in(&own))
}

/// The cgroups that this process is in.
pub struct OwnCgroups(String);

impl OwnCgroups {
    pub fn read() -> Self {
        Self(fs::read_to_string("/proc/self/cgroup").unwrap_or_default())
    }

    fn path(&self, wanted: impl Fn(&str) -> bool) -> Option<&str> {
        let mut lines = self.0.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (_, path) = lines.find(|(controllers, _)| controllers.split(',').any(&wanted))?;
        // A cgroup outside our cgroup namespace is shown with `..`, and cannot be reached.
        Some(path.trim_start_matches('/')).filter(|path| !path.starts_with(".."))
    }

    /// The lowest limit of ours and of those above it, as when this runs in a container.
    fn limit(&self, controller: &str, v1_file: &str, v2_file: &str) -> u64 {
        let (folder, file) = self.v1(controller).map_or_else(|| (self.v2(), v2_file), |folder| (Some(folder), v1_file));
        let above = folder.iter().flat_map(|folder| folder.ancestors()).take_while(|above| above.starts_with(CGROUPS));
        above
            .filter_map(|folder| fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok())
            .fold(u64::MAX, u64::min)
    }

    pub fn v1(&self, controller: &str) -> Option<PathBuf> {
        Some(Path::new(CGROUPS).join(controller).join(self.path(|name| name == controller)?))
    }

    pub fn v2(&self) -> Option<PathBuf> {
        Some(Path::new(CGROUPS).join(self.path(str::is_empty)?))
    }
}
