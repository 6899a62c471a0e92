//! Verbs that show the draft and let it out.

mod apply;
mod diff;
mod discard;
mod pager;
mod report;
mod status;
mod undo;

use std::path::PathBuf;

use anyhow::Result;

pub(super) use apply::WayOut;

use super::{Context, Exit};
use crate::draft::Draft;
use crate::review::{Applied, Scope};
use crate::run::live;
use crate::tree::RelPath;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List what the draft changes
    ///
    /// The draft holds what sandboxed commands wrote in this checkout. A, M and D are as in git, T is a change of
    /// type, U a conflict with an edit of yours, and ! a file that is held back. Read them with `sandbox diff`, then
    /// `sandbox apply` or `sandbox discard`.
    Status(status::Args),
    /// Show the draft as a patch
    ///
    /// A pipe or a file gets the exact bytes, for `git apply`. Keep what you have read with `sandbox apply`, or drop
    /// it with `sandbox discard`.
    Diff(diff::Args),
    /// Let changes out: into the checkout, a branch or a pull request
    ///
    /// Files that you changed too, ignored files, and files that your tools would run unprompted stay in the draft.
    /// `sandbox undo` takes back the last apply to the checkout.
    Apply(apply::Args),
    /// Drop changes; with no PATH, everything the sandbox ever wrote here
    ///
    /// That includes its commits and caches, and cannot be undone. Your own files are not touched.
    Discard(discard::Args),
    /// Take back the last apply, and return its changes to the draft
    ///
    /// If you have since changed one of those files, it names them and touches nothing.
    Undo(undo::Args),
}

impl Verb {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let draft = Draft::open(&context.dirs, &context.checkout()?)?;
        let place = Place::of(&draft, context)?;
        match live::checkpoint(&context.dirs, draft.checkout()) {
            // Discarding is the way out of a damaged draft, which takes no checkpoint.
            Err(error) if !matches!(self, Self::Discard(_)) => return Err(error),
            _ => {}
        }
        let writes_checkout = matches!(self, Self::Apply(_) | Self::Undo(_));
        let exit = match self {
            Self::Status(args) => args.run(&draft, &place),
            Self::Diff(args) => args.run(&draft, &place),
            Self::Apply(args) => args.run(&draft, &place),
            Self::Discard(args) => args.run(&draft, &place),
            Self::Undo(args) => args.run(&draft, &place),
        };
        writes_checkout.then(|| live::catch_up(&context.dirs, draft.checkout()));
        exit
    }
}

/// Says what `--write apply` did, and gives the exit status that `sandbox apply` would.
pub(super) fn report_applied(applied: &Applied, draft: &Draft, context: &Context) -> Result<Exit> {
    report::say_applied(applied, &Place::of(draft, context)?);
    Ok(report::outcome(applied))
}

/// Which changes a verb is about.
#[derive(clap::Args)]
struct Selection {
    /// Only these files and folders; naming an ignored one asks for it
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Include the files that git ignores
    #[arg(long)]
    ignored: bool,
}

impl Selection {
    fn scope(&self, draft: &Draft, place: &Place) -> Result<Scope> {
        Ok(Scope { paths: place.resolve(draft, &self.paths)?, ignored: self.ignored, exact: false })
    }
}

/// The working folder within the checkout. Paths are read and shown from there, as git's are.
struct Place(RelPath);

impl Place {
    fn of(draft: &Draft, context: &Context) -> Result<Self> {
        draft.checkout().relative(&context.cwd, "".as_ref()).map(Self)
    }

    fn resolve(&self, draft: &Draft, paths: &[PathBuf]) -> Result<Vec<RelPath>> {
        let cwd = draft.checkout().root.join(self.0.as_path());
        paths.iter().map(|path| draft.checkout().relative(&cwd, path)).collect()
    }

    /// Safe to print.
    fn show(&self, path: &RelPath) -> String {
        let shared = self.0.names().zip(path.names()).take_while(|(here, there)| here == there).count();
        let up = self.0.names().skip(shared).map(|_| &b".."[..]);
        let shown = bstr::join("/", up.chain(path.names().skip(shared)));
        if shown.is_empty() { ".".into() } else { crate::text::GuestText::new(&shown).to_string() }
    }

    /// The first few of `paths`, and how many more there are.
    fn show_some<'a>(&self, paths: impl IntoIterator<Item = &'a RelPath>) -> String {
        let mut paths = paths.into_iter();
        let first: Vec<String> = paths.by_ref().take(3).map(|path| self.show(path)).collect();
        match paths.count() {
            0 => first.join(", "),
            more => format!("{} and {more} more", first.join(", ")),
        }
    }
}
