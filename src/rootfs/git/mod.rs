//! The guest's own git folder: the host's refs and index, a config without tokens, and the host's
//! objects by reference. What the guest writes there is kept in the draft, over these files.

mod config;
mod copied;
mod index;
mod objects;
mod repository;
mod staleness;
mod stashes;
mod state;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bstr::ByteSlice;

pub use config::holds_login;
pub use objects::Objects;
pub use repository::Repository;
pub use staleness::Step;
pub use state::{BASE_NOTE, State};

use super::{Survey, Watcher};
use crate::checkout::{Checkout, Git, OPERATIONS, STASH_LOG, output};
use crate::tree::{Kind, RelPath, Stamp, Tree};
use state::RepositoryState;

const LARGEST_FILE: u64 = 1 << 30;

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
}

#[derive(Clone, PartialEq)]
pub struct File {
    pub content: Vec<u8>,
    /// git compares the index's own time with its entries', to tell which it cannot trust.
    pub mtime: Option<i64>,
}

impl GitView {
    pub fn read(
        repositories: &[Repository],
        checkout: &Checkout,
        survey: &mut Survey,
        watcher: &mut Watcher,
    ) -> Result<Self> {
        let mut view = Self::default();
        if repositories.is_empty() {
            // There may be no git at all.
            let settings = config::Settings::read(&Git::beside(&checkout.root));
            view.identity = settings.map(|settings| settings.identity()).unwrap_or_default();
        }
        for (index, repository) in repositories.iter().enumerate() {
            watch(repository, watcher)?;
            view.add(repository, index, checkout, survey).context("cannot read the checkout's git folder")?;
        }
        Ok(view)
    }

    fn add(&mut self, repository: &Repository, index: usize, checkout: &Checkout, survey: &mut Survey) -> Result<()> {
        let worktree: PathBuf = checkout.root.join(repository.worktree.as_path()).components().collect();
        let git = Git::in_repository(&repository.dirs, &worktree)?;
        let (own, common) = (Tree::open(&repository.dirs.own)?, Tree::open(&repository.dirs.common)?);
        let mut files = copied::read(&own, &common)?;
        if let Some(global) = ignore::gitignore::gitconfig_excludes_path().and_then(|path| std::fs::read(path).ok()) {
            let exclude = files.entry("info/exclude".into()).or_default();
            exclude.splice(0..0, global.into_iter().chain([b'\n']));
        }

        let settings = config::Settings::read(&git)?;
        let config = settings.for_repository((index > 0).then_some(&worktree));
        self.origins.extend(settings.origins.iter().map(|path| (path.clone(), Stamp::of(path))));
        if index == 0 {
            self.identity = settings.identity();
        } else {
            let folder = checkout.root.join(repository.git_folder.as_path());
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
        files.insert("config".into(), config);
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
        self.state.0.insert(repository.git_folder.as_path().display().to_string(), state);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// False once a config file that it was made from has changed.
    pub fn is_current(&self) -> bool {
        self.origins.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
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
