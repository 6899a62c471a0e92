//! Which files host tools run unprompted, and which links lead out of the checkout.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use serde::Deserialize;

use crate::checkout::{Checkout, output};
use crate::draft::is_git_name;
use crate::tree::{Kind, RelPath, Tree};

const TABLE: &str = include_str!("../../profiles/guarded.toml");

/// The kernel's own limit on links in one path.
const MOST_LINKS: usize = 40;

#[derive(Deserialize)]
struct Table {
    guarded: Vec<Group>,
    on_push: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    why: String,
    paths: Vec<String>,
}

pub struct Guard {
    table: Table,
    /// What this checkout's own git config and links bring under the same risk.
    local: Vec<(RelPath, &'static str)>,
    root: PathBuf,
    host: Tree,
}

impl Guard {
    pub fn new(checkout: &Checkout) -> Result<Self> {
        let table = toml::from_str(TABLE).context("the built-in table of guarded files is malformed")?;
        let mut guard = Self { table, local: Vec::new(), root: checkout.root.clone(), host: checkout.tree()? };
        let mut entrances: Vec<PathBuf> =
            guard.existing().iter().map(|path| checkout.root.join(path.as_path())).collect();
        if let Some(git) = &checkout.git {
            let mut hooks = vec![git.common.join("hooks")];
            let listing = output(&mut checkout.git()?.reader(["config", "--list", "-z"])?)?;
            for (key, value) in listing.split_str("\0").filter_map(|setting| setting.split_once_str("\n")) {
                if key.starts_with(b"hook.") && key.ends_with(b".command") {
                    // It is a line for the shell, where any word may be a script. A folder is what it works on.
                    let words = shlex::bytes::split(value).unwrap_or_default();
                    for file in words.iter().map(|word| checkout.root.join(expanded(word))).filter(|it| !it.is_dir()) {
                        guard.add(checkout, &file, "git runs it as a hook");
                    }
                }
                let value = &expanded(value);
                if key == b"core.hookspath" {
                    hooks.push(checkout.root.join(value));
                } else if key == b"core.fsmonitor" && !matches!(value.to_str(), Some("true" | "false")) {
                    guard.add(checkout, &checkout.root.join(value), "git runs it");
                } else if key.starts_with(b"include") && key.ends_with(b".path") {
                    guard.add(checkout, &git.common.join(value), "git reads it as configuration");
                }
            }
            // The last setting is our own, which turns hooks off, so each of them counts.
            hooks.iter().for_each(|folder| guard.add(checkout, folder, "git runs it as a hook"));
            entrances.extend(hooks);
        }
        for entrance in entrances {
            let inside = std::fs::read_dir(&entrance).into_iter().flatten().flatten().map(|entry| entry.path());
            for real in
                inside.chain([entrance]).filter(|path| path.is_symlink()).filter_map(|link| link.canonicalize().ok())
            {
                guard.add(checkout, &real, "a file that is run unprompted links to it");
            }
        }
        Ok(guard)
    }

    fn add(&mut self, checkout: &Checkout, path: &Path, why: &'static str) {
        // A setting can reach the checkout through a link, as where /home is one, and name what does not exist yet.
        let real =
            path.ancestors().find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
        let inside =
            [path].into_iter().chain(real.as_deref()).filter_map(|path| checkout.relative(&checkout.root, path).ok());
        self.local
            .extend(inside.filter(|path| !path.is_root() && !path.names().any(is_git_name)).map(|path| (path, why)));
    }

    /// Also guards what CI runs once it is pushed.
    pub fn for_push(mut self) -> Self {
        self.table.guarded.append(&mut self.table.on_push);
        self
    }

    /// The guarded files and folders that the host has, of those named from the checkout's top.
    pub fn existing(&self) -> Vec<RelPath> {
        let named = self.table.guarded.iter().flat_map(|group| &group.paths).filter_map(|path| RelPath::new(path).ok());
        let top = self
            .host
            .list(&RelPath::root())
            .unwrap_or_default()
            .into_iter()
            .map(|entry| RelPath::root().join(entry.name));
        let all = named
            .chain(top.filter(|path| self.reason(path).is_some()))
            .chain(self.local.iter().map(|(path, _)| path.clone()));
        let mut found: Vec<_> = all.filter(|path| self.host.stamp(path).is_ok_and(|stamp| stamp.is_some())).collect();
        found.sort();
        found.dedup();
        found
    }

