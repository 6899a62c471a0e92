//! What a layer records of its run, so that any later process can merge it.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::store::PERMISSIONS;
use super::{read_json, write_json};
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

/// Something that was written to the upper layer on the user's behalf.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub path: RelPath,
    /// What the host had. `None` is a removal.
    pub host: Option<Stamp>,
    /// The time that the guest's copy was given.
    pub mtime: i64,
    /// The removal hides a secret.
    pub hides: bool,
}

#[derive(Debug, Default)]
pub struct RunLog {
    pub dir: PathBuf,
    pub begun: Begun,
    pub edits: HashMap<RelPath, Edit>,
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
    pub fn load(dir: &Path, begun: Begun) -> Result<Self> {
        let mut log = Self { dir: dir.into(), begun, edits: HashMap::new() };
        let lines = Tree::found(fs::read(dir.join(EDITS)))?.unwrap_or_default();
        // A kill can cut the last line short.
        serde_json::Deserializer::from_slice(&lines).into_iter().map_while(Result::ok).for_each(|edit| log.note(edit));
        Ok(log)
    }

    pub fn append(&mut self, edit: Edit) -> Result<()> {
        let line = serde_json::to_string(&edit)? + "\n";
        self.note(edit);
        let file = File::options().create(true).append(true).open(self.dir.join(EDITS));
        file.and_then(|mut file| file.write_all(line.as_bytes())).context("cannot record an edit of the user's")
    }

    fn note(&mut self, edit: Edit) {
        if edit.hides {
            self.begun.hidden.insert(edit.path.clone());
        }
        self.edits.insert(edit.path.clone(), edit);
    }

    /// Whether the upper layer's `entry` is still as it was written for the user.
    pub fn is_users(&self, path: &RelPath, entry: &Stamp) -> bool {
        self.edits.get(path).is_some_and(|edit| match edit.host {
            None => entry.kind == Kind::Whiteout,
            Some(host) if host.kind == Kind::Dir => entry.kind == Kind::Dir,
            Some(host) => {
                let shape = |stamp: &Stamp| (stamp.kind, stamp.mode & PERMISSIONS);
                shape(entry) == shape(&host) && entry.mtime == edit.mtime
            }
        })
    }
}
