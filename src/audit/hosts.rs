//! What was reached and refused, counted by host, port and rule.

use serde::{Deserialize, Serialize};

use crate::policy::network::{NetAction, NetEvent};

/// The guest can make up any number of names. Beyond this many rows they are counted as [`OTHERS`].
const MOST_ROWS: usize = 1_000;
const OTHERS: &str = "(others)";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hosts {
    pub allowed: Vec<HostCount>,
    pub refused: Vec<HostCount>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostCount {
    pub host: String,
    /// `None` for a lookup.
    pub port: Option<u16>,
    /// The rule that allowed it or, for a refusal, the one that would have.
    pub rule: Option<String>,
    /// For a refusal: why, and the flag that lifts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flag: Option<String>,
    /// Connections allowed, or refusals.
    pub count: u64,
    /// Requests that the proxy read and let through.
    pub requests: u64,
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

impl Hosts {
    pub(super) fn note(&mut self, event: &NetEvent) {
        let row =
            HostCount { host: event.host.clone(), port: event.port, rule: event.rule.clone(), ..HostCount::default() };
        match (&event.refusal, &event.action) {
            (Some(refusal), _) => {
                let (reason, flag) = (event.reason.clone(), refusal.flag.clone());
                let rule = flag.as_deref().and_then(|flag| argument_of("--allow", flag));
                add(&mut self.refused, HostCount { rule, reason, flag, count: 1, ..row });
            }
            (None, &NetAction::Connection { sent, received, .. }) if event.allowed => {
                add(&mut self.allowed, HostCount { count: 1, sent_bytes: sent, received_bytes: received, ..row });
            }
            (None, NetAction::Request { .. }) if event.allowed => {
                add(&mut self.allowed, HostCount { requests: 1, ..row })
            }
            _ => {}
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.allowed.iter().for_each(|row| add(&mut self.allowed, row.clone()));
        other.refused.iter().for_each(|row| add(&mut self.refused, row.clone()));
    }
}

fn add(rows: &mut Vec<HostCount>, new: HostCount) {
    let is_same = |row: &&mut HostCount| {
        (&row.host, row.port, &row.rule, &row.flag) == (&new.host, new.port, &new.rule, &new.flag)
    };
    let is_full = rows.len() >= MOST_ROWS && new.host != OTHERS;
    match rows.iter_mut().find(is_same) {
        Some(row) => {
            row.count = row.count.saturating_add(new.count);
            row.requests = row.requests.saturating_add(new.requests);
            row.sent_bytes = row.sent_bytes.saturating_add(new.sent_bytes);
            row.received_bytes = row.received_bytes.saturating_add(new.received_bytes);
        }
        None if is_full => {
            add(rows, HostCount { host: OTHERS.into(), port: None, rule: None, reason: None, flag: None, ..new })
        }
        None => rows.push(new),
    }
}

/// The value that `flags`, written for a shell, gives to `name`.
pub(super) fn argument_of(name: &str, flags: &str) -> Option<String> {
    shlex::split(flags)?.into_iter().skip_while(|word| word != name).nth(1)
}
