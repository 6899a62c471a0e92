//! Merging a run into the draft: all at once when it ends, or in instalments while it lives.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::run_log::{Left, RunLog};
use super::stack::{self, Folding, Whiteouts, is_too_deep};
use super::store::Store;
use super::survey::Surveyor;
use super::{Changes, Draft, Session, now, read_json, write_json};
use crate::state;
use crate::tree::{Kind, RelPath, Stamp};

/// No kernel's file times lag further behind the clock.
const CLOCK_TICK: i64 = 10_000_000;

/// The upper layer as of the last instalment. It spares a look at files that are still among those delivered.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(with = "super::pairs")]
    entries: BTreeMap<RelPath, Known>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Known {
    stamp: Stamp,
    /// It was written so shortly before the look that another write could have the same ctime.
    racy: bool,
}

impl RunLog {
    pub(super) fn part(&self, name: &str) -> PathBuf {
        self.dir.join("instalments").join(name)
    }

    pub fn upper(&self) -> Result<Store> {
        Store::ours(&self.dir.join("tree"))
    }

    /// Links to what the instalments so far have put in the draft, if there were any.
    pub fn delivered(&self) -> Result<Option<Store>> {
        self.part("delivered").exists().then(|| Store::ours(&self.part("delivered"))).transpose()
    }

    pub fn begin_delivering(&self) -> Result<Store> {
        Store::create(&self.part("delivered"))
    }
}

impl Draft {
    /// The layers in which the guest of `run` has seen the draft: what it has delivered, and its generation.
    pub(super) fn seen_by(&self, run: &RunLog) -> Result<Vec<Store>> {
        let generation = Store::ours(&self.generation(&run.begun.generation).join("tree"))?;
        Ok(run.delivered()?.into_iter().chain([generation]).collect())
    }
}

impl Session {
    /// Merges a run whose guest is dead.
    pub(super) fn absorb_run(&mut self, run: &RunLog) -> Result<Changes> {
        self.set_aside_held(run)?;
        let changes = if run.delivered()?.is_some() {
            self.absorb_instalment(run)?
        } else {
            let changes = self.count(&run.upper()?, run)?;
            self.absorb(&run.upper()?, run, &self.draft.seen_by(run)?)?;
            changes
        };
        let caches = Store::ours(&run.dir.join("home"))?;
        for cache in &run.begun.caches {
            if !caches.list(cache)?.is_empty() {
                self.writable()?;
                stack::fold_cache(&caches, &Store::ours(&self.dir().join("home"))?, cache)?;
            }
        }
        Ok(changes)
    }

    /// Merges a copy of what changed in the upper layer since the last call.
    pub(super) fn absorb_instalment(&mut self, run: &RunLog) -> Result<Changes> {
        let [staged, links] = ["staged", "links"].map(|name| {
            state::remove_tree(&run.part(name))?;
            Store::create(&run.part(name))
        });
        let (staged, links, delivered) = (staged?, links?, run.begin_delivering()?);
        let mut instalment = Instalment {
            run,
            upper: run.upper()?,
            staged: &staged,
            delivered: &delivered,
            before: read_json(&run.part("manifest.json"))?.unwrap_or_default(),
            after: Manifest::default(),
            start: now(),
            copies: HashMap::new(),
        };
        instalment.folder(&RelPath::root(), false)?;
        let changes = self.count(&staged, run)?;
        stack::link_tree(&staged, &links)?;
        self.absorb(&staged, run, &self.draft.seen_by(run)?)?;
        for (path, kind) in links.list(&RelPath::root())? {
            Folding { upper: &links, lower: &delivered, bin: None }.fold(&path, kind, Whiteouts::All)?;
        }
        write_json(&run.part("manifest.json"), &instalment.after)?;
        Ok(changes)
    }

    /// Makes `upper` ready to be merged, and says how it differs from what its guest saw before.
    pub(super) fn count(&mut self, upper: &Store, run: &RunLog) -> Result<Changes> {
        run.open_users_folders(upper, &self.host)?;
        let seen = self.draft.seen_by(run)?;
        let host = &self.host;
        let surveyor = Surveyor {
            top: upper,
            classifier: &mut self.classifier,
            is_unseen: &|path, stamp| {
                run.begun.hidden.contains(path) && host.stamp(path).is_ok_and(|host| host == Some(*stamp))
            },
            is_foreign: &|path, entry| run.is_users(path, entry),
            opens: &|_| false,
        };
        let mut survey = surveyor.over(&seen.iter().chain([host]).collect::<Vec<_>>())?;
        survey.changes.retain(|change| !change.new.is_some_and(|new| run.is_users(&change.path, &new)));
        let mut changes = Changes::of(&survey, &self.draft)?;
        changes.has_objects = upper.is_dir(&RelPath::root().join(".git").join("objects"))?;
        Ok(changes)
    }
}

