//! The user and a long-lived sandbox take turns at one checkout.

use super::host_edits::TREE;
use super::named::Named;
use crate::support::{Finish, Live, World, eventually, is_root};

fn in_dev(world: &World, script: &str) -> String {
    world.sandbox(["exec", "dev", "--", "sh", "-ec", script]).done().ok()
}

#[test]
fn a_file_that_is_applied_while_the_guest_writes_it_stays_the_guests() {
    let world = World::new();
    world.sandbox(["start", "dev"]).done().ok();
    let writer = "until test -e /tmp/stop; do echo line; echo line >>/tmp/copy; done >log; touch /tmp/stopped";
    in_dev(&world, &format!("({writer}) >/dev/null 2>&1 & until test -s log; do :; done"));
    for _ in 0..3 {
        world.sandbox(["apply"]).done().ok();
    }
    let written = in_dev(&world, "touch /tmp/stop; until test -e /tmp/stopped; do :; done; cat /tmp/copy");
    world.sandbox(["stop", "dev"]).done().ok();
    world.sandbox(["apply"]).done().ok();
    assert_eq!(world.read("log").len(), written.len());
}

#[test]
fn neither_an_undo_nor_a_touch_takes_its_changes_from_a_running_guest() {
    let world = World::new();
    world.sandbox(["start", "dev"]).done().ok();
    let view = in_dev(&world, &format!("rm -r src; echo more >>README.md; mkdir new; echo new >new/file; {TREE}"));
    for step in ["sandbox apply", "sandbox undo", "touch README.md"] {
        world.host(step).ok();
        assert_eq!(in_dev(&world, TREE), view, "after {step}");
    }
    let view = in_dev(&world, &format!("echo again >>README.md; echo again >>new/file; {TREE}"));
    world.sandbox(["stop", "dev"]).done().ok();
    world.sandbox(["apply"]).done().ok();
    assert_eq!(world.host(TREE).ok(), view);
}

#[test]
fn the_users_files_do_not_count_against_the_disk_limit() {
    let world = World::new();
    world.sandbox(["start", "dev", "--disk", "4m"]).done().ok();
    world.host("for name in a b c; do head -c 2M /dev/zero >$name; done; head -c 100M /dev/zero >>c").ok();
    assert_eq!(in_dev(&world, "sleep 0.3; cat a b c | wc -c"), format!("{}\n", 106 << 20));
    world.sandbox(["stop", "dev"]).done().exits(0);
}

#[test]
fn the_guests_change_counts_though_the_file_keeps_its_time() {
    let world = World::new();
    world.sandbox(["start", "dev"]).done().ok();
    let unpack = |text| format!("echo {text} >/tmp/new; touch -d 1985-10-26 /tmp/new; cp -p /tmp/new new");
    for text in ["one", "two"] {
        in_dev(&world, &unpack(text));
        world.sandbox(["apply"]).done().ok();
        assert_eq!(world.read("new").trim(), text);
    }
    // A further name changes the inode and not the file, so the user's next edit is no conflict.
    for text in ["first", "second"] {
        world.write("README.md", text);
        in_dev(&world, "ln README.md other; rm other");
    }
    assert_eq!(world.sandbox(["status"]).done().ok(), "");
    world.sandbox(["stop", "dev"]).done().ok();
}

#[test]
fn a_folder_that_the_user_has_touched_can_be_replaced_and_an_ignored_file_is_set_aside() {
    let world = World::new();
    world.host("echo dev.db >.gitignore; echo old >dev.db").ok();
    let mut shell = Live::shell(&world, &[]);
    shell.ask("echo guest >>dev.db");
    world.host("touch src; echo user >dev.db").ok();
    eventually("the user's text", || shell.ask("cat dev.db") == "user");
    shell.ask("rm -r src; mkdir src; echo new >src/new");
    assert_eq!(shell.end(), 0);
    world.sandbox(["apply"]).done().ok();
    world.sandbox(["apply", "--overwrite", "dev.db"]).done().ok();
    assert_eq!(world.host("ls src; cat dev.db").ok(), "new\nold\nguest\n");
}

