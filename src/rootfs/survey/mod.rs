//! Walking the checkout for what must be hidden, and for what an overlay cannot serve.

mod listing;
mod patterns;
mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;

use anyhow::{Context, Result};
use nix::unistd::{getegid, geteuid};

use super::View;
use crate::checkout::{Checkout, Classifier};
use crate::policy::{Policy, WriteMode};
use crate::state::Dirs;
use crate::tree::{Entry, Kind, RelPath, Stamp, Tree};
use listing::Shelf;
use patterns::Patterns;
use search::Search;

/// Names that are masked before they exist, since a guest that waits for one could be quicker than the watcher.
const EXPECTED_NEAR_TOP: &str = ".env .env.local";
const NEAR_TOP: usize = 2;
const EXPECTED_AT_TOP: &str = ".envrc .env.dev .env.development .env.development.local .env.prod .env.production \
    .env.production.local .env.staging .env.test .env.test.local .dev.vars .secrets .npmrc .netrc .pypirc .yarnrc.yml \
    credentials.json secrets.json terraform.tfstate terraform.tfvars";

pub struct Survey {
    pub tree: Tree,
    pub classifier: Classifier,
    pub hidden: BTreeSet<RelPath>,
    /// Entries of another owner, which the guest could not write through an overlay.
    pub foreign: BTreeSet<RelPath>,
    /// Ignored folders of another owner.
    pub foreign_trees: BTreeSet<RelPath>,
    /// The top of each ignored tree.
    pub ignored: BTreeMap<RelPath, Stamp>,
    pub search: Search,
    /// What has a secret's name, and is shown since git tracks it.
    tracked_secrets: BTreeSet<RelPath>,
    patterns: Patterns,
    /// Paths that are never hidden: what `--mount` names, and the `.git` of each known repository.
    granted: Vec<RelPath>,
    known_git: Vec<RelPath>,
    /// Mounts that lie over the masks, so that there is no use in searching them.
    shown_whole: Vec<RelPath>,
    owner: (u32, u32),
}

impl Survey {
    pub fn new(policy: &Policy, view: &View, checkout: &Checkout, dirs: &Dirs) -> Result<Self> {
        let granted = view.grants_within(&checkout.root);
        Ok(Self {
            shown_whole: if policy.write == WriteMode::Direct { Vec::new() } else { granted.clone() },
            granted,
            known_git: view.repositories.iter().map(|repository| repository.worktree.join(".git")).collect(),
            ..Self::of(Patterns::new(policy)?, checkout, dirs)?
        })
    }

    fn of(patterns: Patterns, checkout: &Checkout, dirs: &Dirs) -> Result<Self> {
        let (hidden, foreign, foreign_trees, ignored, granted, known_git, shown_whole) = Default::default();
        Ok(Self {
            tree: checkout.tree()?,
            classifier: Classifier::new(checkout, dirs)?,
            search: Search::new(Shelf::new(dirs.cache.join("searched").join(checkout.id()), &patterns)),
            tracked_secrets: BTreeSet::new(),
            owner: (geteuid().as_raw(), getegid().as_raw()),
            patterns,
            hidden,
            foreign,
            foreign_trees,
            ignored,
            granted,
            known_git,
            shown_whole,
        })
    }

    /// Looks at `top` and beneath it afresh. `visit` gets each entry that the guest may see, a folder
    /// before it is listed, and nothing that is in an ignored folder or is one.
    pub fn walk(&mut self, top: &RelPath, visit: &mut dyn FnMut(&RelPath, &Stamp)) -> Result<()> {
        for set in [&mut self.hidden, &mut self.foreign, &mut self.foreign_trees] {
            set.retain(|path| !path.is_within(top));
        }
        self.ignored.retain(|path, _| !path.is_within(top));
        self.search.begin(top);
        if top.lineage().any(|step| self.hidden.contains(&step)) {
            return Ok(());
        }
        let mut folders = Vec::new();
        if let Some(stamp) = self.tree.stamp(top)? {
            self.examine(top.clone(), &stamp, &mut folders, visit)?;
        }
        while let Some(path) = folders.pop() {
            let Some((folder, names)) = self.list(&path)? else { continue };
            for name in names {
                if let Ok(Some(stamp)) = folder.stamp(&RelPath::root().join(&name.name)) {
                    self.examine(path.join(&name.name), &stamp, &mut folders, visit)?;
                }
            }
        }
        self.search.end();
        Ok(())
    }

