//! Images in a registry: logging in, retrying, and resuming a download where it broke off.

use std::io::{self, Read};
use std::path::Path;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use futures_util::StreamExt;
use nix::sys::resource::{UsageWho, getrusage};
use oci_client::client::{BlobResponse, ClientConfig, ClientProtocol, SizedStream};
use oci_client::errors::{OciDistributionError as Failure, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use super::credentials;
use super::digest::Digest;
use super::manifest::{Address, Blob, Contents, MANIFEST_TYPES, Source};
use crate::error::hinted;
use crate::runsc::transfer::{self, Runtime};
use crate::state::Dirs;
use crate::text::GuestText;

/// The wait before each further attempt.
const PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];
/// A download that has come this much further earns its attempts back.
const HEADWAY: u64 = 1 << 20;
/// How far memory may grow during one request, in KiB: before any layer, and while others are being unpacked.
const ALONE: i64 = 64 << 10;
const BESIDE_LAYERS: i64 = 640 << 10;

struct Registry {
    client: Client,
    reference: Reference,
    auth: RegistryAuth,
    /// Why the user's login could not be had. A public image needs none, so it matters only on a refusal.
    no_login: Option<String>,
    runtime: Runtime,
}

pub(super) fn open(name: &str, dirs: &Dirs, checkout: Option<&Path>) -> Result<(Box<dyn Source>, Contents)> {
    let forms =
        "write [REGISTRY/]NAME[:TAG][@sha256:DIGEST] with NAME in lower case, oci:DIR:TAG or docker-archive:FILE";
    let reference: Reference = name.parse().map_err(|error| hinted(format!("{error}"), forms))?;
    let (auth, no_login) = match credentials::find(&reference, dirs, checkout) {
        Ok(auth) => (auth, None),
        Err(error) => (RegistryAuth::Anonymous, Some(format!("{error:#}"))),
    };
    let runtime = Runtime::start()?;
    let registry = Registry { client: connect(&reference, &runtime)?, reference, auth, no_login, runtime };
    let token =
        registry.call(ALONE, || registry.client.auth(&registry.reference, &registry.auth, RegistryOperation::Pull))?;
    ensure!(token.is_none_or(|token| token.bytes().all(|byte| byte.is_ascii_graphic())), "the token is malformed");
    let bytes = registry.manifest_at(&registry.reference)?;
    let digest = registry.reference.digest().map_or(Ok(Digest::of(&bytes)), |pinned| pinned.to_owned().try_into())?;
    let contents = Contents::read(&registry, digest, bytes)?;
    Ok((Box::new(registry), contents))
}

/// TLS always, except that a registry on this machine may do without, as it may for Docker.
fn connect(reference: &Reference, runtime: &Runtime) -> Result<Client> {
    let mut config = ClientConfig {
        connect_timeout: Some(transfer::CONNECT_TIMEOUT),
        read_timeout: Some(transfer::READ_TIMEOUT),
        user_agent: concat!("sandbox/", env!("CARGO_PKG_VERSION")),
        ..ClientConfig::default()
    };
    let server = reference.resolve_registry();
    if transfer::is_loopback(server.split(':').next().unwrap_or_default()) {
        // The client reads the proxy variables, with no exception for loopback, unless it is given a proxy.
        let proxy = |name: &str| std::env::var(name).or_else(|_| std::env::var(name.to_uppercase())).ok();
        config.https_proxy = proxy("https_proxy").filter(|url| !url.is_empty());
        config.http_proxy = proxy("http_proxy").filter(|url| !url.is_empty());
        config.no_proxy = Some(format!("localhost,127.0.0.0/8,{}", proxy("no_proxy").unwrap_or_default()));
        let plain =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(transfer::CONNECT_TIMEOUT).build()?;
        let answer = runtime.block_on(async { plain.get(format!("http://{server}/v2/")).send().await });
        // A server that speaks TLS hangs up on this, or calls it a bad request.
        if answer.is_ok_and(|answer| answer.status() != reqwest::StatusCode::BAD_REQUEST) {
            config.protocol = ClientProtocol::Http;
        }
    }
    Ok(config.try_into()?)
}

impl Registry {
    fn manifest_at(&self, reference: &Reference) -> Result<Vec<u8>> {
        Ok(self.call(ALONE, || self.client.pull_manifest_raw(reference, &self.auth, MANIFEST_TYPES))?.0.into())
    }

    fn call<T, F: Future<Output = Result<T, Failure>>>(&self, growth: i64, request: impl Fn() -> F) -> Result<T> {
        let mut pauses = PAUSES.into_iter();
        loop {
            match (self.runtime.block_on(bounded(request(), growth))?, pauses.next()) {
                (Ok(value), _) => return Ok(value),
                (Err(failure), Some(pause)) if may_pass(&failure) => std::thread::sleep(pause),
                (Err(failure), _) => return Err(self.explain(failure)),
            }
        }
    }

