//! What a running guest has missed of the draft: the work of other runs, and what has left it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::{Context, Result};

use super::store::Store;
use super::units::SCAN_BUDGET;
use super::{Draft, Layer, Session, children, stack};
use crate::checkout::OPERATIONS;
use crate::tree::{Kind, RelPath, Stamp};

/// Changes whenever the draft does.
pub type Edition = (String, Option<Stamp>);

#[derive(Clone, Copy)]
pub enum Missed {
    /// The draft has this entry.
    Entry(Stamp),
    /// The draft no longer has the guest's version.
    Dropped,
    /// The draft's part of this ignored tree is not the guest's.
    Tree,
}

impl Draft {
    pub(super) fn edition(&self) -> Result<Edition> {
        let generation = self.current()?;
        let ledger = Stamp::of(&self.generation(&generation).join("ledger.json"));
        Ok((generation, ledger))
    }
}

impl Layer {
    pub fn has_draft_changed(&self) -> Result<bool> {
        Ok(self.draft.edition()? != self.edition)
    }

    pub fn has_conflicts(&self) -> Result<bool> {
        Ok(!children(&self.draft.dir.join("conflicts"))?.is_empty())
    }

    /// Where the draft differs from what the guest has had from it or given to it. The draft stays
    /// locked until [`Layer::end_user_edits`].
    pub fn missed(&mut self) -> Result<BTreeMap<RelPath, Missed>> {
        let mut session = self.take_session()?;
        self.edition = self.draft.edition()?;
        let (seen, drafted) = (self.draft.seen_by(&self.run)?, Store::ours(&session.dir().join("tree"))?);
        let mut paths = BTreeMap::new();
        for layer in seen.iter().chain([&drafted]) {
            stack::walk(layer, &RelPath::root(), &mut |path, kind| {
                let is_git = path.is_in_git();
                let is_dir = kind == Kind::Dir || kind == Kind::Whiteout && self.host.is_dir(path)?;
                let is_tree = is_dir && !is_git && session.is_output(path, true)?;
                *paths.entry(path.clone()).or_insert(false) |= is_tree;
                Ok(!is_tree)
            })?;
        }
        let mut missed = BTreeMap::new();
        for (path, is_tree) in paths {
            let found = if is_tree {
                (!self.has_seen_tree(&session, &seen, &path)?).then_some(Missed::Tree)
            } else {
                self.missed_at(&session, &seen, &path)?
            };
            missed.extend(found.map(|found| (path, found)));
        }
        self.session = Some(session);
        Ok(missed)
    }

    fn missed_at(&self, session: &Session, seen: &[Store], path: &RelPath) -> Result<Option<Missed>> {
        let (saw, version) = (self.run.saw(seen, path)?, self.version(path)?);
        let is_git = path.is_in_git();
        if session.ledger.is_echo(path) && version.is_some_and(|own| own.kind == Kind::Whiteout && own.is_guests) {
            return Ok(Some(Missed::Dropped));
        }
        if let Some(drafted) = session.tree.stamp(path)?.filter(|_| !session.ledger.is_echo(path)) {
            let is_seen = match (drafted.kind, saw) {
                (Kind::Special, _) => true,
                // The host's entries in it must come back too.
                (Kind::Dir, _)
                    if version.is_some_and(|own| own.kind != Kind::Dir) && self.host.is_dir(path)? && !is_git =>
                {
                    return Ok(Some(Missed::Dropped));
                }
                (Kind::Dir, _) => version.map_or(self.host.is_dir(path)?, |own| own.kind == Kind::Dir),
                (Kind::Whiteout, _) => version.is_some_and(|own| own.kind == Kind::Whiteout),
                (_, Some((layer, saw))) => saw.ino == drafted.ino || layer.same(path, &session.tree, path)?,
                (_, None) => false,
            };
            return Ok((!is_seen).then_some(Missed::Entry(drafted)));
        }
        let (Some((layer, saw)), Some(own)) = (saw, version.filter(|own| own.is_guests)) else { return Ok(None) };
        let is_as_host = match saw.kind {
            _ if saw.kind != own.kind || stack::covers(&session.tree, &path.parent().unwrap_or_default())? => true,
            Kind::Special => true,
            // To git, a folder such as `rebase-merge` means something even when it is empty.
            Kind::Dir => {
                self.host.is_dir(path)? || is_git && !OPERATIONS.iter().any(|name| name.as_bytes() == path.name())
            }
            Kind::Whiteout => self.host.stamp(path)?.is_none() || self.run.begun.hidden.contains(path),
            _ => layer.same(path, &self.host, path)?,
        };
        Ok((!is_as_host).then_some(Missed::Dropped))
    }

