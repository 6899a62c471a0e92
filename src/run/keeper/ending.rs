//! How a command, or the whole sandbox, comes to its end.

use std::sync::mpsc::Receiver;

use anyhow::Result;
use nix::sys::signal::Signal;

use super::commands::{Refusals, Running, Stage};
use super::events::{CallerId, Event};
use super::serve::Server;
use super::workspace::Workspace;
use crate::draft::Changes;
use crate::egress::Proxy;
use crate::error::Failure;
use crate::policy::network::{Preset, Rule};
use crate::policy::{Hit, WriteMode};
use crate::run::live::Address;
use crate::run::protocol::CALLERS_EXIT;
use crate::run::{Ending, Outcome, Reply, Tenure};
use crate::wire::control::Exit;

const KILLED: u8 = 128 + Signal::SIGKILL as u8;
const TIMED_OUT: u8 = 124;

pub struct End {
    ending: Ending,
    status: u8,
    ended_others: bool,
    /// Whether init has reported that nothing runs any more.
    is_orderly: bool,
}

impl End {
    pub fn cut_short(ending: Ending) -> Self {
        let status = if matches!(ending, Ending::Limit(Hit::Timeout { .. })) { TIMED_OUT } else { KILLED };
        Self { ending, status, ended_others: false, is_orderly: false }
    }
}

impl Server<'_, '_> {
    /// The sandbox's end, if this command was its only one.
    pub(super) fn on_exit(&mut self, id: CallerId, exit: Exit) -> Option<End> {
        let running = self.running.get(&id)?;
        let with = |ending| End { ending, status: exit.status, ended_others: exit.ended_others, is_orderly: true };
        let end = match running.timeout_hit().filter(|_| running.stage != Stage::InTime) {
            Some(hit) => End { status: TIMED_OUT, ..with(Ending::Limit(hit)) },
            None => with(Ending::Exited),
        };
        self.oversight.record(|trail| trail.command_exit(running.number, end.status));
        if self.tenure == Tenure::OneCommand {
            return Some(end);
        }
        let running = self.running.remove(&id)?;
        self.sandbox.with_workspace(Workspace::after_command).ok();
        self.record_limit(&end);
        let is_handed_on = running.hands_on && !self.callers.contains_key(&id);
        let changes = if self.sandbox.plan.policy.write == WriteMode::Apply && !is_handed_on {
            self.merge(Workspace::checkpoint)
        } else {
            Ok(Changes::default())
        };
        let outcome = changes.map(|changes| Box::new(self.outcome(end, Some(&running), &running.refusals, changes)));
        self.tell(id, &outcome.map_or_else(|error| Reply::Failed(Failure::from(&error)), Reply::Finished));
        self.idle_since = std::time::Instant::now();
        None
    }

    pub(super) fn finish(
        mut self,
        mut end: End,
        proxy: Proxy,
        events: &Receiver<Event>,
        address: Option<&Address>,
    ) -> Result<()> {
        if end.status == 0 {
            proxy.flush();
        }
        if let Some(hit) =
            self.oversight.stop_watching().filter(|_| matches!(end.ending, Ending::Exited | Ending::Crashed(_)))
        {
            let status = if end.is_orderly && end.status != 0 { end.status } else { KILLED };
            end = End { ending: Ending::Limit(hit), status, ..end };
        }
        self.record_limit(&end);
        let is_paused = end.is_orderly;
        if is_paused {
            // An edit on its way through init is completed first.
            self.sandbox.with_workspace(Workspace::disconnect)?;
            // Tearing gVisor down takes the CPU from the caller, and can wait until that has exited.
            self.sandbox.guest.set_paused(true);
        } else {
            self.sandbox.guest.kill();
        }
        proxy.stop();
        for event in events.try_iter() {
            match event {
                Event::Refused(refusal) => self.on_refusal(&refusal),
                Event::Notice(notice) => self.announce([notice]),
                _ => {}
            }
        }
        let changes = self.merge(Workspace::finish);
        let changes = changes.inspect_err(|error| self.tell_all(&Reply::Failed(Failure::from(error))))?;
        self.announce(self.sandbox.take_notices()?);
        let mut outcome = self.outcome(end, self.running.values().next(), &self.refusals, changes);
        outcome.report = self.oversight.close(outcome.status, &outcome.ending);
        // Whoever hears of the end may start a sandbox of the same name at once.
        address.map(Address::remove);
        self.tell_all(&Reply::Finished(Box::new(outcome)));
        if is_paused {
            std::thread::sleep(CALLERS_EXIT);
        }
        Ok(())
    }

    /// Moves the guest's changes into the draft, and records them.
    pub(super) fn merge(&self, step: fn(&mut Workspace) -> Result<Changes>) -> Result<Changes> {
        let merged = self.sandbox.with_workspace(|workspace| {
            let changes = step(workspace)?;
            let paths = changes.all_paths(&workspace.draft)?;
            self.oversight.record(|trail| trail.changes(&paths, changes.ignored));
            Ok(changes)
        });
        Ok(merged?.unwrap_or_default())
    }

    fn record_limit(&self, end: &End) {
        if let Ending::Limit(hit) = &end.ending {
            self.oversight.record(|trail| trail.limit(hit.clone()));
        }
    }

    fn outcome(&self, end: End, command: Option<&Running>, refusals: &Refusals, changes: Changes) -> Outcome {
        let (policy, refusals) = (&self.sandbox.plan.policy, refusals.list());
        let is_denied = policy.fail_on_deny && !refusals.is_empty() && end.status == 0;
        let (status, ending) = if is_denied { (1, Ending::Denied) } else { (end.status, end.ending) };
        let lacks_rule = end.status != 0 && refusals.iter().any(|(refusal, _)| refusal.flag.is_some());
        let preset = command.filter(|_| lacks_rule).and_then(|command| Preset::for_command(&command.line));
        let preset = preset.map(Rule::Preset).filter(|preset| !policy.network.allow.contains(preset));
        let (ended_others, write) = (end.ended_others, policy.write);
        Outcome { status, ending, ended_others, refusals, preset, changes, write, report: None }
    }
}
