//! The copy of runsc that `setup` keeps: a folder per download, and a link to the one in use.

use std::fmt;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indicatif::MultiProgress;
use serde::Serialize;

use super::{FLOOR, Runsc, apt, upstream};
use crate::error::hinted;
use crate::state::{self, Dirs};

const CURRENT: &str = "current";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The distribution's archive, through this machine's apt
    Apt,
    /// gVisor's latest release
    Upstream,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Apt => "apt",
            Self::Upstream => "upstream",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Installed,
    /// The source had nothing newer.
    Unchanged,
}

#[derive(Debug)]
pub struct Installed {
    pub runsc: Runsc,
    pub source: Source,
    pub outcome: Outcome,
    /// Why each source that was tried first did not serve.
    pub passed_over: Vec<String>,
}

/// What a source is given to work with.
pub(super) struct Job<'a> {
    /// An empty folder for whatever the source needs.
    pub scratch: PathBuf,
    /// The download in use, which need not be fetched again.
    pub current_id: Option<&'a str>,
    pub checkout: Option<&'a Path>,
    pub progress: &'a MultiProgress,
}

pub(super) enum Fetched {
    AlreadyCurrent,
    /// `folder` holds `runsc` and all that must stay beside it. `id` comes from the download's checksum.
    New {
        id: String,
        folder: PathBuf,
    },
}

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.data.join("runsc")
}

pub(super) fn current(dirs: &Dirs) -> Option<PathBuf> {
    folder(dirs).join(CURRENT).join("runsc").canonicalize().ok()
}

fn current_id(folder: &Path) -> Option<String> {
    fs::read_link(folder.join(CURRENT)).ok()?.into_os_string().into_string().ok()
}

/// Installs or updates the managed copy, from the first source that serves unless one is named.
pub fn install(
    dirs: &Dirs,
    from: Option<Source>,
    checkout: Option<&Path>,
    progress: &MultiProgress,
) -> Result<Installed> {
    let folder = folder(dirs);
    state::create_private_dir(&folder)?;
    let lock = File::open(&folder).and_then(|lock| lock.lock().map(|()| lock));
    let _lock = lock.with_context(|| format!("cannot lock {}", folder.display()))?;
    // The copy being replaced stays for now: a sandbox may be booting from it.
    unused(&folder)?.iter().try_for_each(|copy| state::remove_tree(copy))?;
    let before = current(dirs).and_then(|path| Runsc::probe(&path).ok());
    let current_id = before.as_ref().and_then(|_| current_id(&folder));
    let mut passed_over = Vec::new();
    for source in from.map_or(vec![Source::Upstream, Source::Apt], |source| vec![source]) {
        let scratch = tempfile::Builder::new().prefix("partial-").tempdir_in(&folder);
        let scratch = scratch.with_context(|| format!("cannot write in {}", folder.display()))?;
        let job = Job { scratch: scratch.path().into(), current_id: current_id.as_deref(), checkout, progress };
        let fetched = match source {
            Source::Upstream => upstream::fetch(&job),
            Source::Apt => apt::fetch(&job),
        };
        let (runsc, outcome) = match (fetched, before.clone()) {
            (Err(error), _) if from.is_some() => {
                return Err(error.context(format!("cannot install runsc from {source}")));
            }
            (Err(error), _) => {
                passed_over.push(format!("{source}: {error:#}"));
                continue;
            }
            (Ok(Fetched::AlreadyCurrent), before) => (before.context("no runsc is installed")?, Outcome::Unchanged),
            (Ok(Fetched::New { id, folder: new }), before) => {
                let released = vet(&new)?.version.released;
                // Falling back to an older source must not undo an update.
                match before.filter(|before| from.is_none() && before.version.released > released) {
                    Some(newer) => (newer, Outcome::Unchanged),
                    None => (activate(&folder, &id, &new, &job.scratch)?, Outcome::Installed),
                }
            }
        };
        return Ok(Installed { runsc, source, outcome, passed_over });
    }
    bail!(hinted(
        format!("cannot install runsc\n  {}", passed_over.join("\n  ")),
        format!("put a runsc of {FLOOR} or later on PATH, or name a mirror in {}", upstream::MIRROR),
    ))
}

/// Checks that a download runs here and is recent enough.
pub(super) fn vet(folder: &Path) -> Result<Runsc> {
    let runsc = Runsc::probe(&folder.join("runsc"))?;
    ensure!(runsc.version.is_supported(), "its runsc is {}, and one of {FLOOR} or later is needed", runsc.version);
    Ok(runsc)
}

fn activate(folder: &Path, id: &str, new: &Path, scratch: &Path) -> Result<Runsc> {
    let place = folder.join(id);
    state::remove_tree(&place)?;
    let switch = || {
        for entry in ignore::WalkBuilder::new(new).standard_filters(false).build().flatten() {
            File::open(entry.path())?.sync_all()?;
        }
        fs::rename(new, &place)?;
        symlink(id, scratch.join(CURRENT))?;
        fs::rename(scratch.join(CURRENT), folder.join(CURRENT))?;
        place.join("runsc").canonicalize()
    };
    Runsc::probe(&switch().with_context(|| format!("cannot write {}", place.display()))?)
}

/// Removes replaced copies and interrupted downloads, and says how many there were.
pub fn gc(dirs: &Dirs, dry_run: bool) -> Result<usize> {
    let folder = folder(dirs);
    let Some(_lock) = File::open(&folder).ok().filter(|lock| lock.try_lock().is_ok()) else { return Ok(0) };
    let unused = unused(&folder)?;
    if !dry_run {
        unused.iter().try_for_each(|copy| state::remove_tree(copy))?;
    }
    Ok(unused.len())
}

fn unused(folder: &Path) -> Result<Vec<PathBuf>> {
    let current_id = current_id(folder);
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let names = entries.flatten().map(|entry| entry.file_name());
    Ok(names
        .filter(|name| name != CURRENT && name.to_str() != current_id.as_deref())
        .map(|name| folder.join(name))
        .collect())
}
