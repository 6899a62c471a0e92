//! The one pipeline for every connection: check, resolve, classify, read the greeting, then tunnel or inspect.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::OwnedRwLockReadGuard;
use tokio::time::{sleep, timeout};

use super::dial::Way;
use super::gateway::{Gateway, NO_TRAFFIC, Record, event};
use super::http::{self, Origin};
use super::sniff::{Greeting, greeting};
use super::stream::{AnyStream, GuestStream, Meter};
use crate::policy::network::{Denial, Endpoint, Host, NetAction, NetEvent, Permit, Refusal, Target};
use crate::wire::net::join_streams;

/// A connection that carries nothing for this long is closed before twice as long has passed.
const IDLE: Duration = Duration::from_hours(1);
/// For a greeting that is needed, and for a TLS handshake.
const HANDSHAKE: Duration = Duration::from_secs(30);
/// How long a client may take to show that it speaks first, where the server might instead.
const FIRST_WORD: Duration = Duration::from_secs(1);

/// Held until all that the guest sent has been passed on.
pub type Claim = Option<OwnedRwLockReadGuard<()>>;

struct Connection {
    gateway: Arc<Gateway>,
    endpoint: Endpoint,
    meter: Arc<Meter>,
    address: Arc<OnceLock<IpAddr>>,
    /// `None` once a refusal or a failure has been reported in its place.
    record: Option<Record>,
}

/// What to do with a connection that passed.
enum Verdict {
    Tunnel(AnyStream),
    Inspect(Greeting, Box<Origin>),
    Close,
}

pub async fn serve(gateway: Arc<Gateway>, guest: UnixStream, endpoint: Endpoint, claim: Claim) {
    let meter = Arc::new(Meter::default());
    let client = GuestStream::new(guest, meter.clone());
    let mut connection = Connection { gateway, endpoint, meter: meter.clone(), address: Arc::default(), record: None };
    let outcome = tokio::select! {
        outcome = connection.carry(client, claim) => outcome,
        () = until_idle(&meter) => Err(anyhow::anyhow!("it was idle for an hour")),
    };
    if let (Err(error), Some(record)) = (outcome, &mut connection.record) {
        record.event.reason = Some(format!("{error:#}"));
    }
}

async fn until_idle(meter: &Meter) {
    let mut before = None;
    while before.replace(meter.totals()) != Some(meter.totals()) {
        sleep(IDLE).await;
    }
}

impl Connection {
    async fn carry(&mut self, mut client: GuestStream, claim: Claim) -> Result<()> {
        match self.judge(&mut client).await.map_err(|error| error.downcast::<Denial>()) {
            Ok(Verdict::Tunnel(server)) => join_streams(client, server, (claim, self.gateway.tunnels.clone())).await,
            Ok(Verdict::Inspect(greeting, origin)) => {
                let (client, is_http2) = self.open(client, &greeting).await?;
                Box::pin(http::forward(client, is_http2, *origin)).await;
            }
            Ok(Verdict::Close) => {}
            Err(Ok(denial)) => self.refuse(client, denial.of(&self.endpoint)).await?,
            Err(Err(failure)) => self.fail(client, format!("{failure:#}")).await?,
        }
        Ok(())
    }

    /// A [`Denial`] among the errors is a refusal; any other is a failure to connect.
    async fn judge(&mut self, client: &mut GuestStream) -> Result<Verdict> {
        let (gateway, endpoint) = (&self.gateway, &self.endpoint);
        let permit = gateway.access().connection(endpoint)?;
        let record = self.record.insert(Record::new(gateway, event(NO_TRAFFIC, endpoint)));
        record.event.rule = Some(permit.route().rule.to_string());
        let way = gateway.dialer.find_way(&permit, gateway, self.address.clone()).await?;

        // A server with request rules sees no connection until a request has passed them.
        let is_restricted = permit.route().target.is_request_rule();
        let is_opened = is_restricted || gateway.credentials.has_any_for(endpoint);
        let (greeting, server) = if is_restricted || way.takes_plain_requests() {
            (timeout(HANDSHAKE, greeting(client)).await.unwrap_or(Greeting::Silence), None)
        } else {
            let mut server = BufReader::with_capacity(256, gateway.dialer.dial(&way).await?);
            let server_speaks = async {
                if is_opened {
                    sleep(FIRST_WORD).await;
                }
                server.fill_buf().await.ok();
            };
            let greeting = tokio::select! {
                biased;
                greeting = greeting(client) => greeting,
                () = server_speaks => Greeting::Silence,
            };
            (greeting, Some(Box::new(server) as AnyStream))
        };

        let checks_names = is_opened || matches!(endpoint.host, Host::Name(_)) && !endpoint.host.is_localhost();
        if self.must_inspect(&permit, &greeting, is_opened, checks_names)? {
            let origin = Origin::new(gateway.clone(), way, &greeting, checks_names, server);
            return Ok(Verdict::Inspect(greeting, Box::new(origin)));
        }
        self.tunnel(&permit, &way, &greeting, server).await
    }

