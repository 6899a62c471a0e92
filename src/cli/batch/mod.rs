//! The verb for many repositories.

mod cluster;
mod outlet;
mod share;
mod start;
mod table;

pub use outlet::{Outlet, settle_write_mode};

use super::{Context, Exit};

#[derive(clap::Subcommand)]
pub enum Verb {
    Batch(Box<start::Args>),
    #[command(name = crate::batch::kubernetes::SHARE_VERB, hide = true)]
    Share(share::Args),
}

impl Verb {
    pub fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Batch(args) => args.run(context),
            Self::Share(args) => args.run(context),
        }
    }
}
