//! Content digests, and a reader that fails unless its bytes have the one expected.

use std::fmt;
use std::io::{self, Read};

use anyhow::{Result, bail};
use ring::digest::{Algorithm, Context, SHA256, SHA512};
use serde::Deserialize;

use crate::text::GuestText;

/// `sha256:` or `sha512:` and lower-case hex, so it is safe in a URL or a path.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Digest {
    algorithm: &'static Algorithm,
    text: String,
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self { algorithm: &SHA256, text: format!("sha256:{}", crate::state::digest(bytes)) }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn hex(&self) -> &str {
        &self.text["sha256:".len()..]
    }

    pub fn short(&self) -> &str {
        &self.hex()[..12]
    }

    pub fn verify<R: Read>(&self, reader: R) -> Verified<'_, R> {
        Verified { reader, hash: Context::new(self.algorithm), expected: self }
    }
}

impl TryFrom<String> for Digest {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let is_hex = |hex: &str| hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let algorithm = match text.split_once(':') {
            Some(("sha256", hex)) if hex.len() == 64 && is_hex(hex) => &SHA256,
            Some(("sha512", hex)) if hex.len() == 128 && is_hex(hex) => &SHA512,
            _ => bail!("`{:.140}` is not a SHA-256 or SHA-512 digest", GuestText::new(&text).to_string()),
        };
        Ok(Self { algorithm, text })
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Nothing read from it is vouched for until it has been read to its end.
pub(super) struct Verified<'a, R> {
    reader: R,
    hash: Context,
    expected: &'a Digest,
}

impl<R: Read> Read for Verified<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hash.update(&buffer[..count]);
        if count == 0 && !buffer.is_empty() && hex::encode(self.hash.clone().finish()) != self.expected.hex() {
            return Err(io::Error::other(format!("the content does not match its digest {}", self.expected)));
        }
        Ok(count)
    }
}
