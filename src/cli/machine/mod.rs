//! Verbs that look after the installation.

mod completions;
mod doctor;
mod gc;
mod pull;
mod self_test;
mod setup;

pub use setup::ensure_runsc;

use super::{Context, Exit};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Install or update runsc, without root
    Setup(setup::Args),
    /// Try each requirement, and print the fix for any that fails
    Doctor(doctor::Args),
    /// Remove what is no longer needed, and show the space in use
    Gc(gc::Args),
    /// Fetch an image, or update a tag, and print its digest
    Pull(pull::Args),
    /// Print the completion script for a shell
    Completions(completions::Args),
}

impl Verb {
    pub fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Setup(args) => args.run(context),
            Self::Doctor(args) => args.run(context),
            Self::Gc(args) => args.run(context),
            Self::Pull(args) => args.run(context),
            Self::Completions(args) => args.run(),
        }
    }
}

/// The checkout that no program may be taken from. These verbs also work where there is none.
fn surrounding_checkout(context: &Context) -> Option<std::path::PathBuf> {
    context.checkout().ok().map(|checkout| checkout.root)
}
