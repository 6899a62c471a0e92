//! What the guest was last given of the host's git folders. All that differs from it is the guest's own.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::LARGEST_FILE;
use super::stashes::Stash;
use crate::checkout::{STASH_LOG, tips_in};
use crate::tree::{RelPath, Tree};

/// The draft's note of the [`State`] that its git files build on.
pub const BASE_NOTE: &str = ".git/sandbox-base";

/// By the path of the git folder.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State(pub(super) BTreeMap<String, RepositoryState>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RepositoryState {
    /// As in the file: `ref: NAME`, or a commit.
    pub head: String,
    pub refs: Refs,
    /// Oldest first.
    pub stashes: Vec<Stash>,
    /// A digest of each file but `HEAD` and `packed-refs`. That of the index covers only what is staged.
    pub files: BTreeMap<String, String>,
}

/// Ids by whole name.
pub(super) type Refs = BTreeMap<String, String>;

impl State {
    /// The guest can write the note, and spoils only its own git folder by that.
    pub fn noted_in(draft: &Tree) -> Self {
        let note = draft.read(&RelPath::root().join(BASE_NOTE), LARGEST_FILE).unwrap_or_default();
        serde_json::from_slice(&note).unwrap_or_default()
    }

    /// The commits in `file` of the git `folder` that are not there just because the host had them there.
    pub fn own_tips<'a>(&self, folder: &RelPath, file: &str, text: &'a str) -> Vec<(String, &'a str)> {
        let given = self.0.get(&key(folder));
        given.map_or_else(|| tips_in(file, text), |given| given.own_tips(file, text))
    }
}

impl RepositoryState {
    pub fn branch(&self) -> Option<&str> {
        self.head.strip_prefix("ref: ")
    }

    pub fn commit(&self) -> Option<&String> {
        self.branch().map_or(Some(&self.head), |branch| self.refs.get(branch))
    }

    pub fn own_tips<'a>(&self, file: &str, text: &'a str) -> Vec<(String, &'a str)> {
        let mut tips = tips_in(file, text);
        let is_copy = self.files.get(file).is_some_and(|given| *given == crate::state::digest(text.as_bytes()));
        let stashes = if file == STASH_LOG { &self.stashes[..] } else { &[] };
        let stashed: HashSet<&str> = stashes.iter().map(|stash| &*stash.id).collect();
        tips.retain(|(name, id)| {
            let given = if name == "HEAD" { Some(&self.head) } else { self.refs.get(name) };
            !is_copy && given.is_none_or(|given| given != id) && !stashed.contains(id)
        });
        tips
    }
}

pub(super) fn key(folder: &RelPath) -> String {
    folder.as_path().display().to_string()
}

/// The text of `packed-refs`.
pub(super) fn packed(refs: &Refs) -> String {
    refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect()
}
