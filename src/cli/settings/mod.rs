//! Verbs that show and approve policy.

mod flags;
mod policy;
mod preview;
mod reach;
mod trust;

pub use flags::Flags;
pub use preview::Preview;

use super::{Context, Exit};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Show what a command could see and do here, and where each setting came from
    Policy(Box<policy::Args>),
    /// Let the checkout's sandbox.toml loosen the sandbox, for as long as it stays unchanged
    Trust(trust::Args),
}

impl Verb {
    pub fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Policy(args) => args.run(context),
            Self::Trust(args) => args.run(context),
        }
    }
}
