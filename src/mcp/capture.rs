//! Output of any length, of which the start and the end are kept.

use std::collections::VecDeque;
use std::io::{self, Write};

const HEAD: usize = 10_000;
/// Longer, since that is where errors and summaries are.
const TAIL: usize = 20_000;

pub struct Capture {
    head: Vec<u8>,
    head_size: usize,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Default for Capture {
    fn default() -> Self {
        Self::with_head(HEAD)
    }
}

impl Capture {
    pub fn with_head(head_size: usize) -> Self {
        Self { head: Vec::new(), head_size, tail: VecDeque::new(), omitted: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(self.head_size - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(TAIL);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
    }

    pub fn is_cut(&self) -> bool {
        self.omitted > 0
    }

    /// With a line in the place of what was left out.
    pub fn into_bytes(mut self) -> Vec<u8> {
        if self.is_cut() {
            self.head.extend(format!("\n[... {} bytes left out ...]\n", self.omitted).bytes());
        }
        self.head.extend(self.tail);
        self.head
    }

    pub fn into_text(self) -> String {
        String::from_utf8_lossy(&self.into_bytes()).into_owned()
    }
}

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_whole_up_to_the_bound_however_it_is_split() {
        for (length, piece) in [(HEAD + TAIL, 7), (HEAD + TAIL, 1 << 20), (HEAD + TAIL + 1, 7), (1 << 20, 1 << 20)] {
            let (all, mut capture) = ((0..length).map(|at| (at % 251) as u8).collect::<Vec<_>>(), Capture::default());
            all.chunks(piece).for_each(|piece| capture.push(piece));
            assert_eq!(capture.omitted, (length - HEAD - TAIL) as u64);
            let kept = capture.into_bytes();
            assert!(kept.starts_with(&all[..HEAD]) && kept.ends_with(&all[length - TAIL..]));
            assert_eq!(kept == all, length == HEAD + TAIL);
        }
    }
}
