//! The runsc process, and the line to init inside it.

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};

use crate::error::hinted;
use crate::policy::Platform;
use crate::runsc::{stubs, without_known_warnings};
use crate::text::GuestText;
use crate::wire::Channel;
use crate::wire::control::{self, CommandId, FromInit, Stream, Streams, ToInit};

/// A boot takes a tenth of a second, or a few seconds on a machine that is far overloaded.
const PATIENCE: Duration = Duration::from_mins(1);
const GATE: &str = "gate";
const PID_FILE: &str = "sentry.pid";
const LARGEST_MESSAGE: usize = 4096;

pub struct Guest {
    pub init: Channel<ToInit, FromInit>,
    socket: UnixStream,
    runsc: Child,
    stage: PathBuf,
    /// gVisor's kernel, known once init has answered.
    sentry: Option<Pid>,
    gate: Option<File>,
}

impl Guest {
    /// runsc takes longer to load than the mounts take to make, so it starts first. Its log is a named
    /// pipe, and opening that holds it until [`Guest::open_gate`].
    pub fn start(mut runsc: Command, stage: &Path, platform: Platform) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_write_timeout(Some(PATIENCE))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let log = File::options().append(true).create(true).open(stage.join("runsc.log"))?;
        mkfifo(&stage.join(GATE), Mode::S_IRUSR | Mode::S_IWUSR)?;
        runsc
            .args(["--log", GATE, "--root=state", "run", "--pid-file", PID_FILE, "--bundle"])
            .arg(stage)
            .arg("sandbox");
        runsc.current_dir(stage).stdin(OwnedFd::from(theirs)).stdout(log.try_clone()?).stderr(log);
        stubs::relax_timers(&mut runsc);
        let failure = hinted(format!("cannot start {}", runsc.get_program().display()), "run `sandbox doctor`");
        let runsc = runsc.spawn().context(failure)?;
        if platform == Platform::Systrap {
            stubs::tend_stubs(stage.join(PID_FILE))?;
        }
        Ok(Self {
            init: Channel::new(socket.try_clone()?).with_limit(LARGEST_MESSAGE),
            socket,
            runsc,
            stage: stage.into(),
            sentry: None,
            gate: None,
        })
    }

    /// Call it once the stage has the root and config.json.
    pub fn open_gate(&mut self) -> Result<()> {
        self.gate = Some(File::options().read(true).write(true).open(self.stage.join(GATE))?);
        Ok(())
    }

    pub fn wait_until_ready(&mut self) -> Result<()> {
        if !matches!(self.init.receive(), Ok(Some(FromInit::Ready))) {
            let problem = format!("runsc did not start the sandbox: {}", self.last_words());
            bail!(hinted(problem, "`sandbox doctor` tries each requirement"));
        }
        self.socket.set_read_timeout(None)?;
        self.sentry = Some(Pid::from_raw(fs::read_to_string(self.stage.join(PID_FILE))?.trim().parse()?));
        Ok(())
    }

    /// Has init run `program`, which must look at nothing but the sandbox's own files, so that the first
    /// real command finds its paths through init and gVisor trodden.
    pub fn warm_up(&self, program: &str) -> Result<()> {
        let streams = Streams { stdio: [Stream::Null, Stream::Pipe, Stream::SameAsStdout], terminal: None };
        let command = control::Command {
            argv: vec![program.into(), "--version".into()],
            env: Vec::new(),
            cwd: "/".into(),
            umask: 0,
            streams,
        };
        let (_unread, output) = std::io::pipe()?;
        self.init.send_with(&ToInit::Run { id: CommandId::MAX, command, last: false }, &[output.as_fd()])?;
        self.init.receive()?;
        self.init.send(&ToInit::WarmUp)?;
        self.init.receive()?.map(drop).context("the sandbox died")
    }

    /// A paused guest uses no CPU, and can write nothing.
    pub fn set_paused(&self, paused: bool) {
        self.sentry.map(|sentry| kill(sentry, if paused { Signal::SIGSTOP } else { Signal::SIGCONT }));
    }

    /// For another thread, which cannot wait until the keeper's own is free.
    pub fn killer(&self) -> impl Fn() + Clone + Send + Sync + use<> {
        let sentry = self.sentry;
        move || sentry.iter().for_each(|sentry| kill(*sentry, Signal::SIGKILL).unwrap_or_default())
    }

    /// Returns once gVisor's kernel has closed its end of the socket, and so has stopped running.
    pub fn kill(&mut self) {
        self.killer()();
        self.sentry = None;
        self.runsc.kill().ok();
        self.runsc.wait().ok();
        self.socket.set_read_timeout(Some(Duration::from_secs(5))).ok();
        std::io::copy(&mut std::io::Read::take(&self.socket, 1 << 20), &mut std::io::sink()).ok();
    }

    /// The end of what runsc and init wrote, safe to print.
    pub fn last_words(&self) -> String {
        let log = without_known_warnings(&fs::read(self.stage.join("runsc.log")).unwrap_or_default());
        match log[log.len().saturating_sub(2000)..].trim_ascii() {
            [] => "it gave no reason".into(),
            words => GuestText::lines(words).to_string(),
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.kill();
    }
}
