//! Settings of cargo, pip and uv that change what is installed, as the tools inside see them.

use super::presets::{SEARCH, TOKEN, registry};
use super::tools::python_tool;
use super::{Networked, with_cargo};
use crate::support::{Finish, World};

#[test]
fn cargo_keeps_to_a_publish_age_and_a_mirror_from_included_files() {
    let world = World::new();
    let server = registry(&world, TOKEN.into());
    world.write("../served/index/config.json", r#"{"dl": "{origin}/crates", "auth-required": true}"#);
    let entry = |version: &str, time: String| {
        let rest = format!(r#""deps": [], "features": {{}}, "cksum": "{:064}", "pubtime": "{time}""#, 0);
        format!("{{\"name\": \"lib\", \"vers\": \"{version}\", {rest}}}\n")
    };
    let young = entry("1.1.0", format!("{:.0}", jiff::Timestamp::now()));
    world.write("../served/index/3/l/lib", entry("1.0.0", "2020-01-01T00:00:00Z".into()) + &young);
    let own = "\u{feff}include = ['more/a.toml', { path = 'none.toml', optional = true }]\r\n\
        [source.crates-io]\r\nreplace-with = 'own'\r\n[registry]\r\nglobal-min-publish-age = '7 days'\r\n";
    world.write("../.cargo/config.toml", own);
    world.write("../.cargo/more/a.toml", format!("include = ['b.toml']\n[registries.own]\ntoken = '{TOKEN}'\n"));
    let index = format!("[registries.own]\nindex = 'sparse+{}/index/'\n", server.url());
    world.write("../.cargo/more/b.toml", index + "[registry]\nglobal-min-publish-age = '0 days'\n");
    world.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nlib = '1'\n");
    world.write("src/lib.rs", "");

    let script = format!("cargo generate-lockfile; grep '\"1\\.' Cargo.lock; rm Cargo.lock; {SEARCH}");
    let run = || with_cargo(world.networked(&["--allow=@cargo"], &script));
    assert_eq!(run().done().ok(), "version = \"1.0.0\"\n");
    assert_eq!(run().env("CARGO_RESOLVER_INCOMPATIBLE_PUBLISH_AGE", "allow").done().ok(), "version = \"1.1.0\"\n");
    world.write("../.cargo/more/b.toml", "include = ['a.toml']\n");
    run().done().exits(125).says("includes files without end");
    world.net(&[], "true").ok();
}

#[test]
fn pip_has_its_upload_date_and_its_rules_for_releases_in_order() {
    let world = World::new();
    world.host(&format!("cp -r {}/pip pip", python_tool("pip").display())).ok();
    let rules = "only-final = :all:\nall-releases = lib\nuploaded-prior-to = 2020-01-01T00:00:00Z\n";
    world.write("../.config/pip/pip.conf", format!("\u{feff}[install]\n{rules}").replace('\n', "\r\n"));
    assert_eq!(world.net(&[], "cat ~/.config/pip/pip.conf").ok(), format!("[global]\n{rules}"));
    let mut run = world.networked(&[], "python3 -m pip download lib");
    run.env("PIP_UPLOADED_PRIOR_TO", "never").done().fails().says("uploaded-prior-to");
}

#[test]
fn uv_has_the_same_settings_as_on_the_host_wherever_they_lie() {
    let world = World::new();
    world.host(&format!("cp {}/bin/uv uv", python_tool("uv").display())).ok();
    let settings = "exclude-newer-package = { lib = '2020-01-01T00:00:00Z' }\nno-build-package = ['lib']\n\
        fork-strategy = 'fewest'\n[pip]\nrequire-hashes = true\n\
        [[index]]\nurl = 'https://ok.test/simple'\nexclude-newer = false\n";
    world.write("../elsewhere/uv/uv.toml", settings);
    let script = "./uv pip install lib --show-settings --link-mode copy | sed -n '/settings: PipSettings/,$p'";
    let moved = world.home.join("elsewhere");
    let on_host = world.command("sh").args(["-c", script]).env("XDG_CONFIG_HOME", &moved).done().ok();
    assert!(on_host.contains("2020-01-01") && on_host.contains("Fewest"), "{on_host}");
    assert_eq!(world.networked(&[], script).env("XDG_CONFIG_HOME", &moved).done().ok(), on_host);
}
