//! One real sandboxed command, which is the only proof that a machine can run them.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::error::hinted;
use crate::state::{self, Dirs};
use crate::text::GuestText;

/// It has a checkout, settings and state of its own, so it neither depends on the user's nor adds to them.
pub fn run(dirs: &Dirs) -> Result<()> {
    let scratch = dirs.state.join(format!("self-test-{}", state::random_hex(4)?));
    let checkout = scratch.join("checkout");
    // An empty `.git` ends the search for a checkout here.
    state::create_private_dir(&checkout.join(".git"))?;
    let mut command = Command::new(std::env::current_exe().context("cannot find this program")?);
    command.args(["run", "--cold", "--quiet", "--", "/bin/sh", "-c", "echo written >proof && echo sandboxed"]);
    command.env("XDG_STATE_HOME", scratch.join("state")).env("XDG_CONFIG_HOME", scratch.join("config"));
    let output = command.current_dir(&checkout).stdin(Stdio::null()).output();
    let leaked = checkout.join("proof").exists();
    state::remove_tree(&scratch).ok();
    let output = output.context("cannot start a test run")?;
    if output.status.success() && output.stdout == b"sandboxed\n" && !leaked {
        return Ok(());
    }
    let said = GuestText::lines(output.stderr.trim_ascii()).to_string();
    let (message, hint) = said.split_once("\n  hint: ").unwrap_or((&said, "`sandbox doctor` tries each requirement"));
    let message = if message.is_empty() { "it did not behave as a sandboxed one" } else { message };
    bail!(hinted(format!("a test run failed: {}", message.trim_start_matches("sandbox: ")), hint))
}
