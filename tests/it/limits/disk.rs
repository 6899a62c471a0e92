//! Disk: all that the guest can write.

use super::{assert_ended_by, reported};
use crate::support::{Finish, World, as_each_user, is_root};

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
fn a_full_temporary_folder_names_the_flag() {
    as_each_user(|world| {
        world.guest_with(&["--disk", "30m"], &fill("/tmp", 5)).ok();
        world.guest_with(&["--disk", "30m"], &fill("/tmp", 25)).fails().says("--disk");
    });
}

#[test]
fn a_writable_mount_counts_by_what_was_added_to_it() {
    as_each_user(|world| {
        world.write("../out/old", vec![1; 40 << 20]);
        let mount = ["--mount", "~/out:rw"];
        world.guest_with(&[&["--disk", "30m"], &mount[..]].concat(), &(fill("~/out/a", 3) + "; sleep 0.5")).ok();
        // Others free space on the same disk meanwhile, which hides some growth; so the load goes on for a while.
        let load = "for n in $(seq 100); do head -c 4M /dev/zero > ~/out/$n; sleep 0.02; done";
        assert_ended_by(world, "--disk", "30m", &mount, load);
    });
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
    let script = "sandbox run -- sh -c 'echo kept > before'; sleep 1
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
