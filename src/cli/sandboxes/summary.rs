//! What is said on stderr when a command has ended, and what is done with its changes.

use anyhow::Result;

use crate::checkout::Checkout;
use crate::cli::draft::report_applied;
use crate::cli::{Context, Exit, say};
use crate::draft::Draft;
use crate::policy::WriteMode;
use crate::review::{self, Published};
use crate::run::{Notice, Outcome};
use crate::text::{GuestText, count};

#[derive(clap::Args)]
pub struct Summary {
    /// With --write apply, apply the changes of a command that failed too
    #[arg(long)]
    apply_on_failure: bool,
    /// Say nothing of refusals and held changes
    #[arg(long, short)]
    quiet: bool,
}

impl Summary {
    pub fn notify(&self, notice: &Notice) {
        if !self.quiet {
            say(notice);
        }
    }

    pub fn conclude(&self, outcome: &Outcome, context: &Context, checkout: &Checkout) -> Result<Exit> {
        outcome.ending.explanation().iter().for_each(say);
        let mut remarks = outcome.remarks();
        let lets_out = outcome.write == WriteMode::Direct
            || outcome.write == WriteMode::Apply && (outcome.status == 0 || self.apply_on_failure);
        if outcome.write == WriteMode::Apply && !lets_out && outcome.changes.total > 0 {
            let files = count(outcome.changes.total, "file");
            remarks.push(format!("{files} changed, held because the command failed: sandbox diff | apply | discard"));
        }
        remarks.iter().filter(|_| !self.quiet).for_each(say);
        if lets_out {
            self.let_out(outcome, context, &Draft::open(&context.dirs, checkout)?)?;
        }
        Ok(Exit(outcome.status))
    }

    /// Files that are held back are named, and do not change the command's status.
    fn let_out(&self, outcome: &Outcome, context: &Context, draft: &Draft) -> Result<()> {
        if outcome.changes.total > 0 {
            let applied = review::apply_run(draft, &outcome.changes)?;
            if !applied.held.is_empty() || !self.quiet && outcome.write == WriteMode::Apply {
                report_applied(&applied, draft, context)?;
            }
        }
        if draft.checkout().git.is_some() {
            match review::advance_branch(draft)? {
                _ if self.quiet => {}
                Published { branch: Some(branch), guest_commits, .. } => {
                    say(format!("added {} to {}", count(guest_commits, "commit"), GuestText::new(&branch)));
                }
                Published { guest_commits: 0, .. } => {}
                Published { guest_commits, .. } => {
                    say(format!("{} held: sandbox apply --branch NAME", count(guest_commits, "commit")))
                }
            }
        }
        Ok(())
    }
}
