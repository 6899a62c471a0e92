//! What a layer records of its run, so that any later process can merge it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::ledger::{LARGEST_BASE, Seen};
use super::originals::Originals;
use super::store::{PERMISSIONS, Store, ownerless};
use super::{read_json, stack, write_json};
use crate::state;
use crate::tree::{Kind, RelPath, Stamp, Tree};

const BEGUN: &str = "begun.json";
const EDITS: &str = "edits.jsonl";

/// While this file exists the layer has yet to be merged, and its generation is pinned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Begun {
    pub generation: String,
    /// The guest saw every host entry whose ctime is no later than this.
    pub start: i64,
    pub keep: bool,
    pub hidden: BTreeSet<RelPath>,
    pub caches: Vec<RelPath>,
}

/// Something that was done in the upper layer on the user's behalf.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub path: RelPath,
    /// What the guest has been shown of the host's.
    pub host: Option<Stamp>,
    pub left: Left,
}

/// What an edit has left in the upper layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Left {
    /// A file or link.
    Copy(Seen),
    Folder,
    Removal,
    /// A removal that hides a secret.
    Mask,
    /// Nothing of the ignored tree that was there: the guest has the host's, as of this time.
    Renewed(i64),
    /// Half an edit, or something that was needed on the way.
    Litter,
    /// Nothing: what is there is the guest's own.
    Own,
}

#[derive(Debug, Default)]
pub struct RunLog {
    pub dir: PathBuf,
    pub begun: Begun,
    pub edits: BTreeMap<RelPath, Edit>,
    /// Where an edit has taken the place of what the run's generation has.
    pub replaced: BTreeSet<RelPath>,
    /// When each ignored tree was last renewed.
    pub renewed: BTreeMap<RelPath, i64>,
    /// These are not stored. Without them, a file that the user has only touched is a conflict.
    pub originals: Originals,
}

/// What decides a path in the layers above the host.
enum Top<'a> {
    Entry(&'a Store, Stamp),
    Covered,
    Host,
}

impl Begun {
    pub fn read(layer: &Path) -> Result<Option<Self>> {
        read_json(&layer.join(BEGUN))
    }

    pub fn write(&self, layer: &Path) -> Result<()> {
        write_json(&layer.join(BEGUN), self)
    }

    pub fn clear(layer: &Path) -> Result<()> {
        Tree::found(fs::remove_file(layer.join(BEGUN)))
            .map(drop)
            .with_context(|| format!("cannot end {}", layer.display()))
    }
}

impl RunLog {
    /// For a run that has lost its process.
    pub fn load(dir: &Path, begun: Begun) -> Result<Self> {
        let mut log = Self { dir: dir.into(), begun, ..Self::default() };
        let lines = Tree::found(fs::read(dir.join(EDITS)))?.unwrap_or_default();
        // A kill can cut the last line short.
        serde_json::Deserializer::from_slice(&lines).into_iter().map_while(Result::ok).for_each(|edit| log.note(edit));
        log.tidy()?;
        Ok(log)
    }

    /// Leaves only what may be merged. No edit may be under way.
    pub fn tidy(&mut self) -> Result<()> {
        let upper = self.upper()?;
        self.edits.values().filter(|edit| edit.left == Left::Litter).try_for_each(|edit| upper.remove(&edit.path))?;
        self.disown_rewritten(&RelPath::root())
    }

    /// What the upper layer has at `path`, if that is a file or a link.
    pub fn copy_at(&self, path: &RelPath) -> Result<Option<Seen>> {
        let upper = self.upper()?;
        let stamp = upper.stamp(path)?.filter(|stamp| matches!(stamp.kind, Kind::File | Kind::Link));
        let digest = |stamp| Some(state::digest(&upper.read(path, &stamp, LARGEST_BASE).ok()??));
        Ok(stamp.map(|stamp| Seen { stamp: ownerless(stamp), digest: digest(stamp), database: false }))
    }

    /// A program can replace a forwarded file and keep its time, as tar and `cp -p` do. It is then the guest's.
    pub fn disown_rewritten(&mut self, top: &RelPath) -> Result<()> {
        let (upper, delivered, mut changed) = (self.upper()?, self.delivered()?, Vec::new());
        let was_deleted = |path| delivered.as_ref().map_or(Ok(false), |delivered| stack::covers(delivered, path));
        for (path, edit) in top.entries_in(&self.edits) {
            let left = match (&edit.left, upper.stamp(path)?) {
                // Once the guest has used the name again, a whiteout there is its own.
                (Left::Removal | Left::Mask, Some(now)) if now.kind != Kind::Whiteout => Left::Own,
                (_, Some(_)) if self.is_copied_in(path) && was_deleted(path)? => Left::Own,
                (Left::Copy(then), Some(now)) if now != then.stamp => {
                    let shape = |seen: &Seen| (seen.stamp.mode, seen.stamp.mtime, seen.digest.clone());
                    let copy = self.copy_at(path)?.filter(|now| now.digest.is_some() && shape(now) == shape(then));
                    copy.map_or(Left::Own, Left::Copy)
                }
                _ => continue,
            };
            changed.push(Edit { left, ..edit.clone() });
        }
        changed.into_iter().try_for_each(|edit| self.append(edit))
    }

