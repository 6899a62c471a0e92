//! The checkout's own `sandbox.toml`, and the record that the user has approved its content.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::FILE_NAME;
use super::file::{self, Author, LARGEST_FILE, Section};
use crate::checkout::{self, Checkout};
use crate::error::hinted;
use crate::policy::Setting;
use crate::state::{self, Dirs};
use crate::tree::{Kind, RelPath};

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Trusted,
    Untrusted,
    /// Other content was trusted.
    Changed,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    #[serde(default)]
    checkout: PathBuf,
    #[serde(default)]
    sha256: String,
}

pub struct CheckoutFile {
    pub path: PathBuf,
    pub sha256: String,
    pub(super) section: Section,
}

impl CheckoutFile {
    /// The file in the host's tree, if there is one.
    pub fn read(checkout: &Checkout, dirs: &Dirs) -> Result<Option<Self>> {
        let (tree, name) = (checkout.tree()?, RelPath::new(FILE_NAME)?);
        let cannot = || format!("cannot read {}", checkout.root.join(FILE_NAME).display());
        let Some(stamp) = tree.stamp(&name).with_context(cannot)? else { return Ok(None) };
        let hint = "a link could lead out of the checkout; put the file itself there";
        ensure!(stamp.kind == Kind::File, hinted(format!("{}: it is not a plain file", cannot()), hint));
        Self::parse(&tree.read(&name, LARGEST_FILE).with_context(cannot)?, checkout, dirs).map(Some)
    }

    /// The file as it is at a git revision.
    pub fn at_revision(revision: &str, checkout: &Checkout, dirs: &Dirs) -> Result<Self> {
        let object = format!("{revision}:{FILE_NAME}");
        ensure!(!revision.is_empty(), hinted("the revision is empty", "name a branch or a commit"));
        let bytes =
            checkout::output(&mut checkout.git()?.command(["cat-file", "blob", "--end-of-options", &object])?);
        let hint = "the revision must have been fetched, and hold the file at its top";
        Self::parse(&bytes.context(hinted(format!("cannot read {object}"), hint))?, checkout, dirs)
    }

    fn parse(bytes: &[u8], checkout: &Checkout, dirs: &Dirs) -> Result<Self> {
        let path = checkout.root.join(FILE_NAME);
        let section = file::parse(bytes, &path, &dirs.home, Author::Checkout)?;
        Ok(Self { path, sha256: state::digest(bytes), section })
    }

    /// Trust covers the file's content, and a link in the checkout can change while that stays the same.
    pub(super) fn refuse_linked_mounts(&self, checkout: &Checkout) -> Result<()> {
        for entry in &self.section.entries {
            if let Setting::Mount(grant) = &entry.setting
                && grant.path.starts_with(&checkout.root)
                && grant.path.canonicalize().is_ok_and(|real| real != grant.path)
            {
                let message = format!("{}: {} goes through a link", entry.source(), grant.path.display());
                return Err(hinted(message, "name the folder that it leads to").into());
            }
        }
        Ok(())
    }

    pub fn trust(&self, checkout: &Checkout, dirs: &Dirs) -> Result<Trust> {
        let path = record_path(checkout, dirs);
        let unreadable = || hinted(format!("cannot read {}", path.display()), "run `sandbox trust` again");
        let record: Record = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Trust::Untrusted),
            bytes => serde_json::from_slice(&bytes.with_context(unreadable)?).with_context(unreadable)?,
        };
        let unknown = || format!("{} has version {}, which this sandbox does not know", path.display(), record.version);
        ensure!(record.version == VERSION, hinted(unknown(), "upgrade sandbox, or run `sandbox trust` again"));
        Ok(if record.checkout == checkout.root && record.sha256 == self.sha256 {
            Trust::Trusted
        } else {
            Trust::Changed
        })
    }

    pub fn approve(&self, checkout: &Checkout, dirs: &Dirs) -> Result<()> {
        let record = Record { version: VERSION, checkout: checkout.root.clone(), sha256: self.sha256.clone() };
        state::write_atomically(&record_path(checkout, dirs), &serde_json::to_vec(&record)?)
    }
}

/// Forgets the approval, and says whether there was one.
pub fn revoke(checkout: &Checkout, dirs: &Dirs) -> Result<bool> {
    let path = record_path(checkout, dirs);
    match fs::remove_file(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true).with_context(|| format!("cannot remove {}", path.display())),
    }
}

fn record_path(checkout: &Checkout, dirs: &Dirs) -> PathBuf {
    dirs.state.join("trust").join(checkout.id() + ".json")
}
