//! `sandbox hook`: an agent asks about a shell command, and is told to run another in its place.

use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use clap::CommandFactory;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::hooked::{self, Folder};
use crate::checkout::Checkout;
use crate::cli::settings::Flags;
use crate::cli::{Cli, Context, Exit, print_json, say};
use crate::error::hinted;
use crate::{state, sys};

/// After any other failure, an agent runs the original command on the host.
const BLOCK: Exit = Exit(2);
const LARGEST_EVENT: u64 = 16 << 20;
/// Linux takes 128 KiB in one argument, and the agent adds its own words and quotes.
const LONGEST_COMMAND: usize = 100 << 10;

/// Make an agent's shell commands run in a sandbox; its settings call this
///
/// Each session of the agent gets one long-lived sandbox. The agent's own edits go to the host, so a
/// command's changes are applied as it ends, except for files that git ignores or that `apply` holds back.
/// If anything fails the exit status is 2, which blocks the command.
///
/// In the agent's settings, give `sandbox hook AGENT || exit 2` as the command of the event before a
/// shell tool (PreToolUse, or Gemini's BeforeTool), and of SessionEnd. docs/agents.md has each file.
#[derive(clap::Args)]
pub struct Args {
    /// The agent whose event is on stdin
    agent: Agent,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Agent {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
    Cursor,
}

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    hook_event_name: String,
    session_id: Option<String>,
    /// Cursor's name for a session.
    conversation_id: Option<String>,
    /// Set when the caller is a subagent of Claude Code.
    agent_id: Option<String>,
    cwd: Option<PathBuf>,
    #[serde(default)]
    workspace_roots: Vec<PathBuf>,
    #[serde(default)]
    tool_input: Map<String, Value>,
}

/// Turns every failure of `sandbox hook`, also one to parse its flags, into the status that blocks.
pub fn final_status(exit: Exit) -> Exit {
    let verb_is_hook = || {
        let parsed = Cli::command().ignore_errors(true).try_get_matches();
        parsed.is_ok_and(|matches| matches.subcommand_name() == Some("hook"))
    };
    if exit == Exit::FAILED && verb_is_hook() { BLOCK } else { exit }
}

impl Args {
    pub fn run(mut self, context: &Context) -> Result<Exit> {
        std::panic::set_hook(Box::new(|panic| {
            say(panic);
            sys::exit_now(BLOCK.0.into());
        }));
        let mut input = Vec::new();
        io::stdin().take(LARGEST_EVENT).read_to_end(&mut input)?;
        let not_an_event =
            hinted("stdin holds no event of an agent", "the agent's settings call this verb: see docs/agents.md");
        let mut event: Event = serde_json::from_slice(&input).context(not_an_event)?;
        let session = self.session(&event);
        if event.hook_event_name.eq_ignore_ascii_case("SessionEnd") {
            hooked::stop_all(&context.dirs, &session, None);
            return print_json(&json!({})).map(|()| Exit::OK);
        }
        let Some(Value::String(command)) = event.tool_input.get("command") else {
            bail!(hinted("this call has no shell command to put in the sandbox", "match only the agent's shell tools"));
        };
        let write = self.flags.write.get_or_insert("apply".into()).to_lowercase();
        let hint = "leave --write out, or use `sandbox mcp` to hold changes for review";
        let apart = format!("under --write {write} the agent's own tools would not see its commands' changes");
        ensure!(write == "apply" || write == "direct", hinted(apart, hint));

        let checkout = self.checkout(&event, context)?;
        self.flags.load(context, &checkout)?;
        let words = hooked::command_line(&session, &checkout, self.folder(&event), &self.flags, command)?;
        let wrapped = shlex::try_join(words.iter().map(String::as_str)).context("the command cannot be quoted")?;
        let too_long =
            hinted(format!("the command is longer than {LONGEST_COMMAND} bytes"), "write it to a file, and run that");
        ensure!(wrapped.len() <= LONGEST_COMMAND, too_long);
        event.tool_input.insert("command".into(), wrapped.into());
        print_json(&self.agent.rewrite(event.tool_input)).map(|()| Exit::OK)
    }

    fn session(&self, event: &Event) -> String {
        let id = event.conversation_id.as_ref().or(event.session_id.as_ref()).map_or("", String::as_str);
        let agent = clap::ValueEnum::to_possible_value(&self.agent).map(|value| value.get_name().to_owned());
        format!("{}-{}", agent.unwrap_or_default(), &state::digest(id.as_bytes())[..8])
    }

    /// That of the session. The folder of one command is the model's choice, and must not decide what is shown.
    fn checkout(&self, event: &Event, context: &Context) -> Result<Checkout> {
        let (roots, cwd) = (&event.workspace_roots, event.cwd.as_ref());
        let root = roots.iter().find(|root| cwd.is_some_and(|cwd| cwd.starts_with(root))).or(roots.first());
        let folder = root.or(cwd).unwrap_or(&context.cwd);
        let folder = folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?;
        Checkout::find(&folder, &context.dirs)
    }

    /// Each agent promises its model something else about `cd`.
    fn folder(&self, event: &Event) -> Folder {
        let is_aside = event.tool_input.get("run_in_background") == Some(&Value::Bool(true));
        match self.agent {
            Agent::Codex | Agent::Gemini => Folder::Given,
            _ if event.agent_id.is_some() => Folder::Given,
            _ if is_aside => Folder::Last,
            Agent::Claude | Agent::Cursor => Folder::Kept,
        }
    }
}

impl Agent {
    fn rewrite(self, input: Map<String, Value>) -> Value {
        match self {
            // With "allow", Claude Code would skip the user's prompt.
            Self::Claude => json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "updatedInput": input } }),
            // Without "allow", Codex runs the original.
            Self::Codex => json!({ "hookSpecificOutput":
                { "hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": input } }),
            Self::Gemini => json!({ "hookSpecificOutput": { "hookEventName": "BeforeTool", "tool_input": input } }),
            Self::Cursor => json!({ "permission": "allow", "updated_input": input }),
        }
    }
}
