//! The checkout as one sandbox has it: the draft, this run's layer, the veil, and the watch on the host.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use super::direct::Direct;
use super::forward::IgnoredTrees;
use super::line::Line;
use crate::checkout::Checkout;
use crate::draft::{Begin, ChangedPath, Changes, Draft, Layer, Reconciled, Store};
use crate::error::hinted;
use crate::policy::WriteMode;
use crate::rootfs::git::{BASE_NOTE, GitView, Objects, Repository, State, Step};
use crate::rootfs::{Assembly, Batch, Census, Stores, Survey, Touch, Twins, Veil, Watcher, inside};
use crate::run::{Notice, Plan};
use crate::tree::{Kind, RelPath, Stamp, Tree};

pub type SharedWorkspace = Arc<Mutex<Workspace>>;

/// Another run replaced the draft before this one had mounted it.
#[derive(Debug)]
pub struct DraftMoved;

impl std::fmt::Display for DraftMoved {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the draft was replaced")
    }
}

pub struct Workspace {
    pub(super) checkout: Checkout,
    pub(super) survey: Survey,
    pub(super) watcher: Watcher,
    pub(super) git: GitView,
    /// `None` only while it is being dropped.
    layer: Option<Layer>,
    /// What the guest has written in the checkout.
    pub(super) upper: Store,
    pub(super) line: Option<Line>,
    /// What the host has changed and the guest has not been shown.
    pub(super) pending: Batch,
    /// Whether an edit has been forwarded since the last command began.
    pub(super) has_forwarded: bool,
    pub(super) ignored: IgnoredTrees,
    pub(super) census: Census,
    /// Where the guest may have covered files of the host's that have not been read yet.
    pub(super) unnoted: BTreeSet<RelPath>,
    /// The files and deletions of the guest's that have been through that list.
    pub(super) noted: HashSet<RelPath>,
    pub(super) forwarded_sizes: HashMap<RelPath, u64>,
    /// The most disk that forwarded files can take.
    pub(super) users_bytes: Arc<AtomicU64>,
    pub(super) direct: Option<Direct>,
    pub(super) notices: Vec<Notice>,
    pub(super) draft: Draft,
    pub(super) veil: Veil,
    pub(super) twins: Twins,
    pub(super) repositories: Vec<Repository>,
    /// The guest's home, if it is its own, once it is mounted.
    home: Option<Tree>,
    pub(super) write: WriteMode,
    /// Under `--write apply`, changes that have reached the draft ahead of their command's end.
    pub(super) unapplied: Vec<ChangedPath>,
    /// The generation of the draft that is mounted.
    mounted: Option<PathBuf>,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Unseen,
    Surveyed,
    Begun,
}

impl Workspace {
    pub fn open(plan: &Plan, checkout: &Checkout, stage: &Path) -> Result<Self> {
        let draft = Draft::open(&plan.dirs, checkout)?;
        let layer = draft.layer(&plan.view.kept)?;
        Ok(Self {
            checkout: checkout.clone(),
            survey: Survey::new(&plan.policy, &plan.view, checkout, &plan.dirs)?,
            watcher: Watcher::new(&checkout.root),
            git: GitView::default(),
            veil: Veil::create(&layer.dir().join("veil"), &checkout.root, plan.is_direct())?,
            upper: Store::ours(&layer.dir().join("tree"))?,
            twins: Twins::create(&stage.join("twins"))?,
            layer: Some(layer),
            line: None,
            pending: Batch::default(),
            has_forwarded: false,
            ignored: IgnoredTrees::default(),
            census: Census::default(),
            unnoted: [RelPath::root()].into(),
            noted: HashSet::new(),
            forwarded_sizes: HashMap::new(),
            users_bytes: Arc::default(),
            direct: None,
            notices: Vec::new(),
            draft,
            repositories: plan.view.repositories.clone(),
            home: None,
            write: plan.policy.write,
            unapplied: Vec::new(),
            mounted: None,
            phase: Phase::Unseen,
        })
    }

    pub(super) fn layer(&mut self) -> &mut Layer {
        self.layer.as_mut().expect("a workspace has its layer until it is dropped")
    }

    /// A folder on disk that goes with this sandbox.
    pub fn scratch(&self) -> &Path {
        self.veil.path().parent().unwrap_or(self.veil.path())
    }

