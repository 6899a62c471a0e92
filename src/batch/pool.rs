//! Running a batch's tasks on this machine, a few at a time.

use std::fs::{self, DirEntry, File};
use std::future::Future;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use futures_util::{StreamExt, stream};
use tokio::signal::unix::{SignalKind, signal};

use super::repo::{self, Source};
use super::task::Task;
use super::{Crowd, Recipe, Row, Status};
use crate::state::{self, Dirs};

/// As long as audit trails are.
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
const TICK: Duration = Duration::from_secs(1);
/// How often, 50 ms apart, to look whether the sandboxes of stopped tasks have let go of their clones.
const SWEEPS: usize = 100;

pub enum Event<'a> {
    Ended(&'a Row),
    /// Why nothing seems to happen. It is safe to print.
    Notice(String),
}

pub struct Finished {
    /// In the order of the list.
    pub rows: Vec<Row>,
    /// The signal that stopped the batch.
    pub signal: Option<i32>,
}

pub struct Pool<'a> {
    pub dirs: &'a Dirs,
    pub recipe: &'a Recipe,
    /// No part of the recipe, so that a run with more or fewer jobs resumes the same batch.
    pub crowd: Crowd,
    /// Whether to pass over what an unfinished batch has recorded.
    pub fresh: bool,
}

impl Pool<'_> {
    /// Holds a folder for each task. The same flags and command always lead to the same one.
    pub fn folder(&self) -> Result<PathBuf> {
        Ok(all(self.dirs).join(&state::digest(&serde_json::to_vec(self.recipe)?)[..12]))
    }

    pub fn run(&self, sources: &[Source], tell: &mut dyn FnMut(Event<'_>)) -> Result<Finished> {
        let folder = self.folder()?;
        state::create_private_dir(&folder)?;
        File::open(&folder)?.set_modified(SystemTime::now())?;
        gc(self.dirs, false);
        let task = |source| {
            let name = format!("{}-{:.12}", Source::name(source), state::digest(source.key().as_bytes()));
            Task { source, folder: folder.join(name), memory: self.crowd.memory }
        };
        let mut rows: Vec<_> = sources.iter().map(|source| Row::pending(source.to_string())).collect();
        let signal = until_signal(async {
            let start = |(index, source)| async move { (index, task(source).run(self.recipe, self.fresh).await) };
            let mut running = stream::iter(sources.iter().enumerate()).map(start).buffer_unordered(self.crowd.jobs);
            let mut was_paused = false;
            loop {
                match tokio::time::timeout(TICK, running.next()).await {
                    Ok(Some((index, row))) => {
                        tell(Event::Ended(&row));
                        rows[index] = row;
                    }
                    Ok(None) => return Ok(()),
                    Err(_) => {
                        let is_paused = repo::forge_pause(self.dirs).is_some();
                        if is_paused && !was_paused {
                            tell(Event::Notice("the forge's rate limit is reached; waiting until it lifts".into()));
                        }
                        was_paused = is_paused;
                    }
                }
            }
        })?;
        for _ in 0..SWEEPS {
            if !repo::sweep(self.dirs).is_ok_and(|is_waiting| is_waiting && signal.is_some()) {
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        // With nothing left to resume, the same command line is a new batch.
        if rows.iter().all(|row| matches!(row.status, Status::Changed | Status::Unchanged)) {
            sources.iter().for_each(|source| task(source).forget());
        }
        Ok(Finished { rows, signal })
    }
}

fn all(dirs: &Dirs) -> PathBuf {
    dirs.state.join("batches")
}

/// Removes the logs and reports of batches that are long out of use, and says of how many.
pub fn gc(dirs: &Dirs, dry_run: bool) -> usize {
    let age = |batch: &DirEntry| batch.metadata().ok()?.modified().ok()?.elapsed().ok();
    let old = fs::read_dir(all(dirs)).into_iter().flatten().flatten().filter(|batch| age(batch) > Some(KEPT_FOR));
    old.filter(|batch| dry_run || state::remove_tree(&batch.path()).is_ok()).count()
}

/// Drives `work` on this thread. If a signal asks to stop first, drops it and gives that signal.
pub(super) fn until_signal(work: impl Future<Output = Result<()>>) -> Result<Option<i32>> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::select! {
            biased;
            _ = interrupt.recv() => Ok(Some(libc::SIGINT)),
            _ = terminate.recv() => Ok(Some(libc::SIGTERM)),
            result = work => result.map(|()| None),
        }
    })
}
