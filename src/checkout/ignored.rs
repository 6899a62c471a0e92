//! Which paths git tracks, and which it ignores.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use bstr::ByteSlice;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

use super::tracked::Tracked;
use super::{Checkout, Git, GitDirs};
use crate::state::Dirs;
use crate::tree::{RelPath, Tree};

/// git itself skips an ignore file above 100 MiB; real ones are a few KiB.
const LARGEST_IGNORE_FILE: u64 = 1 << 20;

/// What counts as output in a folder with no git to ask.
const WITHOUT_GIT: &str = "node_modules/\n__pycache__/\n.venv/\n.pytest_cache/\n";

/// Answers from the host's ignore files and index, reading each only when a question needs it.
/// The guest's edits to an ignore file have no say, so they cannot keep a change from review.
pub struct Classifier {
    tree: Tree,
    dirs: Dirs,
    top: Option<GitDirs>,
    folders: HashMap<RelPath, Arc<Folder>>,
    indexes: HashMap<RelPath, Option<Tracked>>,
}

/// The rules in force in one folder.
struct Folder {
    path: RelPath,
    /// From strongest to weakest.
    rules: Vec<Gitignore>,
    /// Where the search for a rule goes on. A repository's top has none.
    above: Option<Arc<Folder>>,
    /// The top of the repository, or submodule, that the folder is in.
    repository: RelPath,
    excluded: bool,
}

impl Classifier {
    pub fn new(checkout: &Checkout, dirs: &Dirs) -> Result<Self> {
        let (folders, indexes) = Default::default();
        Ok(Self { tree: checkout.tree()?, dirs: dirs.clone(), top: checkout.git.clone(), folders, indexes })
    }

    pub fn is_tracked(&mut self, file: &RelPath) -> Result<bool> {
        self.tracks(file, false)
    }

    /// Whether git tracks `path` or, for a folder, anything in it.
    pub fn tracks(&mut self, path: &RelPath, is_dir: bool) -> Result<bool> {
        let repository = self.folder(&path.parent().unwrap_or_default()).repository.clone();
        let inner = RelPath::new(beneath(&repository, path))?;
        Ok(self
            .index(&repository)?
            .is_some_and(|index| index.contains(&inner) || is_dir && index.contains_beneath(&inner)))
    }

    /// Forgets what was read, after the host has changed an ignore file or the index.
    pub fn forget(&mut self) {
        self.folders.clear();
        self.indexes.clear();
    }

    /// Whether git ignores `path`. A folder is ignored only if nothing in it is tracked.
    pub fn is_ignored(&mut self, path: &RelPath, is_dir: bool) -> Result<bool> {
        let Some(parent) = path.parent() else { return Ok(false) };
        Ok(self.folder(&parent).excludes(path, is_dir) && !self.tracks(path, is_dir)?)
    }

    /// A digest of what is staged in the repository whose top is `repository`.
    pub fn index_digest(&mut self, repository: &RelPath) -> Result<String> {
        Ok(self.index(repository)?.map(|index| index.digest.clone()).unwrap_or_default())
    }

    fn index(&mut self, repository: &RelPath) -> Result<Option<&Tracked>> {
        if !self.indexes.contains_key(repository) {
            let load = |git| Tracked::load(&git, &self.absolute(repository), &self.dirs);
            let index = self.git_dirs(repository).map(load).transpose()?;
            self.indexes.insert(repository.clone(), index);
        }
        Ok(self.indexes[repository].as_ref())
    }

    fn absolute(&self, path: &RelPath) -> PathBuf {
        self.tree.path().join(path.as_path()).components().collect()
    }

    fn git_dirs(&self, folder: &RelPath) -> Option<GitDirs> {
        if folder.is_root() {
            return self.top.clone();
        }
        self.tree.stamp(&folder.join(".git")).ok()??;
        GitDirs::find(&self.absolute(folder))
    }

