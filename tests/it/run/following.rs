//! Each command in a long-lived sandbox sees what a new run would: ignored folders, and the draft of other runs.

use super::host_edits::TREE;
use super::named::Named;
use crate::support::{Finish, Live, World, as_each_user};

const INSTALL: &str = "mkdir -p node_modules/left/lib node_modules/right; cd node_modules; \
    for file in .lock left/lib/index right/index; do echo old >$file; done; cd ..";

#[test]
fn a_command_sees_what_the_host_has_done_in_an_ignored_folder() {
    as_each_user(|world| {
        let dev = Named::start(world, &[]);
        let edits = [
            "true",
            INSTALL,
            "echo longer than it was >node_modules/left/lib/index",
            "cd node_modules; mkdir new; echo new >new/index; rm -r right; echo new >tmp; mv tmp left/lib/index; cd ..",
            &format!("rm -r node_modules; {INSTALL}"),
            "rm -r node_modules",
            INSTALL,
            "mkdir src/build; echo built >src/build/out",
            "echo again >>src/build/out",
        ];
        for edit in edits {
            let expected = world.host(&format!("{edit}; {TREE}")).ok();
            let seen = dev.exec(&format!("test -e node_modules/new || test -e src/build || true; {TREE}"));
            assert_eq!((seen.stdout, seen.stderr), (expected, String::new()), "after {edit}");
        }
        world.host("echo canary >src/build/.env").ok();
        assert_eq!(dev.exec("ls -A src/build").ok(), "out\n");
        assert_eq!(world.sandbox(["status"]).done().ok(), "");
    });
}

#[test]
fn an_ignored_folder_within_a_new_one_is_followed_too() {
    as_each_user(|world| {
        let dev = Named::start(world, &[]);
        dev.exec("mkdir package; echo guest >package/index").ok();
        world.sandbox(["apply"]).done().ok();
        let host = |edit: &str| {
            let expected = world.host(&format!("(cd package; {edit}); {TREE}")).ok();
            let seen = dev.exec(TREE);
            assert_eq!((seen.stdout, seen.stderr), (expected, String::new()), "after {edit}");
        };
        host(INSTALL);
        host("cd node_modules; echo new >left/lib/index; ln -s left link; mkdir empty");
        assert_eq!(world.sandbox(["status", "--ignored"]).done().ok(), "");
        for (is_other_run, edit) in [
            (false, "echo guest >>left/lib/index; rm .lock; echo new >new"),
            (false, "mv right away"),
            (false, "mv away right"),
            (true, "rm -r left; echo other >>right/index"),
            (false, "mkdir left; echo again >left/index"),
        ] {
            let script = format!("(cd package/node_modules; {edit}); {TREE}");
            let expected = if is_other_run { world.guest(&script) } else { dev.exec(&script) }.ok();
            assert_eq!(
                (world.guest(TREE).ok(), dev.exec(TREE).exits(0).stdout),
                (expected.clone(), expected),
                "{edit}"
            );
        }
        world.sandbox(["discard"]).done().ok();
        host("true");
        world.host("mkdir package/build; echo canary >package/build/.env; echo plain >package/build/out").ok();
        assert_eq!(dev.exec("ls -A package/build").ok(), "out\n");
        drop(dev);
        assert_eq!(world.sandbox(["status", "--ignored"]).done().ok(), "");
    });
}

#[test]
fn a_file_that_gvisor_remembers_from_an_older_folder_is_the_hosts_again_after_a_discard() {
    let world = World::new();
    world.host(INSTALL).ok();
    let dev = Named::start(&world, &[]);
    dev.exec(TREE).ok();
    let expected = world.host(&format!("touch node_modules/new; {TREE}")).ok();
    for edit in ["echo guest >>node_modules/right/index", "mv node_modules/left node_modules/moved"] {
        dev.exec(edit).ok();
        world.sandbox(["discard"]).done().ok();
        assert_eq!(dev.exec(TREE).ok(), expected, "after {edit}");
    }
    dev.exec("echo guest | tee node_modules/one >node_modules/two").ok();
    for edit in ["rm node_modules/one", "rm node_modules/.lock"] {
        assert_eq!(world.guest(&format!("{edit}; {TREE}")).ok(), dev.exec(TREE).ok(), "after {edit}");
    }
}

