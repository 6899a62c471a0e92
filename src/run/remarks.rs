//! Notices and outcomes in words. Each line names the command or flag that deals with it.

use std::fmt;

use super::{Ending, Notice, Outcome};
use crate::policy::WriteMode;
use crate::policy::network::Rule;
use crate::text::{GuestText, count};
use crate::tree::RelPath;

/// `a, b and 3 more`.
fn some_of(paths: &[RelPath]) -> String {
    let named = paths.iter().take(3).map(RelPath::to_string).collect::<Vec<_>>().join(", ");
    if paths.len() > 3 { format!("{named} and {} more", paths.len() - 3) } else { named }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => refusal.fmt(f),
            Self::Unreachable(place, why) => {
                write!(
                    f,
                    "{} is allowed, but this machine did not reach it: {}",
                    GuestText::new(place),
                    GuestText::new(why)
                )
            }
            Self::Revived(paths) => {
                write!(f, "no longer in conflict, so the sandbox's change stands again: {}", some_of(paths))
            }
            Self::SetAside(paths) => {
                write!(
                    f,
                    "{} changed on both sides; the older version is kept as a conflict: sandbox status",
                    some_of(paths)
                )
            }
            Self::Dropped(paths) => write!(
                f,
                "{} changed on the host, or is an earlier job's or checkout's; the sandbox's is set aside: sandbox apply --overwrite PATH",
                some_of(paths)
            ),
            Self::Ghost(path) => {
                write!(f, "{path} was removed on the host, and stays in this sandbox until you start it again")
            }
            Self::NotShown(path) => write!(
                f,
                "{path} could not be copied into the sandbox; save it again or restart the sandbox, once the disk has room"
            ),
            Self::Outdated(path) => {
                write!(f, "this command sees an older {path}, which only a restart of the sandbox can renew")
            }
            Self::Busy(path) => write!(
                f,
                "this command sees an older {path}; end the processes that work or write there, or restart the sandbox"
            ),
            Self::LateRepository(path) => {
                write!(f, "{path} is newer than this sandbox, whose git cannot use it until you start it again")
            }
            Self::HeldRepository(path) => write!(
                f,
                "a new git folder was renamed to {path}, since its config and hooks could run on the host; rename it to .git if you trust it"
            ),
            Self::Unwatched => f.write_str("edits on the host may not reach this run: raise the fs.inotify limits"),
        }
    }
}

impl Ending {
    /// Why the command did not end by itself.
    pub fn explanation(&self) -> Option<String> {
        Some(match self {
            Self::Exited => return None,
            Self::Denied => "failed by --fail-on-deny, because something was refused".into(),
            Self::Limit(hit) => hit.to_string(),
            Self::Stopped => "the sandbox was stopped".into(),
            Self::Crashed(words) => {
                format!("the sandbox died under the command ({words}); `sandbox log` shows what ran")
            }
        })
    }
}

impl Outcome {
    /// What is worth saying besides the ending and the notices already given.
    pub fn remarks(&self) -> Vec<String> {
        let (changes, mut lines) = (&self.changes, Vec::new());
        let preset = self.preset.as_ref().map(Rule::flag);
        lines.extend(
            preset
                .map(|flag| format!("if that is your package registry, {flag} lets the command read it, and no more")),
        );
        if self.ended_others {
            lines.push("ended the processes that the command left running; `sandbox start` keeps them".into());
        }
        lines.extend((!changes.conflicts.is_empty()).then(|| Notice::SetAside(changes.conflicts.clone()).to_string()));
        lines.extend(
            (!changes.dropped_units.is_empty()).then(|| Notice::Dropped(changes.dropped_units.clone()).to_string()),
        );
        let files = count(changes.total, "file");
        match self.write {
            _ if changes.total == 0 => {}
            WriteMode::Review => {
                lines.push(format!("{files} changed, held for review: sandbox diff | apply | discard"))
            }
            WriteMode::Discard => lines.push(format!("{files} changed, and discarded; --write review keeps them")),
            WriteMode::Apply | WriteMode::Direct => {}
        }
        lines
    }
}