    fn folder(&mut self, path: &RelPath) -> Arc<Folder> {
        if let Some(known) = self.folders.get(path) {
            return known.clone();
        }
        let above = path.parent().map(|parent| self.folder(&parent));
        let excluded = above.as_ref().is_some_and(|above| above.excludes(path, true));
        let mut texts = Vec::new();
        let mut above = above;
        if !excluded {
            texts.extend(self.tree.read(&path.join(".gitignore"), LARGEST_IGNORE_FILE));
            if let Some(git) = self.git_dirs(path) {
                let exclude = RelPath::root().join("info/exclude");
                texts.extend(Tree::open(&git.common).and_then(|git| git.read(&exclude, LARGEST_IGNORE_FILE)));
                let file = excludes_file(&git, &self.absolute(path)).and_then(|file| file.canonicalize().ok());
                texts.extend(file.and_then(|file| read_rules(&file)));
                above = None;
            } else if path.is_root() {
                texts.push(WITHOUT_GIT.into());
            }
        }
        let repository = above.as_ref().map_or(path, |above| &above.repository).clone();
        let rules = texts.iter().filter_map(|text| compile_rules(text)).collect();
        let folder = Arc::new(Folder { path: path.clone(), rules, above, repository, excluded });
        self.folders.insert(path.clone(), folder.clone());
        folder
    }
}

impl Folder {
    /// Whether the patterns exclude `path`, an entry of this folder.
    fn excludes(&self, path: &RelPath, is_dir: bool) -> bool {
        let folders = std::iter::successors(Some(self), |folder| folder.above.as_deref());
        let mut verdicts = folders.flat_map(|folder| {
            let inner = beneath(&folder.path, path).to_path().unwrap_or(Path::new(""));
            folder.rules.iter().map(move |rules| rules.matched(inner, is_dir))
        });
        self.excluded || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// `core.excludesFile`. Starting git is slow, so it is asked only if the repository may have a setting of its own.
fn excludes_file(git: &GitDirs, worktree: &Path) -> Option<PathBuf> {
    let configs = [git.common.join("config"), git.own.join("config.worktree")];
    let mentions_it =
        |text: Vec<u8>| ["excludesfile", "[include"].iter().any(|word| text.to_lowercase().contains_str(word));
    let ask = || Git::in_repository(git, worktree).ok()?.setting("core.excludesFile", "path").ok()?;
    let own = configs.iter().filter_map(|config| read_rules(config)).any(mentions_it).then(ask);
    own.flatten().map(|file| worktree.join(file)).or_else(gitconfig_excludes_path)
}

/// A regular file of a bounded size. The checkout's config could name a pipe.
pub fn read_rules(file: &Path) -> Option<Vec<u8>> {
    let name = RelPath::new(file.file_name()?.as_bytes()).ok()?;
    Tree::open(file.parent()?).ok()?.read(&name, LARGEST_IGNORE_FILE).ok()
}

/// What follows `folder` in `path`.
fn beneath<'a>(folder: &RelPath, path: &'a RelPath) -> &'a [u8] {
    let skipped = if folder.is_root() { 0 } else { folder.as_bytes().len() + 1 };
    path.as_bytes().get(skipped..).unwrap_or_default()
}

pub fn compile_rules(text: &[u8]) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false);
    for line in text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).lines() {
        // git lets a pattern that it cannot read match nothing.
        builder.add_line(None, &with_plain_braces(&line.to_str_lossy())).ok();
    }
    builder.build().ok().filter(|rules| !rules.is_empty())
}

/// The matcher would read `{a,b}` as a choice. To git it is five characters.
fn with_plain_braces(pattern: &str) -> String {
    let (mut plain, mut is_escaped) = (String::new(), false);
    for c in pattern.chars() {
        plain.extend((matches!(c, '{' | '}') && !is_escaped).then_some('\\').into_iter().chain([c]));
        is_escaped = c == '\\' && !is_escaped;
    }
    plain
}
