//! From an index or a manifest to the configuration and layers of this machine's image.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::digest::Digest;
use crate::error::hinted;
use crate::text::GuestText;

/// What registries must accept for a manifest, and ample for a configuration.
const MAX_DOCUMENT: u64 = 4 << 20;
/// Docker's own limit. overlayfs stacks 500, but their names must fit in one page.
const MAX_LAYERS: usize = 128;
const MAX_NESTED_INDEXES: usize = 4;
const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// Where an image's parts come from. What it gives is unverified.
pub(super) trait Source: Sync {
    fn manifest(&self, digest: &Digest) -> Result<Vec<u8>>;
    fn blob(&self, blob: &Blob) -> Result<Box<dyn Read + Send + '_>>;
}

#[derive(Clone)]
pub(super) struct Blob {
    pub address: Address,
    pub size: u64,
}

#[derive(Clone)]
pub(super) enum Address {
    Digest(Digest),
    /// In an archive from `docker save`, where only the configuration vouches for a layer.
    File(String),
}

/// One platform's image, before its layers are fetched.
pub(super) struct Contents {
    pub digest: Digest,
    /// Bottom first, each with the digest that it has when decompressed.
    pub layers: Vec<(Blob, Digest)>,
    pub process: Process,
}

/// An index or a manifest, in OCI's format or Docker's. Lists may be `null`, as Go writes them.
#[derive(Deserialize)]
pub(super) struct Document {
    pub manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Descriptor {
    pub digest: Digest,
    size: u64,
    platform: Option<Platform>,
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Process>,
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<Digest>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Process {
    pub env: Option<Vec<String>>,
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
}

impl Descriptor {
    fn blob(&self) -> Blob {
        Blob { address: Address::Digest(self.digest.clone()), size: self.size }
    }
}

impl Platform {
    fn is_ours(&self) -> bool {
        ["linux", ""].contains(&&*self.os) && [ARCHITECTURE, ""].contains(&&*self.architecture)
    }

    fn name(&self) -> String {
        GuestText::new(&format!("{}/{}", self.os, self.architecture)).to_string()
    }
}

pub(super) fn read_document(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_DOCUMENT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_DOCUMENT, "a manifest or configuration is larger than 4 MiB");
    Ok(bytes)
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(bytes).with_context(|| format!("its {what} is malformed"))
}

/// The entry of an index that suits this machine: the baseline variant, which every processor runs.
pub(super) fn choose_platform(entries: &[Descriptor]) -> Result<&Descriptor> {
    let suits = |entry: &&Descriptor| entry.platform.as_ref().is_none_or(Platform::is_ours);
    let rank = |entry: &&Descriptor| (entry.platform.is_none(), entry.platform.as_ref().map(|p| p.variant.clone()));
    entries.iter().filter(suits).min_by_key(rank).with_context(|| {
        let offered: Vec<_> =
            entries.iter().filter_map(|entry| Some(entry.platform.as_ref()?.name())).take(20).collect();
        wrong_platform(&offered.join(", "))
    })
}

fn wrong_platform(offered: &str) -> crate::error::Hinted {
    hinted(format!("it is for {offered}, and this machine is linux/{ARCHITECTURE}"), "choose an image for this machine")
}

impl Contents {
    /// Follows `bytes`, an index or a manifest that must have `digest`, down to one image.
    pub fn read(source: &dyn Source, digest: Digest, mut bytes: Vec<u8>) -> Result<Self> {
        let mut expected = digest.clone();
        for _ in 0..=MAX_NESTED_INDEXES {
            match parse(&read_document(expected.verify(&bytes[..]))?, "manifest")? {
                Document { manifests: Some(entries), .. } => {
                    expected = choose_platform(&entries)?.digest.clone();
                    bytes = source.manifest(&expected)?;
                }
                Document { config: Some(config), layers, .. } => {
                    let configuration = read_document(config.digest.verify(source.blob(&config.blob())?))?;
                    return Self::new(digest, &configuration, layers.iter().flatten().map(Descriptor::blob).collect());
                }
                _ => bail!(hinted("its manifest is not an OCI or Docker version 2 one", "build and push it again")),
            }
        }
        bail!("its indexes are nested more than {MAX_NESTED_INDEXES} deep")
    }

    pub fn new(digest: Digest, configuration: &[u8], layers: Vec<Blob>) -> Result<Self> {
        let Configuration { platform, config, rootfs } = parse(configuration, "configuration")?;
        ensure!(platform.is_ours(), wrong_platform(&platform.name()));
        let (diff_ids, count) = (rootfs.diff_ids.unwrap_or_default(), layers.len());
        ensure!(count > 0, "it has no layers");
        ensure!(count <= MAX_LAYERS, "it has {count} layers, and the limit is {MAX_LAYERS}");
        ensure!(diff_ids.len() == count, "its manifest has {count} layers, and its configuration {}", diff_ids.len());
        Ok(Self { digest, layers: layers.into_iter().zip(diff_ids).collect(), process: config.unwrap_or_default() })
    }
}
