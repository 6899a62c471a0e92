//! `status` and `diff` against git's, for the same 1,000 changed files in a repository of 100,000.
//!
//! `cargo bench --bench review`. It needs runsc. `SANDBOX_BINARY` names another build to measure.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const ROUNDS: usize = 15;

const MAKE: &str = r#"git init -q draft; cd draft; echo build/ > .gitignore
    for d in $(seq 1000); do mkdir -p $((d % 30))/$d; done
    awk 'BEGIN { for (d = 1; d <= 1000; d++) for (f = 1; f <= 100; f++) {
        name = d % 30 "/" d "/" f; for (n = 0; n < 40; n++) print "line", n, "of file", f > name; close(name) } }'
    git add .; git -c user.name=Bench -c user.email=bench@example.test -c gc.auto=0 commit -qm first
    cp -a . ../bare
    change='for f in */*/7; do echo changed >> $f; done'
    "$0" run --cold -- sh -c "$change"
    cd ../bare; sh -c "$change"; sleep 1; git status > /dev/null"#;

fn timed(command: &mut Command) -> Duration {
    let start = Instant::now();
    assert!(command.stdout(Stdio::null()).status().unwrap().success(), "{command:?}");
    start.elapsed()
}

fn main() {
    let binary = std::env::var("SANDBOX_BINARY").unwrap_or(env!("CARGO_BIN_EXE_sandbox").into());
    let work = tempfile::tempdir_in("/var/tmp").unwrap();
    let command = |program: &str, folder: &str| {
        let mut command = Command::new(program);
        command.current_dir(work.path().join(folder)).env("XDG_STATE_HOME", work.path().join("state"));
        command
    };
    timed(command("sh", "").args(["-ec", MAKE, &binary]));
    for verb in ["status", "diff"] {
        let round = |_| (timed(command(&binary, "draft").arg(verb)), timed(command("git", "bare").arg(verb)));
        let (ours, gits): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
        let [ours, gits] = [ours, gits].map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
        println!("{verb}: {ours:.1?} against git's {gits:.1?}, {:.2}x", ours.div_duration_f64(gits));
    }
}
