//! Repeating in the guest what the user has done to one file or folder.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Take};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::Ordering;

use anyhow::Result;

use crate::draft::{HostChange, PERMISSIONS, Verdict, now};
use crate::rootfs::Touch;
use crate::run::Notice;
use crate::run::keeper::workspace::Workspace;
use crate::tree::{Kind, RelPath, Stamp, Tree};
use crate::wire::edit::{Change, SCRATCH};

/// Of a forwarded file: the guest's, the one that replaces that, and the one that goes to the draft.
const MOST_COPIES: u64 = 3;

type Changes = BTreeMap<RelPath, HostChange>;

pub(super) fn is_folder(entry: Option<Stamp>) -> bool {
    entry.is_some_and(|entry| entry.kind == Kind::Dir)
}

impl Workspace {
    pub(super) fn forward_tree(&mut self, top: &RelPath, touch: Touch) -> Result<()> {
        self.layer().await_apply(top)?;
        let host = self.survey.tree.stamp(top)?;
        if let Some(folder) = host.filter(|_| touch == Touch::Written && is_folder(host)) {
            return self.forward_folder_mode(top, folder);
        }
        let was_folder = self.twins.has(top);
        if was_folder {
            self.watcher.forget(top);
        }
        let changes = self.compare(top, touch)?;
        let mut cleared = BTreeSet::new();
        for (path, change) in &changes {
            if self.line.iter().flat_map(|line| &line.stuck).any(|folder| path.is_within(folder)) {
                continue;
            }
            // The kernel's queue of events must not overflow during a long batch.
            self.hear()?;
            let mut is_cleared = path.lineage().any(|step| cleared.contains(&step));
            if change.verdict == Verdict::Show && !is_cleared {
                let is_replaced = path == top && was_folder;
                let has_folder = self.layer().version(path)?.map_or(is_replaced, |own| own.kind == Kind::Dir);
                if has_folder && (is_replaced || !is_folder(change.now)) {
                    self.clear_folder(path, &changes, touch)?;
                    is_cleared = cleared.insert(path.clone());
                }
            }
            match change.verdict {
                Verdict::Show if is_cleared => self.show(path, change, false)?,
                Verdict::Show => {
                    self.make_way(path, &changes, touch)?;
                    self.show(path, change, touch == Touch::Written)?;
                }
                Verdict::Same if is_cleared => self.put_back(path, change)?,
                Verdict::Same => self.layer().note_same(path, change.now)?,
                Verdict::Keep if !is_cleared && change.was.or(change.now).is_none() => {}
                Verdict::Keep | Verdict::Chmod(_) => {
                    is_cleared.then(|| self.put_back(path, change)).transpose()?;
                    if let Verdict::Chmod(mode) = change.verdict {
                        self.send(path, Change::Mode { mode }, None::<File>, 0)?;
                    }
                    self.layer().note_kept(path, change.now)?;
                }
            }
        }
        if was_folder && !is_folder(host) {
            self.twins.remove(top)?;
        }
        Ok(())
    }

    /// What has become of each path within `top`, and what the guest should have there.
    fn compare(&mut self, top: &RelPath, touch: Touch) -> Result<Changes> {
        let (twin, found) = (self.twins.stamp(top), self.look(top)?);
        let mut changes = Changes::from([(top.clone(), HostChange { was: twin, ..HostChange::default() })]);
        for (path, stamp) in top.entries_in(self.census.entries()) {
            changes.entry(path.clone()).or_default().was = Some(*stamp);
        }
        found.iter().for_each(|(path, stamp)| changes.entry(path.clone()).or_default().now = Some(*stamp));
        self.census.replace(top, found);
        self.layer().judge(top, &mut changes, touch == Touch::Discarded)?;
        // The host may have what the guest is not shown: a secret, or an ignored folder.
        let is_unlisted = |path: &RelPath| {
            path.lineage().any(|step| self.survey.ignored.contains_key(&step))
                || self.survey.hidden.contains(path) && touch != Touch::Discarded
        };
        changes.retain(|path, change| change.now.is_some() || change.verdict != Verdict::Show || !is_unlisted(path));
        // An editor's temporary file is nothing to a watcher in the guest.
        let is_fleeting = |change: &HostChange| change.was.or(change.now).is_none() && touch == Touch::Created;
        if changes.get(top).is_some_and(is_fleeting) {
            changes.clear();
        }
        Ok(changes)
    }

    fn forward_folder_mode(&mut self, path: &RelPath, host: Stamp) -> Result<()> {
        let known = self.census.entries().get_mut(path).filter(|known| known.kind == Kind::Dir);
        let was = known.map(|known| std::mem::replace(&mut known.mode, host.mode));
        if was.is_some_and(|was| was != host.mode)
            && self.layer().version(path)?.is_none_or(|own| own.kind == Kind::Dir)
        {
            self.send(path, Change::Mode { mode: host.mode & PERMISSIONS }, None::<File>, 0)?;
        }
        Ok(())
    }

