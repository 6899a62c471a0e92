//! File operations inside the guest. They need no shell, and reach only what a command could.

pub mod parcel;
mod text;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use parcel::{Content, Item};
pub use text::{Edit, PAGE};

/// The argument that makes the binary do one.
pub const FILES_ROLE: &str = "__files";

/// Its words are a command line, so the audit trail shows each with its path.
pub enum Operation {
    /// Prints a little more than a [`PAGE`] at most, from this line on.
    Read(u64),
    /// Takes the content on stdin.
    Write,
    /// Takes an [`Edit`] on stdin.
    Edit,
    List,
    /// Prints a parcel.
    Send,
    /// Takes a parcel on stdin. If the path is a folder, the parcel goes into it under this name.
    Receive(OsString),
}

impl Operation {
    /// `own_argv` starts this binary in the guest.
    pub fn argv(self, own_argv: &[String], path: &Path) -> Vec<OsString> {
        let (verb, detail) = match self {
            Self::Read(line) => ("read", Some(line.to_string().into())),
            Self::Write => ("write", None),
            Self::Edit => ("edit", None),
            Self::List => ("list", None),
            Self::Send => ("send", None),
            Self::Receive(name) => ("receive", Some(name)),
        };
        let words = [FILES_ROLE.into(), verb.into(), path.into()];
        own_argv.iter().map(OsString::from).chain(words).chain(detail).collect()
    }
}

pub fn main() -> Result<()> {
    let args: Vec<OsString> = std::env::args_os().skip(2).collect();
    let [verb, path, detail @ ..] = &args[..] else { bail!("no file operation was named") };
    let home = std::env::var_os("HOME").unwrap_or("/".into());
    let (verb, path) = (verb.to_string_lossy(), &*from_home(path.as_ref(), home.as_ref()));
    let (mut input, mut output) = (io::stdin().lock(), BufWriter::with_capacity(parcel::CHUNK, io::stdout().lock()));
    let done = match (&*verb, detail) {
        ("read", [line]) => text::read(path, line.to_string_lossy().parse()?, &mut output),
        ("write", []) => create(path, false).and_then(|mut file| Ok(io::copy(&mut input, &mut file).map(drop)?)),
        ("edit", []) => text::edit(path, &serde_json::from_reader(input)?, &mut output),
        ("list", []) => text::list(path, &mut output),
        ("send", []) => parcel::send(path, &mut output),
        ("receive", [name]) => receive(&if path.is_dir() { path.join(name) } else { path.into() }, &mut input),
        _ => bail!("unknown file operation"),
    };
    done.and_then(|()| Ok(output.flush()?)).with_context(|| format!("cannot {verb} {}", path.display()))
}

/// No shell has seen the path, and a folder that is really named `~` is a trap for whoever removes it.
pub fn from_home(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.into(), |rest| home.join(rest))
}

/// A pipe or a device could keep the caller waiting for ever.
fn ensure_regular(path: &Path) -> Result<()> {
    let Ok(metadata) = fs::metadata(path) else { return Ok(()) };
    ensure!(!metadata.is_dir(), "it is a folder");
    ensure!(metadata.is_file(), "it is not a regular file");
    Ok(())
}

/// A file that exists keeps its mode.
fn create(path: &Path, executable: bool) -> Result<File> {
    ensure_regular(path)?;
    path.parent().map(fs::create_dir_all).transpose()?;
    let mode = if executable { 0o777 } else { 0o666 };
    Ok(File::options().write(true).create(true).truncate(true).mode(mode).open(path)?)
}

fn receive(top: &Path, input: &mut impl BufRead) -> Result<()> {
    while let Some(Item { path, content }) = parcel::next(input)? {
        let path: PathBuf = top.join(std::ffi::OsStr::from_bytes(&path)).components().collect();
        let mut place = || match &content {
            Content::Folder => Ok(fs::create_dir_all(&path)?),
            &Content::File { size, executable } => parcel::copy(input, &mut create(&path, executable)?, size),
            Content::Link(target) => {
                fs::remove_file(&path).ok();
                Ok(symlink(std::ffi::OsStr::from_bytes(target), &path)?)
            }
            Content::Special => Ok(()),
        };
        place().with_context(|| path.display().to_string())?;
    }
    Ok(())
}
