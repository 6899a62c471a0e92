//! Real values, which stay in the memory of the host's processes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, bail, ensure};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

use super::next_hop::NextHops;
use crate::checkout::{Checkout, host_program};
use crate::error::hinted;
use crate::policy::network::{SecretGrant, SecretSource, Target};
use crate::text::GuestText;

/// Servers take no longer header.
const LONGEST: usize = 16 << 10;

/// Text that cannot be printed by accident.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub(super) struct Secret(SecretString);

impl From<String> for Secret {
    fn from(value: String) -> Self {
        Self(value.into())
    }
}

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

/// The user's login to a registry. The proxy adds it to the requests that the preset allows.
#[derive(Serialize, Deserialize)]
pub(super) struct Token {
    /// The preset.
    pub name: String,
    pub scope: Target,
    /// A whole `Authorization` value.
    pub authorization: Secret,
}

impl Token {
    /// Without `Bearer` or `Basic`.
    pub fn value(&self) -> &str {
        self.authorization.expose().rsplit(' ').next().unwrap_or_default()
    }
}

/// Serializable only so that it can travel over the socket to the supervisor. Never store it.
#[derive(Default, Serialize, Deserialize)]
pub struct Secrets {
    /// By the name of the variable.
    pub(super) values: BTreeMap<String, Secret>,
    pub(super) tokens: Vec<Token>,
    pub(super) next_hops: NextHops,
}

impl Secrets {
    pub(super) fn new(tokens: Vec<Token>, next_hops: NextHops) -> Self {
        Self { values: BTreeMap::new(), tokens, next_hops }
    }

    /// Each name and real value, for keeping them out of the log.
    pub fn exposed(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let granted = self.values.iter().map(|(name, value)| (name.as_str(), value.expose()));
        let tokens = self.tokens.iter().map(|token| (token.name.as_str(), token.value()));
        granted.chain(tokens).map(|(name, value)| (name, value.as_bytes()))
    }

    pub(super) fn read_granted(&mut self, grants: &[SecretGrant], checkout: &Checkout) -> Result<()> {
        for grant in grants {
            let name = &grant.name;
            if grants.iter().any(|other| other.name == *name && other.source != grant.source) {
                bail!(hinted(format!("the secret {name} has two sources"), "give each source a name of its own"));
            }
            if !self.values.contains_key(name) {
                let value = read(grant, checkout).and_then(clean);
                self.values.insert(name.clone(), value.with_context(|| format!("cannot read the secret {name}"))?);
            }
        }
        Ok(())
    }
}

fn read(grant: &SecretGrant, checkout: &Checkout) -> Result<Vec<u8>> {
    match &grant.source {
        SecretSource::Variable => {
            let unset = || hinted("no such variable is set", format!("export {} before the run", grant.name));
            Ok(std::env::var_os(&grant.name).with_context(unset)?.into_vec())
        }
        SecretSource::File(path) => {
            let mut bytes = Vec::new();
            let read = File::open(path).and_then(|file| file.take(2 * LONGEST as u64).read_to_end(&mut bytes));
            read.with_context(|| path.display().to_string())?;
            Ok(bytes)
        }
        SecretSource::Command(line) => {
            // What it says on stderr goes to the user alone, and so into no log.
            let mut command = host_program("sh", Some(&checkout.root))?;
            let output = command.args(["-c", line]).stderr(std::process::Stdio::inherit()).output()?;
            ensure!(output.status.success(), "`{}` failed ({})", GuestText::new(line), output.status);
            Ok(output.stdout)
        }
    }
}

/// Drops what an editor or `echo` puts around a value.
fn clean(bytes: Vec<u8>) -> Result<Secret> {
    let text = Secret::from(String::from_utf8(bytes).ok().context("it is not UTF-8")?);
    let value = text.expose().trim_start_matches('\u{feff}').trim();
    ensure!(!value.is_empty(), "it is empty");
    ensure!(value.len() <= LONGEST, "it is longer than {LONGEST} bytes");
    ensure!(!value.contains(char::is_control), "it holds a line break or control character, which no header can");
    Ok(value.to_owned().into())
}
