//! Making and examining objects in the host's repository, with git's plumbing and an index of our own.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::process::Command;

use anyhow::Result;
use bstr::ByteSlice;

use super::{Guard, Held, Hold};
use crate::checkout::{Git, answer, output};
use crate::draft::{Change, Snapshot, Store};
use crate::tree::{Kind, RelPath, Stamp};

const PLAIN: &str = "100644";
const EXECUTABLE: &str = "100755";
const LINK: &str = "120000";
pub const GITLINK: &str = "160000";

/// The mode that git records for a file or link.
pub fn git_mode(stamp: &Stamp) -> &'static str {
    match stamp.kind {
        Kind::Link => LINK,
        _ if stamp.mode & 0o100 != 0 => EXECUTABLE,
        _ => PLAIN,
    }
}

pub fn is_blob(stamp: &Stamp) -> bool {
    matches!(stamp.kind, Kind::File | Kind::Link)
}

pub struct Maker<'a> {
    pub git: &'a Git,
    pub snapshot: &'a Snapshot,
}

/// From git's `--raw -z` form: each path with its new mode and id.
pub fn raw_changes(listing: &[u8]) -> Vec<(RelPath, String, String)> {
    let fields: Vec<&[u8]> = listing.split_str("\0").collect();
    let change = |&[status, path]: &[&[u8]; 2]| {
        let words: Vec<&str> = status.to_str().ok()?.split_whitespace().collect();
        Some((RelPath::new(path).ok()?, words.get(1)?.to_string(), words.get(3)?.to_string()))
    };
    fields.as_chunks().0.iter().filter_map(change).collect()
}

