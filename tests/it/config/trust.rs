//! A checkout can tighten its own sandbox. Only the user can loosen it.

use serde_json::json;

use super::{USER_FILE, policy, values};
use crate::support::{Finish, World, as_each_user};

#[test]
fn a_checkouts_grant_has_no_effect_until_trusted_and_a_change_needs_trust_again() {
    as_each_user(|world| {
        world.write("../notes/private", "canary\n");
        let read = || world.guest("cat ~/notes/private");
        world.write("sandbox.toml", "mount = [\"~/notes\"]\n");
        read().fails().says("sandbox.toml is not trusted, so it cannot set mount");

        let shown = world.sandbox(["trust"]).done().ok();
        assert!(shown.contains(&format!("mount = {}/notes:ro", world.home.display())), "{shown}");
        let trusted = read().exits(0);
        assert_eq!((trusted.stdout.as_str(), trusted.stderr.as_str()), ("canary\n", ""));

        world.write("sandbox.toml", "mount = [\"~/notes\"]\nallow = [\"more.test\"]\n");
        read().fails().says("has changed since you trusted it");
        world.sandbox(["trust"]).done().ok();
        read().ok();
        world.sandbox(["trust", "--revoke"]).done().ok();
        read().fails();
    });
}

#[test]
fn on_a_terminal_trust_shows_the_grants_and_asks_first() {
    let world = World::new();
    world.write("sandbox.toml", "allow = [\"ok.test\"]\n");
    let trust = |typed: &str| world.host(&format!("echo {typed} | script -qec 'sandbox trust' /dev/null"));
    let declined = trust("").exits(1).stdout;
    assert!(declined.contains("allow = ok.test\r\nTrust it?"), "{declined}");
    assert!(values(&policy(&world, &[]).json(), "allow").is_empty());
    trust("y").ok();
    assert_eq!(values(&policy(&world, &[]).json(), "allow"), ["ok.test"]);
}

#[test]
fn an_untrusted_file_hides_paths_and_lowers_limits_at_once() {
    let world = World::new();
    world.guest("test -e src/lib.txt").ok();
    world.write("sandbox.toml", "hide = [\"lib.txt\"]\n");
    assert_eq!(world.guest("test ! -e src/lib.txt").exits(0).stderr, "");
    world.write("sandbox.toml", "timeout = \"1s\"\n");
    world.guest("sleep 30").exits(124);
}

#[test]
fn an_untrusted_file_gets_nothing_else() {
    let world = World::new();
    world.write(USER_FILE, "memory = \"1g\"\ncpus = 1\ntimeout = \"1m\"\ncaches = false\nfail-on-deny = true\n");
    let before = policy(&world, &[]).json();
    let asks = [
        "allow = [\"@npm\"]",
        "add-host = [\"a.test:192.0.2.1\"]",
        "publish = [80]",
        "env = [\"AWS_*\"]",
        "secret = [\"TOKEN@a.test\"]",
        "mount = [\"~:rw\"]",
        "write = \"discard\"",
        "memory = \"2g\"",
        "cpus = 2",
        "timeout = \"none\"",
        "caches = true",
        "fail-on-deny = false",
        "image = \"registry.test/a\"",
        "setup = [\"true\"]",
        "platform = \"kvm\"",
        "profile = \"strict\"",
    ];
    world.write("sandbox.toml", asks.join("\n"));
    let after = policy(&world, &[]).says("is not trusted").json();
    assert_eq!(after["settings"], before["settings"]);
    assert_eq!(after["withheld"].as_array().unwrap().len(), asks.len());
    let granted = world.sandbox(["trust", "--json"]).done().json();
    assert_eq!((granted["grants"].as_array().unwrap().len(), &granted["withheld"]), (asks.len(), &json!([])));
    assert_eq!(policy(&world, &[]).json()["withheld"], json!([]));
}

