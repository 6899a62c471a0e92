//! Searching ignored folders for secrets. They can hold millions of files, so a folder is listed only
//! when it has changed, and one that is watched is not even looked at.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};

use super::Survey;
use super::listing::{Listing, Shelf};
use crate::error::hinted;
use crate::rootfs::git::holds_login;
use crate::rootfs::watch::Tripwires;
use crate::tree::{RelPath, Stamp, spread};

/// What a package manager installs has certificates and test keys that must be seen.
const INSTALLED: &[&str] = &["node_modules", "site-packages", "vendor", "gems", "Pods", "_deps", "pkg/mod"];
/// In a tool's cache, people put files beside the programs: `target/debug/.env`. What lies deeper is the tool's.
const LEVELS_OF_CACHE: usize = 2;
/// A folder with a longer path is hidden, since Linux could not name what lies in it.
const LONGEST_PATH: usize = 3500;

const LARGEST_GIT_CONFIG: u64 = 1 << 20;

/// For each ignored folder.
#[derive(Clone, Copy)]
struct Limits {
    names: u64,
    folders: usize,
}

pub struct Search {
    /// By the top of each ignored folder.
    trees: BTreeMap<RelPath, Searched>,
    /// What may serve again in the walk that is under way. `None` until the shelf has been read.
    earlier: Option<HashMap<RelPath, Listing>>,
    /// Only the first walk stores its listings: it runs while the sandbox boots, and a later one may keep a command waiting.
    shelf: Option<Shelf>,
    has_learned: bool,
    tripwires: Tripwires,
    /// The tops that are known to have changed.
    tripped: BTreeSet<RelPath>,
    limits: Limits,
}

#[derive(Default)]
struct Searched {
    folders: Vec<(RelPath, Listing)>,
    /// How many of `folders` have been offered a watch.
    offered: usize,
    /// Which of those got none.
    unwatched: Vec<usize>,
    /// Of the repositories in it. Their content decides, which no folder's stamp covers.
    git_configs: Vec<(RelPath, Option<Stamp>)>,
}

impl Search {
    pub fn new(shelf: Shelf) -> Self {
        let (trees, earlier, has_learned, tripwires, tripped) = Default::default();
        let limits = Limits { names: 10_000_000, folders: 500_000 };
        Self { trees, earlier, shelf: Some(shelf), has_learned, tripwires, tripped, limits }
    }

    /// Before the trees within `top` are searched again.
    pub fn begin(&mut self, top: &RelPath) {
        self.tripped.retain(|path| !path.is_within(top));
        for (_, tree) in top.take_from(&mut self.trees) {
            self.earlier.get_or_insert_default().extend(tree.folders);
        }
    }

    pub fn end(&mut self) {
        self.earlier = Some(HashMap::new());
        if let Some(shelf) = self.shelf.take().filter(|_| self.has_learned) {
            shelf.store(self.trees.values().flat_map(|tree| &tree.folders));
        }
    }

    /// Readable when a watched folder has changed.
    pub fn fd(&mut self) -> Option<BorrowedFd<'_>> {
        self.tripwires.fd()
    }

    pub fn hear(&mut self) {
        match self.tripwires.drain() {
            Some(tops) => self.tripped.extend(tops.into_iter().filter(|top| self.trees.contains_key(top))),
            None => self.tripped.extend(self.trees.keys().cloned()),
        }
    }

    /// Whether there is work for [`Survey::watch_searched`] or [`Survey::new_secrets`].
    pub fn has_chores(&self) -> bool {
        !self.tripped.is_empty() || self.trees.values().any(|tree| tree.offered < tree.folders.len())
    }
}

impl Survey {
    /// Offers a watch to at most `most` more of the folders that were searched.
    pub fn watch_searched(&mut self, mut most: usize) {
        let Search { trees, tripwires, tripped, .. } = &mut self.search;
        for (top, tree) in trees {
            for (index, (path, listing)) in tree.folders.iter_mut().enumerate().skip(tree.offered).take(most) {
                (most, tree.offered) = (most - 1, index + 1);
                if !tripwires.lay(&self.tree.path().join(path.as_path()), top) {
                    tree.unwatched.push(index);
                } else if !listing.is_current(&self.tree, path, &self.patterns) {
                    tripped.insert(top.clone());
                }
            }
        }
    }

