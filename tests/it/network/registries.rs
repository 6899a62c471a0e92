//! One small install with each preset alone, from the registry that this machine's tool is set to use.

use super::{refusals, with_cargo};
use crate::support::{Finish, World};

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
