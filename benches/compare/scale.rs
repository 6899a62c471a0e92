//! What a large checkout or draft adds to a run, and what an idle spare costs.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use crate::contenders::{Bench, Contender};
use crate::workloads::{COMMIT, files};
use crate::{PAUSE, median, milliseconds, timed};

const IDLE: Duration = Duration::from_secs(10);

pub fn report(bench: &Bench) {
    let shell = |script: &str| ["sh", "-c", script].map(String::from);
    let typical = |contender, folder: &Path, script: &str, pause| {
        let round = |_| {
            sleep(pause);
            timed(&mut bench.command(contender, folder, &shell(script))).unwrap()
        };
        milliseconds(median((0..5).map(round).collect()))
    };
    println!(
        "\n| A run that writes one file, in milliseconds | sandbox | sandbox --cold | bare `git status` |\n|---|--:|--:|--:|"
    );
    let replace = format!("rm -r node_modules/*; {}", files("node_modules", 5000));
    for (name, make, in_draft) in [
        ("an empty checkout", String::new(), String::new()),
        ("100,000 installed files", files("node_modules", 100_000), String::new()),
        ("100,000 ignored files", files("out", 100_000), String::new()),
        ("5,000 ignored files, replaced in the draft", files("node_modules", 5000), replace),
        ("a draft of 50,000 files", String::new(), files("new", 50_000)),
        ("100,000 tracked files", files("files", 100_000), String::new()),
    ] {
        let folder = bench.project("scale", &format!("{make}\n{COMMIT}; sleep 1; git status > /dev/null; sync"));
        timed(&mut bench.command(Contender::Warm, &folder, &shell(&in_draft))).unwrap();
        let [warm, cold] =
            [Contender::Warm, Contender::Cold].map(|way| typical(way, &folder, "echo $$ >> one", 2 * PAUSE));
        println!("| {name} | {warm} | {cold} | {} |", typical(Contender::Bare, &folder, "git status", Duration::ZERO));
    }

    let folder = bench.project("scale", &format!("{}\n{COMMIT}", files("files", 500)));
    timed(bench.sandbox(&folder).args(["stop", "--spares"])).unwrap();
    timed(&mut bench.command(Contender::Warm, &folder, &shell("true"))).unwrap();
    sleep(4 * PAUSE);
    let (_, before) = spare_usage(bench);
    sleep(IDLE);
    let (kibibytes, after) = spare_usage(bench);
    let share = 100.0 * (after - before).div_duration_f64(IDLE);
    println!("\nAn idle spare: {} MiB (proportional set size) and {share:.2}% of a core", kibibytes / 1024);
}

/// Memory and CPU time of the keepers that this benchmark started, and of all beneath them.
fn spare_usage(bench: &Bench) -> (u64, Duration) {
    let read = |pid: &str, file: &str| {
        String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
    };
    let names = |folder: String| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name().display().to_string())
    };
    let mark = format!("XDG_STATE_HOME={}\0", bench.state_home().display());
    let mut pending: Vec<String> = names("/proc".into()).filter(|pid| read(pid, "environ").contains(&mark)).collect();
    let (mut seen, mut spaces, mut kibibytes, mut nanoseconds) = (HashSet::new(), HashSet::new(), 0, 0);
    let first_number =
        |text: &str| text.split_whitespace().next().and_then(|number| number.parse::<u64>().ok()).unwrap_or(0);
    while let Some(pid) = pending.pop() {
        if seen.insert(pid.clone()) {
            // Several of gVisor's processes share one address space, and each reports all of it.
            if spaces.insert(read(&pid, "smaps")) {
                kibibytes += read(&pid, "smaps_rollup").split_once("Pss:").map_or(0, |(_, rest)| first_number(rest));
            }
            for task in names(format!("/proc/{pid}/task")) {
                nanoseconds += first_number(&read(&pid, &format!("task/{task}/schedstat")));
                pending.extend(read(&pid, &format!("task/{task}/children")).split_whitespace().map(String::from));
            }
        }
    }
    (kibibytes, Duration::from_nanos(nanoseconds))
}
