//! The guest's own git folder: the host's refs and index, a config without tokens, and the host's
//! objects by reference. What the guest writes there is kept in the draft, over these files.

mod config;
mod copied;
mod excludes;
mod index;
mod objects;
mod repository;
mod staleness;
mod stashes;
mod state;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bstr::ByteSlice;

pub use config::holds_login;
pub use index::staged;
pub use objects::Objects;
pub use repository::Repository;
pub use staleness::Step;
pub use state::{BASE_NOTE, State};

use super::{Census, Survey, Watcher};
use crate::checkout::{Checkout, Git, OPERATIONS, STASH_LOG, output};
use crate::tree::{Kind, RelPath, Stamp, Tree};
use excludes::{Excludes, Withheld};
use state::RepositoryState;

const LARGEST_FILE: u64 = 1 << 30;
/// Stands in for a `core.excludesFile` that lies outside the checkout.
const EXCLUDES: &str = "info/excludes-file";

/// Every repository of the checkout, as the guest gets it.
#[derive(Default)]
pub struct GitView {
    /// By path in the checkout.
    pub files: BTreeMap<RelPath, File>,
    pub state: State,
    /// The user's name and address, for repositories that the guest makes itself.
    pub identity: Vec<u8>,
    pointers: Vec<(RelPath, String)>,
    /// Config files that no watch covers.
    origins: BTreeMap<PathBuf, Option<Stamp>>,
    /// By the file that has their verdicts.
    withheld: Vec<(RelPath, Withheld)>,
}

#[derive(Clone, PartialEq)]
pub struct File {
    pub content: Vec<u8>,
    /// git compares the index's own time with its entries', to tell which it cannot trust.
    pub mtime: Option<i64>,
}

impl GitView {
    /// Leaves out the `repositories` that the host no longer has.
    pub fn read(
        repositories: &[Repository],
        checkout: &Checkout,
        survey: &mut Survey,
        census: &mut Census,
        watcher: &mut Watcher,
    ) -> Result<Self> {
        let mut view = Self::default();
        if repositories.is_empty() {
            // There may be no git at all.
            let settings = config::Settings::read(&Git::beside(&checkout.root));
            view.identity = settings.map(|settings| settings.identity()).unwrap_or_default();
        }
        for (index, repository) in repositories.iter().enumerate().filter(|(_, one)| one.is_there(&checkout.root)) {
            watch(repository, watcher)?;
            view.add(repository, index, &checkout.root, survey, census)
                .context("cannot read the checkout's git folder")?;
        }
        Ok(view)
    }

    fn add(
        &mut self,
        repository: &Repository,
        index: usize,
        root: &Path,
        survey: &mut Survey,
        census: &mut Census,
    ) -> Result<()> {
        let (checkout, folder) = (repository.as_checkout(root), root.join(repository.git_folder.as_path()));
        let git = checkout.git()?;
        let (own, common) = (Tree::open(&repository.dirs.own)?, Tree::open(&repository.dirs.common)?);
        let mut files = copied::read(&own, &common)?;

        let settings = config::Settings::read(&git)?;
        let setting = settings.excludes(&checkout.root);
        let origins = settings.origins.iter().chain(setting.as_ref().map(|setting| &setting.file));
        self.origins.extend(origins.map(|path| (path.clone(), stamp_behind(path))));
        let mut paths = Vec::new();
        match setting.and_then(|setting| Excludes::read(&setting, root, &repository.worktree)) {
            Some(Excludes::InCheckout(file)) => paths.push(("excludesfile", file)),
            Some(Excludes::Users(text)) => drop(files.insert(EXCLUDES.into(), text)),
            Some(Excludes::Withheld(rules)) => {
                files.insert(EXCLUDES.into(), rules.verdicts(census, survey));
                self.withheld.push((repository.git_folder.join(EXCLUDES), rules));
            }
            None => {}
        }
        paths.extend(files.contains_key(EXCLUDES).then(|| ("excludesfile", folder.join(EXCLUDES))));
        if index == 0 {
            self.identity = settings.identity();
        } else {
            paths.push(("worktree", checkout.root));
            self.pointers.push((repository.worktree.join(".git"), format!("gitdir: {}\n", folder.display())));
        }

        let mut refs = BTreeMap::<String, String>::new();
        let listing = output(&mut git.reader(["for-each-ref", "--format=%(objectname) %(refname) %(symref)"])?)?;
        for line in listing.lines().filter_map(|line| line.to_str().ok()) {
            match line.split(' ').collect::<Vec<_>>()[..] {
                [id, reference, ""] => drop(refs.insert(reference.into(), id.into())),
                [_, reference, target] => drop(files.insert(reference.into(), format!("ref: {target}\n").into())),
                _ => {}
            }
        }
        files.insert("config".into(), settings.for_repository(&paths));
        files.insert("objects/info/alternates".into(), format!("{}/{index}\n", Objects::LINK).into());
        let head = read_head(&own, &git)?;
        let mut state = RepositoryState {
            head: head.to_str_lossy().trim().into(),
            stashes: files.get(STASH_LOG).map(|log| stashes::parse(&log.to_str_lossy())).unwrap_or_default(),
            files: files.iter().map(|(name, content)| (name.clone(), crate::state::digest(content))).collect(),
            refs,
        };
        files.extend([("HEAD".into(), head), ("packed-refs".into(), state::packed(&state.refs).into())]);
        for (name, content) in files {
            self.files.insert(repository.git_folder.join(RelPath::new(name)?), File { content, mtime: None });
        }
        if let Some((file, staged)) = index::for_guest(repository, &own, &git, survey)? {
            self.files.insert(repository.git_folder.join("index"), file);
            state.files.insert("index".into(), staged);
        }
        self.state.0.insert(state::key(&repository.git_folder), state);
        Ok(())
    }

