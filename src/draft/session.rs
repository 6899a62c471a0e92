//! The draft under its lock.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Result;

use super::ledger::{Base, Ledger};
use super::run_log::{Begun, RunLog};
use super::store::Store;
use super::{Draft, Reconciled, children, claim, read_json, stack, write_json};
use crate::checkout::Classifier;
use crate::state;
use crate::tree::RelPath;

pub struct Session {
    _lock: File,
    pub(super) draft: Draft,
    pub(super) generation: String,
    /// Whether a run has this generation as a lower layer, so that it must not change.
    pinned: bool,
    pub(super) tree: Store,
    pub(super) host: Store,
    pub(super) classifier: Classifier,
    pub(super) ledger: Ledger,
    saved: Ledger,
    /// What has given way to the user's edits since the lock was taken.
    pub(super) outcome: Reconciled,
    /// The ignored trees at, above or beneath these paths are searched whole for the user's changes.
    pub(super) wanted: Vec<RelPath>,
    /// Where replaced folders go if someone is waiting: removing an old `node_modules` takes long.
    pub(super) bin: Option<Store>,
}

impl Draft {
    /// Takes the lock, and completes whatever a killed process left half done.
    pub fn lock(&self) -> Result<Session> {
        self.lock_for(None)
    }

    /// The same for the run in `ended`, whose guest no longer looks at its generation.
    pub(super) fn lock_for(&self, ended: Option<&PathBuf>) -> Result<Session> {
        let lock = self.mutex()?;
        let generation = self.current()?;
        let ledger: Ledger = read_json(&self.generation(&generation).join("ledger.json"))?.unwrap_or_default();
        let mut session = Session {
            _lock: lock,
            draft: self.clone(),
            tree: Store::ours(&self.generation(&generation).join("tree"))?,
            generation,
            pinned: true,
            host: Store::host(&self.checkout)?,
            classifier: Classifier::new(&self.checkout, &self.dirs)?,
            saved: ledger.clone(),
            ledger,
            outcome: Reconciled::default(),
            wanted: Vec::new(),
            bin: None,
        };
        let is_inherited = self.is_inherited()?;
        let mut runs = Vec::new();
        for layer in self.layers()? {
            runs.extend(Begun::read(&layer)?.map(|begun| (layer, begun)));
        }
        runs.sort_by_key(|(_, begun)| begun.start);
        let pins = |runs: &[(PathBuf, Begun)], generation: &str, but: Option<&PathBuf>| {
            runs.iter().any(|(layer, begun)| begun.generation == generation && Some(layer) != but)
        };
        session.pinned = pins(&runs, &session.generation, None);
        session.recover_release()?;
        for (layer, begun) in runs.clone() {
            let Some(_orphan) = claim(&layer) else { continue };
            session.pinned = pins(&runs, &session.generation, Some(&layer));
            if begun.keep {
                session.absorb_run(&RunLog::load(&layer, begun)?)?;
            }
            Begun::clear(&layer)?;
            runs.retain(|(other, _)| *other != layer);
        }
        session.pinned = pins(&runs, &session.generation, ended);
        if is_inherited {
            session.start_afresh()?;
        }
        Ok(session)
    }
}

impl Session {
    pub fn host(&self) -> &Store {
        &self.host
    }

    pub fn draft(&self) -> &Draft {
        &self.draft
    }

    pub fn classifier(&mut self) -> &mut Classifier {
        &mut self.classifier
    }

    pub fn tree(&self) -> &Store {
        &self.tree
    }

    /// Runs that ended before this time have no part in the draft.
    pub fn first_run(&self) -> i64 {
        self.ledger.first_run.unwrap_or(self.ledger.active)
    }

    pub(super) fn dir(&self) -> PathBuf {
        self.draft.generation(&self.generation)
    }

    /// `tree/`, ready to be changed. A pinned generation is first copied, by hard links.
    pub(super) fn writable(&mut self) -> Result<&Store> {
        if self.pinned {
            let name = self.draft.new_generation()?;
            let copy = self.draft.generation(&name);
            for part in ["tree", "home"] {
                stack::link_tree(&Store::ours(&self.dir().join(part))?, &Store::ours(&copy.join(part))?)?;
            }
            write_json(&copy.join("ledger.json"), &self.saved)?;
            self.draft.make_current(&name)?;
            (self.tree, self.generation, self.pinned) = (Store::ours(&copy.join("tree"))?, name, false);
        }
        Ok(&self.tree)
    }

    /// Shelves all that was written in an earlier checkout at this path, or an earlier job.
    fn start_afresh(&mut self) -> Result<()> {
        for (path, _) in self.tree.list(&RelPath::root())? {
            let is_bare_git = path.as_bytes() == b".git" && !self.tree.is_dir(&path.join("objects"))?;
            if !is_bare_git && !self.ledger.is_echo(&path) {
                self.shelve_drafted(&path)?;
            }
        }
        state::remove_tree(&self.closed_record())?;
        self.generation = self.draft.new_generation()?;
        self.draft.make_current(&self.generation)?;
        (self.tree, self.pinned) = (Store::ours(&self.dir().join("tree"))?, false);
        (self.ledger, self.saved) = Default::default();
        Ok(())
    }

    /// A folder for what is about to be renamed into `tree/`, and a free name in it.
    pub(super) fn scratch(&self) -> Result<(Store, RelPath)> {
        let (scratch, name) = (Store::create(&self.draft.dir.join("scratch"))?, RelPath::root().join("entry"));
        scratch.remove(&name)?;
        Ok((scratch, name))
    }

    pub(super) fn base_copy(&self, digest: &str) -> PathBuf {
        self.draft.dir.join("bases").join(digest)
    }

    pub(super) fn save(&mut self) -> Result<()> {
        if self.ledger == self.saved {
            return Ok(());
        }
        write_json(&self.dir().join("ledger.json"), &self.ledger)?;
        self.saved = self.ledger.clone();
        let needed: HashSet<&str> = self.ledger.bases.values().filter_map(Base::digest).collect();
        for copy in children(&self.draft.dir.join("bases"))? {
            if !copy.file_name().and_then(|name| name.to_str()).is_some_and(|name| needed.contains(name)) {
                fs::remove_file(copy)?;
            }
        }
        Ok(())
    }
}
