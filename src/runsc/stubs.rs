//! How the host schedules gVisor's processes.
//!
//! Guest code runs in stub processes. For each address space one stub, the mapper, changes mappings
//! when gVisor's kernel wakes it, and then spins until that kernel waits for it. A mapper that takes
//! the CPU from its waker thus spins to the next tick, several times for each program that starts.
//! Under `SCHED_BATCH` it takes the CPU from nobody. The stubs that run guest code must not stay so:
//! on a busy host each of their system calls would wait for a tick.
//!
//! A stub and the kernel also spin while they wait for each other, which is quick only on different
//! CPUs. Given two, Linux often moves both to one and leaves the other idle. So there the kernel is
//! held to one CPU, and the stubs keep both.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::sys::{self, Scheduling};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// Go's monitor thread sleeps for 20 µs at a time, and in a virtual machine each timer is dear.
/// The guest's own timers have steps of a millisecond anyway.
const TIMER_SLACK: Duration = Duration::from_micros(250);

pub fn relax_timers(runsc: &mut Command) {
    sys::before_exec(runsc, || Ok(nix::sys::prctl::set_timerslack(TIMER_SLACK.as_nanos() as u64)?));
}

/// Starts a thread that gives each new stub its policy, unless the user has chosen one for this process.
/// gVisor's kernel is the process that `pid_file` will name.
pub fn tend_stubs(pid_file: PathBuf) -> std::io::Result<()> {
    if !sys::is_scheduled_as_usual() {
        return Ok(());
    }
    // It ends with the newest process id, which is far cheaper to read than the family tree.
    let load = File::open("/proc/loadavg")?;
    let newest = move || {
        let mut line = [0; 128];
        let length = load.read_at(&mut line, 0).unwrap_or(0);
        line[..length].rsplit(|&byte| byte == b' ').next().map(<[u8]>::to_vec)
    };
    let tend = move || {
        let (mut known, mut seen, mut pause) = (HashSet::new(), None, SHORTEST_PAUSE);
        let sentry = loop {
            match fs::read_to_string(&pid_file).ok().and_then(|id| id.trim().parse().ok()) {
                Some(id) => break Pid::from_raw(id),
                None => thread::sleep(2 * SHORTEST_PAUSE),
            }
        };
        let stubs_cpus = hold_to_one_of_two(sentry);
        loop {
            let (began, now) = (Instant::now(), newest());
            pause = if now == seen { (pause * 5 / 4).min(LONGEST_PAUSE) } else { SHORTEST_PAUSE };
            if std::mem::replace(&mut seen, now) != seen {
                known = sort_out(sentry, &known, stubs_cpus.as_ref());
            }
            thread::sleep(pause.max(began.elapsed() * 50));
        }
    };
    thread::Builder::new().spawn(tend).map(drop)
}

/// Returns the two CPUs, if that is how many the kernel had.
fn hold_to_one_of_two(sentry: Pid) -> Option<CpuSet> {
    let both = sched_getaffinity(sentry).ok()?;
    let cpus = <[usize; 2]>::try_from(sys::cpus_in(&both)).ok()?;
    let one = sys::choose_cpus(&cpus, 1).ok()?;
    for thread in fs::read_dir(format!("/proc/{sentry}/task")).ok()?.flatten() {
        sched_setaffinity(Pid::from_raw(thread.file_name().to_str()?.parse().ok()?), &one).ok();
    }
    Some(both)
}

/// Returns all the stubs that there are. A new one has its parent's policy and CPUs.
fn sort_out(sentry: Pid, known: &HashSet<Pid>, cpus: Option<&CpuSet>) -> HashSet<Pid> {
    let mappers = children(&format!("/proc/{sentry}"));
    let runners = mappers.iter().flat_map(|mapper| children_of_thread(&format!("/proc/{mapper}/task/{mapper}")));
    let all = mappers.iter().map(|&id| (id, Scheduling::Batch)).chain(runners.map(|id| (id, Scheduling::Usual)));
    // Only speed depends on it, and a stub may have ended.
    let schedule = |(id, how)| {
        if !known.contains(&id) {
            sys::schedule(id, how).ok();
            cpus.map(|cpus| sched_setaffinity(id, cpus));
        }
        id
    };
    all.map(schedule).collect()
}

/// Of the process with this folder in `/proc`.
pub fn children(process: &impl AsRef<Path>) -> Vec<Pid> {
    let threads = fs::read_dir(process.as_ref().join("task")).into_iter().flatten().flatten();
    threads.flat_map(|thread| children_of_thread(&thread.path())).collect()
}

pub fn children_of_thread(thread: &impl AsRef<Path>) -> Vec<Pid> {
    let ids = fs::read_to_string(thread.as_ref().join("children")).unwrap_or_default();
    ids.split_whitespace().flat_map(str::parse).map(Pid::from_raw).collect()
}
