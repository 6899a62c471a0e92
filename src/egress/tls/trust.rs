//! The CAs that the host trusts.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::TlsConnector;

use super::verifier::Verifier;
use crate::egress::stream::AnyStream;
use crate::policy::network::Host;
use crate::tree::{Kind, Stamp};

/// Where Debian, Red Hat, SUSE and Alpine keep the system's CAs.
pub(super) const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Variables that name all the CAs that some tool trusts.
pub(super) const BUNDLE_VARIABLES: [&str; 11] = [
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
pub(super) const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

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
pub(super) fn certificates(file: impl Read) -> Certificates {
    let mut text = Vec::new();
    file.take(LARGEST_BUNDLE).read_to_end(&mut text).ok();
    CertificateDer::pem_slice_iter(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text)).flatten().collect()
}

pub struct Trust {
    /// Read before the guest runs, which may be able to write one of these files.
    pub(super) named: Certificates,
    /// Without and with HTTP/2.
    connectors: OnceLock<Result<[TlsConnector; 2], rustls::Error>>,
}

impl Trust {
    pub fn read(files: &[(PathBuf, Stamp)]) -> Self {
        let named = files.iter().filter_map(|(path, _)| File::open(path).ok()).flat_map(certificates).collect();
        Self { named, connectors: OnceLock::new() }
    }

    pub(super) fn system() -> Certificates {
        SYSTEM_BUNDLES.iter().find_map(|path| File::open(path).ok()).map(certificates).unwrap_or_default()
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
}
