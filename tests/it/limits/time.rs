//! Time and CPU.

use super::reported;
use crate::support::as_each_user;

#[test]
fn a_timeout_sends_term_and_exits_124_with_the_work_kept() {
    as_each_user(|world| {
        world.guest_with(&["--timeout", "1m"], "sleep 0.1").ok();
        let script = "trap 'echo tidied > term; exit 0' TERM; sleep 30 & wait; echo survived";
        let (done, report) = reported(world, &["--timeout", "4s"], script);
        assert_eq!(done.exits(124).says("--timeout").stdout, "");
        assert_eq!((&report["exit_code"], &report["ended"]), (&124.into(), &"timeout".into()));
        assert_eq!(world.guest("cat term").ok(), "tidied\n");
    });
}

#[test]
fn a_command_that_ignores_term_is_killed() {
    as_each_user(|world| {
        let done = world.guest_with(&["--timeout", "2s"], "trap '' TERM; sleep 40; echo survived");
        assert_eq!(done.exits(124).stdout, "");
    });
}

#[test]
fn a_guest_uses_no_more_cpus_than_it_was_given_whatever_it_asks_for() {
    as_each_user(|world| {
        let script = "taskset -p ffff $$ > /dev/null || true; for n in 1 2 3; do timeout 2 sh -c 'while :; do :; done' & done; wait";
        let (done, report) = reported(world, &["--cpus", "1"], script);
        done.ok();
        // A busy machine can only lower this ratio.
        let cpus = report["resources"]["cpu_seconds"].as_f64().unwrap() / report["duration_seconds"].as_f64().unwrap();
        assert!(cpus > 0.0 && cpus < 1.1, "{report:#}");
    });
}
