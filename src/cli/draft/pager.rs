//! Long output: through the user's pager on a terminal, and straight to stdout anywhere else.

use std::env;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::process::{Child, Stdio};

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal};

use crate::checkout::host_program;
use crate::run::guard_job_log;

/// Calls `write`, which may be cut short because the reader has seen enough.
pub fn page(checkout: &Path, wanted: bool, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut pager = if wanted && io::stdout().is_terminal() { start(checkout) } else { None };
    let sink: Box<dyn Write> = match pager.as_mut().and_then(|pager| pager.stdin.take()) {
        Some(stdin) => Box::new(stdin),
        None => guard_job_log(io::stdout().lock()),
    };
    let mut out = BufWriter::with_capacity(1 << 16, sink);
    let written = write(&mut out).and_then(|()| Ok(out.flush()?));
    drop(out);
    pager.as_mut().map(Child::wait).transpose()?;
    match written {
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) => {
            Ok(())
        }
        written => written,
    }
}

fn start(checkout: &Path) -> Option<Child> {
    let mut command = match env::var_os("GIT_PAGER").or_else(|| env::var_os("PAGER")) {
        Some(line) if line.is_empty() => return None,
        Some(line) => {
            let mut shell = host_program("sh", Some(checkout)).ok()?;
            shell.arg("-c").arg(line);
            shell
        }
        None => host_program("less", Some(checkout)).ok()?,
    };
    // As git has it: keep colours, and leave at once if all fits on the screen.
    let pager = command.env("LESS", env::var_os("LESS").unwrap_or("FRX".into())).stdin(Stdio::piped()).spawn().ok()?;
    // Ctrl-C is the pager's to act on. Ending before it would hand the terminal back to the shell too soon.
    SigSet::from(Signal::SIGINT).thread_block().ok();
    Some(pager)
}
