//! What waits in the draft, narrowed to what the user asked about, with the reasons to hold any of it back.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Result, bail};

use super::Guard;
use crate::draft::{Cause, Change, Conflict, IgnoredTree, Session, database_of};
use crate::error::hinted;
use crate::tree::{Kind, RelPath};

/// Which changes a verb is about. The default is all that git does not ignore.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Files and folders; none stands for all. Naming an ignored one asks for it.
    pub paths: Vec<RelPath>,
    /// Whether ignored files count too.
    pub ignored: bool,
    /// Whether a folder among `paths` stands for itself alone, and a path may match nothing.
    pub exact: bool,
}

/// Why a change stays in the draft.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// A host tool would run it, for the reason given.
    Guarded(String),
    LinkOut,
    /// It would replace something that the guest never saw.
    Unseen,
    Special,
    /// It would replace a folder that cannot be emptied, or lies beneath a change that is held.
    Blocked,
    /// It belongs to another repository than the one that gets the commit.
    Submodule,
    /// The commit would hold edits of the user's own, which `diff` does not show.
    Uncommitted,
    Conflict(Cause),
    /// A conflict beneath this path, which is no longer a folder.
    Homeless(RelPath),
}

impl Hold {
    /// Whether the user's word is all that it takes.
    pub fn is_risk(&self) -> bool {
        matches!(self, Self::Guarded(_) | Self::LinkOut | Self::Uncommitted)
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Unseen | Self::Conflict(_) | Self::Homeless(_))
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Guarded(why) => why,
            Self::Homeless(former) => return write!(f, "{former} is no longer a folder"),
            Self::LinkOut => "the link leads out of the working tree",
            Self::Unseen => "you have a file there that the sandbox never saw",
            Self::Special => "pipes, sockets and devices never come out",
            Self::Blocked => "something that stays is in its way",
            Self::Submodule => "it is inside another repository",
            Self::Uncommitted => "your own uncommitted edits to it would go along",
            Self::Conflict(Cause::Superseded) => "it gave way to what the checkout has",
            Self::Conflict(Cause::Edited) => "you changed it too",
            Self::Conflict(Cause::OtherRun) => "two runs changed it at once",
            Self::Conflict(Cause::TooDeep) => "its path is too long or too deep to come out",
            Self::Conflict(Cause::Interrupted) => "your earlier version, from an interrupted apply",
        })
    }
}

#[derive(Debug)]
pub struct Item {
    pub change: Change,
    pub hold: Option<Hold>,
}

#[derive(Debug, Default)]
pub struct Pending {
    /// In a survey's order, with the folders that the changes need.
    pub items: Vec<Item>,
    pub conflicts: Vec<Conflict>,
    /// Those of their paths where the draft has later work.
    pub reworked: HashSet<RelPath>,
    /// Ignored output that was not asked for.
    pub ignored: Vec<IgnoredTree>,
    pub git_folders: Vec<RelPath>,
    /// Superseded versions. One counts among the conflicts only when it is named, and the draft has nothing newer there.
    pub shelved: Vec<RelPath>,
    /// Those that have only just been set aside.
    pub dropped: Vec<RelPath>,
}

/// A [`Scope`], ready for many questions.
struct Picker<'a> {
    scope: &'a Scope,
    named: HashSet<&'a RelPath>,
    named_ignored: Vec<&'a RelPath>,
}

impl<'a> Picker<'a> {
    fn new(scope: &'a Scope, session: &mut Session) -> Result<Self> {
        let mut named_ignored = Vec::new();
        for path in scope.paths.iter().filter(|_| !scope.exact) {
            let is_dir = session.tree().is_dir(path)? || session.host().is_dir(path)?;
            named_ignored.extend(session.classifier().is_ignored(path, is_dir)?.then_some(path));
        }
        Ok(Self { scope, named: scope.paths.iter().collect(), named_ignored })
    }

    fn names(&self, path: &RelPath) -> bool {
        if self.scope.exact {
            return self.named.contains(path);
        }
        self.named.is_empty() || path.lineage().chain([RelPath::root()]).any(|step| self.named.contains(&step))
    }

    fn picks(&self, path: &RelPath, ignored: bool) -> bool {
        self.names(path) && (!ignored || self.scope.ignored || self.named_ignored.iter().any(|top| path.is_within(top)))
    }

    fn opens(&self, folder: &RelPath) -> bool {
        self.picks(folder, true) || self.named_ignored.iter().any(|path| path.is_within(folder))
    }

