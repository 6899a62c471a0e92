//! The result of a run as one JSON object: `--report`, and the totals that `log` shows.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::{Ended, Event, FileChange, Record, Start};
use super::hosts::Hosts;
use crate::policy::network::{NetAction, NetEvent};
use crate::policy::{Enforcement, Hit, Usage};

const VERSION: u32 = 1;
/// Keeps a report small enough to send. `files.total` counts them all.
const MOST_FILES: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    /// What `sandbox log` takes. `None` if no sandbox started.
    pub run: Option<String>,
    pub checkout: Option<PathBuf>,
    /// Of a long-lived sandbox, the first.
    pub command: Vec<String>,
    /// These two are `None` only when read from a trail that has no end.
    pub exit_code: Option<u8>,
    pub ended: Option<Ended>,
    /// Why the sandbox itself failed.
    pub error: Option<String>,
    pub limits_hit: Vec<Hit>,
    pub enforcement: Option<Enforcement>,
    pub started: Timestamp,
    pub duration_seconds: f64,
    pub resources: Usage,
    pub programs_executed: u64,
    pub hosts: Hosts,
    pub secrets_used: BTreeSet<String>,
    pub files: Files,
    pub image_digest: Option<String>,
    pub lost_events: u64,
    /// The trail's last hash. Kept elsewhere, it shows whether the trail was rewritten.
    pub log_hash: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Files {
    /// Paths that git does not ignore.
    pub total: u64,
    pub ignored: u64,
    pub changed: Vec<FileChange>,
}

impl Report {
    /// For a run that failed before it had a trail, or whose supervisor died.
    pub fn of_failure(exit_code: u8, error: String) -> Self {
        let (exit_code, ended) = (Some(exit_code), Some(Ended::Failure));
        Self { version: VERSION, exit_code, ended, error: Some(error), started: Timestamp::now(), ..Self::default() }
    }

    pub(super) fn note(&mut self, record: &Record) {
        match &record.event {
            Event::Start(Start { run, checkout, image_digest, enforcement, .. }) => {
                (self.version, self.started, self.enforcement) = (VERSION, record.time, Some(*enforcement));
                (self.run, self.checkout) = (Some(run.clone()), Some(checkout.clone()));
                self.image_digest.clone_from(image_digest);
            }
            Event::Command { argv, .. } if self.command.is_empty() => self.command.clone_from(argv),
            Event::Exec(_) => self.programs_executed += 1,
            Event::Net { net: NetEvent { action: NetAction::SecretUsed { name }, .. }, .. } => {
                self.secrets_used.insert(name.clone());
            }
            Event::Net { net: event, .. } => self.hosts.note(event),
            Event::File(change) if self.files.changed.len() < MOST_FILES => self.files.changed.push(change.clone()),
            Event::Changes { total, ignored } => {
                self.files.total = self.files.total.saturating_add(*total);
                self.files.ignored = self.files.ignored.saturating_add(*ignored);
            }
            Event::Limit(hit) if !self.limits_hit.contains(hit) => self.limits_hit.push(hit.clone()),
            Event::Lost { count, .. } => self.lost_events = self.lost_events.saturating_add(*count),
            Event::Omitted(omitted) => {
                self.programs_executed =
                    omitted.programs.values().fold(self.programs_executed, |sum, n| sum.saturating_add(*n));
                self.lost_events = self.lost_events.saturating_add(omitted.lost);
                self.hosts.merge(&omitted.hosts);
            }
            Event::End(ending) => {
                (self.exit_code, self.ended, self.resources) =
                    (Some(ending.exit_code), Some(ending.ended), ending.usage);
            }
            _ => {}
        }
        self.duration_seconds = record.time.duration_since(self.started).as_millis().max(0) as f64 / 1000.0;
    }
}
