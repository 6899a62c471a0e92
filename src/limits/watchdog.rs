//! Threads that sample a running sandbox's memory and disk, more often the closer it is to a limit.

use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Cage;
use super::disk::{Disk, Writable};
use super::processes::{Processes, field, read_again};
use crate::policy::{Hit, Limits, Usage};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Bytes a second: more than a guest can fill of memory or disk.
const FASTEST_FILL: f64 = 16e9;
/// The same for page tables, which grow by one fault at a time.
const FASTEST_MAPPING: f64 = 1e9;

/// A booted sandbox that is not being watched yet. It costs nothing while it waits.
pub struct Watchdog {
    limits: Limits,
    processes: Processes,
    memory_events: Option<File>,
    /// What booting and waiting took.
    cpu_before: OnceLock<f64>,
}

/// A watch in progress.
pub struct Watch(Arc<Shared>);

pub struct Outcome {
    pub usage: Usage,
    /// The limit that the callback was given, or else one that was passed since the last sample.
    pub hit: Option<Hit>,
}

struct Shared {
    sandbox: Watchdog,
    disk: Disk,
    on_hit: Box<dyn Fn(Hit) + Send + Sync>,
    over: AtomicBool,
    hit: OnceLock<Hit>,
    peak_memory: AtomicU64,
    /// The last sample, for when the processes have been killed.
    cpu_millis: AtomicU64,
}

impl Watchdog {
    /// Call it once the guest is ready, in the process that started runsc.
    pub fn attach(cage: &Cage) -> Result<Self> {
        let memory_events = cage.cgroups.as_ref().map(|cgroups| cgroups.memory_events()).transpose();
        let memory_events = memory_events.context("cannot watch the sandbox's cgroup")?;
        Ok(Self {
            limits: cage.limits.clone(),
            processes: Processes::find()?,
            memory_events,
            cpu_before: OnceLock::new(),
        })
    }

    /// The CPU time used so far is not the run's. A spare calls it early, and the run is spared that.
    pub fn discount_boot(&self) {
        self.cpu_before.get_or_init(|| self.processes.cpu_seconds());
    }

    /// `on_hit` is called at most once, from another thread, and must end the sandbox.
    pub fn start(self, writable: &Writable, on_hit: impl Fn(Hit) + Send + Sync + 'static) -> Result<Watch> {
        let shared = Arc::new(Shared {
            disk: Disk::open(writable, self.limits.disk)?,
            sandbox: self,
            on_hit: Box::new(on_hit),
            over: AtomicBool::new(false),
            hit: OnceLock::new(),
            peak_memory: AtomicU64::new(0),
            cpu_millis: AtomicU64::new(0),
        });
        // A long walk of the disk must not leave memory unwatched.
        for watch in [Shared::watch_memory, Shared::watch_disk] {
            let shared = shared.clone();
            let spawned = thread::Builder::new().spawn(move || watch(&shared).map(|hit| shared.report(hit)));
            spawned.context("cannot start the watchdog")?;
        }
        Ok(Watch(shared))
    }

    fn was_killed_for_memory(&self) -> bool {
        self.memory_events
            .as_ref()
            .and_then(|file| field(&read_again(file), "oom_kill "))
            .is_some_and(|kills| kills > 0)
    }
}

impl Watch {
    /// Ends the watch. Call it just before runsc is killed, or once it has died.
    pub fn finish(self) -> Outcome {
        let shared = &self.0;
        shared.over.store(true, Relaxed);
        let disk_bytes = shared.disk.in_named_files().unwrap_or(0);
        shared.sample_cpu();
        let usage = Usage {
            cpu_seconds: shared.cpu_millis.load(Relaxed) as f64 / 1000.0,
            peak_memory_bytes: shared.peak_memory.load(Relaxed).max(shared.sandbox.processes.resident()),
            disk_bytes,
        };
        let hit = shared.hit.get().cloned().or_else(|| shared.judge_memory(usage.peak_memory_bytes));
        Outcome { usage, hit: hit.or_else(|| shared.judge_disk(disk_bytes)) }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.over.store(true, Relaxed);
    }
}

impl Shared {
    fn report(&self, hit: Hit) {
        if !self.over.swap(true, Relaxed) {
            (self.on_hit)(self.hit.get_or_init(|| hit).clone());
        }
    }

