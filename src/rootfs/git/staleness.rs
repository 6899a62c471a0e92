//! What of the guest's git state gives way when the host's has changed: only what the host has changed
//! too. `HEAD`, the index and a stopped merge or rebase count as one. No commit is dropped: a tip that
//! loses its name is kept under `refs/sandbox/set-aside/`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use bstr::ByteSlice;

use super::copied::ABOUT_HEAD;
use super::state::{Refs, RepositoryState, State, packed};
use super::{index, stashes};
use crate::checkout::{AUTOSTASHES, OPERATIONS, STASH, STASH_LOG, set_aside_name, tips_in};
use crate::tree::{Kind, RelPath, Tree};

const LARGEST_GUEST_FILE: u64 = 128 << 20;

pub enum Step {
    /// The host's version of this file or folder shows again, if there is one.
    GiveWay(RelPath),
    Write(RelPath, String),
}

impl State {
    /// In the order to take them. `guest` holds what the guest has written in the checkout, and may hold
    /// the host's files too.
    pub fn steps_since(&self, old: &Self, guest: &Tree) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for (folder, new) in &self.0 {
            if let Some(old) = old.0.get(folder).filter(|old| *old != new) {
                let guest = Guest::new(guest, RelPath::new(folder)?, old);
                let hosts = [old, new].into_iter().flat_map(|host| host.refs.values().chain([&host.head]));
                Comparison { guest: &guest, old, new, hosts: hosts.map(String::as_str).collect(), steps: &mut steps }
                    .make();
            }
        }
        Ok(steps)
    }
}

/// One git folder as the guest has left it.
struct Guest<'a> {
    tree: &'a Tree,
    folder: RelPath,
    head: String,
    packed: Refs,
}

impl<'a> Guest<'a> {
    fn new(tree: &'a Tree, folder: RelPath, given: &RepositoryState) -> Self {
        let mut guest = Self { tree, folder, head: String::new(), packed: Refs::new() };
        guest.head = guest.text("HEAD").map_or(given.head.clone(), |head| head.trim().into());
        guest.packed = match guest.text("packed-refs") {
            Some(text) => tips_in("packed-refs", &text).into_iter().map(|(name, id)| (name, id.into())).collect(),
            None => given.refs.clone(),
        };
        guest
    }

    fn path(&self, name: &str) -> Option<RelPath> {
        RelPath::new(name).ok().map(|name| self.folder.join(name))
    }

    fn has(&self, name: &str) -> bool {
        self.path(name).and_then(|path| self.tree.stamp(&path).ok()?).is_some_and(|found| found.kind != Kind::Whiteout)
    }

    fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        self.tree.read(&self.path(name)?, LARGEST_GUEST_FILE).ok()
    }

    fn text(&self, name: &str) -> Option<String> {
        Some(self.bytes(name)?.to_str_lossy().into())
    }

    fn tip(&self, name: &str) -> Option<String> {
        self.text(name).map(|id| id.trim().into()).or_else(|| self.packed.get(name).cloned())
    }
}

struct Comparison<'a> {
    guest: &'a Guest<'a>,
    old: &'a RepositoryState,
    new: &'a RepositoryState,
    /// The commits that the host names in either.
    hosts: HashSet<&'a str>,
    steps: &'a mut Vec<Step>,
}

