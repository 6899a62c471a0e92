//! Memory and processes.

use super::{assert_ended_by, reported};
use crate::support::{Finish, World, as_each_user};

/// Fills `megabytes`, a piece at a time, and holds them for a moment.
fn allocate(megabytes: u32) -> String {
    format!("perl -e '$n = 1 << 20; push @kept, \"x\" x $n for 1..{megabytes}; select undef, undef, undef, 0.3'")
}

#[test]
fn a_runaway_allocation_ends_the_run_and_names_the_flag() {
    as_each_user(|world| {
        let (done, report) = reported(world, &["--memory", "256m"], &allocate(120));
        assert_eq!(done.exits(0).stderr, "");
        let peak = report["resources"]["peak_memory_bytes"].as_u64().unwrap() >> 20;
        assert!((120..256).contains(&peak), "{peak}");
        assert_ended_by(world, "--memory", "256m", &[], &allocate(800));
    });
}

#[test]
fn memory_is_counted_across_processes_pipes_and_temporary_files() {
    let spread = format!("for n in 1 2 3 4 5 6 7 8; do {}' -e ';sleep 9' & done", allocate(60).trim_end_matches('\''));
    let pipes = "perl -e 'for (1..400) { pipe my $r, my $w or die; fcntl $w, 1031, 1 << 20 or die; \
        syswrite $w, \"x\" x (1 << 20); push @kept, $r, $w } sleep 9'";
    let files = "for folder in /tmp /var/tmp /run /dev /dev/shm; do head -c 42M /dev/zero > $folder/x; done";
    as_each_user(|world| {
        world.guest_with(&["--memory", "200m", "--disk", "8m"], "head -c 120M /dev/zero > /tmp/x").ok();
        for load in [&spread, pipes, files] {
            assert_ended_by(world, "--memory", "200m", &[], load);
        }
    });
}

#[test]
fn a_file_larger_than_memory_is_no_hit() {
    as_each_user(|world| {
        world.guest_with(&["--memory", "128m"], "head -c 300M /dev/zero > big; cksum big; rm big").ok();
    });
}

#[test]
fn tools_inside_see_the_memory_and_cpus_that_they_have() {
    as_each_user(|world| {
        let seen = world
            .guest_with(&["--memory", "300m", "--cpus", "1"], "nproc; awk '/MemTotal/ { print $2 }' /proc/meminfo");
        assert_eq!(seen.ok(), format!("1\n{}\n", 300 * 1024));
        assert_eq!(world.guest("nproc").ok(), world.host("nproc").ok());
    });
}

#[test]
fn a_fork_bomb_ends_the_run_and_names_the_flag() {
    let fork = |count| {
        // Each child lives until the last one has been made.
        let child = "$pid = fork; next if $pid || !defined $pid; close W; <R>; exit";
        format!("perl -e 'pipe R, W; for (1..{count}) {{ {child} }} sleep 1; close W; 1 while wait > 0'")
    };
    as_each_user(|world| {
        assert_eq!(world.guest_with(&["--pids", "40"], &fork(35)).exits(0).stderr, "");
        assert_ended_by(world, "--pids", "40", &[], &fork(150));
    });
}

#[test]
fn the_process_limit_is_exact_counts_those_alive_and_cannot_be_raised_from_inside() {
    let world = World::new();
    world.guest_with(&["--pids", "2"], "for n in $(seq 30); do /bin/true; done").ok();
    world.guest_with(&["--pids", "2"], "sleep 5 & /bin/true; :").fails().says("--pids");
    world.guest_with(&["--pids", "50"], "bash -c 'ulimit -u 40'").ok();
    world.guest_with(&["--pids", "50"], "bash -c 'ulimit -u 5000'").exits(1);
}

#[test]
fn policy_and_the_log_say_how_limits_are_held() {
    as_each_user(|world| {
        let expected = world.sandbox(["policy", "--json"]).done().json()["enforcement"].clone();
        assert!(expected.is_string());
        assert_eq!(reported(world, &[], "true").1["enforcement"], expected);
        assert!(world.sandbox(["policy"]).done().ok().contains("processes are exact"));
    });
}
