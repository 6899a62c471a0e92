//! Listing how one layer differs from the layers beneath it, in time that follows the layer's size.

use std::collections::BTreeSet;

use anyhow::Result;

use super::stack::{self, is_too_deep};
use super::store::{PERMISSIONS, Store};
use super::units::is_git_name;
use super::{ChangeKind, Session};
use crate::checkout::Classifier;
use crate::tree::{Kind, RelPath, Stamp};

#[derive(Clone, Debug)]
pub struct Change {
    pub path: RelPath,
    pub old: Option<Stamp>,
    pub new: Option<Stamp>,
    pub ignored: bool,
    /// A folder that comes or goes with its entries, which are listed too.
    pub implied: bool,
    /// The host has something here that the guest never saw. `old` does not describe it.
    pub over_unseen: bool,
}

/// An ignored folder that was not looked into.
#[derive(Clone, Debug)]
pub struct IgnoredTree {
    pub path: RelPath,
    pub files: usize,
}

#[derive(Debug, Default)]
pub struct Survey {
    /// Sorted by name within each folder, and a folder before what it holds.
    pub changes: Vec<Change>,
    pub ignored_trees: Vec<IgnoredTree>,
    /// The data of nested repositories, which never comes out.
    pub git_folders: Vec<RelPath>,
}

impl Change {
    pub fn kind(&self) -> ChangeKind {
        match (self.old, self.new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            (Some(old), Some(new)) if old.kind != new.kind => ChangeKind::Replaced,
            _ => ChangeKind::Modified,
        }
    }
}

/// What becomes of a folder's entries that the top layer does not have.
#[derive(Clone, Copy, PartialEq)]
enum Rest {
    Kept,
    Deleted,
    /// A file takes the folder's place, so even its ignored entries must go.
    Displaced,
}

pub struct Surveyor<'a> {
    pub top: &'a Store,
    pub classifier: &'a mut Classifier,
    /// Paths where the lower layers hold something that the guest did not see.
    pub is_unseen: &'a dyn Fn(&RelPath, &Stamp) -> bool,
    /// Entries of `top` that are no work of the guest's.
    pub is_foreign: &'a dyn Fn(&RelPath, &Stamp) -> bool,
    /// Ignored folders to look into.
    pub opens: &'a dyn Fn(&RelPath) -> bool,
}

