//! What a policy comes to on this machine, now: paths, variables and hosts.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::Preview;
use crate::policy::network::{Route, Rule};
use crate::rootfs::{self, Entry, Survey};
use crate::state::Dirs;
use crate::tree::RelPath;

#[derive(Default, Serialize)]
pub struct Reach {
    read_only: Vec<String>,
    /// The guest's writes to these stay in the draft.
    caches: Vec<String>,
    writable: Vec<String>,
    hidden: Vec<String>,
    /// Names only. An image and the proxy add their own.
    variables: BTreeSet<String>,
    hosts: Vec<Route>,
}

impl Reach {
    pub fn of(Preview { checkout, loaded, network, view }: &Preview, dirs: &Dirs) -> Result<Self> {
        let policy = &loaded.policy;
        let mut reach = Self::default();
        for entry in view.entries.values() {
            let (list, source) = match entry {
                Entry::Toolchain(source) | Entry::Grant { source, writable: false } => (&mut reach.read_only, source),
                Entry::Grant { source, writable: true } => (&mut reach.writable, source),
                Entry::Cache { host: Some(source), .. } => (&mut reach.caches, source),
                _ => continue,
            };
            list.push(source.path.display().to_string());
        }
        let mut survey = Survey::new(policy, view, checkout, dirs)?;
        survey.walk(&RelPath::root(), &mut |_, _| {})?;
        reach.hidden = survey.hidden.iter().map(|path| path.as_path().display().to_string()).collect();
        reach.variables =
            rootfs::environment(policy, view, &[]).iter().map(|(name, _)| name.display().to_string()).collect();
        reach.hosts = network.routes().to_vec();
        Ok(reach)
    }

    pub fn sections(&self) -> [(&'static str, Vec<String>); 6] {
        let presets = self.hosts.iter().filter(|route| matches!(route.rule, Rule::Preset(_)));
        [
            ("Shown read-only", self.read_only.clone()),
            ("Shown as a private copy", self.caches.clone()),
            ("Writable in place", self.writable.clone()),
            ("Hidden in the checkout", self.hidden.clone()),
            ("Variables", self.variables.iter().cloned().collect()),
            ("What presets allow here", presets.map(|route| format!("{} ({})", route.target, route.rule)).collect()),
        ]
    }
}
