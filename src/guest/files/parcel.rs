//! A file or a folder as a stream: a line of JSON for each entry, a file's bytes after its line, and `null` at the end.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bstr::BString;
use serde::{Deserialize, Serialize};

/// Under gVisor a system call costs more than the bytes that it moves.
pub const CHUNK: usize = 256 << 10;
/// Holds the longest path and the longest link, at four characters a byte.
const LONGEST_LINE: u64 = 40 << 10;

/// From the guest, all of it is the guest's word.
#[derive(Serialize, Deserialize)]
pub struct Item {
    /// From the parcel's top, which comes first and is empty.
    pub path: BString,
    pub content: Content,
}

#[derive(Serialize, Deserialize)]
pub enum Content {
    Folder,
    File { size: u64, executable: bool },
    Link(BString),
    Special,
}

/// Follows `top` if it is a link, and no link beneath it.
pub fn send(top: &Path, output: &mut impl Write) -> Result<()> {
    let mut pending = vec![(top.canonicalize()?, PathBuf::new())];
    while let Some((path, within)) = pending.pop() {
        let mut send_one = || {
            let metadata = fs::symlink_metadata(&path)?;
            let content = if metadata.is_dir() {
                for entry in fs::read_dir(&path)? {
                    let name = entry?.file_name();
                    pending.push((path.join(&name), within.join(&name)));
                }
                Content::Folder
            } else if metadata.is_file() {
                Content::File { size: metadata.len(), executable: metadata.permissions().mode() & 0o100 != 0 }
            } else if metadata.is_symlink() {
                Content::Link(fs::read_link(&path)?.into_os_string().into_vec().into())
            } else {
                Content::Special
            };
            let file = metadata.is_file().then(|| File::open(&path)).transpose()?;
            announce(Some(Item { path: within.clone().into_os_string().into_vec().into(), content }), output)?;
            file.map_or(Ok(()), |mut file| copy(&mut file, output, metadata.len()))
        };
        send_one().with_context(|| path.display().to_string())?;
    }
    announce(None, output)
}

fn announce(item: Option<Item>, output: &mut impl Write) -> Result<()> {
    serde_json::to_writer(&mut *output, &item)?;
    Ok(output.write_all(b"\n")?)
}

/// `None` at the end. The caller takes a file's bytes before it asks again.
pub fn next(input: &mut impl BufRead) -> Result<Option<Item>> {
    let mut line = Vec::new();
    input.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    ensure!(line.ends_with(b"\n"), broke_off());
    serde_json::from_slice(&line).context("the stream of files is malformed")
}

/// Exactly `size` bytes.
pub fn copy(from: &mut impl Read, to: &mut impl Write, size: u64) -> Result<()> {
    ensure!(io::copy(&mut from.take(size), to)? == size, broke_off());
    Ok(())
}

fn broke_off() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the stream of files broke off")
}
