//! What programs use: MCP, the hook, `cp`, the CI recipes and the examples.

mod action;
mod client;
mod cp;
mod examples;
mod hook;
mod mcp;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Finish, World};

/// A file of this repository.
fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Gives `world` the registry that npm uses on this machine, and `command` the means to trust it.
fn with_npm<'a>(world: &World, command: &'a mut Command) -> &'a mut Command {
    let registry = Command::new("npm").args(["config", "get", "registry"]).current_dir("/").done().ok();
    world.write(world.home.join(".npmrc"), format!("registry={registry}"));
    let trust = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "HTTPS_PROXY", "https_proxy"];
    command.envs(trust.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
}

/// An image with no shell and no C library.
fn bare_image(world: &World) -> String {
    let layout = world.base.join("bare");
    let script = "umoci init --layout \"$0\"; umoci new --image \"$0:v1\"; tar -cf \"$0.tar\" README.md
        umoci raw add-layer --image \"$0:v1\" \"$0.tar\"";
    world.command("sh").args(["-ec", script]).arg(&layout).done().ok();
    format!("oci:{}:v1", layout.display())
}