    /// Takes a folder out of the guest's view, once its work there is safe.
    fn clear_folder(&mut self, top: &RelPath, changes: &Changes, touch: Touch) -> Result<()> {
        let (shown, kept): (Vec<_>, Vec<_>) =
            top.entries_in(changes).partition(|(_, change)| change.verdict == Verdict::Show);
        if touch != Touch::Discarded {
            shown.iter().try_for_each(|(path, change)| self.layer().rescue(path, change.was))?;
        }
        kept.iter().try_for_each(|(path, _)| self.layer().hold(path))?;
        let kept = RelPath::with_folders(kept.into_iter().map(|(path, _)| path));
        for (path, _) in shown.iter().filter(|(path, _)| !kept.contains(*path)) {
            self.layer().forget_delivered(path, false)?;
        }
        self.layer().begin_edit(top)?;
        // An ignored tree that the host has only moved is too large to be removed file by file.
        let is_large = changes.len() == 1 && self.twins.has(top) && self.survey.classifier.is_ignored(top, true)?;
        let is_removed = !is_large && self.send(top, Change::Remove, None::<File>, 0)? || self.remove_ghost(top)?;
        self.layer().note_shown(top, None, 0)?;
        self.twins.remove(top)?;
        self.look(top)?;
        if let Some(line) = self.line.as_mut().filter(|_| !is_removed) {
            line.stuck.push(top.clone());
            self.notices.push(Notice::Ghost(top.clone()));
        }
        Ok(())
    }

    /// Removes a folder in one step, also one that the host has removed under the overlay. False if it stays.
    pub(super) fn remove_ghost(&mut self, top: &RelPath) -> Result<bool> {
        let written = self.layer().names_written(top)?;
        self.ignored.written_names.extend(written);
        let ghosts = self.twins.name_ghosts(top);
        ghosts.iter().try_for_each(|ghost| self.layer().disregard(ghost))?;
        let is_drafted = self.layer().is_drafted(top)?;
        let drafted = is_drafted.then(|| self.layer().claim_generation()).transpose()?.flatten();
        let (Some(line), [of_overlay @ .., of_gvisor]) = (&self.line, ghosts) else { return Ok(false) };
        let lowers: Vec<_> = drafted.iter().chain([self.veil.tree()]).collect();
        self.twins.lead_away(top, &of_overlay, &line.merged, &lowers, self.upper.tree(), &self.survey.hidden)?;
        // gVisor has a ghost too, which it lets go of if the host can rename what has that name.
        let to = self.checkout.root.join(of_gvisor.as_path()).into();
        let is_removed = self.send(top, Change::Rename { to }, None::<File>, 0)?;
        // Where gVisor knew of no such folder, it has renamed none.
        let left = if is_removed && self.upper.is_dir(top)? { top } else { &of_gvisor };
        self.line.as_ref().map(|line| line.merged.remove_all(left));
        // A process that works in the ghost must fail to write there, as in any folder that is gone.
        let [away, _] = &of_overlay;
        if self.upper.stamp(away)?.is_none() && self.upper.create_whiteout(away).is_ok() {
            self.layer().note_shown(away, None, 0)?;
        }
        // Without its masks, the host's folder must stay covered.
        if !is_removed && !self.survey.hidden.iter().any(|secret| secret.is_within(top)) {
            self.upper.remove(top)?;
        }
        Ok(is_removed)
    }

    /// Makes the guest's work at `path` safe, where it has no folder that must go.
    fn make_way(&mut self, path: &RelPath, changes: &Changes, touch: Touch) -> Result<()> {
        let stays = is_folder(changes[path].now);
        let replaced = path.entries_in(changes).take(if stays { 1 } else { usize::MAX });
        for (within, change) in replaced.filter(|_| touch != Touch::Discarded) {
            self.layer().rescue(within, change.was)?;
        }
        self.layer().forget_delivered(path, stays)
    }