#[test]
fn a_file_with_a_secrets_name_is_shown_once_git_tracks_it() {
    let world = World::new();
    world.sandbox(["start", "dev"]).done().ok();
    world.write(".env.example", "NAME=\n");
    assert_eq!(in_dev(&world, "cat .env.example 2>/dev/null || echo hidden"), "hidden\n");
    world.host("git add .env.example").ok();
    assert_eq!(in_dev(&world, "echo MORE= >>.env.example; cat .env.example"), "NAME=\nMORE=\n");
    world.sandbox(["stop", "dev"]).done().ok();
    assert_eq!(world.sandbox(["status"]).done().ok(), "M  .env.example\n");
}

#[test]
fn a_secret_is_hidden_once_git_stops_tracking_it() {
    let world = World::new();
    world.host("mkdir .aws; echo old | tee .env src/.env >.aws/credentials; git add .; git commit -qm secrets").ok();
    let dev = Named::start(&world, &[]);
    world.write("src/.env", "forwarded\n");
    let read = "cat .env src/.env .aws/credentials 2>/dev/null || true";
    assert_eq!(dev.exec(read).ok(), "old\nforwarded\nold\n");
    world.host("git rm -qrf --cached .env src/.env .aws").ok();
    dev.exec("true").ok();
    world.host("echo canary | tee .env src/.env .aws/credentials .aws/config").ok();
    assert_eq!(dev.exec(&format!("{read}; cat .aws/config 2>/dev/null || true")).ok(), "");
    world.host("git add .env .aws").ok();
    assert_eq!(dev.exec(&format!("{read}; cat .aws/config")).ok(), "canary\n".repeat(3));
    drop(dev);
    assert_eq!(world.sandbox(["status"]).done().ok(), "");
}

#[test]
fn a_name_that_the_user_removed_and_an_applied_secret_are_the_guests_to_change() {
    let world = World::new();
    world.sandbox(["start", "dev"]).done().ok();
    world.host("rm README.md").ok();
    in_dev(&world, "echo guest >README.md");
    assert_eq!(world.sandbox(["status"]).done().ok(), "A  README.md\n");
    in_dev(&world, "rm README.md; echo one >.env");
    world.sandbox(["apply"]).done().ok();
    in_dev(&world, "echo two >>.env");
    world.sandbox(["stop", "dev"]).done().ok();
    world.sandbox(["apply"]).done().ok();
    assert_eq!((world.exists("README.md"), world.read(".env")), (false, "one\ntwo\n".into()));
}

#[test]
fn the_guest_can_delete_again_what_the_user_has_restored() {
    let world = World::new();
    world.sandbox(["start", "dev"]).done().ok();
    // The second way is git's too, on a machine so busy that the file stays empty for a while.
    for restore in ["git checkout -q .", "mkdir src; touch src/lib.txt; sleep 0.1; git checkout -q ."].repeat(2) {
        in_dev(&world, "rm -r README.md src");
        world.sandbox(["apply"]).done().ok();
        assert!(!world.exists("README.md") && !world.exists("src"));
        world.host(restore).ok();
    }
    world.sandbox(["stop", "dev"]).done().ok();
    assert_eq!(world.sandbox(["status"]).done().ok(), "");
}

#[test]
fn a_conflict_ends_when_the_user_takes_their_edit_back() {
    let world = World::new();
    let dev = Named::start(&world, &[]);
    dev.exec("echo guest >>README.md; rm src/lib.txt").ok();
    // The second time, the draft has the guest's changes.
    for _ in 0..2 {
        world.host("echo other | tee README.md >src/lib.txt").ok();
        assert_eq!(dev.exec("cat README.md src/lib.txt").ok(), "other\nother\n");
        world.host("git checkout -q .").ok();
        assert_eq!(dev.exec("cat README.md; ls src").ok(), "hello\nguest\n");
        assert_eq!(world.sandbox(["status"]).done().ok(), "M  README.md\nD  src/lib.txt\n");
    }
    drop(dev);
    world.write("README.md", "other\n");
    assert_eq!(world.guest("cat README.md").ok(), "other\n");
    world.host("git checkout -q .").ok();
    world.sandbox(["apply"]).done().ok();
    assert_eq!((world.read("README.md"), world.exists("src/lib.txt")), ("hello\nguest\n".into(), false));
}

#[test]
fn a_write_through_one_name_of_a_file_shows_under_the_other() {
    let world = World::new();
    world.host("ln README.md twin").ok();
    let dev = Named::start(&world, &[]);
    dev.exec("cat README.md twin").ok();
    world.host("echo user >>README.md").ok();
    assert_eq!(dev.exec("wc -c <twin; tail -n1 twin").ok(), "11\nuser\n");
    assert_eq!(world.sandbox(["status"]).done().ok(), "");
}

