//! Finding, checking and removing trails.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::log;
use crate::support::{Finish, World};

fn list(world: &World, more: &[&str]) -> Vec<Value> {
    world.sandbox(["log", "--list", "--json"]).args(more).done().json().as_array().unwrap().clone()
}

#[test]
fn runs_are_listed_in_order_and_found_by_part_of_their_name() {
    let world = World::new();
    assert_eq!(list(&world, &[]).len(), 0);
    world.sandbox(["log"]).done().exits(125).says("nothing has run here");
    world.guest("/bin/echo first").ok();
    world.guest("exit 2").exits(2);
    world.write("../other/x", "");
    world.sandbox(["-C", "../other", "run", "--", "true"]).done().ok();

    let runs = list(&world, &[]);
    assert_eq!(runs.iter().map(|run| &run["exit_code"]).collect::<Vec<_>>(), [0, 2]);
    assert_eq!((&runs[0]["command"], list(&world, &["--all"]).len()), (&json!(["sh", "-ec", "/bin/echo first"]), 3));
    let first = runs[0]["run"].as_str().unwrap();
    for name in [first, &first[first.len() - 7..], runs[0]["path"].as_str().unwrap()] {
        assert!(log(&world, &[name]).contains("/bin/echo first"));
    }
    assert!(log(&world, &[]).contains("exit 2"));
    world.sandbox(["log", "20"]).done().exits(125).says("any of 3 runs");
    world.sandbox(["log", "../x"]).done().exits(125).says("no run");
}

#[test]
fn any_change_to_a_trail_fails_verification() {
    let world = World::new();
    world.guest("/bin/echo guilty; /bin/true").ok();
    let path = list(&world, &[])[0]["path"].as_str().unwrap().to_owned();
    let whole = fs::read_to_string(&path).unwrap();
    assert!(log(&world, &["--verify"]).contains("is whole"));
    let lines: Vec<&str> = whole.split_inclusive('\n').collect();
    let last = lines.len() - 1;
    for (altered, finding) in [
        (whole.replacen("guilty", "honest", 1), "at line 2"),
        ([&lines[..3], &lines[4..]].concat().concat(), "at line 4"),
        ([&[lines[1], lines[0]], &lines[2..]].concat().concat(), "at line 1"),
        (whole.clone() + lines[last], "at line"),
        (whole[..whole.len() - 9].into(), "at line"),
        (lines[..last].concat(), "has no end"),
        (String::new(), "has no end"),
    ] {
        fs::write(&path, altered).unwrap();
        let done = world.sandbox(["log", "--verify"]).done().exits(1);
        assert!(done.stdout.contains(finding), "{finding}: {done:#?}");
        log(&world, &[]);
    }
    fs::write(&path, whole.replacen("\"version\":1", "\"version\":2", 1)).unwrap();
    world.sandbox(["log"]).done().exits(125).says("has version 2");
}

#[test]
fn a_trail_can_be_read_while_its_run_goes_on() {
    let world = World::new();
    let mut run = world.sandbox(["run", "--", "sh", "-c", "/bin/echo $((1+1)); read line; /bin/true $((2+2))"]);
    let mut run = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(run.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    crate::support::eventually("the program is on record", || log(&world, &[]).contains("/bin/echo 2"));
    assert_eq!(list(&world, &[])[0]["state"], "running");
    assert!(log(&world, &["--verify"]).contains("still running"));
    assert!(run.wait().unwrap().success());
    assert!(log(&world, &[]).contains("/bin/true 4"));
}

#[test]
fn gc_removes_old_trails_and_keeps_recent_ones() {
    let world = World::new();
    world.guest("exit 1").exits(1);
    world.host("touch -d '31 days ago' ~/.local/state/sandbox/logs/*/*").ok();
    world.guest("true").ok();
    assert_eq!(list(&world, &[]).len(), 2);
    world.sandbox(["gc"]).done().ok();
    assert_eq!(list(&world, &[]).iter().map(|run| &run["exit_code"]).collect::<Vec<_>>(), [0]);
}
