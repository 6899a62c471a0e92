//! Showing a long-lived sandbox, before each command, what other runs have done to the draft.

use std::collections::BTreeSet;
use std::fs::File;

use anyhow::Result;

use crate::draft::{Changes, Missed, Reconciled, now};
use crate::policy::WriteMode;
use crate::rootfs::Touch;
use crate::rootfs::git::BASE_NOTE;
use crate::run::Notice;
use crate::run::keeper::workspace::Workspace;
use crate::tree::{Kind, RelPath, Stamp};
use crate::wire::edit::Change;

impl Workspace {
    /// Forwards what the user has just done. True if the guest also needs [`Workspace::follow`].
    pub fn before_command(&mut self) -> Result<bool> {
        self.pending.overflowed |= self.watcher.is_partial;
        self.pending.git |= !self.git.is_current();
        self.forward_pending()?;
        if self.direct.is_some() {
            return Ok(false);
        }
        self.check_repositories()?;
        if std::mem::take(&mut self.has_forwarded) && self.layer().has_conflicts()? {
            let reconciled = self.layer().reconcile();
            self.end_edits().and(reconciled)?;
        }
        self.check_ignored();
        if !self.ignored.stale.is_empty() || !self.layer().has_draft_changed()? {
            return Ok(!self.ignored.stale.is_empty());
        }
        let missed = self.layer().missed();
        self.end_edits()?;
        Ok(missed?.keys().any(|path| path.as_bytes() != BASE_NOTE.as_bytes()))
    }

    /// After `paths` were discarded from the draft. [`Workspace::follow`] does the rest.
    pub fn refresh(&mut self, paths: Vec<RelPath>) -> Result<()> {
        for path in paths {
            let tree = path.lineage().find(|step| self.survey.ignored.contains_key(step));
            match tree {
                Some(top) => _ = self.ignored.stale.insert(top),
                None => self.pending.add(path, Touch::Discarded),
            }
        }
        self.forward_pending()
    }

    /// Merges the guest's work into the draft, and shows the guest the result.
    pub fn follow(&mut self) -> Result<Changes> {
        let changes = self.checkpoint()?;
        if self.direct.is_some() {
            return Ok(changes);
        }
        let (conflicts, dropped_units) = (changes.conflicts.clone(), changes.dropped_units.clone());
        self.mention(Reconciled { conflicts, dropped_units, revived: Vec::new() });
        if self.write == WriteMode::Apply {
            self.unapplied = changes.all_paths(&self.draft)?;
        }
        self.rebase_guest_git()?;
        // Where the host's entries come back, the draft's then go on top of them.
        for _ in 0..2 {
            let taken = self.take_missed();
            self.end_edits()?;
            let is_final = taken?;
            self.forward_pending()?;
            if is_final {
                break;
            }
        }
        let renewed = self.layer().reconcile().map(|()| self.renew_ignored());
        self.end_edits().and(renewed).map(|()| changes)
    }

    /// False if it has left paths to be forwarded from the host.
    fn take_missed(&mut self) -> Result<bool> {
        self.layer().reconcile()?;
        let (missed, drafted) = (self.layer().missed()?, self.draft.peek()?);
        let mut dropped = BTreeSet::new();
        for (path, missed) in missed.into_iter().filter(|(path, _)| path.as_bytes() != BASE_NOTE.as_bytes()) {
            match missed {
                Missed::Tree => _ = self.ignored.stale.insert(path),
                _ if path.lineage().any(|step| dropped.contains(&step)) || self.layer().has_undelivered(&path)? => {}
                Missed::Dropped if path.is_in_git() => {
                    self.restore_git(&path)?;
                    if !self.upper.is_dir(&path)? {
                        self.layer().note_delivered(&path)?;
                    }
                }
                Missed::Dropped => {
                    dropped.insert(path.clone());
                    self.pending.add(path, Touch::Discarded);
                }
                Missed::Entry(entry) => {
                    self.excuse(&path, entry.size);
                    // What the guest has built must not look newer. git goes by its index's own time.
                    let mtime = if path.is_in_git() { entry.mtime } else { now() };
                    let entry = Stamp { mtime, ..entry };
                    let is_given = match entry.kind {
                        Kind::Whiteout => self.send(&path, Change::Remove, None::<File>, 0)?,
                        _ => self.give(&drafted, &path, entry)?,
                    };
                    match is_given {
                        true => self.layer().note_followed(&path, entry)?,
                        false => self.notices.push(Notice::NotShown(path)),
                    }
                }
            }
        }
        Ok(dropped.is_empty())
    }
}
