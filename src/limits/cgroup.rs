//! The cgroups of one sandbox, always beneath one that we are in, so that outer limits still hold.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

use super::machine::OwnCgroups;
use crate::policy::{Enforcement, Limits};
use crate::state;

const PREFIX: &str = "sandbox-run-";
/// The kernel's default period for a CPU quota, in microseconds.
const PERIOD: f64 = 100_000.0;

/// The kind of cgroup that can be made beneath our own.
pub fn available() -> Option<Enforcement> {
    let own = OwnCgroups::read();
    let writable = |folder: &PathBuf| access(folder, AccessFlags::W_OK).is_ok();
    if own.v1("memory").filter(writable).is_some() {
        return Some(Enforcement::CgroupV1);
    }
    // Only the root cgroup can both hold processes and hand the controller down.
    own.v2().filter(writable).filter(|own| lists(&own.join("cgroup.subtree_control"), "memory"))?;
    Some(Enforcement::CgroupV2)
}

pub fn lists(file: &Path, controller: &str) -> bool {
    fs::read_to_string(file).is_ok_and(|names| names.split_whitespace().any(|name| name == controller))
}

pub struct Cgroups {
    pub kind: Enforcement,
    /// The one that caps memory comes first.
    groups: Vec<Group>,
}

impl Cgroups {
    pub fn beneath_own(kind: Enforcement, limits: &Limits) -> Result<Self> {
        let own = OwnCgroups::read();
        if kind != Enforcement::CgroupV1 {
            return Self::v2(kind, &own.v2().context("no cgroup")?, limits);
        }
        let memory = Group::create(&own.v1("memory").context("no cgroup")?, "tasks")?;
        memory.set("memory.limit_in_bytes", limits.memory)?;
        // The first file exists only where swap is counted.
        memory.set("memory.memsw.limit_in_bytes", limits.memory).or_else(|_| memory.set("memory.swappiness", 0))?;
        let cpu = limits.cpus.and_then(|cpus| {
            let cpu = Group::create(&own.v1("cpu")?, "tasks").ok()?;
            // Refused above the quota of an outer cgroup, which then holds.
            cpu.set("cpu.cfs_quota_us", (cpus * PERIOD).round()).ok().map(|()| cpu)
        });
        Ok(Self { kind, groups: [memory].into_iter().chain(cpu).collect() })
    }

    /// `scope` is ours alone. We step aside into a child, since a cgroup with processes cannot hand controllers down.
    pub fn in_scope(scope: &Path, limits: &Limits) -> Result<Self> {
        let aside = scope.join("supervisor");
        fs::create_dir(&aside)?;
        fs::write(aside.join("cgroup.procs"), "0")?;
        fs::write(scope.join("cgroup.subtree_control"), "+memory")?;
        // An older systemd does not delegate this one. Affinity still holds.
        fs::write(scope.join("cgroup.subtree_control"), "+cpu").ok();
        Self::v2(Enforcement::SystemdScope, scope, limits)
    }

    fn v2(kind: Enforcement, parent: &Path, limits: &Limits) -> Result<Self> {
        let group = Group::create(parent, "cgroup.procs")?;
        group.set("memory.max", limits.memory)?;
        // Each of these is missing where the kernel or the parent lacks the feature.
        group.set("memory.swap.max", 0).ok();
        group.set("memory.oom.group", 1).ok();
        if let Some(cpus) = limits.cpus {
            group.set("cpu.max", format!("{} {PERIOD}", (cpus * PERIOD).round())).ok();
        }
        Ok(Self { kind, groups: vec![group] })
    }

    /// A process that writes `0` to each of these is inside.
    pub fn doors(&self) -> impl Iterator<Item = io::Result<OwnedFd>> {
        self.groups.iter().map(|group| group.door.try_clone().map(Into::into))
    }

    /// A file with a line `oom_kill N`.
    pub fn memory_events(&self) -> io::Result<File> {
        let name = if self.kind == Enforcement::CgroupV1 { "memory.oom_control" } else { "memory.events" };
        File::open(crate::sys::fd_path(&self.groups[0].lock).join(name))
    }

    pub fn remove(self) {
        // A process that has just been reaped can take a moment to leave its cgroup.
        let is_busy =
            |group: &Group| fs::remove_dir(&group.path).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy);
        for group in &self.groups {
            (0..100).take_while(|_| is_busy(group)).for_each(|_| std::thread::sleep(Duration::from_millis(10)));
        }
    }
}

struct Group {
    path: PathBuf,
    /// Held for as long as the cgroup has an owner.
    lock: File,
    door: File,
    /// The supervisor is a fork of the process that made the cgroup, and must not remove it.
    maker: u32,
}

impl Group {
    /// With v1, `door` is `tasks`: moving one thread skips a lock that costs a grace period of 10 ms or more.
    fn create(parent: &Path, door: &str) -> Result<Self> {
        let path = parent.join(format!("{PREFIX}{}", state::random_hex(6)?));
        // Keeps a sweep from taking the cgroup before it is locked.
        let making = File::open(parent)?;
        making.lock_shared()?;
        fs::create_dir(&path)?;
        let lock = File::open(&path)?;
        lock.lock()?;
        let door = File::options().write(true).open(path.join(door))?;
        Ok(Self { path, lock, door, maker: std::process::id() })
    }

    fn set(&self, file: &str, value: impl ToString) -> io::Result<()> {
        File::options().write(true).open(self.path.join(file))?.write_all(value.to_string().as_bytes())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.maker == std::process::id() {
            fs::remove_dir(&self.path).ok();
        }
    }
}

/// Removes the cgroups beneath ours whose supervisor was killed, and counts them. systemd does that for a scope.
pub fn sweep() -> usize {
    let own = OwnCgroups::read();
    let sweep_one = |parent: PathBuf| {
        let sweeping = File::open(&parent).ok()?;
        sweeping.try_lock().ok()?;
        let ours = fs::read_dir(&parent).ok()?.flatten();
        let ours = ours.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        let orphans = ours.filter(|entry| File::open(entry.path()).is_ok_and(|group| group.try_lock().is_ok()));
        Some(orphans.filter(|entry| fs::remove_dir(entry.path()).is_ok()).count())
    };
    [own.v1("memory"), own.v1("cpu"), own.v2()].into_iter().flatten().filter_map(sweep_one).sum()
}
