//! The server behind one inspected connection, and the connections to it.

use std::pin::Pin;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use bstr::join;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::header::{COOKIE, HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Response, Uri, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::BufReader;
use tokio::sync::{Mutex, OwnedSemaphorePermit};
use tokio::task::JoinSet;

use super::gathered::gathered;
use super::scrub::Needles;
use super::{LONGEST_HEAD, MOST_HEADERS, Room};
use crate::egress::credentials::sensitive;
use crate::egress::dial::Way;
use crate::egress::gateway::Gateway;
use crate::egress::sniff::Greeting;
use crate::egress::stream::AnyStream;
use crate::policy::network::{Endpoint, Host};

type Upgrade = Pin<Box<dyn Future<Output = ()> + Send>>;

pub struct Origin {
    pub(super) gateway: Arc<Gateway>,
    pub(super) way: Way,
    /// The name that the server must prove, if the client spoke TLS.
    pub(super) tls_name: Option<Host>,
    pub(super) checks_names: bool,
    /// What must not be in a response.
    pub(super) needles: Option<Arc<Needles>>,
    pub(super) room: Room,
    _roomy: Option<OwnedSemaphorePermit>,
    pool: Mutex<Pool>,
    /// These end with the client's connection.
    drivers: std::sync::Mutex<JoinSet<()>>,
    upgrade: std::sync::Mutex<Option<Upgrade>>,
}

#[derive(Default)]
struct Pool {
    /// Dialed before the client had spoken.
    unused: Option<AnyStream>,
    http1: Vec<http1::SendRequest<Incoming>>,
    http2: Option<http2::SendRequest<Incoming>>,
    lacks_http2: bool,
}

pub(super) enum Sender {
    Http1(http1::SendRequest<Incoming>),
    Http2(http2::SendRequest<Incoming>),
}

impl Origin {
    pub fn new(
        gateway: Arc<Gateway>,
        way: Way,
        greeting: &Greeting,
        checks_names: bool,
        unused: Option<AnyStream>,
    ) -> Self {
        let host = &way.endpoint().host;
        let tls_name = match greeting {
            // A client names no address in TLS.
            Greeting::Tls { name: None, .. } if host.is_localhost() => Some(Host::Address([127, 0, 0, 1].into())),
            Greeting::Tls { .. } => Some(host.clone()),
            _ => None,
        };
        let roomy = gateway.roomy.clone().try_acquire_owned().ok();
        Self {
            needles: Needles::of(&gateway.credentials.values_for(way.endpoint())).map(Arc::new),
            room: if roomy.is_some() { Room::LARGE } else { Room::SMALL },
            _roomy: roomy,
            pool: Mutex::new(Pool { unused, ..Pool::default() }),
            drivers: Default::default(),
            upgrade: Default::default(),
            gateway,
            way,
            tls_name,
            checks_names,
        }
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        self.way.endpoint()
    }

    /// A connection that can take a request. HTTP/2 is offered only for a client that speaks it.
    pub(super) async fn sender(&self, for_http2: bool) -> Result<Sender> {
        let mut pool = self.pool.lock().await;
        if let Some(sender) = pool.http2.as_ref().filter(|sender| !sender.is_closed()) {
            return Ok(Sender::Http2(sender.clone()));
        }
        // A client of HTTP/1 has read the last response, so its one connection is about to be free.
        if let Some(only) = pool.http1.first_mut().filter(|_| !for_http2) {
            only.ready().await.ok();
        }
        pool.http1.retain(|sender| !sender.is_closed());
        if let Some(free) = pool.http1.iter().position(http1::SendRequest::is_ready) {
            return Ok(Sender::Http1(pool.http1.swap_remove(free)));
        }
        let unused = pool.unused.take();
        if pool.lacks_http2 {
            drop(pool);
            return self.connect(unused, false).await;
        }
        // The other requests wait, since they may all fit on this connection.
        let sender = self.connect(unused, for_http2).await?;
        match &sender {
            Sender::Http1(_) => pool.lacks_http2 = true,
            Sender::Http2(shared) => pool.http2 = Some(shared.clone()),
        }
        Ok(sender)
    }

    async fn connect(&self, unused: Option<AnyStream>, with_http2: bool) -> Result<Sender> {
        let slot = self.gateway.upstreams.clone().try_acquire_owned().ok().context("too many connections are open")?;
        let dialer = &self.gateway.dialer;
        let stream = match (unused, self.plain_hop()) {
            (Some(stream), _) => stream,
            (None, Some(hop)) if !with_http2 => dialer.dial_hop(hop).await?,
            (None, _) => dialer.dial(&self.way).await?,
        };
        let Room { buffer, window, piece, .. } = self.room;
        let (stream, is_http2) = match &self.tls_name {
            Some(name) => {
                // rustls alone would read the socket 4 KiB at a time.
                dialer.trust.secure(Box::new(BufReader::with_capacity(piece, stream)), name, with_http2).await?
            }
            None => (stream, with_http2),
        };
        let stream = gathered(stream, piece);
        if is_http2 {
            let mut client = http2::Builder::new(TokioExecutor::new());
            client.initial_connection_window_size(2 * window).initial_stream_window_size(window);
            client.max_send_buf_size(buffer / 2).max_header_list_size(LONGEST_HEAD as u32);
            let (sender, driver) = client.handshake(TokioIo::new(stream)).await?;
            self.drive(driver, slot);
            Ok(Sender::Http2(sender))
        } else {
            let mut client = http1::Builder::new();
            client.max_buf_size(buffer).max_headers(MOST_HEADERS).preserve_header_case(true);
            let (sender, driver) = client.title_case_headers(true).handshake(TokioIo::new(stream)).await?;
            self.drive(driver.with_upgrades(), slot);
            Ok(Sender::Http1(sender))
        }
    }

    fn drive(&self, driver: impl Future + Send + 'static, slot: OwnedSemaphorePermit) {
        let mut drivers = self.drivers.lock().unwrap_or_else(PoisonError::into_inner);
        while drivers.try_join_next().is_some() {}
        drivers.spawn(async move {
            driver.await;
            drop(slot);
        });
    }

    fn plain_hop(&self) -> Option<&crate::egress::next_hop::NextHop> {
        self.way.plain_hop().filter(|_| self.tls_name.is_none())
    }

    /// `request` has its whole URL.
    pub(super) async fn send(&self, sender: Sender, mut request: Request<Incoming>) -> Result<Response<Incoming>> {
        match sender {
            Sender::Http2(mut sender) => {
                request.headers_mut().remove(HOST);
                Ok(sender.send_request(request).await?)
            }
            Sender::Http1(mut sender) => {
                self.write_as_http1(&mut request)?;
                let response = sender.send_request(request).await?;
                self.pool.lock().await.http1.push(sender);
                Ok(response)
            }
        }
    }

    fn write_as_http1(&self, request: &mut Request<Incoming>) -> Result<()> {
        let authority = HeaderValue::from_str(request.uri().authority().context("no host")?.as_str())?;
        request.headers_mut().insert(HOST, authority);
        if request.version() == Version::HTTP_2 {
            *request.version_mut() = Version::HTTP_11;
            let crumbs = join("; ", request.headers().get_all(COOKIE));
            if !crumbs.is_empty() {
                request.headers_mut().insert(COOKIE, sensitive(&crumbs)?);
            }
        }
        match self.plain_hop() {
            None => *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default(),
            Some(hop) => {
                // This proxy goes by the URL, so that must name the endpoint that was checked, port and all.
                let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
                *request.uri_mut() = format!("http://{}{target}", self.endpoint().host).parse()?;
                if let Some(login) = &hop.authorization {
                    request.headers_mut().insert(PROXY_AUTHORIZATION, sensitive(login.expose().as_bytes())?);
                }
            }
        }
        Ok(())
    }

    /// Lets the idle connections to the server end cleanly. Dropping them would reset them.
    pub(super) async fn close(&self) {
        let mut drivers = std::mem::take(&mut *self.drivers.lock().unwrap_or_else(PoisonError::into_inner));
        let close = async {
            *self.pool.lock().await = Pool::default();
            while drivers.join_next().await.is_some() {}
        };
        tokio::time::timeout(Duration::from_millis(100), close).await.ok();
    }

    /// Keeps what follows a `101` for when the HTTP has ended.
    pub(super) fn set_upgrade(&self, upgrade: Upgrade) {
        *self.upgrade.lock().unwrap_or_else(PoisonError::into_inner) = Some(upgrade);
    }

    pub(super) async fn carry_upgrade(&self) {
        let upgrade = self.upgrade.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(upgrade) = upgrade {
            upgrade.await;
        }
    }
}
