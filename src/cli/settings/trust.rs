//! `sandbox trust`.

use anyhow::{Context as _, Result};
use serde_json::json;

use super::Flags;
use super::policy::{withheld_json, withheld_line};
use crate::cli::{Context, Exit, print, print_json, say};
use crate::config::{self, CheckoutFile, FILE_NAME, Reason, Trust};
use crate::error::hinted;
use crate::text::GuestText;

#[derive(clap::Args)]
pub struct Args {
    /// Trust the file as it is at this git revision, such as the base branch of a pull request
    #[arg(long = "ref", value_name = "REVISION")]
    revision: Option<String>,
    /// Stop trusting the file
    #[arg(long, conflicts_with = "revision")]
    revoke: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (checkout, dirs) = (&context.checkout()?, &context.dirs);
        if self.revoke {
            let revoked = config::revoke(checkout, dirs)?;
            if self.json {
                print_json(&json!({ "revoked": revoked }))?;
            } else {
                say(format!("{FILE_NAME} {}", if revoked { "is no longer trusted" } else { "was not trusted" }));
            }
            return Ok(Exit::OK);
        }
        let file = match &self.revision {
            Some(revision) => CheckoutFile::at_revision(revision, checkout, dirs)?,
            None => CheckoutFile::read(checkout, dirs)?.with_context(|| {
                hinted(format!("{} has no {FILE_NAME}", checkout.root.display()), "there is nothing to trust")
            })?,
        };
        let flags = Flags::default();
        let request = flags.request(context, checkout);
        let mut grants = request.load_with(Some((&file, Trust::Untrusted)))?.origins.withheld;
        let refused = request.load_with(Some((&file, Trust::Trusted)))?.origins.withheld;
        grants.retain(|grant| {
            let still = refused.iter().any(|one| (&one.origin, &one.value) == (&grant.origin, &grant.value));
            grant.reason == Reason::NeedsTrust && !still
        });
        file.approve(checkout, dirs)?;

        if self.json {
            let [grants, withheld] = [&grants, &refused].map(|list| list.iter().map(withheld_json).collect::<Vec<_>>());
            let path = file.path.display().to_string();
            print_json(&json!({ "file": path, "sha256": file.sha256, "grants": grants, "withheld": withheld }))?;
            return Ok(Exit::OK);
        }
        let at = self.revision.map(|revision| format!(" as it is at {revision}")).unwrap_or_default();
        let mut text = format!("Trusted {}. ", GuestText::new(&format!("{}{at}", file.path.display())));
        text += if grants.is_empty() { "It grants nothing more.\n" } else { "It now sets:\n" };
        text.extend(grants.iter().map(|one| format!("  {} = {}\n", one.key, GuestText::new(&one.value))));
        if !refused.is_empty() {
            text += "Still not in force:\n";
            text.extend(refused.iter().map(withheld_line));
        }
        print(text + "A change to the file needs trust again. To take it back: sandbox trust --revoke\n")?;
        Ok(Exit::OK)
    }
}
