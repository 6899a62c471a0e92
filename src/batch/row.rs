//! One repository's result: a line of the table.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::repo::Delivery;
use crate::audit::{Ended, HostCount, Report};

/// The guest can make up any number of names. The task's report has more.
const MOST_REFUSED: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Unchanged,
    Changed,
    /// The batch was stopped before this task had ended.
    #[default]
    Pending,
    Failed,
}

/// Its text may be the guest's or the repository's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    pub repo: String,
    pub status: Status,
    /// Whether the result is that of an earlier run.
    pub earlier: bool,
    /// Of `sandbox run`.
    pub exit_code: Option<u8>,
    /// Why it failed.
    pub reason: Option<String>,
    pub files: u64,
    pub base: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub pull_request: Option<String>,
    pub patch: Option<PathBuf>,
    /// Each as `host[:port]`.
    pub refused: Vec<String>,
    /// The task's output: a file, or the command that shows it.
    pub log: Option<String>,
    pub report: Option<PathBuf>,
}

/// What `run --repo --report` writes.
#[derive(Deserialize)]
pub(super) struct TaskReport {
    #[serde(flatten)]
    report: Report,
    #[serde(default)]
    repo: Delivery,
}

impl Row {
    pub(super) fn pending(repo: String) -> Self {
        Self { repo, ..Self::default() }
    }

    pub(super) fn failed(self, reason: String) -> Self {
        Self { status: Status::Failed, reason: Some(reason), ..self }
    }

    pub(super) fn with(self, TaskReport { report, repo }: TaskReport) -> Self {
        let reason = failure(&report, &repo);
        let is_changed =
            repo.commit.is_some() || repo.patch.is_some() || repo.bundle.is_some() || !repo.held.is_empty();
        let name = |row: &HostCount| row.port.map_or(row.host.clone(), |port| format!("{}:{port}", row.host));
        let mut refused: Vec<_> = report.hosts.refused.iter().map(name).collect();
        refused.sort();
        refused.dedup();
        refused.truncate(MOST_REFUSED);
        Self {
            status: match reason {
                Some(_) => Status::Failed,
                None if is_changed || repo.discarded => Status::Changed,
                None => Status::Unchanged,
            },
            earlier: repo.earlier,
            exit_code: report.exit_code,
            reason,
            files: report.files.total,
            base: repo.base,
            branch: repo.branch,
            commit: repo.commit,
            pull_request: repo.pull_request,
            patch: repo.patch.or(repo.held_patch).or(repo.bundle),
            refused,
            ..self
        }
    }

    /// Whether it was the clone, the sandbox or the push that failed, so that another try may do better.
    pub fn may_be_transient(&self) -> bool {
        self.status == Status::Pending || self.status == Status::Failed && self.exit_code.is_none_or(|code| code == 125)
    }
}

fn failure(report: &Report, repo: &Delivery) -> Option<String> {
    let code = report.exit_code.filter(|code| *code != 0)?;
    Some(match (&report.error, report.limits_hit.first(), repo.held.first()) {
        (Some(error), ..) => format!("{:.500}", error.split_whitespace().collect::<Vec<_>>().join(" ")),
        (_, Some(hit), _) => hit.to_string(),
        _ if report.ended == Some(Ended::Denied) => "something was refused, under --fail-on-deny".into(),
        (.., Some(path)) => format!("exit {code}; {path} is held, and needs --accept"),
        _ => format!("exit {code}"),
    })
}
