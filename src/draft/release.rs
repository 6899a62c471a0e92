//! Letting changes out of the draft into the checkout: all of them, or after any failure none.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use super::journal::{Action, Journal, Phase, Step};
use super::owner::Owner;
use super::staging::{Staging, slot};
use super::store::{PERMISSIONS, Store};
use super::{Change, Ended, Session, now};
use crate::error::hinted;
use crate::state;
use crate::tree::{Kind, RelPath, Stamp, spread};

/// Up to this many files are synced one by one, which spares them the wait for a whole file system.
const FEW: usize = 256;

impl Session {
    /// The record of an `apply` or `undo` that is under way: the journal, the staged `files/`,
    /// `returned/`, an upper layer that puts the changes back into the draft, and the conflicts that it has `ended/`.
    pub(super) fn open_record(&self) -> PathBuf {
        self.draft.dir.join("applying")
    }

    /// The same, of the last `apply`.
    pub(super) fn closed_record(&self) -> PathBuf {
        self.draft.dir.join("applied")
    }

    /// Applies `changes`, which are in a survey's order. A deleted folder must be left empty by them.
    pub fn release(&mut self, changes: &[&Change], ended: Option<Ended>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let dir = self.open_record();
        let (beside, steps, unseen) = Default::default();
        let listed = changes.iter().filter(|change| !change.implied).map(|change| change.path.clone()).collect();
        let mut journal = Journal { phase: Phase::Applying, beside, steps, unseen, listed };
        let staged = self
            .stage(changes, &mut journal, &dir)
            .and_then(|staging| ended.map_or(Ok(()), |ended| ended.keep_in(&dir, self)).map(|()| staging));
        let _uninterrupted = Uninterrupted::begin();
        let taken = staged.and_then(|staging| self.take_steps(&journal, &staging));
        match taken.and_then(|()| journal.enter(Phase::Applied, &dir)) {
            Ok(()) => self.recover_release(),
            Err(error) => {
                self.recover_release().with_context(|| format!("{error:#}"))?;
                Err(error.context(hinted(
                    "nothing was applied",
                    "the checkout and the draft are as they were; deal with the cause and apply again",
                )))
            }
        }
    }

    /// Does all that takes time or space, while the checkout is still untouched.
    fn stage(&mut self, changes: &[&Change], journal: &mut Journal, dir: &Path) -> Result<Staging> {
        journal.beside = Staging::choose(dir, &self.host, changes.iter().map(|change| &change.path))?;
        journal.enter(Phase::Applying, dir)?;
        let (staging, returned) = (journal.staging(dir, &self.host)?, Store::create(&dir.join("returned"))?);
        journal.unseen = changes.iter().filter(|change| change.over_unseen).map(|change| change.path.clone()).collect();
        journal.steps = self.plan(changes)?;
        let is_few = changes.len() <= FEW;
        self.stage_files(changes, &mut journal.steps, &staging, is_few)?;
        self.prepare_return(changes, &returned)?;
        journal.enter(Phase::Applying, dir)?;
        for staging in staging.all().filter(|_| !is_few) {
            nix::unistd::syncfs(fs::File::open(staging.tree().path())?).context("cannot write the changes to disk")?;
        }
        fs::File::open(dir.join("journal.json"))?.sync_all()?;
        Ok(staging)
    }

    /// Copies what each step puts to its slot, and gives the step the copy's stamp.
    fn stage_files(&self, changes: &[&Change], steps: &mut [Step], staging: &Staging, sync_each: bool) -> Result<()> {
        let ignored: HashSet<&RelPath> =
            changes.iter().filter(|change| change.ignored).map(|change| &change.path).collect();
        let (time, mut files, mut owners) = (now(), Vec::new(), BTreeMap::new());
        for (index, Step { path, action }) in steps.iter().enumerate() {
            let Action::Put(stamp) = *action else { continue };
            let folder = owners.entry(path.parent().unwrap_or_default());
            let owner = *folder.or_insert_with_key(|folder| Owner::nearest(&self.host, folder));
            files.push((
                index,
                path,
                if ignored.contains(path) { stamp } else { Stamp { mtime: time, ..stamp } },
                owner,
            ));
        }
        let staged = spread(&files, |&(index, path, stamp, folders_owner)| {
            let (staging, name) = (staging.near(path), slot(index));
            let copy = || {
                self.tree.copy_as(path, &stamp, staging, &name)?;
                Owner::at(&self.host, path).or(folders_owner).inspect(|owner| owner.give(staging, &name));
                if let Some(file) = sync_each.then(|| staging.open(&name).ok()).flatten() {
                    file.sync_all().with_context(|| format!("cannot write {path}"))?;
                }
                Ok((index, staging.stamp(&name)?.context("a staged file vanished")?))
            };
            copy().inspect_err(|_: &anyhow::Error| drop(staging.remove(&name)))
        })?;
        staged.into_iter().for_each(|(index, stamp)| steps[index].action = Action::Put(stamp));
        Ok(())
    }

