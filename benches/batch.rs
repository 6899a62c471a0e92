//! `sandbox batch` against the same runs under `xargs -P`, its memory as the list grows, and a kill halfway.
//!
//! `cargo bench --bench batch [-- PART...]`, where a part is `race`, `memory` or `kill`. `SANDBOX_BINARY`
//! names another build to measure.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const RACED: usize = 20;
const ROUNDS: usize = 5;
const KILLED: usize = 200;
const TASK: &str = "cp id copy";

struct Bench {
    work: PathBuf,
    binary: String,
    jobs: usize,
}

impl Bench {
    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.work).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("HOME", self.work.join("home")).env("SANDBOX", &self.binary).env("TASK", TASK);
        command.env("JOBS", self.jobs.to_string());
        command
    }

    fn output(&self, script: &str) -> String {
        let output = self.shell(script).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn seconds(&self, script: &str) -> f64 {
        let start = Instant::now();
        self.output(script);
        start.elapsed().as_secs_f64()
    }

    /// Writes `list`, with repositories that each hold their own number.
    fn list(&self, length: usize) {
        let make =
            "git init -q -b main --template= repos/$n; cd repos/$n; echo $n > id; git add id; git commit -qm first";
        self.output(&format!("for n in $(seq {length}); do test -d repos/$n || ({make}); echo repos/$n; done > list"));
    }

    /// Checks that each listed repository has `branch`, one commit ahead and with the task's change alone.
    fn check(&self, branch: &str) {
        let check = format!(
            "test \"$(git diff --name-only {branch}~ {branch}) $(git show {branch}:copy) $(git rev-parse {branch}~)\" = \"copy $(cat id) $(git rev-parse main)\""
        );
        self.output(&format!("while read -r repo; do (cd $repo; {check}; test ! -e copy); done < list"));
    }

    fn race(&self) {
        self.list(RACED);
        let xargs =
            |round| format!("xargs -P $JOBS -I@ \"$SANDBOX\" run --repo @ --branch x{round} -- sh -c \"$TASK\" < list");
        let round = |round| {
            let times = (self.seconds(&batch(&format!("b{round}"))), self.seconds(&xargs(round)));
            self.check(&format!("b{round}"));
            self.output(&format!("while read -r repo; do git -C $repo branch -D b{round} x{round}; done < list"));
            times
        };
        let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
        let [ours, theirs] = [ours, theirs].map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2]
        });
        println!(
            "{RACED} repositories, {} at once: {ours:.2} s, xargs {theirs:.2} s: {:.2}x",
            self.jobs,
            ours / theirs
        );
        println!("a task holds its slot for {:.0} ms", ours * 1000.0 * self.jobs as f64 / RACED as f64);
    }

    fn memory(&self) {
        for length in [100, 1_000] {
            self.list(length);
            let (start, mut peak) = (Instant::now(), 0);
            let mut running = self.shell(&batch(&format!("m{length}"))).stdout(Stdio::null()).spawn().unwrap();
            while running.try_wait().unwrap().is_none() {
                let status = fs::read_to_string(format!("/proc/{}/status", running.id())).unwrap_or_default();
                let kib = status
                    .lines()
                    .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
                peak = peak.max(kib.unwrap_or(0));
                thread::sleep(Duration::from_millis(50));
            }
            assert!(running.wait().unwrap().success());
            println!(
                "{length} repositories: {:.0} s, and the batch peaks at {:.1} MiB",
                start.elapsed().as_secs_f64(),
                f64::from(peak) / 1024.0
            );
        }
    }

    fn kill(&self) {
        self.list(KILLED);
        let made =
            || (1..=KILLED).filter(|n| self.work.join(format!("repos/{n}/.git/refs/heads/killed")).exists()).count();
        let mut running = self.shell(&batch("killed")).spawn().unwrap();
        while made() < KILLED / 2 {
            assert!(running.try_wait().unwrap().is_none(), "the batch ended early");
            thread::sleep(Duration::from_millis(100));
        }
        running.kill().and_then(|()| running.wait()).unwrap();
        let (before, seconds) = (made(), self.seconds(&batch("killed")));
        self.check("killed");
        println!(
            "killed at {before} of {KILLED} branches; the rerun took {seconds:.0} s, and all {} are correct",
            made()
        );
    }
}

fn batch(branch: &str) -> String {
    format!("exec \"$SANDBOX\" batch -q --repos list --jobs $JOBS --branch {branch} -- sh -c \"$TASK\"")
}

fn main() {
    let bench = Bench {
        work: tempfile::tempdir_in("/var/tmp").unwrap().keep(),
        binary: env::var("SANDBOX_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_sandbox").into()),
        jobs: thread::available_parallelism().unwrap().get(),
    };
    bench.output("mkdir home; printf '[user]\\nname = Bench\\nemail = bench@example.test\\n' > home/.gitconfig");
    bench.output("\"$SANDBOX\" setup --from apt");
    let named: Vec<_> = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let parts = [("race", Bench::race as fn(&Bench)), ("kill", Bench::kill), ("memory", Bench::memory)];
    for (_, part) in parts.iter().filter(|(name, _)| named.is_empty() || named.iter().any(|given| given == name)) {
        part(&bench);
    }
    sandbox::state::remove_tree(&bench.work).unwrap();
}
