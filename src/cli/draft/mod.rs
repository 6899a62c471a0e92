//! Verbs that show the draft and let it out.

use super::{Context, Exit};

#[derive(clap::Subcommand)]
pub enum Verb {}

impl Verb {
    pub fn run(self, _context: &Context) -> anyhow::Result<Exit> {
        match self {}
    }
}