impl Maker<'_> {
    pub fn descends(&self, commit: &str, ancestor: Option<&str>) -> Result<bool> {
        let Some(ancestor) = ancestor else { return Ok(true) };
        Ok(output(&mut self.git.command(["merge-base", "--is-ancestor", ancestor, commit])?).is_ok())
    }

    /// Runs a command on `input`, which goes through a file so that neither side can block the other.
    pub fn feed(&self, command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
        let path = self.snapshot.scratch().join("input");
        fs::write(&path, input)?;
        output(command.stdin(File::open(path)?))
    }

    fn empty_tree(&self) -> Result<String> {
        answer(&mut self.git.command(["hash-object", "-t", "tree", "--stdin"])?)
    }

    pub fn difference(&self, from: Option<&str>, to: &str) -> Result<Vec<u8>> {
        let from = from.map_or_else(|| self.empty_tree(), |from| Ok(from.into()))?;
        output(&mut self.git.command([
            "diff-tree",
            "-r",
            "--raw",
            "-z",
            "--no-renames",
            "--ignore-submodules=none",
            &from,
            to,
        ])?)
    }

    /// The guarded files and outward links that any new commit up to `tip` touches, or all of them together.
    pub fn risks(&self, tip: &str, head: Option<&str>, guard: &Guard) -> Result<Vec<Held>> {
        let new = output(self.git.command(["rev-list", tip, "--not", "--branches", "--remotes"])?.args(head))?;
        let each = ["diff-tree", "--stdin", "--root", "-r", "--raw", "-z", "--no-renames", "--no-commit-id"];
        let mut listing = self.feed(&mut self.git.command(each)?, &new)?;
        let fork = head.and_then(|head| answer(&mut self.git.command(["merge-base", head, tip]).ok()?).ok());
        listing.extend(self.difference(fork.as_deref(), tip)?);
        let (changes, mut held) = (raw_changes(&listing), Vec::new());
        let targets = self.link_targets(changes.iter().filter(|(_, mode, _)| mode == LINK).map(|(.., id)| id))?;
        for (path, mode, id) in changes {
            let is_link = mode == LINK;
            let reason = if is_link { guard.reason_for_link(&path) } else { guard.reason(&path) };
            if let Some(why) = reason {
                held.push(Held { path, why: Hold::Guarded(why.into()) });
            } else if mode == GITLINK {
                held.push(Held {
                    path,
                    why: Hold::Guarded("it names a submodule commit, which you may not have".into()),
                });
            } else if is_link && targets.get(&id).is_none_or(|target| guard.leads_out(&path, target)) {
                held.push(Held { path, why: Hold::LinkOut });
            }
        }
        held.sort_by(|a, b| a.path.cmp(&b.path));
        held.dedup();
        Ok(held)
    }

    /// By id, and without the blobs that are too large to be one.
    fn link_targets<'a>(&self, ids: impl Iterator<Item = &'a String>) -> Result<HashMap<String, Vec<u8>>> {
        let ids: String = ids.map(|id| format!("{id}\n")).collect();
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let ask = |how: &str, ids: &str| self.feed(&mut self.git.command(["cat-file", how])?, ids.as_bytes());
        let sizes = ask("--batch-check=%(objectname) %(objectsize)", &ids)?;
        let sized = sizes.to_str()?.lines().filter_map(|line| line.split_once(' '));
        let small: Vec<(&str, usize)> = sized
            .filter_map(|(id, size)| Some((id, size.parse().ok().filter(|size| *size < libc::PATH_MAX as usize)?)))
            .collect();
        // Each answer is an empty line, the content, and a line feed.
        let contents = ask("--batch=", &small.iter().map(|(id, _)| format!("{id}\n")).collect::<String>())?;
        let mut rest = &contents[..];
        let target = |(id, size): (&str, usize)| Some((id.into(), rest.split_off(..size + 2)?[1..=size].into()));
        Ok(small.into_iter().map_while(target).collect())
    }

    /// The mode and id of each file and link in `commit`.
    fn entries(&self, commit: Option<&str>) -> Result<HashMap<RelPath, (String, String)>> {
        let all = commit.map(|commit| self.difference(None, commit)).transpose()?.unwrap_or_default();
        Ok(raw_changes(&all).into_iter().map(|(path, mode, id)| (path, (mode, id))).collect())
    }

    /// Whether the checkout's executable bits mean anything. On a Windows drive every file has one.
    fn trusts_modes(&self) -> Result<bool> {
        Ok(self.git.setting("core.fileMode", "bool")?.is_none_or(|value| value != "false"))
    }

    /// Those of `paths` where the checkout's file is not as `head` has it.
    pub fn uncommitted(&self, head: Option<&str>, paths: &[&RelPath]) -> Result<HashSet<RelPath>> {
        self.differing(&self.snapshot.host, head, paths)
    }

    /// The same for the files of `store`.
    pub fn differing(&self, store: &Store, head: Option<&str>, paths: &[&RelPath]) -> Result<HashSet<RelPath>> {
        if paths.is_empty() {
            return Ok(HashSet::new());
        }
        let mut files = Vec::new();
        for &path in paths {
            files.extend(store.stamp(path)?.filter(is_blob).map(|stamp| (path, stamp)));
        }
        let ids = self.blob_ids(store, &files)?;
        let found: HashMap<_, _> = files.iter().zip(ids).map(|((path, stamp), id)| (*path, (stamp, id))).collect();
        let committed = self.entries(head)?;
        let mut differing = HashSet::new();
        let mut only_in_mode = Vec::new();
        for &path in paths {
            match (found.get(path), committed.get(path)) {
                (None, None) => {}
                (Some((stamp, id)), Some((mode, known))) if id == known && git_mode(stamp) == mode => {}
                (Some((stamp, id)), Some((mode, known))) if id == known && stamp.kind == Kind::File && mode != LINK => {
                    only_in_mode.push(path.clone())
                }
                _ => drop(differing.insert(path.clone())),
            }
        }
        if !only_in_mode.is_empty() && self.trusts_modes()? {
            differing.extend(only_in_mode);
        }
        Ok(differing)
    }

    /// The tree of `parent` with `changes`, and whether that is another than its own.
    pub fn tree(&self, parent: Option<&str>, changes: &[&Change]) -> Result<(String, bool)> {
        let index = self.snapshot.scratch().join("index");
        let indexed = |args: &[&str]| -> Result<Command> {
            let mut command = self.git.command(["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"])?;
            command.env("GIT_INDEX_FILE", &index).args(args);
            Ok(command)
        };
        output(&mut indexed(&["read-tree", parent.unwrap_or("--empty")])?)?;
        let before = answer(&mut indexed(&["write-tree"])?)?;
        let (written, gone): (Vec<&Change>, Vec<&Change>) =
            changes.iter().partition(|change| change.new.as_ref().is_some_and(is_blob));
        let removed = gone.iter().filter(|change| change.old.as_ref().is_some_and(is_blob));
        let removed = removed.map(|change| (format!("0 {}", "0".repeat(before.len())), &change.path));
        let files: Vec<_> = written.iter().filter_map(|change| Some((&change.path, change.new?))).collect();
        let ids = self.store_blobs(&self.snapshot.tree, &files)?;
        // An executable bit that git does not trust, and that the guest left alone, is no change.
        let keeps_bit =
            |change: &Change| [change.old, change.new].map(|side| side.as_ref().map(git_mode)) == [Some(EXECUTABLE); 2];
        let is_in_doubt = written.iter().any(|change| keeps_bit(change)) && !self.trusts_modes()?;
        let committed = self.entries(parent.filter(|_| is_in_doubt))?;
        let added = written.iter().zip(&files).zip(ids).map(|((change, (path, stamp)), id)| {
            let known =
                committed.get(*path).map(|(mode, _)| mode.as_str()).filter(|mode| *mode == PLAIN && keeps_bit(change));
            (format!("{} {id}", known.unwrap_or(git_mode(stamp))), *path)
        });
        let entries: Vec<u8> = removed
            .chain(added)
            .flat_map(|(entry, path)| [entry.as_bytes(), b"\t", path.as_bytes(), b"\0"].concat())
            .collect();
        self.feed(&mut indexed(&["update-index", "-z", "--index-info"])?, &entries)?;
        let after = answer(&mut indexed(&["write-tree"])?)?;
        Ok((after.clone(), after != before))
    }

    pub fn commit(&self, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
        let mut commit = self.git.command(["commit-tree", tree])?;
        commit.args(parent.iter().flat_map(|parent| ["-p", parent]));
        let id = self.feed(&mut commit, format!("{}\n", message.trim_end()).as_bytes())?;
        Ok(id.trim_ascii().to_str_lossy().into())
    }
}