    /// The ignored folders that have gained or lost a name since they were searched.
    pub fn outdated(&mut self) -> BTreeSet<RelPath> {
        self.search.hear();
        for (top, Searched { folders, offered, unwatched, git_configs }) in &mut self.search.trees {
            let mut unwatched = unwatched.iter().copied().chain(*offered..folders.len());
            let has_changed = |index: usize| {
                let (path, listing) = &mut folders[index];
                !listing.is_current(&self.tree, path, &self.patterns)
            };
            let is_edited = |(path, stamp): &(RelPath, Option<Stamp>)| self.tree.stamp(path).ok().flatten() != *stamp;
            if !self.search.tripped.contains(top) && (unwatched.any(has_changed) || git_configs.iter().any(is_edited)) {
                self.search.tripped.insert(top.clone());
            }
        }
        self.search.tripped.clone()
    }

    /// Searches again one of the ignored folders whose watches have fired, and returns what is not hidden yet.
    pub fn new_secrets(&mut self) -> Result<Vec<RelPath>> {
        let Some(top) = self.search.tripped.pop_first() else { return Ok(Vec::new()) };
        self.search.begin(&top);
        let mut found = self.search_ignored(&top)?;
        self.search.end();
        found.retain(|path| !path.lineage().any(|step| self.hidden.contains(&step)));
        Ok(found)
    }

    /// All that is to be hidden beneath `top`. Among installed packages that is only what `hide` names.
    pub(super) fn search_ignored(&mut self, top: &RelPath) -> Result<Vec<RelPath>> {
        let (mut searched, mut found, names) = (Searched::default(), Vec::new(), AtomicU64::new(0));
        // With each folder, how many levels from there on may hold the user's files.
        let mut level = vec![(top.clone(), usize::MAX)];
        while !level.is_empty() {
            for (folder, levels) in &mut level {
                let is_installed = INSTALLED.iter().any(|end| folder.as_path().ends_with(end))
                    // There it is part of a submodule's name.
                    && !folder.names().any(|name| name == b".git");
                *levels = if is_installed || self.shown_whole.contains(folder) { 0 } else { *levels };
            }
            level.retain(|(folder, levels)| *levels > 0 || self.patterns.may_hide_beneath(folder));
            let listings = self.list_level(&level, &names)?;
            let Limits { names: most_names, folders: most_folders } = self.search.limits;
            let mut next = Vec::new();
            for ((folder, levels), listing) in level.into_iter().zip(listings) {
                let is_users = levels > 0;
                let is_git_folder =
                    is_users && listing.has_head && listing.folders.iter().any(|name| name == b"objects");
                if is_git_folder {
                    found.extend(self.config_with_login(&folder, &mut searched));
                }
                let folders = listing.folders.iter().map(|name| (name, true));
                for (name, is_dir) in folders.chain(listing.matches.iter().map(|name| (name, false))) {
                    let path = folder.join(name);
                    let is_hidden = match is_users && !is_git_folder {
                        true => self.is_secret(&path, is_dir)?,
                        false => self.patterns.hides(&path, is_dir),
                    };
                    if is_hidden || is_dir && path.as_bytes().len() > LONGEST_PATH {
                        found.push(path);
                    } else if is_dir {
                        let is_tools = listing.has_installed(name) || is_git_folder && name != b"modules";
                        let levels = if listing.is_cache { levels.min(LEVELS_OF_CACHE) } else { levels };
                        next.push((path, if is_tools { 0 } else { levels.saturating_sub(1) }));
                    }
                }
                searched.folders.push((folder, listing));
            }
            ensure!(
                names.load(Ordering::Relaxed) <= most_names && searched.folders.len() + next.len() <= most_folders,
                hinted(
                    format!(
                        "cannot search {top} for secrets: it has over {most_names} names or {most_folders} folders"
                    ),
                    format!("leave it out with --hide /{top}, or show all of it with --mount {top}"),
                )
            );
            level = next;
        }
        self.search.trees.insert(top.clone(), searched);
        Ok(found)
    }

