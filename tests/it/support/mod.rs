//! A throwaway user with a home and a git checkout, and short ways to call the binary.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// An id with no account, which root can become without changing the system.
const ORDINARY: u32 = 54321;

/// Runs `test` as the current user and, where that is root, as an ordinary user too.
pub fn as_each_user(test: impl Fn(&World)) {
    test(&World::new());
    if is_root() {
        eprintln!("--- as an ordinary user");
        test(&World::ordinary());
    } else {
        assert!(std::env::var_os("CI").is_none(), "CI must run as root, to cover both kinds of user");
    }
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// A folder that every user can read, with the binary under test and a data folder that holds runsc.
static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = Path::new(env!("CARGO_BIN_EXE_sandbox"));
    let build = fs::metadata(built).unwrap();
    let owner = nix::unistd::geteuid();
    let base = PathBuf::from(format!(
        "/var/tmp/sandbox-tests-{owner}-{}",
        &sandbox::state::digest(built.as_os_str().as_encoded_bytes())[..8]
    ));
    fs::create_dir_all(base.join("bin")).unwrap();
    let lock = fs::File::create(base.join("lock")).unwrap();
    lock.lock().unwrap();
    let copy = base.join("bin/sandbox");
    if fs::metadata(&copy).map_or(true, |old| old.modified().unwrap() < build.modified().unwrap()) {
        fs::remove_file(&copy).ok();
        // A child of this process could inherit a descriptor open for writing, and make the copy unrunnable.
        Command::new("cp").arg(built).arg(&copy).done().ok();
    }
    if !base.join("ready").exists() {
        Command::new(&copy).args(["setup", "--from", "apt"]).env("XDG_DATA_HOME", base.join("data")).done().ok();
        Command::new("chmod").args(["-R", "a+rX"]).arg(&base).done().ok();
        fs::write(base.join("ready"), "").unwrap();
    }
    // A newer runsc on `PATH` wins over the one that was set up.
    let other = base.join("bin/runsc");
    fs::remove_file(&other).ok();
    if let Some(runsc) = std::env::var_os("TEST_RUNSC") {
        std::os::unix::fs::symlink(runsc, other).unwrap();
    }
    base
});

pub fn binary() -> PathBuf {
    INSTALLED.join("bin/sandbox")
}

pub struct World {
    /// Holds the home folder, and is the place for files outside it.
    pub base: PathBuf,
    pub home: PathBuf,
    /// A git checkout with one commit: `README.md`, `src/lib.txt`, and a `.gitignore` for `build/` and `node_modules/`.
    pub checkout: PathBuf,
    pub uid: u32,
}

impl Default for World {
    fn default() -> Self {
        Self::new()
    }
}

impl World {
    /// For the user who runs the tests.
    pub fn new() -> Self {
        Self::of(nix::unistd::geteuid().as_raw())
    }

    /// For a user who is not root.
    pub fn ordinary() -> Self {
        if is_root() { Self::of(ORDINARY) } else { Self::new() }
    }

    fn of(uid: u32) -> Self {
        let base = tempfile::Builder::new().prefix("sandbox-test-").tempdir_in("/var/tmp").unwrap().keep();
        fs::set_permissions(&base, fs::Permissions::from_mode(0o755)).unwrap();
        let world = Self { home: base.join("home"), checkout: base.join("home/project"), base, uid };
        world.write(world.home.join(".gitconfig"), "[user]\nname = Test User\nemail = test@example.test\n");
        world.write("README.md", "hello\n");
        world.write("src/lib.txt", "one\ntwo\nthree\n");
        world.write(".gitignore", "build/\nnode_modules/\n");
        let mut install = world.command("sh");
        install.args(["-ec", "mkdir -p ~/.local/share/sandbox; ln -s \"$0\"/* ~/.local/share/sandbox"]);
        install.arg(INSTALLED.join("data/sandbox")).done().ok();
        world.host("git init -q -b main; git add .; git commit -q -m first").ok();
        world
    }

