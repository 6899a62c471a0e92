//! `--write direct`: the guest writes to the checkout itself, but not to what the host would run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::workspace::Workspace;
use crate::checkout::Checkout;
use crate::draft::{ChangeKind, ChangedPath, is_git_name};
use crate::review::Guard;
use crate::rootfs::{Assembly, Survey, Touch, copy_entry, copy_tree, inside};
use crate::run::Notice;
use crate::tree::{Kind, RelPath};

pub struct Direct {
    guard: Guard,
    /// Guarded paths that were there from the start, and so could be made read-only.
    protected: BTreeSet<RelPath>,
    touched: BTreeMap<RelPath, Touch>,
}

impl Direct {
    /// Covers the secrets, and makes the guarded files read-only.
    pub fn guard(checkout: &Checkout, survey: &mut Survey, assembly: &mut Assembly<'_>) -> Result<Self> {
        let mut direct = Self { guard: Guard::new(checkout)?, protected: BTreeSet::new(), touched: BTreeMap::new() };
        direct.protected = direct.find_guarded(survey)?;
        let root = inside(&checkout.root)?;
        // A folder that is a mount cannot be moved away and made anew.
        let above = RelPath::with_folders(direct.protected.iter().chain(&survey.hidden).filter_map(RelPath::parent));
        above.iter().try_for_each(|folder| assembly.pin(&root.join(folder), false))?;
        for path in &direct.protected {
            let mounted = if survey.hidden.contains(path) { Ok(()) } else { assembly.pin(&root.join(path), true) };
            mounted.with_context(|| format!("cannot protect {path}"))?;
        }
        survey
            .hidden
            .iter()
            .try_for_each(|path| assembly.cover(&root.join(path)).with_context(|| format!("cannot hide {path}")))?;
        Ok(direct)
    }

    fn find_guarded(&self, survey: &mut Survey) -> Result<BTreeSet<RelPath>> {
        let is_guarded = |path: &RelPath| is_git_name(path.name()) || self.guard.reason(path).is_some();
        let mut found = BTreeSet::new();
        survey.walk(&RelPath::root(), &mut |path, stamp| {
            found.extend((stamp.kind != Kind::Dir && is_guarded(path)).then(|| path.clone()));
        })?;
        found.extend(survey.hidden.iter().filter(|path| is_guarded(path)).cloned().chain(self.guard.existing()));
        Ok(found)
    }

    pub fn note(&mut self, paths: BTreeMap<RelPath, Touch>) {
        for (path, touch) in paths {
            self.touched.entry(path).or_insert(touch);
        }
    }

    /// No mount can forbid a name that does not exist yet. So guarded files that have appeared are moved
    /// into the draft, where they wait for review. A new repository could never come out of the draft,
    /// and may be the user's, so it is only renamed. Returns what else was written.
    pub fn withhold(mut self, workspace: &mut Workspace) -> Result<Vec<ChangedPath>> {
        workspace.watcher.drain(&mut workspace.pending);
        self.note(std::mem::take(&mut workspace.pending.paths));
        workspace.survey.classifier.forget();
        let guarded = self.find_guarded(&mut workspace.survey)?;
        let (host, upper) = (&workspace.survey.tree, workspace.upper.tree());
        for path in guarded.iter().filter(|path| !path.lineage().any(|step| self.protected.contains(&step))) {
            if is_git_name(path.name()) {
                let held =
                    path.parent().unwrap_or_default().join(format!(".git-held-{}", crate::state::random_hex(2)?));
                host.rename(path, host, &held)
                    .with_context(|| format!("cannot hold back {path}; do not run git there"))?;
                workspace.notices.push(Notice::HeldRepository(held));
                continue;
            }
            let moved = (path.lineage().try_for_each(|step| copy_entry(host, upper, &step).map(drop)))
                .and_then(|()| copy_tree(host, upper, path, |_| true))
                .and_then(|()| host.remove_all(path));
            moved.with_context(|| format!("cannot hold back {path}; do not open it with a tool that would run it"))?;
            self.touched.remove(path);
        }
        let describe = |(path, touch): (RelPath, Touch)| {
            let now = workspace.survey.tree.stamp(&path).ok()?;
            if let Some(file) = now.filter(|now| now.kind == Kind::File && now.mode & 0o6000 != 0) {
                workspace.survey.tree.set_mode(&path, file.mode & 0o777).ok();
            }
            let kind = match (now, touch) {
                (None, Touch::Created) => return None,
                (None, _) => ChangeKind::Deleted,
                (Some(_), Touch::Created) => ChangeKind::Added,
                (Some(_), _) => ChangeKind::Modified,
            };
            let is_ignored =
                workspace.survey.classifier.is_ignored(&path, now.is_some_and(|now| now.kind == Kind::Dir)).ok()?;
            (!is_ignored).then_some(ChangedPath { path, kind })
        };
        Ok(self.touched.into_iter().filter_map(describe).collect())
    }
}
