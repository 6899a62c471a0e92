//! A bound on how much of the trail a guest can fill. Past it, events are counted and not written.

use std::collections::HashSet;

use super::event::{Event, Omitted};
use crate::policy::network::NetAction;

/// For programs, the network and files each, so that a flood of one does not hide the others.
const BUDGET: u64 = 32 << 20;
/// Beyond that, for the first event of each program or host not yet seen there.
const FOR_THE_NEW: u64 = 4 << 20;
const MOST_PROGRAMS: usize = 1_000;
const LONGEST_NAME: usize = 256;

#[derive(Default)]
pub struct Flood {
    spent: [u64; 3],
    seen: HashSet<String>,
    omitted: Omitted,
    reported: u64,
}

/// The budget that an event draws on, if the guest can cause any number of them.
fn account(event: &Event) -> Option<usize> {
    match event {
        Event::Exec(_) | Event::ProcessExit { .. } | Event::Lost { .. } => Some(0),
        Event::Net { .. } => Some(1),
        Event::File(_) => Some(2),
        _ => None,
    }
}

impl Flood {
    /// Whether `event` is to be written. If not, it has been counted.
    pub fn admits(&mut self, event: &Event) -> bool {
        let Some(spent) = account(event).map(|account| self.spent[account]).filter(|spent| *spent >= BUDGET) else {
            return true;
        };
        let subject = match event {
            Event::Exec(exec) => Some(exec.path.clone()),
            Event::Net { net: event, .. } => match &event.action {
                // There are only as many of these as the user granted.
                NetAction::SecretUsed { name } if self.seen.insert(format!("{name}@{}", event.host)) => return true,
                _ => Some(format!("{} {:?} {}", event.host, event.port, event.allowed)),
            },
            _ => None,
        };
        if spent < BUDGET + FOR_THE_NEW && subject.is_some_and(|subject| self.seen.insert(subject)) {
            return true;
        }
        self.omit(event);
        false
    }

    pub fn spend(&mut self, event: &Event, bytes: u64) {
        if let Some(account) = account(event) {
            self.spent[account] += bytes;
        }
    }

    fn omit(&mut self, event: &Event) {
        let Omitted { events, programs, hosts, lost } = &mut self.omitted;
        *events += 1;
        match event {
            Event::Exec(exec) => {
                let has_room = programs.len() < MOST_PROGRAMS || programs.contains_key(&exec.path);
                let name = if has_room && exec.path.len() <= LONGEST_NAME { &exec.path } else { "(others)" };
                *programs.entry(name.into()).or_default() += 1;
            }
            Event::Net { net: event, .. } => hosts.note(event),
            Event::Lost { count, .. } => *lost += count,
            _ => {}
        }
    }

    /// What has been counted, each time the total has doubled, so that summaries cannot flood in turn.
    pub fn summary(&mut self, is_last: bool) -> Option<Event> {
        let events = self.omitted.events;
        (events > self.reported || (is_last && events > 0)).then(|| {
            self.reported += events;
            Event::Omitted(std::mem::take(&mut self.omitted))
        })
    }
}