    pub fn mount(&mut self, assembly: &mut Assembly<'_>) -> Result<()> {
        let (draft, direct) = (self.layer().below().to_owned(), self.write == WriteMode::Direct);
        let beneath = [self.veil.path(), self.twins.path(), &self.checkout.root];
        let beneath = &beneath[..if self.veil.stands_alone { 1 } else { 3 }];
        let added = assembly.add_entries(Some(&Stores { layer: self.scratch(), draft: &draft, beneath, direct }));
        added.map_err(|error| if draft.exists() { error } else { error.context(DraftMoved) })?;
        (self.mounted, self.home) = (Some(draft), assembly.own_home()?);
        self.give_identity()?;
        if direct {
            self.direct = Some(Direct::guard(&self.checkout, &mut self.survey, assembly)?);
        }
        Ok(())
    }

    pub fn connect(&mut self, edits: UnixStream, stage: &Path) -> Result<()> {
        let merged = Tree::open(&stage.join("root"))?.subtree(&inside(&self.checkout.root)?)?;
        self.line = Some(Line::new(edits, merged, Objects::new(stage))?);
        Ok(())
    }

    pub fn disconnect(&mut self) -> Result<()> {
        self.line = None;
        Ok(())
    }

    /// Makes the veil match the host. Only until the run begins: after that, edits go through init.
    pub fn catch_up(&mut self) -> Result<()> {
        let mut batch = Batch::default();
        if self.phase == Phase::Begun {
            return Ok(());
        }
        self.watcher.drain(&mut batch);
        for folder in self.survey.outdated() {
            batch.paths.entry(folder).or_insert(Touch::Written);
        }
        let is_blind = self.phase == Phase::Unseen || self.watcher.is_partial;
        let rereads_git = is_blind || batch.git || batch.overflowed || !self.git.is_current();
        if batch.is_empty() && !rereads_git {
            return Ok(());
        }
        let hidden_before = self.survey.hidden.clone();
        let replaced = batch.paths.iter().filter(|(_, touch)| **touch != Touch::Written).map(|(path, _)| path.clone());
        replaced
            .chain((is_blind || batch.overflowed).then(RelPath::root))
            .try_for_each(|path| self.twins.remove(&path))?;
        if rereads_git || batch.changes_rules() {
            self.survey.classifier.forget();
            self.take_census(&RelPath::root())?;
        } else {
            batch.paths.keys().try_for_each(|path| self.take_census(path))?;
            let parents: BTreeSet<_> =
                batch.paths.keys().filter_map(RelPath::parent).filter(|parent| self.twins.has(parent)).collect();
            let stamped =
                |parent| Some((self.survey.tree.stamp(&parent).ok()??, parent)).map(|(stamp, parent)| (parent, stamp));
            let parents: Vec<_> = parents.into_iter().filter_map(stamped).collect();
            let masks = self.expected_secrets(&parents)?;
            self.twins.mirror(&parents, &masks)?;
        }
        if rereads_git
            || hidden_before != self.survey.hidden
            || !self.git.has_all_verdicts(&mut self.census, &self.survey)
        {
            self.read_git()?;
            self.veil.draw_git(&self.git)?;
            self.give_identity()?;
        }
        self.phase = Phase::Surveyed;
        self.veil.draw(&self.survey, &self.git)
    }

    /// The same while a spare waits. With watches in the ignored folders, its claim need not look at them.
    pub fn keep_up(&mut self) -> Result<()> {
        self.catch_up().map(|()| self.survey.watch_searched(usize::MAX))
    }

    /// So that a repository that the guest makes has the user's name too.
    fn give_identity(&self) -> Result<()> {
        let home = self.home.as_ref().filter(|_| !self.git.identity.is_empty());
        home.map(|home| home.write(&RelPath::root().join(".gitconfig"), &self.git.identity, 0o644)).transpose()?;
        Ok(())
    }

    fn take_census(&mut self, top: &RelPath) -> Result<()> {
        self.walk(top).map(|found| self.census.replace(top, found))
    }

    /// Surveys and watches `top`, and lists what the guest may see there outside ignored folders.
    pub(super) fn walk(&mut self, top: &RelPath) -> Result<Vec<(RelPath, Stamp)>> {
        let (watcher, mut found, mut folders) = (&mut self.watcher, Vec::new(), Vec::new());
        self.survey.walk(top, &mut |path, stamp| {
            if stamp.kind == Kind::Dir {
                watcher.watch(path);
                folders.push((path.clone(), *stamp));
            }
            found.push((path.clone(), *stamp));
        })?;
        let masks = self.expected_secrets(&folders)?;
        folders.extend(top.entries_in(&self.survey.ignored).map(|(path, stamp)| (path.clone(), *stamp)));
        self.twins.mirror(&folders, &masks)?;
        Ok(found)
    }

