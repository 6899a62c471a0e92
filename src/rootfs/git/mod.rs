//! The guest's own git folder: the host's refs and index, a config without tokens, and the host's
//! objects by reference. What the guest writes there is kept in the draft, over these files.

mod config;
mod objects;
mod repository;
mod staleness;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};

pub use objects::Objects;
pub use repository::Repository;
pub use staleness::{BASE_NOTE, State, Step};

use super::{Survey, Watcher};
use crate::checkout::{Checkout, Git, output};
use crate::tree::{Kind, RelPath, Stamp, Tree};
use staleness::RepositoryState;

/// Copied from beside the host's `HEAD`, where they exist, as is every `sharedindex.*`.
const OWN_FILES: &[&str] =
    &["ORIG_HEAD", "MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "info/sparse-checkout"];
const COMMON_FILES: &[&str] = &["shallow", "info/exclude", "info/attributes", "logs/refs/stash"];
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
        let mut files: BTreeMap<RelPath, Vec<u8>> = BTreeMap::new();
        let name = |name: &str| RelPath::root().join(name);

        let shared = own.list(&RelPath::root())?.into_iter().filter(|entry| entry.name.starts_with(b"sharedindex."));
        let own_files =
            OWN_FILES.iter().map(|file| name(file)).chain(shared.map(|entry| RelPath::root().join(entry.name)));
        for (tree, path) in
            own_files.map(|path| (&own, path)).chain(COMMON_FILES.iter().map(|file| (&common, name(file))))
        {
            files.extend(tree.read(&path, LARGEST_FILE).ok().map(|content| (path, content)));
        }
        if let Some(global) = ignore::gitignore::gitconfig_excludes_path().and_then(|path| std::fs::read(path).ok()) {
            let exclude = files.entry(name("info/exclude")).or_default();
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
                [_, reference, target] => {
                    drop(files.insert(RelPath::new(reference)?, format!("ref: {target}\n").into()))
                }
                _ => {}
            }
        }
        let hidden = hidden_and_tracked(repository, survey)?;
        let head = read_head(&own, &git)?;
        let packed: String = refs.iter().map(|(reference, id)| format!("{id} {reference}\n")).collect();
        let state = RepositoryState {
            head: head.to_str_lossy().trim().into(),
            refs,
            index: format!("{} {hidden:?}", survey.classifier.index_digest(&repository.worktree)?),
            config: crate::state::digest(&config),
        };
        self.state.0.insert(repository.git_folder.as_path().display().to_string(), state);
        let alternates = format!("{}/{index}\n", Objects::LINK);
        let generated = [
            ("HEAD", head),
            ("config", config),
            ("packed-refs", packed.into()),
            ("objects/info/alternates", alternates.into()),
        ];
        files.extend(generated.map(|(file, content)| (name(file), content)));

        let place = |path: &RelPath| repository.git_folder.join(path);
        self.files.extend(files.into_iter().map(|(path, content)| (place(&path), File { content, mtime: None })));
        if let Some(stamp) = own.stamp(&name("index"))? {
            let content = mark_hidden(own.read(&name("index"), LARGEST_FILE)?, &git, &hidden)?;
            self.files.insert(place(&name("index")), File { content, mtime: Some(stamp.mtime) });
        }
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

fn hidden_and_tracked(repository: &Repository, survey: &mut Survey) -> Result<BTreeSet<PathBuf>> {
    let mut tracked = BTreeSet::new();
    for path in survey.hidden.iter().filter(|path| path.is_within(&repository.worktree) && path.name() != b".git") {
        if survey.classifier.tracks(path, true)? {
            let inner = path.as_path().strip_prefix(repository.worktree.as_path()).unwrap_or(path.as_path());
            tracked.insert(inner.to_owned());
        }
    }
    Ok(tracked)
}

/// Tells git not to look for tracked files that are hidden, which it would call deleted.
fn mark_hidden(index: Vec<u8>, git: &Git, tracked: &BTreeSet<PathBuf>) -> Result<Vec<u8>> {
    if tracked.is_empty() {
        return Ok(index);
    }
    let folder = tempfile::tempdir()?;
    let (copy, mut names) = (folder.path().join("index"), tempfile::tempfile()?);
    std::fs::write(&copy, index)?;
    let listed = BString::from(output(git.reader(["--literal-pathspecs", "ls-files", "-z", "--"])?.args(tracked))?);
    names.write_all(&listed).and_then(|()| std::io::Seek::rewind(&mut names))?;
    let mut update = git.command(["update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin"])?;
    output(update.env("GIT_INDEX_FILE", &copy).stdin(names))?;
    Ok(std::fs::read(copy)?)
}
