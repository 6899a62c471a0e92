//! What the pods are told, and what each answers.
//!
//! The answer is the pod's termination message. Unlike a log it is not rotated, comes with the pod's
//! status, and has no byte of the guest's output in it. It holds 4 KiB, which is why a share is small.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::batch::repo::Source;
use crate::batch::{Recipe, Row};
use crate::error::hinted;

const VERSION: u32 = 1;
const LARGEST_SHARE: usize = 8;
/// Eight of these, and the frame around them, fit in a termination message.
const LONGEST_ROW: usize = 500;

#[derive(Serialize, Deserialize)]
pub struct Order {
    version: u32,
    flags: Vec<String>,
    command: Vec<String>,
    /// How many repositories a pod takes.
    share: usize,
    repos: Vec<String>,
}

#[derive(Deserialize)]
struct Verdict {
    version: u32,
    rows: Vec<Row>,
}

impl Order {
    /// With enough shares for `pods` to run at once.
    pub fn new(recipe: &Recipe, sources: &[Source], pods: usize) -> Result<Self> {
        if let Some(local) = sources.iter().find(|source| source.local_path().is_some()) {
            anyhow::bail!(hinted(format!("a pod cannot reach {local} on this machine"), "list URLs only"));
        }
        let command: Option<_> = recipe.command.iter().map(|word| word.to_str().map(String::from)).collect();
        Ok(Self {
            version: VERSION,
            flags: recipe.flags.clone(),
            command: command.context("a command for Kubernetes must be UTF-8")?,
            share: (sources.len() / pods).clamp(1, LARGEST_SHARE),
            repos: sources.iter().map(Source::argument).collect(),
        })
    }

    pub fn read(bytes: &[u8]) -> Result<Self> {
        let order: Value = serde_json::from_slice(bytes)?;
        let other = format!("the order has version {}, and this image's sandbox reads {VERSION}", order["version"]);
        ensure!(order["version"] == VERSION, hinted(other, "build the image from the sandbox that submits the Job"));
        Ok(serde_json::from_value(order)?)
    }

    pub fn recipe(&self) -> Recipe {
        Recipe { flags: self.flags.clone(), command: self.command.iter().map(Into::into).collect() }
    }

    pub fn repos_of(&self, index: usize) -> &[String] {
        &self.repos[self.range(index)]
    }

    pub(super) fn shares(&self) -> usize {
        self.repos.len().div_ceil(self.share)
    }

    pub(super) fn range(&self, index: usize) -> Range<usize> {
        let start = |index: usize| index.saturating_mul(self.share).min(self.repos.len());
        start(index)..start(index.saturating_add(1))
    }
}

/// A share's rows as a termination message, less what the submitter knows or cannot use.
pub fn verdict(rows: &[Row]) -> String {
    json!({ "version": VERSION, "rows": rows.iter().map(shortened).collect::<Vec<_>>() }).to_string()
}

pub(super) fn read_verdict(message: &str) -> Option<Vec<Row>> {
    serde_json::from_str::<Verdict>(message).ok().filter(|verdict| verdict.version == VERSION).map(|all| all.rows)
}

fn shortened(row: &Row) -> Value {
    let mut row = Row { repo: String::new(), base: None, patch: None, log: None, report: None, ..row.clone() };
    loop {
        let mut value = json!(row);
        value.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
        let excess = value.to_string().len().saturating_sub(LONGEST_ROW);
        match &mut row.reason {
            _ if excess == 0 => return value,
            _ if row.refused.len() > 2 => drop(row.refused.pop()),
            Some(reason) if reason.len() > 60 => drop(reason.pop()),
            _ if !row.refused.is_empty() => drop(row.refused.pop()),
            _ if row.branch.is_some() => row.branch = None,
            _ => row = Row { status: row.status, exit_code: row.exit_code, ..Row::default() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Status;

    #[test]
    fn the_wordiest_share_fits_in_a_termination_message() {
        let row = Row {
            commit: Some("c".repeat(64)),
            pull_request: Some("https://forge.test/".repeat(5)),
            refused: vec!["h".repeat(250); 10],
            ..Row::pending("r".repeat(300)).failed("é\"\u{1}".repeat(400))
        };
        let message = verdict(&vec![row.clone(); LARGEST_SHARE]);
        assert!(message.len() <= 4096, "{}", message.len());
        let read = read_verdict(&message).unwrap();
        assert_eq!((read.len(), read[7].status, &read[7].pull_request), (8, Status::Failed, &row.pull_request));
    }
}
