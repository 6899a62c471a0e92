//! The commits that guests made. Their git folder is hostile: refs are read as text, and objects are
//! lent to a scratch repository of ours, from which the host fetches them with every check on.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use crate::checkout::{Git, GitDirs, answer, is_object_id, output};
use crate::draft::{Snapshot, Store};
use crate::error::hinted;
use crate::tree::{Kind, RelPath};

const LARGEST_REF_FILE: u64 = 16 << 20;
const STASH: &str = "stash";
const MOST_LINES: usize = 100;
const FORMAT: &str = "--format=%H %<(200,trunc)%s";
const MOST_COMMITS: &str = "--max-count=1000";

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    /// The guest's words.
    pub subject: Vec<u8>,
}

/// A branch of the guest's, or a detached or set-aside `HEAD`, with commits that the host lacks.
#[derive(Clone, Debug)]
pub struct Line {
    pub name: String,
    /// Whether the guest has it checked out.
    pub is_current: bool,
    pub tip: String,
    /// Newest first.
    pub commits: Vec<Commit>,
}

pub fn guest_commits(snapshot: &Snapshot) -> Result<Vec<Line>> {
    Ok(GuestRepository::open(snapshot)?.map(|guest| guest.lines).unwrap_or_default())
}

impl Line {
    pub fn is_stash(&self) -> bool {
        self.name == STASH || self.name.starts_with("stash@{")
    }
}

/// The lines that discarding `paths` bears on: those that change them, or with none, all.
///
/// A stash can hold the only copy of the user's own edits, so before a full discard its objects are fetched.
pub fn before_discard(snapshot: &Snapshot, paths: &[RelPath]) -> Result<Vec<Line>> {
    let Some(guest) = GuestRepository::open(snapshot)? else { return Ok(Vec::new()) };
    let mut lines = Vec::new();
    for line in &guest.lines {
        let mut log = guest.git(["--literal-pathspecs", "rev-list", "-1", &line.tip, "--stdin", "--"])?;
        log.args(paths.iter().map(RelPath::as_path)).stdin(fs::File::open(guest.dir.join("known"))?);
        let is_at_stake = if paths.is_empty() {
            !line.is_stash() || guest.fetch(line).is_ok()
        } else {
            !output(&mut log)?.is_empty()
        };
        lines.extend(is_at_stake.then(|| line.clone()));
    }
    Ok(lines)
}

pub(super) struct GuestRepository {
    dir: PathBuf,
    host: Git,
    pub lines: Vec<Line>,
}

impl GuestRepository {
    /// `None` if no guest has moved a ref.
    pub fn open(snapshot: &Snapshot) -> Result<Option<Self>> {
        let checkout = snapshot.draft().checkout();
        let Some(dirs) = &checkout.git else { return Ok(None) };
        let (tips, own_head) = read_tips(&snapshot.tree)?;
        if tips.is_empty() {
            return Ok(None);
        }
        let mut guest = Self { dir: snapshot.scratch().join("guest.git"), host: checkout.git()?, lines: Vec::new() };
        let current = match own_head {
            Some(head) => head.trim_ascii().strip_prefix(b"ref: ").map_or(Some("HEAD".into()), short_name),
            // The host's `HEAD` file is only a placeholder where refs are kept in a table.
            None => guest.host.branch()?.map_or(Some("HEAD".into()), |branch| short_name(branch.as_bytes())),
        };
        // As a pattern, the stash need not exist.
        let known = ["rev-parse", "--branches", "--tags", "--remotes", "--glob=refs/stas[h]"];
        let known = answer(&mut guest.host.reader(known)?)?;
        let head = guest.host.resolve("HEAD")?.unwrap_or_default();
        let stashed = fs::read(dirs.common.join("logs/refs/stash")).unwrap_or_default();
        let known: BTreeSet<&str> = known.lines().chain(head.lines()).chain(stashes(&stashed)).collect();
        let mut tips: Vec<_> = tips.into_iter().filter(|(_, tip)| !known.contains(tip.as_str())).collect();
        tips.sort_by_key(|(name, _)| Some(name) != current.as_ref());
        if tips.is_empty() {
            return Ok(None);
        }
        guest.build(&snapshot.tree, dirs)?;
        let exclusions = guest.dir.join("known");
        fs::write(&exclusions, known.iter().map(|id| format!("^{id}\n")).collect::<String>())?;
        for (name, tip) in tips.into_iter().take(MOST_LINES) {
            let mut log = guest.git(["rev-list", MOST_COMMITS, FORMAT, &format!("{tip}^{{commit}}"), "--stdin"])?;
            // A ref that leads nowhere has nothing to bring out.
            let log = output(log.stdin(fs::File::open(&exclusions)?)).unwrap_or_default();
            let entries = log.lines().filter_map(|line| line.split_once_str(" ")).filter(|(id, _)| is_object_id(id));
            let commits: Vec<_> = entries
                .map(|(id, subject)| Commit { id: id.to_str_lossy().into(), subject: subject.trim_ascii_end().into() })
                .collect();
            if let Some(tip) = commits.first().map(|commit| commit.id.clone()) {
                guest.lines.push(Line { is_current: Some(&name) == current.as_ref(), name, tip, commits });
            }
        }
        Ok(Some(guest))
    }

    fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Result<Command> {
        let mut command = self.host.reader(args)?;
        command.env("GIT_DIR", &self.dir).env_remove("GIT_WORK_TREE").current_dir(&self.dir);
        Ok(command)
    }

    /// Takes loose objects and packs, and nothing that could steer git: no alternates, graphs or config.
    fn build(&self, tree: &Store, host: &GitDirs) -> Result<()> {
        crate::state::remove_tree(&self.dir)?;
        let scratch = Store::create(&self.dir)?;
        let format = answer(&mut self.host.reader(["rev-parse", "--show-object-format"])?)?;
        output(&mut self.git(["init", "-q", "--bare", "--template=", &format!("--object-format={format}")])?)?;
        fs::write(self.dir.join("objects/info/alternates"), format!("{}/objects\n", host.common.display()))?;
        fs::copy(host.common.join("shallow"), self.dir.join("shallow")).ok();
        for (folder, _) in tree.list(&RelPath::root().join(".git/objects"))? {
            for (path, _) in tree.list(&folder)?.into_iter().filter(|(_, kind)| *kind == Kind::File) {
                let name = path.name();
                let is_loose = folder.name().len() == 2 && is_object_id(&[folder.name(), name].concat());
                let is_pack = folder.name() == b"pack" && (name.ends_with(b".pack") || name.ends_with(b".idx"));
                if is_loose || is_pack {
                    let copy = RelPath::root().join("objects").join(folder.name()).join(name);
                    scratch.create_parents(&copy, &scratch)?;
                    tree.link(&path, &scratch, &copy)?;
                }
            }
        }
        Ok(())
    }

    /// Brings a line's objects into the host's repository, and changes no ref there.
    pub fn fetch(&self, line: &Line) -> Result<()> {
        const REF: &str = "refs/heads/line";
        let checks = ["-c", "fetch.fsckObjects=true", "-c", "protocol.file.allow=always"];
        let fetch = || {
            output(&mut self.git(["update-ref", REF, &line.tip])?)?;
            let mut fetch = self.host.command(checks)?;
            output(fetch.args(["fetch", "-q", "--no-tags", "--no-write-fetch-head"]).arg(&self.dir).arg(REF))
        };
        let unsound =
            || hinted("git refuses the commits made in the sandbox", "`sandbox apply` still brings out the files");
        fetch().map(drop).with_context(unsound)
    }
}

/// The ids in a stash's log, newest first.
fn stashes(log: &[u8]) -> impl Iterator<Item = &str> {
    log.lines().rev().filter_map(|line| line.split_str(" ").nth(1).filter(|id| is_object_id(id))?.to_str().ok())
}

fn short_name(reference: &[u8]) -> Option<String> {
    let name = reference.to_str().ok()?;
    let other = name.strip_prefix("refs/").filter(|rest| rest.starts_with("tags/") || *rest == STASH);
    name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/sandbox/")).or(other).map(String::from)
}

/// Ids by short name.
type Tips = BTreeMap<String, String>;

/// The refs that guests wrote, and their `HEAD` file if they wrote that.
fn read_tips(tree: &Store) -> Result<(Tips, Option<Vec<u8>>)> {
    let top = RelPath::root().join(".git");
    let text = |path: &RelPath| -> Result<Option<Vec<u8>>> {
        let file = tree.stamp(path)?.filter(|stamp| stamp.kind == Kind::File);
        file.map_or(Ok(None), |stamp| tree.read(path, &stamp, LARGEST_REF_FILE))
    };
    let mut tips = BTreeMap::new();
    let mut note = |name: Option<String>, id: &[u8]| {
        tips.extend(name.filter(|_| is_object_id(id)).zip(id.to_str().ok().map(String::from)))
    };
    for (id, name) in
        text(&top.join("packed-refs"))?.unwrap_or_default().lines().filter_map(|line| line.split_once_str(" "))
    {
        note(short_name(name), id);
    }
    let mut folders = vec![top.join("refs/heads"), top.join("refs/sandbox"), top.join("refs/tags")];
    while let Some(folder) = folders.pop() {
        for (path, kind) in tree.list(&folder)? {
            match kind {
                Kind::Dir => folders.push(path),
                _ => {
                    note(short_name(&path.as_bytes()[b".git/".len()..]), text(&path)?.unwrap_or_default().trim_ascii())
                }
            }
        }
    }
    note(Some(STASH.into()), text(&top.join("refs/stash"))?.unwrap_or_default().trim_ascii());
    for (age, id) in stashes(&text(&top.join("logs/refs/stash"))?.unwrap_or_default()).enumerate().skip(1) {
        note(Some(format!("{STASH}@{{{age}}}")), id.as_bytes());
    }
    let own_head = text(&top.join("HEAD"))?;
    note(Some("HEAD".into()), own_head.as_deref().unwrap_or_default().trim_ascii());
    Ok((tips, own_head))
}
