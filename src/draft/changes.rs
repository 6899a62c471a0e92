//! What one run changed, in a form that can be sent and logged.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Draft, Reconciled, Survey, children, now, read_json, write_json};
use crate::tree::{RelPath, Stamp};

const MOST_LISTED: usize = 1000;

/// How long a list that was too long to send is kept for `--write apply`.
const LIST_LIFETIME: i64 = 3600 * 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    /// By another kind of entry: a file by a folder, a folder by a link.
    Replaced,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedPath {
    pub path: RelPath,
    pub kind: ChangeKind,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    /// The first thousand paths that git does not ignore.
    pub paths: Vec<ChangedPath>,
    /// How many such paths there are.
    pub total: usize,
    /// How many ignored files were written or deleted.
    pub ignored: usize,
    /// Whether git has stored something, as for a commit.
    pub has_objects: bool,
    /// Paths where a version was set aside.
    pub conflicts: Vec<RelPath>,
    /// Ignored output that was set aside, because the host's changed meanwhile.
    pub dropped_units: Vec<RelPath>,
    /// The name, in the draft, of the whole list when `paths` is cut short.
    list: Option<String>,
}

impl ChangeKind {
    /// As `git status --short` has it.
    pub fn letter(self) -> char {
        match self {
            Self::Added => 'A',
            Self::Modified => 'M',
            Self::Deleted => 'D',
            Self::Replaced => 'T',
        }
    }
}

impl Survey {
    pub fn ignored_files(&self) -> usize {
        let loose = self.changes.iter().filter(|change| change.ignored && !change.implied).count();
        loose + self.ignored_trees.iter().map(|tree| tree.files).sum::<usize>()
    }
}

impl Changes {
    pub(super) fn of(survey: &Survey, draft: &Draft) -> Result<Self> {
        let listed = survey.changes.iter().filter(|change| !change.ignored && !change.implied);
        let mut paths: Vec<_> =
            listed.map(|change| ChangedPath { path: change.path.clone(), kind: change.kind() }).collect();
        let (total, mut list) = (paths.len(), None);
        if total > MOST_LISTED {
            let lists = draft.dir.join("lists");
            for old in children(&lists)?
                .iter()
                .filter(|old| Stamp::of(old).is_some_and(|old| old.mtime < now() - LIST_LIFETIME))
            {
                std::fs::remove_file(old).ok();
            }
            write_json(&lists.join(list.insert(crate::state::random_hex(8)?)), &paths)?;
            paths.truncate(MOST_LISTED);
        }
        Ok(Self { paths, total, ignored: survey.ignored_files(), list, ..Self::default() })
    }

    pub(super) fn with(mut self, outcome: Reconciled) -> Self {
        Reconciled { conflicts: self.conflicts, dropped_units: self.dropped_units, .. } = outcome.each_once();
        self.conflicts.truncate(MOST_LISTED);
        self.dropped_units.truncate(MOST_LISTED);
        self
    }

    /// Counts a change that never went through the draft, and lists it while there is room.
    pub fn add(&mut self, changed: ChangedPath) {
        self.total += 1;
        self.paths.extend((self.total <= MOST_LISTED).then_some(changed));
    }

    /// `paths`, in full.
    pub fn all_paths(&self, draft: &Draft) -> Result<Vec<ChangedPath>> {
        match &self.list {
            Some(name) => read_json(&draft.dir.join("lists").join(name))?.context("the run's list of changes is gone"),
            None => Ok(self.paths.clone()),
        }
    }
}
