//! A cgroup from the user's systemd, which is how an ordinary user gets one under cgroup v2.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::cgroup::lists;
use super::machine::{CGROUPS, OwnCgroups};
use crate::state;

/// Not looked up on `PATH`, which may lead into the checkout.
const BUSCTL: &str = "/usr/bin/busctl";
const PATIENCE: Duration = Duration::from_secs(1);

/// Whether the user's systemd is running, and has the memory controller to give.
pub fn is_offered() -> bool {
    let uid = nix::unistd::geteuid();
    let manager = Path::new(CGROUPS).join(format!("user.slice/user-{uid}.slice/user@{uid}.service"));
    dirs::runtime_dir().is_some_and(|folder| folder.join("bus").exists())
        && lists(&manager.join("cgroup.controllers"), "memory")
        && Path::new(BUSCTL).exists()
}

/// Moves this process into a new scope that it may divide, and gives that scope's cgroup.
pub fn enter() -> Result<PathBuf> {
    ensure!(is_offered(), "systemd offers no scope");
    let name = format!("sandbox-{}.scope", state::random_hex(6)?);
    let mut call = Command::new(BUSCTL);
    call.args(["--user", "--quiet", &format!("--timeout={}", PATIENCE.as_secs()), "call"]);
    call.args(["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"]);
    call.args(["StartTransientUnit", "ssa(sv)a(sa(sv))", &name, "fail", "3"]);
    call.args(["PIDs", "au", "1", &std::process::id().to_string()]);
    // systemd leaves a delegated unit running when the kernel kills one of its processes for memory.
    call.args(["Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0"]);
    ensure!(
        call.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()?.success(),
        "systemd refused"
    );
    // The call returns once the job is queued.
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(scope) = OwnCgroups::read().v2().filter(|own| own.ends_with(&name)) {
            return Ok(scope);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    bail!("systemd did not start the scope")
}
