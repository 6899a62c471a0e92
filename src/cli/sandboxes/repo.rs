//! `sandbox run --repo`: one command on a fresh clone.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::prepare::prepare;
use super::summary::Summary;
use crate::audit::Report;
use crate::batch::repo::{Delivery, Pace, Route, Salvage, Scratch, Source};
use crate::cli::batch::{Outlet, settle_write_mode};
use crate::cli::settings::Flags;
use crate::cli::{Context, Exit, say};
use crate::draft::{Changes, Draft};
use crate::error::hinted;
use crate::policy::units::show_duration;
use crate::policy::{Anchors, WriteMode};
use crate::review::Held;
use crate::run::{Grant, Invocation, Outcome, Session, Stdio, Tenure};
use crate::text::{GuestText, count};

/// The held patch has them all.
const MOST_NAMED: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "A fresh clone")]
pub struct Repo {
    /// Work on a fresh clone of a URL or path, which is removed afterwards
    #[arg(long, value_name = "URL[#REF]")]
    repo: Option<String>,
    /// Write the clone's changes to FILE, for `git apply`
    #[arg(long, value_name = "FILE", requires = "repo", conflicts_with = "commit", value_hint = clap::ValueHint::FilePath)]
    patch: Option<PathBuf>,
    #[command(flatten)]
    outlet: Outlet,
}

/// What `--report` gains.
#[derive(Default, serde::Serialize)]
pub struct Reported {
    #[serde(skip_serializing_if = "Option::is_none")]
    repo: Option<Delivery>,
}

/// The rest of `run`'s arguments.
pub struct Task<'a> {
    pub flags: &'a Flags,
    pub command: &'a [OsString],
    pub summary: &'a Summary,
}

impl Repo {
    pub fn source(&self, context: &Context) -> Result<Option<Source>> {
        let hint = "in a checkout, run the command and then `sandbox apply --branch NAME` or `sandbox apply --pr`";
        let is_sound = self.repo.is_some() || self.outlet == Outlet::default();
        ensure!(is_sound, hinted("--branch, --pr and --accept need --repo", hint));
        let anchors = Anchors { folder: &context.cwd, home: &context.dirs.home };
        self.repo.as_deref().map(|text| Source::parse(text, anchors)).transpose()
    }

    pub fn run(
        &self,
        source: &Source,
        task: &Task<'_>,
        context: &Context,
        report: &mut Option<Report>,
        reported: &mut Reported,
    ) -> Result<Exit> {
        let delivery = reported.repo.insert(Delivery { source: source.to_string(), ..Delivery::default() });
        let (wish, dirs) = (self.outlet.wish(), &context.dirs);
        wish.check()?;
        let open =
            |path: &Path| context.create_output(path).with_context(|| format!("cannot write {}", path.display()));
        let patch = self.patch.as_deref().map(open).transpose()?;
        let on_limit = |wait| say(format_args!("the forge's rate limit is reached; waiting {}", show_duration(wait)));
        let pace = Pace { dirs, interval: self.outlet.interval(), on_limit: &on_limit };

        let clone = Scratch::make(source, dirs, &pace)?;
        delivery.base.clone_from(&clone.base);
        let route = wish.wants_branch().then(|| Route::plan(source, &clone, &wish, task.command, &pace)).transpose()?;
        if route.as_ref().map_or(Ok(false), |route| route.resume(delivery))? {
            *report = Some(Report { ended: None, ..Report::of_failure(0, String::new()) });
            say_where(delivery, &[]);
            return Ok(Exit::OK);
        }

        let inside = Context { cwd: clone.checkout.root.clone(), dirs: dirs.clone() };
        let mut outcome = attend(task, &inside, &clone, route.is_some() || patch.is_some())?;
        *report = outcome.report.take();
        delivery.discarded = outcome.write == WriteMode::Discard && outcome.changes.total > 0;
        // The usual advice, `sandbox diff`, is for a draft that stays.
        if outcome.write == WriteMode::Review {
            outcome.changes = Changes::default();
        }
        let exit = task.summary.conclude(&outcome, &inside, &clone.checkout)?;

        let draft = Draft::open(dirs, &clone.checkout)?;
        let run =
            report.as_ref().and_then(|report| report.run.clone()).map_or_else(|| crate::state::random_hex(8), Ok)?;
        let salvage = Salvage { draft: &draft, stem: format!("{}-{run}", source.name()) };
        let sent = route.filter(|_| exit == Exit::OK).map(|route| route.deliver(&draft, delivery)).transpose();
        let mut held = sent.as_ref().ok().cloned().flatten().unwrap_or_default();
        let kept = match delivery.commit {
            Some(_) => Ok(()),
            None => salvage.files(self.patch.as_deref().zip(patch.as_ref()), wish.accept, &mut held, delivery),
        };
        let bundled = salvage.commits(delivery);
        delivery.held = held.iter().map(|held| held.path.to_string()).collect();
        say_where(delivery, &held);
        sent.and(kept).and(bundled)?;
        let was_asked = wish.wants_branch() || patch.is_some();
        if was_asked && exit == Exit::OK && held.is_empty() && delivery.commit.is_none() && delivery.patch.is_none() {
            say("nothing changed");
        }
        Ok(if was_asked && exit == Exit::OK && !held.is_empty() { Exit::NO } else { exit })
    }
}

/// Runs the command in the clone, and returns once its sandbox has gone.
fn attend(task: &Task<'_>, inside: &Context, clone: &Scratch, has_outlet: bool) -> Result<Outcome> {
    // Relative paths in the flags start where the user is, not in the clone.
    let args = task.flags.to_args();
    let values = |flag: &'static str| args.iter().filter_map(move |arg| arg.strip_prefix(flag).map(String::from));
    let (mount, image) = (values("--mount=").collect(), values("--image=").next_back());
    let mut flags = Flags { mount, image, cold: true, ..task.flags.clone() };
    let policy = flags.load(inside, &clone.checkout)?.policy;
    settle_write_mode(&mut flags, &policy, has_outlet)?;
    let (plan, secrets) = prepare(&flags, inside, &clone.checkout)?;
    let invocation = Invocation::new(plan.command(task.command.into()), inside.cwd.clone());
    let session = Session::open(&plan, Grant { tenure: Tenure::OneCommand, secrets })?;
    let outcome = session.attend(invocation, Stdio::inherit()?, &mut |notice| task.summary.notify(notice))?;
    session.wait_until_gone();
    Ok(outcome)
}

/// Said even with `--quiet`: there is no draft left in which to find the work.
fn say_where(delivery: &Delivery, held: &[Held]) {
    if let Some((branch, commit)) = delivery.branch.as_ref().zip(delivery.commit.as_ref()) {
        let earlier =
            if delivery.earlier { ", from an earlier run of this command; delete it to run again" } else { "" };
        say(format_args!("branch {} is at {commit:.8}{earlier}", GuestText::new(branch)));
    }
    delivery.pull_request.iter().for_each(|url| say(format_args!("pull request {}", GuestText::new(url))));
    delivery.patch.iter().for_each(|path| say(format_args!("the changes are in {}, for `git apply`", path.display())));
    held.iter().take(MOST_NAMED).for_each(|Held { path, why }| say(format_args!("held back {path}: {why}")));
    if !held.is_empty() {
        let place = delivery.held_patch.as_ref().map(|path| format!("read {}, then ", path.display()));
        say(format_args!("{} held: {}run again with --accept", count(held.len(), "file"), place.unwrap_or_default()));
    }
    for path in delivery.bundle.iter() {
        say(format_args!("the commits made in the sandbox are in {}, for `git fetch`", path.display()));
    }
}
