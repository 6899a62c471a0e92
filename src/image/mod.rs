//! OCI images as the guest's root: pulled once into a store of layers that overlayfs can stack.

mod budget;
mod credentials;
mod digest;
mod fetch;
mod gc;
mod local;
mod location;
mod manifest;
mod registry;
mod stack;
mod store;
mod unpack;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::MultiProgress;
use serde::{Deserialize, Serialize};

pub use gc::{Collected, gc};
pub use store::Lease;

use self::location::Location;
use self::store::{Reuse, Store};
use crate::state::{self, Dirs};
use crate::text::GuestText;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// What `NAME@DIGEST` would pin. For an archive from `docker save`, the image's id.
    pub digest: String,
    /// Lower layers for overlayfs, top first. There is at least one, and no two are the same.
    pub layers: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
}

/// The image that `reference` named when it was last pulled. The first time, it is pulled now.
pub fn resolve(reference: &str, dirs: &Dirs, checkout: Option<&Path>, progress: &MultiProgress) -> Result<Image> {
    obtain(reference, Reuse::Stored, dirs, checkout, progress)
}

/// The image that `reference` names now. Only layers that the store lacks are fetched.
pub fn pull(reference: &str, dirs: &Dirs, checkout: Option<&Path>, progress: &MultiProgress) -> Result<Image> {
    obtain(reference, Reuse::Never, dirs, checkout, progress)
}

fn obtain(
    reference: &str,
    reuse: Reuse,
    dirs: &Dirs,
    checkout: Option<&Path>,
    progress: &MultiProgress,
) -> Result<Image> {
    let store = Store::of(dirs);
    let obtained = Location::parse(reference).and_then(|location| {
        store.get_or_make(&location.key(), reuse, |scratch| {
            let (source, contents) = match &location {
                Location::Registry(name) => registry::open(name, dirs, checkout)?,
                Location::Local(place) => local::open(place, scratch)?,
            };
            fetch::into_store(&*source, contents, &store, scratch, progress)
        })
    });
    obtained.with_context(|| format!("cannot get the image {}", GuestText::new(reference)))
}

impl Image {
    /// Keeps `gc` away from the layers for as long as the lease lives.
    pub fn hold(&self) -> Result<Lease> {
        Lease::take(&self.layers)
    }

    /// This image with one more layer, made once for each `recipe`: `build` fills the empty folder that it is given.
    pub fn derive(
        &self,
        recipe: &impl Serialize,
        dirs: &Dirs,
        build: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Self> {
        let store = Store::of(dirs);
        store.get_or_make(&(&self.digest, recipe), Reuse::Stored, |scratch| {
            let upper = store::new_layer(scratch, "upper")?;
            build(&upper)?;
            // Commands need not give the same files twice, so nothing but this record may lead to the layer.
            let layer = store.layer(&state::random_hex(32)?);
            store::commit(&upper, &layer)?;
            Ok(Self { layers: [&[layer], &self.layers[..]].concat(), ..self.clone() })
        })
    }
}
