//! A connection's frames: what is read does not depend on how they are cut, and only an empty one is a clean end.
#![no_main]

use sandbox::wire::net::Framed;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// The content, and whether it ends cleanly.
fn expected(mut bytes: &[u8]) -> (Vec<u8>, bool) {
    let mut content = Vec::new();
    while let Some((header, rest)) = bytes.split_first_chunk() {
        let length = u64::from_le_bytes(*header);
        if length == 0 {
            return (content, true);
        }
        let (frame, rest) = rest.split_at(length.min(rest.len() as u64) as usize);
        content.extend(frame);
        bytes = rest;
    }
    (content, false)
}

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (piece, bytes) = input;
    let (mut guest, host) = tokio::io::duplex(usize::from(piece) + 1);
    let receive = async move {
        let mut content = Vec::new();
        let is_clean = Framed::new(host).read_to_end(&mut content).await.is_ok();
        (content, is_clean)
    };
    let both = async { tokio::join!(async move { guest.write_all(bytes).await.ok() }, receive).1 };
    assert_eq!(tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(both), expected(bytes));
});
