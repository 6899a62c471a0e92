//! A checkout's `sandbox.toml`: until it is trusted it widens nothing, and an error in it says where.
#![no_main]

use std::sync::LazyLock;

use sandbox::checkout::Checkout;
use sandbox::config::{FILE_NAME, Loaded, Request};
use sandbox::policy::{Key, Limits, Settings};
use sandbox::state::Dirs;

static HOME: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static DEFAULTS: LazyLock<Settings> = LazyLock::new(|| load(b"").unwrap().origins.settings);

fn load(file: &[u8]) -> anyhow::Result<Loaded> {
    let home = HOME.path();
    let [config, state, data, cache] = ["config", "state", "data", "cache"].map(|name| home.join(name));
    let (dirs, checkout) =
        (Dirs { home: home.into(), config, state, data, cache, job: None }, Checkout { root: home.into(), git: None });
    std::fs::write(home.join(FILE_NAME), file).unwrap();
    let defaults = Limits { memory: 4 << 30, cpus: None, pids: 4096, disk: 8 << 30, timeout: None };
    Request { dirs: &dirs, checkout: &checkout, cwd: home, defaults, profile: None, flags: Vec::new() }.load()
}

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (key, _) = Key::NAMED[usize::from(input.0) % Key::NAMED.len()];
    for file in [input.1.into(), [key.as_bytes(), b" = \"", input.1, b"\""].concat()] {
        match load(&file) {
            Ok(loaded) => assert!(loaded.origins.settings.is_within(&DEFAULTS)),
            Err(error) => assert!(format!("{error:#}").contains(&format!("{FILE_NAME}:")), "{error:#}"),
        }
    }
});
