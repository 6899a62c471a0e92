//! Images: pulling, unpacking and running them.

mod build;
mod files;
mod layers;
mod registry;
mod running;
mod servers;
mod setup;
mod transfer;

use std::path::PathBuf;

use crate::support::{Done, Finish, World};

fn pull(world: &World, reference: &str) -> Done {
    world.sandbox(["pull", "--json", reference]).done()
}

/// The folders of a pulled image's layers, top first.
#[track_caller]
fn layers_of(pulled: Done) -> Vec<PathBuf> {
    serde_json::from_value(pulled.json()["layers"].take()).unwrap()
}

fn store(world: &World) -> PathBuf {
    world.home.join(".local/share/sandbox/images")
}

fn stored_layers(world: &World) -> usize {
    store(world).join("layers").read_dir().map_or(0, Iterator::count)
}
