//! `sandbox bundle`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use crate::bundle::{self, Launch};
use crate::cli::settings::{Flags, Preview};
use crate::cli::{Context, Exit, say};
use crate::rootfs::environment;

/// Write an OCI bundle for a command, to read or to run with plain runsc
///
/// The bundle has the same root, variables and seccomp filter as a run, and a copy of the checkout
/// without its hidden files. It has no network, draft, limits or log: those need `sandbox run`.
#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
    /// The command and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Preview { checkout, loaded, view, .. } = Preview::of(&self.flags, context)?;
        loaded.notices.iter().for_each(say);
        let launch = Launch { argv: &self.command, env: &environment(&loaded.policy, &view, &[]), cwd: &context.cwd };
        bundle::export(&self.folder, launch, &view, &loaded.policy, &checkout, &context.dirs)?;
        let folder = self.folder.display();
        say(format!("wrote {folder}; as root: runsc --oci-seccomp --network=none run --bundle {folder} NAME"));
        Ok(Exit::OK)
    }
}
