//! The verb for many repositories.

use super::{Context, Exit};

#[derive(clap::Subcommand)]
pub enum Verb {}

impl Verb {
    pub fn run(self, _context: &Context) -> anyhow::Result<Exit> {
        match self {}
    }
}
