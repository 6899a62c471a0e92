//! What limits and the audit trail add to a `make -j` build, and to any other job.
//!
//! `cargo bench --bench oversight`. It needs runsc on `PATH`, make and cc. `BENCH_CHECKOUT` names a project whose
//! `npm test` is measured too. `SANDBOX_BINARY` names another build to measure, and `BENCH_ROUNDS` the rounds.
//!
//! The product has no switch for either, so the baseline gets a runsc that drops the trace flag and leaves the
//! cgroup. The watchdog runs in both. Its cost is bounded by the CPU time of the whole supervisor, which is shown too.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

const SOURCES: &str = r#"for n in $(seq 60); do echo "int f$n(int x) { return x * $n; }" > f$n.c; done
    echo "all: $(ls *.c | sed 's/c$/o/' | xargs)" > Makefile"#;

const BARE_RUNSC: &str = r#"#!/bin/sh
while IFS=: read -r _ controller path; do
    case $path in */sandbox-run-*)
        folder=/sys/fs/cgroup/$controller${path%/*}
        [ -d "$folder/supervisor" ] && folder=$folder/supervisor
        echo 0 > "$folder/cgroup.procs" || exit
    esac
done < /proc/self/cgroup
for argument; do
    shift
    case $previous$argument in --pod-init-config*) ;; *) set -- "$@" "$argument" ;; esac
    [ "$argument" = --pod-init-config ] && previous=$argument || previous=
done
"#;

/// A long-lived sandbox, so that booting is no part of the time.
struct Sandbox<'a> {
    name: &'a str,
    work: &'a Path,
    checkout: &'a Path,
}

impl Sandbox<'_> {
    fn state(&self) -> PathBuf {
        self.work.join(self.name)
    }

    fn call(&self, args: &[&str]) -> f64 {
        let mut command = Command::new(std::env::var("SANDBOX_BINARY").unwrap_or(env!("CARGO_BIN_EXE_sandbox").into()));
        let path = format!("{}/bin:{}", self.state().display(), std::env::var("PATH").unwrap());
        command.args(args).current_dir(self.checkout).env("PATH", path).stdin(Stdio::null());
        command.env("XDG_STATE_HOME", self.state()).env("XDG_DATA_HOME", self.state());
        let start = Instant::now();
        let output = command.output().unwrap();
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        start.elapsed().as_secs_f64()
    }

    /// The CPU time of its supervisor, found by the variable that only that has.
    fn supervisor_seconds(&self) -> f64 {
        let mark = format!("XDG_STATE_HOME={}\0", self.state().display());
        let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let ours = processes
            .filter(|process| fs::read_to_string(process.join("environ")).is_ok_and(|env| env.contains(&mark)));
        let ticks = ours.flat_map(|process| fs::read_to_string(process.join("stat")));
        ticks.map(|stat| stat.split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum::<f64>()).sum::<f64>() / 100.0
    }
}

fn compare(work: &Path, checkout: &Path, job: &[&str]) {
    let rounds = std::env::var("BENCH_ROUNDS").map_or(11, |rounds| rounds.parse().unwrap());
    let [watched, bare] = ["watched", "bare"].map(|name| Sandbox { name, work, checkout });
    let time = |sandbox: &Sandbox| sandbox.call(&[&["exec", "bench", "--"], job].concat());
    for sandbox in [&watched, &bare] {
        sandbox.call(&["start", "bench", "--write", "discard"]);
        time(sandbox);
    }
    let cpu_before = watched.supervisor_seconds();
    // Each goes first in turn, so that drift favours neither.
    let pair = |round| {
        let early = (round % 2 == 1).then(|| time(&bare));
        (time(&watched), early.unwrap_or_else(|| time(&bare)))
    };
    let pairs: Vec<(f64, f64)> = (0..rounds).map(pair).collect();
    let total: f64 = pairs.iter().map(|(watched, _)| watched).sum();
    let share = (watched.supervisor_seconds() - cpu_before) / total * 100.0;
    let mut ratios: Vec<f64> = pairs.iter().map(|(watched, bare)| watched / bare).collect();
    ratios.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| ratios[rounds * quarter / 4]);
    let (job, each) = (job.join(" "), total / rounds as f64);
    println!(
        "{job}: {each:.2} s, {median:.3}x (quartiles {low:.3} to {high:.3}); the supervisor used {share:.1}% of a CPU"
    );
    [watched, bare].iter().for_each(|sandbox| _ = sandbox.call(&["stop", "bench"]));
}

fn main() {
    let work = tempfile::tempdir_in("/var/tmp").unwrap();
    let (project, runsc) = (work.path().join("project"), work.path().join("bare/bin/runsc"));
    [&project, runsc.parent().unwrap()].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    let real = which::which("runsc").expect("runsc must be on PATH");
    fs::write(&runsc, format!("{BARE_RUNSC}exec {} \"$@\"\n", shlex::try_quote(real.to_str().unwrap()).unwrap()))
        .unwrap();
    fs::set_permissions(&runsc, fs::Permissions::from_mode(0o755)).unwrap();
    assert!(Command::new("sh").args(["-ec", SOURCES]).current_dir(&project).status().unwrap().success());

    compare(work.path(), &project, &["make", "-sB", "-j2"]);
    if let Some(checkout) = std::env::var_os("BENCH_CHECKOUT") {
        compare(work.path(), checkout.as_ref(), &["npm", "test"]);
    }
}
