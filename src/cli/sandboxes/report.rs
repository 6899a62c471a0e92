//! `--report`: a result for programs, written however the run ends.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde::Serialize;

use crate::audit::Report;
use crate::cli::output::harmless_json;
use crate::cli::{Context, Exit};

#[derive(clap::Args)]
pub struct ReportFile {
    /// Write the result to FILE as JSON
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    report: Option<PathBuf>,
}

#[derive(Serialize)]
struct Whole<More> {
    #[serde(flatten)]
    report: Report,
    #[serde(flatten)]
    more: More,
}

impl ReportFile {
    /// `act` leaves its report, if it gets that far.
    pub fn around(&self, context: &Context, act: impl FnOnce(&mut Option<Report>) -> Result<Exit>) -> Result<Exit> {
        self.around_with(context, |report, (): &mut ()| act(report))
    }

    /// The fields of `More` are written beside the report's own.
    pub fn around_with<More: Default + Serialize>(
        &self,
        context: &Context,
        act: impl FnOnce(&mut Option<Report>, &mut More) -> Result<Exit>,
    ) -> Result<Exit> {
        let mut more = More::default();
        let Some(path) = &self.report else { return act(&mut None, &mut more) };
        let cannot_write = || format!("cannot write the report {}", path.display());
        // Opened first: a bad path then fails before anything runs, and no link made later is followed.
        let mut file = context.create_output(path).with_context(cannot_write)?;
        let mut report = None;
        let result = act(&mut report, &mut more);
        let error = result.as_ref().err().map(|error| format!("{error:#}"));
        let exit = *result.as_ref().unwrap_or(&Exit::FAILED);
        let mut report = report.unwrap_or_else(|| Report::of_failure(exit.0, error.clone().unwrap_or_default()));
        (report.exit_code, report.error) = (Some(exit.0), error);
        let json = harmless_json(&serde_json::to_string_pretty(&Whole { report, more })?);
        let written = file.write_all((json + "\n").as_bytes());
        result.and_then(|exit| written.with_context(cannot_write).map(|()| exit))
    }
}
