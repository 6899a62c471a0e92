//! What the guest has done in git, when the user or another run does something there too.

use crate::support::{Finish, Live, World};

const STASHES: &str = "git stash list --format=%s | sed 's/.*: //'";
/// Leaves `main` checked out, with a branch `other` that adds `feature` and conflicts in `README.md`.
const FORK: &str = "git switch -qc other; echo other > README.md; echo f > feature; git add .; git commit -qm other
    git switch -q main; echo main > README.md; git commit -qam main";

/// Runs `test` with a new run for each of the guest's scripts, and again with one sandbox for all.
pub fn in_runs_and_in_one_sandbox(test: impl Fn(&World, &dyn Fn(&str) -> String)) {
    let world = World::new();
    test(&world, &|script| world.guest(script).ok());
    eprintln!("--- in one sandbox");
    let world = World::new();
    let _dev = Started::new(&world);
    test(&world, &|script| world.sandbox(["exec", "dev", "--", "sh", "-ec", script]).done().ok());
}

/// A long-lived sandbox named `dev`, until this is dropped.
pub struct Started<'a>(&'a World);

impl<'a> Started<'a> {
    pub fn new(world: &'a World) -> Self {
        world.sandbox(["start", "dev"]).done().ok();
        Self(world)
    }
}

impl Drop for Started<'_> {
    fn drop(&mut self) {
        self.0.sandbox(["stop", "dev"]).done();
    }
}

fn stash(name: &str) -> String {
    format!("echo {name} > {name}; git stash -qum {name}")
}

#[test]
fn the_stashes_of_both_sides_make_one_list() {
    in_runs_and_in_one_sandbox(|world, guest| {
        world.host(&format!("{}; {}", stash("h1"), stash("h2"))).ok();
        guest(&format!("git stash drop -q; {}; {}", stash("g1"), stash("g2")));
        world.host(&stash("h3")).ok();
        assert_eq!(guest(STASHES), "g2\ng1\nh3\nh1\n");
        world.host("git stash drop -q stash@{2}").ok();
        assert_eq!(guest(&format!("{STASHES}; git show stash@{{1}}^3:g1 2>&1")), "g2\ng1\nh3\ng1\n");
        let status = world.sandbox(["status"]).done().ok();
        assert!(
            status.contains("On main: g1") && status.contains("On main: g2") && !status.contains(": h"),
            "{status}"
        );
        assert_eq!(guest("git stash pop > /dev/null; cat g2; git stash clear"), "g2\n");
        world.host(&stash("h4")).ok();
        assert_eq!(guest(STASHES), "h4\n");
    });
}

#[test]
fn what_the_guest_has_staged_or_is_merging_outlasts_a_git_add_on_the_host() {
    in_runs_and_in_one_sandbox(|world, guest| {
        world.host(FORK).ok();
        guest("echo staged > only; git add only; rm only");
        world.host("touch one; git add one").ok();
        assert_eq!(guest("git show :only; git reset -q; ! git merge -q other > /dev/null"), "staged\n");
        world.host("touch two; git add two").ok();
        let finish = "git diff --name-only --diff-filter=U; echo both > README.md; git commit -qam merged";
        assert_eq!(guest(&format!("{finish}; git diff --name-only other HEAD")), "README.md\nREADME.md\n");
    });
}

#[test]
fn a_merge_or_rebase_that_has_stopped_on_the_host_is_the_guests_too() {
    in_runs_and_in_one_sandbox(|world, guest| {
        world.host(FORK).ok();
        guest("git update-index --add --cacheinfo 100644,$(git rev-parse :README.md),staged");
        for step in
            ["! git merge other", "git merge --abort", "! git rebase other", "git rebase --abort", "! git rebase other"]
        {
            world.host(step).ok();
            assert_eq!(guest("git status"), world.host("git status").ok(), "{step}");
        }
        let finish = "git add README.md; GIT_EDITOR=true git rebase --continue > /dev/null; git log --format=%s main";
        assert_eq!(guest(finish), "main\nother\nfirst\n");
    });
}

#[test]
fn the_edits_that_a_guests_rebase_has_put_away_outlast_that_rebase() {
    let world = World::new();
    world.host(FORK).ok();
    world.guest("echo unsaved > src/lib.txt; ! git rebase --autostash other").ok();
    world.host("git commit -q --allow-empty -m onward").ok();
    let kept = "test ! -e .git/rebase-merge; git show $(git rev-parse --glob='refs/sandbox/set-aside/autostash-*'):src/lib.txt";
    assert_eq!(world.guest(kept).ok(), "unsaved\n");
}

#[test]
fn the_guest_has_the_log_of_head_without_its_tokens() {
    let world = World::new();
    let pull = "GIT_REFLOG_ACTION='pull https://me:canary@host.test/app.git' git commit -q --allow-empty -m second";
    assert!(world.host(&format!("{pull}; git switch -qc topic; git reflog")).ok().contains("canary"));
    let look = "git log -1 --format=%s HEAD@{2}; git switch -q -; git branch --show-current; ! grep -r canary .git";
    assert_eq!(world.guest(look).ok(), "first\nmain\n");
}

#[test]
fn a_branch_changes_for_the_guest_only_when_the_host_changes_that_branch() {
    in_runs_and_in_one_sandbox(|world, guest| {
        let branches = "git for-each-ref --format='%(refname:short)'";
        world.host("git branch old; git branch moves").ok();
        guest("git branch -qD old moves; git branch -m main trunk");
        world.host("git tag v1; git branch -f moves $(git commit-tree -m moved HEAD:)").ok();
        assert_eq!(guest(branches), "moves\ntrunk\nv1\n");
        guest("git switch -q moves");
        world.host("git branch -qD moves").ok();
        assert_eq!(guest("git log --format=%s; git status --short"), "moved\n");
        world.host("git switch -q old").ok();
        assert_eq!(guest("git log --format=%s; git branch --show-current"), "first\nold\n");
    });
}

#[test]
fn of_two_runs_at_once_neither_loses_a_stash_and_a_merge_keeps_its_index() {
    let world = World::new();
    world.host(FORK).ok();
    let mut later = Live::shell(&world, &["--quiet"]);
    later.ask(&stash("later"));
    world.guest(&format!("{}; {}; ! git merge other", stash("one"), stash("two"))).ok();
    assert_eq!(later.end(), 0);
    let status = world.sandbox(["status"]).done().ok();
    assert!(["later", "one", "two"].iter().all(|name| status.contains(&format!("On main: {name}"))), "{status}");
    assert_eq!(world.guest("test -e .git/MERGE_HEAD; git diff --cached --name-only").ok(), "README.md\nfeature\n");
}

#[test]
fn a_discard_puts_a_rebase_back_as_the_host_has_it() {
    in_runs_and_in_one_sandbox(|world, guest| {
        world.host(FORK).ok();
        for (hosts, guests) in [("true", "! git rebase other"), ("! git rebase other", "git rebase --abort")] {
            world.host(hosts).ok();
            guest(guests);
            world.sandbox(["discard"]).done().ok();
            assert_eq!(guest("git status"), world.host("git status").ok(), "{guests}");
        }
    });
}

#[test]
fn a_file_that_the_user_has_git_skip_stays_out_of_the_guests_commit() {
    in_runs_and_in_one_sandbox(|world, guest| {
        guest("git update-index --force-write-index");
        world.host("git update-index --skip-worktree README.md; echo local > README.md").ok();
        assert_eq!(guest("echo x > src/lib.txt; git commit -qam x; git diff --name-only HEAD~ HEAD"), "src/lib.txt\n");
    });
}
