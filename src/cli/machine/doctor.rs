//! `sandbox doctor`: each requirement is tried, and each failure comes with its fix.

use std::fmt::Write;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;

use super::self_test;
use crate::checkout::host_program;
use crate::cli::{Context, Exit, print, print_json};
use crate::error::{Failure, hinted};
use crate::limits;
use crate::policy::units::show_size;
use crate::runsc::{self, FLOOR, NamespaceStep, Runsc};
use crate::text::GuestText;

/// The first with both unprivileged overlays and `mount_setattr`.
const OLDEST_KERNEL: (u32, u32) = (5, 12);
/// gVisor releases about weekly, with its security fixes.
const STALE_AFTER_DAYS: i64 = 180;

#[derive(clap::Args)]
pub struct Args {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Worth knowing, and no obstacle to a run.
    Note,
    Failed,
    /// It needs something that failed.
    Skipped,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
    fix: Option<String>,
}

impl Check {
    fn required(name: &'static str, outcome: Result<impl Into<String>>) -> Self {
        match outcome.map_err(|error| Failure::from(&error)) {
            Ok(detail) => Self { name, status: Status::Ok, detail: detail.into(), fix: None },
            Err(Failure { message, hint }) => Self { name, status: Status::Failed, detail: message, fix: hint },
        }
    }

    fn optional(name: &'static str, outcome: Result<impl Into<String>>) -> Self {
        let check = Self::required(name, outcome);
        Self { status: if check.status == Status::Ok { Status::Ok } else { Status::Note }, ..check }
    }

    fn skipped(name: &'static str) -> Self {
        Self { name, status: Status::Skipped, detail: "needs what failed above".into(), fix: None }
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let checks = examine(context);
        let ready = all_pass(&checks);
        if self.json {
            print_json(&serde_json::json!({ "ready": ready, "checks": checks }))
        } else {
            print(table(&checks)?)
        }?;
        Ok(if ready { Exit::OK } else { Exit::NO })
    }
}

fn all_pass(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.status != Status::Failed)
}

fn examine(context: &Context) -> Vec<Check> {
    let (dirs, checkout) = (&context.dirs, super::surrounding_checkout(context));
    let mut checks = vec![Check::required("kernel", kernel())];
    checks.extend(namespaces(context));
    let missing = || hinted(format!("none of {FLOOR} or later was found"), "`sandbox setup` installs one");
    let runsc = match Runsc::find(dirs, checkout.as_deref()).and_then(|found| found.with_context(missing)) {
        Ok(runsc) => {
            checks.push(Check::optional("runsc", age(&runsc)));
            all_pass(&checks).then_some(runsc)
        }
        Err(error) => {
            checks.push(Check::required("runsc", Err::<String, _>(error)));
            None
        }
    };
    checks.extend(match runsc {
        Some(runsc) => [
            Check::required("test run", self_test::run(dirs).map(|()| "a command ran in a sandbox")),
            Check::optional("KVM", runsc::check_kvm(&runsc, dirs).map(|()| "--platform kvm works")),
        ],
        None => ["test run", "KVM"].map(Check::skipped),
    });
    let caps = limits::defaults(dirs);
    let (memory, disk) = (show_size(caps.memory), show_size(caps.disk));
    let held = format!(
        "memory {memory}, {} processes and disk {disk} by default, held by {}",
        caps.pids,
        limits::enforcement()
    );
    checks.push(Check::required("limits", Ok(held)));
    let git = host_program("git", checkout.as_deref()).map(|git| git.get_program().display().to_string());
    checks.push(Check::optional("git", git));
    checks
}

fn kernel() -> Result<String> {
    let release = nix::sys::utsname::uname()?.release().to_string_lossy().into_owned();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    let too_old = format!("Linux {release} is older than {}.{}", OLDEST_KERNEL.0, OLDEST_KERNEL.1);
    ensure!(version >= OLDEST_KERNEL, hinted(too_old, "install a newer kernel; under WSL, run `wsl --update`"));
    Ok(format!("Linux {release}"))
}

fn namespaces(context: &Context) -> Vec<Check> {
    let refused = match runsc::probe_namespaces(&context.dirs.state) {
        Ok(refused) => refused,
        Err(error) => {
            let fix = hinted("cannot use the state folder", "set XDG_STATE_HOME to a folder that you can write to");
            return vec![Check::required("namespaces", Err::<String, _>(error.context(fix)))];
        }
    };
    let steps = [
        ("namespaces", NamespaceStep::Create..=NamespaceStep::MapIds, "can be created".into()),
        ("mounts", NamespaceStep::Mount..=NamespaceStep::Mount, "work in them".into()),
        (
            "overlay",
            NamespaceStep::Overlay..=NamespaceStep::Overlay,
            format!("works on {}", context.dirs.state.display()),
        ),
    ];
    let check = |(name, steps, detail): (_, std::ops::RangeInclusive<NamespaceStep>, String)| match refused {
        Some((step, _)) if step < *steps.start() => Check::skipped(name),
        Some((step, errno)) if steps.contains(&step) => {
            Check::required(name, Err::<String, _>(runsc::explain_namespace_failure(step, errno).into()))
        }
        _ => Check::required(name, Ok(detail)),
    };
    steps.map(check).into()
}

fn age(Runsc { path, version, .. }: &Runsc) -> Result<String> {
    let days = version.age_in_days();
    let detail = format!("{version} at {}, released {}, {days} days old", path.display(), version.released);
    ensure!(
        days <= STALE_AFTER_DAYS,
        hinted(detail, "it is the security boundary: `sandbox setup` looks for a newer one")
    );
    Ok(detail)
}

fn table(checks: &[Check]) -> Result<String> {
    let mut text = String::new();
    for Check { name, status, detail, fix } in checks {
        let status = match status {
            Status::Ok => "ok",
            Status::Note => "note",
            Status::Failed => "FAILED",
            Status::Skipped => "skipped",
        };
        writeln!(text, "{status:<8}{name:<12}{}", GuestText::lines(detail))?;
        // Further lines stay at the margin, so that they can be pasted into a shell.
        fix.iter().try_for_each(|fix| writeln!(text, "{:15}fix: {}", "", GuestText::lines(fix)))?;
    }
    Ok(text)
}
