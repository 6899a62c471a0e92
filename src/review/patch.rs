//! Writing changes as a patch: exact for `git apply`, or made safe for a person to read.

use std::cell::OnceCell;
use std::io::{self, Read, Write};

use anyhow::Result;
use similar::udiff::UnifiedHunkHeader;
use similar::{ChangeTag, DiffOp, capture_diff_slices, group_diff_ops};

use super::binary_patch::write_literal;
use super::blobs::ObjectFormat;
use super::objects::{git_mode, is_blob};
use crate::draft::{Change, Conflict, Snapshot, Store};
use crate::text::GuestText;
use crate::tree::{RelPath, Stamp};

/// Beyond either limit a file is patched whole, as a binary one is, so memory stays bounded.
const LARGEST_TEXT: u64 = 12 << 20;
const MOST_LINES: usize = 300_000;

const CONTEXT_LINES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchStyle {
    /// The exact bytes, binary files included.
    Exact,
    /// Valid UTF-8 with control characters spelled out. Binary files are only named.
    Readable { colour: bool },
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct FileStat {
    pub added: usize,
    pub removed: usize,
    pub binary: bool,
}

impl FileStat {
    fn plus(self, other: Self) -> Self {
        Self {
            added: self.added + other.added,
            removed: self.removed + other.removed,
            binary: self.binary || other.binary,
        }
    }
}

pub struct Patches<'a> {
    snapshot: &'a Snapshot,
    style: PatchStyle,
    format: OnceCell<ObjectFormat>,
}

/// One version of a file or link.
#[derive(Clone, Copy)]
struct Side<'a> {
    store: &'a Store,
    path: &'a RelPath,
    stamp: Stamp,
}

impl<'a> Side<'a> {
    fn of(store: &'a Store, path: &'a RelPath, stamp: Option<Stamp>) -> Option<Self> {
        stamp.filter(is_blob).map(|stamp| Self { store, path, stamp })
    }

    fn content(&self) -> Result<impl Read + use<>> {
        Ok(self.store.content(self.path, self.stamp.kind)?.take(self.stamp.size))
    }
}

pub fn is_text(bytes: &[u8]) -> bool {
    memchr::memchr(0, bytes).is_none() && memchr::memchr_iter(b'\n', bytes).count() <= MOST_LINES
}

/// `prefix` and `path` as git quotes them: in C's manner, if any byte is not plain ASCII.
fn quoted(prefix: &str, path: &[u8]) -> String {
    let is_plain = |byte: &u8| (b' '..=b'~').contains(byte) && !b"\"\\".contains(byte);
    let spelled =
        path.iter().map(|byte| if is_plain(byte) { char::from(*byte).to_string() } else { format!("\\{byte:03o}") });
    let quote = if path.iter().all(is_plain) { "" } else { "\"" };
    format!("{quote}{prefix}{}{quote}", spelled.collect::<String>())
}

impl<'a> Patches<'a> {
    pub fn new(snapshot: &'a Snapshot, style: PatchStyle) -> Self {
        Self { snapshot, style, format: OnceCell::new() }
    }

    pub fn write_change(&self, change: &Change, out: &mut dyn Write) -> Result<FileStat> {
        let Change { path, old, new, .. } = change;
        self.write(path, Side::of(&self.snapshot.host, path, *old), Side::of(&self.snapshot.tree, path, *new), out)
    }

    /// What the guest did to the version that it saw. The user's own version is not shown.
    pub fn write_conflict(&self, conflict: &Conflict, out: &mut dyn Write) -> Result<FileStat> {
        let (kept, base, mut sum) = (Store::ours(&conflict.dir)?, Conflict::base(), FileStat::default());
        let old = kept.stamp(&base)?.map(|stamp| Stamp { mode: conflict.base_mode().unwrap_or(stamp.mode), ..stamp });
        for (path, name) in conflict.entries()? {
            let old = Side::of(&kept, &base, old.filter(|_| path == conflict.path));
            sum = sum.plus(self.write(&path, old, Side::of(&kept, &name, kept.stamp(&name)?), out)?);
        }
        Ok(sum)
    }

