//! Giving a running guest an ignored tree as a new run would have it.

use anyhow::Result;

use super::ledger::Seen;
use super::run_log::{Left, RunLog};
use super::store::Store;
use super::{Layer, stack};
use crate::tree::{Kind, RelPath, Stamp};

impl Layer {
    /// Whether a folder above `top` hides the host's, or reached the guest as a copy.
    pub fn is_cut_off(&self, top: &RelPath) -> Result<bool> {
        let parent = top.parent().unwrap_or_default();
        let is_copy = |step| self.run.edits.get(&step).is_some_and(|edit| edit.left == Left::Folder);
        Ok(parent.lineage().any(is_copy) || !self.looks_through(&parent)?)
    }

    /// The last names of the paths within `top` where the guest has put something in the place of what was there.
    pub fn names_written(&self, top: &RelPath) -> Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        let mut note = |path: &RelPath, kind| {
            let replaces = (kind != Kind::Dir || self.upper.is_opaque(path)?) && !self.run.is_copied_in(path);
            names.extend(replaces.then(|| path.name().to_vec()));
            Ok(!replaces)
        };
        if self.upper.kind(top)?.map_or(Ok(false), |kind| note(top, kind))? {
            stack::walk(&self.upper, top, &mut note)?;
        }
        Ok(names)
    }

    /// Gives the guest's layers, which have nothing at `top`, the part of that ignored tree that the draft has now.
    /// Where the guest cannot look through to the host, `copies` are the host's entries, parents first.
    pub fn renew_tree(&mut self, top: &RelPath, copies: &[(RelPath, Stamp)], since: i64) -> Result<()> {
        let drafted = Store::ours(&self.hold_draft()?.0.dir().join("tree"))?;
        self.forget_delivered(top, false)?;
        self.record(top, None, Left::Renewed(since))?;
        let is_drafted = drafted.stamp(top)?.is_some();
        // The overlay looks into the generation only through the folders that it has found there.
        let can_link = is_drafted
            && copies.is_empty()
            && self.generation.is_dir(&top.parent().unwrap_or_default())?
            && !self.is_cut_off(top)?
            && self.claim_generation()?.is_some();
        if can_link {
            self.generation.remove(top)?;
            return stack::link_entry(&drafted, top, &self.generation, top);
        }
        let delivered = self.run.begin_delivering()?;
        if is_drafted {
            delivered.create_parents(top, &drafted)?;
            stack::link_entry(&drafted, top, &delivered, top)?;
        }
        let is_mixed = !copies.is_empty() && !stack::covers(&drafted, top)?;
        stack::copy_entry(&drafted, top, &self.upper, !is_mixed)?;
        if is_mixed { self.copy_in(top, copies, &drafted) } else { Ok(()) }
    }

    fn copy_in(&mut self, top: &RelPath, copies: &[(RelPath, Stamp)], drafted: &Store) -> Result<()> {
        // Should the sandbox die meanwhile, none of it is taken for the guest's.
        self.begin_edit(top)?;
        let mut edits = Vec::new();
        for (path, host) in copies {
            if stack::covers(drafted, path)? {
                continue;
            }
            let left = if host.kind == Kind::Dir {
                self.upper.stamp(path)?.map_or_else(|| self.upper.create_dir(path, host.mode), |_| Ok(()))?;
                Some(Left::Folder)
            } else {
                // One that has gone again has its own event, and the guest could not read an unreadable one.
                if self.host.content(path, host.kind).is_ok() {
                    self.host.copy_as(path, host, &self.upper, path)?;
                }
                let copy = self.upper.stamp(path)?;
                copy.map(|stamp| Left::Copy(Seen { stamp, digest: None, database: false }))
            };
            edits.extend(left.map(|left| (path, *host, left)));
        }
        self.upper.set_opaque(top, true)?;
        edits.into_iter().rev().try_for_each(|(path, host, left)| self.record(path, Some(host), left))
    }
}

impl RunLog {
    /// The guest saw all that the host had then in the ignored tree at `top`.
    pub fn saw_tree_at(&self, top: &RelPath) -> i64 {
        self.renewed.get(top).copied().unwrap_or(self.begun.start)
    }

    /// Whether `path` was given to the guest as a part of an ignored tree of the host's.
    pub fn is_copied_in(&self, path: &RelPath) -> bool {
        self.edits.get(path).is_some_and(|edit| matches!(edit.left, Left::Copy(_) | Left::Folder))
            && path.lineage().any(|step| self.renewed.contains_key(&step))
    }
}
