//! The end of the default route. A packet for an address that is not relayed is reported and turned
//! back, so that `connect` fails at once and the user still hears of it.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use tokio::net::unix::pipe::Receiver;

use super::Relay;
use crate::wire::net::ToProxy;

const ICMP: u8 = 1;
const TCP: u8 = 6;
const UDP: u8 = 17;
const ICMP_V6: u8 = 58;

pub async fn serve(mut device: File, relay: Arc<Relay>) -> io::Result<()> {
    // Not a pipe, but it is polled and read as one is.
    let packets = Receiver::from_file_unchecked(device.try_clone()?)?;
    let mut buffer = [0; 2048];
    loop {
        packets.readable().await?;
        // `read` would take a short packet to mean that no other is waiting.
        let length = match packets.try_read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            result => result?,
        };
        if let Some((report, reply)) = turn_back(&buffer[..length]) {
            relay.report(&report);
            device.write_all(&reply).ok();
        }
    }
}

/// For the start of a TCP or UDP packet to one host: its report, and an ICMP "port unreachable".
pub(super) fn turn_back(packet: &[u8]) -> Option<(ToProxy, Vec<u8>)> {
    match packet.first()? >> 4 {
        4 => turn_back_v4(packet),
        6 => turn_back_v6(packet),
        _ => None,
    }
}

fn turn_back_v4(packet: &[u8]) -> Option<(ToProxy, Vec<u8>)> {
    let header: &[u8; 20] = packet.first_chunk()?;
    let (from, to) = (&header[12..16], Ipv4Addr::from(*header.last_chunk()?));
    let is_first_fragment = header[6] & 0x1f == 0 && header[7] == 0;
    (is_first_fragment && !to.is_broadcast()).then_some(())?;
    let (report, quoted) = describe(packet, usize::from(header[0] & 0xf) * 4, header[9], to.into())?;

    let message = with_checksum(&[], [&[3, 3, 0, 0, 0, 0, 0, 0], quoted].concat(), 2);
    let fields = [0x45, 0, 0, (20 + message.len()) as u8, 0, 0, 0, 0, 64, ICMP, 0, 0];
    Some((report, [with_checksum(&[], [&fields, &to.octets()[..], from].concat(), 10), message].concat()))
}

fn turn_back_v6(packet: &[u8]) -> Option<(ToProxy, Vec<u8>)> {
    let header: &[u8; 40] = packet.first_chunk()?;
    let (from, to) = (&header[8..24], Ipv6Addr::from(*header.last_chunk::<16>()?));
    let (report, quoted) = describe(packet, header.len(), header[6], to.into())?;

    let (addresses, length) = ([&to.octets()[..], from].concat(), 8 + quoted.len() as u8);
    let pseudo_header = [&addresses[..], &[0, length, 0, ICMP_V6]].concat();
    let message = with_checksum(&pseudo_header, [&[1, 4, 0, 0, 0, 0, 0, 0], quoted].concat(), 2);
    Some((report, [&[0x60, 0, 0, 0, 0, length, ICMP_V6, 64], &addresses[..], &message].concat()))
}

/// The report, and as much of the packet as an ICMP error quotes.
fn describe(packet: &[u8], header_length: usize, protocol: u8, to: IpAddr) -> Option<(ToProxy, &[u8])> {
    let quoted = packet.get(..header_length + 8).filter(|_| matches!(protocol, TCP | UDP) && !to.is_multicast())?;
    let port = u16::from_be_bytes([quoted[header_length + 2], quoted[header_length + 3]]);
    Some((ToProxy::TurnedBack { to: (to, port).into(), udp: protocol == UDP }, quoted))
}

/// The sum covers `unsent` too.
fn with_checksum(unsent: &[u8], mut bytes: Vec<u8>, at: usize) -> Vec<u8> {
    let pairs = unsent.as_chunks().0.iter().chain(bytes.as_chunks().0);
    let sum: u32 = pairs.map(|pair| u32::from(u16::from_be_bytes(*pair))).sum();
    let folded = (sum & 0xffff) + (sum >> 16);
    bytes[at..at + 2].copy_from_slice(&(!(folded + (folded >> 16)) as u16).to_be_bytes());
    bytes
}