    fn explain(&self, failure: Failure) -> anyhow::Error {
        let host = self.reference.registry();
        let has = |wanted: &[OciErrorCode]| match &failure {
            Failure::RegistryError { envelope, .. } => envelope.errors.iter().any(|error| wanted.contains(&error.code)),
            _ => false,
        };
        let refused = matches!(failure, Failure::UnauthorizedError { .. } | Failure::AuthenticationFailure(_));
        // An error need not have a body in the specification's form.
        let status = if let Failure::ServerError { code, .. } = failure { code } else { 0 };
        if refused || status == 403 || has(&[OciErrorCode::Denied, OciErrorCode::Unauthorized]) {
            let why = match (&self.no_login, &self.auth) {
                (Some(reason), _) => format!("{host} wants a login, and {reason}"),
                (None, RegistryAuth::Anonymous) => format!("{host} has no such image, or wants a login for it"),
                (None, _) => format!("{host} refused your login for it"),
            };
            return hinted(why, format!("check the name, or log in with `docker login {host}`")).into();
        }
        if status == 404 || has(&[OciErrorCode::ManifestUnknown, OciErrorCode::NameUnknown]) {
            return hinted(format!("{host} has no such image"), "check the name and the tag").into();
        }
        let unreachable = matches!(&failure, Failure::RequestError(error) if error.is_connect());
        // The text can hold a whole page from the server.
        let said = format!("{:.500}", GuestText::new(&format!("{:#}", anyhow!(failure))).to_string());
        if unreachable {
            return hinted(said, "check the network; HTTPS_PROXY names a proxy, and SSL_CERT_FILE a private CA").into();
        }
        anyhow!(said)
    }
}

/// The client gathers a manifest, a token or an error page in memory, however long it goes on.
async fn bounded<T>(request: impl Future<Output = T>, growth: i64) -> Result<T> {
    let peak_kib = || getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss());
    let (mut request, start, before) = (pin!(request), Instant::now(), peak_kib());
    loop {
        if let Ok(answer) = tokio::time::timeout(Duration::from_millis(10), &mut request).await {
            return Ok(answer);
        }
        ensure!(start.elapsed() < transfer::READ_TIMEOUT, "the registry did not answer in time");
        ensure!(peak_kib() - before < growth, "the registry's answer is unreasonably large");
    }
}

fn may_pass(failure: &Failure) -> bool {
    match failure {
        Failure::RequestError(error) => !error.is_builder() && !error.is_redirect(),
        Failure::ServerError { code, .. } => matches!(code, 408 | 429 | 500..),
        Failure::RegistryError { envelope, .. } => {
            envelope.errors.iter().any(|error| error.code == OciErrorCode::Toomanyrequests)
        }
        _ => false,
    }
}

impl Source for Registry {
    fn manifest(&self, digest: &Digest) -> Result<Vec<u8>> {
        self.manifest_at(&self.reference.clone_with_digest(digest.to_string()))
    }

    /// By digest alone: the URLs that a descriptor can carry would send us to any host.
    fn blob(&self, blob: &Blob) -> Result<Box<dyn Read + Send + '_>> {
        let Address::Digest(digest) = &blob.address else { bail!("a registry has no files") };
        let body = self.call(BESIDE_LAYERS, || self.client.pull_blob_stream(&self.reference, digest.as_str()))?;
        let (digest, size) = (digest.clone(), blob.size);
        let download =
            Download { registry: self, digest, body, chunk: Bytes::new(), received: 0, repeated: 0, breaks: (0, 0) };
        Ok(Box::new(download.take(size)))
    }
}

struct Download<'a> {
    registry: &'a Registry,
    digest: Digest,
    body: SizedStream,
    chunk: Bytes,
    received: u64,
    /// How much of `body` was received before, from a server that cannot resume.
    repeated: u64,
    /// How often it has broken off since it last made headway, and where that was.
    breaks: (usize, u64),
}

impl Download<'_> {
    fn resume(&mut self, cause: io::Error) -> Result<()> {
        if self.received >= self.breaks.1 + HEADWAY {
            self.breaks = (0, self.received);
        }
        let pause = PAUSES.get(self.breaks.0).ok_or(cause).context("the download keeps breaking off")?;
        self.breaks.0 += 1;
        std::thread::sleep(*pause);
        let Registry { client, reference, .. } = self.registry;
        let rest = || client.pull_blob_stream_partial(reference, self.digest.as_str(), self.received, None);
        (self.body, self.repeated) = match self.registry.call(BESIDE_LAYERS, rest)? {
            BlobResponse::Partial(body) => (body, 0),
            BlobResponse::Full(body) => (body, self.received),
        };
        Ok(())
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match self.registry.runtime.block_on(self.body.next()) {
                None => return Ok(0),
                Some(Err(cause)) => self.resume(cause).map_err(|error| io::Error::other(format!("{error:#}")))?,
                Some(Ok(mut chunk)) => {
                    self.chunk = chunk.split_off(self.repeated.min(chunk.len() as u64) as usize);
                    self.repeated -= chunk.len() as u64;
                    self.received += self.chunk.len() as u64;
                }
            }
        }
        let part = self.chunk.split_to(buffer.len().min(self.chunk.len()));
        buffer[..part.len()].copy_from_slice(&part);
        Ok(part.len())
    }
}
