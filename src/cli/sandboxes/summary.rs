//! What is said on stderr when a command has ended, and what is done with its changes.

use anyhow::Result;

use crate::checkout::Checkout;
use crate::cli::draft::report_applied;
use crate::cli::{Context, Exit, say};
use crate::policy::WriteMode;
use crate::run::{LetOut, Notice, Outcome, Settled};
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
        outcome.remarks().iter().filter(|_| !self.quiet).for_each(say);
        match outcome.settle(&context.dirs, checkout, self.apply_on_failure)? {
            Settled::HeldForFailure if !self.quiet => {
                let files = count(outcome.changes.total, "file");
                say(format!("{files} changed, held because the command failed: sandbox diff | apply | discard"));
            }
            Settled::OnlyCommits(commits) if !self.quiet => say_held(commits),
            Settled::LetOut(out) => self.say_let_out(&out, outcome.write, context)?,
            Settled::HeldForFailure | Settled::OnlyCommits(_) | Settled::Left => {}
        }
        Ok(Exit(outcome.status))
    }

    /// Files that are held back are named, and do not change the command's status.
    fn say_let_out(
        &self,
        LetOut { draft, files, commits }: &LetOut,
        write: WriteMode,
        context: &Context,
    ) -> Result<()> {
        if !files.held.is_empty() || !self.quiet && write == WriteMode::Apply {
            report_applied(files, draft, context)?;
        }
        if !self.quiet && commits.guest_commits > 0 {
            match &commits.branch {
                Some(branch) => {
                    say(format!("added {} to {}", count(commits.guest_commits, "commit"), GuestText::new(branch)))
                }
                None => say_held(commits.guest_commits),
            }
        }
        Ok(())
    }
}

fn say_held(commits: usize) {
    say(format!("{} held: sandbox apply --branch NAME", count(commits, "commit")));
}
