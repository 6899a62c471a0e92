//! git's form for a whole file in a patch, written as a stream so that its size does not matter.

use std::io::{self, Read, Write};

use flate2::{Compress, Compression, FlushCompress};

const ALPHABET: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BYTES_PER_LINE: usize = 52;
const BLOCK: usize = 256 << 10;
/// After a block that did not shrink, this many are stored as they are. Deflating them would take most of the time.
const BLOCKS_STORED: usize = 31;

pub fn write_literal(out: &mut dyn Write, size: u64, mut content: impl Read) -> io::Result<()> {
    writeln!(out, "literal {size}")?;
    let mut deflate = Compress::new(Compression::fast(), true);
    let (mut block, mut deflated, mut to_store) = (Vec::new(), Vec::new(), 0);
    loop {
        block.clear();
        let is_last = content.by_ref().take(BLOCK as u64).read_to_end(&mut block)? < BLOCK;
        let rest = deflated.len();
        // Room for the worst case, so that one call takes the whole block.
        deflated.reserve(2 * block.len() + 1024);
        deflate.compress_vec(
            &block,
            &mut deflated,
            if is_last { FlushCompress::Finish } else { FlushCompress::Sync },
        )?;
        if is_last {
            return write_lines(out, &deflated).and_then(|()| writeln!(out));
        }
        to_store = match to_store {
            0 if deflated.len() - rest < BLOCK => 0,
            0 => BLOCKS_STORED,
            left => left - 1,
        };
        deflate.set_level(if to_store == 0 { Compression::fast() } else { Compression::none() })?;
        let whole_lines = deflated.len() / BYTES_PER_LINE * BYTES_PER_LINE;
        write_lines(out, deflated.drain(..whole_lines).as_slice())?;
    }
}

/// Each line starts with a letter that gives its length in bytes, and has five digits for each four.
fn write_lines(out: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    let mut text = Vec::with_capacity(bytes.len() * 4 / 3 + 8);
    for line in bytes.chunks(BYTES_PER_LINE) {
        let (mut padded, mut digits) = ([0; BYTES_PER_LINE], [[0; 5]; BYTES_PER_LINE / 4]);
        padded[..line.len()].copy_from_slice(line);
        for (word, digits) in padded.as_chunks().0.iter().zip(&mut digits) {
            let mut value = u32::from_be_bytes(*word);
            for digit in digits.iter_mut().rev() {
                (*digit, value) = (ALPHABET[(value % 85) as usize], value / 85);
            }
        }
        text.push(ALPHABET[9 + line.len()]);
        text.extend_from_slice(digits[..line.len().div_ceil(4)].as_flattened());
        text.push(b'\n');
    }
    out.write_all(&text)
}
