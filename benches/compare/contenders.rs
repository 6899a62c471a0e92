//! The ways of running a command that are compared.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sandbox::runsc::Runsc;
use sandbox::state::{Dirs, remove_tree};

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Bare,
    Warm,
    Cold,
    Runsc,
    Codex,
    Srt,
}

impl Contender {
    pub const ALL: [Self; 6] = [Self::Bare, Self::Warm, Self::Cold, Self::Runsc, Self::Codex, Self::Srt];

    pub fn name(self) -> &'static str {
        ["bare", "sandbox", "sandbox --cold", "runsc do", "codex sandbox", "srt"][self as usize]
    }
}

pub struct Bench {
    work: tempfile::TempDir,
    binary: PathBuf,
    runsc: PathBuf,
    /// Kept between runs, since it is large.
    peers: PathBuf,
    codex: PathBuf,
}

const INSTALL_PEERS: &str = r#"test -d node_modules || npm install --prefix . @openai/codex @anthropic-ai/sandbox-runtime >&2
    mkdir -p codex-home
    echo '{"network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": [".", "/tmp"], "denyWrite": []}}' > srt.json
    find "$PWD/node_modules/@openai" -type f -name codex -size +1M"#;

impl Bench {
    pub fn set_up() -> Self {
        let binary = std::env::var_os("SANDBOX_BINARY").map_or(env!("CARGO_BIN_EXE_sandbox").into(), PathBuf::from);
        let runsc = Runsc::find(&Dirs::locate().unwrap(), None).unwrap().expect("run `sandbox setup` first").path;
        let peers = PathBuf::from("/var/tmp/sandbox-peers");
        std::fs::create_dir_all(&peers).unwrap();
        let codex = shell(&peers, INSTALL_PEERS).trim().into();
        Self {
            work: tempfile::Builder::new().prefix("sandbox-bench-").tempdir_in("/var/tmp").unwrap(),
            binary,
            runsc,
            peers,
            codex,
        }
    }

    /// A new folder, filled by the shell script `make`.
    pub fn project(&self, name: &str, make: &str) -> PathBuf {
        let folder = self.work.path().join(name.replace(' ', "_"));
        if folder.exists() {
            self.sandbox(&folder).arg("discard").output().unwrap();
            remove_tree(&folder).unwrap();
        }
        std::fs::create_dir(&folder).unwrap();
        shell(&folder, make);
        folder
    }

    pub fn sandbox(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.binary);
        command.current_dir(folder).env_remove("CI").env("XDG_STATE_HOME", self.state_home());
        command
    }

    pub fn state_home(&self) -> PathBuf {
        self.work.path().join("state")
    }

    pub fn command(&self, contender: Contender, folder: &Path, argv: &[String]) -> Command {
        let start = |program: &Path, args: &[&str]| {
            let mut command = if program == self.binary { self.sandbox(folder) } else { Command::new(program) };
            // cargo sets this for a benchmark, and every program would search its folders.
            command.current_dir(folder).env_remove("LD_LIBRARY_PATH").args(args);
            command
        };
        let mut command = match contender {
            Contender::Bare => return Self::with(start(argv[0].as_ref(), &[]), &argv[1..]),
            Contender::Warm => start(&self.binary, &["run", "--"]),
            Contender::Cold => start(&self.binary, &["run", "--cold", "--"]),
            Contender::Runsc => start(&self.runsc, &["--network=none", "do"]),
            Contender::Codex => start(&self.codex, &["sandbox", "-P", ":workspace", "--"]),
            Contender::Srt => start(&self.peers.join("node_modules/.bin/srt"), &["-s"]),
        };
        command.env("CODEX_HOME", self.peers.join("codex-home"));
        if contender == Contender::Srt {
            command
                .arg(self.peers.join("srt.json"))
                .arg("-c")
                .arg(shlex::try_join(argv.iter().map(|arg| &**arg)).unwrap());
            return command;
        }
        Self::with(command, argv)
    }

    fn with(mut command: Command, argv: &[String]) -> Command {
        command.args(argv);
        command
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.sandbox(self.work.path()).args(["stop", "--spares"]).status().unwrap();
        remove_tree(&self.state_home()).unwrap();
    }
}

pub fn shell(folder: &Path, script: &str) -> String {
    let output =
        Command::new("sh").args(["-ec", script]).current_dir(folder).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{script}");
    String::from_utf8(output.stdout).unwrap()
}
