//! One run's private upper layers, from before boot until they are merged.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::originals::Originals;
use super::others::Edition;
use super::run_log::{Begun, RunLog};
use super::store::Store;
use super::{Changes, Draft, Reconciled, Session, claim, now};
use crate::state;
use crate::tree::{RelPath, Stamp};

pub struct Layer {
    pub(super) draft: Draft,
    /// A begun layer whose lock is free has lost its process, and whoever finds it merges it.
    _alive: File,
    below: PathBuf,
    pub(super) run: RunLog,
    /// The checkout's layers, from the highest down.
    pub(super) upper: Store,
    pub(super) generation: Store,
    pub(super) host: Store,
    /// Held while the user's edits meet the guest's work.
    pub(super) session: Option<Session>,
    pub(super) under_way: Vec<RelPath>,
    /// Whether those edits concern the draft too.
    pub(super) is_draft_stale: bool,
    /// The draft's, when it was last compared with what the guest has.
    pub(super) edition: Edition,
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
        let (upper, generation, host) = (run.upper()?, Store::ours(&below.join("tree"))?, Store::host(&self.checkout)?);
        let (draft, (session, under_way, is_draft_stale, edition)) = (self.clone(), Default::default());
        Ok(Layer {
            draft,
            _alive: alive,
            below,
            run,
            upper,
            generation,
            host,
            session,
            under_way,
            is_draft_stale,
            edition,
        })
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
    /// `instalments` and `replaced` are taken too, and the rest are the caller's.
    pub fn dir(&self) -> &Path {
        &self.run.dir
    }

    /// Holds the lower layers, `tree` and `home/<cache>`. [`Layer::begin`] may change it.
    pub fn below(&self) -> &Path {
        &self.below
    }

    /// The guest saw all that the host had then.
    pub fn start(&self) -> i64 {
        self.run.begun.start
    }

    /// Brings the draft up to date with the checkout, and pins it as it then is.
    pub fn begin(&mut self, begin: Begin) -> Result<Reconciled> {
        let mut session = self.draft.lock()?;
        let start = now();
        session.bring_up_to_date()?;
        session.drop_copies(&begin.hidden)?;
        session.outdate_host_output()?;
        session.refresh_caches(&self.run.begun.caches)?;
        session.save()?;
        if self.below != session.dir() {
            self.below = session.dir();
            self.generation = Store::ours(&self.below.join("tree"))?;
            create_caches(&self.below, &self.run.begun.caches)?;
        }
        let begun = &mut self.run.begun;
        (begun.generation, begun.start, begun.keep) = (session.generation.clone(), start, begin.keep);
        begun.hidden.extend(begin.hidden);
        begun.write(&self.run.dir)?;
        self.edition = self.draft.edition()?;
        self.run.originals = Originals::new(session.ledger.bases);
        Ok(session.outcome)
    }

    /// Copies what changed since the last checkpoint into the draft, while the guest lives on.
    pub fn checkpoint(&mut self) -> Result<Changes> {
        if !self.run.begun.keep || self.run.delivered()?.is_none() && self.upper.list(&RelPath::root())?.is_empty() {
            return Ok(Changes::default());
        }
        self.run.tidy()?;
        let mut session = self.draft.lock()?;
        let changes = session.absorb_instalment(&self.run)?;
        Ok(changes.with(session.outcome))
    }

    /// Merges or drops what the dead guest wrote. The answer leaves out what checkpoints have reported.
    pub fn finish(&mut self) -> Result<Changes> {
        if self.run.begun.generation.is_empty() {
            return Ok(Changes::default());
        }
        self.run.tidy()?;
        let mut session = self.draft.lock_for(Some(&self.run.dir))?;
        let changes = if self.run.begun.keep {
            session.bin = Some(Store::create(&self.run.dir.join("replaced"))?);
            session.absorb_run(&self.run)?
        } else {
            session.count(&self.upper, &self.run)?
        };
        Begun::clear(&self.run.dir)?;
        self.run.begun.generation.clear();
        Ok(changes.with(session.outcome))
    }

    /// Frees the layer's space. One that is begun and not finished is left to be merged.
    pub fn remove(self) {
        let Self { draft, _alive: alive, session, .. } = self;
        drop((alive, session));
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
}
