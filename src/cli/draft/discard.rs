//! `sandbox discard`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::Place;
use super::report::{json_paths, say_unchanged};
use crate::cli::{Exit, print_json, say};
use crate::draft::{Discarded, Draft};
use crate::review::before_discard;
use crate::run::live;
use crate::text::{GuestText, count};

#[derive(clap::Args)]
pub struct Args {
    /// Only the changes and conflicts in these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, draft: &Draft, place: &Place) -> Result<Exit> {
        let tops = place.resolve(draft, &self.paths)?;
        // A draft too damaged to list can still be discarded.
        let lines =
            draft.lock().and_then(|session| before_discard(&session.into_snapshot()?, &tops)).unwrap_or_default();
        let discarded = if tops.is_empty() { draft.discard_all()? } else { draft.lock()?.discard(&tops)? };
        let Discarded { paths, files, ignored, conflicts, shelved } = discarded;
        live::refresh(draft.dirs(), draft.checkout(), &paths)?;
        let parts =
            [(files, "change"), (ignored, "ignored file"), (conflicts, "conflict"), (shelved, "set-aside version")];
        let parts: Vec<String> = parts.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
        let is_miss = !tops.is_empty() && paths.is_empty() && conflicts + shelved == 0;
        if self.json {
            print_json(
                &json!({ "paths": json_paths(&paths), "changes": files, "ignored_files": ignored, "conflicts": conflicts, "set_aside": shelved }),
            )?;
        } else if is_miss {
            say_unchanged(&tops, place);
        } else {
            say(format_args!("discarded {}", if parts.is_empty() { "the draft".into() } else { parts.join(", ") }));
        }
        for line in &lines {
            let name = GuestText::new(&line.name);
            if !tops.is_empty() {
                say(format_args!(
                    "a commit on {name} still has a change there, and `sandbox apply --branch` would bring it out"
                ));
            } else if line.is_stash() && !line.is_broken {
                say(format_args!(
                    "discarded {name}, which may hold edits of yours; until git prunes it: git stash apply {}",
                    line.tip
                ));
            } else {
                say(format_args!("discarded {} on {name}", count(line.commits.len(), "commit")));
            }
        }
        Ok(if is_miss { Exit::NO } else { Exit::OK })
    }
}
