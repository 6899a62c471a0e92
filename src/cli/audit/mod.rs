//! The verb that reads the audit trail.

mod log;
mod page;

use super::{Context, Exit};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Show what a run executed, reached and changed
    Log(log::Args),
}

impl Verb {
    pub fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Log(args) => args.run(context),
        }
    }
}
