//! Verbs that start sandboxes and run commands in them.

mod bundle;
mod exec;
pub(super) mod prepare;
mod ps;
mod repo;
mod report;
mod run;
mod start;
mod stop;
pub(super) mod summary;

use super::{Context, Exit};

#[derive(clap::Subcommand)]
pub enum Verb {
    Run(run::Args),
    Start(start::Args),
    Exec(exec::Args),
    Stop(stop::Args),
    Ps(ps::Args),
    Bundle(bundle::Args),
}

impl Verb {
    pub fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Run(args) => args.run(context),
            Self::Start(args) => args.run(context),
            Self::Exec(args) => args.run(context),
            Self::Stop(args) => args.run(context),
            Self::Ps(args) => args.run(context),
            Self::Bundle(args) => args.run(context),
        }
    }
}
