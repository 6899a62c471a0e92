//! Profiles, the user's config and flags, laid over one another.

use serde_json::json;

use super::{USER_FILE, policy, settings, values};
use crate::support::{Finish, World};

#[test]
fn the_default_grants_no_network_and_caps_memory_processes_and_disk() {
    let default = policy(&World::new(), &[]).json();
    for key in ["allow", "secret", "mount", "publish", "add-host"] {
        assert_eq!(values(&default, key), [""; 0], "{key}");
    }
    assert_eq!(values(&default, "write"), ["review"]);
    for key in ["memory", "pids", "disk"] {
        assert_eq!(settings(&default, key)[0]["origin"]["kind"], "default", "{key}");
    }
}

#[test]
fn no_built_in_profile_passes_a_family_of_variables_or_one_that_sounds_secret() {
    let world = World::new();
    for profile in ["default", "strict", "agent"] {
        let shown = policy(&world, &["--profile", profile]).json();
        assert!(values(&shown, "env").contains(&"PATH"));
        for name in values(&shown, "env") {
            let words = ["*", "TOKEN", "SECRET", "PASS", "KEY", "AUTH", "PROXY", "INDEX"];
            assert!(!words.iter().any(|word| name.contains(word)), "{profile}: {name}");
        }
    }
}

#[test]
fn the_built_in_patterns_hide_secrets_and_leave_sources() {
    let mut builder = ignore::gitignore::GitignoreBuilder::new("/");
    for pattern in values(&policy(&World::new(), &[]).json(), "hide-untracked") {
        builder.add_line(None, pattern).unwrap();
    }
    let patterns = builder.build().unwrap();
    for path in [".env", "a/.env.local", ".envrc", "tls/server.key", ".npmrc", "infra/terraform.tfstate", ".aws/config"]
    {
        assert!(patterns.matched(path, false).is_ignore(), "{path}");
    }
    for (path, is_folder) in [(".env", true), ("src/env.rs", false), ("keys.rs", false), ("id_rsa.pub", false)] {
        assert!(!patterns.matched(path, is_folder).is_ignore(), "{path}");
    }
}

#[test]
fn later_layers_win_lists_add_up_and_each_setting_names_its_origin() {
    let world = World::new();
    world.write(USER_FILE, "memory = \"3g\"\npids = 300\ndisk = \"3g\"\nallow = [\"user.test\"]\n");
    world.write("sandbox.toml", "\npids = 400\ndisk = \"4g\"\nallow = [\"checkout.test\"]\n");
    world.sandbox(["trust"]).done().ok();
    let shown = policy(&world, &["--disk", "9g", "--disk", "5g", "--allow", "flag.test"]).json();
    assert_eq!(values(&shown, "allow"), ["user.test", "checkout.test", "flag.test"]);
    assert_eq!(["memory", "pids", "disk"].map(|key| values(&shown, key)), [["3g"], ["400"], ["5g"]]);
    let origin = |key| &settings(&shown, key)[0]["origin"];
    assert_eq!(origin("write"), &json!({ "kind": "profile", "name": "default" }));
    assert_eq!(origin("memory")["kind"], "user");
    assert_eq!(origin("pids"), &json!({ "kind": "checkout", "file": world.checkout.join("sandbox.toml"), "line": 2 }));
    assert_eq!(origin("disk")["kind"], "flag");

    let page = world.sandbox(["policy"]).done().ok();
    assert!(page.contains("reaches only user.test, checkout.test") && page.contains("sandbox.toml:2)"), "{page}");
}

const EVERY_FLAG: [(&str, &str); 18] = [
    ("profile", "strict"),
    ("allow", "GET api.test/a/*"),
    ("add-host", "api.test:192.0.2.1"),
    ("publish", "8080:80"),
    ("env", "NAME=a b"),
    ("secret", "TOKEN@api.test"),
    ("mount", "/usr/share:ro"),
    ("hide", "-notes*"),
    ("write", "apply"),
    ("memory", "1.5g"),
    ("cpus", "0.5"),
    ("pids", "77"),
    ("disk", "2g"),
    ("timeout", "1m30s"),
    ("image", "registry.test/base:1"),
    ("platform", "kvm"),
    ("fail-on-deny", "true"),
    ("cold", "true"),
];

fn every_flag() -> Vec<String> {
    let flag =
        |(key, value): &(&str, &str)| if *value == "true" { format!("--{key}") } else { format!("--{key}={value}") };
    EVERY_FLAG.iter().map(flag).collect()
}

#[test]
fn each_flag_has_a_key_of_the_same_name_and_meaning() {
    let world = World::new();
    let flagged = world.sandbox(["policy", "--json"]).args(every_flag()).done().json();
    world.write(USER_FILE, EVERY_FLAG.map(|(key, value)| format!("{key} = \"{value}\"\n")).concat());
    let filed = policy(&world, &[]).json();
    assert_eq!((&flagged["profile"], &filed["profile"]), (&json!("strict"), &json!("strict")));
    for (key, _) in &EVERY_FLAG[1..] {
        assert_eq!(settings(&filed, key).last().unwrap()["origin"]["kind"], "user", "{key}");
        assert_eq!(values(&flagged, key), values(&filed, key), "{key}");
    }
}

