//! `sandbox cp`.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use bstr::ByteSlice;

use super::landing::{Landing, Terms};
use crate::checkout::Checkout;
use crate::cli::sandboxes::summary::Summary;
use crate::cli::{Context, Exit, say};
use crate::error::hinted;
use crate::guest::files::{Operation, parcel};
use crate::run::{Invocation, Outcome, Reply, Session};
use crate::text::GuestText;
use crate::wire::control::{Stream, Streams};

const LONGEST_COMPLAINT: u64 = 16 << 10;
const MOST_NAMED: usize = 20;

/// Copy a file or a folder into or out of a long-lived sandbox
///
/// One side is NAME:PATH. If DEST is a folder, the copy goes into it. Only files and folders come out,
/// and none that `apply` would hold back; the exit status is 1 if anything was left behind.
#[derive(clap::Args)]
pub struct Args {
    /// A path on the host, or NAME:PATH in a sandbox; FOLDER/. is what the folder holds
    #[arg(value_name = "SOURCE", value_hint = clap::ValueHint::AnyPath)]
    from: OsString,
    /// A path on the other side; a relative one in a sandbox starts where `exec` would run
    #[arg(value_name = "DEST", value_hint = clap::ValueHint::AnyPath)]
    to: OsString,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    summary: Summary,
}

/// A sandbox that is being copied to or from.
struct Guest {
    session: Session,
    own_argv: Vec<String>,
    checkout: Checkout,
    cwd: PathBuf,
}

/// A colon after a slash belongs to a file's name.
fn split(side: &OsStr) -> Option<(&str, &Path)> {
    let (name, path) = side.as_bytes().split_once_str(":").filter(|(name, _)| !name.contains(&b'/'))?;
    Some((name.to_str().ok()?, Path::new(if path.is_empty() { ".".as_ref() } else { OsStr::from_bytes(path) })))
}

/// What a copy of `from` is called in a folder. As for `cp`, that of `FOLDER/.` has no name of its own.
fn own_name(from: &Path) -> Option<&OsStr> {
    from.file_name().filter(|_| !from.as_os_str().as_bytes().ends_with(b"/.") && from != Path::new("~"))
}

/// Where a copy of `from` goes, as far as the words tell: a final slash asks for a folder.
fn destination(from: &Path, to: &Path, is_folder: bool) -> PathBuf {
    let goes_inside = is_folder || to.as_os_str().as_bytes().ends_with(b"/");
    own_name(from).filter(|_| goes_inside).map_or_else(|| to.into(), |name| to.join(name))
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match (split(&self.from), split(&self.to)) {
            (None, Some((name, to))) => self.copy_in(&Guest::attach(name, context)?, to, context),
            (Some((name, from)), None) => self.copy_out(&Guest::attach(name, context)?, from, context),
            _ => bail!(hinted(
                "exactly one side must be NAME:PATH",
                "write a host file with a colon in its name as ./a:b"
            )),
        }
    }

    fn copy_in(&self, guest: &Guest, to: &Path, context: &Context) -> Result<Exit> {
        let from = Path::new(&self.from);
        let real = guest.follow(from, context)?;
        let (stdin, ours) = io::pipe()?;
        let receive = Operation::Receive(own_name(from).unwrap_or_default().into());
        let send = || {
            let mut output = BufWriter::with_capacity(parcel::CHUNK, ours);
            parcel::send(&real, &mut output).and_then(|()| Ok(output.flush()?))
        };
        let outcome = guest.operate(receive, &destination(from, to, false), (0, stdin.into()), send)?;
        self.summary.conclude(&outcome, context, &guest.checkout)
    }

    fn copy_out(&self, guest: &Guest, from: &Path, context: &Context) -> Result<Exit> {
        let to = destination(from, self.to.as_ref(), Path::new(&self.to).is_dir());
        let name =
            to.file_name().context(hinted(format!("{} exists", to.display()), "name a new folder to copy to"))?;
        let folder = guest.follow(to.parent().unwrap_or(&to), context)?;
        // The destination may be in another checkout, whose own git settings say what runs there.
        let checkout = Checkout::find(&folder, &context.dirs).unwrap_or_else(|_| guest.checkout.clone());
        let mut landing = Landing::prepare(&folder.join(name), &checkout, &self.terms)?;
        let (ours, stdout) = io::pipe()?;
        let receive = || landing.receive(&mut BufReader::with_capacity(parcel::CHUNK, ours));
        let outcome = guest.operate(Operation::Send, from, (1, stdout.into()), receive)?;
        let left = landing.finish()?;
        left.iter().take(MOST_NAMED).for_each(|(path, why)| say(format_args!("left out {path}: {why}")));
        if left.len() > MOST_NAMED {
            say(format_args!("and {} more", left.len() - MOST_NAMED));
        }
        self.summary.conclude(&outcome, context, &guest.checkout)?;
        Ok(if left.is_empty() { Exit::OK } else { Exit::NO })
    }
}