    fn show(&mut self, path: &RelPath, change: &HostChange, in_place: bool) -> Result<()> {
        let (host, is_new) = (change.now, change.was.is_none() && change.now.is_some());
        let (own, mtime) = (self.layer().version(path)?.map(|own| own.kind), now());
        if own == Some(Kind::Whiteout) && host.is_none() {
            return self.layer().note_shown(path, None, mtime);
        }
        // A file that has gone again, or that the user cannot read, is as good as absent.
        let edit = host.and_then(|host| describe(&self.survey.tree, path, host, in_place));
        let (host, (change, content)) = (host.filter(|_| edit.is_some()), edit.unwrap_or((Change::Remove, None)));
        if own == Some(Kind::Whiteout) && host.is_some() {
            self.restore_folders(path, None)?;
        }
        // The overlay would take a file that the user has moved here for the guest's copy of it, under its old name.
        if own.is_none() && is_new && !is_folder(host) {
            self.twins.mirror(&[], std::slice::from_ref(path))?;
        }
        self.excuse(path, host.map_or(0, |host| host.size));
        // A folder that stays keeps the guest's files.
        if own != Some(Kind::Dir) {
            self.layer().begin_edit(path)?;
        }
        // An ignored folder is not forwarded, and must go on showing through.
        if own.is_none() && is_new && is_folder(host) && path.entries_in(&self.survey.ignored).next().is_none() {
            self.send(path, Change::Unmake, None::<File>, 0)?;
        }
        if self.place(path, change, content, mtime)? {
            return self.layer().note_shown(path, host, mtime);
        }
        if own != Some(Kind::Dir) {
            self.send(path, Change::Remove, None::<File>, 0)?;
            self.layer().note_spoilt(path)?;
        }
        self.notices.push(Notice::NotShown(path.clone()));
        Ok(())
    }

    /// Gives the guest its own entry again, in a folder that was cleared.
    fn put_back(&mut self, path: &RelPath, change: &HostChange) -> Result<()> {
        let held = self.layer().held()?;
        let Some(own) = held.stamp(path)? else { return Ok(()) };
        if self.give(held.tree(), path, own)? && own.kind != Kind::Dir {
            held.remove(path)?;
        }
        self.layer().note_kept(path, change.now)
    }

    /// Has the guest write what `from` has at `path`, as its own work. False if it could not.
    pub(super) fn give(&mut self, from: &Tree, path: &RelPath, entry: Stamp) -> Result<bool> {
        let Some((change, content)) = describe(from, path, entry, false) else { return Ok(false) };
        self.restore_folders(path, Some(from))?;
        self.place(path, change, content, entry.mtime)
    }

    /// Makes the folders above `path` that the guest lacks, like those in `model` or else the host's.
    /// What it had deleted in them stays deleted.
    fn restore_folders(&mut self, path: &RelPath, model: Option<&Tree>) -> Result<()> {
        for step in path.parent().unwrap_or_default().lineage() {
            if self.layer().version(&step)?.is_none_or(|own| own.kind == Kind::Dir) {
                continue;
            }
            let host = self.survey.tree.stamp(&step)?;
            let like = model.map_or(Ok(host), |model| model.stamp(&step))?;
            if model.is_none() {
                self.layer().rescue(&step, host)?;
                self.layer().forget_delivered(&step, true)?;
            }
            self.place(
                &step,
                Change::Folder { mode: like.map_or(0o755, |like| like.mode & PERMISSIONS) },
                None::<File>,
                0,
            )?;
            self.layer().note_kept(&step, host)?;
        }
        Ok(())
    }

    /// False if the guest could not take the change.
    pub(super) fn place(
        &mut self,
        path: &RelPath,
        change: Change,
        content: Option<impl Read>,
        mtime: i64,
    ) -> Result<bool> {
        self.layer().disregard(&path.parent().unwrap_or_default().join(SCRATCH))?;
        let folder = if let Change::Folder { mode } = change { Some(mode) } else { None };
        if self.send(path, change, content, mtime)? {
            return Ok(true);
        }
        // gVisor remembers that the name was free, and only a `mkdir` that succeeds changes its mind.
        let (Some(mode), Some(line)) = (folder, &self.line) else { return Ok(false) };
        Ok(line.merged.remove_all(path).is_ok() && self.send(path, Change::Folder { mode }, None::<File>, mtime)?)
    }

    /// The user's files do not count against the guest's disk limit.
    pub(super) fn excuse(&mut self, path: &RelPath, size: u64) {
        let (largest, size) = (self.forwarded_sizes.entry(path.clone()).or_default(), size.next_multiple_of(4096));
        self.users_bytes.fetch_add(MOST_COPIES * size.saturating_sub(*largest), Ordering::Relaxed);
        *largest = size.max(*largest);
    }
}

/// What makes `entry`, which `tree` has at `path`. `None` if nothing can.
/// What a file has gained since has its own event, and would count against the guest's disk limit until then.
fn describe(tree: &Tree, path: &RelPath, entry: Stamp, in_place: bool) -> Option<(Change, Option<Take<File>>)> {
    let mode = entry.mode & PERMISSIONS;
    match entry.kind {
        Kind::Dir => Some((Change::Folder { mode }, None)),
        Kind::Link => Some((Change::Link { target: OsString::from_vec(tree.read_link(path).ok()?) }, None)),
        Kind::File => Some((Change::File { mode, in_place }, Some(tree.open_file(path).ok()?.take(entry.size)))),
        Kind::Whiteout => Some((Change::Remove, None)),
        Kind::Special => None,
    }
}
