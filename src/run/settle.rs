//! Doing with a command's changes what `--write` asks for.

use std::collections::HashSet;

use anyhow::Result;

use super::{Outcome, live};
use crate::checkout::Checkout;
use crate::draft::Draft;
use crate::policy::WriteMode;
use crate::review::{self, Applied, Published};
use crate::state::Dirs;

pub enum Settled {
    /// They stay where the write mode has put them.
    Left,
    /// They would have been applied, had the command succeeded.
    HeldForFailure,
    /// No file has changed, but the draft has this many commits.
    OnlyCommits(usize),
    LetOut(Box<LetOut>),
}

pub struct LetOut {
    pub draft: Draft,
    pub files: Applied,
    /// It names a branch if that was moved up to the guest's commits.
    pub commits: Published,
}

impl Outcome {
    pub fn settle(&self, dirs: &Dirs, checkout: &Checkout, apply_on_failure: bool) -> Result<Settled> {
        match self.write {
            WriteMode::Review if self.changes.total == 0 && self.changes.has_objects => {
                let lines = review::guest_commits(&Draft::open(dirs, checkout)?.lock()?.into_snapshot()?)?;
                let commits: HashSet<_> =
                    lines.iter().flat_map(|line| &line.commits).map(|commit| &commit.id).collect();
                Ok(if commits.is_empty() { Settled::Left } else { Settled::OnlyCommits(commits.len()) })
            }
            WriteMode::Review | WriteMode::Discard => Ok(Settled::Left),
            WriteMode::Apply if self.status != 0 && !apply_on_failure => {
                Ok(if self.changes.total > 0 { Settled::HeldForFailure } else { Settled::Left })
            }
            WriteMode::Apply | WriteMode::Direct => {
                let draft = Draft::open(dirs, checkout)?;
                let files = (self.changes.total > 0).then(|| review::apply_run(&draft, &self.changes)).transpose()?;
                let commits = checkout.git.is_some().then(|| review::advance_branch(&draft)).transpose()?;
                files.is_some().then(|| live::catch_up(dirs, checkout));
                let (files, commits) = (files.unwrap_or_default(), commits.unwrap_or_default());
                Ok(Settled::LetOut(Box::new(LetOut { draft, files, commits })))
            }
        }
    }
}