impl Surveyor<'_> {
    /// `below` runs from the highest layer down.
    pub fn over(mut self, below: &[&Store]) -> Result<Survey> {
        let mut survey = Survey::default();
        self.folder(&RelPath::root(), below, true, Rest::Kept, &mut survey)?;
        Ok(survey)
    }

    fn folder(
        &mut self,
        folder: &RelPath,
        below: &[&Store],
        in_top: bool,
        rest: Rest,
        survey: &mut Survey,
    ) -> Result<()> {
        let mut paths = BTreeSet::new();
        for layer in below.iter().filter(|_| rest != Rest::Kept).chain(in_top.then_some(&self.top)) {
            paths.extend(layer.list(folder)?.into_iter().map(|(path, _)| path));
        }
        paths.into_iter().filter(|path| path.as_bytes() != b".git" && !is_too_deep(path)).try_for_each(|path| {
            let entry = if in_top { self.top.stamp(&path)? } else { None };
            self.entry(path, entry, below, rest, survey)
        })
    }

    fn entry(
        &mut self,
        path: RelPath,
        entry: Option<Stamp>,
        below: &[&Store],
        rest: Rest,
        survey: &mut Survey,
    ) -> Result<()> {
        if entry.is_some_and(|entry| entry.kind != Kind::Dir && (self.is_foreign)(&path, &entry)) {
            return Ok(());
        }
        let new = entry.filter(|entry| entry.kind != Kind::Whiteout);
        let (mut old, mut below) = look_up(below, &path)?;
        let over_unseen = old.is_some_and(|old| (self.is_unseen)(&path, &old));
        if over_unseen {
            (old, below) = (None, Vec::new());
        }
        if old.is_none() && new.is_none() {
            return Ok(());
        }
        if is_git_name(path.name()) {
            survey.git_folders.extend(new.map(|_| path));
            return Ok(());
        }
        let [was_dir, is_dir] = [old, new].map(|side| side.is_some_and(|stamp| stamp.kind == Kind::Dir));
        let is_ignored = |classifier: &mut Classifier, side: Option<Stamp>| {
            side.map_or(Ok(true), |stamp| classifier.is_ignored(&path, stamp.kind == Kind::Dir))
        };
        let ignored = is_ignored(self.classifier, new)? && is_ignored(self.classifier, old)?;
        let mut change = Change { path: path.clone(), old, new, ignored, implied: false, over_unseen };
        if !was_dir && !is_dir {
            if !below.first().map_or(Ok(false), |layer| self.top.same(&path, layer, &path))? {
                survey.changes.push(change);
            }
            return Ok(());
        }
        if ignored && rest != Rest::Displaced && !(self.opens)(&path) {
            let mut files = usize::from(!is_dir);
            stack::walk(self.top, &path, &mut |_, kind| {
                files += usize::from(kind != Kind::Dir);
                Ok(true)
            })?;
            survey.ignored_trees.push(IgnoredTree { path, files });
            return Ok(());
        }
        let mode = |side: Option<Stamp>| side.map(|stamp| (stamp.kind, stamp.mode & PERMISSIONS));
        if mode(old) != mode(new) {
            let holder = if is_dir { Some(self.top) } else { below.first().copied() };
            let is_filled = holder.map_or(Ok(false), |layer| layer.list(&path).map(|entries| !entries.is_empty()))?;
            change.implied = (old.is_none() || new.is_none()) && is_filled;
            survey.changes.push(change);
        }
        let rest = match rest {
            _ if !was_dir => Rest::Kept,
            _ if !is_dir && new.is_some() => Rest::Displaced,
            Rest::Kept if !is_dir || self.top.is_opaque(&path)? => Rest::Deleted,
            rest => rest,
        };
        let first = survey.changes.len();
        self.folder(&path, if was_dir { &below } else { &[] }, is_dir, rest, survey)?;
        survey.changes[first..].iter_mut().for_each(|change| change.over_unseen |= over_unseen);
        Ok(())
    }
}

/// What a stack of layers shows at `path`, and the layers that take part in it.
fn look_up<'a>(layers: &[&'a Store], path: &RelPath) -> Result<(Option<Stamp>, Vec<&'a Store>)> {
    let (mut shown, mut parts) = (None, Vec::new());
    for (index, layer) in layers.iter().enumerate() {
        let Some(stamp) = layer.stamp(path)? else { continue };
        if stamp.kind == Kind::Whiteout || shown.is_some() && stamp.kind != Kind::Dir {
            break;
        }
        shown.get_or_insert(stamp);
        parts.push(*layer);
        if stamp.kind != Kind::Dir || index + 1 < layers.len() && layer.is_opaque(path)? {
            break;
        }
    }
    Ok((shown, parts))
}

impl Session {
    /// How the reconciled draft differs from the checkout. `opens` picks ignored folders to look into.
    pub fn survey(&mut self, opens: &dyn Fn(&RelPath) -> bool) -> Result<Survey> {
        let ledger = &self.ledger;
        // Reconciling looks at only part of a large ignored tree.
        let is_newer = |path: &RelPath, host: &Stamp| {
            host.kind != Kind::Dir && ledger.unit_of(path).is_some_and(|(_, since)| host.ctime > since)
        };
        let surveyor = Surveyor {
            top: &self.tree,
            classifier: &mut self.classifier,
            is_unseen: &|path, host| {
                ledger.hidden.contains(path) || !ledger.bases.contains_key(path) && is_newer(path, host)
            },
            is_foreign: &|path, _| ledger.is_echo(path),
            opens,
        };
        surveyor.over(&[&self.host])
    }
}
