//! Text from the guest or a checkout, which must never reach a terminal raw.

use std::fmt::{self, Write};

use bstr::ByteSlice;

/// Untrusted bytes. `Display` spells out anything a terminal or a CI runner would act on.
#[derive(Clone, Copy)]
pub struct GuestText<'a> {
    bytes: &'a [u8],
    keep_layout: bool,
}

impl<'a> GuestText<'a> {
    /// A name or phrase: it stays on one line.
    pub fn new(bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { bytes: bytes.as_ref(), keep_layout: false }
    }

    /// A block of text: newlines and tabs pass.
    pub fn lines(bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { bytes: bytes.as_ref(), keep_layout: true }
    }
}

/// Control characters, and the ones that reorder what a reader sees.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

impl fmt::Display for GuestText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in ByteSlice::utf8_chunks(self.bytes) {
            let text = chunk.valid();
            for (at, c) in text.char_indices() {
                match c {
                    '\n' | '\t' if self.keep_layout => f.write_char(c)?,
                    // GitHub's runner obeys `##[` anywhere in a line.
                    '[' if text[..at].ends_with("##") => f.write_str("\\[")?,
                    c if is_active(c) => write!(f, "{}", c.escape_default())?,
                    c => f.write_char(c)?,
                }
            }
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))?;
        }
        Ok(())
    }
}

/// `1 file`, `2 files`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::GuestText;

    #[test]
    fn what_a_terminal_would_obey_is_spelled_out() {
        let shown = GuestText::new(b"a\x1b]52\n\xff\xc2\x9b##[x] \xc3\xa9").to_string();
        assert_eq!(shown, "a\\u{1b}]52\\n\\xff\\u{9b}##\\[x] é");
        assert_eq!(GuestText::lines("a\n\tb\r").to_string(), "a\n\tb\\r");
    }
}
