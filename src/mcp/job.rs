//! One command in the sandbox, followed from the host while it runs.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio::sync::watch;

use super::capture::Capture;
use crate::run::{Invocation, Notice, Outcome, Reply, Session};
use crate::wire::control::{Stream, Streams};

/// The output is complete when the command's end is reported, but a hostile guest can hold the pipe open.
const LAST_OUTPUT: Duration = Duration::from_secs(2);
const MOST_NOTES: usize = 100;
const ASK_THE_USER: &str = "The user's policy refused that, and no tool can change it. Do not look for a way round. \
    If the task needs it, tell the user why, and ask them to restart this server with the flag named above.";

/// Dropping it kills the command's process group.
pub struct Job {
    session: Arc<Session>,
    progress: watch::Sender<Progress>,
}

/// What has happened since it was last taken.
#[derive(Default)]
pub struct Progress {
    /// stdout and stderr, in the order written.
    pub output: Capture,
    /// The sandbox's own words, which the command cannot forge.
    pub notes: Vec<String>,
    pub exit_code: Option<u8>,
    was_refused: bool,
}

impl Job {
    /// `conclude` acts on the outcome, whether or not anyone still waits, and gives the notes on it.
    pub fn start(
        session: Session,
        invocation: Invocation,
        input: Option<Vec<u8>>,
        output: Capture,
        conclude: impl FnOnce(&Outcome) -> Result<Vec<String>> + Send + 'static,
    ) -> Result<Self> {
        let (from_guest, stdout) = io::pipe()?;
        let stdin = input.map(feed).transpose()?;
        let stdio = [if stdin.is_some() { Stream::Pipe } else { Stream::Null }, Stream::Pipe, Stream::SameAsStdout];
        let fds: Vec<_> = stdin.iter().map(AsFd::as_fd).chain([stdout.as_fd()]).collect();
        session.start(invocation, Streams { stdio, terminal: None }, &fds)?;

        let job = Self {
            session: Arc::new(session),
            progress: watch::Sender::new(Progress { output, ..Progress::default() }),
        };
        let (drained, progress) = (collect(from_guest, job.progress.clone())?, job.progress.clone());
        let session = job.session.clone();
        thread::Builder::new().spawn(move || {
            let ended = follow(&session, &progress).and_then(|outcome| Ok((outcome.status, conclude(&outcome)?)));
            let (status, notes) = ended.unwrap_or_else(|error| (125, vec![format!("{error:#}")]));
            drained.recv_timeout(LAST_OUTPUT).ok();
            progress.send_modify(|progress| {
                progress.notes.extend(notes);
                progress.exit_code = Some(status);
            });
        })?;
        Ok(job)
    }

    /// Waits for the command's end, for `patience` at most. True if it has ended.
    pub async fn wait(&self, patience: Duration) -> bool {
        let mut progress = self.progress.subscribe();
        tokio::time::timeout(patience, progress.wait_for(|progress| progress.exit_code.is_some())).await.is_ok()
    }

    pub fn is_running(&self) -> bool {
        self.progress.borrow().exit_code.is_none()
    }

    pub fn take(&self) -> Progress {
        let mut taken = Progress::default();
        self.progress.send_modify(|progress| {
            taken.exit_code = progress.exit_code;
            std::mem::swap(progress, &mut taken);
        });
        taken.notes.extend(taken.was_refused.then(|| ASK_THE_USER.into()));
        taken
    }

    pub fn signal(&self, signal: Signal) {
        self.session.signal(signal as i32, true);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.is_running() {
            self.signal(Signal::SIGKILL);
        }
    }
}

fn feed(input: Vec<u8>) -> io::Result<PipeReader> {
    let (stdin, mut to_guest) = io::pipe()?;
    // A command that stops reading says why itself.
    thread::Builder::new().spawn(move || to_guest.write_all(&input))?;
    Ok(stdin)
}

/// The channel that is returned closes at the end of the output.
fn collect(mut from_guest: PipeReader, progress: watch::Sender<Progress>) -> io::Result<mpsc::Receiver<()>> {
    let (open, drained) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = from_guest.read(&mut buffer) {
            // Nobody waits for output as such, so nobody is woken.
            progress.send_if_modified(|progress| {
                progress.output.push(&buffer[..count]);
                false
            });
        }
        drop(open);
    })?;
    Ok(drained)
}

fn follow(session: &Session, progress: &watch::Sender<Progress>) -> Result<Outcome> {
    loop {
        match session.next()? {
            Reply::Finished(outcome) => return Ok(*outcome),
            Reply::Notice(notice) => progress.send_modify(|progress| {
                progress.was_refused |= matches!(notice, Notice::Refused(_));
                progress.notes.extend((progress.notes.len() < MOST_NOTES).then(|| notice.to_string()));
            }),
            _ => {}
        }
    }
}
