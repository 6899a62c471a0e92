//! `sandbox stop`.

use anyhow::Result;

use super::report::ReportFile;
use super::summary::Summary;
use crate::audit::Report;
use crate::checkout::Checkout;
use crate::cli::{Context, Exit};
use crate::run::{Ending, Outcome, Session, live};

/// End a long-lived sandbox, keeping its changes in the draft
#[derive(clap::Args)]
pub struct Args {
    /// The sandbox; `sandbox ps` lists them
    #[arg(required_unless_present = "spares")]
    name: Option<String>,
    /// End the sandboxes that were booted ahead of time
    #[arg(long)]
    spares: bool,
    #[command(flatten)]
    summary: Summary,
    #[command(flatten)]
    report: ReportFile,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if self.spares {
            live::stop_spares(&context.dirs, 0).into_iter().for_each(Session::wait_until_gone);
        }
        let Some(name) = &self.name else { return Ok(Exit::OK) };
        self.report.around(context, |report| {
            let session = Session::of_any_job(&context.dirs, name)?;
            let checkout = Checkout::find(&session.describe()?.checkout.unwrap_or_default(), &context.dirs)?;
            // Being stopped is how such a sandbox is meant to end.
            let mut outcome = Outcome { status: 0, ending: Ending::Exited, ..session.stop()? };
            // The first of its commands would seem to have ended with that status.
            *report = outcome.report.take().map(|report| Report { command: Vec::new(), ..report });
            self.summary.conclude(&outcome, context, &checkout)
        })
    }
}
