//! `sandbox pull`.

use anyhow::Result;
use indicatif::MultiProgress;

use crate::cli::{Context, Exit, print, print_json};
use crate::image;

#[derive(clap::Args)]
pub struct Args {
    /// NAME[:TAG][@DIGEST], oci:DIR[:TAG], oci-archive:FILE[:TAG] or docker-archive:FILE[:NAME]
    image: String,
    /// Print the image as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let checkout = super::surrounding_checkout(context);
        let image = image::pull(&self.image, &context.dirs, checkout.as_deref(), &MultiProgress::new())?;
        if self.json { print_json(&image) } else { print(image.digest + "\n") }?;
        Ok(Exit::OK)
    }
}
