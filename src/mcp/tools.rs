//! The tools. The comments on their arguments are what a model reads.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use nix::sys::signal::Signal;
use rmcp::schemars::{self, JsonSchema};
use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;
use tokio::task::spawn_blocking;

use super::capture::Capture;
use super::job::{Job, Progress};
use super::shell_argv;
use super::workshop::{Order, Workshop, lock};
use crate::guest::files::{Edit, Operation, PAGE};

const USUAL_TIMEOUT: Duration = Duration::from_mins(10);
/// Long enough for a command to fail at its start.
const FIRST_LOOK: Duration = Duration::from_millis(500);
/// From a signal to the next, stronger step.
const GRACE: Duration = Duration::from_secs(5);
const MOST_PROCESSES: usize = 64;
/// Linux takes less than this in one argument.
const LONGEST_COMMAND: usize = 128 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// A bash script.
    command: String,
    /// The folder to run in. The default is the working folder.
    cwd: Option<PathBuf>,
    /// The default is 600.
    timeout_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartProcess {
    /// A bash script, without a final `&`.
    command: String,
    /// The folder to run in. The default is the working folder.
    cwd: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadProcess {
    /// The number that start_process gave.
    process: u32,
    /// Wait this long for it to end. The default is not to wait.
    wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StopProcess {
    /// The number that start_process gave.
    process: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    path: PathBuf,
    /// Counted from 1.
    first_line: Option<u64>,
    /// At most this many lines.
    lines: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    path: PathBuf,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditFile {
    path: PathBuf,
    /// The exact text to replace. It must occur once, unless replace_all is set.
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListFiles {
    /// A folder. The default is the working folder.
    path: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// Only these files and folders.
    paths: Option<Vec<PathBuf>>,
}

/// Every tool's result.
#[derive(Default, Serialize)]
pub struct Answer {
    /// The guest's text.
    pub output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<u8>,
    /// Only while it is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<u32>,
    /// The sandbox's own words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl From<Progress> for Answer {
    fn from(Progress { output, notes, exit_code, .. }: Progress) -> Self {
        Self { output: output.into_text(), exit_code, process: None, notes }
    }
}

pub struct Tools {
    pub workshop: Arc<Workshop>,
    /// A process that has ended stays until its end has been read, and a number is never given twice.
    processes: Mutex<(u32, BTreeMap<u32, Arc<Job>>)>,
    /// A model makes several calls at once, and means them in order. A write waits for the file calls before it,
    /// and all later calls for the write.
    turn: RwLock<()>,
}

impl Tools {
    pub fn new(workshop: Arc<Workshop>) -> Self {
        Self { workshop, processes: Mutex::default(), turn: RwLock::default() }
    }

    pub async fn run(&self, Run { command, cwd, timeout_seconds }: Run) -> Result<Answer> {
        let timeout = timeout_seconds.map(|given| seconds("timeout_seconds", given)).transpose()?;
        ensure!(timeout != Some(Duration::ZERO), "timeout_seconds must be more than 0");
        let argv = self.argv(&command)?;
        drop(self.turn.read().await);
        self.complete(Order { argv, cwd, timeout, ..Order::default() }).await.map(Answer::from)
    }

    pub async fn start_process(&self, StartProcess { command, cwd }: StartProcess) -> Result<Answer> {
        let is_full = lock(&self.processes).1.len() >= MOST_PROCESSES;
        ensure!(!is_full, "there are {MOST_PROCESSES} processes already; end some with stop_process");
        let argv = self.argv(&command)?;
        drop(self.turn.read().await);
        let job = Arc::new(self.start(Order { argv, cwd, ..Order::default() }).await?);
        job.wait(FIRST_LOOK).await;
        let number = {
            let (last, known) = &mut *lock(&self.processes);
            *last += 1;
            known.insert(*last, job.clone());
            *last
        };
        Ok(self.look_at(number, &job))
    }

    pub async fn read_process(&self, ReadProcess { process, wait_seconds }: ReadProcess) -> Result<Answer> {
        let job = self.process(process)?;
        job.wait(seconds("wait_seconds", wait_seconds.unwrap_or(0.0))?).await;
        Ok(self.look_at(process, &job))
    }

    pub async fn stop_process(&self, StopProcess { process }: StopProcess) -> Result<Answer> {
        let job = self.process(process)?;
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            job.signal(signal);
            job.wait(GRACE).await;
        }
        Ok(self.look_at(process, &job))
    }

    pub async fn read_file(&self, ReadFile { path, first_line, lines }: ReadFile) -> Result<Answer> {
        let first_line = first_line.unwrap_or(1);
        ensure!(first_line > 0 && lines != Some(0), "first_line and lines start at 1");
        let Progress { output, mut notes, .. } = self.on_file(Operation::Read(first_line), &path, None).await?;
        let read = output.into_bytes();
        let page = &read[..read.len().min(PAGE)];
        let whole_lines = page.lines_with_terminator().filter(|line| read.len() <= PAGE || line.ends_with(b"\n"));
        let whole_lines: Vec<_> = whole_lines.take(lines.unwrap_or(usize::MAX)).collect();
        let is_one_long_line = whole_lines.is_empty() && !read.is_empty();
        ensure!(!is_one_long_line, "line {first_line} is longer than {PAGE} bytes; use run, as with `head -c`");
        let output =
            String::from_utf8(whole_lines.concat()).ok().context("it is not UTF-8 text; use run to look at it")?;
        if output.len() < read.len() {
            notes.push(format!("there is more: go on with first_line {}", first_line + whole_lines.len() as u64));
        }
        Ok(Answer { output, notes, ..Answer::default() })
    }

    pub async fn write_file(&self, WriteFile { path, content }: WriteFile) -> Result<Answer> {
        let output = format!("bytes written: {}", content.len());
        let notes = self.on_file(Operation::Write, &path, Some(content.into_bytes())).await?.notes;
        Ok(Answer { output, notes, ..Answer::default() })
    }

    pub async fn edit_file(&self, EditFile { path, old_text, new_text, replace_all }: EditFile) -> Result<Answer> {
        let edit = serde_json::to_vec(&Edit { old: old_text, new: new_text, all: replace_all.unwrap_or(false) })?;
        self.on_file(Operation::Edit, &path, Some(edit)).await.map(Answer::from)
    }

    pub async fn list_files(&self, ListFiles { path }: ListFiles) -> Result<Answer> {
        self.on_file(Operation::List, &path.unwrap_or(".".into()), None).await.map(Answer::from)
    }

    pub async fn diff(&self, Diff { paths }: Diff) -> Result<Answer> {
        let (workshop, _turn) = (self.workshop.clone(), self.turn.read().await);
        spawn_blocking(move || workshop.diff(&paths.unwrap_or_default())).await?
    }

    fn argv(&self, command: &str) -> Result<Vec<OsString>> {
        let fits = command.len() < LONGEST_COMMAND;
        ensure!(
            fits,
            "the command is longer than {LONGEST_COMMAND} bytes; put it in a file with write_file, and run that"
        );
        ensure!(!command.contains('\0'), "a command cannot hold a NUL character");
        Ok(shell_argv(&self.workshop.plan.policy, command))
    }

    async fn start(&self, order: Order) -> Result<Job> {
        let workshop = self.workshop.clone();
        spawn_blocking(move || workshop.start(order)).await?
    }

    async fn complete(&self, mut order: Order) -> Result<Progress> {
        let timeout = *order.timeout.get_or_insert(USUAL_TIMEOUT);
        let job = self.start(order).await?;
        // The sandbox ends the command itself, unless the guest has stopped its own init.
        ensure!(job.wait(timeout.saturating_add(12 * GRACE)).await, "the sandbox does not answer");
        Ok(job.take())
    }

    async fn on_file(&self, operation: Operation, path: &Path, input: Option<Vec<u8>>) -> Result<Progress> {
        let output =
            if matches!(operation, Operation::Read(_)) { Capture::with_head(PAGE) } else { Capture::default() };
        let _turn = match operation {
            Operation::Write | Operation::Edit => (Some(self.turn.write().await), None),
            _ => (None, Some(self.turn.read().await)),
        };
        let argv = operation.argv(&self.workshop.plan.view.own_argv, path);
        let mut done = self.complete(Order { argv, input, output, ..Order::default() }).await?;
        if done.exit_code.take() != Some(0) {
            let said = done.output.into_text();
            bail!([vec![said.trim_start_matches("sandbox: ").trim_end().into()], done.notes].concat().join("\n"));
        }
        Ok(done)
    }

    fn process(&self, number: u32) -> Result<Arc<Job>> {
        let known = &lock(&self.processes).1;
        let missing =
            || format!("there is no process {number}; those whose end you have not read are {:?}", known.keys());
        known.get(&number).cloned().with_context(missing)
    }

    fn look_at(&self, number: u32, job: &Job) -> Answer {
        let answer = Answer::from(job.take());
        if answer.exit_code.is_some() {
            lock(&self.processes).1.remove(&number);
        }
        Answer { process: answer.exit_code.is_none().then_some(number), ..answer }
    }
}

fn seconds(name: &str, given: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(given).ok().with_context(|| format!("{name} is out of range"))
}
