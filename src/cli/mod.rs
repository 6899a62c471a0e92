//! The command line: parse, call, print. Only this layer prints or exits.

mod agents;
mod audit;
mod batch;
mod draft;
mod machine;
mod output;
mod sandboxes;
mod settings;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::Parser;
use nix::fcntl::OFlag;

pub use output::{print, print_json, say, use_colour};

use crate::checkout::Checkout;
use crate::error::{Failure, hinted};
use crate::guest::files::FILES_ROLE;
use crate::run::keeper::KEEPER_ROLE;
use crate::state::Dirs;
use crate::wire::control::INIT_ROLE;

/// Run code nobody reviewed under gVisor, and review what it changed
#[derive(Parser)]
#[command(name = "sandbox", version, max_term_width = 100)]
pub struct Cli {
    /// Work as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true, value_hint = clap::ValueHint::DirPath)]
    directory: Option<PathBuf>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    #[command(flatten)]
    Sandboxes(Box<sandboxes::Verb>),
    #[command(flatten)]
    Draft(draft::Verb),
    #[command(flatten)]
    Audit(audit::Verb),
    #[command(flatten)]
    Batch(Box<batch::Verb>),
    #[command(flatten)]
    Agents(Box<agents::Verb>),
    #[command(flatten)]
    Settings(settings::Verb),
    #[command(flatten)]
    Machine(machine::Verb),
}

/// The process's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    pub const OK: Self = Self(0);
    /// The verb worked, and its answer is no: a conflict, a failed check, a failed task.
    pub const NO: Self = Self(1);
    /// The tool itself failed.
    pub const FAILED: Self = Self(125);
}

/// Where a verb was called from.
pub struct Context {
    /// The working folder after `-C`, without links.
    pub cwd: PathBuf,
    pub dirs: Dirs,
}

impl Context {
    pub fn checkout(&self) -> Result<Checkout> {
        Checkout::find(&self.cwd, &self.dirs)
    }

    /// Opens a file that the user named for a result. A link in the checkout cannot redirect it.
    pub fn create_output(&self, path: &Path) -> Result<File> {
        let inside = self.checkout().and_then(|checkout| Ok((checkout.relative(&self.cwd, path)?, checkout.tree()?)));
        let Ok((inner, tree)) = inside else { return Ok(File::create(path)?) };
        match tree.open_at(&inner, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC, 0o666) {
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                Err(hinted("it goes through a link in the checkout", "name a path without one").into())
            }
            opened => Ok(opened?.into()),
        }
    }
}

pub fn main() -> ExitCode {
    let result = match std::env::args_os().nth(1) {
        Some(role) if role == INIT_ROLE => crate::guest::init().map(|()| Exit::OK),
        Some(role) if role == FILES_ROLE => crate::guest::files::main().map(|()| Exit::OK),
        Some(role) if role == KEEPER_ROLE => crate::run::keeper::main().map(|()| Exit::OK),
        _ => Cli::try_parse().map_or_else(explain_usage, dispatch),
    };
    let exit = result.unwrap_or_else(|error| {
        output::fail(&Failure::from(&error));
        Exit::FAILED
    });
    crate::run::interrupt_calling_script();
    agents::final_status(exit).0.into()
}

fn explain_usage(usage: clap::Error) -> Result<Exit> {
    usage.print().ok();
    Ok(if usage.use_stderr() { Exit::FAILED } else { Exit::OK })
}

fn dispatch(cli: Cli) -> Result<Exit> {
    if let Some(directory) = &cli.directory {
        std::env::set_current_dir(directory).with_context(|| format!("cannot enter {}", directory.display()))?;
    }
    let cwd = std::env::current_dir().context("cannot find the working folder")?;
    let context = Context { cwd, dirs: Dirs::locate()? };
    match cli.verb {
        Verb::Sandboxes(verb) => verb.run(&context),
        Verb::Draft(verb) => verb.run(&context),
        Verb::Audit(verb) => verb.run(&context),
        Verb::Batch(verb) => verb.run(&context),
        Verb::Agents(verb) => verb.run(&context),
        Verb::Settings(verb) => verb.run(&context),
        Verb::Machine(verb) => verb.run(&context),
    }
}