    /// Sleeps for less time than it takes to fill `headroom`. `None` once the watch is over.
    fn pause(&self, headroom: u64) -> Option<()> {
        sleep(Duration::from_secs_f64(headroom as f64 / FASTEST_FILL).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        (!self.over.load(Relaxed)).then_some(())
    }

    fn sample_cpu(&self) {
        // A run that ended before the first sample used less than the kernel's clock can show.
        if let Some(before) = self.sandbox.cpu_before.get() {
            let seconds = self.sandbox.processes.cpu_seconds() - before;
            self.cpu_millis.fetch_max((seconds * 1000.0).round() as u64, Relaxed);
        }
    }

    fn watch_memory(&self) -> Option<Hit> {
        let Watchdog { limits, processes, .. } = &self.sandbox;
        // The shortest runs are over by now, and pay nothing.
        self.pause(0)?;
        self.sandbox.discount_boot();
        let (mut page_tables, mut census) = (0, Costly::new());
        loop {
            let used = processes.resident() + page_tables;
            self.peak_memory.fetch_max(used, Relaxed);
            if let Some(hit) = self.judge_memory(used) {
                return Some(hit);
            }
            let headroom = limits.memory - used;
            let safe = Duration::from_secs_f64(headroom as f64 / FASTEST_MAPPING);
            if census.is_due(safe.max(LONGEST_PAUSE), 50) {
                page_tables = census.run(|| {
                    self.sample_cpu();
                    processes.page_tables()
                });
            }
            self.pause(headroom)?;
        }
    }

    /// Free space is cheap to read and bounds what can have been written, so the walk is rare until it matters.
    fn watch_disk(&self) -> Option<Hit> {
        let Watchdog { limits, processes, .. } = &self.sandbox;
        let (mut rooms, mut at_most, mut walk) = (self.disk.rooms(), 0u64, Costly::new());
        loop {
            let (room, reserve) = self.disk.tightest(&rooms);
            self.pause(limits.disk.saturating_sub(at_most).min(room.saturating_sub(reserve)))?;
            let before = std::mem::replace(&mut rooms, self.disk.rooms());
            let lost = rooms.iter().zip(before).map(|(now, before)| now.lost_since(before));
            let lost = lost.fold(0, u64::saturating_add);
            at_most = at_most.saturating_add(lost);
            let (room, reserve) = self.disk.tightest(&rooms);
            let is_urgent = at_most >= limits.disk || (room < reserve && at_most >= reserve);
            // Someone else's deletions can hide the guest's writes from the bound.
            if (is_urgent && walk.is_due(Duration::ZERO, 1)) || walk.is_due(Duration::from_secs(2), 200) {
                at_most = match walk.run(|| self.disk.in_all(processes)) {
                    Ok(used) => used,
                    Err(error) => return Some(Hit::Uncounted { cause: error.to_string() }),
                };
                if let Some(hit) = self.judge_disk(at_most) {
                    return Some(hit);
                }
            }
        }
    }

    fn judge_memory(&self, used: u64) -> Option<Hit> {
        let bytes = self.sandbox.limits.memory;
        (used > bytes || self.sandbox.was_killed_for_memory()).then_some(Hit::Memory { bytes })
    }

    fn judge_disk(&self, used: u64) -> Option<Hit> {
        let limit = self.sandbox.limits.disk;
        let (room, reserve) = self.disk.tightest(&self.disk.rooms());
        // A run that has written little is not the one that filled the disk.
        let is_filling = room < reserve && used >= reserve;
        (used >= limit)
            .then_some(Hit::Disk { bytes: limit })
            .or(is_filling.then_some(Hit::HostDisk { free_bytes: room }))
    }
}

/// A measurement whose cost grows with the guest, paced so that it takes a bounded share of a CPU.
struct Costly {
    ended: Instant,
    took: Duration,
}

impl Costly {
    fn new() -> Self {
        Self { ended: Instant::now(), took: Duration::ZERO }
    }

    fn is_due(&self, least_rest: Duration, times_its_cost: u32) -> bool {
        self.ended.elapsed() >= least_rest.max(self.took * times_its_cost)
    }

    fn run<T>(&mut self, measure: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = measure();
        *self = Self { ended: Instant::now(), took: started.elapsed() };
        result
    }
}
