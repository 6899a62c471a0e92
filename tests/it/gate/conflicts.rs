//! The user keeps working while there is a draft, and so do other runs.

use super::Gate;
use crate::support::{World, as_each_user};

#[test]
fn the_users_edit_wins_and_the_drafts_version_waits_to_be_merged() {
    as_each_user(|world| {
        world.guest("sed -i s/one/ONE/ src/lib.txt; chmod +x src/lib.txt; echo a > a").ok();
        world.host("sed -i s/three/THREE/ src/lib.txt").ok();
        assert_eq!(world.guest("cat src/lib.txt").says("src/lib.txt").ok(), "one\ntwo\nTHREE\n");
        assert_eq!(world.status(), "A  a\nU  src/lib.txt  (conflict: you changed it too)\n");
        assert!(world.verb("diff --conflicts").ok().contains("-one\n+ONE\n two\n three\n"));
        world.verb("apply").exits(1).says("conflict in src/lib.txt").says("--merge");
        assert_eq!(world.read("src/lib.txt"), "one\ntwo\nTHREE\n");
        world.verb("apply --merge").ok();
        assert_eq!(world.host("cat src/lib.txt; test -x src/lib.txt; sandbox status").ok(), "ONE\ntwo\nTHREE\n");
    });
}

#[test]
fn a_conflict_ends_with_markers_or_with_either_version() {
    let world = World::new();
    world.host("for f in a b c d; do echo base > $f; done").ok();
    world.guest("for f in a b c; do echo guest > $f; done; rm d").ok();
    world.host("for f in a b c d; do echo mine > $f; done").ok();
    world.verb("apply --merge a").exits(1).says("conflict markers");
    assert_eq!(world.read("a"), "<<<<<<< yours\nmine\n=======\nguest\n>>>>>>> sandbox\n");
    world.verb("discard b").ok();
    world.verb("apply --merge d").exits(1).says("--overwrite");
    world.verb("apply --overwrite").ok();
    assert_eq!(
        world.host("cat b c; test ! -e d; sandbox status; sandbox undo; cat c d").ok(),
        "mine\nguest\nmine\nmine\n"
    );
}

#[test]
fn a_folder_that_the_user_has_replaced_comes_back_whole_in_one_step() {
    let world = World::new();
    world.guest("echo edited > src/lib.txt; echo added > src/new").ok();
    assert_eq!(world.host("rm -r src; touch src; sandbox apply --overwrite src; cat src/*").ok(), "edited\nadded\n");
}

#[test]
fn later_work_at_a_conflict_is_what_comes_out_and_an_undo_returns_both() {
    for (how, result) in [("--merge", "ONE\ntwo\nmine\nlater\n"), ("--overwrite", "one\ntwo\nmine\nlater\n")] {
        let world = World::new();
        world.guest("sed -i s/one/ONE/ src/lib.txt").ok();
        world.host("sed -i s/three/mine/ src/lib.txt").ok();
        world.guest("echo later >> src/lib.txt").ok();
        let waiting = || (world.status(), world.verb("diff").stdout, world.verb("diff --conflicts").stdout);
        let before = waiting();
        for _ in 0..2 {
            world.verb(&format!("apply {how}")).ok();
            assert_eq!((world.read("src/lib.txt"), world.status()), (result.into(), String::new()));
            world.verb("undo").ok();
            assert_eq!(waiting(), before);
        }
    }
}

#[test]
fn an_undo_returns_the_later_runs_version_that_an_earlier_ones_has_replaced() {
    let world = World::new();
    let (first, second) = (world.running("echo first > README.md"), world.running("echo second > README.md"));
    assert_eq!((first.end(), second.end()), (0, 0));
    let script = "sandbox apply --overwrite; cat README.md; sandbox undo; sandbox run -- cat README.md";
    assert_eq!(world.host(script).ok(), "first\nsecond\n");
    assert!(world.verb("diff --conflicts").ok().contains("+first"));
}

#[test]
fn output_that_was_set_aside_stays_so_while_the_draft_has_newer() {
    for how in ["", "--overwrite"] {
        let world = World::new();
        world.host("mkdir build; echo 0 > build/out").ok();
        world.guest("echo old > build/out").ok();
        world.write("build/out", "1\n");
        world.guest("echo new > build/out").says("set aside").ok();
        let script =
            format!("sandbox apply {how} build; cat build/out; sandbox apply --overwrite build; cat build/out");
        assert_eq!(world.host(&script).ok(), "new\nold\n");
    }
}

#[test]
fn a_touched_file_or_an_equal_edit_is_no_conflict() {
    let world = World::new();
    world.guest("echo guest > README.md; echo same > src/lib.txt; echo same > new").ok();
    world.host("cp README.md t; mv t README.md; echo same > src/lib.txt; echo same > new").ok();
    assert_eq!(world.status(), "M  README.md\n");
}

#[test]
fn what_the_user_adds_to_a_folder_that_the_guest_deleted_or_replaced_stays() {
    let world = World::new();
    world.host("mkdir -p a/sub b c; for f in a/sub/old a/edited b/old c/old; do echo old > $f; done").ok();
    world.guest("rm -r a b c; mkdir b; echo new > b/new; echo file > c").ok();
    world.host("for f in a/sub/mine a/edited b/mine c/mine; do echo mine > $f; done").ok();
    let files = "find a b c -type f | sort";
    let expected = "a/edited\na/sub/mine\nb/mine\nb/new\nc/mine\n";
    assert_eq!(world.guest(files).ok(), expected);
    world.verb("apply").exits(1).says("conflict in a/edited").says("conflict in c:");
    assert_eq!(world.host(files).ok(), expected);
}

