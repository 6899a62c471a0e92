//! One run's private upper layers, from before boot until they are merged.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::conflicts::Cause;
use super::ledger::Base;
use super::run_log::{Begun, Edit, RunLog};
use super::store::{Store, ownerless};
use super::{Changes, Draft, Reconciled, Session, claim, now, stack};
use crate::state;
use crate::tree::{Kind, RelPath, Stamp};

pub struct Layer {
    pub(super) draft: Draft,
    /// A begun layer whose lock is free has lost its process, and whoever finds it merges it.
    _alive: File,
    below: PathBuf,
    pub(super) run: RunLog,
    /// Conflicts found while forwarding the user's edits.
    conflicts: Vec<RelPath>,
}

pub struct Begin {
    /// Host paths that the guest does not see.
    pub hidden: Vec<RelPath>,
    /// Whether what the guest writes goes into the draft.
    pub keep: bool,
}

impl Draft {
    /// Makes the folders that a run mounts. `caches` are relative to the home folder.
    pub fn layer(&self, caches: &[RelPath]) -> Result<Layer> {
        let _lock = self.mutex()?;
        self.new_layer(caches)
    }

    fn new_layer(&self, caches: &[RelPath]) -> Result<Layer> {
        let dir = self.dir.join("layers").join(state::random_hex(8)?);
        state::create_private_dir(&dir.join("tree"))?;
        let alive = claim(&dir).with_context(|| format!("cannot lock {}", dir.display()))?;
        // An overlay's root has the mode of its upper layer's.
        if let Some(root) = Stamp::of(&self.checkout.root) {
            Store::ours(&dir)?.set_mode(&RelPath::root().join("tree"), root.mode | 0o700)?;
        }
        let below = self.generation(&self.current()?);
        create_caches(&dir, caches)?;
        create_caches(&below, caches)?;
        let run = RunLog { dir, begun: Begun { caches: caches.into(), ..Begun::default() }, ..RunLog::default() };
        Ok(Layer { draft: self.clone(), _alive: alive, below, run, conflicts: Vec::new() })
    }
}

fn create_caches(dir: &Path, caches: &[RelPath]) -> Result<()> {
    let home = Store::create(&dir.join("home"))?;
    caches.iter().try_for_each(|cache| {
        home.tree().create_dirs(cache).with_context(|| format!("cannot create the cache {cache}"))
    })
}

impl Layer {
    /// Holds the upper layers, `tree` and `home/<cache>`. The names `begun.json`, `edits.jsonl`,
    /// `under-way.json`, `instalments` and `replaced` are taken too, and the rest are the caller's.
    pub fn dir(&self) -> &Path {
        &self.run.dir
    }

    /// Holds the lower layers, `tree` and `home/<cache>`. [`Layer::begin`] may change it.
    pub fn below(&self) -> &Path {
        &self.below
    }

    /// Brings the draft up to date with the checkout, and pins it as it then is.
    pub fn begin(&mut self, begin: Begin) -> Result<Reconciled> {
        let mut session = self.draft.lock()?;
        let start = now();
        session.reconcile()?;
        session.drop_echoes(&begin.hidden)?;
        session.outdate_host_output()?;
        session.refresh_caches(&self.run.begun.caches)?;
        session.save()?;
        if self.below != session.dir() {
            self.below = session.dir();
            create_caches(&self.below, &self.run.begun.caches)?;
        }
        let begun = &mut self.run.begun;
        (begun.generation, begun.start, begun.keep) = (session.generation.clone(), start, begin.keep);
        begun.hidden.extend(begin.hidden);
        begun.write(&self.run.dir)?;
        Ok(session.outcome)
    }

    /// A secret has appeared at `path`. The whiteout that hides it is no deletion.
    pub fn hide(&mut self, path: &RelPath) -> Result<()> {
        self.run.append(Edit { hides: true, ..Edit::removal(path) })
    }

    /// The user's edit is about to replace what the guest has at `path`. Keeps any work of the
    /// guest's that is not in the draft yet as a conflict, and says what it set aside.
    pub fn before_user_edit(&mut self, path: &RelPath) -> Result<Reconciled> {
        let set_aside = self.rescue(path)?;
        let stays = Store::host(self.draft.checkout())?.is_dir(path)?;
        self.run.forget_delivered(path, stays)?;
        Ok(set_aside)
    }

    fn rescue(&mut self, path: &RelPath) -> Result<Reconciled> {
        self.run.disown_rewritten(path)?;
        let upper = self.run.upper()?;
        let Some(entry) = upper
            .stamp(path)?
            .filter(|entry| self.run.begun.keep && (entry.kind == Kind::Dir || !self.run.is_users(path, entry)))
        else {
            return Ok(Reconciled::default());
        };
        let mut session = self.draft.lock()?;
        if entry.kind != Kind::Dir {
            session.rescue(&self.run, &upper, path)?;
        } else if !session.host.is_dir(path)? {
            stack::walk(&upper, path, &mut |path, kind| {
                if kind == Kind::Dir { Ok(true) } else { session.rescue(&self.run, &upper, path).map(|()| false) }
            })?;
        }
        self.conflicts.extend(session.outcome.conflicts.iter().cloned());
        Ok(session.outcome)
    }

    /// An edit is about to change `paths`, where the guest has no work that is not safe. Should the
    /// sandbox die before a call with no paths, they are not merged.
    pub fn user_edit_under_way(&self, paths: &[RelPath]) -> Result<()> {
        self.run.set_under_way(paths)
    }

