//! Reading, editing and listing, for a model.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::ensure_regular;

/// How many bytes of a file one call gives.
pub const PAGE: usize = 48_000;
const LARGEST_EDITED: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct Edit {
    pub old: String,
    pub new: String,
    /// Whether `old` may occur more than once.
    pub all: bool,
}

/// The byte beyond the page tells the caller that there is more.
pub fn read(path: &Path, first_line: u64, output: &mut impl Write) -> Result<()> {
    ensure_regular(path)?;
    let mut file = BufReader::with_capacity(PAGE, File::open(path)?);
    for line in 1..first_line {
        ensure!(file.skip_until(b'\n')? > 0, "it ends at line {}", line - 1);
    }
    io::copy(&mut file.take(PAGE as u64 + 1), output)?;
    Ok(())
}

pub fn edit(path: &Path, edit: &Edit, output: &mut impl Write) -> Result<()> {
    ensure_regular(path)?;
    ensure!(!edit.old.is_empty(), "the text to replace is empty");
    ensure!(fs::metadata(path)?.len() <= LARGEST_EDITED, "it is larger than {} MiB", LARGEST_EDITED >> 20);
    let before = fs::read(path)?;
    // A model writes plain newlines, whatever the file has.
    let is_crlf = before.contains_str("\r\n") && before.find_iter("\r\n").count() == before.find_iter("\n").count();
    let fit = |text: &str| if is_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.into() };
    let (old, new) = (fit(&edit.old), fit(&edit.new));
    let found = before.find_iter(&old).count();
    ensure!(found > 0, "the text to replace is not in it");
    ensure!(found == 1 || edit.all, "the text to replace occurs {found} times; give more of it, or set replace_all");
    fs::write(path, before.replace(old, new))?;
    Ok(write!(output, "replacements: {found}")?)
}

pub fn list(folder: &Path, output: &mut impl Write) -> Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    for entry in entries {
        let kind = entry.file_type()?;
        write!(output, "{}", on_one_line(entry.file_name().as_ref()))?;
        if kind.is_dir() {
            write!(output, "/")?;
        } else if kind.is_symlink() {
            write!(output, " -> {}", on_one_line(&fs::read_link(entry.path())?))?;
        }
        writeln!(output)?;
    }
    Ok(())
}

fn on_one_line(name: &Path) -> String {
    name.to_str().filter(|name| !name.contains(char::is_control)).map_or_else(|| format!("{name:?}"), String::from)
}