    /// Folders are opened up first and get their modes last. What goes does so from the bottom up.
    fn plan(&self, changes: &[&Change]) -> Result<Vec<Step>> {
        let (mut opening, mut going, mut coming, mut closing) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for change in changes {
            let step = |action| Step { path: change.path.clone(), action };
            let old = if change.over_unseen { self.host.stamp(&change.path)? } else { change.old };
            let [old_folder, new_folder] = [old, change.new].map(|side| side.filter(|stamp| stamp.kind == Kind::Dir));
            let open = |stamp: Stamp| stamp.mode | 0o700;
            match (old, old_folder) {
                (_, Some(old)) => {
                    opening.extend(
                        (open(old) != old.mode).then(|| step(Action::SetMode { from: old.mode, to: open(old) })),
                    );
                    going.extend(new_folder.is_none().then(|| step(Action::RemoveFolder { mode: open(old) })));
                }
                (Some(old), None) => going.push(step(Action::Take(old))),
                (None, None) => {}
            }
            match (change.new, new_folder) {
                (_, Some(new)) => {
                    let from = old_folder.map_or(open(new) & PERMISSIONS, open);
                    let to = from & !PERMISSIONS | new.mode & PERMISSIONS;
                    coming.extend(old_folder.is_none().then(|| step(Action::MakeFolder { mode: from })));
                    closing.extend((from != to).then(|| step(Action::SetMode { from, to })));
                }
                (Some(new), None) => coming.push(step(Action::Put(new))),
                (None, None) => {}
            }
        }
        // A file that is only replaced is taken just before its successor is put, so it is never long absent.
        let put: HashSet<RelPath> = coming.iter().map(|step| step.path.clone()).collect();
        let (replaced, going): (Vec<_>, Vec<_>) =
            going.into_iter().partition(|step| matches!(step.action, Action::Take(_)) && put.contains(&step.path));
        let mut replaced = replaced.into_iter().peekable();
        opening.extend(going.into_iter().rev());
        for step in coming {
            opening.extend(replaced.next_if(|taken| taken.path == step.path));
            opening.push(step);
        }
        opening.extend(closing.into_iter().rev());
        Ok(opening)
    }

    fn prepare_return(&self, changes: &[&Change], returned: &Store) -> Result<()> {
        let (mut gone, mut made, mut files) = (HashSet::<&RelPath>::new(), HashSet::new(), Vec::new());
        for Change { path, new, .. } in changes {
            if path.parent().is_some_and(|parent| gone.contains(&parent)) {
                gone.insert(path);
                continue;
            }
            if made.insert(path.parent()) {
                returned.create_parents(path, &self.host)?;
            }
            match new {
                Some(new) if new.kind == Kind::Dir => returned.create_dir(path, new.mode)?,
                Some(_) => files.push(path),
                None => returned.create_whiteout(path)?,
            }
            gone.extend(new.is_none_or(|new| new.kind != Kind::Dir).then_some(path));
        }
        spread(&files, |path| self.tree.link(path, returned, path)).map(drop)
    }

    /// Carries an open record through to its end, forwards or backwards as its phase says.
    pub(super) fn recover_release(&mut self) -> Result<()> {
        let dir = self.open_record();
        if !dir.exists() {
            return Ok(());
        }
        let stuck = || {
            hinted(
                "cannot complete an interrupted `apply` or `undo`",
                format!("deal with the cause and try again; the files it moved are kept in {}", dir.display()),
            )
        };
        self.complete(&dir).with_context(stuck)
    }

    fn complete(&mut self, dir: &Path) -> Result<()> {
        let Some(mut journal) = Journal::read(dir)? else { return state::remove_tree(dir) };
        if journal.phase == Phase::Applied {
            self.settle(&journal)?;
            journal.enter(Phase::Settled, dir)?;
        }
        if journal.phase == Phase::Settled {
            return self.close(&mut journal, dir);
        }
        if !journal.steps.is_empty() {
            self.take_steps_back(&journal, &journal.staging(dir, &self.host)?)?;
        }
        journal.beside.iter().try_for_each(|beside| self.host.remove(beside))?;
        if journal.phase == Phase::Undoing {
            self.return_to_draft(&journal, dir)?;
        } else {
            self.excuse(&journal)?;
        }
        fs::remove_file(dir.join("journal.json"))?;
        state::remove_tree(dir)
    }

    /// Makes the open record the one that `undo` reads.
    fn close(&self, journal: &mut Journal, dir: &Path) -> Result<()> {
        if !journal.beside.is_empty() {
            let (Staging { own, beside }, partial) =
                (journal.staging(dir, &self.host)?, RelPath::root().join("partial"));
            for (_, staging) in &beside {
                for (name, _) in staging.list(&RelPath::root())? {
                    if own.stamp(&name)?.is_none() {
                        own.remove(&partial)?;
                        staging.copy(&name, &own, &partial)?;
                        own.rename(&partial, &own, &name)?;
                    }
                }
            }
            journal.beside.drain(..).try_for_each(|folder| self.host.remove(&folder))?;
            journal.enter(Phase::Settled, dir)?;
        }
        crate::tree::Tree::found(fs::remove_file(self.closed_record().join("journal.json")))?;
        state::remove_tree(&self.closed_record())?;
        Ok(fs::rename(dir, self.closed_record())?)
    }
}

/// Holds off Ctrl-C and its kin for the short while in which the checkout is half changed.
pub struct Uninterrupted(Option<SigSet>);

impl Uninterrupted {
    pub fn begin() -> Self {
        let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT]);
        Self(signals.thread_swap_mask(SigmaskHow::SIG_BLOCK).ok())
    }
}

impl Drop for Uninterrupted {
    fn drop(&mut self) {
        self.0.map(|before| before.thread_set_mask());
    }
}
