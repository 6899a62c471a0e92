//! Showing a running guest what the user changes on the host.

mod files;
mod git;
mod ignored;
mod others;
mod renew;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::line::Line;
use super::workspace::{SharedWorkspace, Workspace};
use crate::rootfs::{Batch, Touch};
use crate::run::Notice;
use crate::tree::{Kind, RelPath, Stamp};
use crate::wire::edit::{Change, Edit};

pub use ignored::IgnoredTrees;

/// An editor's save is several steps, and only its result should reach the guest.
const SETTLE: Duration = Duration::from_millis(15);
/// How many paths background work deals with before it lets go of the workspace.
const SLICE: usize = 256;

/// Forwards edits as they happen, for as long as the workspace has its line. A guest that does not
/// take one is killed, since it would go on with half an edit, and without the later ones.
pub fn keep_forwarding(
    workspace: &SharedWorkspace,
    notify: impl Fn(Notice) + Send + 'static,
    kill: impl Fn() + Send + 'static,
) -> Result<()> {
    let Some(events) = workspace.lock().ok().and_then(|mut workspace| workspace.event_sources()) else { return Ok(()) };
    let workspace: Weak<Mutex<Workspace>> = Arc::downgrade(workspace);
    let with = move |act: fn(&mut Workspace) -> Result<()>| {
        let shared = workspace.upgrade()?;
        let mut workspace = shared.lock().ok().filter(|workspace| workspace.line.is_some())?;
        act(&mut workspace).ok();
        workspace.notices.drain(..).for_each(&notify);
        (!workspace.can_forward()).then(&kill);
        Some([!workspace.pending.is_empty(), workspace.has_chores()])
    };
    thread::Builder::new().spawn(move || -> Option<()> {
        // Neither a large file that keeps growing nor a guest that keeps writing may take all the time there is.
        let mut jobs = [Job::new(Workspace::forward_pending, 0.5), Job::new(Workspace::do_chores, 8.0)];
        jobs[1].due = Some(Instant::now() + SETTLE);
        loop {
            let wait =
                jobs.iter().filter_map(|job| job.due).min().map(|due| due.saturating_duration_since(Instant::now()));
            let timeout = wait.and_then(|wait| PollTimeout::try_from(wait).ok());
            poll(&mut Vec::from_iter(events.iter().map(|fd| PollFd::new(fd.as_fd(), PollFlags::POLLIN))), timeout).ok();
            let mut wanted = with(Workspace::hear)?;
            for job in &mut jobs {
                if job.due.take_if(|due| *due <= Instant::now() + Duration::from_millis(1)).is_some() {
                    let began = Instant::now();
                    wanted = with(job.act)?;
                    job.rest = began.elapsed().mul_f64(job.rest_per_work).clamp(SETTLE, Duration::from_millis(500));
                }
            }
            for (job, _) in jobs.iter_mut().zip(wanted).filter(|(_, is_wanted)| *is_wanted) {
                job.due.get_or_insert(Instant::now() + job.rest);
            }
        }
    })?;
    Ok(())
}

struct Job {
    act: fn(&mut Workspace) -> Result<()>,
    due: Option<Instant>,
    rest: Duration,
    rest_per_work: f64,
}

impl Job {
    fn new(act: fn(&mut Workspace) -> Result<()>, rest_per_work: f64) -> Self {
        Self { act, due: None, rest: SETTLE, rest_per_work }
    }
}

impl Workspace {
    fn event_sources(&mut self) -> Option<Vec<OwnedFd>> {
        let sources = [self.watcher.fd()?].into_iter().chain(self.survey.search.fd());
        sources.map(|fd| fd.try_clone_to_owned().ok()).collect()
    }

    /// Collects events. A new secret is masked at once, ahead of everything that can wait.
    fn hear(&mut self) -> Result<()> {
        self.survey.search.hear();
        for path in self.watcher.drain(&mut self.pending) {
            let was_hidden = self.survey.hidden.contains(&path);
            if self.direct.is_none()
                && !was_hidden
                && self.survey.would_hide(&path)?
                && self.survey.tree.stamp(&path)?.is_some_and(|new| new.kind != Kind::Dir)
            {
                self.mask(&path)?;
            }
        }
        self.unnoted.extend(self.pending.by_guest.drain(..));
        self.ignored.stale.extend(std::mem::take(&mut self.pending.ignored));
        Ok(())
    }

    pub fn forward_pending(&mut self) -> Result<()> {
        self.hear()?;
        let mut batch = std::mem::take(&mut self.pending);
        if batch.changes_rules() {
            self.survey.classifier.forget();
        }
        if batch.git && self.direct.is_none() {
            self.withdraw_untracked()?;
            batch.paths.extend(self.survey.lift_masks()?.into_iter().map(|path| (path, Touch::Replaced)));
        }
        if let Some(direct) = &mut self.direct {
            direct.note(std::mem::take(&mut batch.paths));
        } else if batch.overflowed {
            self.rescan()?.into_iter().for_each(|(path, touch)| batch.add(path, touch));
        }
        self.other_names(&batch).into_iter().for_each(|path| batch.add(path, Touch::Written));
        self.has_forwarded |= !batch.paths.is_empty();
        let has_new_names = batch.paths.values().any(|touch| *touch != Touch::Written);
        let mut done = BTreeSet::new();
        for (path, touch) in batch.paths {
            let is_done = path.lineage().any(|step| done.contains(&step)) && touch != Touch::Discarded;
            if self.can_forward() && !is_done {
                // An edit that cannot be shown is still the host's, and wins when the run is merged.
                if self.forward_tree(&path, touch).is_err() {
                    self.notices.push(Notice::NotShown(path.clone()));
                }
                done.extend((touch != Touch::Written).then_some(path));
            }
        }
        self.end_edits()?;
        self.line.as_ref().map_or(Ok(()), Line::check)?;
        let lacks_verdicts = has_new_names && !self.git.has_all_verdicts(&mut self.census, &self.survey);
        if batch.git || batch.overflowed || lacks_verdicts { self.forward_git() } else { Ok(()) }
    }