#[test]
fn an_empty_allow_list_allows_nothing() {
    let world = World::new();
    world.write(USER_FILE, "allow = [\"ok.test\"]\n");
    assert_eq!(values(&policy(&world, &[]).json(), "allow"), ["ok.test"]);
    world.write("sandbox.toml", "allow = []\n");
    assert_eq!(values(&policy(&world, &[]).json(), "allow"), [""; 0]);
}

#[test]
fn even_a_trusted_file_cannot_unhide_pick_a_looser_profile_or_name_a_secrets_source() {
    let world = World::new();
    world.write(".env", "canary\n");
    world.write(USER_FILE, "[profiles.open]\nwrite = \"direct\"\nhide-untracked = [\"!.env\"]\n");
    world.write("sandbox.toml", "profile = \"open\"\nhide-untracked = [\"!.env\"]\nhide = [\"!.env\"]\n");
    world.sandbox(["trust"]).done().ok();
    world.guest("test ! -s .env").exits(0).says("cannot loosen hide, hide-untracked, profile");
    assert_eq!(values(&policy(&world, &[]).json(), "write"), ["review"]);
    assert_eq!(world.guest_with(&["--profile", "open"], "cat .env").ok(), "canary\n");

    world.write("sandbox.toml", "[secrets.TOKEN]\ncommand = \"touch ran\"\n");
    world.sandbox(["trust"]).done().exits(125).says("belongs in your own config");
    world.write("sandbox.toml", "[profiles.default]\nwrite = \"direct\"\n");
    policy(&world, &[]).exits(125).says("belongs in your own config");
}

#[test]
fn trust_belongs_to_one_checkout() {
    let world = World::new();
    world.write("sandbox.toml", "allow = [\"ok.test\"]\n");
    world.sandbox(["trust"]).done().ok();
    world.host("cp -r . ../copy").ok();
    assert_eq!(values(&policy(&world, &[]).json(), "allow"), ["ok.test"]);
    assert_eq!(values(&policy(&world, &["-C", "../copy"]).json(), "allow"), [""; 0]);
}

#[test]
fn a_job_that_trusts_the_base_branch_is_not_loosened_by_a_pull_request() {
    let world = World::new();
    world.write("sandbox.toml", "allow = [\"ok.test\"]\n");
    world.host("git add .; git commit -qm policy; git checkout -qb change").ok();
    let in_ci = || {
        world.sandbox(["trust", "--ref", "main"]).done().ok();
        policy(&world, &[]).json()
    };
    assert_eq!(values(&in_ci(), "allow"), ["ok.test"]);
    world.write("sandbox.toml", "allow = [\"ok.test\", \"evil.test\"]\n");
    world.host("git commit -qam more").ok();
    assert_eq!(values(&in_ci(), "allow"), [""; 0]);
    world.sandbox(["trust", "--ref", "nowhere"]).done().exits(125).says("cannot read nowhere:sandbox.toml");
}

#[test]
fn a_link_cannot_redirect_a_trusted_mount() {
    let world = World::new();
    world.write("data/x", "");
    world.write("sandbox.toml", "mount = [\"data:rw\"]\n");
    world.sandbox(["trust"]).done().ok();
    assert_eq!(values(&policy(&world, &[]).json(), "mount").len(), 1);
    world.host("rm -r data; ln -s .. data").ok();
    policy(&world, &[]).exits(125).says("goes through a link");
}

#[test]
fn policy_is_read_from_the_host_and_never_from_the_draft() {
    let world = World::new();
    world.write("sandbox.toml", "hide = [\"README.md\"]\n");
    world.guest(": > sandbox.toml").ok();
    world.guest("test ! -s sandbox.toml; test ! -e README.md").ok();
}

#[test]
fn a_record_of_trust_from_a_later_version_is_an_error() {
    let world = World::new();
    world.write("sandbox.toml", "allow = [\"ok.test\"]\n");
    world.sandbox(["trust"]).done().ok();
    world.host("sed -i 's/\"version\":1/\"version\":2/' ~/.local/state/sandbox/trust/*").ok();
    policy(&world, &[]).exits(125).says("has version 2");
    world.sandbox(["trust"]).done().ok();
    policy(&world, &[]).ok();
}
