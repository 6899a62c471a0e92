//! Standing in for the command on the host, until it ends.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, killpg, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{getpgrp, getpid};

use super::protocol::Request;
use super::{Invocation, Notice, Outcome, Reply, Session, Stdio};
use crate::sys;

/// A terminal sends these to every process of the job.
const TO_GROUP: [Signal; 4] = [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP, Signal::SIGTSTP];
const TO_PROCESS: [Signal; 4] = [Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM];
const ABOUT_TERMINAL: [Signal; 2] = [Signal::SIGWINCH, Signal::SIGCONT];

static ENDED_BY_CTRL_C: AtomicBool = AtomicBool::new(false);

/// Call it last. A script stops at Ctrl-C only if it gets the signal and sees its child die of it.
pub fn interrupt_calling_script() {
    if ENDED_BY_CTRL_C.load(Ordering::Relaxed) && getpgrp() != getpid() {
        killpg(getpgrp(), Signal::SIGINT).ok();
    }
}

impl Session {
    /// Runs a command on `stdio`, passing this process's signals on. Call it from the only thread.
    pub fn attend(&self, invocation: Invocation, mut stdio: Stdio, notify: &mut dyn FnMut(&Notice)) -> Result<Outcome> {
        self.notices.iter().for_each(&mut *notify);
        let passed: SigSet = TO_GROUP.into_iter().chain(TO_PROCESS).chain(ABOUT_TERMINAL).collect();
        let before = passed.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let signals = SignalFd::with_flags(&passed, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        let guest_ends = stdio.take_guest_ends();
        self.start(invocation, stdio.streams, &guest_ends.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
        drop(guest_ends);
        stdio.begin()?;
        let (mut wants_suspending, mut was_interrupted) = (false, stdio.is_interactive());
        let outcome = loop {
            let mut fds = [self.keeper.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut fds, PollTimeout::NONE) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            let [has_reply, has_signal] = fds.map(|fd| fd.any().unwrap_or(true));
            if has_signal && let Some(info) = signals.read_signal()?.filter(is_meant) {
                let signal = Signal::try_from(info.ssi_signo as i32)?;
                wants_suspending |= signal == Signal::SIGTSTP;
                was_interrupted |= signal == Signal::SIGINT && info.ssi_code == libc::SI_KERNEL;
                self.pass_on(signal, &mut stdio);
            }
            match has_reply.then(|| self.next()).transpose()? {
                Some(Reply::Finished(outcome)) => break *outcome,
                Some(Reply::Notice(notice)) => stdio.with_usual_terminal(|| notify(&notice)),
                // Only a user at a terminal could wake this process again.
                Some(Reply::Suspended) if std::mem::take(&mut wants_suspending) || stdio.is_interactive() => {
                    stdio.with_usual_terminal(suspend)?;
                    self.pass_on(Signal::SIGCONT, &mut stdio);
                }
                _ => {}
            }
        };
        ENDED_BY_CTRL_C.store(was_interrupted && outcome.status == 128 + Signal::SIGINT as u8, Ordering::Relaxed);
        while signals.read_signal()?.is_some() {}
        // From here a signal ends this process, should a reader of its output never come back.
        stdio.finish(|| before.thread_set_mask().unwrap_or_default());
        Ok(outcome)
    }

    fn pass_on(&self, signal: Signal, stdio: &mut Stdio) {
        if ABOUT_TERMINAL.contains(&signal)
            && let Some(size) = stdio.resume_terminal()
        {
            self.keeper.send(&Request::Resize(size)).ok();
        }
        if signal != Signal::SIGWINCH {
            self.signal(signal as i32, !TO_PROCESS.contains(&signal));
        }
    }
}

/// A command under `nohup` ignores a hangup, and a script's background job ignores the terminal's keys.
fn is_meant(info: &siginfo) -> bool {
    let is_ambient = info.ssi_code == libc::SI_KERNEL || info.ssi_signo == Signal::SIGHUP as u32;
    !(is_ambient && Signal::try_from(info.ssi_signo as i32).is_ok_and(sys::is_ignored))
}

/// Stops as Ctrl-Z would have, and returns when continued.
fn suspend() -> nix::Result<()> {
    let stop = SigSet::from(Signal::SIGTSTP);
    raise(Signal::SIGTSTP).and_then(|()| stop.thread_unblock()).and_then(|()| stop.thread_block())
}
