//! Deciding what `apply` lets into the checkout, and what it holds back.

use std::collections::HashSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::resolve::{Resolution, resolve};
use super::{Hold, Item, Pending, Scope};
use crate::draft::{Cause, Change, ChangedPath, Changes, Draft, Ended, Session, Store};
use crate::tree::{Kind, RelPath};

#[derive(Clone, Debug, Default)]
pub struct ApplyOptions {
    pub scope: Scope,
    /// The user has looked at the guarded files and outward links in scope, and wants them.
    pub accept: bool,
    pub conflicts: Resolution,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub path: RelPath,
    pub why: Hold,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Applied {
    pub applied: Vec<ChangedPath>,
    /// What stays in the draft, conflicts included.
    pub held: Vec<Held>,
    /// Merged files that now hold conflict markers.
    pub marked: Vec<RelPath>,
    /// How many ignored files stay in the draft.
    pub ignored: usize,
    /// Ignored output that was set aside, because the host's changed.
    pub dropped: Vec<RelPath>,
    /// Where `--overwrite` took the draft's changes, and left an older version set aside.
    pub passed_over: Vec<RelPath>,
}

pub fn apply(draft: &Draft, options: &ApplyOptions) -> Result<Applied> {
    let mut session = draft.lock()?;
    let mut pending = Pending::find(&mut session, &options.scope)?;
    pending.require_each(&options.scope)?;
    let (mut marked, mut ended) = (Vec::new(), None);
    if options.conflicts != Resolution::Keep && !pending.conflicts.is_empty() {
        ended = Some(Ended::copy(&pending.conflicts, &pending.reworked, &session)?);
        marked = resolve(&mut session, &pending, options.conflicts)?;
        pending = Pending::find(&mut session, &options.scope)?;
    }
    pending.waive(options.accept, options.conflicts == Resolution::Overwrite);
    let changes = feasible(&mut pending.items, session.host())?;
    let released: Vec<&Change> = changes.iter().map(|&index| &pending.items[index].change).collect();
    session.release(&released, ended)?;
    if options.scope.ignored {
        session.drop_idle_units()?;
    }
    let applied = released.iter().filter(|change| !change.implied);
    let applied = applied.map(|change| ChangedPath { path: change.path.clone(), kind: change.kind() }).collect();
    let ignored = pending.ignored.iter().map(|tree| tree.files).sum();
    let mut held = pending.held();
    for Held { path, why } in held.iter_mut().filter(|held| held.why == Hold::Conflict(Cause::Edited)) {
        if let Some(former) = former_folder(path, &session)? {
            *why = Hold::Homeless(former);
        }
    }
    let is_asked_for =
        |path: &RelPath| options.conflicts == Resolution::Overwrite && options.scope.paths.contains(path);
    let passed_over = pending.shelved.into_iter().filter(is_asked_for).collect();
    Ok(Applied { applied, held, marked, ignored, dropped: pending.dropped, passed_over })
}

/// The file or link that stands where `path` needs a folder.
fn former_folder(path: &RelPath, session: &Session) -> Result<Option<RelPath>> {
    for folder in path.parent().unwrap_or_default().lineage() {
        if session.view(&folder)?.is_some_and(|(_, found)| found.kind != Kind::Dir) {
            return Ok(Some(folder));
        }
    }
    Ok(None)
}

/// For `--write apply`: one run's own changes, with the same files held back.
pub fn apply_run(draft: &Draft, changes: &Changes) -> Result<Applied> {
    let mut paths: Vec<RelPath> = changes.all_paths(draft)?.into_iter().map(|changed| changed.path).collect();
    paths.extend(changes.conflicts.iter().cloned());
    if paths.is_empty() {
        return Ok(Applied::default());
    }
    apply(draft, &ApplyOptions { scope: Scope { paths, ignored: false, exact: true }, ..ApplyOptions::default() })
}

impl Pending {
    /// Lifts the holds that the user has answered.
    pub(super) fn waive(&mut self, accept: bool, overwrite: bool) {
        for Item { change, hold } in &mut self.items {
            if accept && hold.as_ref().is_some_and(Hold::is_risk) {
                *hold = change.over_unseen.then_some(Hold::Unseen);
            }
            hold.take_if(|hold| overwrite && *hold == Hold::Unseen);
        }
    }

    pub fn held(&self) -> Vec<Held> {
        let items =
            self.listed().filter_map(|item| Some(Held { path: item.change.path.clone(), why: item.hold.clone()? }));
        let conflicts = self
            .conflicts
            .iter()
            .map(|conflict| Held { path: conflict.path.clone(), why: Hold::Conflict(conflict.cause) });
        let mut held: Vec<Held> = items.chain(conflicts).collect();
        held.sort_by(|a, b| a.path.cmp(&b.path));
        held.dedup();
        held
    }
}

/// The indexes of the items that can come out, given those that cannot. Marks the rest as blocked.
fn feasible(items: &mut [Item], host: &Store) -> Result<Vec<usize>> {
    let is_dir = |side: Option<crate::tree::Stamp>| side.is_some_and(|stamp| stamp.kind == Kind::Dir);
    // From the bottom up: a folder goes only if all in it does.
    let (mut going, mut idle) = (HashSet::new(), HashSet::new());
    for (index, Item { change, hold }) in items.iter_mut().enumerate().rev().filter(|(_, item)| item.hold.is_none()) {
        let was_dir = if change.over_unseen { host.is_dir(&change.path)? } else { is_dir(change.old) };
        if was_dir && !is_dir(change.new) && !host.list(&change.path)?.iter().all(|(entry, _)| going.contains(entry)) {
            *hold = change.new.map(|_| Hold::Blocked);
            idle.insert(index);
        } else if change.new.is_none() {
            going.insert(change.path.clone());
        }
    }
    // From the top down: nothing happens beneath a replacement that does not.
    let mut stopped: Option<RelPath> = None;
    for Item { change, hold } in items.iter_mut() {
        if stopped.as_ref().is_some_and(|top| change.path.is_within(top)) {
            hold.get_or_insert(Hold::Blocked);
        } else if hold.is_some() && change.new.is_some() && is_dir(change.old) != is_dir(change.new) {
            stopped = Some(change.path.clone());
        }
    }
    // From the bottom up again: a new folder comes only with something in it.
    let (mut filled, mut chosen) = (HashSet::new(), Vec::new());
    for (index, Item { change, hold }) in items.iter().enumerate().rev() {
        let is_bare = change.implied && change.new.is_some() && !filled.contains(&change.path);
        if hold.is_none() && !idle.contains(&index) && !is_bare {
            filled.extend(change.path.parent());
            chosen.push(index);
        }
    }
    chosen.reverse();
    Ok(chosen)
}
