//! A claimed sandbox: its callers and their commands.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

use super::boot::Sandbox;
use super::commands::{Refusals, Running, Stage};
use super::ending::End;
use super::events::{self, CallerId, Event, OWNER};
use super::oversight::Oversight;
use super::workspace::Workspace;
use crate::egress::Secrets;
use crate::error::Failure;
use crate::policy::WriteMode;
use crate::policy::network::Refusal;
use crate::rootfs::Variables;
use crate::run::protocol::{Description, Ending, Invocation, Notice, Reply, Request, Tenure, ToCaller, VERSION};
use crate::wire::control::{Command, FromInit, Streams, ToInit};

const MOST_UNHEARD: usize = 20;

pub struct Claim {
    pub tenure: Tenure,
    pub env: Variables,
    pub secrets: Secrets,
    pub listener: Option<UnixListener>,
}

pub(super) struct Server<'a, 'p> {
    pub sandbox: &'a mut Sandbox<'p>,
    pub oversight: Oversight,
    pub tenure: Tenure,
    pub running: BTreeMap<CallerId, Running>,
    /// Callers that asked for the end, and wait to hear of it.
    pub stoppers: Vec<CallerId>,
    pub refusals: Refusals,
    pub idle_since: Instant,
    env: Variables,
    pub callers: BTreeMap<CallerId, ToCaller>,
    commands_started: u64,
    unheard: Vec<Notice>,
}

pub fn serve(
    sandbox: &mut Sandbox<'_>,
    Claim { tenure, mut env, secrets, listener }: Claim,
    owner: &ToCaller,
) -> Result<()> {
    let (sender, events) = mpsc::channel();
    let (to_server, kill) = (sender.clone(), sandbox.guest.killer());
    // The server may be busy with a checkpoint, whose length the guest chooses.
    let on_hit = move |hit| to_server.send(Event::Limit(hit)).map_or((), |()| kill());
    let oversight = Oversight::begin(sandbox, &tenure, on_hit)?;
    oversight.record(|trail| secrets.exposed().for_each(|(name, value)| trail.conceal(name, value)));
    let (network, socket) = sandbox.network.take().context("claimed twice")?;
    let proxy = network.start(socket.into(), secrets, events::network_sink(oversight.trail.clone(), sender.clone()))?;
    env.extend(proxy.guest_env().into_iter().map(|(name, value)| (name.into(), value.into())));
    owner.send(&Reply::Claimed(sandbox.take_notices()?)).ok();

    let (running, stoppers, refusals, commands_started, unheard) = Default::default();
    let (callers, idle_since) = ([(OWNER, owner.try_clone()?)].into(), Instant::now());
    let mut server = Server {
        sandbox,
        oversight,
        tenure,
        running,
        stoppers,
        refusals,
        idle_since,
        env,
        callers,
        commands_started,
        unheard,
    };
    // The only command goes first, and the rest is set up while the guest starts it.
    if server.tenure == Tenure::OneCommand
        && let Some((Request::Run { invocation, streams }, fds)) = owner.receive_with()?
    {
        server.run(OWNER, invocation, streams, &fds)?;
    }
    let address = events::gather(server.sandbox, &server.tenure, listener, owner, &sender)?;
    let end = server.until_the_end(&events)?;
    server.finish(end, proxy, &events, address.as_ref())
}

pub fn describe(sandbox: &Sandbox<'_>, tenure: Option<Tenure>, commands: Vec<String>) -> Description {
    let (checkout, own_argv) =
        (sandbox.plan.checkout().map(|checkout| checkout.root.clone()), sandbox.plan.view.own_argv.clone());
    Description {
        version: VERSION,
        tenure,
        checkout,
        job: sandbox.plan.dirs.job.clone(),
        started: sandbox.started,
        commands,
        own_argv,
        default_argv: sandbox.plan.command(Vec::new()),
    }
}

impl Server<'_, '_> {
    fn until_the_end(&mut self, events: &Receiver<Event>) -> Result<End> {
        loop {
            let wait = self
                .next_deadline()
                .map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            let end = match events.recv_timeout(wait) {
                Ok(event) => self.on_event(event)?,
                Err(RecvTimeoutError::Timeout) => None,
                Err(error) => return Err(error.into()),
            };
            if let Some(end) = end.or_else(|| self.on_deadline()) {
                return Ok(end);
            }
        }
    }

