//! The first process inside the sandbox. It starts commands, reaps, and relays their streams.

mod edits;
pub mod files;
mod identity;
mod job;
pub mod net;
mod relay;
mod spawn;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use crate::sys;
use crate::wire::Channel;
use crate::wire::control::{Exit, FromInit, ToInit};
use job::Job;

/// How long processes that outlive the last command get to finish, as `tee` behind `>(..)` must.
const GRACE: Duration = Duration::from_millis(100);

/// Serves the control socket, which is descriptor 0, until the host closes it.
pub fn init() -> Result<()> {
    let host = Channel::<FromInit, ToInit>::new(io::stdin().as_fd().try_clone_to_owned()?);
    let Some((ToInit::Boot(boot), fds)) = host.receive_with()? else { bail!("no boot message") };
    let [network, edits] = <[OwnedFd; 2]>::try_from(fds).ok().context("no sockets in the boot message")?;
    identity::enter_namespaces(&boot)?;
    let sockets = net::open(&boot.net)?;
    identity::give_up_privileges(&boot)?;
    // Blocked before any thread starts. A guest's `kill 1` is then as harmless as on Linux.
    SigSet::all().thread_block()?;
    let children = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    net::start(network, sockets)?;
    std::thread::Builder::new().spawn(|| edits::serve(&edits.into()))?;
    for folder in ["/run/lock", "/run/postgresql"] {
        std::fs::create_dir(folder).ok();
    }
    for (link, target) in &boot.links {
        link.parent().map(std::fs::create_dir_all);
        std::os::unix::fs::symlink(target, link).ok();
    }
    host.send(&FromInit::Ready)?;
    Init { host, children, jobs: Vec::new(), alone: true, sweep: Sweep::NotDue }.serve()
}

struct Init {
    host: Channel<FromInit, ToInit>,
    children: SignalFd,
    jobs: Vec<Job>,
    /// Whether init has no child.
    alone: bool,
    sweep: Sweep,
}

/// Ending what the last command left running.
#[derive(Clone, Copy, PartialEq)]
enum Sweep {
    NotDue,
    Due(Instant),
    Done,
}

impl Init {
    fn serve(mut self) -> Result<()> {
        loop {
            let (has_message, has_child) = self.wait()?;
            if has_message {
                let Some((message, fds)) = self.host.receive_with()? else { return Ok(()) };
                self.obey(message, fds)?;
            }
            if has_child {
                self.reap()?;
            }
            self.advance()?;
        }
    }

    /// Sleeps until there is work, and marks the relays that have some.
    fn wait(&mut self) -> Result<(bool, bool)> {
        let own = [self.host.as_fd(), self.children.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let relays = self.jobs.iter().flat_map(Job::relays).map(|relay| relay.interest());
        let mut fds: Vec<PollFd> = own.into_iter().chain(relays).collect();
        let timeout = match self.sweep {
            Sweep::Due(at) => PollTimeout::try_from(at.saturating_duration_since(Instant::now()))?,
            _ => PollTimeout::NONE,
        };
        match poll(&mut fds, timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready: Vec<bool> = fds.iter().map(|fd| fd.any().unwrap_or(true)).collect();
        for (relay, &ready) in self.jobs.iter_mut().flat_map(Job::relays_mut).zip(&ready[2..]) {
            relay.ready = ready;
        }
        Ok((ready[0], ready[1]))
    }

    fn obey(&mut self, message: ToInit, fds: Vec<OwnedFd>) -> Result<()> {
        match message {
            ToInit::Run { id, command, last } => {
                let job = Job::start(id, &command, fds, last)?;
                self.alone &= job.status.is_some();
                self.jobs.push(job);
            }
            ToInit::Signal { id, signal, whole_group } => {
                self.jobs.iter().filter(|job| job.id == id).for_each(|job| job.signal(signal, whole_group));
            }
            ToInit::Resize { id, size } => self.jobs.iter().filter(|job| job.id == id).for_each(|job| job.resize(size)),
            ToInit::WarmUp => {
                spawn::warm_up();
                self.host.send(&FromInit::Ready)?;
            }
            ToInit::Boot(_) => bail!("a second boot message"),
        }
        Ok(())
    }

    fn reap(&mut self) -> Result<()> {
        self.children.read_signal()?;
        loop {
            let reaped = sys::reap_any();
            self.alone = reaped == Err(Errno::ECHILD);
            let Ok(Some((pid, status))) = reaped else { return Ok(()) };
            let Some(job) = self.jobs.iter_mut().find(|job| job.pid == Some(pid)) else { continue };
            match status.code().or(status.signal().map(|signal| 128 + signal)) {
                Some(code) => (job.pid, job.status) = (None, Some(code as u8)),
                None => self.host.send(&FromInit::Stopped { id: job.id })?,
            }
        }
    }

    /// Moves bytes, and reports each command whose output has all gone out.
    fn advance(&mut self) -> Result<()> {
        let is_over = self.jobs.iter().any(|job| job.last && job.status.is_some());
        self.sweep = match self.sweep {
            Sweep::NotDue if is_over && !self.alone => Sweep::Due(Instant::now() + GRACE),
            Sweep::Due(_) if self.alone => Sweep::NotDue,
            Sweep::Due(at) if Instant::now() >= at => {
                kill(Pid::from_raw(-1), Signal::SIGKILL).ok();
                Sweep::Done
            }
            unchanged => unchanged,
        };
        for job in &mut self.jobs {
            let may_close = self.alone || !job.last;
            if let Some(status) = job.advance(may_close) {
                job.last.then(|| net::settle(status == 0));
                let exit = Exit { status, ended_others: self.sweep == Sweep::Done };
                self.host.send(&FromInit::Exited { id: job.id, exit })?;
            }
        }
        self.jobs.retain(|job| !job.is_spent());
        Ok(())
    }
}
