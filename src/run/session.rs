//! Getting hold of a sandbox, and asking things of its keeper.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use super::Plan;
use super::keeper::KEEPER_ROLE;
use super::live::{self, Address};
use super::protocol::{
    CALLERS_EXIT, Description, Invocation, Notice, Outcome, Reply, Request, Start, Tenure, ToKeeper,
};
use crate::egress::Secrets;
use crate::error::hinted;
use crate::state::{self, Dirs};
use crate::sys;
use crate::wire::control::Streams;

/// What a sandbox is given when it is claimed.
pub struct Grant {
    pub tenure: Tenure,
    pub secrets: Secrets,
}

/// One connection to a keeper. It runs one command at a time; dropping it ends that command.
pub struct Session {
    pub(super) keeper: ToKeeper,
    /// From claiming the sandbox.
    pub notices: Vec<Notice>,
    /// Where a spare with the same plan waits, if there may be one.
    spare: Option<Address>,
}

impl Session {
    /// Claims a sandbox with this plan: a spare if one is waiting, or else a new one.
    pub fn open(plan: &Plan, grant: Grant) -> Result<Self> {
        plan.checkout().inspect(|checkout| live::collect_work(&plan.dirs, checkout));
        let listener = match &grant.tenure {
            Tenure::OneCommand => None,
            Tenure::Named { name, .. } => {
                let taken =
                    || hinted(format!("a sandbox named {name} is running"), format!("`sandbox stop {name}` ends it"));
                Some(Address::named(&plan.dirs, name)?.listen()?.with_context(taken)?)
            }
        };
        let fds: Vec<_> = listener.iter().map(AsFd::as_fd).collect();
        let claim = Request::Claim { tenure: grant.tenure, env: plan.environment(), secrets: grant.secrets };
        let address = plan.may_use_spare().then(|| plan.fingerprint()).transpose()?;
        let address = address.map(|fingerprint| Address::spare(&plan.dirs, &fingerprint));
        let mut notices = Vec::new();
        let mut take = |session: Self| -> Result<Option<Self>> {
            let reply = session.ask(&claim, &fds)?;
            // One that is stale may have reconciled the draft before it found that out.
            if let Reply::Claimed(heard) | Reply::Stale(heard) = &reply {
                notices.extend(heard.iter().cloned());
            }
            Ok(matches!(reply, Reply::Claimed(_)).then(|| Self {
                notices: std::mem::take(&mut notices),
                spare: address.clone(),
                ..session
            }))
        };
        if let Some(spare) = address.as_ref().and_then(Address::connect)
            && let Ok(Some(session)) = take(spare)
        {
            return Ok(session);
        }
        for start in [Start::Eager, Start::InOrder].into_iter().skip(usize::from(!plan.mounts_blind())) {
            if let Some(session) = take(launch(plan, start, &[])?)? {
                return Ok(session);
            }
        }
        bail!("the draft kept changing while the sandbox started")
    }

    /// Boots a sandbox for the next run with this session's plan, if spares are on and there is none.
    pub fn leave_spare(&self, plan: &Plan) -> Result<()> {
        if let Some(address) = &self.spare
            && let Some(listener) = address.listen()?
        {
            launch(plan, Start::Spare(address.name().into()), &[listener.as_fd()])?;
        }
        Ok(())
    }

    /// A further session with a named sandbox, unless another CI job has started it.
    pub fn attach(dirs: &Dirs, name: &str) -> Result<Self> {
        let session = Self::of_any_job(dirs, name)?;
        if dirs.job.is_some() && session.describe()?.job.is_some_and(|job| Some(job) != dirs.job) {
            let hint = format!("if that job is over, `sandbox stop {name}` and start your own");
            bail!(hinted(format!("the sandbox named {name} belongs to another CI job"), hint));
        }
        Ok(session)
    }

