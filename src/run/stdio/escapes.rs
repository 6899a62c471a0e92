//! Dropping the escapes that reach beyond a terminal's screen: the clipboard, file transfer,
//! printing, remote control, and reports that type text of the guest's choosing.
//!
//! A sequence is held until it is whole, and then passed or dropped as one. So a terminal never sees
//! half of one, and what is dropped cannot join its neighbours into another.

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
/// CAN and SUB.
const CANCEL: [u8; 2] = [0x18, 0x1a];
/// Room for a link with a long URL.
const LONGEST: usize = 4096;

/// Titles, colours, links and prompt marks.
const HARMLESS_COMMANDS: &[&str] = &["0", "1", "2", "4", "8", "10", "11", "12", "104", "110", "111", "112", "133"];

#[derive(Default)]
pub struct Filter {
    state: State,
    held: Vec<u8>,
    /// The start of a UTF-8 character whose end has not come yet.
    partial: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Text,
    Escape,
    /// After `ESC [`.
    Control,
    /// After `ESC ]`.
    Command,
    /// In a device control string or its like, or in a sequence that is too long.
    Dropping,
}

impl Filter {
    pub fn push(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        let mut input = std::mem::take(&mut self.partial);
        input.extend(bytes);
        let mut chunks = input.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            // The C1 controls are one-character spellings of the same escapes.
            for c in chunk.valid().chars().filter(|c| !('\u{80}'..='\u{9f}').contains(c)) {
                c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| self.step(byte, out));
            }
            let is_cut_short = std::str::from_utf8(chunk.invalid()).is_err_and(|error| error.error_len().is_none());
            if is_cut_short && chunks.peek().is_none() {
                self.partial = chunk.invalid().into();
            } else if !chunk.invalid().is_empty() {
                "\u{fffd}".bytes().for_each(|byte| self.step(byte, out));
            }
        }
    }

    fn step(&mut self, byte: u8, out: &mut Vec<u8>) {
        self.state = match (self.state, byte) {
            (State::Command, ESC | BEL) => {
                let number = self.held[2..].split(|&byte| byte == b';').next().unwrap_or_default();
                if HARMLESS_COMMANDS.iter().any(|known| known.as_bytes() == number) {
                    out.extend(&self.held);
                    out.extend(if byte == BEL { &[BEL][..] } else { b"\x1b\\" });
                }
                self.restart(byte)
            }
            (_, ESC) | (State::Dropping, BEL) => self.restart(byte),
            (State::Text, _) => return out.push(byte),
            _ if CANCEL.contains(&byte) => State::Text,
            // Binary output can open a string by chance, and must not swallow all that follows.
            (State::Command | State::Dropping, b'\n') => {
                out.extend(b"\r\n");
                State::Text
            }
            (State::Dropping, _) | (State::Command, ..0x20) => return,
            (_, ..0x20) => return out.push(byte),
            // The sequence is broken, and the character must stay whole.
            (State::Escape | State::Control, 0x80..) => {
                out.push(byte);
                State::Text
            }
            _ if self.held.len() == LONGEST => State::Dropping,
            (state, _) => {
                self.held.push(byte);
                self.advance(state, out)
            }
        };
    }

    fn restart(&mut self, byte: u8) -> State {
        self.held = vec![ESC];
        if byte == ESC { State::Escape } else { State::Text }
    }

    fn advance(&self, state: State, out: &mut Vec<u8>) -> State {
        let is_passed = match (state, &self.held[1..]) {
            (State::Command, _) | (State::Escape, b"]") => return State::Command,
            (State::Escape, b"[") | (State::Control, [.., 0x20..=0x3f]) => return State::Control,
            (State::Escape, b"P" | b"X" | b"^" | b"_" | b"k") => return State::Dropping,
            (State::Escape, [.., 0x20..=0x2f]) => return State::Escape,
            // The end of a string, which went with its string.
            (State::Escape, b"\\") | (_, [.., 0x7f]) => false,
            // Printing.
            (State::Control, [.., b'i']) => false,
            // Of the window operations, only size reports and the stack of titles.
            (State::Control, [b'[', operation @ .., b't']) => {
                let first = operation.split(|&byte| byte == b';').next().unwrap_or_default();
                matches!(first, b"14" | b"16" | b"18" | b"22" | b"23")
            }
            _ => true,
        };
        if is_passed {
            out.extend(&self.held);
        }
        State::Text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Filter;

    fn filtered(bytes: &[u8], piece: usize) -> Vec<u8> {
        let (mut filter, mut out) = (Filter::default(), Vec::new());
        bytes.chunks(piece).for_each(|chunk| filter.push(chunk, &mut out));
        out
    }

    #[test]
    fn what_stays_on_the_screen_passes_unchanged() {
        let text = "é\x1b[1;31mred\x1b[0m\r\n\x1b[?1049h\x1b(B\x1b7\x1b]0;title\x07\x1b]8;;https://a.test\x1b\\link€";
        assert_eq!(filtered(text.as_bytes(), 1), text.as_bytes());
    }

    #[test]
    fn what_reaches_beyond_it_is_dropped() {
        let all = [
            "]52;c;eA==\x07",
            "]052;c;eA==\x1b\\",
            "]1337;File=x\x07",
            "P@kitty-cmd{}\x1b\\",
            "_Gt=f;x\x1b\\",
            "[5i",
            "[21t",
            "\x1b]52;\x07",
        ];
        for escape in all {
            assert_eq!(filtered(format!("a\x1b{escape}b").as_bytes(), 3), b"ab", "{escape:?}");
        }
        assert_eq!(filtered("a\u{9d}52;\u{9c}".as_bytes(), 1), b"a52;");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_mixture_of_fragments_lets_a_clipboard_write_through(
            parts in prop::collection::vec(prop::sample::select(vec![&b"\x1b"[..], b"]", b"52;", b"0;", b"\x07", b"\\", b"P", b"\n", b"[", b"\xc2", b"\x9d", b"\x18"]), 0..24),
            piece in 1..5usize,
        ) {
            let out = filtered(&parts.concat(), piece);
            prop_assert_eq!(&out, &filtered(&parts.concat(), 1024));
            let text = String::from_utf8(out).unwrap().replace('\n', "");
            let is_safe = !text.contains("\x1b]52") && !text.contains("\x1bP") && !text.contains('\u{9d}');
            prop_assert!(is_safe);
        }
    }
}