    /// Why a change to `path` needs the user's word, if it does.
    pub fn reason(&self, path: &RelPath) -> Option<&str> {
        self.matching(path, false)
    }

    /// The same for a link, which can also stand in for a folder on the way to a guarded file.
    pub fn reason_for_link(&self, path: &RelPath) -> Option<&str> {
        self.matching(path, true)
    }

    fn matching(&self, path: &RelPath, may_lead_on: bool) -> Option<&str> {
        // Some file systems fold case beyond ASCII: the Kelvin sign is a `k` to them, and the long s an `s`.
        let folded = path.as_bytes().to_uppercase().to_lowercase();
        let names: Vec<&[u8]> = folded.split_str("/").collect();
        let matches = |pattern: &String| {
            let first = pattern.split('/').next().unwrap_or_default().as_bytes();
            (0..names.len()).filter(|start| is_match(first, names[*start])).any(|start| {
                let mut names = names[start..].iter();
                pattern
                    .as_bytes()
                    .split(|&byte| byte == b'/')
                    .all(|wanted| names.next().map_or(may_lead_on, |name| is_match(wanted, name)))
            })
        };
        let listed =
            self.table.guarded.iter().find(|group| group.paths.iter().any(matches)).map(|group| group.why.as_str());
        let local = || {
            self.local
                .iter()
                .find(|(top, _)| path.is_within(top) || may_lead_on && top.is_within(path))
                .map(|(_, why)| *why)
        };
        listed.or_else(local).or_else(|| {
            self.makes_a_repository(path).then_some("git would take its folder for a repository, and obey its config")
        })
    }

    /// git needs no `.git` name: any folder with a `HEAD`, objects and refs is a repository to it.
    fn makes_a_repository(&self, path: &RelPath) -> bool {
        let has_head = |folder: RelPath| self.host.stamp(&folder.join("HEAD")).is_ok_and(|head| head.is_some());
        let is_control =
            |step: &RelPath| matches!(step.name(), b"config" | b"hooks" | b"commondir" | b"objects" | b"refs");
        path.name() == b"HEAD" || path.lineage().filter(is_control).filter_map(|step| step.parent()).any(has_head)
    }

    /// Whether a link at `path` could lead out of the working tree, or into git's own data.
    pub fn leads_out(&self, path: &RelPath, target: &[u8]) -> bool {
        self.resolve(path, target, &mut { MOST_LINKS }).is_none()
    }

    fn resolve(&self, link: &RelPath, target: &[u8], budget: &mut usize) -> Option<RelPath> {
        *budget = budget.checked_sub(1)?;
        let target = Path::new(OsStr::from_bytes(target));
        let (mut at, rest) = if target.is_absolute() {
            (RelPath::root(), target.strip_prefix(&self.root).ok()?)
        } else {
            (link.parent()?, target)
        };
        let mut has_descended = false;
        for name in rest.as_os_str().as_bytes().split_str("/").filter(|name| !matches!(*name, b"" | b".")) {
            if name == b".." {
                // After a name, `..` goes wherever that name leads, and a later change can make it a link.
                at = at.parent().filter(|_| !has_descended)?;
                continue;
            }
            has_descended = true;
            at = at.join(RelPath::new(name).ok().filter(|_| !is_git_name(name))?);
            if at != *link && self.host.stamp(&at).ok()?.is_some_and(|stamp| stamp.kind == Kind::Link) {
                at = self.resolve(&at, &self.host.read_link(&at).ok()?, budget)?;
            }
        }
        Some(at)
    }
}

/// A path from git's config, where `~` is the home folder.
fn expanded(value: &[u8]) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(value));
    path.strip_prefix("~").ok().zip(std::env::home_dir()).map_or(path.into(), |(rest, home)| home.join(rest))
}

fn is_match(wanted: &[u8], name: &[u8]) -> bool {
    match wanted.strip_prefix(b"*") {
        Some(ending) => name.ends_with(ending),
        None => name.eq_ignore_ascii_case(wanted),
    }
}
