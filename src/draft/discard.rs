//! Dropping part of the draft, or all of it.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::ledger::Base;
use super::run_log::Begun;
use super::units::{database_files, database_of};
use super::{Cause, Conflict, Draft, Session, Survey, claim};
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
    /// Ignored files and trees that had been set aside.
    pub shelved: usize,
}

impl Discarded {
    fn of(survey: &Survey, set_aside: &[Conflict]) -> Self {
        let shelved = set_aside.iter().filter(|conflict| conflict.cause == Cause::Superseded).count();
        let conflicts = set_aside.len() - shelved;
        let changes = survey.changes.iter().map(|change| &change.path);
        let paths = changes.chain(survey.ignored_trees.iter().map(|tree| &tree.path)).chain(&survey.git_folders);
        let files = survey.changes.iter().filter(|change| !change.ignored && !change.implied).count();
        Self { paths: paths.cloned().collect(), files, ignored: survey.ignored_files(), conflicts, shelved }
    }
}

impl Draft {
    /// Drops all that any guest wrote, with caches, commits and conflicts. It works on a damaged draft too.
    pub fn discard_all(&self) -> Result<Discarded> {
        let look = |mut session: Session| {
            session.reconcile()?;
            Ok(Discarded::of(&session.survey(&|_| false)?, &session.conflicts()?))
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
        let is_named = |path: &RelPath| path.lineage().any(|step| tops.contains(&step));
        let above = RelPath::with_folders(tops.iter().filter_map(RelPath::parent));
        let mut survey = self.survey(&|folder| above.contains(folder))?;
        survey.changes.retain(|change| is_named(&change.path));
        survey.ignored_trees.retain(|tree| is_named(&tree.path));
        survey.git_folders.retain(is_named);
        let mut conflicts = self.conflicts()?;
        conflicts.retain(|conflict| is_named(&conflict.path));
        let discarded = Discarded::of(&survey, &conflicts);
        let echoes = self.ledger.bases.keys().filter(|path| self.ledger.is_echo(path) && is_named(path));
        let restored = survey.changes.iter().filter(|change| change.old.is_some()).map(|change| &change.path);
        let restored: Vec<RelPath> = echoes.chain(restored).cloned().collect();
        let changed = RelPath::with_folders(&discarded.paths);
        for top in tops.iter().filter(|top| changed.contains(*top)) {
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
    fn whole_units(&self, tops: &[RelPath]) -> Result<BTreeSet<RelPath>> {
        let mut whole = BTreeSet::new();
        for top in tops {
            if top.is_root() {
                whole.extend(self.tree.list(top)?.into_iter().map(|(path, _)| path));
                whole.extend(self.conflicts()?.into_iter().map(|conflict| conflict.path));
            } else {
                whole.extend(database_files(&database_of(top).unwrap_or_else(|| top.clone())));
            }
        }
        whole.retain(|top| !top.is_in_git());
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

    /// Drops the draft's part of each ignored tree that no longer differs from the host's.
    pub fn drop_idle_units(&mut self) -> Result<()> {
        let survey = self.survey(&|_| true)?;
        let differing = survey.changes.iter().map(|change| &change.path).chain(&survey.git_folders);
        let busy = RelPath::with_folders(differing);
        let units =
            self.ledger.bases.iter().filter(|(top, base)| matches!(base, Base::Unit { .. }) && !busy.contains(*top));
        for top in units.map(|(top, _)| top.clone()).collect::<Vec<_>>() {
            if self.tree.is_dir(&top)? {
                self.take_out(&top)?;
            }
        }
        self.reconcile().map(drop)
    }
}
