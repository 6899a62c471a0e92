//! The list of repositories, and a stable share of it.

use std::collections::HashSet;
use std::io::Read;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use super::repo::Source;
use crate::error::hinted;
use crate::policy::Anchors;
use crate::state;

const LARGEST_LIST: u64 = 16 << 20;
const MOST_REPOSITORIES: usize = 100_000;

/// The repositories in the order of the list, each once.
pub fn read_list(input: impl Read, anchors: Anchors<'_>) -> Result<Vec<Source>> {
    let mut bytes = Vec::new();
    input.take(LARGEST_LIST + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_LIST, "it is larger than {} MiB", LARGEST_LIST >> 20);
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context(hinted("it is not UTF-8 text", "save it as UTF-8"))?.replace("\r\n", "\n");
    let (mut sources, mut seen) = (Vec::new(), HashSet::new());
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let Some(entry) = entry(line) else { continue };
        let source = Source::parse(entry, anchors).with_context(|| format!("line {number}"))?;
        let is_several = source.local_path().is_none() && entry.contains([' ', ',', ';']);
        ensure!(!is_several, hinted(format!("line {number} holds more than a URL"), "put one repository on each line"));
        sources.extend(seen.insert(source.key()).then_some(source));
        ensure!(sources.len() <= MOST_REPOSITORIES, "it names more than {MOST_REPOSITORIES} repositories");
    }
    ensure!(!sources.is_empty(), hinted("it names no repository", "put a path or a URL on each line"));
    Ok(sources)
}

/// A `#` starts a comment at the start of a line or after a space. Anywhere else it starts a ref.
fn entry(line: &str) -> Option<&str> {
    let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}');
    let starts_comment = |at: &usize| line[..*at].chars().next_back().is_none_or(is_blank);
    let end = line.match_indices('#').map(|(at, _)| at).find(starts_comment).unwrap_or(line.len());
    let entry = line[..end].trim_matches(is_blank);
    let unquoted = ['"', '\''].iter().find_map(|quote| entry.strip_prefix(*quote)?.strip_suffix(*quote));
    Some(unquoted.unwrap_or(entry)).filter(|entry| !entry.is_empty())
}

/// `I/N`, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: u64,
    of: u64,
}

impl Shard {
    /// It depends on the repository alone, so editing the list moves no other to a new shard.
    pub fn holds(self, source: &Source) -> bool {
        let hash = u64::from_str_radix(&state::digest(source.portable_key().as_bytes())[..16], 16).unwrap_or(0);
        hash % self.of + 1 == self.index
    }
}

impl FromStr for Shard {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let shard = |(index, of): (&str, &str)| Some(Self { index: index.parse().ok()?, of: of.parse().ok()? });
        let shard = text.split_once('/').and_then(shard).filter(|shard| (1..=shard.of).contains(&shard.index));
        shard.context("write it as I/N, with I from 1 to N")
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn read(text: impl AsRef<[u8]>) -> Result<Vec<Source>> {
        read_list(text.as_ref(), Anchors { folder: Path::new("/nowhere"), home: Path::new("/nobody") })
    }

    #[test]
    fn a_list_as_people_save_it_reads_as_a_clean_one() {
        let saved = "\u{feff}# ours\r\n\r\n  https://f.test/a/b#v1\t# pinned\r\n\"my repo\"\rgit@f.test:a/b.git#v1\n\
                     \u{feff}~/c\u{a0}\n/nowhere/my repo";
        let names: Vec<_> = read(saved).unwrap().iter().map(Source::argument).collect();
        assert_eq!(names, ["https://f.test/a/b#v1", "/nowhere/my repo", "/nobody/c"]);
    }

    #[test]
    fn a_list_that_cannot_be_read_one_way_is_refused_with_its_line() {
        let cases: [(&[u8], &str); 5] = [
            (b"\xff\xfea\0", "not UTF-8"),
            (b"a\0\n\0", "not UTF-8"),
            (b"# none\n", "no repository"),
            (b"a\r\n\r\nb\tc", "line 3"),
            (b"https://f.test/a, https://f.test/b", "line 1"),
        ];
        for (text, words) in cases {
            assert!(format!("{:#}", read(text).err().unwrap()).contains(words), "{words}");
        }
    }

    #[test]
    fn each_repository_is_in_exactly_one_shard() {
        let list = read((0..400).map(|n| format!("https://f.test/a/{n}\n")).collect::<String>()).unwrap();
        let shards = ["1/4", "2/4", "3/4", "4/4"].map(|text| text.parse::<Shard>().unwrap());
        assert!(list.iter().all(|source| shards.iter().filter(|shard| shard.holds(source)).count() == 1));
        assert!(shards.iter().all(|shard| list.iter().filter(|source| shard.holds(source)).count() > 70));
        assert!(["0/4", "5/4", "1/0", "1", "a/b"].iter().all(|text| text.parse::<Shard>().is_err()));
    }
}
