//! Where trails are kept: a folder for each checkout, and in it a file for each run, named by its time.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Report;
use super::chain::{self, Line, Verdict};
use super::event::{Ended, Event, VERSION};
use crate::checkout::Checkout;
use crate::error::hinted;
use crate::state::{self, Dirs};

const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
const MOST_BYTES: u64 = 1 << 30;

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("logs")
}

/// A new, locked trail: its run's name, its path and the file.
pub(super) fn create(dirs: &Dirs, checkout: &Checkout, time: Timestamp) -> Result<(String, PathBuf, File)> {
    let run = format!("{}-{:05x}{}", time.strftime("%Y%m%d-%H%M%S"), time.subsec_microsecond(), state::random_hex(1)?);
    let folder = folder(dirs).join(checkout.id());
    let path = folder.join(format!("{run}.jsonl"));
    let create = || File::options().write(true).create_new(true).mode(0o600).open(&path);
    let file = create().or_else(|_| -> Result<File> {
        state::create_private_dir(&folder)?;
        create().with_context(|| format!("cannot create {}", path.display()))
    })?;
    file.lock()?;
    Ok((run, path, file))
}

/// A stored trail.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Ended,
    /// The supervisor died before it wrote the last record.
    Crashed,
}

/// What the two ends of a trail say.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub run: String,
    pub path: PathBuf,
    pub checkout: Option<PathBuf>,
    pub started: Timestamp,
    /// Of a long-lived sandbox, the first.
    pub command: Vec<String>,
    pub state: State,
    pub exit_code: Option<u8>,
    pub ended: Option<Ended>,
    pub duration_seconds: f64,
}

/// The runs of one checkout, or of all, oldest first.
pub fn runs(dirs: &Dirs, checkout: Option<&Checkout>) -> Result<Vec<Run>> {
    let folders = match checkout {
        Some(checkout) => vec![folder(dirs).join(checkout.id())],
        None => entries(&folder(dirs))?,
    };
    let mut runs = Vec::new();
    for path in folders.iter().map(|folder| entries(folder)).collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        if let Some(id) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jsonl")) {
            runs.push(Run { id: id.into(), path });
        }
    }
    runs.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(runs)
}

/// The run, of any checkout, whose name starts or ends with `name`; or the trail in the file `name`.
pub fn find(dirs: &Dirs, name: &str) -> Result<Run> {
    if let Some(stem) = name.strip_suffix(".jsonl") {
        return Ok(Run { id: stem.rsplit('/').next().unwrap_or(stem).into(), path: name.into() });
    }
    let mut found = runs(dirs, None)?;
    found.retain(|run| !name.is_empty() && (run.id.starts_with(name) || run.id.ends_with(name)));
    match found.len() {
        1 => Ok(found.remove(0)),
        0 => bail!(hinted(format!("there is no run `{name}`"), "`sandbox log --list` shows them")),
        many => bail!(hinted(format!("`{name}` could be any of {many} runs"), "give more of its name")),
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let listed = crate::tree::Tree::found(listed).with_context(|| format!("cannot list {}", folder.display()))?;
    Ok(listed.unwrap_or_default())
}

impl Run {
    fn open(&self) -> Result<File> {
        File::open(&self.path).with_context(|| format!("cannot read {}", self.path.display()))
    }

    pub fn is_running(&self) -> bool {
        self.open().is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }

    /// Its lines, less one that is still being written. A trail of an unknown version is an error.
    pub fn lines(&self) -> Result<impl Iterator<Item = io::Result<Line>> + use<>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let is_running = self.is_running();
        let is_written =
            move |line: &io::Result<Line>| !is_running || line.as_ref().map_or(true, |line| line.0.ends_with(b"\n"));
        let mut lines = chain::lines(self.open()?).take_while(is_written).peekable();
        if let Some(Ok(first)) = lines.peek()
            && let Ok(Versioned { version }) = serde_json::from_slice(&first.0)
        {
            let unknown = format!("{} has version {version}, which this sandbox does not know", self.path.display());
            ensure!(version == VERSION, hinted(unknown, "upgrade sandbox"));
        }
        Ok(lines)
    }

    pub fn verify(&self) -> Result<Verdict> {
        Ok(chain::verify(self.lines()?)?)
    }

    /// Reads it all. `visit` is given each record, or `None` for a line that is not one.
    pub fn report(&self, mut visit: impl FnMut(Option<Event>)) -> Result<Report> {
        let mut report = Report::default();
        for line in self.lines()? {
            let line = line?;
            let record = line.record();
            record.iter().for_each(|record| report.note(record));
            report.log_hash = line.split().map(|(_, hash)| hash.into());
            visit(record.map(|record| record.event));
        }
        Ok(report)
    }

    /// Reads only its first and last records.
    pub fn summary(&self) -> Result<Summary> {
        /// More than the last record of a finished trail takes.
        const TAIL: u64 = 2_048;
        let is_running = self.is_running();
        let mut file = self.open()?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
        let last = chain::lines(file.take(TAIL)).last();
        let mut report = Report::default();
        self.lines()?
            .take(8)
            .chain(last)
            .filter_map(|line| line.ok()?.record())
            .for_each(|record| report.note(&record));
        let Report { checkout, started, command, exit_code, ended, duration_seconds, .. } = report;
        let unfinished = if is_running { State::Running } else { State::Crashed };
        let (run, path, state) = (self.id.clone(), self.path.clone(), ended.map_or(unfinished, |_| State::Ended));
        Ok(Summary { run, path, checkout, started, command, state, exit_code, ended, duration_seconds })
    }
}

/// Removes trails that were last written over 30 days ago, and the oldest beyond 1 GiB, and counts them.
pub fn gc(dirs: &Dirs, dry_run: bool) -> Result<usize> {
    let (mut removed, mut kept) = (0, 0);
    for run in runs(dirs, None)?.iter().rev() {
        let Ok(file) = run.path.metadata() else { continue };
        kept += file.len();
        let is_old = file.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR);
        if (is_old || kept > MOST_BYTES) && !run.is_running() {
            if !dry_run {
                fs::remove_file(&run.path).with_context(|| format!("cannot remove {}", run.path.display()))?;
                // It goes with its last trail.
                run.path.parent().map(fs::remove_dir);
            }
            removed += 1;
        }
    }
    Ok(removed)
}