    fn expected_secrets(&mut self, folders: &[(RelPath, Stamp)]) -> Result<Vec<RelPath>> {
        let masks = folders.iter().map(|(folder, _)| self.survey.expected_secrets(folder));
        Ok(masks.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Returns the view that the new one replaces.
    pub(super) fn read_git(&mut self) -> Result<GitView> {
        let mut fresh =
            GitView::read(&self.repositories, &self.checkout, &mut self.survey, &mut self.census, &mut self.watcher)?;
        fresh.keep_departed(&self.git)?;
        Ok(std::mem::replace(&mut self.git, fresh))
    }

    /// Reconciles and pins the draft. False if that is no longer the draft that was mounted.
    pub fn begin(&mut self) -> Result<bool> {
        if self.phase != Phase::Begun {
            self.catch_up()?;
            self.rebase_guest_git()?;
            let begin =
                Begin { hidden: self.survey.hidden.iter().cloned().collect(), keep: self.write != WriteMode::Discard };
            let reconciled = self.layer().begin(begin)?;
            self.mention(reconciled);
            self.notices.extend(self.watcher.is_partial.then_some(Notice::Unwatched));
            self.phase = Phase::Begun;
        }
        let below = self.layer().below().to_owned();
        Ok(self.mounted.as_ref().is_none_or(|mounted| *mounted == below))
    }

    pub(super) fn mention(&mut self, set_aside: Reconciled) {
        let Reconciled { conflicts, dropped_units, revived } = set_aside.each_once();
        self.notices.extend((!conflicts.is_empty()).then_some(Notice::SetAside(conflicts)));
        self.notices.extend((!dropped_units.is_empty()).then_some(Notice::Dropped(dropped_units)));
        self.notices.extend((!revived.is_empty()).then_some(Notice::Revived(revived)));
    }

    /// Has the draft's git files give way to whatever the host has done since they were written.
    pub(super) fn rebase_guest_git(&self) -> Result<()> {
        let (note, current) = (RelPath::new(BASE_NOTE)?, serde_json::to_vec(&self.git.state)?);
        if self.git.is_empty()
            || self.draft.peek()?.read(&note, current.len() as u64).is_ok_and(|noted| noted == current)
        {
            return Ok(());
        }
        self.draft.edit_git(|draft| {
            let take = |step| match step {
                Step::GiveWay(path) => draft.remove_all(&path),
                Step::Write(path, text) => draft.write(&path, text.as_bytes(), 0o644),
            };
            let rebased = self.git.state.steps_since(&State::noted_in(draft), draft)?.into_iter().try_for_each(take);
            match rebased.and_then(|()| draft.write(&note, &current, 0o644)) {
                // Only what a guest has put in the way may cost it its git folder. A full disk must not.
                Err(error) if !matches!(error.raw_os_error(), Some(libc::ENOSPC | libc::EDQUOT | libc::EIO)) => {
                    Ok(draft.remove_all(&RelPath::root().join(".git"))?)
                }
                rebased => rebased.context("cannot bring the sandbox's git folder up to date"),
            }
        })
    }

    /// Should another run note a newer state meanwhile, this one's git files must not pass for that.
    fn note_git_base(&mut self) -> Result<()> {
        let (upper, note) = (self.upper.tree(), RelPath::new(BASE_NOTE)?);
        if !self.git.is_empty()
            && upper.stamp(&note.parent().unwrap_or_default())?.is_some_and(|git| git.kind == Kind::Dir)
        {
            let state = serde_json::to_vec(&self.git.state)?;
            if !upper.read(&note, state.len() as u64).is_ok_and(|noted| noted == state) {
                upper.write(&note, &state, 0o644)?;
            }
        }
        Ok(())
    }

    pub fn checkpoint(&mut self) -> Result<Changes> {
        self.forward_pending()?;
        self.note_git_base()?;
        let mut changes = self.layer().checkpoint()?;
        self.unapplied.drain(..).for_each(|earlier| changes.add(earlier));
        Ok(changes)
    }

    /// Call it once the guest can write no more.
    pub fn finish(&mut self) -> Result<Changes> {
        self.disconnect()?;
        let direct = self.direct.take().map(|direct| direct.withhold(self)).transpose()?;
        self.note_git_base()?;
        let mut changes = self.layer().finish().context(hinted(
            "cannot add the run's changes to the draft",
            "they are kept, and `sandbox status` tries again; if the checkout was moved, move it back first",
        ))?;
        direct.into_iter().flatten().chain(self.unapplied.drain(..)).for_each(|written| changes.add(written));
        Ok(changes)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Some(layer) = self.layer.take() {
            layer.remove();
        }
    }
}
