//! Fresh clones, one or many.

mod cluster;
mod forge;
mod kubernetes;
mod many;
mod repo;

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::World;

trait Repositories {
    /// Makes `~/repos/NAME` for each name, with that name in the file `id`, and lists them in `list`.
    fn repositories(&self, names: &[&str]);
    /// `sandbox batch` over `list`.
    fn batch(&self, flags: &[&str], script: &str) -> Command;
    /// How many clones and drafts there are.
    fn leftovers(&self) -> usize;
}

impl Repositories for World {
    fn repositories(&self, names: &[&str]) {
        let make =
            "git init -q -b main ~/repos/$name; cd ~/repos/$name; echo $name > id; git add .; git commit -qm first";
        self.host(&format!("for name in {}; do ({make}); echo ../repos/$name; done > list", names.join(" "))).ok();
    }

    fn batch(&self, flags: &[&str], script: &str) -> Command {
        let mut batch = self.sandbox(["batch", "--repos=list"]);
        batch.args(flags).args(["--", "sh", "-ec", script]);
        batch
    }

    fn leftovers(&self) -> usize {
        ["clones", "drafts"].iter().flat_map(|name| fs::read_dir(self.state().join(name))).flatten().count()
    }
}

/// One field of each row of `batch --json`, with a space between.
fn column(stdout: &str, field: &str) -> String {
    let results: Value = serde_json::from_str(stdout).unwrap();
    let cell = |row: &Value| row[field].as_str().map_or_else(|| row[field].to_string(), String::from);
    results["repos"].as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join(" ")
}
