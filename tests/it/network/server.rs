//! Loopback servers that remember what reached them.

use std::convert::Infallible;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};

use bstr::ByteSlice;
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

pub type Asked = Request<Bytes>;
pub type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;
type Handler = Arc<dyn Fn(&mut Asked) -> Answer + Send + Sync>;

pub const CA_NAME: &str = "test servers";

static CA: LazyLock<CertifiedIssuer<KeyPair>> = LazyLock::new(|| {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, CA_NAME);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
});

pub fn ca_pem() -> String {
    CA.pem()
}

pub fn acceptor(protocols: &[&str]) -> TlsAcceptor {
    let names = super::NAMES.iter().chain(&["localhost", "127.0.0.1", "outside.test"]).map(|name| name.to_string());
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(names.collect::<Vec<_>>()).unwrap().signed_by(&key, &CA).unwrap();
    #[expect(deprecated, reason = "ring is the one provider linked")]
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    let mut config = builder.with_single_cert(vec![certificate.der().clone()], key).unwrap();
    config.alpn_protocols = protocols.iter().map(|id| id.as_bytes().to_vec()).collect();
    Arc::new(config).into()
}

/// HTTP, with or without TLS on the same port.
pub struct Server {
    pub port: u16,
    connections: Arc<AtomicUsize>,
    requests: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl Server {
    /// Answers everything with `hello`.
    pub fn hello() -> Self {
        Self::new(|_| answer(200, "hello\n"))
    }

    pub fn new(handler: impl Fn(&mut Asked) -> Answer + Send + Sync + 'static) -> Self {
        Self::at("127.0.0.1:0", &["h2", "http/1.1"], handler)
    }

    pub fn at(
        address: &str,
        protocols: &[&str],
        handler: impl Fn(&mut Asked) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind(address)).unwrap();
        nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXCONN).unwrap();
        let port = listener.local_addr().unwrap().port();
        let (connections, requests) = (Arc::<AtomicUsize>::default(), Arc::<Mutex<Vec<String>>>::default());
        let (count, log, tls) = (connections.clone(), requests.clone(), acceptor(protocols));
        let handler: Handler = Arc::new(move |request| {
            log.lock().unwrap().push(describe(request));
            handler(request)
        });
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                count.fetch_add(1, SeqCst);
                let (handler, tls) = (handler.clone(), tls.clone());
                tokio::spawn(async move {
                    let mut first = [0];
                    if stream.peek(&mut first).await.is_err() || first != [0x16] {
                        serve(stream, handler).await;
                    } else if let Ok(stream) = tls.accept(stream).await {
                        serve(stream, handler).await;
                    }
                });
            }
        });
        Self { port, connections, requests, _runtime: runtime }
    }

    /// `https://ok.test:PORT`.
    pub fn url(&self) -> String {
        format!("https://ok.test:{}", self.port)
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    /// Each as its first line, headers and body. Asking forgets them.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// `METHOD /path` of each request.
    pub fn request_lines(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.split(" HTTP/").next().unwrap().into()).collect()
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, handler: Handler) {
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let handler = handler.clone();
        async move {
            let (head, body) = request.into_parts();
            Ok::<_, hyper::Error>(handler(&mut Request::from_parts(head, body.collect().await?.to_bytes())))
        }
    });
    let server = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
    server.serve_connection_with_upgrades(TokioIo::new(stream), service).await.ok();
}

pub fn describe(request: &Asked) -> String {
    let headers = request.headers().iter().map(|(name, value)| format!("{name}: {}\n", value.as_bytes().as_bstr()));
    let target = request.uri().path_and_query().map_or("", |target| target.as_str());
    let (method, version, body) = (request.method(), request.version(), request.body().as_bstr());
    format!("{method} {target} {version:?}\n{}\n{body}", headers.collect::<String>())
}

pub fn header<'a>(request: &'a Asked, name: &str) -> &'a str {
    request.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

pub fn answer(status: u16, body: impl Into<Bytes>) -> Answer {
    answer_with(status, &[], body)
}

pub fn answer_with(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Answer {
    let head =
        headers.iter().fold(Response::builder().status(status), |head, (name, value)| head.header(*name, *value));
    head.body(Full::new(body.into()).boxed_unsync()).unwrap()
}

/// A file under `root`, or a folder's `index.html`.
pub fn file(root: &Path, request: &Asked) -> Answer {
    let path = root.join(&request.uri().path()[1..]);
    let path = if path.is_dir() { path.join("index.html") } else { path };
    let kind = if path.ends_with("index.html") { "text/html" } else { "application/octet-stream" };
    std::fs::read(path).map_or_else(|_| answer(404, ""), |bytes| answer_with(200, &[("content-type", kind)], bytes))
}

/// The repositories under `root`, for fetching and pushing.
pub fn git(root: PathBuf) -> impl Fn(&mut Asked) -> Answer + Send + Sync {
    move |request| {
        let mut backend = Command::new("git");
        backend.arg("http-backend").env("GIT_PROJECT_ROOT", &root).env("GIT_HTTP_EXPORT_ALL", "1");
        backend.env("REQUEST_METHOD", request.method().as_str()).env("REMOTE_USER", "me");
        backend.env("PATH_INFO", request.uri().path()).env("QUERY_STRING", request.uri().query().unwrap_or_default());
        backend
            .env("CONTENT_TYPE", header(request, "content-type"))
            .env("GIT_PROTOCOL", header(request, "git-protocol"));
        let mut child = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(request.body()).unwrap();
        let output = child.wait_with_output().unwrap().stdout;
        let (head, body) = output.split_once_str("\r\n\r\n").unwrap();
        let headers: Vec<_> = head.to_str().unwrap().lines().filter_map(|line| line.split_once(": ")).collect();
        answer_with(if head.starts_with(b"Status: 404") { 404 } else { 200 }, &headers, body.to_vec())
    }
}

/// Plain TCP, with a thread for each connection.
pub fn tcp(address: &str, talk: impl Fn(TcpStream) + Send + Sync + 'static) -> u16 {
    let (listener, talk) = (TcpListener::bind(address).unwrap(), Arc::new(talk));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let talk = talk.clone();
            std::thread::spawn(move || talk(stream));
        }
    });
    port
}

/// One that nothing listens on. It is given out once, and lies below those that Linux chooses by itself.
pub fn free_port() -> u16 {
    static TRIED: AtomicUsize = AtomicUsize::new(0);
    let next = || 20_000 + ((std::process::id() as usize * 100 + TRIED.fetch_add(1, SeqCst)) % 10_000) as u16;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// A process that ends with the test.
pub struct Daemon(pub std::process::Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