    /// Adds to `names` what it finds, and lists no further once they are too many.
    fn list_level(&mut self, level: &[(RelPath, usize)], names: &AtomicU64) -> Result<Vec<Listing>> {
        let Search { earlier, shelf, limits, has_learned, .. } = &mut self.search;
        if level.is_empty() {
            return Ok(Vec::new());
        }
        let earlier = earlier.get_or_insert_with(|| shelf.as_ref().map(Shelf::load).unwrap_or_default());
        let known: Vec<_> = level.iter().map(|(path, _)| (path, earlier.remove(path))).collect();
        let (tree, patterns) = (&self.tree, &self.patterns);
        let fresh = spread(&known, |(path, known)| {
            if let Some(known) = known.as_ref().filter(|known| known.is_vouched_for(tree, path)) {
                names.fetch_add(known.names, Ordering::Relaxed);
                return Ok(None);
            }
            let most = limits.names.saturating_sub(names.load(Ordering::Relaxed));
            let fresh = Listing::read(tree, path, patterns, most).with_context(|| {
                hinted(format!("cannot search {path} for secrets"), "leave that folder out with --hide")
            })?;
            names.fetch_add(fresh.names, Ordering::Relaxed);
            anyhow::Ok(Some(fresh))
        })?;
        *has_learned |= fresh.iter().flatten().any(Listing::is_settled);
        Ok(fresh.into_iter().zip(known).map(|(fresh, (_, known))| fresh.or(known).unwrap_or_default()).collect())
    }

    /// A build may need the repositories that it has cloned, so they lose only a config that holds a login.
    fn config_with_login(&self, git_folder: &RelPath, searched: &mut Searched) -> Option<RelPath> {
        let config = git_folder.join("config");
        let stamp = self.tree.stamp(&config).ok().flatten();
        searched.git_configs.push((config.clone(), stamp));
        let is_plain = || self.tree.read(&config, LARGEST_GIT_CONFIG).is_ok_and(|text| !holds_login(&text));
        (stamp.is_some() && !is_plain()).then_some(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkout::Checkout;
    use crate::rootfs::survey::patterns::Patterns;
    use crate::state::Dirs;

    #[test]
    fn a_folder_too_large_to_search_is_refused_unless_it_is_hidden_or_mounted() {
        let folder = tempfile::tempdir().unwrap();
        let [home, config, state, data, cache] = [(); 5].map(|()| folder.path().to_owned());
        let (dirs, checkout) =
            (Dirs { home, config, state, data, cache, job: None }, Checkout { root: folder.path().into(), git: None });
        let (tree, top) = (checkout.tree().unwrap(), RelPath::root().join("data"));
        tree.write(&RelPath::root().join(".gitignore"), b"data", 0o644).unwrap();
        ["a/1", "a/2", "b/3"].iter().for_each(|file| tree.write(&top.join(file), b"", 0o644).unwrap());
        let walk = |names, folders, hide: &[String], mounted: &[RelPath]| {
            let mut survey = Survey::of(Patterns::of(hide, &[]).unwrap(), &checkout, &dirs).unwrap();
            (survey.search.limits, survey.shown_whole) = (Limits { names, folders }, mounted.into());
            survey.walk(&RelPath::root(), &mut |_, _| {}).map_err(|error| error.to_string())
        };
        assert_eq!(walk(5, 3, &[], &[]), Ok(()));
        for refused in [walk(4, 3, &[], &[]), walk(5, 2, &[], &[])] {
            assert!(refused.unwrap_err().contains("cannot search data"));
        }
        assert_eq!((walk(1, 1, &["/data".into()], &[]), walk(1, 1, &[], std::slice::from_ref(&top))), (Ok(()), Ok(())));
    }
}