    fn on_event(&mut self, event: Event) -> Result<Option<End>> {
        match event {
            Event::Joined(id, caller) => drop(self.callers.insert(id, caller)),
            Event::Asked(id, request, _) if self.is_ended_by(&request) => {
                self.stoppers.push(id);
                return Ok(Some(End::cut_short(Ending::Stopped)));
            }
            Event::Asked(id, request, fds) => match self.answer(id, *request, &fds) {
                Ok(reply) => reply.iter().for_each(|reply| self.tell(id, reply)),
                Err(error) => self.tell(id, &Reply::Failed(Failure::from(&error))),
            },
            Event::Left(OWNER) if !matches!(self.tenure, Tenure::Named { tied: false, .. }) => {
                return Ok(Some(End::cut_short(Ending::Stopped)));
            }
            Event::Left(id) => {
                self.callers.remove(&id);
                self.signal(id, Signal::SIGKILL as i32, true);
            }
            Event::Guest(Some(FromInit::Exited { id, exit })) => return Ok(self.on_exit(id, exit)),
            Event::Guest(Some(FromInit::Stopped { id })) if self.running.contains_key(&id) => {
                self.tell(id, &Reply::Suspended)
            }
            Event::Guest(Some(_)) => {}
            Event::Guest(None) => return Ok(Some(End::cut_short(Ending::Crashed(self.sandbox.guest.last_words())))),
            Event::Refused(refusal) => self.on_refusal(&refusal),
            Event::Limit(hit) => return Ok(Some(End::cut_short(Ending::Limit(hit)))),
            Event::Notice(notice) => self.announce([notice]),
        }
        Ok(None)
    }

    fn is_in(&self, root: &Path) -> bool {
        self.sandbox.plan.checkout().is_some_and(|checkout| checkout.root == root)
    }

    fn is_ended_by(&self, request: &Request) -> bool {
        match (request, &self.sandbox.plan.dirs.job) {
            (Request::Checkpoint { root, job: Some(job) }, Some(own)) => job != own && self.is_in(root),
            _ => matches!(request, Request::Stop),
        }
    }

    fn answer(&mut self, id: CallerId, request: Request, fds: &[OwnedFd]) -> Result<Option<Reply>> {
        let is_named = self.tenure != Tenure::OneCommand;
        match request {
            Request::Run { invocation, streams } if is_named && !self.running.contains_key(&id) => {
                if self.sandbox.with_workspace(Workspace::before_command)? == Some(true) {
                    self.merge(Workspace::follow)?;
                }
                self.run(id, invocation, streams, fds)?;
                self.announce(self.sandbox.take_notices()?);
            }
            // No end of the sandbox will sweep up the children of a shell that is told to end.
            Request::Signal { signal, .. } if is_named && signal == Signal::SIGTERM as i32 => {
                self.signal(id, signal, true)
            }
            Request::Signal { signal, whole_group } => self.signal(id, signal, whole_group),
            Request::Resize(size) => self.sandbox.guest.init.send(&ToInit::Resize { id, size })?,
            Request::Describe => {
                let commands = self.running.values().map(|running| running.line.clone()).collect();
                return Ok(Some(Reply::Described(describe(self.sandbox, Some(self.tenure.clone()), commands))));
            }
            // Under `--write apply` the changes must wait for the caller that applies them.
            Request::Checkpoint { root, .. }
                if is_named && self.is_in(&root) && self.sandbox.plan.policy.write != WriteMode::Apply =>
            {
                self.merge(Workspace::checkpoint)?;
                return Ok(Some(Reply::Done));
            }
            Request::CatchUp(root) if self.is_in(&root) => {
                self.sandbox.with_workspace(Workspace::forward_pending)?;
                self.announce(self.sandbox.take_notices()?);
                return Ok(Some(Reply::Done));
            }
            Request::Refresh(root, paths) if is_named && self.is_in(&root) => {
                self.sandbox.with_workspace(|workspace| workspace.refresh(paths))?;
                self.merge(Workspace::follow)?;
                return Ok(Some(Reply::Done));
            }
            Request::Checkpoint { .. } | Request::CatchUp(_) | Request::Refresh(..) => return Ok(Some(Reply::Done)),
            Request::Run { .. } | Request::Launch { .. } | Request::Claim { .. } | Request::Stop => {
                return Ok(Some(Reply::Stale(Vec::new())));
            }
        }
        Ok(None)
    }

