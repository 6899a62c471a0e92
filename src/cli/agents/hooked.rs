//! `sandbox hooked`: what a hook has the agent run. One command, in the sandbox of the agent's session.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use crate::checkout::Checkout;
use crate::cli::sandboxes::prepare::prepare;
use crate::cli::sandboxes::summary::Summary;
use crate::cli::settings::Flags;
use crate::cli::{Context, Exit, say};
use crate::draft::Draft;
use crate::error::hinted;
use crate::mcp::shell_argv;
use crate::policy::{Policy, WriteMode};
use crate::review::{Pending, Scope};
use crate::run::{Grant, Invocation, Session, Stdio, Tenure, live};
use crate::state::{self, Dirs};
use crate::text::count;

/// For an agent that ends without saying so.
const IDLE: Duration = Duration::from_mins(30);

// The folder is remembered in the guest, so the host's shell never goes where the guest says.
// Neither piece has a newline, which would shift the line numbers in the command's errors.
const RESUME: &str = r#"{ IFS= read -r _in <"$SANDBOX_CWD" && cd -- "$_in"; } 2>/dev/null; "#;
const REMEMBER: &str =
    r#"_in=$PWD; trap '{ set +x; [ "$PWD" = "$_in" ] || pwd >|"$SANDBOX_CWD" || :; } 2>/dev/null' EXIT; "#;

/// Run one command of an agent; `sandbox hook` writes this call
#[derive(clap::Args)]
pub struct Args {
    session: String,
    checkout: PathBuf,
    #[arg(long, default_value = "given")]
    folder: Folder,
    #[command(flatten)]
    summary: Summary,
    #[arg(last = true, required = true)]
    script: String,
    #[command(flatten)]
    flags: Flags,
}

/// Where a command starts.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Folder {
    /// In the caller's folder
    Given,
    /// Where the last command of the next kind ended
    Last,
    /// There too, and its own `cd` lasts
    Kept,
}

pub fn command_line(
    session: &str,
    checkout: &Checkout,
    folder: Folder,
    flags: &Flags,
    script: &str,
) -> Result<Vec<String>> {
    let own = std::env::current_exe().context("cannot find this program's own file")?;
    let own = own.to_str().context("this program's path is not UTF-8")?;
    let mut words: Vec<String> = [own, "hooked", session, &checkout.root.to_string_lossy()].map(String::from).into();
    words.extend(match folder {
        Folder::Given => None,
        Folder::Last => Some("--folder=last".into()),
        Folder::Kept => Some("--folder=kept".into()),
    });
    words.extend(flags.to_args());
    words.extend(["--apply-on-failure", "--", script].map(String::from));
    Ok(words)
}

/// Ends the sandboxes whose names begin with `prefix`.
pub fn stop_all(dirs: &Dirs, prefix: &str, except: Option<&str>) {
    for sandbox in live::list(dirs) {
        if let Some(Tenure::Named { name, .. }) = sandbox.tenure
            && name.starts_with(prefix)
            && Some(&*name) != except
        {
            Session::attach(dirs, &name).and_then(Session::stop).ok();
        }
    }
}

/// Work of earlier runs that nobody has applied makes the agent's tree differ from that of its commands.
fn say_what_is_held(checkout: &Checkout, context: &Context) -> Result<()> {
    let draft = Draft::open(&context.dirs, checkout)?;
    if let held @ 1.. = Pending::find(&mut draft.lock()?, &Scope::default())?.listed().count() {
        let changes = count(held, "earlier change");
        say(format!("only they see {changes} held for review; ask the user for: sandbox diff | apply | discard"));
    }
    Ok(())
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let checkout = Checkout::find(&self.checkout, &context.dirs)?;
        let outside = format!("{} is outside the project {}", context.cwd.display(), checkout.root.display());
        ensure!(context.cwd.starts_with(&checkout.root), hinted(outside, "run the command from the project"));
        let policy = self.flags.load(context, &checkout)?.policy;
        let session = self.join(&policy, &checkout, context)?;

        let prelude = match self.folder {
            Folder::Given => String::new(),
            Folder::Last => RESUME.into(),
            Folder::Kept => [RESUME, REMEMBER].concat(),
        };
        let mut invocation = Invocation::new(shell_argv(&policy, &(prelude + &self.script)), context.cwd.clone());
        let memo = format!("/tmp/.cwd-{}", &state::digest(context.cwd.as_os_str().as_encoded_bytes())[..8]);
        invocation.env.push(("SANDBOX_CWD".into(), memo.into()));
        // An agent may kill this process, and must still come to see what the command wrote.
        invocation.hands_on = true;
        let outcome = session.attend(invocation, Stdio::inherit()?, &mut |notice| self.summary.notify(notice))?;
        if !outcome.refusals.is_empty() {
            say(
                "only the user can allow that, in the hook's flags or a trusted sandbox.toml; ask them if it is needed",
            );
        }
        self.summary.conclude(&outcome, context, &checkout)
    }

    /// The policy is part of the name, so that a change to it, looser or tighter, holds from the next command.
    fn join(&self, policy: &Policy, checkout: &Checkout, context: &Context) -> Result<Session> {
        let family = format!("{}-{}", self.session, &checkout.id()[..8]);
        let name = format!("{family}-{}", &state::digest(&serde_json::to_vec(policy)?)[..16]);
        let attach = || Session::attach(&context.dirs, &name);
        attach().or_else(|_| {
            stop_all(&context.dirs, &family, Some(&name));
            let (plan, secrets) = prepare(&self.flags, context, checkout)?;
            let tenure = Tenure::Named { name: name.clone(), idle: Some(IDLE), tied: false };
            match Session::open(&plan, Grant { tenure, secrets }) {
                Ok(started) => {
                    let kept = if policy.write == WriteMode::Apply { "/tmp and what git ignores" } else { "/tmp" };
                    say(format!("started a sandbox for shell commands; only they see what they write to {kept}"));
                    say_what_is_held(checkout, context)?;
                    Ok(started)
                }
                // Another command of the session may have started it meanwhile.
                Err(error) => attach().map_err(|_| error),
            }
        })
    }
}
