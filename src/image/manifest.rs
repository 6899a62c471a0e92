//! From an index or a manifest to the configuration and layers of this machine's image.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use oci_client::manifest as media;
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

pub(super) const MANIFEST_TYPES: &[&str] = &[
    media::OCI_IMAGE_INDEX_MEDIA_TYPE,
    media::OCI_IMAGE_MEDIA_TYPE,
    media::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    media::IMAGE_MANIFEST_MEDIA_TYPE,
];
/// The last is what early versions of Docker wrote.
const CONFIGURATION_TYPES: &[&str] =
    &[media::IMAGE_CONFIG_MEDIA_TYPE, media::IMAGE_DOCKER_CONFIG_MEDIA_TYPE, "application/octet-stream"];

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
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    media_type: Option<String>,
    /// Checked only when it is followed: an index may list others by any algorithm.
    digest: String,
    artifact_type: Option<String>,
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

/// Old tools leave types out.
fn is_among(media_type: &Option<String>, known: &[&str]) -> bool {
    media_type.as_deref().is_none_or(|given| given.is_empty() || known.contains(&given))
}

impl Descriptor {
    pub fn digest(&self) -> Result<Digest> {
        self.digest.clone().try_into()
    }

    /// An index may also list signatures, and documents of any other kind.
    pub fn leads_to_image(&self) -> bool {
        is_among(&self.media_type, MANIFEST_TYPES) && is_among(&self.artifact_type, CONFIGURATION_TYPES)
    }

    fn blob(&self) -> Result<Blob> {
        Ok(Blob { address: Address::Digest(self.digest()?), size: self.size })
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
    let images = entries.iter().filter(|entry| entry.leads_to_image());
    ensure!(images.clone().next().is_some(), hinted("its index lists no image", "name a container image"));
    images.clone().filter(suits).min_by_key(rank).with_context(|| {
        let offered: Vec<_> = images.filter_map(|entry| Some(entry.platform.as_ref()?.name())).take(20).collect();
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
                // Other tools could take it for the other of the two, and run something else under the same digest.
                Document { manifests: Some(_), layers: Some(_), .. } => bail!("it is both an index and a manifest"),
                Document { config: Some(config), .. } if !is_among(&config.media_type, CONFIGURATION_TYPES) => {
                    let kind = GuestText::new(config.media_type.as_deref().unwrap_or_default()).to_string();
                    bail!(hinted(format!("it is an artifact of the type {kind:.255}"), "name a container image"))
                }
                Document { manifests: Some(entries), .. } => {
                    expected = choose_platform(&entries)?.digest()?;
                    bytes = source.manifest(&expected)?;
                }
                Document { config: Some(config), layers, .. } => {
                    let configuration = read_document(config.digest()?.verify(source.blob(&config.blob()?)?))?;
                    let layers = layers.iter().flatten().map(Descriptor::blob).collect::<Result<_>>()?;
                    return Self::new(digest, &configuration, layers);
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    struct Nothing;

    impl Source for Nothing {
        fn manifest(&self, digest: &Digest) -> Result<Vec<u8>> {
            bail!("asked for {digest}")
        }

        fn blob(&self, _: &Blob) -> Result<Box<dyn Read + Send + '_>> {
            bail!("asked for a blob")
        }
    }

    /// Where reading `document` stops.
    fn outcome(document: Value) -> String {
        let bytes = document.to_string().into_bytes();
        Contents::read(&Nothing, Digest::of(&bytes), bytes).err().unwrap().to_string()
    }

    fn entry(media_type: &str) -> Value {
        json!({ "mediaType": media_type, "digest": Digest::of(media_type.as_bytes()).as_str(), "size": 1 })
    }

    #[test]
    fn entries_of_an_index_that_are_no_image_are_passed_over() {
        let image = entry(media::OCI_IMAGE_MEDIA_TYPE);
        let unknown = json!({ "mediaType": "application/xml", "digest": "blake3:00", "size": 1 });
        let mut signature = entry(media::IMAGE_MANIFEST_MEDIA_TYPE);
        signature["artifactType"] = "application/vnd.example.signature".into();
        assert!(
            outcome(json!({ "manifests": [unknown, signature, image] })).ends_with(image["digest"].as_str().unwrap())
        );
        assert_eq!(outcome(json!({ "manifests": [unknown, signature] })), "its index lists no image");
    }

    #[test]
    fn an_artifact_and_a_document_that_reads_two_ways_are_refused() {
        assert_eq!(
            outcome(json!({ "config": entry(media::IMAGE_CONFIG_MEDIA_TYPE), "layers": [] })),
            "asked for a blob"
        );
        assert!(outcome(json!({ "config": entry("application/x-chart"), "layers": [] })).ends_with("x-chart"));
        assert!(outcome(json!({ "manifests": [entry(media::OCI_IMAGE_MEDIA_TYPE)], "layers": [] })).contains("both"));
    }
}