    /// Any program as this user, in the checkout, with a clean environment and `sandbox` on `PATH`.
    /// `CI` is set, so no spare is left behind; a test of spares removes it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.checkout).stdin(Stdio::null());
        command.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", INSTALLED.join("bin").display()));
        command.env("HOME", &self.home).env("LANG", "C.UTF-8").env("CI", "true");
        if self.uid == ORDINARY {
            command.uid(ORDINARY).gid(ORDINARY);
        }
        command
    }

    pub fn sandbox<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.command(binary());
        command.args(args);
        command
    }

    /// A shell script in the sandbox, which stops at the first command that fails.
    pub fn guest(&self, script: &str) -> Done {
        self.guest_with(&[], script)
    }

    pub fn guest_with(&self, flags: &[&str], script: &str) -> Done {
        self.sandbox(["run"]).args(flags).args(["--", "sh", "-ec", script]).done()
    }

    /// The same on the host.
    pub fn host(&self, script: &str) -> Done {
        self.command("sh").args(["-ec", script]).done()
    }

    /// Writes a file as this user. A relative path is in the checkout.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.checkout.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        for made in path.ancestors().take_while(|above| above.starts_with(&self.base)) {
            if fs::symlink_metadata(made).unwrap().uid() != self.uid {
                lchown(made, Some(self.uid), Some(self.uid)).unwrap();
            }
        }
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.checkout.join(path)).unwrap()
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.checkout.join(path).symlink_metadata().is_ok()
    }

    pub fn dirs(&self) -> sandbox::state::Dirs {
        let [config, data, cache] =
            [".config", ".local/share", ".cache"].map(|base| self.home.join(base).join("sandbox"));
        sandbox::state::Dirs { home: self.home.clone(), config, state: self.state(), data, cache, job: None }
    }

    pub fn state(&self) -> PathBuf {
        self.home.join(".local/state/sandbox")
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // A sandbox's keeper may still be tidying up after its caller has returned.
        let deadline = Instant::now() + Duration::from_secs(5);
        while sandbox::state::remove_tree(&self.base).is_err() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// A finished command.
#[derive(Debug)]
pub struct Done {
    /// -1 if a signal killed it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Done {
    /// Asserts success, and gives stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        assert_ne!(self.code, 0, "{self:#?}");
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).unwrap()
    }
}

pub trait Finish {
    fn done(&mut self) -> Done;
}

impl Finish for Command {
    fn done(&mut self) -> Done {
        let output = self.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Done { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

/// Waits for something that must happen. The bound only keeps a broken build from hanging.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(40);
    while !happened() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A command that is still running, with its stdin and stdout in hand. Dropping it kills it.
pub struct Live {
    pub child: std::process::Child,
    lines: std::sync::mpsc::Receiver<String>,
}

impl Live {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, (sender, lines)) = (child.stdout.take().unwrap(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    /// A shell in a sandbox, which has started by the time this returns.
    pub fn shell(world: &World, flags: &[&str]) -> Self {
        let mut shell = Self::start(world.sandbox(["run"]).args(flags).args(["--", "sh"]));
        shell.ask("true");
        shell
    }

    #[track_caller]
    pub fn line(&self) -> String {
        self.lines.recv_timeout(Duration::from_mins(1)).expect("no line of output")
    }

    /// Has the shell run `script`, and gives what that printed on both streams, without the last newline.
    #[track_caller]
    pub fn ask(&mut self, script: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{{ {script}\n}} </dev/null 2>&1; echo; echo @end").unwrap();
        std::iter::repeat_with(|| self.line())
            .take_while(|line| line != "@end")
            .collect::<Vec<_>>()
            .join("\n")
            .trim_end()
            .into()
    }

    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Closes stdin, and waits for the exit status.
    pub fn end(mut self) -> i32 {
        self.child.wait().unwrap().code().unwrap_or(-1)
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
