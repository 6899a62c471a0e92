//! `sandbox exec`.

use std::env;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;

use super::summary::Summary;
use crate::checkout::Checkout;
use crate::cli::{Context, Exit};
use crate::policy::units::parse_duration;
use crate::run::{Invocation, Session, Stdio};

/// Run a command in a sandbox that `sandbox start` has started
///
/// It runs in the current folder if that is in the sandbox's checkout, and else at the checkout's top.
#[derive(clap::Args)]
pub struct Args {
    /// The sandbox; `sandbox ps` lists them
    name: String,
    /// End the command after this long, with exit status 124
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    summary: Summary,
    /// The command and its arguments; without one, your shell
    #[arg(value_name = "CMD", trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let session = Session::attach(&context.dirs, &self.name)?;
        let sandbox = session.describe()?;
        let root = sandbox.checkout.unwrap_or_default();
        let argv = if self.command.is_empty() { sandbox.default_argv } else { self.command };
        let mut invocation =
            Invocation::new(argv, if context.cwd.starts_with(&root) { &context.cwd } else { &root }.clone());
        invocation.timeout = self.timeout;
        // This terminal may not be the one that the sandbox was started from.
        invocation.env.extend(env::var_os("TERM").map(|term| ("TERM".into(), term)));
        let outcome = session.attend(invocation, Stdio::inherit()?, &mut |notice| self.summary.notify(notice))?;
        self.summary.conclude(&outcome, context, &Checkout::find(&root, &context.dirs)?)
    }
}
