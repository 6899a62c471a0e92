//! Finding the user's programs, never inside the checkout.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::error::hinted;

/// A command for the user's program `name`, to run in `/` with no input.
///
/// Entries of `PATH` that are relative, or lead into `checkout`, are dropped: for the search, and for
/// whatever the program starts in turn.
pub fn host_program(name: &str, checkout: Option<&Path>) -> Result<Command> {
    let is_outside = |path: &PathBuf| {
        let inside = |root| path.starts_with(root) || path.canonicalize().is_ok_and(|real| real.starts_with(root));
        path.is_absolute() && !checkout.is_some_and(inside)
    };
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let path = env::join_paths(env::split_paths(&path).filter(is_outside))?;
    let program = which::which_in_global(name, Some(&path)).ok().and_then(|mut found| found.find(is_outside));
    let missing = || hinted(format!("cannot find `{name}` on PATH"), format!("install {name}"));
    let mut command = Command::new(program.with_context(missing)?);
    command.env("PATH", path).current_dir("/").stdin(Stdio::null());
    Ok(command)
}
