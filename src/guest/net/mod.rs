//! The guest's way out: DNS answers with made-up addresses, and connections to those go to the host by name.

mod dead_end;
mod dns;
mod stack;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::socket::{getsockopt, setsockopt, sockopt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Mutex, OwnedRwLockReadGuard, RwLock};

use crate::wire::Channel;
use crate::wire::net::{Framed, LAST_BYTES, Socket, ToProxy, ToRelay, join_streams};
pub use stack::{Sockets, open};

/// How long the end of a failed or interrupted run waits for bytes that the host is slow to take.
const SETTLE: Duration = Duration::from_secs(1);

/// The stack forgets a reused address pair after two idle minutes. A probe keeps it in mind.
const KEEPALIVE_SECONDS: u32 = 45;

static RELAY: OnceLock<Arc<Relay>> = OnceLock::new();

struct Relay {
    host: Channel<ToProxy, ToRelay>,
    runtime: Handle,
    names: Mutex<dns::Names>,
    /// The host's sockets for clients, in order.
    outbound: UnboundedSender<Option<Socket>>,
    /// Held from naming a host to taking its socket, so that both sides count alike.
    next_outbound: Mutex<UnboundedReceiver<Option<Socket>>>,
    /// Held for reading by each connection that has more to send.
    sending: Arc<RwLock<()>>,
    /// Whether there could be a connection.
    is_in_use: AtomicBool,
}

/// Serves on two threads, which sleep while nothing happens.
pub fn start(socket: OwnedFd, sockets: Sockets) -> Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build().context("cannot start the guest's relay")?;
    let (outbound, next_outbound) = unbounded_channel();
    let relay = Arc::new(Relay {
        host: Channel::new(socket),
        runtime: runtime.handle().clone(),
        names: Mutex::default(),
        outbound,
        next_outbound: Mutex::new(next_outbound),
        sending: Arc::default(),
        is_in_use: AtomicBool::new(!sockets.direct.is_empty()),
    });
    RELAY.get_or_init(|| relay.clone());
    {
        let _inside = runtime.enter();
        let diverted = sockets.diverted.into_iter().map(|listener| (listener, true));
        for (listener, is_diverted) in diverted.chain(sockets.direct.into_iter().map(|listener| (listener, false))) {
            listener.set_nonblocking(true)?;
            tokio::spawn(relay.clone().accept(TcpListener::from_std(listener)?, is_diverted));
        }
        sockets.dns.set_nonblocking(true)?;
        tokio::spawn(dns::serve(tokio::net::UdpSocket::from_std(sockets.dns)?, relay.clone()));
        tokio::spawn(dead_end::serve(sockets.dead_end, relay.clone()));
    }
    thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    thread::Builder::new().spawn(move || relay.obey_host())?;
    Ok(())
}

/// Waits until what commands that have ended wrote to their connections has reached the host.
pub fn settle(has_succeeded: bool) {
    let Some(relay) = RELAY.get().filter(|relay| relay.is_in_use.load(Ordering::Relaxed)) else { return };
    let (done, wait) = mpsc::channel();
    relay.runtime.spawn(async move {
        // The timer makes the runtime look at its listeners first.
        tokio::time::sleep(Duration::from_micros(1)).await;
        tokio::task::yield_now().await;
        drop(relay.sending.write().await);
        done.send(()).ok();
    });
    wait.recv_timeout(if has_succeeded { LAST_BYTES } else { SETTLE }).ok();
}

impl Relay {
    fn report(&self, message: &ToProxy) {
        self.is_in_use.store(true, Ordering::Relaxed);
        // Without a host the run is over.
        self.host.send(message).ok();
    }

    /// `None` while the run is settling, when nobody waits for a new connection.
    fn claim(&self) -> Option<OwnedRwLockReadGuard<()>> {
        self.sending.clone().try_read_owned().ok()
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, is_diverted: bool) {
        loop {
            let Ok((client, _)) = listener.accept().await else {
                // Out of descriptors, until a connection ends.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let Some((host, port)) = self.destination(&client, is_diverted).await else { continue };
            tokio::spawn(self.clone().carry(client, ToProxy::Connect { host, port }, self.claim()));
        }
    }

    async fn carry(self: Arc<Self>, client: TcpStream, request: ToProxy, claim: Option<OwnedRwLockReadGuard<()>>) {
        let proxy = {
            let mut next = self.next_outbound.lock().await;
            self.report(&request);
            next.recv().await.flatten()
        };
        setsockopt(&client, sockopt::TcpKeepIdle, &KEEPALIVE_SECONDS).ok();
        setsockopt(&client, sockopt::KeepAlive, &true).ok();
        if let (Ok(client), Some(proxy)) = (Socket::from_tcp(client), proxy) {
            join_streams(client, Framed::new(proxy), claim).await;
        }
    }

    async fn destination(&self, client: &TcpStream, is_diverted: bool) -> Option<(String, u16)> {
        if is_diverted {
            let original = getsockopt(client, sockopt::OriginalDst).ok()?;
            let name = self.names.lock().await.name_of(u32::from_be(original.sin_addr.s_addr).into())?;
            return Some((name, u16::from_be(original.sin_port)));
        }
        let local = client.local_addr().ok()?;
        Some((local.ip().to_string(), local.port()))
    }

    fn obey_host(&self) {
        let _inside = self.runtime.enter();
        while let Ok(Some((message, mut fds))) = self.host.receive_with() {
            self.is_in_use.store(true, Ordering::Relaxed);
            let proxy = fds.pop().and_then(|fd| Socket::from_host(fd).ok());
            match message {
                ToRelay::Outbound => drop(self.outbound.send(proxy)),
                ToRelay::Inbound { port } => drop(proxy.map(|proxy| tokio::spawn(deliver(proxy, port, self.claim())))),
            }
        }
    }
}

/// Hands a connection from the host to the command's server.
async fn deliver(proxy: Socket, port: u16, claim: Option<OwnedRwLockReadGuard<()>>) {
    let loopback = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
    if let Ok(server) =
        TcpStream::connect(&loopback.map(|address| SocketAddr::new(address, port))[..]).await.and_then(Socket::from_tcp)
    {
        join_streams(server, Framed::new(proxy), claim).await;
    }
}
