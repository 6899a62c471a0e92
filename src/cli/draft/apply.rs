//! `sandbox apply`.

use anyhow::Result;
use serde_json::json;

use super::report::{advise_on_conflicts, json_held, json_path, json_paths, outcome, say_applied, say_held};
use super::{Place, Selection};
use crate::cli::{Exit, print, print_json, say};
use crate::draft::{ChangedPath, Draft};
use crate::review::{self, ApplyOptions, Hold, Publication, Resolution, Story};
use crate::text::{GuestText, count};

// How changes leave, from a checkout's draft or from a fresh clone's. A doc comment would become help text.
#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(group = clap::ArgGroup::new("commit").args(["branch", "pr"]).multiple(true))]
pub struct WayOut {
    /// Commit to a new branch, and leave the working tree and the index alone
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// Commit to a new branch, push it, and open a pull request with gh or glab
    #[arg(long)]
    pub pr: bool,
    /// The commit's message, and the pull request's title
    #[arg(short, long, value_name = "TEXT", requires = "commit", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub message: Option<String>,
    /// Also let out files that tools or CI run unprompted, and links that lead out of the checkout
    #[arg(long)]
    pub accept: bool,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    way: WayOut,
    /// End conflicts by merging both versions
    #[arg(long, conflicts_with_all = ["overwrite", "commit"])]
    merge: bool,
    /// End conflicts by replacing your version with the sandbox's
    #[arg(long, conflicts_with = "commit")]
    overwrite: bool,
    /// Take only the commits on this branch of the sandbox's, as `status` names it
    #[arg(long, value_name = "BRANCH", requires = "commit", conflicts_with_all = ["paths", "ignored"])]
    from: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self, draft: &Draft, place: &Place) -> Result<Exit> {
        if self.way.pr || self.way.branch.is_some() {
            self.to_branch(draft, place)
        } else {
            self.to_checkout(draft, place)
        }
    }

    fn to_checkout(&self, draft: &Draft, place: &Place) -> Result<Exit> {
        let conflicts = match (self.merge, self.overwrite) {
            (true, _) => Resolution::Merge,
            (_, true) => Resolution::Overwrite,
            _ => Resolution::Keep,
        };
        let scope = self.selection.scope(draft, place)?;
        let applied = review::apply(draft, &ApplyOptions { scope, accept: self.way.accept, conflicts })?;
        if self.json {
            let change = |ChangedPath { path, kind }: &ChangedPath| json!({ "path": json_path(path), "kind": kind });
            print_json(&json!({
                "applied": applied.applied.iter().map(change).collect::<Vec<_>>(),
                "held": json_held(&applied.held),
                "conflict_markers": json_paths(&applied.marked),
                "still_set_aside": json_paths(&applied.passed_over),
                "ignored_files_left": applied.ignored,
            }))?;
            return Ok(outcome(&applied));
        }
        if applied.applied.is_empty() && applied.held.is_empty() {
            say("nothing to apply");
        }
        say_applied(&applied, place);
        if self.merge && applied.held.iter().any(|held| held.why.is_conflict()) {
            say("only text files that both sides changed can be merged");
        }
        if applied.ignored > 0 {
            say(format_args!("{} left in the draft: sandbox apply --ignored", count(applied.ignored, "ignored file")));
        }
        let is_about_all = self.selection.paths.is_empty() || applied.applied.is_empty();
        if is_about_all && !review::guest_commits(&draft.lock()?.into_snapshot()?)?.is_empty() {
            say("the commits made in the sandbox are still in the draft: sandbox apply --branch NAME");
        }
        Ok(outcome(&applied))
    }

    fn to_branch(&self, draft: &Draft, place: &Place) -> Result<Exit> {
        let story = Story::of(draft)?;
        let wish = Publication {
            branch: self.way.branch.clone(),
            message: self.way.message.clone().unwrap_or_else(|| story.message()),
            scope: self.selection.scope(draft, place)?,
            accept: self.way.accept,
            from: self.from.clone(),
            for_push: false,
            push: self.way.pr,
            pull_request: self.way.pr.then(|| story.body()),
        };
        let published = review::publish(draft, &wish)?;
        let is_whole = published.branch.is_some() && published.held.iter().all(|held| held.why == Hold::Special);
        let exit = if is_whole { Exit::OK } else { Exit::NO };
        if self.json {
            let review::Published { branch, commit, guest_commits, url, held, submodules } = &published;
            let held = json_held(held);
            print_json(
                &json!({ "branch": branch, "commit": commit, "guest_commits": guest_commits, "url": url, "held": held, "submodules": json_paths(submodules) }),
            )?;
            return Ok(exit);
        }
        match published.branch.as_ref().zip(published.commit.as_ref()) {
            Some((branch, commit)) => say(format_args!(
                "branch {} is at {commit:.8}; the draft stays until `sandbox discard`",
                GuestText::new(branch)
            )),
            None if published.held.is_empty() => say("nothing to commit"),
            None => say("no branch was made"),
        }
        if !published.submodules.is_empty() {
            say(format_args!(
                "the commits made in {} are on a branch of that name there",
                place.show_some(&published.submodules)
            ));
        }
        say_held(&published.held, place);
        if published.held.iter().any(|held| held.why.is_risk()) {
            say("read it with `sandbox diff PATH`, then add --accept to make a branch that has it");
        }
        advise_on_conflicts(&published.held);
        published.url.iter().try_for_each(|url| print(format!("{}\n", GuestText::new(url))))?;
        Ok(exit)
    }
}
