//! Host names and addresses, each with exactly one spelling.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};

use super::Denial;

/// A DNS name in lower case ASCII, without a final dot, that no resolver could read as an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostName(String);

impl HostName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is a name under `parent`, at any depth.
    pub fn is_below(&self, parent: &Self) -> bool {
        self.0.strip_suffix(&parent.0).is_some_and(|front| front.ends_with('.'))
    }
}

impl FromStr for HostName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        ensure!(!name.is_empty(), "the host is missing");
        ensure!(name.is_ascii(), "write an international name in its `xn--` form");
        if let Some(odd) = name.chars().find(|c| !c.is_ascii_alphanumeric() && !"-_.".contains(*c)) {
            bail!("a host name cannot hold {odd:?}");
        }
        ensure!(name.len() <= 253, "a host name has at most 253 characters");
        let sized = name.split('.').all(|label| (1..=63).contains(&label.len()));
        ensure!(sized, "each part of a host name has 1 to 63 characters");
        // `inet_aton` takes 2130706433, 0x7f.1 and 0177.1 for addresses.
        let last = name.rsplit('.').next().unwrap_or_default();
        let is_number = match last.strip_prefix("0x") {
            Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
            None => last.bytes().all(|byte| byte.is_ascii_digit()),
        };
        ensure!(!is_number, "write an address as four decimal numbers from 0 to 255");
        Ok(Self(name))
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Name(HostName),
    /// Never an IPv4-mapped IPv6 address.
    Address(IpAddr),
}

impl Host {
    /// `localhost`, or one of the two addresses that it stands for. They count as one host.
    pub fn is_localhost(&self) -> bool {
        match self {
            Self::Name(name) => name.0 == "localhost",
            Self::Address(address) => *address == IpAddr::from([127, 0, 0, 1]) || *address == Ipv6Addr::LOCALHOST,
        }
    }

    /// `localhost` for any of its spellings.
    pub fn unified(self) -> Self {
        if self.is_localhost() { Self::Name(HostName("localhost".into())) } else { self }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self == other || self.is_localhost() && other.is_localhost()
    }

    /// Without the brackets of an IPv6 address.
    pub fn bare(&self) -> String {
        match self {
            Self::Name(name) => name.to_string(),
            Self::Address(address) => address.to_string(),
        }
    }

    /// Reads `host[:port]`.
    pub fn with_port(text: &str) -> Result<(Self, Option<u16>)> {
        match text.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                Ok((host.parse()?, Some(parse_port(port)?)))
            }
            Some(_) if !text.starts_with('[') => bail!("write `host:port`, with an IPv6 address in brackets"),
            _ => Ok((text.parse()?, None)),
        }
    }
}

pub(super) fn parse_port(text: &str) -> Result<u16> {
    let port = text.parse().ok().filter(|port| *port != 0 && !text.starts_with('+'));
    port.with_context(|| format!("{text:?} is not a port from 1 to 65535"))
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(inner) = text.strip_prefix('[') {
            let address = inner.strip_suffix(']').and_then(|inner| inner.parse::<Ipv6Addr>().ok());
            return Ok(IpAddr::V6(address.context("that is not an IPv6 address")?).into());
        }
        text.parse::<IpAddr>().map(Self::from).or_else(|_| text.parse().map(Self::Name))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
            other => f.write_str(&other.bare()),
        }
    }
}

/// Where a connection goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    /// Whether a rule with no port means this one.
    pub fn has_web_port(&self) -> bool {
        is_web_port(self.port)
    }

    /// Refuses a `host[:port]`, named inside the connection, that is another host.
    pub fn check_name(&self, protocol: &str, named: &str) -> Result<(), Denial> {
        if Host::with_port(named).is_ok_and(|(host, _)| host.is_same(&self.host)) {
            return Ok(());
        }
        let named: String = named.chars().take(260).collect();
        Err(Denial::because(format!("its {protocol} names another host, {named}")))
    }
}

pub(super) fn is_web_port(port: u16) -> bool {
    matches!(port, 80 | 443)
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
