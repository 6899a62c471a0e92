//! `--write apply` and `--write discard`.

use super::Gate;
use crate::support::World;

#[test]
fn write_apply_lets_out_only_that_runs_own_harmless_changes_and_only_on_success() {
    let world = World::new();
    world.guest("echo earlier > src/earlier").ok();
    world.guest_with(&["--write", "apply"], "echo x > failed; exit 3").exits(3);
    let script = "mkdir -p new/deep build; seq 1100 | (cd new/deep; xargs touch); chmod 700 src; rm README.md; touch build/o .envrc";
    world.guest_with(&["--write", "apply"], script).says("held back .envrc");
    assert_eq!(
        world.host("ls -A . src; ls new/deep | wc -l").ok(),
        ".:\n.git\n.gitignore\nnew\nsrc\n\nsrc:\nlib.txt\n1100\n"
    );
    let left: Vec<String> =
        world.status().lines().map(|line| line.split(' ').filter(|word| !word.is_empty()).take(2).collect()).collect();
    assert_eq!(left, ["A!.envrc", "Afailed", "Asrc/earlier", "!!1"]);
}

#[test]
fn write_discard_sees_the_draft_and_leaves_it_as_it_was() {
    let world = World::new();
    world.guest("echo a > a").ok();
    assert_eq!(
        world.guest_with(&["--write", "discard"], "cat a; rm a; echo b > b; git commit -q --allow-empty -m x").ok(),
        "a\n"
    );
    assert_eq!(world.status(), "A  a\n");
}

#[test]
fn the_hosts_branch_takes_commits_only_once_their_files_are_in_the_checkout() {
    let world = World::new();
    let log_after = |script| {
        world.guest_with(&["--write", "apply"], script).ok();
        world.host("git log --format=%s; git status --short").ok()
    };
    assert_eq!(log_after("echo a > a; git add a; git commit -qm applied"), "applied\nfirst\n");
    world.guest("echo x >> README.md; git commit -qam held").ok();
    assert_eq!(log_after("true"), "applied\nfirst\n");
    world.verb("discard README.md").exits(0).says("a commit on main still has");
    assert_eq!(log_after("true"), "applied\nfirst\n");
    world.verb("discard").exits(0).says("discarded 1 commit on main");
}

#[test]
fn a_stash_of_the_users_edits_is_listed_can_come_out_and_outlives_discard() {
    let world = World::new();
    world.write("README.md", "mine\n");
    world.guest_with(&["--write", "direct"], "git stash -q; echo x > README.md; git stash -q").ok();
    assert!(world.status().contains("on stash@{1}:"));
    world.verb("apply --branch kept --from stash").ok();
    assert_eq!(world.host("git show kept:README.md").ok(), "x\n");
    let said = world.verb("discard").exits(0).stderr;
    world.host(said.rsplit_once(": ").unwrap().1).ok();
    assert_eq!(world.read("README.md"), "mine\n");
}
