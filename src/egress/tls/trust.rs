//! The CAs that the host trusts, and the bundles that make the guest trust them and the run's own.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::TlsConnector;

use super::java;
use super::verifier::Verifier;
use crate::egress::stream::AnyStream;
use crate::egress::{GuestFile, NetPlan};
use crate::policy::network::Host;
use crate::tree::{Kind, Stamp};

/// Where Debian, Red Hat, SUSE and Alpine keep the system's CAs.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Variables that name all the CAs that some tool trusts.
const BUNDLE_VARIABLES: [&str; 11] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "NIX_SSL_CERT_FILE",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];
const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

const BUNDLE: &str = "/etc/sandbox/ca-bundle.pem";
/// The run's CA and, if any host is allowed, those that the user named.
pub const RUN_CA: &str = "/etc/sandbox/ca.pem";

const LARGEST_BUNDLE: u64 = 8 << 20;

type Certificates = Vec<CertificateDer<'static>>;

/// The CA files in the user's variables, and `others`.
pub fn named_by_user(others: &[PathBuf]) -> Vec<(PathBuf, Stamp)> {
    let named = BUNDLE_VARIABLES.iter().chain([&NODE_VARIABLE]).filter_map(std::env::var_os).map(PathBuf::from);
    let mut paths: Vec<_> =
        named.chain(others.iter().cloned()).filter_map(|path| std::path::absolute(path).ok()).collect();
    paths.retain(|path| path.to_str().is_some());
    paths.sort();
    paths.dedup();
    let stamped = paths.into_iter().filter_map(|path| Some((path.clone(), Stamp::of(&path)?)));
    stamped.filter(|(_, stamp)| stamp.kind == Kind::File).collect()
}

/// Certificates alone are taken, since such a file can hold a key as well.
fn certificates(file: impl Read) -> Certificates {
    let mut text = Vec::new();
    file.take(LARGEST_BUNDLE).read_to_end(&mut text).ok();
    CertificateDer::pem_slice_iter(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text)).flatten().collect()
}

fn pem<'a>(certificates: impl IntoIterator<Item = &'a CertificateDer<'static>>) -> Vec<u8> {
    let mut text = Vec::new();
    for certificate in certificates {
        text.extend(b"-----BEGIN CERTIFICATE-----\n");
        STANDARD.encode(certificate).as_bytes().chunks(64).for_each(|line| text.extend(line.iter().chain(b"\n")));
        text.extend(b"-----END CERTIFICATE-----\n");
    }
    text
}

/// A regular file as the guest would find it: an image's links must not lead to the host's files.
pub(super) fn open_in(root: &Path, path: &Path) -> Option<File> {
    let open = |flags| {
        let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_IN_ROOT);
        openat2(File::open(root).ok()?, path, how).ok().map(File::from)
    };
    open(OFlag::O_PATH)?.metadata().ok()?.is_file().then(|| open(OFlag::O_RDONLY | OFlag::O_NONBLOCK))?
}

pub struct Trust {
    /// Read before the guest runs, which may be able to write one of these files.
    named: Certificates,
    /// Without and with HTTP/2.
    connectors: OnceLock<Result<[TlsConnector; 2], rustls::Error>>,
}

impl Trust {
    pub fn read(files: &[(PathBuf, Stamp)]) -> Self {
        let named = files.iter().filter_map(|(path, _)| File::open(path).ok()).flat_map(certificates).collect();
        Self { named, connectors: OnceLock::new() }
    }

    fn system() -> Certificates {
        SYSTEM_BUNDLES.iter().find_map(|path| fs::File::open(path).ok()).map(certificates).unwrap_or_default()
    }

    pub fn client_config(&self, with_http2: bool) -> Result<ClientConfig, rustls::Error> {
        let verifier = Verifier::new(Self::system().into_iter().chain(self.named.iter().cloned()).collect())?;
        let builder = ClientConfig::builder_with_provider(super::provider()).with_safe_default_protocol_versions()?;
        let mut config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
        config.alpn_protocols = super::protocols(with_http2);
        Ok(config)
    }

    /// TLS to a server that proves to be `host`, and whether it chose HTTP/2.
    pub async fn secure(&self, stream: AnyStream, host: &Host, with_http2: bool) -> Result<(AnyStream, bool)> {
        let connectors = self.connectors.get_or_init(|| {
            let without = self.client_config(false)?;
            let mut with = without.clone();
            with.alpn_protocols = super::protocols(true);
            Ok([without, with].map(|config| Arc::new(config).into()))
        });
        let connector = &connectors.as_ref().map_err(Clone::clone)?[usize::from(with_http2)];
        let stream = Box::pin(connector.connect(ServerName::try_from(host.bare())?, stream)).await;
        let stream = stream.with_context(|| format!("TLS to {host} failed"))?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), is_http2))
    }

    pub fn guest_files(&self, own: &CertificateDer<'static>, plan: &NetPlan, root: &Path) -> Vec<GuestFile> {
        let present: Vec<_> =
            SYSTEM_BUNDLES.iter().filter_map(|path| Some((*path, open_in(root, path.as_ref())?))).collect();
        let mut guests = present.first().map(|(_, file)| certificates(file)).unwrap_or_default();
        // An image knows nothing of a company's CA, and some have none at all.
        let is_offline = plan.routes().is_empty();
        if !is_offline {
            guests.extend(Self::system());
        }
        let mut seen = HashSet::new();
        let all: Vec<_> =
            [own].into_iter().chain(&guests).chain(&self.named).filter(|der| seen.insert(&der[..])).collect();

        let bundle = pem(all.iter().copied());
        let paths = [BUNDLE, SYSTEM_BUNDLES[0]].into_iter().chain(present.iter().map(|(path, _)| *path));
        let mut paths: Vec<_> = paths.collect();
        paths.dedup();
        let mut files: Vec<_> =
            paths.into_iter().map(|path| GuestFile { path: path.into(), content: bundle.clone() }).collect();
        let named = self.named.iter().filter(|_| !is_offline);
        files.push(GuestFile { path: RUN_CA.into(), content: pem([own].into_iter().chain(named)) });
        if !is_offline {
            files.extend(java::trust_stores(&all, root, plan.java_home.as_deref()));
        }
        files
    }

    pub fn guest_env(plan: &NetPlan) -> impl Iterator<Item = (String, String)> + use<> {
        // Node starts slower with this set. With no host allowed, npm gets the CA from its own settings.
        let for_node = (!plan.routes().is_empty() || !plan.trusted.is_empty()).then_some((NODE_VARIABLE, RUN_CA));
        let pairs = BUNDLE_VARIABLES.into_iter().map(|name| (name, BUNDLE)).chain(for_node);
        pairs.map(|(name, path)| (name.into(), path.into()))
    }
}