    /// Goes by the top of the tree, where package managers and builds write.
    fn has_seen_tree(&self, session: &Session, seen: &[Store], top: &RelPath) -> Result<bool> {
        let saw = self.run.saw(seen, top)?.map(|(_, saw)| saw.kind);
        match (session.tree.kind(top)?, saw) {
            (Some(Kind::Dir), Some(Kind::Dir)) => {}
            (None, Some(Kind::Whiteout)) => return Ok(self.host.stamp(top)?.is_none()),
            (None, Some(_)) => return Ok(self.version(top)?.is_none_or(|own| own.kind == Kind::Whiteout)),
            (drafted, saw) => return Ok(drafted == saw),
        }
        let (mut folders, mut budget) = (VecDeque::from([top.clone()]), SCAN_BUDGET);
        while let Some(folder) = folders.pop_front().filter(|_| budget > 0) {
            let listings = seen.iter().chain([&session.tree]).map(|layer| layer.list(&folder));
            let paths =
                BTreeSet::from_iter(listings.collect::<Result<Vec<_>>>()?.concat().into_iter().map(|(path, _)| path));
            for path in paths.into_iter().take(budget) {
                budget -= 1;
                let (drafted, saw) = (session.tree.stamp(&path)?, self.run.saw(seen, &path)?.map(|(_, saw)| saw));
                let identity =
                    |stamp: Stamp| (stamp.kind, matches!(stamp.kind, Kind::File | Kind::Link).then_some(stamp.ino));
                let is_seen = match (drafted.map(identity), saw.map(identity)) {
                    (Some((Kind::Whiteout, _)), None) => self.run.saw_deleted(seen, &path)?,
                    (None, Some((Kind::Whiteout, _))) => session.view(&path)?.is_none(),
                    (drafted, saw) => drafted == saw,
                };
                if !is_seen {
                    return Ok(false);
                }
                folders.extend(drafted.filter(|drafted| drafted.kind == Kind::Dir).map(|_| path));
            }
        }
        Ok(true)
    }

    /// Whether the guest has a file or a deletion at `path` that is not in the draft yet.
    pub fn has_undelivered(&self, path: &RelPath) -> Result<bool> {
        let Some(own) = self.version(path)?.filter(|own| own.is_guests && own.is_in_upper) else { return Ok(false) };
        let Some(delivered) = self.run.delivered()? else { return Ok(true) };
        Ok(match own.kind {
            Kind::Dir | Kind::Special => false,
            Kind::Whiteout => delivered.kind(path)?.is_some_and(|kind| kind != Kind::Whiteout),
            _ => !self.upper.same(path, &delivered, path)?,
        })
    }

    /// The guest now has the draft's `entry`, as if it had delivered that itself.
    pub fn note_followed(&mut self, path: &RelPath, entry: Stamp) -> Result<()> {
        let (session, delivered) =
            (self.session.as_ref().context("the draft is not locked")?, self.run.begin_delivering()?);
        delivered.create_parents(path, &session.tree)?;
        if entry.kind != Kind::Dir || !delivered.is_dir(path)? {
            delivered.remove(path)?;
            match entry.kind {
                Kind::Dir => delivered.create_dir(path, entry.mode)?,
                _ => session.tree.link(path, &delivered, path)?,
            }
        }
        match entry.kind {
            Kind::Dir if self.upper.is_dir(path)? => delivered.set_opaque(path, self.upper.is_opaque(path)?)?,
            Kind::File | Kind::Link => delivered.set_mtime(path, entry.mtime)?,
            _ => {}
        }
        let is_unseen = path.lineage().any(|step| self.run.begun.hidden.contains(&step) || step.name() == b".git");
        self.note_kept(path, self.host.stamp(path)?.filter(|_| !is_unseen))
    }

    /// What the guest has at `path`, which is no folder, must not reach the draft again.
    pub fn note_delivered(&self, path: &RelPath) -> Result<()> {
        let delivered = self.run.begin_delivering()?;
        if stack::covers(&delivered, &path.parent().unwrap_or_default())? && self.upper.stamp(path)?.is_none() {
            return delivered.remove(path);
        }
        delivered.remove(path)?;
        delivered.create_parents(path, &self.upper)?;
        if self.upper.stamp(path)?.is_some() {
            self.upper.copy(path, &delivered, path)
        } else {
            delivered.create_whiteout(path)
        }
    }

    /// Lets the draft give way to the host, and keeps it locked until [`Layer::end_user_edits`].
    pub fn reconcile(&mut self) -> Result<()> {
        self.hold_draft()?.0.bring_up_to_date().map(drop)
    }
}
