//! Files as git's blobs: their ids, and storing them, with one process for any number.

use std::ffi::OsStr;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::thread;

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use sha2::Digest;

use super::conversion::{Conversion, read_converted};
use super::objects::Maker;
use crate::checkout::{Git, answer, output};
use crate::draft::Store;
use crate::tree::{RelPath, Stamp};

/// The hash that names a repository's objects.
#[derive(Clone, Copy)]
pub enum ObjectFormat {
    Sha1,
    Sha256,
}

impl ObjectFormat {
    pub fn of(git: &Git) -> Result<Self> {
        let name = answer(&mut git.reader(["rev-parse", "--show-object-format"])?)?;
        Ok(if name == "sha256" { Self::Sha256 } else { Self::Sha1 })
    }

    /// The id that stands for no object.
    pub fn null_id(self) -> String {
        "0".repeat(if matches!(self, Self::Sha1) { 40 } else { 64 })
    }

    pub fn blob_id(self, size: u64, content: impl Read) -> io::Result<String> {
        fn hash<D: Digest>(mut bytes: impl Read) -> io::Result<String> {
            let (mut digest, mut block) = (D::new(), [0; 1 << 15]);
            loop {
                match bytes.read(&mut block)? {
                    0 => return Ok(hex::encode(digest.finalize())),
                    length => digest.update(&block[..length]),
                }
            }
        }
        let object = io::Cursor::new(format!("blob {size}\0")).chain(content);
        match self {
            Self::Sha1 => hash::<sha1::Sha1>(object),
            Self::Sha256 => hash::<sha2::Sha256>(object),
        }
    }
}

/// A file or link, with what `git add` would do to it.
pub struct Source<'a> {
    pub path: &'a RelPath,
    pub stamp: Stamp,
    pub conversion: Conversion,
}

impl Maker<'_> {
    /// The ids that `git add` would give `files` of `store`.
    pub fn blob_ids(&self, store: &Store, files: &[(&RelPath, Stamp)]) -> Result<Vec<String>> {
        let format = ObjectFormat::of(self.git)?;
        let id = |source: &Source<'_>| {
            if source.conversion == Conversion::ByGit {
                return self.hash_by_git(store, source.path, &[]);
            }
            let (size, content) = read_converted(store, source)?;
            Ok(format.blob_id(size, content)?)
        };
        self.sources(store, files)?.iter().map(id).collect()
    }

    /// The same, and the repository gets them.
    pub fn store_blobs(&self, store: &Store, files: &[(&RelPath, Stamp)]) -> Result<Vec<String>> {
        let sources = self.sources(store, files)?;
        let plain: Vec<&Source<'_>> = sources.iter().filter(|source| source.conversion != Conversion::ByGit).collect();
        let imported = if plain.is_empty() { Vec::new() } else { self.import(store, &plain)? };
        ensure!(imported.lines().count() == plain.len(), "git did not store every file");
        let mut imported = imported.lines();
        let id = |source: &Source<'_>| match source.conversion {
            Conversion::ByGit => self.hash_by_git(store, source.path, &["-w"]),
            _ => Ok(imported.next().unwrap_or_default().to_str_lossy().into()),
        };
        sources.iter().map(id).collect()
    }

    /// Gives each one's id on a line. Many make one pack, where `hash-object` would write a file for each.
    fn import(&self, store: &Store, sources: &[&Source<'_>]) -> Result<Vec<u8>> {
        let (stdin, to_git) = io::pipe()?;
        let send = move || {
            let mut to_git = BufWriter::with_capacity(1 << 16, to_git);
            for source in sources {
                let (size, mut content) = read_converted(store, source)?;
                write!(to_git, "blob\nmark :1\ndata {size}\n")?;
                ensure!(io::copy(&mut content, &mut to_git)? == size, "{} changed while it was read", source.path);
                to_git.write_all(b"\nget-mark :1\n")?;
            }
            Ok(to_git.flush()?)
        };
        let mut import = self.git.command(["fast-import", "--quiet", "--depth=0", "--big-file-threshold=8m"])?;
        thread::scope(|scope| {
            let sender = thread::Builder::new().spawn_scoped(scope, send)?;
            let ids = output(import.stdin(stdin));
            // It holds the pipe open, which would block the sender if git has failed.
            drop(import);
            let sent = sender.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            ids.and_then(|ids| sent.map(|()| ids))
        })
    }

    /// git never has the draft as its working tree, where a filter's command could pick up the guest's files.
    fn hash_by_git(&self, store: &Store, path: &RelPath, flags: &[&str]) -> Result<String> {
        let mut hash = self.git.command(["hash-object", "--stdin", "--path"])?;
        answer(hash.arg(OsStr::from_bytes(path.as_bytes())).args(flags).stdin(store.open(path)?))
    }
}