    fn write(
        &self,
        path: &RelPath,
        old: Option<Side<'_>>,
        new: Option<Side<'_>>,
        out: &mut dyn Write,
    ) -> Result<FileStat> {
        if old.zip(new).is_some_and(|(old, new)| old.stamp.kind != new.stamp.kind) {
            return Ok(self.write(path, old, None, out)?.plus(self.write(path, None, new, out)?));
        }
        let [old_mode, new_mode] = [old, new].map(|side| side.map(|side| git_mode(&side.stamp)));
        let is_unchanged = match old.zip(new) {
            Some((old, new)) => old.store.same_content(old.path, &old.stamp, new.store, new.path, &new.stamp)?,
            None => old.is_none() && new.is_none(),
        };
        if is_unchanged && old_mode == new_mode {
            return Ok(FileStat::default());
        }
        let [a, b] = ["a/", "b/"].map(|prefix| quoted(prefix, path.as_bytes()));
        self.header(out, &format!("diff --git {a} {b}"))?;
        match (old_mode, new_mode) {
            (None, Some(mode)) => self.header(out, &format!("new file mode {mode}"))?,
            (Some(mode), None) => self.header(out, &format!("deleted file mode {mode}"))?,
            (Some(old), Some(new)) if old != new => self.header(out, &format!("old mode {old}\nnew mode {new}"))?,
            _ => {}
        }
        if is_unchanged {
            return Ok(FileStat::default());
        }
        let [a, b] = [(a, old), (b, new)].map(|(name, side)| side.map_or("/dev/null".into(), |_| name));
        let text = |side: Option<Side<'_>>| -> Result<Option<Vec<u8>>> {
            let read = side.map_or(Ok(Some(Vec::new())), |side| side.store.read(side.path, &side.stamp, LARGEST_TEXT));
            Ok(read?.filter(|bytes| is_text(bytes)))
        };
        let mode = old_mode.filter(|_| old_mode == new_mode).map(|mode| format!(" {mode}")).unwrap_or_default();
        if let (Some(before), Some(after)) = (text(old)?, text(new)?) {
            if before.is_empty() && after.is_empty() {
                return Ok(FileStat::default());
            }
            // `patch` would take a space for the end of the name.
            let tab = |name: &str| if name.contains(' ') { "\t" } else { "" };
            self.header(out, &format!("--- {a}{}\n+++ {b}{}", tab(&a), tab(&b)))?;
            return Ok(self.hunks(&before, &after, out)?);
        }
        if self.style == PatchStyle::Exact {
            writeln!(out, "index {}..{}{mode}\nGIT binary patch", self.id(old)?, self.id(new)?)?;
            match new {
                Some(new) => write_literal(out, new.stamp.size, new.content()?)?,
                None => write_literal(out, 0, io::empty())?,
            }
        } else {
            self.line(out, "", "", format!("Binary files {a} and {b} differ").as_bytes())?;
        }
        Ok(FileStat { binary: true, ..FileStat::default() })
    }

    fn id(&self, side: Option<Side<'_>>) -> Result<String> {
        let of_checkout = || ObjectFormat::of(&self.snapshot.draft().checkout().git()?);
        let format = self.format.get_or_init(|| of_checkout().unwrap_or(ObjectFormat::Sha1));
        side.map_or(Ok(format.null_id()), |side| Ok(format.blob_id(side.stamp.size, side.content()?)?))
    }

    fn hunks(&self, before: &[u8], after: &[u8], out: &mut dyn Write) -> io::Result<FileStat> {
        // To git only a line feed ends a line.
        let [before, after] =
            [before, after].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
        let mut stat = FileStat::default();
        let operations: Vec<DiffOp> = capture_diff_slices(similar::Algorithm::Myers, &before, &after);
        for hunk in group_diff_ops(operations, CONTEXT_LINES) {
            self.line(out, "36", "", UnifiedHunkHeader::new(&hunk).to_string().as_bytes())?;
            for line in hunk.iter().flat_map(|operation| operation.iter_changes(&before, &after)) {
                let (colour, sign) = match line.tag() {
                    ChangeTag::Equal => ("", " "),
                    ChangeTag::Delete => ("31", "-"),
                    ChangeTag::Insert => ("32", "+"),
                };
                stat.added += usize::from(line.tag() == ChangeTag::Insert);
                stat.removed += usize::from(line.tag() == ChangeTag::Delete);
                let ended = line.value().strip_suffix(b"\n");
                self.line(out, colour, sign, ended.unwrap_or(line.value()))?;
                if ended.is_none() {
                    self.line(out, "", "", b"\\ No newline at end of file")?;
                }
            }
        }
        Ok(stat)
    }

    fn header(&self, out: &mut dyn Write, lines: &str) -> io::Result<()> {
        lines.split('\n').try_for_each(|line| self.line(out, "1", "", line.as_bytes()))
    }

    fn line(&self, out: &mut dyn Write, colour: &str, sign: &str, text: &[u8]) -> io::Result<()> {
        match self.style {
            PatchStyle::Exact => [sign.as_bytes(), text, b"\n"].iter().try_for_each(|part| out.write_all(part)),
            PatchStyle::Readable { colour: true } if !colour.is_empty() => {
                writeln!(out, "\x1b[{colour}m{sign}{}\x1b[m", GuestText::lines(text))
            }
            PatchStyle::Readable { .. } => writeln!(out, "{sign}{}", GuestText::lines(text)),
        }
    }
}
