//! Bringing an image's missing layers into the store: several at once, each streamed and never stored packed.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use anyhow::{Context, Result};
use indicatif::MultiProgress;

use super::Image;
use super::budget::Budget;
use super::digest::Digest;
use super::manifest::{Address, Blob, Contents, Source};
use super::stack::{self, Unpacked};
use super::store::{self, Store};
use super::unpack::unpack;
use crate::runsc::transfer;
use crate::state;

const LAYERS_AT_ONCE: usize = 4;
const CHUNK: usize = 256 << 10;
/// How far decompression may run ahead of writing, in chunks.
const CHUNKS_AHEAD: usize = 16;

pub(super) fn into_store(
    source: &dyn Source,
    contents: Contents,
    store: &Store,
    scratch: &Path,
    progress: &MultiProgress,
) -> Result<Image> {
    // A layer's name covers all beneath it, because its whiteouts and hard links are settled against them.
    let mut chain = String::new();
    let name = |(_, diff_id): &(Blob, Digest)| {
        chain = state::digest(format!("{chain} {diff_id}").as_bytes());
        store.layer(&chain)
    };
    let places: Vec<PathBuf> = contents.layers.iter().map(name).collect();
    let missing: Vec<usize> = (0..places.len()).filter(|&index| !places[index].exists()).collect();
    let (budget, next) = (Budget::default(), AtomicUsize::new(0));
    let describe = |index: usize| format!("layer {} of {}", index + 1, places.len());
    let fetch = |index: usize| {
        let (blob, diff_id) = &contents.layers[index];
        let bar = transfer::bar(progress, format!("layer {}", diff_id.short()), Some(blob.size));
        let packed = bar.wrap_read(source.blob(blob)?);
        stream(packed, blob, diff_id, &store::new_layer(scratch, &index.to_string())?, &budget)
    };
    thread::scope(|scope| {
        let (sender, finished) = mpsc::channel();
        for _ in 0..LAYERS_AT_ONCE.min(missing.len()) {
            let (sender, missing, next, fetch) = (sender.clone(), &missing, &next, &fetch);
            scope.spawn(move || {
                while let Some(&index) = missing.get(next.fetch_add(1, Relaxed))
                    && sender.send((index, fetch(index))).is_ok()
                {}
            });
        }
        drop(sender);
        let mut ready = HashMap::new();
        let stored = missing.iter().try_for_each(|&index| {
            let layer: Unpacked = loop {
                if let Some(layer) = ready.remove(&index) {
                    break layer;
                }
                let (arrived, layer) = finished.recv()?;
                ready.insert(arrived, layer.with_context(|| describe(arrived))?);
            };
            store::commit(&layer.settle(&places[..index]).with_context(|| describe(index))?, &places[index])
        });
        budget.cancelled.store(true, Relaxed);
        stored
    })?;
    let variable = |pair: String| pair.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    Ok(Image {
        digest: contents.digest.to_string(),
        layers: stack::visible(&places)?.iter().map(|layer| layer.path().into()).collect(),
        env: contents.process.env.into_iter().flatten().filter_map(variable).collect(),
        entrypoint: contents.process.entrypoint.unwrap_or_default(),
        cmd: contents.process.cmd.unwrap_or_default(),
    })
}

/// Decompresses and verifies in one thread while this one writes files.
fn stream(packed: impl Read + Send, blob: &Blob, diff_id: &Digest, folder: &Path, budget: &Budget) -> Result<Unpacked> {
    let produce = |sender: &SyncSender<io::Result<Vec<u8>>>| {
        let packed: Box<dyn Read> = match &blob.address {
            Address::Digest(digest) => Box::new(digest.verify(packed)),
            Address::File(_) => Box::new(packed),
        };
        let mut plain = diff_id.verify(decompress(BufReader::with_capacity(CHUNK, packed))?);
        loop {
            let mut chunk = vec![0; CHUNK];
            let count = plain.read(&mut chunk)?;
            chunk.truncate(count);
            if count == 0 || sender.send(Ok(chunk)).is_err() {
                return Ok(());
            }
        }
    };
    thread::scope(|scope| {
        let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
        scope.spawn(move || produce(&sender).or_else(|error| sender.send(Err(error))));
        unpack(Chunks { chunks, current: Cursor::default() }, folder, budget)
    })
}

struct Chunks {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty()
            && let Ok(chunk) = self.chunks.recv()
        {
            self.current = Cursor::new(chunk?);
        }
        self.current.read(buffer)
    }
}

pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// By the first bytes, as Docker and containerd go: media types are often wrong, and archives have none.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// Both decoders take any number of members, so they read `packed` to its end, where it is verified.
pub(super) fn decompress<'a>(mut packed: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    packed.by_ref().take(4).read_to_end(&mut start)?;
    let compression = Compression::of(&start);
    let packed = Cursor::new(start).chain(packed);
    Ok(match compression {
        Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(packed)?),
        None => Box::new(packed),
    })
}
