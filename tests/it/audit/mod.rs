//! The audit trail and the report.

mod network;
mod programs;
mod store;

use serde_json::Value;

use crate::support::{Finish, World};

/// The records of the last run.
fn records(world: &World) -> Vec<Value> {
    world.sandbox(["log", "--json"]).done().ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn of_kind(world: &World, kind: &str) -> Vec<Value> {
    records(world).into_iter().filter(|record| record["event"] == kind).collect()
}

fn log(world: &World, args: &[&str]) -> String {
    world.sandbox(["log"]).args(args).done().ok()
}