#[test]
fn a_folder_that_git_stops_or_starts_ignoring_keeps_the_guests_part() {
    let world = World::new();
    world
        .host("echo build >.gitignore; mkdir build dist; echo old | tee build/both build/his build/mine >dist/mine")
        .ok();
    world.guest("echo guest | tee build/new build/both >build/his").ok();
    world.host(": >.gitignore; echo user | tee build/both >build/mine").ok();
    let status = world.sandbox(["status"]).done().ok();
    assert_eq!(status, "M  build/his\nA  build/new\nU  build/both  (conflict: you changed it too)\n");

    let dev = Named::start(&world, &[]);
    dev.exec("echo guest >dist/new").ok();
    world.host("echo user >dist/mine; echo dist >.gitignore").ok();
    for _ in 0..2 {
        assert_eq!(dev.exec("cat dist/*").ok(), "user\nguest\n");
        world.sandbox(["status"]).done().ok();
    }
}

#[test]
fn the_files_of_a_folder_that_is_in_conflict_can_be_read() {
    let world = World::new();
    world.guest("mkdir -p notes/deep; echo guest >notes/deep/file").ok();
    world.write("notes", "user\n");
    let patch = world.sandbox(["diff", "--conflicts"]).done().ok();
    assert!(patch.contains("+++ b/notes/deep/file\n@@ -0,0 +1 @@\n+guest\n"), "{patch}");
}

#[test]
fn a_process_cannot_write_in_a_folder_that_the_user_has_removed() {
    let world = World::new();
    world.host("mkdir src/deep; touch src/deep/file").ok();
    let dev = Named::start(&world, &[]);
    let late =
        "pwd >>/tmp/waiting; until test -e /tmp/go; do sleep 0.02; done; ! (echo late >late); echo $? >>/tmp/failed";
    dev.exec(&format!("for folder in src src/deep; do (cd $folder; {late}) >/dev/null 2>&1 & done")).ok();
    eventually("both", || dev.exec("cat /tmp/waiting | wc -l").ok() == "2\n");
    world.host("rm -r src").ok();
    dev.exec("true").ok();
    world.host("git checkout -q .").ok();
    assert_eq!(world.sandbox(["status"]).done().ok(), "");
    assert_eq!(
        dev.exec("touch /tmp/go; echo new >src/new; ls -A . src").ok(),
        ".:\n.git\n.gitignore\nREADME.md\nsrc\n\nsrc:\nlib.txt\nnew\n"
    );
    eventually("both", || dev.exec("cat /tmp/failed | wc -l").ok() == "2\n");
    assert_eq!(dev.exec("cat /tmp/failed").ok(), "0\n0\n");
    assert_eq!(world.sandbox(["status"]).done().ok(), "A  src/new\n");
}

#[test]
fn the_guests_chmod_goes_with_the_users_text_unless_that_is_hidden() {
    let world = World::new();
    let dev = Named::start(&world, &[]);
    dev.exec("chmod +x README.md").ok();
    world.write("README.md", "first\n");
    assert_eq!(dev.exec("test -x README.md && cat README.md").ok(), "first\n");
    drop(dev);
    world.write("README.md", "second\n");
    assert_eq!(world.guest("test -x README.md && cat README.md").ok(), "second\n");
    assert_eq!(world.sandbox(["status"]).done().ok(), "M  README.md\n");
    world.write("README.md", "third\n");
    assert_eq!(world.guest_with(&["--hide", "README.md"], "cat README.md || echo hidden").ok(), "hidden\n");
}

#[test]
fn a_deep_folder_can_appear_where_the_guest_has_found_none() {
    let world = World::new();
    let dev = Named::start(&world, &[]);
    dev.exec("test ! -e new").ok();
    let expected = world.host(&format!("mkdir -p ~/new/a/b/c; echo deep >~/new/a/b/c/file; mv ~/new .; {TREE}")).ok();
    assert_eq!(dev.exec(TREE).ok(), expected);
}

