//! Resolves a permitted name, and dials the very addresses that passed the check.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures_util::future::select_ok;
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use super::gateway::Gateway;
use super::next_hop::{NextHop, NextHops};
use super::stream::AnyStream;
use super::tls::Trust;
use crate::policy::network::{AddressClass, Endpoint, Host, Permit};
use crate::wire::net::Socket;

const CONNECT: Duration = Duration::from_secs(30);
/// Behind a company's proxy, outside names often have no answer.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);
/// The head start of each address over the next, as RFC 8305 advises.
const STAGGER: Duration = Duration::from_millis(250);
const REMEMBER: Duration = Duration::from_secs(10);
const MOST_REMEMBERED: usize = 1024;

type Answer = Arc<OnceCell<Result<Vec<IpAddr>, String>>>;

pub struct Dialer {
    next_hops: NextHops,
    pub trust: Trust,
    answers: Mutex<HashMap<String, (Instant, Answer)>>,
}

/// A checked way to an endpoint.
pub struct Way {
    permit: Permit,
    addresses: Vec<SocketAddr>,
    next_hop: Option<NextHop>,
    /// Told the address that answered.
    reached: Arc<OnceLock<IpAddr>>,
}

impl Way {
    pub fn endpoint(&self) -> &Endpoint {
        self.permit.endpoint()
    }

    pub fn is_loopback(&self) -> bool {
        self.next_hop.is_none() && self.addresses.iter().all(|address| address.ip().is_loopback())
    }

    /// Company proxies refuse a tunnel to port 80, and take its requests one by one.
    pub fn takes_plain_requests(&self) -> bool {
        self.plain_hop().is_some()
    }

    pub fn plain_hop(&self) -> Option<&NextHop> {
        self.next_hop.as_ref().filter(|_| self.endpoint().port == 80 && self.permit.pinned().is_none())
    }
}

impl Dialer {
    pub fn new(next_hops: NextHops, trust: Trust) -> Self {
        Self { next_hops, trust, answers: Mutex::default() }
    }

    pub async fn find_way(&self, permit: &Permit, gateway: &Gateway, reached: Arc<OnceLock<IpAddr>>) -> Result<Way> {
        let Endpoint { host, .. } = permit.endpoint();
        let is_local =
            host.is_localhost() || permit.pinned().is_some_and(|at| AddressClass::of(at) == AddressClass::Loopback);
        let next_hop = if is_local { None } else { self.next_hops.towards(permit.endpoint())?.cloned() };
        let found = match permit.pinned() {
            _ if host.is_localhost() => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            Some(address) => vec![address],
            None if next_hop.is_some() => {
                timeout(LOOKUP_BEHIND_PROXY, self.resolve(host)).await.ok().and_then(Result::ok).unwrap_or_else(|| {
                    self.remembered(host).set(Err("no answer".into())).ok();
                    Vec::new()
                })
            }
            None => self.resolve(host).await?,
        };
        let addresses = gateway.access().addresses(permit, &found)?;
        Ok(Way { permit: permit.clone(), addresses, next_hop, reached })
    }

    /// A stream to the endpoint itself.
    pub async fn dial(&self, way: &Way) -> Result<AnyStream> {
        let dial = async {
            let Some(hop) = &way.next_hop else {
                let server = connect(&way.addresses).await?;
                way.reached.set(server.peer_addr()?.ip()).ok();
                return Ok(Box::new(Socket::from_tcp(server)?) as AnyStream);
            };
            let host = way.permit.pinned().map_or_else(|| way.endpoint().host.clone(), Host::from);
            hop.tunnel(self.dial_hop(hop).await?, &Endpoint { host, port: way.endpoint().port }).await
        };
        timeout(CONNECT, dial).await.context("cannot connect")?
    }

    /// A stream to the host's own proxy, which the user chose and so needs no check.
    pub async fn dial_hop(&self, hop: &NextHop) -> Result<AnyStream> {
        let dial = async {
            let found = self.resolve(&hop.host).await?;
            let stream =
                connect(&found.into_iter().map(|at| SocketAddr::new(at, hop.port)).collect::<Vec<_>>()).await?;
            let stream: AnyStream = Box::new(Socket::from_tcp(stream)?);
            if hop.is_tls { Ok(self.trust.secure(stream, &hop.host, false).await?.0) } else { anyhow::Ok(stream) }
        };
        timeout(CONNECT, dial).await.map_err(Into::into).flatten().context("cannot reach the host's proxy")
    }

    /// Connections that start together share one lookup.
    async fn resolve(&self, host: &Host) -> Result<Vec<IpAddr>> {
        let look_up = || async {
            let found = lookup_host((host.bare(), 0)).await.map_err(|error| error.to_string())?;
            Ok(found.map(|address| address.ip().to_canonical()).collect())
        };
        let answer = self.remembered(host).get_or_init(look_up).await.clone();
        answer.map_err(|why| anyhow!("cannot resolve {host}: {why}"))
    }

    fn remembered(&self, host: &Host) -> Answer {
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if answers.len() >= MOST_REMEMBERED {
            answers.clear();
        }
        let fresh = || (Instant::now(), Answer::default());
        let entry = answers.entry(host.bare()).or_insert_with(fresh);
        if entry.0.elapsed() > REMEMBER {
            *entry = fresh();
        }
        entry.1.clone()
    }
}

/// The first to answer. An address that fails at once lets the next start at once.
async fn connect(addresses: &[SocketAddr]) -> Result<TcpStream> {
    let (first, rest) = addresses.split_first().context("the name has no address")?;
    let mut attempt =
        Box::pin(async move { TcpStream::connect(first).await.with_context(|| format!("cannot connect to {first}")) });
    if rest.is_empty() {
        return attempt.await;
    }
    type Attempt<'a> = std::pin::Pin<Box<dyn Future<Output = Result<TcpStream>> + Send + 'a>>;
    fn others(rest: &[SocketAddr]) -> Attempt<'_> {
        Box::pin(connect(rest))
    }
    tokio::select! {
        result = &mut attempt => match result {
            Ok(stream) => Ok(stream),
            Err(error) => others(rest).await.or(Err(error)),
        },
        () = sleep(STAGGER) => Ok(select_ok([attempt as Attempt, others(rest)]).await?.0),
    }
}
