//! The list of stashes, which the user and the guest both add to and drop from.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::checkout::is_object_id;

/// A line of the stash's log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stash {
    pub id: String,
    /// Who made it, when, and its message.
    about: String,
}

pub fn parse(log: &str) -> Vec<Stash> {
    let stash = |line: &str| {
        let (id, about) = line.split_once(' ')?.1.split_once(' ')?;
        is_object_id(id.as_bytes()).then(|| Stash { id: id.into(), about: about.into() })
    };
    log.lines().filter_map(stash).collect()
}

/// Each line also names the stash before it, and git complains of a gap.
pub fn log(stashes: &[Stash]) -> String {
    let none = stashes.first().map(|first| "0".repeat(first.id.len()));
    let earlier = none.iter().chain(stashes.iter().map(|stash| &stash.id));
    earlier.zip(stashes).map(|(earlier, Stash { id, about })| format!("{earlier} {id} {about}\n")).collect()
}

/// What either side has dropped since `base` is gone. The guest's own come last, so that it pops what it pushed.
pub fn merge(base: &[Stash], host: &[Stash], guest: &[Stash]) -> Vec<Stash> {
    let [in_base, in_host, in_guest] =
        [base, host, guest].map(|stashes| stashes.iter().map(|stash| &stash.id).collect::<HashSet<_>>());
    let hosts = host.iter().filter(|stash| !in_base.contains(&stash.id) || in_guest.contains(&stash.id));
    let guests = guest.iter().filter(|stash| !in_base.contains(&stash.id) && !in_host.contains(&stash.id));
    hosts.chain(guests).cloned().collect()
}