struct Instalment<'a> {
    run: &'a RunLog,
    upper: Store,
    staged: &'a Store,
    delivered: &'a Store,
    before: Manifest,
    after: Manifest,
    start: i64,
    /// Hard links cost the guest nothing, so a file with many names is copied once.
    copies: HashMap<Stamp, RelPath>,
}

impl Instalment<'_> {
    /// `anew`: the folder is staged as opaque, so all it holds must be staged too.
    fn folder(&mut self, folder: &RelPath, anew: bool) -> Result<()> {
        let mut delivered: HashMap<_, _> = self.delivered.list(folder)?.into_iter().filter(|_| !anew).collect();
        for (path, _) in self.upper.list(folder)? {
            let kind = delivered.remove(&path);
            let known = kind.and_then(|_| self.before.entries.get(&path).copied());
            match self.entry(&path, kind, known, anew) {
                // The guest is still at work. The next instalment has what became of the entry.
                Err(error) if is_race(&error) => self.after.entries.extend(known.map(|known| (path, known))),
                staged => staged?,
            }
        }
        // An entry that only the upper layer had leaves no whiteout when it is deleted.
        for (path, _) in delivered.iter().filter(|(_, kind)| **kind != Kind::Whiteout) {
            self.staged.create_parents(path, &self.upper)?;
            self.staged.create_whiteout(path)?;
        }
        Ok(())
    }

    /// `had` is the kind of what was delivered at `path`. That is never sent again, since a later run may have built on it.
    fn entry(&mut self, path: &RelPath, had: Option<Kind>, known: Option<Known>, anew: bool) -> Result<()> {
        let Some(stamp) = self.upper.stamp(path)?.filter(|stamp| stamp.kind != Kind::Special && !is_too_deep(path))
        else {
            return Ok(());
        };
        let is_had = had == Some(stamp.kind);
        // A folder of the user's replaces nothing in the draft, so what has vanished from it must be named.
        let seals = stamp.kind == Kind::Dir
            && self.upper.is_opaque(path)?
            && self.run.edits.get(path).is_none_or(|edit| edit.left != Left::Folder)
            && !(is_had && self.delivered.is_opaque(path)?);
        let is_delivered = is_had
            && match stamp.kind {
                Kind::Whiteout => true,
                Kind::Dir => !seals && self.delivered.stamp(path)?.is_some_and(|had| had.mode == stamp.mode),
                _ if known.is_some_and(|known| known.stamp == stamp && !known.racy) => true,
                _ => {
                    // The draft moves the times of the files that it shares with the delivered ones.
                    let is_untouched = known.is_some_and(|known| known.stamp.mtime == stamp.mtime)
                        || self.delivered.stamp(path)?.is_some_and(|had| had.mtime >= stamp.mtime);
                    is_untouched && self.upper.same(path, self.delivered, path)?
                }
            };
        let is_hosts = !anew && self.run.is_copied_in(path) && self.run.is_users(path, &stamp);
        if !is_delivered && !is_hosts {
            self.staged.create_parents(path, &self.upper)?;
            if stamp.kind == Kind::Dir {
                self.staged.create_dir(path, stamp.mode)?;
                self.staged.set_opaque(path, seals)?;
            } else if let Some(first) = self.copies.get(&stamp) {
                self.staged.link(first, self.staged, path)?;
            } else {
                self.upper.copy(path, self.staged, path)?;
                self.copies.insert(stamp, path.clone());
            }
        }
        self.after.entries.insert(path.clone(), Known { stamp, racy: stamp.ctime > self.start - CLOCK_TICK });
        if stamp.kind == Kind::Dir { self.folder(path, anew || seals) } else { Ok(()) }
    }
}

fn is_race(error: &anyhow::Error) -> bool {
    error.root_cause().downcast_ref::<std::io::Error>().is_some_and(|cause| {
        use std::io::ErrorKind::{InvalidInput, NotADirectory, NotFound};
        matches!(cause.kind(), NotFound | NotADirectory | InvalidInput)
            || matches!(cause.raw_os_error(), Some(libc::ELOOP | libc::ENXIO))
    })
}