impl Comparison<'_> {
    fn make(mut self) {
        let (old, new) = (self.old, self.new);
        let (tied, others): (Vec<_>, Vec<_>) = differing(&old.files, &new.files)
            .into_iter()
            .filter(|file| *file != STASH_LOG)
            .partition(|file| *file == "index" || ABOUT_HEAD.contains(file) || is_operation(file));
        let has_moved_on =
            old.head != new.head || old.commit() != new.commit() || tied.iter().any(|file| is_operation(file));
        let mut moved = differing(&old.refs, &new.refs);
        // The host's index goes with the host's commit, also on a branch that only the guest had moved.
        moved.extend(new.branch().filter(|_| has_moved_on));
        if !has_moved_on {
            self.stay_on_commit(&moved);
        }
        self.merge_refs(moved);
        others.iter().for_each(|file| self.replace(file));
        if has_moved_on {
            AUTOSTASHES.iter().for_each(|file| self.keep_tips(file));
            ["HEAD", "index"].iter().chain(OPERATIONS).chain(ABOUT_HEAD).for_each(|file| self.replace(file));
        } else if !tied.is_empty() && !self.is_at_work() {
            tied.iter().for_each(|file| self.replace(file));
        }
    }

    /// Whether the guest's index is for another commit than the host's, or holds work of its own.
    fn is_at_work(&self) -> bool {
        let (guest, old) = (self.guest, self.old);
        let is_hosts = |staged: String| [old, self.new].iter().any(|host| host.files.get("index") == Some(&staged));
        guest.head != old.head
            || old.branch().is_some_and(|branch| guest.tip(branch).as_ref() != old.commit())
            || !old.files.keys().any(|file| is_operation(file)) && OPERATIONS.iter().any(|name| guest.has(name))
            || guest.bytes("index").and_then(|index| index::staged(&index)).is_some_and(|staged| !is_hosts(staged))
    }

    /// Detaches `HEAD` from a branch that the host takes elsewhere, or the next commit would undo that move.
    fn stay_on_commit(&mut self, moved: &BTreeSet<&str>) {
        let Some(branch) = self.guest.head.strip_prefix("ref: ").filter(|branch| moved.contains(branch)) else {
            return;
        };
        if let Some(tip) = self.guest.tip(branch).filter(|tip| self.new.refs.get(branch) != Some(tip)) {
            self.write("HEAD", format!("{tip}\n"));
        }
    }

    /// The refs that the host has not `moved` stay as the guest has them, also if it has deleted them.
    fn merge_refs(&mut self, moved: BTreeSet<&str>) {
        let (guest, old, new) = (self.guest, self.old, self.new);
        let mut wanted: BTreeMap<_, _> = moved.into_iter().map(|name| (name, new.refs.get(name).cloned())).collect();
        let mut stashes = Vec::new();
        if old.stashes != new.stashes || wanted.contains_key(STASH) {
            let own = guest.text(STASH_LOG).map_or_else(|| old.stashes.clone(), |log| stashes::parse(&log));
            stashes = stashes::merge(&old.stashes, &new.stashes, if guest.tip(STASH).is_some() { &own } else { &[] });
            if stashes == new.stashes {
                self.give_way(STASH_LOG);
                wanted.insert(STASH, new.refs.get(STASH).cloned());
            } else {
                self.write(STASH_LOG, stashes::log(&stashes));
                wanted.insert(STASH, stashes.last().map(|newest| newest.id.clone()));
            }
        }
        if wanted.is_empty() {
            return;
        }
        let stashed: HashSet<_> = stashes.iter().chain(&old.stashes).map(|stash| &stash.id).collect();
        let mut refs = guest.packed.clone();
        for (&name, id) in &wanted {
            let own = guest.tip(name).filter(|tip| old.refs.get(name) != Some(tip));
            own.filter(|tip| !stashed.contains(tip)).inspect(|tip| self.set_aside(name, tip));
            refs.remove(name);
            refs.extend(id.clone().map(|id| (name.into(), id)));
        }
        if refs == new.refs {
            self.give_way("packed-refs")
        } else {
            self.write("packed-refs", packed(&refs))
        }
        wanted.into_keys().filter(|name| guest.text(name).is_some()).for_each(|name| self.give_way(name));
    }

    fn replace(&mut self, file: &str) {
        if file == "HEAD" || file.starts_with("refs/") {
            self.keep_tips(file);
        }
        self.give_way(file);
    }

    fn keep_tips(&mut self, file: &str) {
        let text = self.guest.text(file).unwrap_or_default();
        self.old.own_tips(file, &text).into_iter().for_each(|(name, id)| self.set_aside(&name, id));
    }

    fn set_aside(&mut self, name: &str, id: &str) {
        if let Some(kept) = set_aside_name(name, id).filter(|_| !self.hosts.contains(id)) {
            self.write(&kept, format!("{id}\n"));
        }
    }

    fn write(&mut self, name: &str, text: String) {
        self.steps.extend(self.guest.path(name).map(|path| Step::Write(path, text)));
    }

    fn give_way(&mut self, name: &str) {
        self.steps.extend(self.guest.path(name).map(Step::GiveWay));
    }
}

fn is_operation(file: &str) -> bool {
    file.split('/').next().is_some_and(|top| OPERATIONS.contains(&top))
}

/// The keys that only one of the two has, or whose values differ.
fn differing<'a>(old: &'a BTreeMap<String, String>, new: &'a BTreeMap<String, String>) -> BTreeSet<&'a str> {
    old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).map(String::as_str).collect()
}
