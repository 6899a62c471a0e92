//! The runsc binary: finding, installing and scheduling it.

mod apt;
mod kvm;
mod managed;
mod namespaces;
mod probe;
pub mod stubs;
pub mod transfer;
mod upstream;
mod version;
mod waits;

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

pub use kvm::check_kvm;
pub use managed::{Installed, Outcome, Source, gc, install};
pub use namespaces::{NamespaceStep, explain_namespace_failure};
pub use probe::probe_namespaces;
pub use version::{FLOOR, Version};
pub use waits::{spare_waits, without_known_warnings};

use crate::checkout::{host_program, output};
use crate::error::hinted;
use crate::state::{self, Dirs};
use crate::tree::Stamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Runsc {
    /// Without links, so that an update cannot change which binary it names.
    pub path: PathBuf,
    pub version: Version,
    flags: BTreeSet<String>,
}

impl Runsc {
    /// The one on `PATH` if it is recent enough, unless the managed copy is newer: `setup` must take effect.
    pub fn find(dirs: &Dirs, checkout: Option<&Path>) -> Result<Option<Self>> {
        let on_path = on_path(checkout).and_then(|path| Self::remembered(&path, dirs, "path").ok());
        let managed = managed::current(dirs);
        if let Some((path, root)) = managed.as_ref().zip(checkout).filter(|(path, root)| path.starts_with(root)) {
            bail!(hinted(
                format!("refusing to run {}: it is inside the checkout {}", path.display(), root.display()),
                "set XDG_DATA_HOME to a folder outside the checkout",
            ));
        }
        let broken = || hinted("the installed runsc is broken", "`sandbox setup` installs it again");
        let managed = managed.map(|path| Self::remembered(&path, dirs, "managed").with_context(broken)).transpose()?;
        let usable = [managed, on_path].into_iter().flatten().filter(|runsc| runsc.version.is_supported());
        Ok(usable.max_by_key(|runsc| runsc.version.released))
    }

    /// Whether it knows the global flag `name`, with or without dashes. An unknown flag is fatal to runsc.
    pub fn has_flag(&self, name: &str) -> bool {
        self.flags.contains(name.trim_start_matches('-'))
    }

    pub fn is_newer_than_floor(&self) -> bool {
        self.version.released > FLOOR
    }

    fn remembered(path: &Path, dirs: &Dirs, slot: &str) -> Result<Self> {
        let file = dirs.cache.join(format!("runsc-{slot}.json"));
        state::cached(&file, &(path, Stamp::of(path)), || Self::probe(path))
    }

    /// Asks the binary itself.
    fn probe(path: &Path) -> Result<Self> {
        let command = |argument| {
            let mut command = Command::new(path);
            command.arg(argument).env_clear().current_dir("/").stdin(Stdio::null());
            command
        };
        let cannot_run = || format!("cannot run {}", path.display());
        let version =
            Version::parse(&String::from_utf8_lossy(&output(&mut command("--version")).with_context(cannot_run)?))?;
        let listing = command("flags").output().with_context(cannot_run)?;
        let listing = [listing.stdout, listing.stderr].concat();
        let names = |line: &str| Some(line.strip_prefix("  -")?.split_whitespace().next()?.to_owned());
        let flags = String::from_utf8_lossy(&listing).lines().filter_map(names).collect();
        Ok(Self { path: path.into(), version, flags })
    }
}

fn on_path(checkout: Option<&Path>) -> Option<PathBuf> {
    // Most machines have none, and learning that is cheaper than vetting each entry.
    env::split_paths(&env::var_os("PATH")?).find(|folder| folder.join("runsc").exists())?;
    Path::new(host_program("runsc", checkout).ok()?.get_program()).canonicalize().ok()
}