    fn run(&mut self, id: CallerId, invocation: Invocation, streams: Streams, fds: &[OwnedFd]) -> Result<()> {
        self.commands_started += 1;
        self.running
            .insert(id, Running::new(self.commands_started, &invocation, self.sandbox.plan.policy.limits.timeout));
        let Invocation { argv, cwd, env, umask, private, .. } = invocation;
        self.oversight.record(|trail| private.iter().for_each(|(name, value)| trail.conceal(name, value)));
        let env = [&self.env[..], &[("PWD".into(), cwd.clone().into())], &env].concat();
        let command = Command { argv, env, cwd: cwd.into(), umask, streams };
        self.oversight.record(|trail| trail.command(self.commands_started, &command.argv, &command.env, &command.cwd));
        let run = ToInit::Run { id, command, last: self.tenure == Tenure::OneCommand };
        let fds: Vec<_> = fds.iter().map(AsFd::as_fd).collect();
        self.sandbox.guest.init.send_with(&run, &fds).context("the sandbox does not answer")
    }

    fn signal(&self, id: CallerId, signal: i32, whole_group: bool) {
        if self.running.contains_key(&id) {
            // If init has gone, its own event says so.
            self.sandbox.guest.init.send(&ToInit::Signal { id, signal, whole_group }).ok();
        }
    }

    pub(super) fn tell(&self, id: CallerId, reply: &Reply) {
        self.callers.get(&id).map(|caller| caller.send(reply));
    }

    /// While no command runs, notices wait for the next, or for the end.
    pub(super) fn announce(&mut self, notices: impl IntoIterator<Item = Notice>) {
        self.unheard.extend(notices);
        if self.running.is_empty() && self.stoppers.is_empty() {
            return self.unheard.truncate(MOST_UNHEARD);
        }
        std::mem::take(&mut self.unheard).into_iter().for_each(|notice| self.tell_all(&Reply::Notice(notice)));
    }

    /// All who wait for a command or for the end.
    pub(super) fn tell_all(&self, reply: &Reply) {
        self.running.keys().chain(&self.stoppers).for_each(|&id| self.tell(id, reply));
    }

    pub(super) fn on_refusal(&mut self, refusal: &Refusal) {
        self.refusals.count(refusal);
        // Which command's process it was is not known, so each hears of it.
        let first_time: Vec<_> = self
            .running
            .iter_mut()
            .filter_map(|(&id, running)| running.refusals.count(refusal).then_some(id))
            .collect();
        first_time.into_iter().for_each(|id| self.tell(id, &Reply::Notice(Notice::Refused(refusal.clone()))));
    }

    fn idle_deadline(&self) -> Option<Instant> {
        match self.tenure {
            Tenure::Named { idle, .. } if self.running.is_empty() => self.idle_since.checked_add(idle?),
            _ => None,
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.running.values().filter_map(Running::deadline).chain(self.idle_deadline()).min()
    }

    fn on_deadline(&mut self) -> Option<End> {
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= Instant::now());
        if is_due(self.idle_deadline()) {
            return Some(End::cut_short(Ending::Stopped));
        }
        let (&id, running) = self.running.iter_mut().find(|(_, running)| is_due(running.deadline()))?;
        let (stage, signal) = match running.stage {
            Stage::InTime => (Stage::Warned, Signal::SIGTERM),
            _ if self.tenure == Tenure::OneCommand => {
                return running.timeout_hit().map(Ending::Limit).map(End::cut_short);
            }
            _ => (Stage::Killed, Signal::SIGKILL),
        };
        running.stage = stage;
        self.signal(id, signal as i32, true);
        None
    }
}
