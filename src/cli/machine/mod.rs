//! Verbs that look after the installation.

mod completions;
mod setup;

#[allow(unused_imports)]
pub use setup::ensure_runsc;

use super::{Context, Exit};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Install or update runsc, without root
    Setup(setup::Args),
    /// Print the completion script for a shell
    Completions(completions::Args),
}

impl Verb {
    pub fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Setup(args) => args.run(context),
            Self::Completions(args) => args.run(),
        }
    }
}
