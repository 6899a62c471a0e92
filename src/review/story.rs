//! What ran to make a draft, in words for a commit and a pull request.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;

use crate::audit::{self, Summary};
use crate::draft::Draft;
use crate::text::GuestText;

const MOST_RUNS: usize = 20;
const LONGEST_COMMAND: usize = 400;
const LONGEST_TITLE: usize = 72;

pub struct Story {
    /// Oldest first.
    runs: Vec<Summary>,
    /// How many earlier runs are left out.
    earlier: usize,
}

impl Story {
    /// From the audit trails of the runs since the draft was last empty.
    pub fn of(draft: &Draft) -> Result<Self> {
        let since = UNIX_EPOCH + Duration::from_nanos(draft.lock()?.first_run().unsigned_abs());
        let mut runs = audit::runs(draft.dirs(), Some(draft.checkout()))?;
        runs.retain(|run| run.path.metadata().and_then(|trail| trail.modified()).is_ok_and(|ended| ended >= since));
        let earlier = runs.len().saturating_sub(MOST_RUNS);
        Ok(Self { runs: runs[earlier..].iter().filter_map(|run| run.summary().ok()).collect(), earlier })
    }

    pub fn message(&self) -> String {
        let title = match &self.runs[..] {
            [only] => shortened(format!("Run {}", command_line(only)), LONGEST_TITLE),
            _ => "Apply changes made in a sandbox".into(),
        };
        format!("{title}\n\n{}", self.transcript())
    }

    /// Markdown. The commands are an indented code block, which nothing in them can end.
    pub fn body(&self) -> String {
        format!("These changes were made in a sandbox. What ran:\n\n{}", self.transcript())
    }

    fn transcript(&self) -> String {
        let skipped = (self.earlier > 0).then(|| format!("    # {} earlier\n", self.earlier));
        let line = |run: &Summary| {
            let ending = run.exit_code.map_or("did not end".into(), |code| format!("exit {code}"));
            format!("    $ {}  # {ending}\n", shortened(command_line(run), LONGEST_COMMAND))
        };
        skipped.into_iter().chain(self.runs.iter().map(line)).collect()
    }
}

fn command_line(run: &Summary) -> String {
    let line = shlex::try_join(run.command.iter().map(String::as_str)).unwrap_or_else(|_| run.command.join(" "));
    GuestText::new(&line).to_string()
}

fn shortened(text: String, most: usize) -> String {
    if text.chars().count() > most { format!("{text:.*}...", most - 3) } else { text }
}
