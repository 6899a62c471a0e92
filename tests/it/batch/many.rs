//! `sandbox batch` on one machine.

use std::fs::{self, File};
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::signal::Signal;

use super::forge::{Forge, HOST};
use super::{Repositories, column};
use crate::support::{Finish, Live, World, eventually};

/// The names of the repositories that have the branch `work`.
fn branched(world: &World) -> Vec<String> {
    let repositories = fs::read_dir(world.home.join("repos")).unwrap().map(Result::unwrap);
    let found = repositories.filter(|entry| entry.path().join(".git/refs/heads/work").exists());
    found.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

#[test]
fn one_failure_stops_nothing_and_a_rerun_does_only_what_is_left() {
    let world = World::ordinary();
    world.repositories(&["edit", "same", "fail", "slow"]);
    world.write("list", format!("\u{feff}# ours\r\n{}\r\n../repos/edit/\r\nmissing\r\n", world.read("list")));
    let script = "case $(cat id) in edit) cp id copy;; same) getent hosts elsewhere.test || true;;
                  fail) printf '\\033]52;bad'; exit 7;; slow) sleep 600;; esac";
    let first = world.batch(&["--branch=work", "--timeout=10", "--jobs=3"], script).done().exits(1).says("[5/5]");
    let line = |name: &str| first.stdout.lines().find(|line| line.contains(&format!("{name}  "))).unwrap();
    for (name, status, words) in [
        ("edit", "changed", "1 file; work at "),
        ("same", "unchanged", "refused elsewhere.test"),
        ("fail", "failed", "exit 7; log: "),
        ("slow", "failed", "--timeout"),
        ("missing", "failed", "no repository at"),
    ] {
        assert!(line(name).starts_with(status) && line(name).contains(words), "{first:#?}");
    }
    assert!(first.stdout.contains("1 changed, 1 unchanged, 3 failed\nrefused elsewhere.test in 1 task"));
    assert!(world.read(line("fail").split("log: ").nth(1).unwrap()).contains("]52;bad"));
    assert_eq!((branched(&world), world.leftovers()), (vec!["edit".into()], 0));

    world.write("list", "../repos/edit\n../repos/same\n../repos/fail\n");
    let again = || world.batch(&["--branch=work", "--timeout=10", "--json"], script).done().exits(1).stdout;
    assert_eq!(column(&again(), "earlier"), "true true false");
    world.host("git -C ../repos/edit branch -D work; git -C ../repos/same commit --allow-empty -m next").ok();
    let third = again();
    assert_eq!(
        [column(&third, "earlier"), column(&third, "status")],
        ["false false false", "changed unchanged failed"]
    );
}

#[test]
fn a_kill_halfway_and_a_rerun_give_each_repository_one_correct_branch() {
    let world = World::new();
    let names: Vec<String> = (0..10).map(|number| format!("r{number}")).collect();
    world.repositories(&names.iter().map(String::as_str).collect::<Vec<_>>());
    // It never gives the same tree twice, as an agent would not.
    let batch = || world.batch(&["--branch=work", "--jobs=3", "--json", "-q"], "cp id copy; date +%N > time");
    let running = Live::start(&mut batch());
    eventually("some branches are made", || branched(&world).len() >= 4);
    drop(running);
    assert_eq!(column(&batch().done().ok(), "status"), ["changed"; 10].join(" "));
    let look =
        "for r in ../repos/*; do (cd $r; echo $(git show work:copy; git rev-list --count --all; git status -s)); done";
    assert_eq!(world.host(look).ok(), names.iter().map(|name| format!("{name} 2\n")).collect::<String>());
    assert_eq!(world.leftovers(), 0);
}

#[test]
fn ctrl_c_leaves_no_half_made_branch_and_no_clone() {
    let world = World::new();
    world.repositories(&["quick", "stuck", "waiting"]);
    let script = "touch half; trap 'exit 0' INT TERM; test $(cat id) = quick || { echo begun; sleep 600 & wait; }";
    let running = Live::start(&mut world.batch(&["--branch=work", "--jobs=1", "-q"], script));
    eventually("the second task runs", || world.host("grep -q begun ~/.local/state/sandbox/batches/*/*/log").code == 0);
    running.signal(Signal::SIGINT);
    assert_eq!([(); 4].map(|()| running.line())[3], "1 changed, 0 unchanged, 0 failed, 2 pending");
    assert_eq!(running.end(), 130);
    assert_eq!((branched(&world), world.leftovers()), (vec!["quick".into()], 0));
}

