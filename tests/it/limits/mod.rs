//! Limits. Every load here is bounded, and ends by itself even if the limit fails.

mod crashes;
mod disk;
mod memory;
mod time;

use serde_json::Value;

use crate::support::{Done, World};

/// Runs a script in the sandbox, and gives the report too.
pub fn reported(world: &World, flags: &[&str], script: &str) -> (Done, Value) {
    let file = world.home.join("report.json");
    let done = world.guest_with(&[flags, &["--report", file.to_str().unwrap()]].concat(), script);
    let report = std::fs::read(&file).unwrap_or_else(|error| panic!("no report: {error}: {done:#?}"));
    std::fs::remove_file(file).unwrap();
    (done, serde_json::from_slice(&report).unwrap())
}

/// Asserts that `load` is ended by the limit that `flag` sets, that this is said, and that earlier work is kept.
#[track_caller]
fn assert_ended_by(world: &World, flag: &str, value: &str, more: &[&str], load: &str) -> Value {
    let mark = sandbox::state::random_hex(4).unwrap();
    let script = format!("echo {mark} > before\n{load}\nsleep 20; echo survived");
    let (done, report) = reported(world, &[&[flag, value], more].concat(), &script);
    assert!(!done.fails().says(flag).stdout.contains("survived"), "{load}");
    assert_eq!((&report["ended"], &report["limits_hit"][0]["limit"]), (&"limit".into(), &flag[2..].into()), "{load}");
    assert_eq!(world.guest("cat before").ok().trim(), mark);
    report
}
