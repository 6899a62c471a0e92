//! Dropping part of the draft or all of it, and bringing a conflict's version back into it.

use anyhow::{Result, bail};

use super::run_log::{Begun, RunLog};
use super::store::Store;
use super::units::{database_files, database_of};
use super::{Conflict, Draft, Session, Survey, claim, now, stack};
use crate::error::hinted;
use crate::state;
use crate::tree::{Kind, RelPath};

#[derive(Debug, Default)]
pub struct Discarded {
    /// Where a guest's view has changed. An ignored tree is one path.
    pub paths: Vec<RelPath>,
    pub files: usize,
    pub ignored: usize,
    pub conflicts: usize,
}

impl Discarded {
    fn of(survey: &Survey, conflicts: usize) -> Self {
        let changes = survey.changes.iter().map(|change| &change.path);
        let paths = changes.chain(survey.ignored_trees.iter().map(|tree| &tree.path)).chain(&survey.git_folders);
        let files = survey.changes.iter().filter(|change| !change.ignored && !change.implied).count();
        Self { paths: paths.cloned().collect(), files, ignored: survey.ignored_files(), conflicts }
    }
}

impl Draft {
    /// Drops all that any guest wrote, with caches, commits and conflicts. It works on a damaged draft too.
    pub fn discard_all(&self) -> Result<Discarded> {
        let look = |mut session: Session| {
            session.reconcile()?;
            Ok(Discarded::of(&session.survey(&|_| false)?, session.conflicts()?.len()))
        };
        let discarded = self.lock().and_then(look).unwrap_or_default();
        {
            let _lock = self.mutex()?;
            self.layers()?.iter().filter(|layer| claim(layer).is_some()).try_for_each(|layer| Begun::clear(layer))?;
            self.make_current(&self.new_generation()?)?;
            ["conflicts", "bases", "lists"].iter().try_for_each(|part| state::remove_tree(&self.dir.join(part)))?;
        }
        self.sweep()?;
        Ok(discarded)
    }
}

impl Session {
    /// Drops the changes and conflicts at and beneath `tops`.
    pub fn discard(&mut self, tops: &[RelPath]) -> Result<Discarded> {
        self.reconcile()?;
        let tops = self.whole_units(tops)?;
        let is_named = |path: &RelPath| tops.iter().any(|top| path.is_within(top));
        let mut survey = self.survey(&|folder| tops.iter().any(|top| top != folder && top.is_within(folder)))?;
        survey.changes.retain(|change| is_named(&change.path));
        survey.ignored_trees.retain(|tree| is_named(&tree.path));
        survey.git_folders.retain(is_named);
        let mut conflicts = self.conflicts()?;
        conflicts.retain(|conflict| is_named(&conflict.path));
        let discarded = Discarded::of(&survey, conflicts.len());
        let echoes = self.ledger.bases.keys().filter(|path| self.ledger.is_echo(path) && is_named(path));
        let restored = survey.changes.iter().filter(|change| change.old.is_some()).map(|change| &change.path);
        let restored: Vec<RelPath> = echoes.chain(restored).cloned().collect();
        for top in tops.iter().filter(|top| discarded.paths.iter().any(|path| path.is_within(top))) {
            self.expose(top)?;
            self.take_out(top)?;
        }
        for path in &restored {
            if self.tree.stamp(path)?.is_none() && !self.covers(path)? {
                self.echo_if_older(path)?;
            }
        }
        conflicts.iter().try_for_each(Conflict::remove)?;
        self.reconcile()?;
        Ok(discarded)
    }

    /// `tops`, with the root spelled out as its entries and each database with its sidecars.
    fn whole_units(&self, tops: &[RelPath]) -> Result<Vec<RelPath>> {
        let mut whole = Vec::new();
        for top in tops {
            if top.is_root() {
                whole.extend(self.tree.list(top)?.into_iter().map(|(path, _)| path));
                whole.extend(self.conflicts()?.into_iter().map(|conflict| conflict.path));
            } else {
                whole.extend(database_files(&database_of(top).unwrap_or_else(|| top.clone())));
            }
        }
        whole.retain(|top| top.names().next() != Some(b".git"));
        Ok(whole)
    }

    /// Reshapes the folders above `path` so that without an entry of the draft's there, the host's shows.
    pub(super) fn expose(&mut self, path: &RelPath) -> Result<()> {
        for folder in path.parent().unwrap_or_default().lineage() {
            let Some(host) = self.host.stamp(&folder)?.filter(|host| host.kind == Kind::Dir) else { break };
            match self.tree.kind(&folder)? {
                None => break,
                Some(Kind::Dir) => {}
                Some(Kind::Whiteout) => self.replace_with_folder(&folder, host.mode)?,
                Some(_) => bail!(hinted(
                    format!("the draft replaces the folder {folder} with a file"),
                    format!("discard {folder} as a whole")
                )),
            }
            if self.tree.is_opaque(&folder)? {
                self.make_transparent(&folder)?;
            }
        }
        Ok(())
    }

    /// Where the guest's view of `path` comes from, and what is there.
    pub fn view(&self, path: &RelPath) -> Result<Option<(&Store, crate::tree::Stamp)>> {
        let store = if self.covers(path)? { &self.tree } else { &self.host };
        Ok(store.stamp(path)?.filter(|stamp| stamp.kind != Kind::Whiteout).map(|stamp| (store, stamp)))
    }

    /// Ends a conflict by making its version, or else `merged` with that mode, the draft's change to
    /// what the host has now. Says whether there was a place for it.
    pub fn reinstate(&mut self, conflict: &Conflict, merged: Option<(&[u8], u32)>) -> Result<bool> {
        let path = &conflict.path;
        let dir = self.draft.dir.join("scratch/reinstated");
        state::remove_tree(&dir)?;
        let (upper, kept) = (Store::create(&dir)?, Store::ours(&conflict.dir)?);
        for folder in path.parent().unwrap_or_default().lineage() {
            match self.view(&folder)? {
                Some((_, stamp)) if stamp.kind != Kind::Dir => return Ok(false),
                shown => upper.create_dir(&folder, shown.map_or(0o755, |(_, stamp)| stamp.mode))?,
            }
        }
        match merged {
            Some((content, mode)) => upper.tree().write(path, content, mode)?,
            None => stack::link_entry(&kept, &Conflict::version(), &upper, path)?,
        }
        upper.set_mtime(path, now())?;
        // With no common ancestor, the host's file may be a secret that no guest has seen.
        let is_unseen = merged.is_none() && !conflict.is_deletion() && kept.stamp(&Conflict::base())?.is_none();
        let hidden = is_unseen && self.host.kind(path)? == Some(Kind::File);
        if hidden && self.ledger.is_echo(path) {
            self.take_out(path)?;
        }
        let hidden = hidden.then(|| path.clone()).into_iter().collect();
        let begun = Begun { generation: self.generation.clone(), start: now(), hidden, ..Begun::default() };
        let seen = [Store::ours(&self.dir().join("tree"))?];
        self.absorb(&upper, &RunLog { begun, ..RunLog::default() }, &seen)?;
        conflict.remove().map(|()| true)
    }
}
