//! `sandbox setup`, and the same step on a first run.

use std::path::Path;

use anyhow::{Context as _, Result};
use indicatif::MultiProgress;

use crate::checkout::Checkout;
use crate::cli::{Context, Exit, print_json, say};
use crate::runsc::{self, Installed, Outcome, Runsc, Source};
use crate::text::GuestText;

#[derive(clap::Args)]
pub struct Args {
    /// Use only this source [default: upstream, then apt]
    #[arg(long, value_name = "SOURCE")]
    from: Option<Source>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let checkout = super::surrounding_checkout(context);
        let installed = install(context, self.from, checkout.as_deref())?;
        super::self_test::run(&context.dirs).context("runsc is installed, but sandboxes do not work here yet")?;
        say("a test run worked; try `sandbox run -- COMMAND` in a project");
        if self.json {
            let Installed { runsc, source, outcome, .. } = installed;
            let (path, version) = (runsc.path, runsc.version);
            print_json(&serde_json::json!({ "path": path, "version": version, "source": source, "outcome": outcome }))?;
        }
        Ok(Exit::OK)
    }
}

/// The runsc to run with, installed first if there is none.
pub fn ensure_runsc(context: &Context, checkout: &Checkout) -> Result<Runsc> {
    if let Some(runsc) = Runsc::find(&context.dirs, Some(&checkout.root))? {
        return Ok(runsc);
    }
    say("no recent runsc found; installing one, as `sandbox setup` does");
    Ok(install(context, None, Some(&checkout.root))?.runsc)
}

fn install(context: &Context, from: Option<Source>, checkout: Option<&Path>) -> Result<Installed> {
    let installed = runsc::install(&context.dirs, from, checkout, &MultiProgress::new())?;
    let Installed { runsc: Runsc { path, version, .. }, source, outcome, passed_over } = &installed;
    for reason in passed_over {
        say(format_args!("passed over {}", GuestText::new(reason)));
    }
    match outcome {
        Outcome::Installed => say(format_args!("installed runsc {version} from {source} as {}", path.display())),
        Outcome::Unchanged => say(format_args!("runsc {version} is installed, and {source} has nothing newer")),
    }
    Ok(installed)
}