    /// What is asked for, and what cannot come out apart from it.
    fn select(&self, changes: &[Change]) -> Vec<bool> {
        let is_picked = |change: &&Change| !change.implied && self.picks(&change.path, change.ignored);
        let database = |path: &RelPath| database_of(path).unwrap_or_else(|| path.clone());
        let databases: HashSet<RelPath> =
            changes.iter().filter(is_picked).map(|change| database(&change.path)).collect();
        let folders = RelPath::with_folders(changes.iter().filter(is_picked).map(|change| &change.path));
        let mut displaced: Option<&RelPath> = None;
        let mut selected = Vec::new();
        for change in changes {
            let [was_dir, is_dir] =
                [change.old, change.new].map(|side| side.is_some_and(|stamp| stamp.kind == Kind::Dir));
            let is_needed = !was_dir && is_dir || was_dir && change.new.is_none();
            let is_in = is_picked(&change)
                || displaced.is_some_and(|top| change.path.is_within(top))
                || if was_dir || is_dir {
                    is_needed && folders.contains(&change.path)
                } else {
                    databases.contains(&database(&change.path))
                };
            if is_in && was_dir && !is_dir && change.new.is_some() {
                displaced = Some(&change.path);
            }
            selected.push(is_in);
        }
        selected
    }
}

impl Pending {
    /// Reconciles the draft and lists it.
    pub fn find(session: &mut Session, scope: &Scope) -> Result<Self> {
        Self::guarded_by(session, scope, |guard| guard)
    }

    pub(super) fn guarded_by(session: &mut Session, scope: &Scope, adapt: fn(Guard) -> Guard) -> Result<Self> {
        let everywhere = [RelPath::root()];
        session.want_ignored(if scope.ignored && scope.paths.is_empty() { &everywhere } else { &scope.paths });
        let dropped = session.bring_up_to_date()?.dropped_units;
        let picker = Picker::new(scope, session)?;
        let survey = session.survey(&|folder| picker.opens(folder))?;
        let (mut ignored, mut git_folders, mut conflicts) =
            (survey.ignored_trees, survey.git_folders, session.conflicts()?);
        let mut items = Vec::new();
        for (is_selected, change) in picker.select(&survey.changes).into_iter().zip(survey.changes) {
            if is_selected {
                items.push(Item { change, hold: None });
            } else if change.ignored && !change.implied {
                ignored.push(IgnoredTree { path: change.path, files: 1 });
            }
        }
        ignored.retain(|tree| tree.files > 0 && picker.names(&tree.path));
        git_folders.retain(|path| picker.names(path));
        conflicts.retain(|conflict| picker.names(&conflict.path));
        let changed = RelPath::with_folders(
            items.iter().map(|item| &item.change).filter(|change| !change.implied).map(|change| &change.path),
        );
        let is_shelved = |Conflict { path, cause, .. }: &mut Conflict| {
            *cause == Cause::Superseded && (scope.exact || !picker.named.contains(path) || changed.contains(path))
        };
        let mut shelved: Vec<RelPath> = conflicts.extract_if(.., is_shelved).map(|conflict| conflict.path).collect();
        shelved.sort();
        shelved.dedup();
        if !items.is_empty() {
            let guard = adapt(Guard::new(session.draft().checkout())?);
            for item in &mut items {
                item.hold = hold(&item.change, &guard, session)?;
            }
        }
        let reworked =
            conflicts.iter().map(|conflict| conflict.path.clone()).filter(|path| changed.contains(path)).collect();
        Ok(Self { items, conflicts, reworked, ignored, git_folders, shelved, dropped })
    }

    /// A mistyped path must not pass for a success.
    pub fn require_each(&self, scope: &Scope) -> Result<()> {
        if scope.exact || scope.paths.is_empty() {
            return Ok(());
        }
        let found =
            self.items.iter().map(|item| &item.change.path).chain(self.conflicts.iter().map(|conflict| &conflict.path));
        let found = RelPath::with_folders(found.chain(self.ignored.iter().map(|tree| &tree.path)));
        match scope.paths.iter().find(|path| !path.is_root() && !found.contains(path)) {
            Some(path) => {
                bail!(hinted(format!("the draft has no change at {path}"), "`sandbox status` lists what it has"))
            }
            None => Ok(()),
        }
    }

    /// The items that a person is shown: not the folders that only come or go with their files.
    pub fn listed(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| !item.change.implied)
    }
}

fn hold(change: &Change, guard: &Guard, session: &Session) -> Result<Option<Hold>> {
    let (path, kind) = (&change.path, change.new.map(|new| new.kind));
    let is_link = kind == Some(Kind::Link);
    let reason = if is_link { guard.reason_for_link(path) } else { guard.reason(path) };
    Ok(match reason {
        _ if kind == Some(Kind::Special) || change.old.is_some_and(|old| old.kind == Kind::Special) => {
            Some(Hold::Special)
        }
        Some(why) if !change.implied => Some(Hold::Guarded(why.into())),
        _ if is_link && guard.leads_out(path, &session.tree().read_link(path)?) => Some(Hold::LinkOut),
        _ => change.over_unseen.then_some(Hold::Unseen),
    })
}
