//! `sandbox doctor`, and which runsc a run takes.

use serde_json::Value;

use super::setup::{Mirror, runsc_calling_itself};
use crate::support::{Done, Finish, World, as_each_user, binary};

fn check(done: &Done, name: &str) -> Value {
    let report: Value = serde_json::from_str(&done.stdout).unwrap();
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap().clone()
}

#[test]
fn a_working_machine_passes_each_requirement_and_the_test_run_leaves_no_trace() {
    let world = World::ordinary();
    let done = world.sandbox(["doctor", "--json"]).done().exits(0);
    for name in ["kernel", "namespaces", "mounts", "overlay", "test run", "limits", "git"] {
        assert_eq!(check(&done, name)["status"], "ok", "{name}");
    }
    assert!(check(&done, "runsc")["detail"].as_str().unwrap().contains("days old"));
    assert_eq!(world.state().read_dir().unwrap().count(), 0);
}

#[test]
fn refused_user_namespaces_fail_the_doctor_setup_and_a_run_with_one_cause() {
    let (world, mirror) = (World::ordinary(), Mirror::start());
    mirror.publish(&world, "release-20240729.0");
    // The limit belongs to the outer namespace alone, and the inner one uses up the one that it allows.
    let allowing = |namespaces: &str, args: &[&str]| {
        let limit = "echo $0 >/proc/sys/user/max_user_namespaces; exec unshare --map-user=1000 --map-group=1000 \"$@\"";
        let mut command = world.command("unshare");
        command.args(["-r", "sh", "-ec", limit, namespaces]).arg(binary()).args(args);
        command.envs(mirror.sandbox(&world, &[]).get_envs().filter_map(|(name, value)| Some((name, value?)))).done()
    };
    let cause = "cannot create a user namespace";
    allowing("1", &["setup", "--from", "upstream"]).exits(125).says("installed runsc").says(cause);
    let done = allowing("1", &["doctor", "--json"]).exits(1);
    assert!(check(&done, "namespaces")["detail"].as_str().unwrap().contains(cause));
    assert!(check(&done, "namespaces")["fix"].as_str().unwrap().contains("max_user_namespaces"));
    assert_eq!(check(&done, "test run")["status"], "skipped");
    assert_eq!(allowing("1", &["run", "--", "echo", "ran"]).exits(125).says(cause).stdout, "");
    assert_eq!(allowing("100", &["run", "--", "echo", "ran"]).ok(), "ran\n");
}

#[test]
fn a_state_folder_that_cannot_hold_an_overlay_is_named() {
    let world = World::ordinary();
    let on_overlay =
        "cd; mkdir lower upper work root; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work x root
        XDG_STATE_HOME=$PWD/root exec unshare --map-user=1000 --map-group=1000 sandbox doctor --json";
    let done = world.command("unshare").args(["-rm", "sh", "-ec", on_overlay]).done().exits(1);
    assert_eq!(check(&done, "mounts")["status"], "ok");
    assert!(check(&done, "overlay")["fix"].as_str().unwrap().contains("XDG_STATE_HOME"));
}

#[test]
fn the_doctor_installs_nothing_and_a_first_run_does_and_says_so() {
    as_each_user(|world| {
        let mirror = Mirror::start();
        mirror.publish(world, "release-20240729.0");
        let done = mirror.sandbox(world, &["doctor", "--json"]).done().exits(1);
        assert!(check(&done, "runsc")["fix"].as_str().unwrap().contains("sandbox setup"));
        let run = || mirror.sandbox(world, &["run", "--", "echo", "ran"]).done();
        assert_eq!(run().says("installed runsc release-20240729.0").ok(), "ran\n");
        assert_eq!(run().exits(0).stderr, "");
    });
}

#[test]
fn a_runsc_on_path_is_used_unless_it_is_too_old_or_inside_the_checkout() {
    let (world, mirror) = (World::new(), Mirror::start());
    let is_used = |folder: std::path::PathBuf, release| {
        let mark = world.home.join("used");
        std::fs::remove_file(&mark).ok();
        let script = runsc_calling_itself(&world, release).replace("\nexec", &format!("\n: >{}\nexec", mark.display()));
        world.write(folder.join("runsc"), script);
        world.command("chmod").arg("+x").arg(folder.join("runsc")).done().ok();
        let run = || {
            let mut run = mirror.sandbox(&world, &["run", "--", "true"]);
            run.env("XDG_DATA_HOME", world.home.join(".local/share"));
            run.env("PATH", format!("{}:/usr/bin:/bin", folder.display())).done().ok();
        };
        // The first may only have asked it for its flags.
        run();
        let was_asked = std::fs::remove_file(&mark).is_ok();
        run();
        (was_asked, mark.exists())
    };
    assert_eq!(is_used(world.home.join("bin"), "release-20240729.5"), (true, true));
    assert_eq!(is_used(world.home.join("bin"), "release-20221219.0"), (true, false));
    assert_eq!(is_used(world.checkout.join("bin"), "release-20240729.5"), (false, false));
}
