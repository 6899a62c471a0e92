//! Telling the user what came out of the draft, what did not, and what to do about it.

use serde_json::{Value, json};

use super::Place;
use crate::cli::{Exit, say};
use crate::draft::Cause;
use crate::review::{Applied, Held, Hold};
use crate::text::count;
use crate::tree::RelPath;

/// A long list would push the advice off the screen, and `status` has it all.
const MOST_NAMED: usize = 20;

/// A path in JSON starts at the checkout's top. One that is not UTF-8 is spelled as on a terminal.
pub fn json_path(path: &RelPath) -> String {
    str::from_utf8(path.as_bytes()).map_or_else(|_| path.to_string(), String::from)
}

pub fn json_paths<'a>(paths: impl IntoIterator<Item = &'a RelPath>) -> Vec<String> {
    paths.into_iter().map(json_path).collect()
}

pub fn json_held(held: &[Held]) -> Vec<Value> {
    let entry = |Held { path, why }: &Held| json!({ "path": json_path(path), "conflict": why.is_conflict(), "reason": why.to_string() });
    held.iter().map(entry).collect()
}

/// `paths` are those that were asked about. A mistyped one must not pass for a draft with nothing in it.
pub fn say_unchanged(paths: &[RelPath], place: &Place) {
    match paths {
        [] => say("no changes"),
        _ => say(format_args!(
            "the draft has no change at {}; `sandbox status` lists what it has",
            place.show_some(paths)
        )),
    }
}

pub fn say_dropped(dropped: &[RelPath], place: &Place) {
    if !dropped.is_empty() {
        say(format_args!(
            "set aside the sandbox's {}, which you have changed too or an earlier job or checkout has left; `sandbox apply --overwrite PATH` brings it out",
            place.show_some(dropped)
        ));
    }
}

pub fn say_held(held: &[Held], place: &Place) {
    for Held { path, why } in held.iter().take(MOST_NAMED) {
        say(format_args!(
            "{} {}: {why}",
            if why.is_conflict() { "conflict in" } else { "held back" },
            place.show(path)
        ));
    }
    if held.len() > MOST_NAMED {
        say(format_args!("and {} more; `sandbox status` lists them", held.len() - MOST_NAMED));
    }
}

/// What the user can do about the conflicts among `held`.
pub fn advise_on_conflicts(held: &[Held]) {
    if held
        .iter()
        .any(|held| matches!(held.why, Hold::Conflict(cause) if ![Cause::TooDeep, Cause::Superseded].contains(&cause)))
    {
        say(
            "see the sandbox's side with `sandbox diff --conflicts`, and merge text three ways with `sandbox apply --merge`",
        );
    }
    let is_homeless = |held: &Held| matches!(held.why, Hold::Homeless(_));
    if held.iter().any(is_homeless) {
        say("put that folder back and apply again, or take the change by hand from `sandbox diff --conflicts`");
    }
    if held.iter().any(|held| held.why.is_conflict() && !is_homeless(held)) {
        say(
            "keep your version with `sandbox discard PATH`, or take the sandbox's with `sandbox apply --overwrite PATH`",
        );
    }
}

/// The exit status is no while anything that was asked for is left.
pub fn outcome(applied: &Applied) -> Exit {
    let is_left = applied.held.iter().any(|held| held.why != Hold::Special);
    if is_left || !applied.marked.is_empty() { Exit::NO } else { Exit::OK }
}

pub fn say_applied(applied: &Applied, place: &Place) {
    say_dropped(&applied.dropped, place);
    if !applied.applied.is_empty() {
        say(format_args!("applied {}; `sandbox undo` takes that back", count(applied.applied.len(), "change")));
    }
    if !applied.passed_over.is_empty() {
        let paths = place.show_some(&applied.passed_over);
        say(format_args!("an older version of {paths} is still set aside; the same command again brings that out"));
    }
    for path in &applied.marked {
        say(format_args!("{} has conflict markers; edit it to finish the merge", place.show(path)));
    }
    say_held(&applied.held, place);
    if applied.held.iter().any(|held| held.why.is_risk()) {
        say("read it with `sandbox diff PATH`, then let it out with `sandbox apply --accept PATH`");
    }
    advise_on_conflicts(&applied.held);
}
