//! Whether gVisor's KVM platform works here. Where it does not, runsc can hang instead of failing.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::Runsc;
use crate::error::hinted;
use crate::state::{self, Dirs};
use crate::text::GuestText;

/// A boot takes a tenth of a second.
const PATIENCE: Duration = Duration::from_secs(5);
const USE_SYSTRAP: &str = "KVM needs bare metal; elsewhere use --platform systrap";

/// Boots an empty sandbox on KVM. A success is remembered until the machine restarts or runsc changes.
pub fn check_kvm(runsc: &Runsc, dirs: &Dirs) -> Result<()> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let remembered = || state::cached(&dirs.cache.join("kvm.json"), &(&boot, runsc), || trial(&runsc.path, dirs));
    open_device().and_then(|()| remembered()).context("cannot use the KVM platform")
}

fn open_device() -> Result<()> {
    match File::options().read(true).write(true).open("/dev/kvm") {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!(hinted("you may not open /dev/kvm", "`sudo usermod -aG kvm \"$USER\"`, then log in again"))
        }
        Err(error) => bail!(hinted(format!("cannot open /dev/kvm: {error}"), USE_SYSTRAP)),
    }
}

fn trial(runsc: &Path, dirs: &Dirs) -> Result<()> {
    state::create_private_dir(&dirs.cache)?;
    let scratch = tempfile::tempdir_in(&dirs.cache)?;
    let mut log = tempfile::tempfile_in(&scratch)?;
    let mut command = Command::new(runsc);
    command.env_clear().env("TMPDIR", scratch.path()).current_dir("/").arg("--root").arg(scratch.path());
    command.args(["--platform=kvm", "--network=none", "--ignore-cgroups", "--rootless", "do", "/bin/sh", "-c", ":"]);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.try_clone()?).spawn()?;
    let deadline = Instant::now() + PATIENCE;
    while child.try_wait()?.is_none() {
        if Instant::now() > deadline {
            // Its own children have asked the kernel to be killed along with it.
            child.kill().and_then(|()| child.wait())?;
            bail!(hinted(format!("a sandbox did not start on it in {} seconds", PATIENCE.as_secs()), USE_SYSTRAP));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    if child.wait()?.success() {
        return Ok(());
    }
    let mut said = Vec::new();
    log.rewind().and_then(|()| log.take(400).read_to_end(&mut said))?;
    bail!(hinted(format!("runsc failed on it: {}", GuestText::new(said.trim_ascii())), USE_SYSTRAP))
}