#[test]
fn the_guests_part_of_an_ignored_folder_gives_way_as_it_does_between_runs() {
    let world = World::new();
    world.host(INSTALL).ok();
    world.guest("echo earlier >node_modules/left/earlier").ok();
    let dev = Named::start(&world, &[]);
    dev.exec("echo guest >>node_modules/right/index; cat node_modules/left/earlier; mkdir build; echo own >build/own")
        .ok();
    let expected =
        world.host("echo new >node_modules/.lock; mkdir build; echo host >build/host; ls -AR node_modules").ok();
    assert_eq!(dev.exec("ls -AR node_modules").says("node_modules changed on the host").ok(), expected);
    assert_eq!(
        dev.exec("cat node_modules/right/index build/*; echo later >node_modules/later").ok(),
        "old\nhost\nown\n"
    );
    drop(dev);
    assert_eq!(world.guest("cat node_modules/later build/*").ok(), "later\nhost\nown\n");
    let overwrite = || world.sandbox(["apply", "--overwrite", "node_modules"]).done().exits(0);
    overwrite().says("still set aside");
    overwrite();
    assert_eq!(world.read("node_modules/right/index"), "old\nguest\n");
}

#[test]
fn a_folder_that_a_process_is_writing_in_is_named_until_it_can_be_renewed() {
    let world = World::new();
    world.host("mkdir build").ok();
    let dev = Named::start(&world, &[]);
    world.host("cd build; sandbox exec dev -- ls; touch first; sandbox exec dev -- rm first").ok();
    world.host("rm build/first").ok();
    dev.exec("ls build; exec 3>build/log; sleep 100 >/dev/null 2>&1 & echo $! >/tmp/writer").ok();
    world.host("echo host >build/host").ok();
    dev.exec("read id </tmp/writer; kill $id; while test -e /proc/$id/fd/3; do :; done").says("older build").ok();
    assert_eq!(dev.exec("ls build").ok(), "host\nlog\n");
}

#[test]
fn a_command_sees_the_files_packages_and_commits_of_other_runs_until_they_are_discarded() {
    let world = World::new();
    world.host(INSTALL).ok();
    let dev = Named::start(&world, &[]);
    let look = format!("{TREE}; git log --format=%s; git status --short");
    let at_first = dev.exec(&look).ok();
    world
        .guest("echo other >README.md; git rm -qr src; git commit -qam other; echo new >node_modules/right/index")
        .ok();
    world.guest("mkdir build; echo built >build/out").ok();
    assert_eq!(dev.exec(&look).ok(), world.guest(&look).ok());
    dev.exec("echo own >>README.md; git commit -qam own").ok();
    assert_eq!(world.guest("cat README.md").ok(), "other\nown\n");
    let status = world.sandbox(["status"]).done().ok();
    assert!(status.contains("2 commits") && !status.contains("conflict"), "{status}");
    world.sandbox(["discard"]).done().ok();
    assert_eq!(dev.exec(&look).ok(), at_first);
    assert_eq!(world.sandbox(["status"]).done().ok(), "");
    dev.exec("git commit -q --allow-empty -m last").ok();
    drop(dev);
    assert_eq!(world.guest("git fsck --no-dangling; git log --format=%s").ok(), "last\nfirst\n");
}

#[test]
fn a_secret_stays_hidden_from_a_process_that_holds_the_old_folder_open() {
    let world = World::new();
    world.host("mkdir build; echo canary >build/.env; echo plain >build/plain").ok();
    let dev = Named::start(&world, &[]);
    let mut shell = Live::start(&mut world.sandbox(["exec", "dev", "--", "sh"]));
    shell.ask("exec 3<build");
    world.host("echo new >build/new").ok();
    assert_eq!(dev.exec("ls -A build").ok(), "new\nplain\n");
    assert_eq!(shell.ask("cat /dev/fd/3/.env /dev/fd/3/plain 2>/dev/null"), "plain");
}

#[test]
fn what_a_sandbox_has_only_followed_is_never_put_over_later_work() {
    let world = World::new();
    let dev = Named::start(&world, &[]);
    let look = format!("{TREE}; git log --format=%s");
    dev.exec("rm -r src").ok();
    let runs = [
        "git checkout -q src; mkdir new; echo 1 | tee file >new/file; echo 1 >>README.md; git commit -qam one",
        "echo 2 >>file; rm -r new; git checkout -q HEAD~ README.md; git commit -qam two",
        "rm file",
    ];
    for run in runs {
        let expected = world.guest(&format!("{run}; {look}")).ok();
        assert_eq!(dev.exec(&look).ok(), expected, "after {run}");
    }
    let status = world.sandbox(["status"]).done().ok();
    assert!(status.starts_with("## 2 commits"), "{status}");
}

#[test]
fn a_deletion_that_was_applied_and_taken_back_is_not_applied_again() {
    for back in ["sandbox undo", "git checkout -q ."] {
        let world = World::new();
        let dev = Named::start(&world, &["--write", "apply"]);
        dev.exec("rm -r src README.md").ok();
        world.host(back).ok();
        dev.exec("true").ok();
        drop(dev);
        assert!(world.exists("README.md") && world.exists("src/lib.txt"), "after {back}");
        assert!(!world.sandbox(["status"]).done().ok().contains("conflict"));
    }
}
