//! What `git add` does to a file before it stores it. The rules are those of gitattributes(5).

use std::collections::HashSet;
use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use super::blobs::Source;
use super::objects::Maker;
use crate::checkout::output;
use crate::draft::{LARGEST_BASE, Store};
use crate::tree::{Kind, RelPath, Stamp};

const ATTRIBUTES: [&str; 6] = ["text", "crlf", "eol", "filter", "ident", "working-tree-encoding"];
const UNSPECIFIED: &[u8] = b"unspecified";
/// So many of the longest paths fit on a command line.
const PATHS_AT_ONCE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Conversion {
    None,
    /// CRLF becomes LF if the file looks like text, and the index has no CRLF for it.
    Guessed,
    /// CRLF becomes LF.
    LineEnds,
    /// A filter, an encoding or `$Id$`, or a file too large to convert in memory. Each takes a process.
    ByGit,
}

impl Conversion {
    /// `values` are those of [`ATTRIBUTES`].
    fn of(values: &[&[u8]], has_autocrlf: bool) -> Self {
        let [text, crlf, eol, others @ ..] = values else { return Self::ByGit };
        let is_known = |value: &&[u8]| matches!(*value, b"set" | b"unset" | b"input" | b"auto");
        match [*text, *crlf].into_iter().find(is_known) {
            _ if others.iter().any(|value| !matches!(*value, UNSPECIFIED | b"unset")) => Self::ByGit,
            Some(b"unset") => Self::None,
            Some(b"auto") => Self::Guessed,
            Some(_) => Self::LineEnds,
            None if matches!(*eol, b"lf" | b"crlf") => Self::LineEnds,
            None if has_autocrlf => Self::Guessed,
            None => Self::None,
        }
    }
}

/// git's guess: no NUL, no CR by itself, and at most one control character for each 128 others.
fn looks_like_text(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_suffix(b"\x1a").unwrap_or(bytes);
    let in_lines = || bytes.iter().filter(|byte| !matches!(byte, b'\r' | b'\n'));
    let controls = in_lines().filter(|byte| byte.is_ascii_control() && !b"\x08\t\x0c\x1b".contains(byte)).count();
    !bytes.contains(&0)
        && bytes.find_iter("\r").count() == bytes.find_iter("\r\n").count()
        && controls <= (in_lines().count() - controls) / 128
}

/// The size and content of the blob, unless it takes git to make it.
pub fn read_converted(store: &Store, Source { path, stamp, conversion }: &Source<'_>) -> Result<(u64, Box<dyn Read>)> {
    if *conversion != Conversion::LineEnds {
        return Ok((stamp.size, Box::new(store.content(path, stamp.kind)?.take(stamp.size))));
    }
    let content = store.read(path, stamp, LARGEST_BASE)?.with_context(|| format!("{path} grew while it was read"))?;
    let content = content.replace("\r\n", "\n");
    Ok((content.len() as u64, Box::new(Cursor::new(content))))
}

impl Maker<'_> {
    /// One for each of `files`, by the host's attributes. None is left to be guessed.
    pub fn sources<'a>(&self, store: &Store, files: &[(&'a RelPath, Stamp)]) -> Result<Vec<Source<'a>>> {
        let has_autocrlf = self.git.setting("core.autocrlf", "bool-or-str")?.is_some_and(|value| value != "false");
        let names: Vec<u8> = files.iter().flat_map(|(path, _)| [path.as_bytes(), b"\0"].concat()).collect();
        let listing = self.feed(self.git.command(["check-attr", "-z", "--stdin"])?.args(ATTRIBUTES), &names)?;
        // Each answer is a path, an attribute and its value.
        let values: Vec<&[u8]> = listing.split_str("\0").skip(2).step_by(3).collect();
        let mut sources = Vec::new();
        for (&(path, stamp), values) in files.iter().zip(values.chunks(ATTRIBUTES.len())) {
            let is_plain = |bytes: Vec<u8>| !bytes.contains_str("\r\n") || !looks_like_text(&bytes);
            let conversion = match Conversion::of(values, has_autocrlf) {
                _ if stamp.kind == Kind::Link => Conversion::None,
                Conversion::Guessed if store.read(path, &stamp, LARGEST_BASE)?.is_some_and(is_plain) => {
                    Conversion::None
                }
                conversion => conversion,
            };
            sources.push(Source { path, stamp, conversion });
        }
        ensure!(sources.len() == files.len(), "git did not give the attributes of every file");
        let guessed = sources.iter().filter(|source| source.conversion == Conversion::Guessed);
        let kept = self.with_crlf_in_index(&guessed.map(|source| source.path).collect::<Vec<_>>())?;
        for Source { path, stamp, conversion } in &mut sources {
            *conversion = match *conversion {
                Conversion::Guessed if kept.contains(path.as_bytes()) => Conversion::None,
                Conversion::Guessed | Conversion::LineEnds if stamp.size > LARGEST_BASE => Conversion::ByGit,
                Conversion::Guessed => Conversion::LineEnds,
                settled => settled,
            };
        }
        Ok(sources)
    }

    fn with_crlf_in_index(&self, paths: &[&RelPath]) -> Result<HashSet<Vec<u8>>> {
        let mut found = HashSet::new();
        for paths in paths.chunks(PATHS_AT_ONCE) {
            let mut list = self.git.command(["--literal-pathspecs", "ls-files", "-z", "--eol", "--"])?;
            let listing = output(list.args(paths.iter().map(|path| path.as_path())))?;
            let entries = listing.split_str("\0").filter_map(|entry| entry.split_once_str("\t"));
            let has_crlf = |ends: &[u8]| ends.starts_with(b"i/crlf") || ends.starts_with(b"i/mixed");
            found.extend(entries.filter(|(ends, _)| has_crlf(ends)).map(|(_, path)| path.to_vec()));
        }
        Ok(found)
    }
}