    /// Of the files that `batch` writes in place. The kernel tells of only the name that was used.
    fn other_names(&mut self, batch: &Batch) -> Vec<RelPath> {
        let written = batch.paths.iter().filter(|(_, touch)| **touch == Touch::Written).map(|(path, _)| path);
        if written.clone().next().is_none() {
            return Vec::new();
        }
        let (known, inode) = (self.census.entries(), |file: &Stamp| (file.kind == Kind::File).then_some(file.ino));
        let inodes: BTreeSet<_> = written.filter_map(|path| inode(known.get(path)?)).collect();
        let shares = |file| inode(file).is_some_and(|inode| inodes.contains(&inode));
        known.iter().filter(|(_, file)| shares(file)).map(|(path, _)| path.clone()).collect()
    }

    fn end_edits(&mut self) -> Result<()> {
        if self.can_forward() {
            // On a full disk this is still recorded in memory.
            self.layer().give_up_edits().ok();
        }
        self.layer().end_user_edits().map(|set_aside| self.mention(set_aside))
    }

    /// Finds the changes whose events were lost.
    fn rescan(&mut self) -> Result<Vec<(RelPath, Touch)>> {
        self.watcher.forget(&RelPath::root());
        self.unnoted.insert(RelPath::root());
        self.ignored.search_again();
        let ignored = self.survey.ignored.clone();
        let found: BTreeMap<_, _> = self.look(&RelPath::root())?.into_iter().collect();
        let known = self.census.entries();
        let gone = known.keys().chain(ignored.keys()).filter(|path| !found.contains_key(*path));
        let gone = gone.filter(|path| !self.survey.ignored.contains_key(*path) && !self.survey.hidden.contains(*path));
        let touch = |path, now: &Stamp| match known.get(path) {
            None => Some(Touch::Replaced),
            Some(was) if (was.kind, was.ino) != (now.kind, now.ino) => Some(Touch::Replaced),
            Some(was) => (was != now).then_some(Touch::Written),
        };
        let changed = found.iter().filter_map(|(path, now)| Some((path.clone(), touch(path, now)?)));
        Ok(gone
            .map(|path| (path.clone(), Touch::Replaced))
            .chain(changed)
            .filter(|(path, _)| !path.is_root())
            .collect())
    }

    /// Surveys `top` again, masks the secrets that are new, and lists what the guest may see there.
    fn look(&mut self, top: &RelPath) -> Result<Vec<(RelPath, Stamp)>> {
        let before = self.survey.hidden.clone();
        let walked = self.walk(top);
        let new: Vec<_> = self.survey.hidden.difference(&before).cloned().collect();
        // A mask stays for the whole run, since the veil cannot change under it.
        self.survey.hidden.extend(before);
        new.iter().try_for_each(|path| self.mask(path))?;
        let mut found = walked?;
        found.retain(|(path, _)| !self.is_hidden(path));
        Ok(found)
    }

    fn has_chores(&self) -> bool {
        self.direct.is_none()
            && (!self.unnoted.is_empty() || self.ignored.has_chores() || self.survey.search.has_chores())
    }

    pub fn after_command(&mut self) -> Result<()> {
        self.note_originals()?;
        // This thread may have taken the events that the forwarding one was waiting for.
        (self.has_chores() || !self.pending.is_empty()).then(|| self.watcher.wake());
        Ok(())
    }

    fn do_chores(&mut self) -> Result<()> {
        self.watch_ignored();
        self.note_originals()?;
        if self.direct.is_some() {
            return Ok(());
        }
        self.survey.watch_searched(4 * SLICE);
        self.survey.new_secrets()?.iter().try_for_each(|path| self.mask(path))
    }

    /// Reads the host's files that the guest has just covered, before the user can save over them.
    fn note_originals(&mut self) -> Result<()> {
        self.hear()?;
        for _ in 0..if self.has_chores() { SLICE } else { 0 } {
            let Some(path) = self.unnoted.pop_last() else { break };
            let is_folder = self.twins.has(&path);
            // The files of a folder that the user has just moved here look old, and the guest has not seen them.
            let is_new = |step| self.pending.paths.get(&step).is_some_and(|touch| *touch != Touch::Written);
            if self.survey.ignored.contains_key(&path)
                || self.survey.hidden.contains(&path)
                || path.lineage().any(is_new)
            {
                continue;
            }
            let covered = self.layer().note_original(&path).unwrap_or_default();
            self.unnoted.extend(covered);
            if is_folder && self.upper.is_dir(&path)? {
                self.watcher.watch_guest(self.upper.tree(), &path);
                // A folder may have been made anew, and then has no watch.
                let is_due = |(path, kind): &(RelPath, Kind)| match kind {
                    Kind::Dir => self.twins.has(path),
                    _ => self.noted.insert(path.clone()),
                };
                self.unnoted.extend(self.upper.list(&path)?.into_iter().filter(is_due).map(|(path, _)| path));
            }
        }
        Ok(())
    }

    fn can_forward(&self) -> bool {
        self.line.as_ref().is_some_and(|line| !line.is_cut)
    }

    fn send(&mut self, path: &RelPath, change: Change, mut content: Option<impl Read>, mtime: i64) -> Result<bool> {
        let Some(line) = &mut self.line else { return Ok(false) };
        let edit = Edit { path: self.checkout.root.join(path.as_path()).into(), change, mtime };
        line.ask(&edit, content.as_mut().map(|content| content as _))
    }
}
