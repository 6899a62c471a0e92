//! Disk: all that the guest can write.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use sandbox::checkout::Checkout;

use super::{assert_ended_by, reported};
use crate::support::{Finish, Live, World, as_each_user, eventually, is_root};

/// Writes `files` files of 4 MiB.
fn fill(folder: &str, files: u32) -> String {
    format!("mkdir -p {folder}; for n in $(seq {files}); do head -c 4M /dev/zero > {folder}/$n; done")
}

#[test]
fn writes_to_the_checkout_the_home_and_the_caches_all_count() {
    as_each_user(|world| {
        let (done, report) = reported(world, &["--disk", "30m", "--write", "discard"], &fill("a", 5));
        done.ok();
        assert_eq!(report["resources"]["disk_bytes"].as_u64().unwrap() >> 20, 20);
        assert_ended_by(world, "--disk", "30m", &[], &fill("build", 25));
        assert_ended_by(
            world,
            "--disk",
            "30m",
            &[],
            &[fill("b", 3), fill("~/c", 3), fill("~/.cache/pip", 3)].join("; "),
        );
    });
}

#[test]
fn one_huge_file_many_empty_ones_and_deleted_ones_all_count() {
    let empty = "mkdir many; perl -e 'open my $f, \">many/$_\" or die for 1..3000'";
    let deleted = "perl -e 'for (1..20) { open my $f, \">gone\" or die; unlink \"gone\"; \
        syswrite $f, \"x\" x (2 << 20); push @kept, $f } sleep 20'";
    let deep = "mkdir ~/deep; cd ~/deep; perl -e 'for (1..60) { $n = \"d\" x 200; mkdir $n; chdir $n or die } \
        for (1..10) { open my $f, \">$_\" or die; syswrite $f, \"x\" x (2 << 20) } chmod 0, \".\"'";
    as_each_user(|world| {
        for load in ["head -c 100M /dev/zero > huge", empty, deleted, deep] {
            assert_ended_by(world, "--disk", "8m", &[], load);
        }
    });
}

#[test]
fn the_limit_is_told_by_what_was_written_and_never_by_the_exit_status() {
    let world = World::new();
    for script in ["exit 153", "ulimit -f 1; exec head -c 1M /dev/zero > small"] {
        let (done, report) = reported(&world, &["--disk", "8m"], script);
        assert!(!done.exits(153).stderr.contains("limit"));
        assert_eq!(report["ended"], "exit");
    }
    world.guest_with(&["--disk", "8m"], "truncate -s 7M a b; truncate -s 1G /tmp/holes").ok();
    world.guest_with(&["--disk", "8m"], "truncate -s 1G holes").exits(137).says("--disk");
}

#[test]
fn a_limit_ends_the_guest_while_a_checkpoint_is_under_way() {
    let (world, witness) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = witness.local_addr().unwrap().port();
    world
        .sandbox(["start", "dev", "--disk=8m", "--idle-timeout=60s", &format!("--allow=localhost:{port}")])
        .done()
        .ok();
    let mut shell = Live::start(&mut world.sandbox(["exec", "dev", "--", "bash"]));
    shell.ask(&format!("echo kept > before; exec 3<>/dev/tcp/127.0.0.1/{port}"));
    let (mut lifeline, _) = witness.accept().unwrap();
    lifeline.set_read_timeout(Some(Duration::from_secs(40))).unwrap();

    // The checkpoint lasts for as long as the draft's lock is held here.
    let checkout = Checkout::find(&world.checkout, &world.dirs()).unwrap();
    let draft = File::open(world.state().join("drafts").join(checkout.id())).unwrap();
    draft.lock().unwrap();
    let dirs = world.dirs();
    let checkpoint = std::thread::spawn(move || sandbox::run::live::checkpoint(&dirs, &checkout));
    let inode = format!(":{} ", draft.metadata().unwrap().ino());
    let is_waiting = |line: &str| line.contains("->") && line.contains(&inode);
    eventually("the checkpoint starts", || world.read("/proc/locks").lines().any(is_waiting));
    assert_eq!(shell.ask("head -c 1M /dev/zero > small; sleep 0.2; echo alive"), "alive");
    writeln!(shell.child.stdin.as_ref().unwrap(), "{}", fill("build", 5)).unwrap();
    assert_eq!(lifeline.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert!(!checkpoint.is_finished());

    drop(draft);
    checkpoint.join().unwrap().unwrap();
    assert_eq!(shell.end(), 137);
    assert_eq!(world.guest("cat before").ok(), "kept\n");
}

#[test]
fn a_writable_mount_counts_by_what_was_added_to_it() {
    // It has a disk of its own, since room that others free would hide some growth.
    let run = |load: String| format!("sandbox run --disk 30m --mount ~/out:rw -- sh -ec '{load}'");
    let script = format!(
        "mkdir ~/out; mount -t tmpfs -o size=128m out ~/out; head -c 40M /dev/zero >~/out/old\n{}\n{} || echo ended",
        run(fill("~/out/a", 3) + "; sleep 0.5; echo fits"),
        run(fill("~/out/b", 12) + "; sleep 20; echo survived"),
    );
    assert_eq!(on_a_small_disk(&World::new(), &script).says("--disk").ok(), "fits\nended\n");
}

/// Runs a host script with the state folder on a disk of its own, of 64 MiB.
fn on_a_small_disk(world: &World, script: &str) -> crate::support::Done {
    let mount = "mkdir -p ~/.local/state; mount -t tmpfs -o size=64m small ~/.local/state";
    let namespaces = if is_root() { "-m" } else { "-rm" };
    world.command("unshare").args([namespaces, "sh", "-ec", &format!("{mount}\n{script}")]).done()
}

#[test]
fn a_run_is_ended_before_it_fills_the_hosts_disk_and_the_draft_is_whole() {
    let load =
        "echo kept > before; for n in \\$(seq 100); do head -c 1M /dev/zero > \\$n; sleep 0.02; done; echo survived";
    let script = format!("sandbox run --disk 1g -- sh -ec \"{load}\" || sandbox apply before >&2; cat before");
    assert_eq!(on_a_small_disk(&World::new(), &script).says("disk is nearly full").ok(), "kept\n");
}

#[test]
fn on_a_full_disk_nothing_runs_and_the_draft_is_whole() {
    let script = "sandbox run -- sh -c 'echo kept > before'
        for _ in $(seq 400); do test -n \"$(ls ~/.local/state/sandbox/drafts/*/layers)\" || break; sleep 0.1; done
        head -c 100M /dev/zero > ~/.local/state/filler || true
        sandbox run -- echo ran || echo $?
        rm ~/.local/state/filler; sandbox run -- cat before";
    let done = on_a_small_disk(&World::new(), script);
    assert!(
        done.stderr.lines().any(|line| line.starts_with("sandbox:") && line.contains("No space left")),
        "{done:#?}"
    );
    assert_eq!(done.ok(), "125\nkept\n");
}
