//! Every commit that a guest has made is listed, and can come out.

use super::Gate;
use crate::support::World;

#[test]
fn commits_in_a_worktree_of_the_guests_are_listed_and_come_out() {
    let world = World::new();
    world.guest("git worktree add -q --detach /tmp/x; cd /tmp/x; git commit -q --allow-empty -m apart").ok();
    assert!(world.status().contains("1 commit on worktrees/x/HEAD"));
    world.verb("apply --branch out --from worktrees/x/HEAD").ok();
    assert_eq!(world.host("git log --format=%s out").ok(), "apart\nfirst\n");
}

#[test]
fn commits_in_a_submodule_are_listed_and_come_out_with_the_commit_that_names_them() {
    let world = World::new();
    let add = "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib";
    world.host(&format!("{add}; git commit -qm library")).ok();
    let inner = "git switch -qc side; touch .envrc; git add .; git commit -qm side; git switch -q main
        touch new; git add new; git commit -qm inner";
    world.guest(&format!("cd lib; {inner}; cd ..; git commit -qam outer")).ok();
    assert!(world.status().contains("1 commit on lib:main"));
    world.verb("apply --branch out --accept").exits(0).says("the commits made in lib");
    assert_eq!(world.host("git -C lib log -1 --format=%s%d $(git rev-parse out:lib)").ok(), "inner (out)\n");
    world.verb("apply --branch other --from lib:side").exits(1).says("held back lib/.envrc");
    world.guest("echo more > lib/new").ok();
    world.verb("apply --branch out --accept").exits(1).says("held back lib/new");
    world.verb("discard lib/.envrc lib/new").exits(0).says("a commit on lib:side still has");
    world.verb("discard").exits(0).says("discarded 1 commit on lib:side");
}

#[test]
fn commits_on_history_that_the_user_has_pruned_are_still_named() {
    let world = World::new();
    world.host("git branch topic $(git commit-tree -p HEAD -m pruned HEAD:)").ok();
    world.guest("git switch -q topic; git commit -q --allow-empty -m orphan; git tag blob HEAD:README.md").ok();
    world.host("git branch -qD topic; git reflog expire --expire=now --all; git gc -q --prune=now").ok();
    let status = world.status();
    assert!(
        status.contains("topic cannot come out") && status.contains("orphan") && !status.contains("blob"),
        "{status}"
    );
    world.verb("apply --branch out").exits(125).says("missing or damaged");
}

#[test]
fn a_branch_that_the_guest_only_had_from_the_host_is_not_its_work() {
    let world = World::new();
    world.host("git branch topic $(git commit-tree -p HEAD -m users HEAD:)").ok();
    world.guest("git branch own $(git commit-tree -p HEAD -m guests HEAD:); git pack-refs --all").ok();
    world.host("git branch -qD topic").ok();
    let status = world.status();
    assert!(status.contains("guests") && !status.contains("users"), "{status}");
}

#[test]
fn commits_that_have_come_out_once_come_out_whole_again() {
    let world = World::new();
    world.guest("echo x > README.md; git commit -qam one; git commit -q --allow-empty -m two").ok();
    world.write("README.md", "mine\n");
    for branch in ["a", "a", "b"] {
        world.verb(&format!("apply --accept --branch {branch}")).says(&format!("branch {branch} is at"));
        assert_eq!(world.host(&format!("git log --format=%s {branch}")).ok(), "two\none\nfirst\n");
    }
}

#[test]
fn a_run_that_leaves_only_commits_says_so() {
    let world = World::new();
    world.write("README.md", "mine\n");
    assert_eq!(world.guest("git add .").stderr, "");
    world.guest("git commit -qm mine").exits(0).says("1 commit held");
    world.verb("diff").exits(0).says("the draft has commits");
    world
        .guest_with(&["--write=apply"], "git switch -qc topic; git commit -qm more --allow-empty")
        .says("2 commits held");
}
