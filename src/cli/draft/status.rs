//! `sandbox status`.

use std::fmt::Write;

use anyhow::Result;
use serde_json::{Value, json};

use super::report::{json_held, json_path, json_paths, say_dropped, say_unchanged};
use super::{Place, Selection};
use crate::cli::{Exit, print, print_json, use_colour};
use crate::draft::{ChangeKind, Draft};
use crate::review::{Hold, Item, Line, Pending, guest_commits};
use crate::text::{GuestText, count};
use crate::tree::Kind;

const COMMITS_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, draft: &Draft, place: &Place) -> Result<Exit> {
        let mut session = draft.lock()?;
        let scope = self.selection.scope(draft, place)?;
        let pending = Pending::find(&mut session, &scope)?;
        let lines =
            if self.selection.paths.is_empty() { guest_commits(&session.into_snapshot()?)? } else { Vec::new() };
        say_dropped(&pending.dropped, place);
        if self.json {
            print_json(&as_json(&pending, &lines))?;
            return Ok(Exit::OK);
        }
        let text = as_text(&pending, &lines, place)?;
        if text.is_empty() {
            say_unchanged(&scope.paths, place);
        }
        print(text).map(|()| Exit::OK)
    }
}

fn is_folder(item: &Item) -> bool {
    item.change.new.or(item.change.old).is_some_and(|stamp| stamp.kind == Kind::Dir)
}

fn as_text(pending: &Pending, lines: &[Line], place: &Place) -> Result<String> {
    let colour = use_colour();
    let paint = |code: u8, text: &str| if colour { format!("\x1b[{code}m{text}\x1b[m") } else { text.into() };
    let mut text = String::new();
    for item in pending.listed() {
        let (kind, slash) = (item.change.kind(), if is_folder(item) { "/" } else { "" });
        let (mark, note) = match &item.hold {
            None => (
                paint(if kind == ChangeKind::Deleted { 31 } else { 32 }, &format!("{} ", kind.letter())),
                String::new(),
            ),
            Some(why) if why.is_conflict() => (paint(31, "U "), format!("  (conflict: {why})")),
            Some(why) => (paint(33, &format!("{}!", kind.letter())), format!("  (held back: {why})")),
        };
        writeln!(text, "{mark} {}{slash}{note}", place.show(&item.change.path))?;
    }
    for conflict in &pending.conflicts {
        writeln!(
            text,
            "{} {}  (conflict: {})",
            paint(31, "U "),
            place.show(&conflict.path),
            Hold::Conflict(conflict.cause)
        )?;
    }
    if !pending.ignored.is_empty() {
        let files = count(pending.ignored.iter().map(|tree| tree.files).sum(), "ignored file");
        writeln!(text, "!! {files}: {}", place.show_some(pending.ignored.iter().map(|tree| &tree.path)))?;
    }
    if !pending.shelved.is_empty() {
        writeln!(text, "!! set aside, for `sandbox apply --overwrite PATH`: {}", place.show_some(&pending.shelved))?;
    }
    if !pending.git_folders.is_empty() {
        writeln!(text, "!! git's own data, which never comes out: {}", place.show_some(&pending.git_folders))?;
    }
    for line in lines {
        let name = GuestText::new(&line.name).to_string();
        let from = if line.is_current { String::new() } else { format!(" --from {}", shlex::try_quote(&name)?) };
        if line.is_broken {
            writeln!(text, "## commits on {name} cannot come out: they build on one that is missing or damaged")?;
        } else {
            writeln!(text, "## {} on {name}: sandbox apply --branch NAME{from}", count(line.commits.len(), "commit"))?;
        }
        for commit in line.commits.iter().take(COMMITS_SHOWN) {
            writeln!(text, "##   {} {:.100}", paint(33, &commit.id[..8]), GuestText::new(&commit.subject).to_string())?;
        }
    }
    Ok(text)
}

fn as_json(pending: &Pending, lines: &[Line]) -> Value {
    let change = |item: &Item| {
        json!({
            "path": json_path(&item.change.path),
            "kind": item.change.kind(),
            "type": item.change.new.or(item.change.old).map(|stamp| stamp.kind),
            "ignored": item.change.ignored,
            "held": item.hold.as_ref().map(ToString::to_string),
        })
    };
    let line = |line: &Line| {
        let commits = line
            .commits
            .iter()
            .map(|commit| json!({ "id": commit.id, "subject": String::from_utf8_lossy(&commit.subject) }));
        json!({ "name": line.name, "current": line.is_current, "broken": line.is_broken, "commits": commits.collect::<Vec<_>>() })
    };
    let mut conflicts = pending.held();
    conflicts.retain(|held| held.why.is_conflict());
    json!({
        "changes": pending.listed().map(change).collect::<Vec<_>>(),
        "conflicts": json_held(&conflicts),
        "ignored": pending.ignored.iter().map(|tree| json!({ "path": json_path(&tree.path), "files": tree.files })).collect::<Vec<_>>(),
        "set_aside": json_paths(&pending.shelved),
        "nested_git": json_paths(&pending.git_folders),
        "branches": lines.iter().map(line).collect::<Vec<_>>(),
    })
}