#[test]
fn a_rate_limit_is_waited_out_and_no_machine_opens_a_second_pull_request() {
    let world = World::new();
    world.repositories(&["a", "b"]);
    let forge = Forge::start(&world);
    Forge::log_in(&world);
    let batch = |machine: &str| {
        let mut batch = world.batch(&["--pr", "-m", "Stamp it", "--jobs=2", "--json"], "date +%N > time");
        batch.envs(forge.variables()).env("XDG_STATE_HOME", world.base.join(machine));
        batch
    };
    forge.is_limited.store(true, SeqCst);
    let waiting = Live::start(batch("one").stderr(File::create(world.base.join("said")).unwrap()));
    eventually("it waits", || world.read(world.base.join("said")).contains("rate limit"));
    eventually("both are pushed", || {
        world.host("ls ../repos/a/.git/refs/heads/sandbox/* ../repos/b/.git/refs/heads/sandbox/*").code == 0
    });
    drop(waiting);
    world.host("grep -r 'waiting 1m40s' ../../one/sandbox/batches").ok();
    assert_eq!(forge.server.request_lines().iter().filter(|line| line.contains("/pulls")).count(), 1);

    forge.is_limited.store(false, SeqCst);
    for machine in ["two", "three"] {
        let results = batch(machine).done().ok();
        assert_eq!(column(&results, "earlier"), "true true");
        assert_eq!(
            column(&results, "pull_request"),
            format!("http://{HOST}/owner/a/pulls/1 http://{HOST}/owner/b/pulls/1")
        );
    }
    let opened = forge.opened.lock().unwrap();
    assert!(
        opened.len() == 2 && opened.iter().all(|one| one["title"] == "Stamp it" && one["base"] == "main"),
        "{opened:?}"
    );
}

#[test]
fn a_local_repositorys_pull_request_goes_to_its_origin_and_a_merged_one_does_not_stand_for_new_work() {
    let world = World::new();
    world.repositories(&["a"]);
    let forge = Forge::start(&world);
    Forge::log_in(&world);
    world
        .host(&format!("git clone -q ../repos/a ../mine; git -C ../mine remote set-url origin http://{HOST}/owner/a"))
        .ok();
    world.write("list", "~/mine\n");
    world.batch(&["--pr", "--branch=work"], "cp id copy").envs(forge.variables()).done().ok();
    assert_eq!(world.host("git -C ../mine show work:copy; git -C ../repos/a show work:copy").ok(), "a\na\n");

    let count_after = |script: &str| {
        world.batch(&["--pr", "--branch=work"], script).envs(forge.variables()).done().ok();
        forge.opened.lock().unwrap().len()
    };
    let tip = world.host("git -C ../mine rev-parse work").ok();
    forge.opened.lock().unwrap()[0]["state"] = "closed".into();
    forge.opened.lock().unwrap()[0]["head"] = serde_json::json!({ "sha": tip.trim() });
    assert_eq!(count_after("cp id copy"), 1);
    world.host("for place in mine repos/a; do (cd ../$place; git merge -q work; git branch -d work); done").ok();
    assert_eq!(count_after("cp id later"), 2);
}

#[test]
fn shards_cover_the_list_once_and_without_a_branch_each_change_is_a_patch() {
    let world = World::new();
    world.repositories(&["a", "b", "c", "d"]);
    let patches = ["--shard=1/2", "--shard=2/2"]
        .map(|shard| column(&world.batch(&[shard, "--json"], "cp id copy").done().ok(), "patch"));
    assert_eq!(world.host(&format!("cat {} | grep '^+.$' | sort", patches.join(" "))).ok(), "+a\n+b\n+c\n+d\n");
}

#[test]
fn tasks_that_run_at_once_divide_the_memory_of_one() {
    let world = World::new();
    world.repositories(&["a", "b"]);
    let kib = |flags: &[&str]| -> u64 {
        let results = world.batch(&[flags, &["--json"]].concat(), "awk '/MemTotal/ { print $2 }' /proc/meminfo").done();
        world.read(column(&results.ok(), "log").split(' ').next().unwrap()).trim().parse().unwrap()
    };
    let whole = sandbox::limits::defaults(&world.dirs()).memory >> 10;
    assert!(kib(&["--jobs=2"]) <= (whole / 2).max(1 << 20));
    assert_eq!(kib(&["--jobs=2", &format!("--memory={whole}k")]), whole);
}

#[test]
fn tasks_share_nothing_writable_and_a_log_cannot_fill_the_disk() {
    let world = World::new();
    world.repositories(&["a", "b"]);
    world.write("../tools/note", "shared\n");
    world.batch(&["--mount=../tools:rw"], "true").done().exits(125).says("share nothing writable");
    let script = "test ! -e /tmp/mark -a ! -e ~/.cache/mark; mkdir -p ~/.cache; touch /tmp/mark ~/.cache/mark
                  head -c 20000000 /dev/zero; cat ~/tools/note";
    let results = world.batch(&["--mount=../tools", "--jobs=1", "--json"], script).done().ok();
    for log in column(&results, "log").split(' ').map(|path| world.read(path)) {
        assert!(log.len() < 9 << 20 && log.contains("bytes left out") && log.ends_with("shared\n"));
    }
}
