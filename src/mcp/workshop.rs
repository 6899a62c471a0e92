//! The server's sandbox: started once, and again with the same policy if it dies.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;

use super::capture::Capture;
use super::job::Job;
use crate::checkout::Checkout;
use crate::egress::{self, Secrets};
use crate::guest::files::from_home;
use crate::policy::Hit;
use crate::policy::units::show_duration;
use crate::run::{Ending, Grant, Invocation, Outcome, Plan, Session, Settled, Tenure};
use crate::state;
use crate::text::count;

const RESTARTED: &str = "The sandbox had ended, so a new one was started. Changes to the project are kept; \
    running processes and files elsewhere, as in /tmp, are gone.";
const MOST_HELD_NAMED: usize = 20;

pub struct Workshop {
    pub(super) plan: Plan,
    pub(super) checkout: Checkout,
    name: String,
    /// Made once, because learning the umask changes it for a moment.
    template: Invocation,
    apply_on_failure: bool,
    /// The sandbox lives as long as this session.
    owner: Mutex<Session>,
    /// For the next answer.
    news: Mutex<Vec<String>>,
}

/// A command for [`Workshop::start`].
#[derive(Default)]
pub(super) struct Order {
    pub argv: Vec<OsString>,
    /// From the server's working folder.
    pub cwd: Option<PathBuf>,
    pub timeout: Option<Duration>,
    pub input: Option<Vec<u8>>,
    pub output: Capture,
}

impl Workshop {
    pub fn open(plan: Plan, secrets: Secrets, checkout: Checkout, cwd: &Path, apply_on_failure: bool) -> Result<Self> {
        let name = format!("mcp-{}", state::random_hex(4)?);
        let owner = claim(&plan, &name, secrets)?;
        let news = Mutex::new(owner.notices.iter().map(ToString::to_string).collect());
        let template = Invocation::new(Vec::new(), cwd.into());
        Ok(Self { plan, checkout, name, template, apply_on_failure, owner: Mutex::new(owner), news })
    }

    /// Ends the sandbox, if it still runs.
    pub fn close(&self) -> Option<Outcome> {
        Session::attach(&self.plan.dirs, &self.name).and_then(Session::stop).ok()
    }

    pub(super) fn cwd(&self) -> &Path {
        &self.template.cwd
    }

    pub(super) fn take_news(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.news))
    }

    pub(super) fn start(self: std::sync::Arc<Self>, order: Order) -> Result<Job> {
        let Order { argv, cwd, timeout, input, output } = order;
        let cwd = self.cwd().join(from_home(&cwd.unwrap_or_default(), &self.plan.view.home)).components().collect();
        let invocation = Invocation { argv, cwd, timeout, ..self.template.clone() };
        Job::start(self.attach()?, invocation, input, output, move |outcome| self.conclude(outcome))
    }

    fn attach(&self) -> Result<Session> {
        let attach = || Session::attach(&self.plan.dirs, &self.name);
        let mut owner = lock(&self.owner);
        attach().or_else(|_| {
            // The secrets went to the old sandbox, and this process keeps no copy.
            let network = egress::resolve(&self.plan.policy.network, &self.checkout, &self.plan.dirs)?;
            *owner = claim(&Plan { network: network.plan, ..self.plan.clone() }, &self.name, network.secrets)?;
            lock(&self.news)
                .extend([RESTARTED.into()].into_iter().chain(owner.notices.iter().map(ToString::to_string)));
            attach()
        })
    }

    /// Does with a command's changes what the user's `--write` asks for, and says what the model should know.
    fn conclude(&self, outcome: &Outcome) -> Result<Vec<String>> {
        let mut notes = Vec::from_iter(self.explain(&outcome.ending));
        notes.extend(outcome.remarks());
        match outcome.settle(&self.plan.dirs, &self.checkout, self.apply_on_failure)? {
            Settled::Left | Settled::OnlyCommits(_) => {}
            Settled::HeldForFailure => {
                let files = count(outcome.changes.total, "file");
                notes.push(format!("{files} changed, held for the user's review because the command failed"));
            }
            Settled::LetOut(out) => {
                let named = out.files.held.iter().take(MOST_HELD_NAMED);
                notes.extend(named.map(|held| format!("{} is held for the user's review: {}", held.path, held.why)));
                if let (None, commits @ 1..) = (&out.commits.branch, out.commits.guest_commits) {
                    notes.push(format!("{} held for the user's review", count(commits, "commit")));
                }
            }
        }
        Ok(notes)
    }

    fn explain(&self, ending: &Ending) -> Option<String> {
        let is_policy =
            |seconds: f64| self.plan.policy.limits.timeout.is_some_and(|most| most.as_secs_f64() <= seconds);
        match *ending {
            Ending::Limit(Hit::Timeout { seconds }) if !is_policy(seconds) => Some(format!(
                "timed out after {}; give a longer timeout_seconds, or use start_process",
                show_duration(Duration::from_secs_f64(seconds))
            )),
            Ending::Limit(ref hit) => {
                Some(format!("{hit}. Only the user can raise a limit, by restarting this server."))
            }
            _ => ending.explanation(),
        }
    }
}

fn claim(plan: &Plan, name: &str, secrets: Secrets) -> Result<Session> {
    Session::open(plan, Grant { tenure: Tenure::Named { name: name.into(), idle: None, tied: true }, secrets })
}

pub(super) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
