//! `sandbox completions`.

use clap::CommandFactory;

use crate::cli::{Cli, Exit, print};

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sandbox", &mut script);
        print(script)?;
        Ok(Exit::OK)
    }
}
