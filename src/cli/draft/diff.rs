//! `sandbox diff`.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use serde_json::json;

use super::pager::page;
use super::report::{json_path, say_dropped, say_held, say_unchanged};
use super::{Place, Selection};
use crate::cli::{Exit, print_json, say, use_colour};
use crate::draft::Draft;
use crate::review::{FileStat, PatchStyle, Patches, Pending, guest_commits};
use crate::text::count;
use crate::tree::RelPath;

const WIDEST_BAR: usize = 40;
const WIDEST_NAME: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Show only how many lines each file gains and loses
    #[arg(long)]
    stat: bool,
    /// Show the sandbox's side of each conflict
    #[arg(long)]
    conflicts: bool,
    /// Do not start a pager
    #[arg(long)]
    no_pager: bool,
    /// Print JSON, with a readable patch for each file
    #[arg(long)]
    json: bool,
}

type WritePatch<'a> = Box<dyn Fn(&mut dyn Write) -> Result<FileStat> + 'a>;

impl Args {
    pub(super) fn run(self, draft: &Draft, place: &Place) -> Result<Exit> {
        let mut session = draft.lock()?;
        let scope = self.selection.scope(draft, place)?;
        let pending = Pending::find(&mut session, &scope)?;
        let snapshot = session.into_snapshot()?;
        let is_exact = !(self.stat || self.json || io::stdout().is_terminal());
        let style =
            if is_exact { PatchStyle::Exact } else { PatchStyle::Readable { colour: use_colour() && !self.json } };
        let patches = &Patches::new(&snapshot, style);
        let files: Vec<(&RelPath, WritePatch<'_>)> = if self.conflicts {
            let each = pending.conflicts.iter();
            each.map(|conflict| {
                (&conflict.path, Box::new(|out: &mut dyn Write| patches.write_conflict(conflict, out)) as _)
            })
            .collect()
        } else {
            let each = pending.listed().map(|item| &item.change);
            each.map(|change| (&change.path, Box::new(|out: &mut dyn Write| patches.write_change(change, out)) as _))
                .collect()
        };
        if self.json {
            let describe = |(path, write): &(&RelPath, WritePatch<'_>)| {
                let mut patch = Vec::new();
                let FileStat { added, removed, binary } =
                    if self.stat { write(&mut io::sink()) } else { write(&mut patch) }?;
                let patch = (!self.stat).then(|| String::from_utf8_lossy(&patch));
                Ok(
                    json!({ "path": json_path(path), "added": added, "removed": removed, "binary": binary, "patch": patch }),
                )
            };
            print_json(&json!({ "files": files.iter().map(describe).collect::<Result<Vec<_>>>()? }))?;
        } else if !files.is_empty() {
            page(&draft.checkout().root, !self.no_pager, |out| {
                if !self.stat {
                    return files.iter().try_for_each(|(_, write)| write(out).map(drop));
                }
                let stats = files.iter().map(|(path, write)| Ok((place.show(path), write(&mut io::sink())?)));
                Ok(write_stats(&stats.collect::<Result<Vec<_>>>()?, out)?)
            })?;
        } else if self.conflicts {
            say("no conflicts");
        } else if !pending.ignored.is_empty() {
            say("only ignored files have changed: sandbox diff --ignored");
        } else if pending.conflicts.is_empty() {
            say_unchanged(&scope.paths, place);
            if scope.paths.is_empty() && !guest_commits(&snapshot)?.is_empty() {
                say("the draft has commits, which `sandbox status` lists");
            }
        }
        say_dropped(&pending.dropped, place);
        if !self.conflicts {
            // The patch lacks the conflicts, and whoever applies it by other means gets no warning of the rest.
            say_held(&pending.held(), place);
        }
        Ok(Exit::OK)
    }
}

fn write_stats(stats: &[(String, FileStat)], out: &mut dyn Write) -> io::Result<()> {
    let width = stats.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(WIDEST_NAME);
    let most = stats.iter().map(|(_, stat)| stat.added + stat.removed).max().unwrap_or(0);
    let (digits, colour) = (most.to_string().len(), use_colour());
    let bar = |lines: usize, sign: &str, code: u8| {
        let bar = sign.repeat((lines * WIDEST_BAR).div_ceil(most.max(WIDEST_BAR)));
        if colour { format!("\x1b[{code}m{bar}\x1b[m") } else { bar }
    };
    for (name, FileStat { added, removed, binary }) in stats {
        let size = if *binary {
            "Bin".into()
        } else {
            format!("{:digits$} {}{}", added + removed, bar(*added, "+", 32), bar(*removed, "-", 31))
        };
        writeln!(out, " {name:width$} | {}", size.trim_end())?;
    }
    let (added, removed) = stats.iter().fold((0, 0), |sum, (_, stat)| (sum.0 + stat.added, sum.1 + stat.removed));
    writeln!(
        out,
        " {} changed, {}(+), {}(-)",
        count(stats.len(), "file"),
        count(added, "insertion"),
        count(removed, "deletion")
    )
}
