//! `sandbox gc`.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use indicatif::HumanBytes;
use serde::Serialize;

use crate::checkout::host_program;
use crate::cli::{Context, Exit, print, print_json, say};
use crate::draft::{self, DraftSpace};
use crate::run::{Session, live};
use crate::text::{GuestText, count};
use crate::{audit, batch, image, limits, runsc};

const IMAGES_KEPT_FOR: Duration = Duration::from_hours(30 * 24);

#[derive(clap::Args)]
pub struct Args {
    /// Remove every image that no sandbox is using, not only those unused for 30 days
    #[arg(long)]
    images: bool,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    dry_run: bool,
    removed: Removed,
    used: Used,
}

#[derive(Serialize)]
struct Removed {
    drafts: Vec<DraftSpace>,
    runs: usize,
    clones: usize,
    batches: usize,
    images: usize,
    layers: usize,
    runsc_copies: usize,
}

#[derive(Serialize)]
struct Used {
    drafts: Vec<DraftSpace>,
    /// Bytes, drafts and patches included.
    state: u64,
    patches: u64,
    data: u64,
    cache: u64,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (dirs, dry_run) = (&context.dirs, self.dry_run);
        // A spare holds its image, and a layer of its checkout's draft.
        if !dry_run {
            live::stop_spares(dirs, 0).into_iter().for_each(Session::wait_until_gone);
        }
        let clones = batch::repo::gc(dirs, dry_run)?;
        let mut drafts = draft::gc(dirs, dry_run)?;
        drafts.kept.sort_by_key(|draft| std::cmp::Reverse(draft.bytes));
        let images = image::gc(dirs, if self.images { Duration::ZERO } else { IMAGES_KEPT_FOR }, dry_run)?;
        if images.busy {
            say("an image is being pulled, so none was removed; run this again afterwards");
        }
        if !dry_run {
            limits::sweep();
        }
        let removed = Removed {
            drafts: drafts.removed,
            runs: audit::gc(dirs, dry_run)?,
            clones,
            batches: batch::gc(dirs, dry_run),
            images: images.removed_images,
            layers: images.removed_layers,
            runsc_copies: runsc::gc(dirs, dry_run)?,
        };
        let folders = [&dirs.state, &batch::repo::patches(dirs), &dirs.data, &dirs.cache];
        let [state, patches, data, cache] = folders.map(|folder| space(folder, context));
        let used = Used { drafts: drafts.kept, state: state?, patches: patches?, data: data?, cache: cache? };
        let report = Report { dry_run, removed, used };
        if self.json { print_json(&report) } else { print(describe(&report, context)?) }?;
        Ok(Exit::OK)
    }
}

/// `du` fails over a folder that it cannot read, and still gives the total of the rest.
fn space(folder: &Path, context: &Context) -> Result<u64> {
    let mut du = host_program("du", super::surrounding_checkout(context).as_deref())?;
    let printed = du.arg("-skH").arg(folder).output().context("cannot run du")?.stdout;
    let kib = String::from_utf8_lossy(&printed).split_whitespace().next().and_then(|total| total.parse().ok());
    Ok(kib.unwrap_or(0u64) * 1024)
}

fn describe(Report { dry_run, removed, used }: &Report, context: &Context) -> Result<String> {
    let shown = |path: &Path| GuestText::new(path.as_os_str().as_encoded_bytes()).to_string();
    let (mut text, verb) = (String::new(), if *dry_run { "would remove" } else { "removed" });
    for draft in &removed.drafts {
        writeln!(text, "{verb} the draft of {}, which is gone", shown(&draft.checkout))?;
    }
    let counts = [
        (removed.runs, "old run"),
        (removed.clones, "abandoned clone"),
        (removed.batches, "old batch folder"),
        (removed.images, "image"),
        (removed.layers, "layer"),
        (removed.runsc_copies, "replaced runsc"),
    ];
    let counts: Vec<_> = counts.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    if !counts.is_empty() {
        writeln!(text, "{verb} {}", counts.join(", "))?;
    } else if removed.drafts.is_empty() {
        writeln!(text, "nothing to remove")?;
    }
    let mut row = |bytes, what: String| writeln!(text, "{:>11}  {what}", HumanBytes(bytes).to_string());
    row(used.state, format!("drafts and runs, in {}", shown(&context.dirs.state)))?;
    used.drafts.iter().try_for_each(|draft| row(draft.bytes, format!("  the draft of {}", shown(&draft.checkout))))?;
    if used.patches > 0 {
        row(
            used.patches,
            format!("  patches, kept until you remove them, in {}", shown(&batch::repo::patches(&context.dirs))),
        )?;
    }
    row(used.data, format!("runsc and images, in {}", shown(&context.dirs.data)))?;
    row(used.cache, format!("cache, in {}", shown(&context.dirs.cache)))?;
    Ok(text)
}
