//! SIGKILL before each system call that changes anything, delivered by strace.

use super::Gate;
use crate::support::{Finish, World};

const FIXTURE: &str = "mkdir folder again; echo f | tee file folder/a again/old";

const CHANGES: &str = "rm -r file folder again; mkdir file again; ln -s src folder; echo new > again/new
chmod 700 src; echo four >> src/lib.txt";

/// Those with `?` exist only on some machines.
const CALLS: &str = "?rename ?renameat renameat2 ?unlink unlinkat mkdirat mknodat linkat symlinkat ?chmod fchmodat fsetxattr fremovexattr";

/// Kills `sandbox VERB` at each step in turn, calling `check` after each kill and each complete run.
fn kill_at_each_step(world: &World, verb: &str, mut check: impl FnMut(&str)) -> usize {
    let mut kills = 0;
    for call in CALLS.split(' ') {
        for nth in 1.. {
            let mut strace = world.command("strace");
            strace.args([
                "-qqo",
                "/dev/null",
                "-e",
                &format!("trace={call}"),
                "-e",
                &format!("inject={call}:signal=KILL:when={nth}"),
            ]);
            let done = strace.arg("sandbox").args(verb.split(' ')).done();
            check(&format!("{call} {nth}"));
            if done.code != -1 {
                done.ok();
                break;
            }
            kills += 1;
        }
    }
    kills
}

#[test]
fn a_kill_at_any_step_of_merging_or_reconciling_loses_nothing() {
    let world = World::new();
    world.host(FIXTURE).ok();
    world.host("mkdir -p lost/sub build; touch lost/sub/a build/o").ok();
    world.guest("echo guest > README.md; rm -r lost; echo guest > build/o; mkdir made; echo a > made/a").ok();
    // A copy of the state taken while a run lives is what a kill of that run leaves behind.
    let run = world.running(&format!("{CHANGES}; rm -r made; echo file > made"));
    world.host("cp -a ~/.local/state/sandbox/drafts ~/saved").ok();
    assert_eq!(run.end(), 0);
    world.host("echo mine > README.md; touch lost/sub/mine build/mine; touch -d 2001-01-01 README.md").ok();
    let look = "sandbox status | uniq; sandbox diff --ignored; sandbox diff --conflicts README.md | tail -n 2";
    let expected = world.host(look).ok();
    assert!(
        expected.contains("U  README.md") && expected.contains("+four") && expected.ends_with("-hello\n+guest\n"),
        "{expected}"
    );
    let restore = "cd ~/.local/state/sandbox; chmod -R u+rwX drafts; rm -rf drafts; cp -a ~/saved drafts";
    crate::support::eventually("the run has tidied up", || {
        world.host("rmdir ~/.local/state/sandbox/drafts/*/layers").code == 0
    });
    world.host(restore).ok();
    let kills = kill_at_each_step(&world, "status", |step| {
        assert_eq!(world.host(&format!("{look}; {restore}")).ok(), expected, "{step}");
    });
    assert!(kills > 20, "{kills}");
}

#[test]
fn a_kill_at_any_step_of_apply_or_undo_leaves_the_checkout_whole_and_loses_nothing() {
    for verb in ["apply", "undo"] {
        let world = World::new();
        world.host(FIXTURE).ok();
        world.guest(CHANGES).ok();
        let state = || world.host(&format!("sandbox status; {}", super::LISTING)).ok();
        let before = state();
        world.verb("apply").ok();
        let after = state();
        let (start, end, back) = if verb == "apply" { (&before, &after, "undo") } else { (&after, &before, "apply") };
        if verb == "apply" {
            world.verb(back).ok();
        }
        let kills = kill_at_each_step(&world, verb, |step| {
            let found = state();
            if found == *end {
                world.verb(back).ok();
            } else {
                assert_eq!(found, *start, "{verb} at {step}");
            }
        });
        assert!(kills > 20, "{kills}");
    }
}
