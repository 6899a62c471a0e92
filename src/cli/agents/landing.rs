//! Putting a parcel from the guest on the host. It appears whole or not at all, and replaces nothing unasked.

use std::fs;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{AT_FDCWD, OFlag, RenameFlags, renameat2};
use tempfile::TempDir;

use crate::checkout::Checkout;
use crate::draft::is_git_name;
use crate::error::hinted;
use crate::guest::files::parcel::{self, Content, Item};
use crate::policy::units::{parse_size, show_size};
use crate::review::Guard;
use crate::tree::{RelPath, Tree};

/// What an entry takes on disk at the least, so that the size bounds their number too.
const BLOCK: u64 = 4096;
const DEEPEST: usize = 256;
const MOST_LEFT_OUT: usize = 100_000;
const STAGED: &str = "copy";

#[derive(clap::Args)]
pub struct Terms {
    /// Coming out, replace a file that exists
    #[arg(long)]
    overwrite: bool,
    /// Also let out files that the host's tools run unprompted
    #[arg(long)]
    accept: bool,
    /// Refuse to take more than this out
    #[arg(long, value_name = "SIZE", default_value = "4g", value_parser = parse_size)]
    max_size: u64,
}

pub struct Landing<'a> {
    to: PathBuf,
    /// The destination as the guard knows it: from the checkout's top, or else by its own name.
    known_as: RelPath,
    guard: Guard,
    terms: &'a Terms,
    stage: TempDir,
    left_out: Vec<(RelPath, String)>,
}

impl<'a> Landing<'a> {
    /// The folder of `to` exists, and has no link in its path.
    pub fn prepare(to: &Path, checkout: &Checkout, terms: &'a Terms) -> Result<Self> {
        let (folder, name) = to.parent().zip(to.file_name()).context("the destination needs a name")?;
        if let Ok(existing) = to.symlink_metadata() {
            let hint = if existing.is_dir() { "remove it, or name a new folder" } else { "--overwrite replaces it" };
            ensure!(terms.overwrite && !existing.is_dir(), hinted(format!("{} exists", to.display()), hint));
        }
        let known_as = checkout.relative(folder, name.as_ref()).or_else(|_| RelPath::new(name.as_encoded_bytes()))?;
        let stage = tempfile::Builder::new().prefix(".sandbox-cp-").tempdir_in(folder);
        let stage = stage.with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(Self { to: to.into(), known_as, guard: Guard::new(checkout)?, terms, stage, left_out: Vec::new() })
    }

    pub fn receive(&mut self, input: &mut impl BufRead) -> Result<()> {
        let (stage, mut room) = (Tree::open(self.stage.path())?, self.terms.max_size);
        while let Some(Item { path, content }) = parcel::next(input)? {
            let path = RelPath::new(path)?;
            ensure!(path.names().count() <= DEEPEST, "the copy is more than {DEEPEST} folders deep");
            let size = if let Content::File { size, .. } = content { size } else { 0 };
            room = room.checked_sub(size.max(BLOCK)).with_context(|| {
                hinted(format!("the copy is larger than {}", show_size(self.terms.max_size)), "--max-size allows more")
            })?;
            let (staged, known_as) = (RelPath::root().join(STAGED).join(&path), self.known_as.join(&path));
            let placed = match (self.objection(&known_as, &content), content) {
                (Some(why), _) => {
                    if self.left_out.last().is_none_or(|(folder, _)| !known_as.is_within(folder)) {
                        ensure!(
                            self.left_out.len() < MOST_LEFT_OUT,
                            "more than {MOST_LEFT_OUT} entries cannot come out"
                        );
                        self.left_out.push((known_as, why));
                    }
                    parcel::copy(input, &mut io::sink(), size)
                }
                (None, Content::File { executable, .. }) => {
                    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
                    let file = stage.open_at(&staged, flags, if executable { 0o777 } else { 0o666 });
                    file.map_err(Into::into).and_then(|file| parcel::copy(input, &mut fs::File::from(file), size))
                }
                (None, _) => stage.create_dirs(&staged).map_err(Into::into),
            };
            placed.with_context(|| format!("cannot write {}", self.known_as.join(&path)))?;
        }
        Ok(())
    }

    fn objection(&self, path: &RelPath, content: &Content) -> Option<String> {
        match content {
            Content::Link(_) | Content::Special => Some("only files and folders come out".into()),
            _ if path.names().any(is_git_name) => Some("git's own data comes out only as commits".into()),
            _ if self.terms.accept => None,
            _ => self.guard.reason(path).map(|why| format!("{why}; --accept lets it out")),
        }
    }

    /// Moves the copy into place, and gives what was left out, with the reasons.
    pub fn finish(self) -> Result<Vec<(RelPath, String)>> {
        let staged = self.stage.path().join(STAGED);
        if staged.exists() {
            let moved = match renameat2(AT_FDCWD, &staged, AT_FDCWD, &self.to, RenameFlags::RENAME_NOREPLACE) {
                // NFS lacks that flag, and `prepare` has seen the place free.
                Err(error) if self.terms.overwrite || error == nix::Error::EINVAL => fs::rename(&staged, &self.to),
                moved => moved.map_err(Into::into),
            };
            moved.with_context(|| format!("cannot write {}", self.to.display()))?;
        }
        Ok(self.left_out)
    }
}
