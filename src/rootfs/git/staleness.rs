//! What of the guest's git state gives way when the host's has moved. No commit is dropped: a tip
//! that loses its name is kept under `refs/sandbox/set-aside/`.

use std::collections::BTreeMap;

use anyhow::Result;
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::checkout::{is_object_id, set_aside_name};
use crate::tree::{RelPath, Tree};

/// The draft's note of the [`State`] that its git files build on.
pub const BASE_NOTE: &str = ".git/sandbox-base";

/// An operation in progress makes no sense on another commit.
const TIED_TO_HEAD: &str = "HEAD index ORIG_HEAD MERGE_HEAD MERGE_MODE MERGE_MSG AUTO_MERGE CHERRY_PICK_HEAD \
    REVERT_HEAD REBASE_HEAD rebase-merge rebase-apply sequencer";

/// By the path of the git folder.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State(pub(super) BTreeMap<String, RepositoryState>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RepositoryState {
    /// As in the file: `ref: NAME`, or a commit.
    pub head: String,
    pub refs: BTreeMap<String, String>,
    /// Digests.
    pub index: String,
    pub config: String,
}

pub enum Step {
    /// The host's version of this path shows again, if there is one.
    GiveWay(RelPath),
    Write(RelPath, String),
}

impl RepositoryState {
    fn branch(&self) -> Option<&str> {
        self.head.strip_prefix("ref: ")
    }

    fn commit(&self) -> Option<&String> {
        self.branch().map_or(Some(&self.head), |branch| self.refs.get(branch))
    }
}

impl State {
    /// `guest` holds what the guest has written in the checkout, and may hold the host's files too.
    pub fn steps_since(&self, old: &Self, guest: &Tree) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for (folder, new) in &self.0 {
            if let Some(old) = old.0.get(folder).filter(|old| *old != new) {
                Comparison { folder: RelPath::new(folder)?, guest, old, new, steps: &mut steps }.make();
            }
        }
        Ok(steps)
    }
}

struct Comparison<'a> {
    folder: RelPath,
    guest: &'a Tree,
    old: &'a RepositoryState,
    new: &'a RepositoryState,
    steps: &'a mut Vec<Step>,
}

impl Comparison<'_> {
    fn make(mut self) {
        let (old, new) = (self.old, self.new);
        let has_moved = |name: &str| old.refs.get(name) != new.refs.get(name);
        let own_head = self.read("HEAD").filter(|head| *head != old.head);
        let own_tip = old.branch().and_then(|branch| self.read(branch)).filter(|tip| Some(tip) != old.commit());
        if old.refs != new.refs {
            let packed = self.read("packed-refs").unwrap_or_default();
            for (id, name) in
                packed.lines().filter_map(|line| line.split_once(' ')).filter(|(id, _)| is_object_id(id.as_bytes()))
            {
                if old.refs.get(name).is_none_or(|host| host != id) && self.read(name).is_none() {
                    if has_moved(name) { self.set_aside(name, id) } else { self.write(name, id) }
                }
            }
            self.give_way("packed-refs");
        }
        for name in old
            .refs
            .keys()
            .chain(new.refs.keys().filter(|name| !old.refs.contains_key(*name)))
            .filter(|name| has_moved(name))
        {
            if let Some(id) = self.read(name) {
                self.set_aside(name, &id);
                self.give_way(name);
            }
        }
        if old.head != new.head || old.commit() != new.commit() {
            own_head.inspect(|id| self.set_aside("HEAD", id));
            // The host's index goes with the host's commit, also on a branch that the guest had moved.
            if let Some((branch, id)) =
                new.branch().filter(|branch| !has_moved(branch)).and_then(|branch| Some((branch, self.read(branch)?)))
            {
                self.set_aside(branch, &id);
                self.give_way(branch);
            }
            TIED_TO_HEAD.split(' ').for_each(|name| self.give_way(name));
        } else if old.index != new.index && own_head.is_none() && own_tip.is_none() {
            self.give_way("index");
        }
        if old.config != new.config {
            self.give_way("config");
        }
    }

    fn path(&self, name: &str) -> Option<RelPath> {
        RelPath::new(name).ok().map(|name| self.folder.join(name))
    }

    fn read(&self, name: &str) -> Option<String> {
        Some(self.guest.read(&self.path(name)?, 64 << 20).ok()?.to_str_lossy().trim().into())
    }

    fn write(&mut self, name: &str, id: &str) {
        self.steps.extend(
            self.path(name).filter(|_| name.starts_with("refs/")).map(|path| Step::Write(path, format!("{id}\n"))),
        );
    }

    fn give_way(&mut self, name: &str) {
        self.steps.extend(self.path(name).map(Step::GiveWay));
    }

    fn set_aside(&mut self, name: &str, id: &str) {
        let is_the_hosts =
            [self.old, self.new].iter().any(|host| host.refs.values().any(|known| known == id) || host.head == id);
        if let Some(kept) = set_aside_name(name, id).filter(|_| !is_the_hosts) {
            self.write(&kept, id);
        }
    }
}
