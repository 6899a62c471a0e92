//! `sandbox start`.

use std::time::Duration;

use anyhow::Result;

use super::prepare::prepare;
use crate::cli::settings::Flags;
use crate::cli::{Context, Exit, say};
use crate::policy::units::parse_duration;
use crate::run::{Grant, Session, Tenure};

/// Start a sandbox that lives on, for `sandbox exec`
///
/// Processes and temporary files last from one command to the next. --timeout applies to each command.
#[derive(clap::Args)]
pub struct Args {
    /// What to call it in `exec`, `cp` and `stop`
    name: String,
    /// End the sandbox after this long without a command; 0 or none keeps it until `stop`
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration_or_none, alias = "idle")]
    idle_timeout: Duration,
    /// Print nothing on success
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    flags: Flags,
}

fn duration_or_none(text: &str) -> Result<Duration> {
    if text.eq_ignore_ascii_case("none") { Ok(Duration::ZERO) } else { parse_duration(text) }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (plan, secrets) = prepare(&self.flags, context, &context.checkout()?)?;
        let tenure = Tenure::Named {
            name: self.name.clone(),
            idle: Some(self.idle_timeout).filter(|idle| !idle.is_zero()),
            tied: false,
        };
        let session = Session::open(&plan, Grant { tenure, secrets })?;
        if !self.quiet {
            session.notices.iter().for_each(say);
            say(format!("started {0}: sandbox exec {0} -- CMD | stop {0}", self.name));
        }
        Ok(Exit::OK)
    }
}