    /// Whether a file that the user made at `path` would be hidden.
    pub fn would_hide(&mut self, path: &RelPath) -> Result<bool> {
        self.is_secret(path, false)
    }

    /// Stops hiding what git has come to track, and returns it. git writes a file before its index.
    pub fn lift_masks(&mut self) -> Result<Vec<RelPath>> {
        let mut lifted = Vec::new();
        for path in self.hidden.clone().into_iter().filter(|path| path.name() != b".git") {
            let Some(found) = self.tree.stamp(&path)? else { continue };
            let is_dir = found.kind == Kind::Dir;
            if self.classifier.tracks(&path, is_dir)? && !self.is_secret(&path, is_dir)? {
                lifted.extend(self.hidden.take(&path));
            }
        }
        Ok(lifted)
    }

    /// What was shown only because git tracked it, and is a secret now.
    pub fn untracked_secrets(&mut self) -> Result<Vec<RelPath>> {
        let mut secrets = Vec::new();
        for path in std::mem::take(&mut self.tracked_secrets) {
            let Some(found) = self.tree.stamp(&path)? else { continue };
            secrets.extend(self.is_secret(&path, found.kind == Kind::Dir)?.then_some(path));
        }
        Ok(secrets)
    }

    /// The usual places of secrets in `folder` that are still free.
    pub fn expected_secrets(&mut self, folder: &RelPath) -> Result<Vec<RelPath>> {
        let lists = [(folder.names().count() <= NEAR_TOP, EXPECTED_NEAR_TOP), (folder.is_root(), EXPECTED_AT_TOP)];
        let mut expected = Vec::new();
        for name in lists.iter().filter(|(applies, _)| *applies).flat_map(|(_, names)| names.split_whitespace()) {
            let path = folder.join(name);
            if self.tree.stamp(&path).is_ok_and(|found| found.is_none()) && self.would_hide(&path)? {
                expected.push(path);
            }
        }
        Ok(expected)
    }

    fn examine(
        &mut self,
        path: RelPath,
        stamp: &Stamp,
        folders: &mut Vec<RelPath>,
        visit: &mut dyn FnMut(&RelPath, &Stamp),
    ) -> Result<()> {
        let is_dir = stamp.kind == Kind::Dir;
        if self.known_git.contains(&path) {
            return Ok(());
        }
        // The config of a repository that the guest gets no git folder for can hold a token.
        if path.name() == b".git" || self.is_secret(&path, is_dir)? {
            self.hidden.insert(path);
            return Ok(());
        }
        // Root has every group mapped.
        let is_foreign = stamp.uid != self.owner.0 || self.owner.0 != 0 && stamp.gid != self.owner.1;
        if is_dir && self.classifier.is_ignored(&path, true)? {
            self.foreign_trees.extend(is_foreign.then(|| path.clone()));
            self.ignored.insert(path.clone(), *stamp);
            return self.search_ignored(&path).map(|found| self.hidden.extend(found));
        }
        visit(&path, stamp);
        self.foreign.extend((is_foreign && !path.is_root()).then(|| path.clone()));
        folders.extend(is_dir.then_some(path));
        Ok(())
    }

    /// `None` for a folder that has gone, or that the guest could not list either.
    fn list(&self, path: &RelPath) -> Result<Option<(Tree, Vec<Entry>)>> {
        match Tree::found(self.tree.subtree(path).and_then(|folder| Ok((folder.list(&RelPath::root())?, folder)))) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
            listed => {
                Ok(listed.with_context(|| format!("cannot list {path}"))?.map(|(entries, folder)| (folder, entries)))
            }
        }
    }

    fn is_secret(&mut self, path: &RelPath, is_dir: bool) -> Result<bool> {
        if path.is_root() {
            return Ok(false);
        }
        if self.patterns.hides(path, is_dir) {
            return Ok(true);
        }
        if !self.patterns.suspects(path, is_dir) || self.granted.iter().any(|shown| shown.is_within(path)) {
            return Ok(false);
        }
        // `.env` is also a usual name for a Python environment.
        let is_environment = is_dir && self.tree.stamp(&path.join("pyvenv.cfg")).is_ok_and(|found| found.is_some());
        let is_tracked = !is_environment && self.classifier.tracks(path, is_dir)?;
        self.tracked_secrets.extend(is_tracked.then(|| path.clone()));
        Ok(!is_environment && !is_tracked)
    }
}