    /// A guest keeps the git folder of a repository that the host has removed, and so must its next comparison.
    pub fn keep_departed(&mut self, old: &Self) -> Result<()> {
        for (folder, state) in &old.state.0 {
            if !self.state.0.contains_key(folder) {
                self.state.0.insert(folder.clone(), state.clone());
                for (path, file) in RelPath::new(folder)?.entries_in(&old.files) {
                    self.files.entry(path.clone()).or_insert_with(|| file.clone());
                }
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// False once a config file that it was made from has changed.
    pub fn is_current(&self) -> bool {
        self.origins.iter().all(|(path, stamp)| stamp_behind(path) == *stamp)
    }

    /// False once a path has come or gone that rules which the guest does not get exclude.
    pub fn has_all_verdicts(&self, census: &mut Census, survey: &Survey) -> bool {
        let given = |path| self.files.get(path).map(|file| &file.content);
        self.withheld.iter().all(|(path, rules)| given(path) == Some(&rules.verdicts(census, survey)))
    }

    /// The `.git` file of each submodule.
    pub fn pointers(&self) -> Vec<(RelPath, String)> {
        self.pointers.clone()
    }

    pub fn write_to(&self, tree: &Tree) -> Result<()> {
        for folder in self.state.0.keys() {
            for needed in ["refs/heads", "refs/tags", "objects/pack"] {
                tree.create_dirs(&RelPath::new(folder)?.join(needed))?;
            }
        }
        for (path, file) in &self.files {
            tree.write(path, &file.content, 0o644)?;
            file.mtime.map(|mtime| tree.set_mtime(path, mtime)).transpose()?;
        }
        Ok(())
    }
}

/// Dotfiles are often links.
fn stamp_behind(path: &Path) -> Option<Stamp> {
    Stamp::of(path)
        .and_then(|found| if found.kind == Kind::Link { Stamp::of(&path.canonicalize().ok()?) } else { Some(found) })
}

fn watch(repository: &Repository, watcher: &mut Watcher) -> Result<()> {
    let common = Tree::open(&repository.dirs.common)?;
    watcher.watch_git(&repository.dirs.own);
    watcher.watch_git(common.path());
    watcher.watch_git(&common.path().join("logs/refs"));
    OPERATIONS.iter().for_each(|name| watcher.watch_git(&repository.dirs.own.join(name)));
    let mut folders = ["refs", "reftable", "info", "objects/pack"].map(|name| RelPath::root().join(name)).to_vec();
    while let Some(folder) = folders.pop() {
        watcher.watch_git(&common.path().join(folder.as_path()));
        let entries = common.list(&folder).unwrap_or_default().into_iter();
        folders.extend(entries.filter(|entry| entry.kind == Kind::Dir).map(|entry| folder.join(entry.name)));
    }
    Ok(())
}

fn read_head(own: &Tree, git: &Git) -> Result<Vec<u8>> {
    let head = own.read(&RelPath::root().join("HEAD"), 4096)?;
    // A repository that keeps its refs in a table has only this placeholder in the file.
    if head.trim_ascii() != b"ref: refs/heads/.invalid" {
        return Ok(head);
    }
    match output(&mut git.reader(["symbolic-ref", "HEAD"])?) {
        Ok(branch) => Ok([b"ref: ", &branch[..]].concat()),
        Err(_) => output(&mut git.reader(["rev-parse", "HEAD"])?),
    }
}