#[test]
fn a_folder_that_the_user_deleted_shows_only_what_the_guest_added() {
    let world = World::new();
    world.host("echo b > src/b").ok();
    world.guest("echo x >> src/lib.txt; rm src/b; echo new > src/new").ok();
    world.host("rm -r src").ok();
    assert_eq!(world.guest("ls src").ok(), "new\n");
    assert_eq!(world.status(), "A  src/new\nU  src/lib.txt  (conflict: you changed it too)\n");
}

#[test]
fn a_file_that_both_change_during_a_run_is_a_conflict() {
    let world = World::new();
    let run = world.running("sed -i s/one/ONE/ src/lib.txt");
    world.host("sed -i s/three/THREE/ src/lib.txt").ok();
    assert_eq!(run.end(), 0);
    world.verb("apply").exits(1).says("conflict in src/lib.txt");
    assert_eq!(world.read("src/lib.txt"), "one\ntwo\nTHREE\n");
    world.verb("apply --merge").ok();
    assert_eq!(world.read("src/lib.txt"), "ONE\ntwo\nTHREE\n");
}

#[test]
fn a_file_made_at_a_hidden_path_never_reveals_or_replaces_the_secret() {
    let world = World::new();
    world.write(".env", "canary\n");
    world.guest("echo guest > .env; echo guest > .env.local").ok();
    world.write(".env.local", "canary\n");
    assert_eq!(world.guest("cat .env; test ! -e .env.local").ok(), "guest\n");
    world.verb("apply --merge").exits(1).says("conflict in .env:").says("conflict in .env.local:");
    let look = "sandbox diff; sandbox diff --conflicts; sandbox run -- sh -c 'cat .env*'";
    assert!(!world.host(look).ok().contains("canary"));
    assert_eq!(
        world.host("cat .env .env.local; sandbox apply --overwrite; cat .env .env.local").ok(),
        "canary\ncanary\nguest\nguest\n"
    );
    assert_eq!(world.host("sandbox undo; cat .env .env.local").ok(), "canary\ncanary\n");
    assert!(!world.host(look).ok().contains("canary"));
}

#[test]
fn two_runs_at_once_both_work_and_lose_nothing() {
    as_each_user(|world| {
        world.guest("echo 0 > earlier; mkdir made").ok();
        let first = world
            .running("echo 1 | tee one made/one > t; mkdir d; mv t d/one; mv d out; sed -i s/one/ONE/ src/lib.txt");
        let mut second = world.running(
            "echo 2 | tee two > t; mkdir d; mv t d/two; mv d out; sed -i s/three/THREE/ src/lib.txt; rmdir made",
        );
        assert_eq!((first.end(), second.ask("cat earlier; ls out"), second.end()), (0, "0\ntwo".into(), 0));
        assert_eq!(world.guest("cat one two out/* src/lib.txt").ok(), "1\n2\n1\n2\none\ntwo\nTHREE\n");
        world.verb("apply --merge").exits(1).says("made/one: two runs");
        world.verb("apply --overwrite").ok();
        assert_eq!(world.host("cat src/lib.txt made/one").ok(), "ONE\ntwo\nTHREE\n1\n");
    });
}

#[test]
fn apply_and_discard_beside_a_run_do_not_tear_its_view() {
    let world = World::new();
    world.guest("echo a > a; echo b > b").ok();
    let mut run = world.running("echo c > c");
    world.verb("apply a").ok();
    world.verb("discard b").ok();
    assert_eq!((run.ask("cat a; echo more >> a; echo more >> c"), run.end()), ("a".into(), 0));
    assert_eq!(world.status(), "M  a\nA  c\n");
}

#[test]
fn a_live_sandboxs_changes_can_be_reviewed_applied_and_discarded() {
    let world = World::new();
    world.verb("start live").ok();
    let exec = |script: &str| world.verb(&format!("exec live -- sh -ec '{script}'")).ok();
    exec("echo 1 > a; mkdir d; echo 1 > d/f; echo 1 > temporary; rm -r src; mkdir src; echo 1 > src/new");
    assert_eq!(world.status(), "A  a\nA  d/f\nD  src/lib.txt\nA  src/new\nA  temporary\n");
    exec("rm temporary; echo 2 > a");
    world.verb("discard d src").ok();
    assert_eq!(exec("test ! -e d; ls src"), "lib.txt\n");
    world.verb("apply").ok();
    assert_eq!((world.read("a"), world.status()), ("2\n".into(), String::new()));
    exec("echo 3 >> a");
    world.verb("stop live").ok();
    assert_eq!(world.status(), "M  a\n");
}

#[test]
fn a_checkpoint_copies_a_file_with_many_names_once() {
    let world = World::new();
    world.verb("start live").ok();
    world.verb("exec live -- sh -ec 'head -c 1000000 /dev/urandom > 0; for n in $(seq 50); do ln 0 $n; done'").ok();
    assert_eq!(world.status().lines().count(), 51);
    let kilobytes = world.host("du -sk ~/.local/state/sandbox/drafts | cut -f1").ok();
    world.verb("stop live").ok();
    assert!(kilobytes.trim().parse::<u32>().unwrap() < 10_000, "{kilobytes}");
}
