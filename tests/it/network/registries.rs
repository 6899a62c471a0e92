//! One small install with each preset alone: from the registry that this machine's tool is set to use, and a private one.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use super::tools::{PNPM, YARNS, python_tool, tool, with};
use super::{refusals, with_cargo};
use crate::support::{Finish, Live, World, eventually};

fn npm_tool(package: &str) -> PathBuf {
    tool(package, &["npm", "install", "--no-audit", "--ignore-scripts", package, "--prefix"]).join("node_modules")
}

/// `found` is where the package must then be in the guest, and must not be on the host.
fn installs(world: &World, preset: &str, script: &str, found: &str) {
    let run = world.sandbox(["run", "--allow", preset, "--", "sh", "-ec", &format!("{script}; ls -d {found}")]);
    let done = with_cargo(run).done().exits(0);
    assert!(refusals(&done).is_empty(), "{done:?}");
    world.host(&format!("ls -d {found}")).fails();
    assert_eq!(world.host("git status --porcelain --untracked-files=no").ok(), "");
}

#[test]
fn npm_installs_with_its_preset_alone() {
    let world = World::new();
    world.write("package.json", "{}");
    installs(&world, "@npm", "npm install is-number@7.0.0", "~/.npm/_cacache/content-v2 node_modules/is-number");
}

#[test]
fn pip_installs_with_its_preset_alone() {
    installs(&World::new(), "@pypi", "python3 -m pip install --target build six==1.16.0", "build/six.py");
}

#[test]
fn cargo_fetches_with_its_preset_alone() {
    let world = World::new();
    world.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nitoa = '1'\n");
    world.write("src/lib.rs", "");
    installs(&world, "@cargo", "cargo fetch", "~/.cargo/registry/cache/*/itoa-*");
}

#[test]
fn pnpm_installs_with_its_preset_alone() {
    let world = World::new();
    world.write("package.json", r#"{"dependencies": {"is-number": "7.0.0"}}"#);
    let run = world.sandbox(["run", "--allow=@npm", "--", "sh", "-ec", "pnpm install; ls node_modules/*/index.js"]);
    let done = with(PNPM, run).done().exits(0);
    assert!(refusals(&done).is_empty() && !world.exists("pnpm-lock.yaml"), "{done:?}");
}

#[test]
fn pnpm_has_the_same_store_on_the_host_and_inside() {
    for variable in ["", "PNPM_HOME", "XDG_DATA_HOME"] {
        let world = World::new();
        world.write("package.json", "{}");
        world.write("../../moved/.keep", "");
        world.host("ln -s ~/.local/share/sandbox ../../moved/").ok();
        let run = |script: &str| {
            let mut shell = with(PNPM, world.command("sh"));
            shell.envs((!variable.is_empty()).then(|| (variable, world.base.join("moved"))));
            shell.envs(std::env::var_os("SSL_CERT_FILE").map(|file| ("SSL_CERT_FILE", file)));
            shell.args(["-ec", script]).done().ok()
        };
        run("pnpm add ms@2.1.3; rm -r node_modules; sandbox run -- pnpm install --offline; sandbox discard");
        run("pnpm install; sandbox run --allow @npm -- pnpm add is-odd@3.0.1");
        run("sandbox apply --ignored; pnpm add is-number@7.0.0");
        assert_eq!(run("sandbox run -- pnpm store path"), run("pnpm store path"));
    }
}

#[test]
fn yarn_installs_with_its_preset_alone() {
    for yarn in YARNS {
        let world = World::new();
        world.write("package.json", "{}");
        let run = world.sandbox(["run", "--allow=@npm", "--", "sh", "-ec", "yarn add ms@2.1.3; grep ms@ yarn.lock"]);
        let done = with(yarn, run).done().exits(0);
        assert!(refusals(&done).is_empty(), "{done:?}");
    }
}

#[test]
fn cargo_learns_its_public_index_whatever_its_default_registry() {
    let policy = |variables: &[(&str, &str)]| {
        let world = World::new();
        let mut run = with_cargo(world.sandbox(["policy", "--allow=@cargo"]));
        let shown = run.envs(variables.iter().copied()).done().ok();
        shown.lines().filter(|line| line.contains("GET ")).map(String::from).collect::<Vec<_>>()
    };
    let index = ("CARGO_REGISTRIES_M_INDEX", "sparse+http://localhost:1/index/");
    let usual = policy(&[index]);
    assert!(usual.len() > 1, "{usual:?}");
    assert_eq!(policy(&[index, ("CARGO_REGISTRY_DEFAULT", "m")]), usual);
}

#[test]
fn uv_syncs_with_its_preset_alone() {
    let world = World::new();
    let uv = python_tool("uv");
    world.host(&format!("cp {}/bin/uv uv", uv.display())).ok();
    world.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['six==1.16.0']\n");
    installs(&world, "@pypi", "./uv sync", "uv.lock .venv/lib/*/site-packages/six.py");
}

#[test]
fn a_private_verdaccio_serves_installs_with_a_token_that_stays_out_and_takes_no_publish() {
    let world = World::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (place, access) = (format!("//127.0.0.1:{port}/"), "{access: $authenticated, publish: $authenticated}");
    let settings = format!("storage: store\nauth: {{htpasswd: {{file: users}}}}\npackages: {{'**': {access}}}\n");
    world.write("../verdaccio/config.yaml", settings + "log: {type: stdout, level: fatal}\n");
    let mut server = world.command(npm_tool("verdaccio@6").join(".bin/verdaccio"));
    server.args(["--config", "../verdaccio/config.yaml", "--listen", &format!("127.0.0.1:{port}")]);
    let _server = Live::start(&mut server);
    eventually("verdaccio listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let user = r#"-H 'content-type: application/json' -d '{"name": "me", "password": "a-long-password"}'"#;
    let login = world.host(&format!("curl -sf -X PUT {user} http:{place}-/user/org.couchdb.user:me")).json();
    let token = login["token"].as_str().unwrap();
    world.write("../.npmrc", format!("registry=http:{place}\n{place}:_authToken={token}\nupdate-notifier=false\n"));
    world.write("../lib/package.json", r#"{"name": "lib", "version": "1.0.0"}"#);
    world.host("cd ../lib; npm publish").ok();
    world.write("package.json", r#"{"name": "app", "version": "1.0.0"}"#);

    let install =
        "npm install --no-audit lib; ls -d node_modules/lib; env; grep -rah '' ~/.npmrc ~/.npm package-lock.json";
    let seen = world.guest_with(&["--allow=@npm"], install).ok();
    assert!(seen.contains("node_modules/lib\n") && !seen.contains(token));
    let publish = format!("npm publish --{place}:_authToken={token}");
    world.guest_with(&["--allow=@npm"], &publish).fails().says("E403").says("refused PUT");
    assert!(!world.exists("../verdaccio/store/app"));
    world.guest_with(&["--allow=@npm", &format!("--allow=PUT localhost:{port}/app")], &publish).ok();
    assert!(world.exists("../verdaccio/store/app"));
}