    /// Whether the requests must be read.
    fn must_inspect(&self, permit: &Permit, greeting: &Greeting, is_opened: bool, checks_names: bool) -> Result<bool> {
        let endpoint = &self.endpoint;
        Ok(match greeting {
            Greeting::Tls { name, may_be_http } => {
                if let Some(name) = name.as_ref().filter(|_| checks_names) {
                    endpoint.check_name("TLS", name)?;
                }
                is_opened && *may_be_http
            }
            // With an address there is no name to check, and only a stray placeholder to look for.
            Greeting::Http1 => checks_names || self.gateway.credentials.has_placeholders(),
            Greeting::Http2 => is_opened || endpoint.has_web_port(),
            Greeting::Malformed if checks_names => bail!(Denial::because("the name in its greeting cannot be read")),
            // Many sites share one front end on these ports, which might find a name where we see none.
            Greeting::Other if checks_names && permit.route().target.port.is_none() => {
                let by_port = Target { port: Some(endpoint.port), ..Target::whole(endpoint) };
                bail!(self.gateway.access().needs(by_port, Some("it is neither TLS nor HTTP")))
            }
            _ => false,
        })
    }

    async fn tunnel(
        &self,
        permit: &Permit,
        way: &Way,
        greeting: &Greeting,
        server: Option<AnyStream>,
    ) -> Result<Verdict> {
        match server {
            Some(server) => Ok(Verdict::Tunnel(server)),
            None if *greeting == Greeting::Silence => Ok(Verdict::Close),
            None if permit.route().target.is_request_rule() => {
                let why = "its rules are for HTTP requests, and this is another protocol";
                bail!(self.gateway.access().needs(Target::whole(&self.endpoint), Some(why)))
            }
            None => Ok(Verdict::Tunnel(self.gateway.dialer.dial(way).await?)),
        }
    }

    /// Reports at once, then gives an HTTP client a 403: it would retry any other failure.
    async fn refuse(&mut self, client: GuestStream, refusal: Refusal) -> Result<()> {
        self.report_now(|event| event.refused(refusal.clone()));
        if let Some((client, is_http2)) = self.open_if_http(client).await? {
            let answer = http::refuse(client, is_http2, self.gateway.clone(), self.endpoint.clone(), refusal);
            timeout(HANDSHAKE, Box::pin(answer)).await?;
        }
        Ok(())
    }

    /// Reports at once that an allowed server was not reached, then tells an HTTP client why.
    async fn fail(&mut self, client: GuestStream, reason: String) -> Result<()> {
        self.report_now(|event| NetEvent { reason: Some(reason.clone()), ..event });
        // A script that waits for a local server would take any answer for that server's.
        if self.endpoint.host.is_localhost() {
            return Ok(());
        }
        if let Some((client, is_http2)) = self.open_if_http(client).await? {
            timeout(HANDSHAKE, Box::pin(http::fail(client, is_http2, &reason))).await?;
        }
        Ok(())
    }

    fn report_now(&mut self, amend: impl FnOnce(NetEvent) -> NetEvent) {
        let mut record =
            self.record.take().unwrap_or_else(|| Record::new(&self.gateway, event(NO_TRAFFIC, &self.endpoint)));
        record.event = amend(record.event.clone());
    }

    async fn open_if_http(&self, mut client: GuestStream) -> Result<Option<(AnyStream, bool)>> {
        let patience = if self.endpoint.has_web_port() { HANDSHAKE } else { FIRST_WORD };
        let greeting = timeout(patience, greeting(&mut client)).await?;
        if !matches!(greeting, Greeting::Tls { may_be_http: true, .. } | Greeting::Http1 | Greeting::Http2) {
            return Ok(None);
        }
        self.open(client, &greeting).await.map(Some)
    }

    /// The client's HTTP, from inside its TLS if it has any, and whether it is HTTP/2.
    async fn open(&self, client: GuestStream, greeting: &Greeting) -> Result<(AnyStream, bool)> {
        let Greeting::Tls { name, .. } = greeting else { return Ok((Box::new(client), *greeting == Greeting::Http2)) };
        let asked = name.as_ref().and_then(|name| name.parse().ok());
        let acceptor = self.gateway.authority.acceptor(asked.as_ref().unwrap_or(&self.endpoint.host))?;
        let client = timeout(HANDSHAKE, Box::pin(acceptor.accept(client))).await?;
        let client = client.context("the client ended the TLS handshake; it may not trust the run's CA")?;
        let is_http2 = client.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(client), is_http2))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(record) = &mut self.record {
            let (sent, received) = self.meter.totals();
            record.event.action = NetAction::Connection { address: self.address.get().copied(), sent, received };
        }
    }
}
