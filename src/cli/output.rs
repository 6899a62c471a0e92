//! Writing to stdout and stderr. A closed pipe ends the output, not the process.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};

use crate::error::Failure;
use crate::run::guard_job_log;
use crate::text::GuestText;

/// Data for stdout.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = guard_job_log(io::stdout().lock());
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(harmless_json(&serde_json::to_string_pretty(value)?) + "\n")
}

/// JSON lets DEL and the C1 controls stand unescaped, and terminals obey some of them. A CI runner obeys `##[`.
pub fn harmless_json(json: &str) -> String {
    let mut text = String::new();
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => text += &format!("\\u{:04x}", u32::from(c)),
            '[' if text.ends_with("##") => text += "\\u005b",
            c => text.push(c),
        }
    }
    text
}

/// One line of ours on stderr.
pub fn say(message: impl Display) {
    guard_job_log(io::stderr()).write_all(format!("sandbox: {message}\n").as_bytes()).ok();
}

pub fn fail(failure: &Failure) {
    let hint = failure.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
    say(GuestText::lines(&format!("{}{hint}", failure.message)));
}

/// Whether stdout is a terminal that wants colour.
pub fn use_colour() -> bool {
    let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    io::stdout().is_terminal() && !refused && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}
