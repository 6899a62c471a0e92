//! Asks yarn for its default registry, which is not npm's.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::user::{User, url_after, variable};
use crate::state;
use crate::tree::Stamp;

/// The value of the first of `keys` that the user's yarn knows. That there is none is remembered too: a `yarn` on `PATH`
/// may be only corepack's shim, and its user may never run it.
pub fn ask(user: &User, keys: &[&str]) -> Option<String> {
    let program = PathBuf::from(user.tool(&["yarn"]).ok()?.get_program());
    let usual = || user.path("XDG_CACHE_HOME", ".cache").join("node/corepack");
    let downloaded = variable("COREPACK_HOME").map_or_else(usual, PathBuf::from).join("v1/yarn");
    let key = (program.to_str(), keys, [&program, &downloaded].map(|path| Stamp::of(path)));
    let answer = state::cached(&user.dirs.cache.join("presets/yarn"), &key, || {
        let on_path = keys.iter().find_map(|key| value(user.tool(&["yarn"]).ok()?, key));
        // Outside a project the shim wants a version of its own choosing, which it may not have.
        Ok(on_path.or_else(|| {
            let is_shim = program.canonicalize().ok()?.iter().any(|name| name == "corepack");
            let version = fs::read_dir(&downloaded).ok().filter(|_| is_shim)?.flatten().map(|entry| entry.file_name());
            let version = format!("yarn@{}", version.max()?.to_str()?);
            keys.iter().find_map(|key| {
                let mut corepack = user.tool(&["corepack"]).ok()?;
                corepack.arg(&version);
                value(corepack, key)
            })
        }))
    });
    answer.ok()?
}

fn value(mut yarn: Command, key: &str) -> Option<String> {
    yarn.args(["config", "get", key]).env("YARN_ENABLE_TELEMETRY", "0");
    if key == "registry" {
        // Yarn 1 would answer with a setting of npm's, which may change while the answer is kept.
        yarn.arg("--no-default-rc").env_remove("npm_config_registry").env_remove("NPM_CONFIG_REGISTRY");
    }
    yarn.envs([("COREPACK_ENABLE_NETWORK", "0"), ("COREPACK_DEFAULT_TO_LATEST", "0")]);
    let output = yarn.output().ok().filter(|output| output.status.success())?;
    url_after(&String::from_utf8_lossy(&output.stdout), "")
}