    /// The guest's `path` is now a copy of `host` with the time `mtime`, or is gone.
    pub fn after_user_edit(&mut self, path: &RelPath, host: Option<Stamp>, mtime: i64) -> Result<()> {
        host.is_none().then(|| self.run.forget_delivered(path, false)).transpose()?;
        let copy = self.run.copy_at(path)?;
        self.run.append(Edit { host: host.map(ownerless), mtime, copy, ..Edit::removal(path) })
    }

    /// The guest's `path` was made from `host`, and stays its own.
    pub fn after_apply(&mut self, path: &RelPath, host: Option<Stamp>) -> Result<()> {
        self.run.append(Edit { host: host.map(ownerless), mtime: Edit::NO_COPY, ..Edit::removal(path) })
    }

    /// Copies what changed since the last checkpoint into the draft, while the guest lives on.
    pub fn checkpoint(&mut self) -> Result<Changes> {
        if !self.run.begun.keep
            || self.run.delivered()?.is_none() && self.run.upper()?.list(&RelPath::root())?.is_empty()
        {
            return Ok(Changes::default());
        }
        self.run.disown_rewritten(&RelPath::root())?;
        let mut session = self.draft.lock()?;
        let changes = session.absorb_instalment(&self.run)?;
        Ok(self.report(changes, session))
    }

    /// Merges or drops what the dead guest wrote. The answer leaves out what checkpoints have reported.
    pub fn finish(&mut self) -> Result<Changes> {
        if self.run.begun.generation.is_empty() {
            return Ok(Changes::default());
        }
        self.run.close()?;
        let mut session = self.draft.lock_for(Some(&self.run.dir))?;
        let changes = if self.run.begun.keep {
            session.bin = Some(Store::create(&self.run.dir.join("replaced"))?);
            session.absorb_run(&self.run)?
        } else {
            self.run.open_users_folders(&self.run.upper()?, &session.host)?;
            session.count(&self.run.upper()?, &self.run)?
        };
        Begun::clear(&self.run.dir)?;
        self.run.begun.generation.clear();
        Ok(self.report(changes, session))
    }

    fn report(&mut self, changes: Changes, mut session: Session) -> Changes {
        session.outcome.conflicts.append(&mut self.conflicts);
        changes.with(session.outcome)
    }

    /// Frees the layer's space. One that is begun and not finished is left to be merged.
    pub fn remove(self) {
        let Self { draft, _alive: alive, .. } = self;
        drop(alive);
        draft.sweep().ok();
    }
}

/// The draft as it was at one moment, to be read without the lock.
pub struct Snapshot {
    pub tree: Store,
    pub host: Store,
    layer: Layer,
}

impl Snapshot {
    /// A private folder that goes with the snapshot.
    pub fn scratch(&self) -> &Path {
        self.layer.dir()
    }

    pub fn draft(&self) -> &Draft {
        &self.layer.draft
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if let Ok(_lock) = self.layer.draft.mutex() {
            state::remove_tree(self.layer.dir()).ok();
        }
    }
}

impl Session {
    /// Gives up the lock.
    pub fn into_snapshot(self) -> Result<Snapshot> {
        let layer = self.draft.new_layer(&[])?;
        Begun { generation: self.generation, ..Begun::default() }.write(layer.dir())?;
        Ok(Snapshot { tree: self.tree, host: self.host, layer })
    }

    fn rescue(&mut self, run: &RunLog, upper: &Store, path: &RelPath) -> Result<()> {
        let Some(entry) = upper.stamp(path)? else { return Ok(()) };
        let delivered = run.delivered()?;
        let is_safe = match entry.kind {
            Kind::Special => true,
            Kind::Whiteout => {
                self.host.kind(path)?.is_none_or(|kind| kind == Kind::Dir)
                    || delivered.map_or(Ok(None), |delivered| delivered.kind(path))? == Some(Kind::Whiteout)
            }
            _ => {
                upper.same(path, &self.host, path)?
                    || delivered.map_or(Ok(false), |delivered| upper.same(path, &delivered, path))?
            }
        };
        // An ignored tree goes with the folder that the user removes, as it would without a sandbox.
        let folder = path.parent().unwrap_or_default();
        if is_safe || run.is_users(path, &entry) || !folder.is_root() && self.is_output(&folder, true)? {
            return Ok(());
        }
        if self.is_output(path, false)? {
            let holder = Store::create(&run.dir.join("instalments/output"))?;
            holder.create_parents(path, upper)?;
            return upper.copy(path, &holder, path).and_then(|()| self.shelve(&holder, path, "run"));
        }
        if self.ledger.bases.get(path).and_then(Base::digest).is_none() && !run.begun.hidden.contains(path) {
            let base = self.missed(path, run.begun.start);
            self.ledger.bases.insert(path.clone(), base);
        }
        self.set_aside(path, Cause::Edited, |into, name| upper.copy(path, into, name))?;
        // The draft's version, if the guest worked from it, would only be a second and older conflict.
        if let Some(drafted) = self.tree.stamp(path)?.filter(|drafted| drafted.kind == Kind::File) {
            let is_seen =
                |layer: &Store| layer.stamp(path).is_ok_and(|seen| seen.is_some_and(|seen| seen.ino == drafted.ino));
            if self.seen_by(run)?.iter().any(is_seen) {
                self.take_out(path)?;
            }
        }
        Ok(())
    }
}
