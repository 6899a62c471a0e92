//! git's form for a whole file in a patch, written as a stream so that its size does not matter.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use ring::digest::{Algorithm, Context};

const ALPHABET: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BYTES_PER_LINE: usize = 52;

/// The id that git gives these `size` bytes. `git apply` checks it before and after a binary patch.
pub fn blob_id(algorithm: &'static Algorithm, size: u64, mut content: impl Read) -> io::Result<String> {
    let mut context = Context::new(algorithm);
    context.update(format!("blob {size}\0").as_bytes());
    let mut block = vec![0; 1 << 16];
    loop {
        match content.read(&mut block)? {
            0 => return Ok(hex::encode(context.finish())),
            length => context.update(&block[..length]),
        }
    }
}

pub fn write_literal(out: &mut dyn Write, size: u64, mut content: impl Read) -> io::Result<()> {
    writeln!(out, "literal {size}")?;
    let mut deflated = ZlibEncoder::new(Base85 { out, rest: Vec::new() }, Compression::fast());
    io::copy(&mut content, &mut deflated)?;
    let Base85 { out, rest } = deflated.finish()?;
    write_lines(out, &rest)?;
    writeln!(out)
}

struct Base85<'a> {
    out: &'a mut dyn Write,
    /// Less than a line.
    rest: Vec<u8>,
}

impl Write for Base85<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.rest.extend(bytes);
        let whole = self.rest.len() / BYTES_PER_LINE * BYTES_PER_LINE;
        write_lines(self.out, self.rest.drain(..whole).as_slice())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Each line starts with a letter that gives its length in bytes.
fn write_lines(out: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    let mut text = Vec::with_capacity(bytes.len() * 4 / 3 + 8);
    for line in bytes.chunks(BYTES_PER_LINE) {
        text.push(ALPHABET[9 + line.len()]);
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let value = u32::from_be_bytes(word);
            text.extend([4, 3, 2, 1, 0].map(|power| ALPHABET[(value / 85u32.pow(power) % 85) as usize]));
        }
        text.push(b'\n');
    }
    out.write_all(&text)
}
