//! Putting back into the draft what an `undo` has taken out of the checkout. Each step can be repeated after a kill.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::journal::{Action, Journal};
use super::run_log::{Begun, RunLog};
use super::stack::{self, Folding, Whiteouts};
use super::store::Store;
use super::{Cause, Conflict, Session, now};
use crate::state;
use crate::tree::{Kind, RelPath, spread};

const ENDED: &str = "ended";

/// Copies of the conflicts that an `apply` is about to end: those with the user's edits, and those where
/// the draft has later work, each with that work.
pub struct Ended(PathBuf);

impl Ended {
    pub fn copy(conflicts: &[Conflict], reworked: &HashSet<RelPath>, session: &Session) -> Result<Self> {
        let folder = session.draft.dir.join("scratch").join(ENDED);
        state::remove_tree(&folder)?;
        state::create_private_dir(&folder)?;
        for conflict in conflicts.iter().filter(|one| one.cause == Cause::Edited || reworked.contains(&one.path)) {
            let (path, copy) = (&conflict.path, Store::create(&place_in(&folder, conflict))?);
            stack::link_tree(&Store::ours(&conflict.dir)?, &copy)?;
            match session.tree.stamp(path)? {
                _ if !reworked.contains(path) => {}
                Some(_) => stack::link_entry(&session.tree, path, &copy, &later())?,
                None => copy.create_whiteout(&later())?,
            }
        }
        Ok(Self(folder))
    }

    /// Moves those that have ended to the `record` of the `apply`.
    pub(super) fn keep_in(self, record: &Path, session: &Session) -> Result<()> {
        for copy in Session::conflicts_in(&self.0)? {
            if place_in(&session.draft.dir.join("conflicts"), &copy).exists() {
                copy.remove()?;
            }
        }
        Ok(fs::rename(&self.0, record.join(ENDED))?)
    }
}

/// The name of the later work in the copy of a conflict.
fn later() -> RelPath {
    RelPath::root().join("later")
}

/// Whether nothing but folders lie above `path`.
fn has_room(layer: &Store, path: &RelPath) -> Result<bool> {
    let kinds =
        path.parent().unwrap_or_default().lineage().map(|step| layer.kind(&step)).collect::<Result<Vec<_>>>()?;
    Ok(kinds.into_iter().flatten().all(|kind| kind == Kind::Dir))
}

fn place_in(folder: &Path, conflict: &Conflict) -> PathBuf {
    folder.join(conflict.dir.file_name().unwrap_or_default())
}

impl Session {
    pub(super) fn return_to_draft(&mut self, journal: &Journal, dir: &Path) -> Result<()> {
        self.excuse(journal)?;
        let returned = Store::ours(&dir.join("returned"))?;
        self.reopen_conflicts(journal, dir, &returned)?;
        self.lift_later_work(journal, &returned)?;
        // The draft's version must not look older than what the host has built meanwhile.
        let mut sources = Vec::new();
        for step in journal.steps.iter().filter(|step| matches!(step.action, Action::Put(_))) {
            sources.extend((!self.is_output(&step.path, false)?).then_some(&step.path));
        }
        // After a kill, some have returned already.
        spread(&sources, |path| returned.stamp(path)?.map_or(Ok(()), |_| returned.set_mtime(path, now())))?;
        let begun = Begun { start: now(), hidden: journal.unseen.iter().cloned().collect(), ..Begun::default() };
        self.absorb(&returned, &RunLog { begun, ..RunLog::default() }, &[])
    }

    /// As plain changes, these would replace the user's edits at the next `apply`.
    fn reopen_conflicts(&mut self, journal: &Journal, dir: &Path, returned: &Store) -> Result<()> {
        for conflict in Self::conflicts_in(&dir.join(ENDED))? {
            let (path, kept) = (&conflict.path, Store::ours(&conflict.dir)?);
            if kept.stamp(&later())?.is_none() {
                self.withdraw(&conflict, journal, returned)?;
            } else if has_room(returned, path)? {
                returned.create_parents(path, &self.host)?;
                returned.remove(path)?;
                stack::link_entry(&kept, &later(), returned, path)?;
            }
            let place = place_in(&self.draft.dir.join("conflicts"), &conflict);
            fs::rename(&conflict.dir, &place)?;
            Store::ours(&place)?.remove(&later())?;
        }
        Ok(())
    }

    /// Takes out of `returned` what came of `conflict`. What runs have made of that since becomes its version.
    fn withdraw(&mut self, conflict: &Conflict, journal: &Journal, returned: &Store) -> Result<()> {
        let (path, kept) = (&conflict.path, Store::ours(&conflict.dir)?);
        let is_later = self.tree.kind(path)?.is_some_and(|kind| kind != Kind::Dir) && !self.ledger.is_echo(path);
        if is_later && conflict.stamp.kind != Kind::Dir {
            // What was made of a merge holds the user's edit already.
            if returned.kind(path)? == Some(Kind::File)
                && self.host.kind(path)? == Some(Kind::File)
                && kept.stamp(&Conflict::base())?.is_some()
                && !returned.same(path, &kept, &Conflict::version())?
            {
                kept.remove(&Conflict::base())?;
                self.host.copy(path, &kept, &Conflict::base())?;
            }
            self.writable()?.rename(path, &kept, &Conflict::version())?;
        } else if self.tree.is_dir(path)? && !self.host.is_dir(path)? && conflict.stamp.kind == Kind::Dir {
            // The ignored part of a folder never came out, and must not replace the user's file now.
            let mut is_new = false;
            stack::walk(&self.tree, path, &mut |inner, kind| {
                let name =
                    inner.names().skip(path.names().count()).fold(Conflict::version(), |name, step| name.join(step));
                is_new |= kind != Kind::Dir && !self.ledger.is_echo(inner) && !self.tree.same(inner, &kept, &name)?;
                Ok(true)
            })?;
            is_new.then(|| self.keep_as_conflict(path, Cause::Edited)).transpose()?;
            self.take_out(path)?;
        }
        returned.remove(path)?;
        for folder in path.lineage().rev().skip(1).filter(|folder| !journal.listed.contains(folder)) {
            if returned.is_dir(&folder)? {
                returned.remove_if_empty(&folder)?;
            }
        }
        Ok(())
    }

    /// Moves what runs have made of the applied changes onto `returned`. Left in the draft, it would
    /// give way to the restored files as if the user had edited them.
    fn lift_later_work(&mut self, journal: &Journal, returned: &Store) -> Result<()> {
        let steps = journal.steps.iter().filter(|step| !matches!(step.action, Action::SetMode { .. }));
        let replaced: BTreeSet<&RelPath> = steps.map(|step| &step.path).collect();
        // A folder comes before what is in it.
        for path in RelPath::with_folders(replaced.iter().copied()) {
            let Some(kind) = self.tree.kind(&path)?.filter(|_| !self.ledger.is_echo(&path)) else { continue };
            if replaced.contains(&path) || stack::covers(&self.tree, &path)? {
                returned.create_parents(&path, self.writable()?)?;
                Folding { upper: &self.tree, lower: returned, bin: None }.fold(&path, kind, Whiteouts::All)?;
                self.take_out(&path)?;
            }
        }
        Ok(())
    }
}
