//! The commits that guests made, in the checkout's repository and in its submodules. Their git folders are
//! hostile, so refs are read as text.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::guest_objects::GuestObjects;
use crate::checkout::{STASH_LOG, answer, tips_in};
use crate::draft::{GitFiles, Snapshot};
use crate::error::hinted;
use crate::rootfs::git::{Repository, State};
use crate::tree::RelPath;

/// For each repository. Each costs a process.
const MOST_LINES: usize = 100;

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    /// The guest's words.
    pub subject: Vec<u8>,
}

/// A branch, tag, stash or detached `HEAD` of the guest's, with commits that the host lacks.
#[derive(Clone, Debug)]
pub struct Line {
    /// In a submodule, it starts with that one's path and a colon.
    pub name: String,
    /// Whether the guest has it checked out at the checkout's top.
    pub is_current: bool,
    /// Whether some commit that it builds on is missing or damaged. Only its tip is then listed.
    pub is_broken: bool,
    pub tip: String,
    /// Newest first.
    pub commits: Vec<Commit>,
}

impl Line {
    pub fn is_stash(&self) -> bool {
        let name = self.name.rsplit(':').next().unwrap_or_default();
        let kind = name.strip_prefix("set-aside/").map_or(name.split('@').next(), |kept| kept.split('-').next());
        matches!(kind, Some("stash" | "autostash"))
    }
}

pub fn guest_commits(snapshot: &Snapshot) -> Result<Vec<Line>> {
    let lines = GuestRepository::all(snapshot)?.iter().map(GuestRepository::lines).collect::<Vec<_>>();
    Ok(lines.concat())
}

/// The lines that discarding `paths` bears on: those that change them, or with none, all.
///
/// A stash can hold the only copy of the user's own edits, so before a full discard its objects are fetched.
pub fn before_discard(snapshot: &Snapshot, paths: &[RelPath]) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for guest in GuestRepository::all(snapshot)? {
        for mut line in guest.lines() {
            line.is_broken |= paths.is_empty() && line.is_stash() && guest.fetch(&line).is_err();
            if paths.is_empty() || !line.is_broken && guest.changes_any(&line, paths)? {
                lines.push(line);
            }
        }
    }
    Ok(lines)
}

pub(super) struct GuestRepository {
    worktree: RelPath,
    objects: GuestObjects,
    /// Ids by the name of their line.
    tips: BTreeMap<String, String>,
    /// The name of the line that is checked out.
    pub current: Option<String>,
    /// What the host's refs name, and its `HEAD`, sorted.
    known: Vec<String>,
    head: Option<String>,
}

impl GuestRepository {
    fn all(snapshot: &Snapshot) -> Result<Vec<Self>> {
        let repositories = Repository::find_all(snapshot.draft().checkout());
        repositories.iter().filter_map(|repository| Self::open(snapshot, repository).transpose()).collect()
    }

    /// `None` if no guest has moved a ref there.
    pub fn open(snapshot: &Snapshot, repository: &Repository) -> Result<Option<Self>> {
        let files = GitFiles { layer: &snapshot.tree, folder: &repository.git_folder };
        let mut tips = read_tips(&files, repository)?;
        if tips.is_empty() {
            return Ok(None);
        }
        let host = repository.as_checkout(&snapshot.draft().checkout().root).git()?;
        let head = host.resolve("HEAD")?;
        tips.retain(|_, tip| Some(&*tip) != head.as_ref());
        if tips.is_empty() {
            return Ok(None);
        }
        let branch = match files.read("HEAD")?.trim() {
            // The host's `HEAD` file is only a placeholder where refs are kept in a table.
            "" => host.branch()?,
            own => own.strip_prefix("ref: ").map(String::from),
        };
        let current = line_name(repository, branch.as_deref().unwrap_or("HEAD"));
        // As a pattern, the stash need not exist.
        let refs =
            answer(&mut host.reader(["rev-parse", "--branches", "--tags", "--remotes", "--glob=refs/stas[h]"])?)?;
        let stashes = fs::read(repository.dirs.common.join(STASH_LOG)).unwrap_or_default().to_str_lossy().into_owned();
        let stashed = tips_in(STASH_LOG, &stashes).into_iter().map(|(_, id)| id);
        let mut known: Vec<_> = refs.lines().chain(head.as_deref()).chain(stashed).map(String::from).collect();
        known.sort();
        let dir = snapshot.scratch().join(crate::state::digest(repository.git_folder.as_bytes()));
        let objects = GuestObjects::lend(&files, host, &repository.dirs, dir)?;
        Ok(Some(Self { worktree: repository.worktree.clone(), objects, tips, current, known, head }))
    }