impl Guest {
    fn attach(name: &str, context: &Context) -> Result<Self> {
        let session = Session::attach(&context.dirs, name)?;
        let sandbox = session.describe()?;
        let root = sandbox.checkout.unwrap_or_default();
        let cwd = if context.cwd.starts_with(&root) { &context.cwd } else { &root }.clone();
        Ok(Self { session, own_argv: sandbox.own_argv, checkout: Checkout::find(&root, &context.dirs)?, cwd })
    }

    /// A host path without links. The checkout's links are not the user's, and may not lead out of it.
    fn follow(&self, path: &Path, context: &Context) -> Result<PathBuf> {
        let (root, mut real) = (&self.checkout.root, context.cwd.clone());
        for part in path.components() {
            let step = real.join(part);
            real = step.canonicalize().with_context(|| format!("cannot find {}", path.display()))?;
            let leads_out = step.starts_with(root) && step.is_symlink() && !real.starts_with(root);
            let problem = format!("{} is a link that leads out of the checkout", step.display());
            ensure!(!leads_out, hinted(problem, format!("name {} if you mean that", real.display())));
        }
        Ok(real)
    }

    /// Runs `operation` with `pipe` as the stream of that number, while `host_side` works the other end.
    fn operate(
        &self,
        operation: Operation,
        path: &Path,
        (number, pipe): (usize, OwnedFd),
        host_side: impl FnOnce() -> Result<()>,
    ) -> Result<Outcome> {
        let (complaints, stderr) = io::pipe()?;
        let mut stdio = [Stream::Null, Stream::Null, Stream::Pipe];
        stdio[number] = Stream::Pipe;
        let invocation = Invocation::new(operation.argv(&self.own_argv, path), self.cwd.clone());
        self.session.start(invocation, Streams { stdio, terminal: None }, &[pipe.as_fd(), stderr.as_fd()])?;
        drop((pipe, stderr));
        let listener =
            thread::Builder::new().spawn(|| io::read_to_string(io::Read::take(complaints, LONGEST_COMPLAINT)))?;
        let done = host_side();
        let outcome = loop {
            if let Reply::Finished(outcome) = self.session.next()? {
                break *outcome;
            }
        };
        // When one side fails the other only sees the stream end, and has less to say.
        let saw_only_the_end = |error: &anyhow::Error| {
            error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::UnexpectedEof))
        };
        if outcome.status != 0 && done.as_ref().err().is_none_or(saw_only_the_end) {
            let complaint = listener.join().ok().and_then(Result::ok).unwrap_or_default();
            let complaint = GuestText::new(complaint.trim_start_matches("sandbox: ").trim_end());
            return Err(anyhow!(outcome.ending.explanation().unwrap_or(format!("in the sandbox: {complaint}"))));
        }
        done.map(|()| outcome)
    }
}
