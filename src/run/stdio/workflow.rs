//! Keeping GitHub's runner from taking text for its workflow commands.
//!
//! `::stop-commands::` cannot do that. The runner has one switch for a step and reads its two streams in no
//! common order, and the first of two runs to end would turn commands on for the other. A backslash needs no state.

use std::io::{self, Write};
use std::os::fd::AsFd;

use bstr::ByteSlice;

use super::job_log::is_job_log;

/// With its backslashes this fits in `PIPE_BUF`, so no other writer gets into the middle of it.
const PIECE: usize = 2048;

/// `stream` itself, unless it leads straight to a job's log.
pub fn guard_job_log<'a>(stream: impl Write + AsFd + 'a) -> Box<dyn Write + 'a> {
    if is_job_log(&stream) { Box::new(Defused { log: stream, held: Vec::new() }) } else { Box::new(stream) }
}

/// The runner shows nothing of a line before its end, so holding it back delays nothing.
struct Defused<W: Write> {
    log: W,
    held: Vec<u8>,
}

impl<W: Write> Write for Defused<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend(bytes);
        let mut rest = &self.held[..];
        while let Some(piece) = first_piece(rest) {
            rest = &rest[piece.len()..];
            self.log.write_all(&defuse(piece))?;
        }
        self.held = rest.into();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.log.flush()
    }
}

impl<W: Write> Drop for Defused<W> {
    /// An open line would swallow the step's next command, and print the secret of an `::add-mask::`.
    fn drop(&mut self) {
        if !self.held.is_empty() {
            self.write_all(b"\n").ok();
        }
    }
}

/// Whole lines, or the start of a long one. Of an open line something is always left over.
fn first_piece(text: &[u8]) -> Option<&[u8]> {
    let lines = text[..text.len().min(PIECE)].rfind_byteset(b"\r\n").map(|end| &text[..=end]);
    let is_boundary = |end: &usize| text.get(*end).is_some_and(|byte| byte & 0xc0 != 0x80);
    lines.or_else(|| (text.len() > PIECE).then(|| &text[..(PIECE - 3..=PIECE).rfind(is_boundary).unwrap_or(PIECE)]))
}

/// Harmless whatever other piece comes before or after it.
fn defuse(piece: &[u8]) -> Vec<u8> {
    let mut safe = Vec::new();
    // At the start of a stream, a byte order mark has the runner read all the rest as UTF-16 or UTF-32.
    safe.extend(matches!(piece, [0 | 0xfe | 0xff, ..]).then_some(b'\\'));
    for line in piece.split_inclusive(|byte| b"\r\n".contains(byte)) {
        let text = line.trim_start_with(|c| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{fffd}'));
        let is_command = match text {
            // An address, as in /etc/hosts.
            [b':', b':', b'0'..=b'9', ..] => false,
            text => text == b":" || text.starts_with(b"::"),
        };
        let (start, rest) = line.split_at(if is_command { line.len() - text.len() + 1 } else { 0 });
        safe.extend(start.iter().chain(is_command.then_some(&b'\\')));
        safe.extend(rest.replace("##[", "##\\["));
    }
    safe.extend(piece.ends_with(b"#").then_some(b'\\'));
    safe
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each write to the log, apart.
    struct Pieces<'a>(&'a mut Vec<Vec<u8>>);

    impl Write for Pieces<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.push(bytes.into());
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn pieces(text: &[u8], chunk: usize) -> Vec<Vec<u8>> {
        let mut pieces = Vec::new();
        let mut log = Defused { log: Pieces(&mut pieces), held: Vec::new() };
        text.chunks(chunk).for_each(|chunk| log.write_all(chunk).unwrap());
        drop(log);
        pieces
    }

    #[test]
    fn only_what_could_be_a_command_gets_a_backslash() {
        let plain = "std::error::Error\n::1 localhost\r\n### [a]\n:\n".to_owned() + &"é".repeat(PIECE) + "\n";
        assert_eq!(pieces(plain.as_bytes(), 7).concat(), plain.as_bytes());
        let defused = pieces(b"\xff\xfe\r\xc2\xa0 ::error::a ###[b]", 1).concat();
        assert_eq!(defused.as_bstr(), b"\\\xff\xfe\r\xc2\xa0 :\\:error::a ###\\[b]\n".as_bstr());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..ProptestConfig::default() })]

        #[test]
        fn no_two_pieces_make_a_command(
            parts in prop::collection::vec(prop::sample::select(&[":", "::", ":error::", "#", "#[", "[", "\n", "\r", "\u{3000}"][..]), 1..30),
            short in 0..12usize,
            chunk in 1..5000usize,
        ) {
            let pieces = pieces((" ".repeat(PIECE - short) + &parts.concat()).as_bytes(), chunk);
            for (first, second) in pieces.iter().flat_map(|first| pieces.iter().map(move |second| (first, second))) {
                let log = String::from_utf8([&first[..], second].concat()).unwrap();
                prop_assert!(first.len() <= libc::PIPE_BUF && !log.contains("##["));
                prop_assert!(log.split(['\r', '\n']).all(|line| !line.trim_start().starts_with("::")));
            }
        }
    }
}
