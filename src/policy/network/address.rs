//! Which addresses belong to the internet, and which to the user's machine or network.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressClass {
    /// With the documentation and benchmarking ranges, which package caches and VPNs use.
    Public,
    Loopback,
    Private,
    LinkLocal,
    /// A cloud's instance service, which hands out credentials.
    Metadata,
    /// Multicast, broadcast and unassigned.
    Reserved,
}

impl AddressClass {
    pub fn of(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            [169, 254, 169, 254] | [100, 100, 100, 200] | [168, 63, 129, 16] | [192, 0, 0, 192] => Self::Metadata,
            // Linux takes 0.0.0.0 for this machine.
            [127 | 0, ..] => Self::Loopback,
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => Self::Private,
            [169, 254, ..] => Self::LinkLocal,
            [192, 0, 0, _] | [224..=255, ..] => Self::Reserved,
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        let embedded = |high: u16, low: u16| Self::of_v4((u32::from(high) << 16 | u32::from(low)).into());
        match address.segments() {
            [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..] => Self::Metadata,
            // Compatible (with `::` and `::1`), mapped, translated, NAT64 and 6to4 forms lead to an IPv4 address.
            [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
            | [0, 0, 0, 0, 0xffff, 0, high, low]
            | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
            | [0x2002, high, low, ..] => embedded(high, low),
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] | [0x64, 0xff9b, 1, ..] => Self::Private,
            [0xfe80..=0xfebf, ..] => Self::LinkLocal,
            // Teredo tunnels to any IPv4 address.
            [0x2001, 0, ..] => Self::Reserved,
            [0x2000..=0x3fff, ..] => Self::Public,
            _ => Self::Reserved,
        }
    }
}

impl fmt::Display for AddressClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Public => "public",
            Self::Loopback => "loopback",
            Self::Private => "private",
            Self::LinkLocal => "link-local",
            Self::Metadata => "cloud metadata",
            Self::Reserved => "reserved",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::AddressClass::{self, *};

    #[test]
    fn every_spelling_of_an_address_has_its_class() {
        let cases = [
            (Loopback, "127.0.0.1 127.9.9.9 0.0.0.0 :: ::1 ::ffff:127.0.0.1 ::127.0.0.1 2002:7f00:1::"),
            (Private, "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 fc00::1 fec0::1 64:ff9b::a00:1"),
            (Private, "::ffff:0:10.0.0.1 64:ff9b:1::1"),
            (LinkLocal, "169.254.0.1 fe80::1"),
            (Metadata, "169.254.169.254 ::ffff:a9fe:a9fe fd00:ec2::254 100.100.100.200 168.63.129.16"),
            (Reserved, "224.0.0.1 255.255.255.255 ff02::1 2001::1 100::1"),
            (Public, "192.0.2.1 198.51.100.1 203.0.113.1 198.18.0.1 172.32.0.1 2001:db8::1 64:ff9b::c000:201"),
        ];
        for (class, addresses) in cases {
            for address in addresses.split(' ') {
                assert_eq!(AddressClass::of(address.parse().unwrap()), class, "{address}");
            }
        }
    }
}
