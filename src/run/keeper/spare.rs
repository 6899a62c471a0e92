//! A booted sandbox, waiting for the run that will claim it.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::boot::Sandbox;
use super::serve::describe;
use super::workspace::Workspace;
use crate::limits::Watchdog;
use crate::run::live::{self, Address};
use crate::run::protocol::{Reply, Request, ToCaller};

const LIFETIME: Duration = Duration::from_secs(300);
const MOST_SPARES: usize = 3;
/// How often a spare looks whether its checkout is still there.
const GLANCE: Duration = Duration::from_secs(2);

/// The claim, whose sender is then `caller`; `None` if the spare is to end unclaimed.
pub fn wait_for_claim(
    sandbox: &mut Sandbox<'_>,
    name: &str,
    listener: UnixListener,
    caller: &mut Option<ToCaller>,
) -> Result<Option<(Request, Vec<OwnedFd>)>> {
    *caller = None;
    let address = Address::new(&sandbox.plan.dirs, name.into());
    live::stop_spares(&sandbox.plan.dirs, MOST_SPARES);
    let claim = sandbox.wait_until_ready().and_then(|()| {
        if !is_called(&listener, Duration::ZERO)? {
            sandbox.guest.warm_up(&sandbox.plan.view.own_argv[0])?;
        }
        if !is_called(&listener, Duration::ZERO)? {
            sandbox.with_workspace(Workspace::keep_up)?;
        }
        // An idle gVisor still wakes thousands of times a second.
        sandbox.guest.set_paused(true);
        sandbox.watchdog.iter().for_each(Watchdog::discount_boot);
        answer(sandbox, &listener, caller)
    });
    address.remove();
    sandbox.guest.set_paused(false);
    claim
}

fn is_called(listener: &UnixListener, within: Duration) -> Result<bool> {
    Ok(poll(&mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)], PollTimeout::try_from(within)?)? > 0)
}

fn answer(
    sandbox: &Sandbox<'_>,
    listener: &UnixListener,
    caller: &mut Option<ToCaller>,
) -> Result<Option<(Request, Vec<OwnedFd>)>> {
    let end = Instant::now() + LIFETIME;
    let is_wanted = || {
        sandbox.plan.checkout().is_some_and(|checkout| checkout.root.exists())
            && live::folder(&sandbox.plan.dirs).exists()
    };
    while Instant::now() < end && is_wanted() {
        if !is_called(listener, GLANCE)? {
            sandbox.with_workspace(Workspace::keep_up)?;
            continue;
        }
        let (socket, _) = listener.accept()?;
        let visitor = ToCaller::new(socket);
        match visitor.receive_with() {
            Ok(Some((Request::Describe, _))) => {
                drop(visitor.send(&Reply::Described(describe(sandbox, None, Vec::new()))))
            }
            Ok(Some((Request::Stop, _))) => break,
            Ok(claim @ Some((Request::Claim { .. }, _))) => {
                *caller = Some(visitor);
                return Ok(claim);
            }
            _ => {}
        }
    }
    Ok(None)
}
