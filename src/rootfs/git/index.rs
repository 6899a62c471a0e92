//! The index that the guest gets, and telling what an index has staged.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::{File, LARGEST_FILE, Repository};
use crate::checkout::{Git, output};
use crate::rootfs::Survey;
use crate::tree::{RelPath, Tree};

/// The host's index as the guest gets it, and a digest of what is staged in it.
pub fn for_guest(
    repository: &Repository,
    own: &Tree,
    git: &Git,
    survey: &mut Survey,
) -> Result<Option<(File, String)>> {
    let path = RelPath::root().join("index");
    let Some(stamp) = own.stamp(&path)? else { return Ok(None) };
    let hidden = hidden_and_tracked(repository, survey)?;
    let content = mark_hidden(own.read(&path, LARGEST_FILE)?, git, &hidden)?;
    let digest = staged(&content).map_or_else(|| survey.classifier.index_digest(&repository.worktree), Ok)?;
    Ok(Some((File { content, mtime: Some(stamp.mtime) }, digest)))
}

/// A digest that changes when an entry does, but not when git only refreshes its timestamps. `None` for
/// an index that is damaged or split. git is not asked, since a guest may have written it.
pub fn staged(index: &[u8]) -> Option<String> {
    // The file does not say whether its ids are SHA-1 or SHA-256, but the lengths of its names fit only one.
    [20, 32].into_iter().find_map(|id_size| entries(index, id_size)).map(|entries| crate::state::digest(&entries))
}

/// The mode, id, flags and name of each entry. The layout is in gitformat-index(5).
fn entries(index: &[u8], id_size: usize) -> Option<Vec<u8>> {
    const EXTENDED: usize = 0x4000;
    const NAME_LENGTH: usize = 0xfff;
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte));
    let mut rest = index.strip_prefix(b"DIRC")?;
    let (version, count) = (number(rest.split_off(..4)?), number(rest.split_off(..4)?));
    let (mut entries, mut name) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let start = rest.len();
        let (mode, id) = (&rest.split_off(..40)?[24..28], rest.split_off(..id_size)?);
        let flags = rest.split_off(..2)?;
        let more_flags = rest.split_off(..if number(flags) & EXTENDED == 0 { 0 } else { 2 })?;
        let shared = if version == 4 { name.len().checked_sub(offset(&mut rest)?)? } else { 0 };
        name.truncate(shared);
        name.extend(rest.split_off(..rest.find_byte(0)?)?);
        rest.split_off(..if version == 4 { 1 } else { 8 - (start - rest.len()) % 8 })?;
        if name.is_empty() || name.len() != number(flags) & NAME_LENGTH || entries.len() > 4 * index.len() {
            return None;
        }
        [mode, id, flags, more_flags, &name].iter().for_each(|field| entries.extend(*field));
    }
    while rest.len() > id_size {
        let (signature, size) = (rest.split_off(..4)?, number(rest.split_off(..4)?));
        rest.split_off(..size).filter(|_| signature != b"link")?;
    }
    (rest.len() == id_size).then_some(entries)
}

/// git's own encoding of a number, in which each further byte also adds one.
fn offset(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = usize::from(*rest.split_off_first()?);
        value |= byte & 0x7f;
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

fn hidden_and_tracked(repository: &Repository, survey: &mut Survey) -> Result<BTreeSet<PathBuf>> {
    let mut tracked = BTreeSet::new();
    for path in survey.hidden.iter().filter(|path| path.is_within(&repository.worktree) && path.name() != b".git") {
        if survey.classifier.tracks(path, true)? {
            tracked.extend(path.beneath(&repository.worktree).map(|inner| inner.as_path().to_owned()));
        }
    }
    Ok(tracked)
}

/// Tells git not to look for tracked files that are hidden, which it would call deleted.
fn mark_hidden(index: Vec<u8>, git: &Git, tracked: &BTreeSet<PathBuf>) -> Result<Vec<u8>> {
    if tracked.is_empty() {
        return Ok(index);
    }
    let folder = tempfile::tempdir()?;
    let (copy, mut names) = (folder.path().join("index"), tempfile::tempfile()?);
    std::fs::write(&copy, index)?;
    let listed = BString::from(output(git.reader(["--literal-pathspecs", "ls-files", "-z", "--"])?.args(tracked))?);
    names.write_all(&listed).and_then(|()| std::io::Seek::rewind(&mut names))?;
    let mut update = git.command(["update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin"])?;
    output(update.env("GIT_INDEX_FILE", &copy).stdin(names))?;
    Ok(std::fs::read(copy)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_staged_is_told_from_timestamps_in_each_format() {
        for (format, version) in [("sha1", 2), ("sha1", 4), ("sha256", 2), ("sha256", 4)] {
            let folder = tempfile::tempdir().unwrap();
            let after = |script: &str| {
                output(std::process::Command::new("sh").args(["-ec", script]).current_dir(&folder)).unwrap();
                std::fs::read(folder.path().join(".git/index")).unwrap()
            };
            let long = "a".repeat(200);
            let first = after(&format!(
                "git init -q --object-format={format}; touch {long} b bb c; git add {long} b bb; git add -N c
                git update-index --index-version {version}"
            ));
            let refreshed = after("touch -d yesterday b; git add b; git write-tree");
            assert!(first != refreshed && staged(&first).is_some() && staged(&first) == staged(&refreshed));
            let edited = after("echo x > bb; git add bb");
            assert!(staged(&edited).is_some() && staged(&edited) != staged(&first));
            assert!(
                (40..edited.len()).all(|cut| staged(&edited[..cut]).is_none_or(|found| Some(found) == staged(&edited)))
            );
            assert_eq!(staged(&after("git update-index --split-index")), None);
        }
    }
}