#[test]
fn quick_switches_of_branch_are_no_change_of_the_guests() {
    let world = World::new();
    let files = "for n in $(seq 100); do echo $n | tee many/$n.pem >many/$n; done";
    world.host(&format!("git branch bare; mkdir many; {files}; git add .; git commit -qm many")).ok();
    let dev = Named::start(&world, &[]);
    let expected = dev.exec(TREE).ok();
    world.host("for n in 1 2 4 6 8; do git switch -q bare; sleep 0.0$n; git switch -q main; sleep 0.0$n; done").ok();
    assert_eq!(dev.exec(TREE).ok(), expected);
    assert_eq!(world.sandbox(["status"]).done().ok(), "");
}

#[test]
fn a_touch_a_save_of_the_same_text_and_a_chmod_are_no_conflict() {
    let world = World::new();
    let dev = Named::start(&world, &[]);
    dev.exec("echo guest >>README.md; rm -r src").ok();
    for edit in ["touch README.md src/lib.txt", "cp README.md new; mv new README.md", "chmod 755 README.md"] {
        world.host(edit).ok();
        assert_eq!(dev.exec("ls; cat README.md").ok(), "README.md\nhello\nguest\n", "after {edit}");
    }
    dev.exec("test -x README.md").ok();
    drop(dev);
    world.host("chmod 700 README.md").ok();
    world.sandbox(["apply"]).done().ok();
    assert_eq!(world.host("ls; stat -c %a README.md; cat README.md").ok(), "README.md\n700\nhello\nguest\n");
}

#[test]
fn a_conflict_is_told_once_and_merges_from_the_text_that_the_guest_saw() {
    let world = World::new();
    let dev = Named::start(&world, &[]);
    world.host("echo four >>src/lib.txt").ok();
    dev.exec("sed -i s/one/guest/ src/lib.txt").ok();
    world.host("sed -i /four/d src/lib.txt").ok();
    let told = dev.exec("true").stderr + &world.sandbox(["stop", "dev"]).done().stderr;
    assert_eq!(told.matches("changed on both sides").count(), 1, "{told}");
    world.sandbox(["apply", "--merge"]).done().ok();
    assert_eq!(world.read("src/lib.txt"), "guest\ntwo\nthree\n");
}

#[test]
fn edits_whose_events_the_kernel_drops_reach_the_guest_and_spare_its_work() {
    let world = World::new();
    world.host("mkdir old; echo old >old/file; touch one two").ok();
    let dev = Named::start(&world, &[]);
    dev.exec(&format!("echo guest >>README.md; echo new >src/new; {TREE}")).ok();
    let queue = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let flood = format!("import os\nfor _ in range({}): os.utime('one'); os.utime('two')", queue.trim());
    // The keeper waits for the draft's lock at the touch, and reads no events meanwhile.
    let edits = "touch README.md; python3 -c \"$0\"; rm src/lib.txt; mv old moved; echo user >one";
    world.host(&format!("flock ~/.local/state/sandbox/drafts/* sh -ec '{edits}' \"{flood}\"")).ok();
    let view = dev.exec(TREE).ok();
    assert_eq!(world.sandbox(["status"]).done().ok(), "M  README.md\nA  src/new\n");
    world.sandbox(["apply"]).done().ok();
    assert_eq!(world.host(TREE).ok(), view);
}

#[test]
fn an_edit_that_a_full_disk_cuts_short_is_never_the_guests_change() {
    let script = "mkdir -p ~/.local/state; mount -t tmpfs -o size=64m small ~/.local/state
        sandbox start dev; trap 'sandbox stop dev || true' EXIT; sandbox exec dev -- cat README.md
        truncate -s 80M README.md; sandbox exec dev -- sh -c 'test -e README.md' || echo absent; sandbox status";
    let flags = if is_root() { "-m" } else { "-rm" };
    assert_eq!(World::new().command("unshare").args([flags, "sh", "-ec", script]).done().ok(), "hello\nabsent\n");
}

#[test]
fn the_guests_new_files_outlast_a_folder_that_the_user_removes() {
    let world = World::new();
    world.host("echo canary >src/.env").ok();
    let mut shell = Live::shell(&world, &[]);
    shell.ask("echo new >src/new; echo own >src/.env; chmod 555 .");
    world.host("mv src gone").ok();
    eventually("the removal", || shell.ask("ls -A gone src") == "gone:\nlib.txt\n\nsrc:\n.env\nnew");
    shell.ask("chmod 755 .");
    assert_eq!(shell.end(), 0);
    assert_eq!(world.sandbox(["status"]).done().ok(), "A  src/.env\nA  src/new\n");
}