    /// The current one first, and tags, of which a fetch brings many, last.
    pub fn lines(&self) -> Vec<Line> {
        let mut names: Vec<_> =
            self.tips.iter().filter(|(_, tip)| self.known.binary_search(tip).is_err()).map(|(name, _)| name).collect();
        names.sort_by_key(|name| (Some(*name) != self.current.as_ref(), name.contains("tags/")));
        names.into_iter().take(MOST_LINES).filter_map(|name| self.walk(name, &self.known)).collect()
    }

    /// Also a line that has come out before, and so is on a branch of the host's.
    pub fn line(&self, name: &str) -> Option<Line> {
        self.walk(name, &self.known).or_else(|| self.walk(name, self.head.as_slice()))
    }

    fn walk(&self, name: &str, known: &[String]) -> Option<Line> {
        let tip = self.tips.get(name)?;
        let whole = self.objects.log(tip, known, &[]);
        let is_broken = whole.is_err();
        let commits = whole.or_else(|_| self.objects.log(tip, &[], &["--no-walk".as_ref()]));
        let commits = commits.unwrap_or_else(|_| vec![Commit { id: tip.clone(), subject: Vec::new() }]);
        let is_current = self.worktree.is_root() && self.current.as_deref() == Some(name);
        Some(Line { name: name.into(), is_current, is_broken, tip: commits.first()?.id.clone(), commits })
    }

    /// `paths` start at the checkout's top.
    fn changes_any(&self, line: &Line, paths: &[RelPath]) -> Result<bool> {
        if paths.iter().any(|path| self.worktree.is_within(path)) {
            return Ok(true);
        }
        let inner: Vec<_> = paths.iter().filter_map(|path| path.beneath(&self.worktree)).collect();
        let further: Vec<&OsStr> =
            ["--".as_ref()].into_iter().chain(inner.iter().map(|path| path.as_path().as_ref())).collect();
        Ok(!inner.is_empty() && !self.objects.log(&line.tip, &self.known, &further)?.is_empty())
    }

    /// Brings a line's objects into the host's repository, and changes no ref there.
    pub fn fetch(&self, line: &Line) -> Result<()> {
        let problem = if line.is_broken {
            "the commits made in the sandbox build on one that is missing or damaged"
        } else {
            "git refuses the commits made in the sandbox"
        };
        self.objects.fetch(&line.tip).context(hinted(problem, "`sandbox apply` still brings out the files"))
    }
}

/// What the names of a repository's lines start with. No ref has a colon.
pub(super) fn line_prefix(repository: &Repository) -> String {
    if repository.worktree.is_root() { String::new() } else { format!("{}:", repository.worktree.as_path().display()) }
}

/// `None` for a ref that holds no work, such as a remote's.
fn line_name(repository: &Repository, reference: &str) -> Option<String> {
    let other = |name: &&str| name.starts_with("tags/") || !name.contains('/');
    let short = match reference.strip_prefix("refs/") {
        Some(name) => name.strip_prefix("heads/").or(name.strip_prefix("sandbox/")).or(Some(name).filter(other))?,
        None => reference,
    };
    (!short.contains(':')).then(|| line_prefix(repository) + short)
}

/// The ids that guests have given names to, without those that they only had from the host.
fn read_tips(files: &GitFiles<'_>, repository: &Repository) -> Result<BTreeMap<String, String>> {
    let (mut tips, mut given) = (BTreeMap::new(), None);
    // A ref's own file comes after `packed-refs`, and overrides it.
    for file in files.with_tips()?.iter().filter(|file| !file.starts_with("refs/remotes/")) {
        let text = files.read(file)?;
        let given = given.get_or_insert_with(|| State::noted_in(files.layer.tree()));
        if let Some(name) = line_name(repository, file).filter(|_| file.starts_with("refs/")) {
            tips.remove(&name);
        }
        for (reference, id) in given.own_tips(files.folder, file, &text) {
            tips.extend(line_name(repository, &reference).map(|name| (name, id.into())));
        }
    }
    Ok(tips)
}
