//! The file: one JSON object a line, each ending in a hash that covers it and all before it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

use serde::Serialize;

use super::event::{Event, Record};
use crate::state;

const HASH_KEY: &str = ",\"hash\":\"";
const HASH_END: &str = "\"}\n";
const HASH_LENGTH: usize = 64;
/// Far above any record that is written.
const LONGEST_LINE: u64 = 16 << 20;

fn link(previous: &str, body: &[u8]) -> String {
    state::digest(&[previous.as_bytes(), body].concat())
}

pub struct Writer {
    file: File,
    length: u64,
    next: u64,
    hash: String,
}

impl Writer {
    pub fn new(file: File) -> Self {
        Self { file, length: 0, next: 0, hash: String::new() }
    }

    /// The last record's hash.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// Says how many bytes it took. There is no buffer, so a supervisor that is killed loses nothing.
    pub fn append(&mut self, record: &mut Record) -> io::Result<u64> {
        record.seq = self.next;
        let mut line = serde_json::to_vec(record)?;
        line.pop();
        let hash = link(&self.hash, &line);
        line.extend([HASH_KEY, &hash, HASH_END].iter().flat_map(|part| part.bytes()));
        // Half a line, on a full disk, would break the chain for those that follow.
        self.file.write_all_at(&line, self.length).inspect_err(|_| drop(self.file.set_len(self.length)))?;
        (self.length, self.next, self.hash) = (self.length + line.len() as u64, self.next + 1, hash);
        Ok(line.len() as u64)
    }

    /// Tells readers that nothing more will come.
    pub fn unlock(&self) {
        self.file.unlock().ok();
    }
}

/// A line as it is in the file, with its newline.
pub struct Line(pub Vec<u8>);

impl Line {
    pub fn record(&self) -> Option<Record> {
        serde_json::from_slice(&self.0).ok()
    }

    /// What the hash covers, and the hash.
    pub(super) fn split(&self) -> Option<(&[u8], &str)> {
        let rest = self.0.strip_suffix(HASH_END.as_bytes())?;
        let (body, hash) = rest.split_at_checked(rest.len().checked_sub(HASH_LENGTH)?)?;
        Some((body.strip_suffix(HASH_KEY.as_bytes())?, str::from_utf8(hash).ok()?))
    }
}

pub fn lines(file: impl Read) -> impl Iterator<Item = io::Result<Line>> {
    let mut reader = BufReader::new(file);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line);
        read.map(|length| (length > 0).then_some(Line(line))).transpose()
    })
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    Whole {
        records: u64,
        hash: String,
    },
    /// Sound as far as it goes, with no last record.
    Unfinished {
        records: u64,
        hash: String,
    },
    /// The first line, counted from 1, that is not what was written after those before it.
    Broken {
        line: u64,
    },
}

pub fn verify(lines: impl Iterator<Item = io::Result<Line>>) -> io::Result<Verdict> {
    let (mut records, mut hash, mut last) = (0, String::new(), None);
    for line in lines {
        let line = line?;
        match line.split() {
            Some((body, stated)) if link(&hash, body) == stated => hash = stated.into(),
            _ => return Ok(Verdict::Broken { line: records + 1 }),
        }
        (records, last) = (records + 1, Some(line));
    }
    Ok(match last.and_then(|line| line.record()).map(|record| record.event) {
        Some(Event::End(_)) => Verdict::Whole { records, hash },
        _ => Verdict::Unfinished { records, hash },
    })
}
