//! Profiles, files and trust.

mod ceiling;
mod files;
mod layers;
mod properties;
mod trust;

use serde_json::Value;

use crate::support::{Done, Finish, World};

const USER_FILE: &str = "../.config/sandbox/sandbox.toml";

fn policy(world: &World, flags: &[&str]) -> Done {
    world.sandbox(["policy", "--json"]).args(flags).done()
}

fn settings<'a>(policy: &'a Value, key: &str) -> Vec<&'a Value> {
    policy["settings"].as_array().unwrap().iter().filter(|setting| setting["key"] == key).collect()
}

/// The values in force for `key`.
fn values<'a>(policy: &'a Value, key: &str) -> Vec<&'a str> {
    settings(policy, key).iter().map(|setting| setting["value"].as_str().unwrap()).collect()
}
