//! Verbs for agents, and for the programs that drive long-lived sandboxes.

mod cp;
mod hook;
mod hooked;
mod landing;
mod mcp;

pub use hook::final_status;

use super::{Context, Exit};

#[derive(clap::Subcommand)]
pub enum Verb {
    Cp(cp::Args),
    Mcp(mcp::Args),
    Hook(hook::Args),
    #[command(hide = true)]
    Hooked(hooked::Args),
}

impl Verb {
    pub fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Cp(args) => args.run(context),
            Self::Mcp(args) => args.run(context),
            Self::Hook(args) => args.run(context),
            Self::Hooked(args) => args.run(context),
        }
    }
}
