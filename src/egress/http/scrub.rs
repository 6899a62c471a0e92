//! Overwrites secrets in what a server sends. Lengths stay, so framing and offsets hold.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use hyper::header::{HeaderMap, HeaderValue};
use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tokio::io::{AsyncRead, ReadBuf};

const MASK: u8 = b'*';
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The spellings in which a server is likely to repeat some secrets.
pub struct Needles(Vec<Finder<'static>>);

impl Needles {
    pub fn of(values: &[Vec<u8>]) -> Option<Self> {
        let mut spellings: Vec<Vec<u8>> = values.iter().flat_map(|value| spellings(value)).collect();
        spellings.sort();
        spellings.dedup();
        let finders: Vec<_> = spellings.iter().map(|spelling| Finder::new(spelling).into_owned()).collect();
        (!finders.is_empty()).then_some(Self(finders))
    }

    /// A copy with each needle overwritten, if there is one.
    fn masked(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut copy = None;
        for finder in &self.0 {
            for at in finder.find_iter(bytes) {
                copy.get_or_insert_with(|| bytes.to_vec())[at..][..finder.needle().len()].fill(MASK);
            }
        }
        copy
    }

    /// The length of the longest end of `bytes` that starts a needle, and whether it is too long to let out.
    fn unfinished(&self, bytes: &[u8]) -> (usize, bool) {
        let of_needle = |needle: &[u8]| {
            let tail = &bytes[bytes.len().saturating_sub(needle.len() - 1)..];
            let start = memchr::memchr_iter(needle[0], tail).find(|at| needle.starts_with(&tail[*at..]));
            let length = start.map_or(0, |at| tail.len() - at);
            // Any message can end in a secret's first letters, and holding those back would stall a dialogue.
            (length, length > 3.min(needle.len() / 4))
        };
        let each = self.0.iter().map(|finder| of_needle(finder.needle()));
        each.fold((0, false), |(longest, any), (length, is_telling)| (longest.max(length), any || is_telling))
    }

    pub fn scrub_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            if let Some(masked) = self.masked(value.as_bytes()) {
                *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static("*"));
            }
        }
        // A name is kept in lower case, whatever case it was sent in.
        let is_in = |name: &str, finder: &Finder| {
            name.as_bytes().windows(finder.needle().len()).any(|part| part.eq_ignore_ascii_case(finder.needle()))
        };
        let is_telling = |name: &str| self.0.iter().any(|finder| finder.needle().len() >= 8 && is_in(name, finder));
        let telling: Vec<_> = headers.keys().filter(|name| is_telling(name.as_str())).cloned().collect();
        telling.iter().for_each(|name| drop(headers.remove(name)));
    }
}

/// As it is, in a URL, in JSON, and at each offset within base64, as in a Basic login.
fn spellings(value: &[u8]) -> Vec<Vec<u8>> {
    let json = serde_json::Value::from(String::from_utf8_lossy(value)).to_string();
    let json = &json[1..json.len() - 1];
    let mut all = vec![percent_encode(value, RESERVED).to_string(), json.into(), json.replace('/', "\\/")];
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], value].concat();
        // The characters at either end also depend on the bytes around the value.
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        if own.len() >= 8 {
            all.extend(
                [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|alphabet| alphabet.encode(&shifted)[own.clone()].into()),
            );
        }
    }
    all.into_iter().map(String::into_bytes).chain([value.into()]).collect()
}

/// Finds needles across the pieces of a stream.
pub struct Scrubber {
    needles: Arc<Needles>,
    /// The end of the stream so far, as the server sent it, where that may start a needle.
    tail: Vec<u8>,
    /// The part of `tail` that has not been let out, with what masks it has already.
    held: Vec<u8>,
}

impl Scrubber {
    pub fn new(needles: Arc<Needles>) -> Self {
        Self { needles, tail: Vec::new(), held: Vec::new() }
    }

    pub fn needles(&self) -> &Needles {
        &self.needles
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// What can be let out now.
    pub fn pass(&mut self, piece: Bytes, is_last: bool) -> Bytes {
        let shown = self.tail.len() - self.held.len();
        let text = if self.tail.is_empty() { piece } else { [&self.tail[..], &piece].concat().into() };
        let mut masked = self.needles.masked(&text);
        for (at, _) in self.held.iter().enumerate().filter(|(_, byte)| **byte == MASK) {
            masked.get_or_insert_with(|| text.to_vec())[shown + at] = MASK;
        }
        let (unfinished, is_telling) = if is_last { (0, false) } else { self.needles.unfinished(&text) };
        self.tail = text[text.len() - unfinished..].to_vec();
        let end = if is_telling { shown.max(text.len() - unfinished) } else { text.len() };
        let masked = masked.map_or(text, Bytes::from);
        self.held = masked[end..].to_vec();
        masked.slice(shown..end)
    }
}

/// What a server sends after an upgrade. Its WebSocket frames are not masked, so they can be searched.
pub struct ScrubbedReader<R> {
    server: R,
    scrubber: Scrubber,
    ready: Bytes,
    has_ended: bool,
}

impl<R> ScrubbedReader<R> {
    pub fn new(server: R, needles: Arc<Needles>) -> Self {
        Self { server, scrubber: Scrubber::new(needles), ready: Bytes::new(), has_ended: false }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for ScrubbedReader<R> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (this, start) = (&mut *self, buffer.filled().len());
        while this.ready.is_empty() && !this.has_ended {
            ready!(Pin::new(&mut this.server).poll_read(cx, buffer))?;
            let piece = Bytes::copy_from_slice(&buffer.filled()[start..]);
            buffer.set_filled(start);
            this.has_ended = piece.is_empty();
            this.ready = this.scrubber.pass(piece, this.has_ended);
        }
        buffer.put_slice(&this.ready.split_to(this.ready.len().min(buffer.remaining())));
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const VALUE: &str = "real/value+of=the-secret";

    fn scrubber() -> Scrubber {
        Scrubber::new(Needles::of(&[VALUE.into()]).unwrap().into())
    }

    #[test]
    fn a_secret_is_found_in_a_url_in_json_and_in_any_basic_login() {
        let logins = ["a:", "ab:", "abc:"].map(|user| STANDARD_NO_PAD.encode(format!("{user}{VALUE}")));
        for text in logins.into_iter().chain(["real%2Fvalue%2Bof%3Dthe-secret".into(), VALUE.replace('/', "\\/")]) {
            let left = scrubber().pass(text.clone().into(), true);
            assert!(left.iter().filter(|byte| **byte != MASK).count() <= 7, "{text} left {left:?}");
        }
    }

    #[test]
    fn a_message_that_ends_in_a_secrets_first_letter_is_not_held_back() {
        assert_eq!(scrubber().pass("the answer".into(), false), "the answer");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn however_a_stream_is_cut_only_the_secret_changes(around in "[a-z/ ]{0,9}(real/v)?", size in 1usize..40) {
            let text = format!("{around}{VALUE}{around}");
            let mut scrubber = scrubber();
            let mut out: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| scrubber.pass(piece.to_vec().into(), false)).collect();
            out.extend(scrubber.pass(Bytes::new(), true));
            let out = String::from_utf8(out).unwrap();
            let middle = out.strip_prefix(&around).and_then(|rest| rest.strip_suffix(&around)).unwrap();
            prop_assert_eq!(&middle[3..], "*".repeat(VALUE.len() - 3));
        }
    }
}
