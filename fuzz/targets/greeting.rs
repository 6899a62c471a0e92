//! A connection's first bytes: the TLS name does not depend on how they are cut, and none of them is lost.
#![no_main]

#[path = "../../src/egress/sniff.rs"]
mod sniff;
#[allow(dead_code)]
#[path = "../../src/egress/stream.rs"]
mod stream;

use sandbox::wire;
use sniff::Greeting;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

async fn greeting(bytes: &[u8], piece: usize) -> Greeting {
    let (guest, host) = tokio::net::UnixStream::pair().unwrap();
    let mut guest = wire::net::Framed::new(guest);
    let send = async move {
        for piece in bytes.chunks(piece) {
            guest.write_all(piece).await.unwrap();
            tokio::task::yield_now().await;
        }
        guest.shutdown().await.unwrap();
    };
    let receive = async {
        let mut client = stream::GuestStream::new(host, Default::default());
        let (greeting, mut passed_on) = (sniff::greeting(&mut client).await, Vec::new());
        client.read_to_end(&mut passed_on).await.unwrap();
        assert_eq!(passed_on, bytes);
        greeting
    };
    tokio::join!(send, receive).1
}

fn sized<const N: usize>(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&body.len().to_be_bytes()[size_of::<usize>() - N..], &body].concat()
}

/// A ClientHello for `name`, followed by `extensions`, in records of `record` bytes.
fn hello(name: &[u8], extensions: &[u8], record: usize) -> Vec<u8> {
    let name = sized::<2>(&[&sized::<2>(&[&[0], &sized::<2>(&[name])])]);
    let extensions = sized::<2>(&[&[0, 13, 0, 4, 0, 2, 4, 3, 0, 0], &name, extensions]);
    let message = [&[1], &sized::<3>(&[&[3, 3], &[0; 33], &[0, 2, 0x13, 1, 1, 0], &extensions])[..]].concat();
    message.chunks(record).flat_map(|part| [&[0x16, 3, 1], &sized::<2>(&[part])[..]].concat()).collect()
}

libfuzzer_sys::fuzz_target!(|input: (u8, u8, &[u8], &[u8])| {
    let (piece, record, name, rest) = input;
    let (piece, record) = (usize::from(piece) + 1, usize::from(record) + 4);
    tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        match (greeting(rest, piece).await, greeting(rest, usize::MAX).await) {
            // The start of an unusual method is not waited for, since any protocol could begin so.
            (Greeting::Other, Greeting::Http1) => assert!(!rest.starts_with(b"GET ") && !rest.starts_with(b"POST ")),
            (cut, whole) => assert_eq!(cut, whole),
        }
        match greeting(&hello(name, rest, record), piece).await {
            Greeting::Tls { name: Some(found), .. } => assert!(found.as_bytes().eq_ignore_ascii_case(name)),
            // A name that is not seen is not checked, so only an address may go unseen.
            Greeting::Tls { name: None, .. } => {
                assert!(str::from_utf8(name).unwrap().parse::<std::net::IpAddr>().is_ok());
            }
            other => assert_eq!(other, Greeting::Malformed),
        }
    });
});