    /// The layer in which the guest saw `path`, of `seen`: what it has delivered, and its generation.
    pub fn saw<'a>(&self, seen: &'a [Store], path: &RelPath) -> Result<Option<(&'a Store, Stamp)>> {
        Ok(if let Top::Entry(layer, stamp) = self.top_of(seen, path)? { Some((layer, stamp)) } else { None })
    }

    /// Whether one of `seen` took `path` from the guest, be it with a folder above it.
    pub fn saw_deleted(&self, seen: &[Store], path: &RelPath) -> Result<bool> {
        Ok(matches!(self.top_of(seen, path)?, Top::Covered | Top::Entry(_, Stamp { kind: Kind::Whiteout, .. })))
    }

    fn top_of<'a>(&self, seen: &'a [Store], path: &RelPath) -> Result<Top<'a>> {
        let is_replaced = path.lineage().any(|step| self.replaced.contains(&step));
        for layer in &seen[..seen.len().saturating_sub(is_replaced.into())] {
            if let Some(stamp) = layer.stamp(path)? {
                return Ok(Top::Entry(layer, stamp));
            }
            if stack::covers(layer, path)? {
                return Ok(Top::Covered);
            }
        }
        Ok(Top::Host)
    }

    pub fn append(&mut self, edit: Edit) -> Result<()> {
        let line = serde_json::to_string(&edit)? + "\n";
        self.note(edit);
        let file = File::options().create(true).append(true).open(self.dir.join(EDITS));
        file.and_then(|mut file| file.write_all(line.as_bytes())).context("cannot record an edit of the user's")
    }

    fn note(&mut self, edit: Edit) {
        if edit.left == Left::Mask {
            self.begun.hidden.insert(edit.path.clone());
        } else if edit.host.is_some() {
            self.begun.hidden.remove(&edit.path);
        }
        if matches!(edit.left, Left::Removal | Left::Mask | Left::Renewed(_)) {
            edit.path.take_from(&mut self.edits);
        }
        match edit.left {
            Left::Own | Left::Folder | Left::Litter => false,
            Left::Renewed(time) => {
                self.renewed.insert(edit.path.clone(), time);
                self.replaced.retain(|path| !path.is_within(&edit.path));
                true
            }
            _ => self.replaced.insert(edit.path.clone()),
        };
        self.edits.insert(edit.path.clone(), edit);
    }

    /// A folder that was forwarded hides the host's, so the guest's deletions there leave no whiteout.
    /// Makes `changes`, the upper layer or an instalment of it, say what it would over the host's folder.
    pub fn open_users_folders(&self, changes: &Store, host: &Store) -> Result<()> {
        let (upper, delivered) = (self.upper()?, self.delivered()?);
        for (path, edit) in &self.edits {
            let Some(forwarded) = edit.host else { continue };
            if edit.left == Left::Folder && changes.is_dir(path)? {
                changes.set_opaque(path, false)?;
            }
            let is_forwarded =
                |now: Stamp| if now.kind == Kind::Dir { now.ino == forwarded.ino } else { ownerless(now) == forwarded };
            if upper.stamp(path)?.is_none()
                && upper.is_dir(&path.parent().unwrap_or_default())?
                && changes.stamp(path)?.is_none()
                && host.stamp(path)?.is_some_and(is_forwarded)
                && delivered.as_ref().map_or(Ok(None), |delivered| delivered.kind(path))? != Some(Kind::Whiteout)
            {
                changes.create_parents(path, &upper)?;
                changes.create_whiteout(path)?;
            }
        }
        Ok(())
    }

    /// Whether the upper layer's `entry` is still as it was written for the user.
    pub fn is_users(&self, path: &RelPath, entry: &Stamp) -> bool {
        let shape = |stamp: &Stamp| (stamp.kind, stamp.mode & PERMISSIONS);
        self.edits.get(path).is_some_and(|edit| match &edit.left {
            Left::Copy(copy) => shape(entry) == shape(&copy.stamp) && entry.mtime == copy.stamp.mtime,
            Left::Folder => edit.host.is_some_and(|host| shape(entry) == shape(&host)),
            Left::Removal | Left::Mask => entry.kind == Kind::Whiteout,
            Left::Renewed(_) | Left::Litter | Left::Own => false,
        })
    }
}