    pub fn of_any_job(dirs: &Dirs, name: &str) -> Result<Self> {
        let missing = || {
            hinted(
                format!("no sandbox named {name} is running"),
                format!("`sandbox start {name}` starts one; `sandbox log` shows how the last one ended"),
            )
        };
        Address::named(dirs, name)?.connect().with_context(missing)
    }

    pub(super) fn new(socket: UnixStream) -> Self {
        Self { keeper: ToKeeper::new(socket), notices: Vec::new(), spare: None }
    }

    /// Starts a command. `fds` are the guest's ends of [`Streams::descriptors`]; close them afterwards.
    pub fn start(&self, invocation: Invocation, streams: Streams, fds: &[BorrowedFd<'_>]) -> Result<()> {
        self.keeper.send_with(&Request::Run { invocation, streams }, fds).context("cannot reach the sandbox")
    }

    pub fn signal(&self, signal: i32, whole_group: bool) {
        // If the keeper has gone, `next` says so.
        self.keeper.send(&Request::Signal { signal, whole_group }).ok();
    }

    /// Waits for the keeper's next word. A command's last is [`Reply::Finished`].
    pub fn next(&self) -> Result<Reply> {
        let died = || hinted("the sandbox's keeper died", "its changes are kept: see `sandbox status`");
        match self.keeper.receive().context("cannot understand the sandbox's keeper")?.with_context(died)? {
            Reply::Failed(failure) => Err(failure.into()),
            reply => Ok(reply),
        }
    }

    pub fn describe(&self) -> Result<Description> {
        match self.ask(&Request::Describe, &[])? {
            Reply::Described(description) if description.version == super::protocol::VERSION => Ok(description),
            _ => bail!(hinted("that sandbox was started by another version", "stop it with that version")),
        }
    }

    /// Ends the sandbox, and returns once its changes are in the draft.
    pub fn stop(self) -> Result<Outcome> {
        let mut reply = self.ask(&Request::Stop, &[])?;
        loop {
            match reply {
                Reply::Finished(outcome) => return Ok(*outcome),
                _ => reply = self.next()?,
            }
        }
    }

    /// Waits until the keeper has gone, with all its mounts.
    pub fn wait_until_gone(self) {
        while let Ok(Some(_)) = self.keeper.receive() {}
    }

    pub(super) fn ask(&self, request: &Request, fds: &[BorrowedFd<'_>]) -> Result<Reply> {
        // A keeper that has failed has left its reason to be read.
        self.keeper.send_with(request, fds).ok();
        self.next()
    }
}

/// The keeper gets none of the caller's descriptors, so a pipeline ends when the caller does.
fn launch(plan: &Plan, start: Start, fds: &[BorrowedFd<'_>]) -> Result<Session> {
    state::create_private_dir(&live::folder(&plan.dirs))?;
    let panics = File::options().append(true).create(true).open(plan.dirs.state.join("panics.log"));
    let (ours, theirs) = UnixStream::pair()?;
    let mut keeper = Command::new(std::env::current_exe().context("cannot find this program's own file")?);
    keeper.arg0("sandbox").arg(KEEPER_ROLE).current_dir("/").process_group(0);
    keeper
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(panics.map_or_else(|_| Stdio::null(), Stdio::from));
    let is_spare = matches!(start, Start::Spare(_));
    if is_spare {
        // `spawn` returns once its pipe is closed, and does not wait for the exec.
        sys::before_exec(&mut keeper, || sys::close_inherited().map(|()| std::thread::sleep(CALLERS_EXIT)));
    }
    let mut launcher = keeper.spawn().context("cannot start the sandbox's keeper")?;
    drop(keeper);
    let session = Session::new(ours);
    session.keeper.send_with(&Request::Launch { plan: Box::new(plan.clone()), start }, fds)?;
    if !is_spare {
        // It forks and exits at once. The caller of a spare is about to exit itself.
        launcher.wait()?;
    }
    Ok(session)
}