#[test]
fn strict_shows_no_caches_passes_fewer_variables_and_drops_changes() {
    let world = World::new();
    let run = |profile| {
        let script = "echo ${EDITOR:-unset}; echo x > made";
        world.sandbox(["run", "--profile", profile, "--", "sh", "-c", script]).env("EDITOR", "vi").done().ok()
    };
    assert_eq!(run("strict"), "unset\n");
    world.guest("test ! -e made").ok();
    assert_eq!(run("default"), "vi\n");
    world.guest("test -e made").ok();
    assert_eq!(values(&policy(&world, &["--profile", "strict"]).json(), "caches"), ["false"]);
}

#[test]
fn the_agent_profile_opens_only_the_provider_whose_key_is_set() {
    let world = World::new();
    assert_eq!(values(&policy(&world, &["--profile", "agent"]).json(), "allow"), [""; 0]);
    let shown = world.sandbox(["policy", "--json", "--profile", "agent"]).env("OPENAI_API_KEY", "k").done().json();
    assert_eq!(values(&shown, "allow"), ["api.openai.com:443"]);
    assert_eq!(values(&shown, "secret"), ["OPENAI_API_KEY@api.openai.com"]);
    world.write(USER_FILE, "[secrets.ANTHROPIC_API_KEY]\nfile = \"~/key\"\n");
    assert_eq!(values(&policy(&world, &["--profile", "agent"]).json(), "allow"), ["api.anthropic.com:443"]);
}

#[test]
fn a_profile_of_the_users_extends_another() {
    let world = World::new();
    let config = "memory = \"3g\"\nallow = [\"all.test\"]\n\
        [profiles.base]\nextends = \"strict\"\nmemory = \"2g\"\npids = 99\n\
        [profiles.ci]\nextends = \"base\"\nreset = [\"allow\"]\nallow = [\"ci.test\"]\npids = 88\n";
    world.write(USER_FILE, config);
    let shown = policy(&world, &["--profile", "ci"]).json();
    let expected = [["discard"], ["2g"], ["88"], ["ci.test"]];
    assert_eq!(["write", "memory", "pids", "allow"].map(|key| values(&shown, key)), expected);
    assert_eq!(values(&policy(&world, &[]).json(), "memory"), ["3g"]);
    policy(&world, &["--profile", "bsae"]).exits(125).says("no profile `bsae`").says("did you mean `base`?");

    world.write(USER_FILE, "[profiles.a]\nextends = \"b\"\n[profiles.b]\nextends = \"a\"\n");
    policy(&world, &[]).exits(125).says("circle");
    world.write(USER_FILE, "[profiles.strict]\nwrite = \"direct\"\n");
    policy(&world, &[]).exits(125).says("sandbox.toml:1: the profile `strict` is built in");
}

#[test]
fn the_value_of_a_variable_is_never_shown() {
    let world = World::new();
    for format in [&["--json"][..], &[]] {
        let shown = world.sandbox(["policy", "--env", "NAME=canary"]).args(format).done().ok();
        assert!(shown.contains("NAME=") && !shown.contains("canary"), "{shown}");
    }
}

#[test]
fn a_bad_flag_names_itself_and_the_fix() {
    let world = World::new();
    for (flag, value, fix) in [
        ("--memory", "lots", "512m"),
        ("--memory", "512", "without a unit is bytes"),
        ("--cpus", "0", "0.01"),
        ("--cpus", "NaN", "0.01"),
        ("--pids", "1.5", "whole number"),
        ("--timeout", "1:30", "1h30m"),
        ("--env", "=x", "NAME=VALUE"),
        ("--hide", "a[", ".gitignore"),
        ("--hide", "../x", "leaves the checkout"),
        ("--mount", "/usr:/opt", "same path"),
        ("--allow", "https://ok.test", "leave out"),
    ] {
        policy(&world, &[flag, value]).exits(125).says(&format!("sandbox: {flag}")).says(fix);
    }
}

#[test]
fn policy_lists_what_the_guest_really_sees() {
    let world = World::new();
    world.write("src/.env", "canary");
    world.write("../data/x", "");
    let flags = ["--mount", "~/data", "--hide", "README.md", "--env", "NAME=x", "--allow", "GET ok.test/a*"];
    let reach = &policy(&world, &flags).json()["reach"];
    assert_eq!(reach["hidden"], json!(["README.md", "src/.env"]));
    assert_eq!(reach["hosts"], json!([{ "target": "GET ok.test/a*", "rule": "GET ok.test/a*" }]));
    let texts =
        |key: &str| reach[key].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect::<Vec<_>>();
    assert!(texts("read_only").contains(&world.home.join("data").to_str().unwrap()));
    assert!(texts("variables").contains(&"NAME") && !texts("variables").contains(&"JAVA_HOME"));
    let script = format!(
        "ls -d {}; printenv {}; test ! -e src/.env",
        texts("read_only").join(" "),
        texts("variables").join(" ")
    );
    world.guest_with(&flags, &script).ok();
    assert!(
        world.sandbox(["policy"]).args(flags).done().ok().contains("Hidden in the checkout:\n  README.md, src/.env\n")
    );
}
