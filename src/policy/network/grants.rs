//! All that a policy says about the network.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::host::parse_port;
use super::{Endpoint, Host, HostName, Rule};
use crate::text::GuestText;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grants {
    pub allow: Vec<Rule>,
    /// For one name, the last entry wins.
    pub add_host: Vec<HostEntry>,
    pub publish: Vec<Publish>,
    pub secret: Vec<SecretGrant>,
    /// An administrator's bound on `allow` and `add_host`, and on what a preset that it does not list expands to.
    pub ceiling: Option<Vec<Rule>>,
}

fn naming<T>(what: &str, text: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    parse(text.trim()).map_err(|why| anyhow!("bad {what} `{}`: {why}", GuestText::new(text)))
}

/// `--add-host NAME:IP`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostEntry {
    pub name: HostName,
    pub address: IpAddr,
}

impl FromStr for HostEntry {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        naming("host entry", text, |text| {
            let (name, address) = text.split_once([':', '=']).context("write NAME:IP")?;
            let Ok(Host::Address(address)) = address.parse() else { bail!("write NAME:IP, with an IP address") };
            let name: HostName = name.parse()?;
            ensure!(name.as_str() != "localhost", "`localhost` is always this machine");
            Ok(Self { name, address })
        })
    }
}

impl fmt::Display for HostEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.address)
    }
}

/// `--publish [HOST:]GUEST`: two ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Publish {
    pub host: u16,
    pub guest: u16,
}

impl FromStr for Publish {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        naming("published port", text, |text| {
            ensure!(!text.contains(['.', '[']), "write [HOST_PORT:]GUEST_PORT; it opens on the host's loopback only");
            let (host, guest) = text.split_once(':').unwrap_or((text, text));
            Ok(Self { host: parse_port(host)?, guest: parse_port(guest)? })
        })
    }
}

impl fmt::Display for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.guest)
    }
}

/// `--secret NAME@HOST[:PORT]`. The text form leaves out the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SecretGrant {
    /// The variable that holds the placeholder in the guest.
    pub name: String,
    pub host: Host,
    /// `None` is every port of the host that a rule allows.
    pub port: Option<u16>,
    pub source: SecretSource,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretSource {
    /// The host's variable of the same name.
    #[default]
    Variable,
    /// An absolute path.
    File(PathBuf),
    /// A shell command that prints the value. It runs outside the checkout.
    Command(String),
}

impl SecretGrant {
    pub fn applies_to(&self, endpoint: &Endpoint) -> bool {
        self.host.is_same(&endpoint.host) && self.port.is_none_or(|port| port == endpoint.port)
    }
}

impl FromStr for SecretGrant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Whatever follows `=` may be the value itself, which must not be repeated.
        if let Some((name, _)) = text.split_once('=') {
            bail!("bad secret `{}=...`: write NAME@HOST, and put the value in the variable NAME", GuestText::new(name));
        }
        naming("secret", text, |text| {
            let (name, place) = text.split_once('@').context("write NAME@HOST[:PORT]")?;
            let is_variable = name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            ensure!(is_variable, "NAME is the name of a variable");
            ensure!(!place.contains(['*', '/']), "a secret goes to one host, with no wildcard, scheme or path");
            let (host, port) = Host::with_port(place)?;
            Ok(Self { name: name.into(), host, port, source: SecretSource::Variable })
        })
    }
}

impl fmt::Display for SecretGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.host)?;
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}
