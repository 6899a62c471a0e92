//! One repository of a batch: a child process, with a folder for its log and report.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, setsid};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::repo::Source;
use super::{Recipe, Row, Status};
use crate::{state, sys};

const VERSION: u32 = 1;
/// The same command can give another result tomorrow.
const RECORD_LIFETIME: Duration = Duration::from_secs(86_400);
const LOG_HEAD: usize = 8 << 20;
const LOG_TAIL: usize = 64 << 10;

pub struct Task<'a> {
    pub source: &'a Source,
    pub folder: PathBuf,
    pub memory: Option<u64>,
}

/// A success, kept while its batch is unfinished.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    row: Row,
}

impl Task<'_> {
    pub async fn run(&self, recipe: &Recipe, fresh: bool) -> Row {
        let row = Row::pending(self.source.to_string());
        self.attempt(row.clone(), recipe, fresh).await.unwrap_or_else(|error| row.failed(format!("{error:#}")))
    }

    pub fn forget(&self) {
        fs::remove_file(self.record()).ok();
    }

    async fn attempt(&self, mut row: Row, recipe: &Recipe, fresh: bool) -> Result<Row> {
        let _turn = self.turn().await?;
        if !fresh && let Some(row) = self.recall().await {
            return Ok(row);
        }
        self.forget();
        let (log, report) = (self.folder.join("log"), self.folder.join("report.json"));
        fs::remove_file(&report).ok();
        let mut command = Command::new(std::env::current_exe().context("cannot find this program's own file")?);
        command.arg("run").arg(format!("--repo={}", self.source.argument())).arg("--report").arg(&report);
        command.args(self.memory.map(|bytes| format!("--memory={bytes}")));
        command.args(&recipe.flags).arg("--").args(&recipe.command);
        let (output, input) = io::pipe()?;
        let file = File::create(&log).with_context(|| format!("cannot create {}", log.display()))?;
        command.stdout(input.try_clone()?).stderr(input);
        let mut child = Child::start(command)?;
        let logged = copy_ends(pipe::Receiver::from_owned_fd(output.into())?, file).await;
        let status = child.0.wait().await?;
        logged.with_context(|| format!("cannot write {}", log.display()))?;
        row.log = Some(log.display().to_string());
        let Some(result) = fs::read(&report).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) else {
            return Ok(row.failed(format!("it ended with no report ({status})")));
        };
        let row = Row { report: Some(report), ..row.with(result) };
        if row.status != Status::Failed {
            // Without it the task is only done again.
            let record = serde_json::to_vec(&Record { version: VERSION, row: row.clone() })?;
            state::write_atomically(&self.record(), &record).ok();
        }
        Ok(row)
    }

    /// Waits for any other batch on this machine that is doing the same task.
    async fn turn(&self) -> Result<File> {
        state::create_private_dir(&self.folder)?;
        let folder = File::open(&self.folder)?;
        while let Err(fs::TryLockError::WouldBlock) = folder.try_lock() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(folder)
    }

    /// An earlier success, if it is recent and the repository still agrees with it. A record is only a
    /// short cut, so one that cannot be read is passed over.
    async fn recall(&self) -> Option<Row> {
        let age = self.record().metadata().ok()?.modified().ok()?.elapsed().ok()?;
        let Record { version, row } = serde_json::from_slice(&fs::read(self.record()).ok()?).ok()?;
        if version != VERSION || age > RECORD_LIFETIME || row.patch.as_ref().is_some_and(|patch| !patch.exists()) {
            return None;
        }
        let mut list = self.source.list_tips(row.branch.as_deref()).ok()?;
        list.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null());
        let (mut child, mut tips) = (Child::start(list).ok()?, String::new());
        child.0.stdout.take()?.read_to_string(&mut tips).await.ok()?;
        child.0.wait().await.ok()?;
        let wanted = row.commit.as_ref().or(row.base.as_ref())?;
        tips.lines().any(|line| line.starts_with(wanted)).then(|| Row { earlier: true, ..row.clone() })
    }

    fn record(&self) -> PathBuf {
        self.folder.join("done.json")
    }
}

/// A process in a session of its own, where neither Ctrl-C nor a password prompt reaches the terminal.
/// It ends when this is dropped, and when the batch is killed.
struct Child(tokio::process::Child);

impl Child {
    fn start(mut command: Command) -> Result<Self> {
        command.stdin(std::process::Stdio::null()).env("GIT_TERMINAL_PROMPT", "0");
        sys::before_exec(&mut command, || Ok(setsid().and_then(|_| prctl::set_pdeathsig(Signal::SIGKILL))?));
        Ok(Self(tokio::process::Command::from(command).spawn().context("cannot start the task")?))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let Some(pid) = self.0.id().map(|id| Pid::from_raw(id as i32)) else { return };
        // A command that was asked to stop might exit 0 with half its work done, and get a branch.
        kill(pid, Signal::SIGKILL).ok();
        // Its git removes its lock files on this one.
        killpg(pid, Signal::SIGTERM).ok();
        // Until it is dead it holds its clone's lock, and a sweep would pass the clone over.
        waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).ok();
    }
}

/// Copies the start of the output as it comes, and then its end, so that no task can fill the disk with it.
async fn copy_ends(mut from: pipe::Receiver, mut to: File) -> io::Result<()> {
    let (mut buffer, mut tail, mut total) = (vec![0; 16 << 10], VecDeque::new(), 0);
    // The task must be heard to its end even if the disk is full.
    let mut written = Ok(());
    while let length @ 1.. = from.read(&mut buffer).await? {
        let (head, rest) = buffer[..length].split_at(LOG_HEAD.saturating_sub(total).min(length));
        written = written.and_then(|()| to.write_all(head));
        tail.extend(rest);
        tail.drain(..tail.len().saturating_sub(LOG_TAIL));
        total += length;
    }
    if let left_out @ 1.. = total.saturating_sub(LOG_HEAD + LOG_TAIL) {
        write!(to, "\n[{left_out} bytes left out]\n")?;
    }
    written.and_then(|()| to.write_all(tail.make_contiguous()))
}
