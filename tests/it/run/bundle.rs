//! `sandbox bundle`.

use serde_json::{Value, json};

use crate::support::{Finish, World, is_root};

#[test]
fn the_bundle_says_what_is_promised_and_plain_runsc_runs_it() {
    assert!(is_root(), "this test needs root, as plain runsc does");
    let world = World::new();
    world.write(".env", "canary");
    world
        .sandbox(["bundle", "../bundle", "--", "sh", "-c", "id -u; ls -A; git log --format=%s; unshare -U true"])
        .done()
        .ok();
    let config: Value = serde_json::from_str(&world.read("../bundle/config.json")).unwrap();
    assert_eq!((&config["root"]["readonly"], &config["process"]["noNewPrivileges"]), (&json!(true), &json!(true)));
    assert!(config["process"]["capabilities"].as_object().unwrap().values().all(|set| *set == json!([])));
    assert_ne!(config["linux"]["seccomp"]["defaultAction"], "SCMP_ACT_ALLOW");

    let runsc = sandbox::runsc::Runsc::find(&world.dirs(), None).unwrap().unwrap();
    let mut run = world.command(runsc.path);
    run.args(["--root=../runsc", "--oci-seccomp", "--network=none", "--ignore-cgroups", "run", "--bundle"])
        .arg(world.home.join("bundle"));
    let ran = run.arg("test").done().exits(1).says("not permitted");
    assert_eq!(ran.stdout, "65534\n.git\n.gitignore\nREADME.md\nsrc\nfirst\n");
    world.sandbox(["bundle", "../bundle", "--", "true"]).done().exits(125).says("not empty");
}
