//! The proxy's life: it reads the relay's requests on one thread, and starts a runtime at the first.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{Backlog, Shutdown, listen, shutdown};
use tokio::net::UnixStream;
use tokio::sync::{RwLock, Semaphore};

use super::connection;
use super::gateway::{Gateway, NO_TRAFFIC, event};
use crate::error::hinted;
use crate::policy::network::{Denial, Endpoint, Host, NetEvent, Publish};
use crate::wire::Channel;
use crate::wire::net::{Framed, LAST_BYTES, MOST_CONNECTIONS, Socket, ToProxy, ToRelay, join_streams};

/// Above a DNS name with every byte escaped.
const LONGEST_MESSAGE: usize = 2048;

/// How long the end of any run waits for connections that are still being made or read.
const LINGER: Duration = Duration::from_millis(500);

pub struct Proxy {
    socket: OwnedFd,
    thread: JoinHandle<()>,
    gateway: Arc<Gateway>,
    env: Vec<(String, String)>,
}

impl Proxy {
    pub(super) fn start(
        socket: OwnedFd,
        gateway: Gateway,
        ports: &[Publish],
        env: Vec<(String, String)>,
    ) -> Result<Self> {
        let published = ports.iter().map(|publish| Ok((bind(publish)?, publish.guest))).collect::<Result<_>>()?;
        let gateway = Arc::new(gateway);
        let server = Arc::new(Server {
            relay: Channel::new(socket.try_clone()?).with_limit(LONGEST_MESSAGE),
            turn_to_send: Mutex::default(),
            gateway: gateway.clone(),
            slots: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
            sending: Arc::default(),
        });
        let thread = thread::Builder::new().name("proxy".into()).spawn(move || server.run(published))?;
        Ok(Self { socket, thread, gateway, env })
    }

    /// Placeholders, CA files and registry settings. These win over any other variable of the guest.
    pub fn guest_env(&self) -> Vec<(String, String)> {
        self.env.clone()
    }

    /// Waits for slow receivers to take what the guest has sent. Call it while the relay still runs.
    pub fn flush(&self) {
        let started = Instant::now();
        while Arc::strong_count(&self.gateway.tunnels) > 1 && started.elapsed() < LAST_BYTES {
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// For when the guest is dead. Every event has been delivered when it returns.
    pub fn stop(self) {
        // What the relay had sent can still be read.
        shutdown(self.socket.as_raw_fd(), Shutdown::Both).ok();
        self.thread.join().ok();
    }
}

fn bind(publish: &Publish) -> Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, publish.host)).with_context(|| {
        let hint = format!("choose another port of the host with --publish PORT:{}", publish.guest);
        hinted(format!("cannot listen on 127.0.0.1:{}", publish.host), hint)
    })?;
    listen(&listener, Backlog::MAXCONN)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

struct Server {
    relay: Channel<ToRelay, ToProxy>,
    turn_to_send: Mutex<()>,
    gateway: Arc<Gateway>,
    slots: Arc<Semaphore>,
    /// Held for reading by each connection that may have more of the guest's bytes to pass on.
    sending: Arc<RwLock<()>>,
}

impl Server {
    fn run(self: Arc<Self>, published: Vec<(TcpListener, u16)>) {
        let mut first = None;
        if published.is_empty() {
            poll(&mut [PollFd::new(self.relay.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE).ok();
            let Ok(Some(message)) = self.relay.receive() else { return };
            first = Some(message);
        }
        if self.serve(first, published).is_err() {
            // The relay then drops its clients, rather than let them wait.
            shutdown(self.relay.as_fd().as_raw_fd(), Shutdown::Both).ok();
        }
        self.gateway.report_waiting_lookups();
    }

    fn serve(self: &Arc<Self>, first: Option<ToProxy>, published: Vec<(TcpListener, u16)>) -> io::Result<()> {
        // Each connection takes two descriptors, and the usual soft limit is 1024.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).max_blocking_threads(16).enable_all().build()?;
        {
            let _inside = runtime.enter();
            for (listener, port) in published {
                tokio::spawn(self.clone().publish(tokio::net::TcpListener::from_std(listener)?, port));
            }
            let later = std::iter::from_fn(|| self.relay.receive().ok().flatten());
            let mut next = self.open(&ToRelay::Outbound);
            for message in first.into_iter().chain(later) {
                match message {
                    ToProxy::Lookup { name, record } => self.gateway.looked_up(name, record),
                    ToProxy::TurnedBack { to, udp } => self.turned_back(to, udp),
                    ToProxy::Connect { host, port } => {
                        self.connect(host, port, next);
                        next = self.open(&ToRelay::Outbound);
                    }
                }
            }
        }
        runtime.block_on(async { tokio::time::timeout(LINGER, self.sending.write()).await.is_ok() });
        // This drops every task, and with it every record. A name lookup cannot be cancelled.
        runtime.shutdown_timeout(LINGER);
        Ok(())
    }

    fn connect(&self, host: String, port: u16, guest: Option<UnixStream>) {
        self.gateway.followed_up(&host);
        let parsed = host.parse().map(Host::unified);
        let denial = match (parsed, guest.zip(self.slots.clone().try_acquire_owned().ok())) {
            (Ok(host), Some((guest, slot))) => {
                let (gateway, claim) = (self.gateway.clone(), self.sending.clone().try_read_owned().ok());
                tokio::spawn(async move {
                    connection::serve(gateway, guest, Endpoint { host, port }, claim).await;
                    drop(slot);
                });
                return;
            }
            (Err(why), Some(_)) => Denial::because(why.to_string()),
            (_, None) => Denial::because(format!("too many connections are open (the limit is {MOST_CONNECTIONS})")),
        };
        let refusal = denial.of(format!("{host}:{port}"));
        self.gateway.report(NetEvent::new(NO_TRAFFIC, host, Some(port)).refused(refusal));
    }

    fn turned_back(&self, to: SocketAddr, udp: bool) {
        let endpoint = Endpoint { host: to.ip().into(), port: to.port() };
        let refusal = match self.gateway.access().connection(&endpoint) {
            Err(denial) if !udp => denial.of(&endpoint),
            _ => Denial::because("only TCP leaves the sandbox").of(format!("UDP to {endpoint}")),
        };
        self.gateway.report(NetEvent { guests_word: true, ..event(NO_TRAFFIC, &endpoint) }.refused(refusal));
    }

    /// Hands the relay one end of a new socket.
    fn open(&self, message: &ToRelay) -> Option<UnixStream> {
        let _turn = self.turn_to_send.lock().unwrap_or_else(PoisonError::into_inner);
        let hand_over = || {
            let (ours, theirs) = UnixStream::pair()?;
            self.relay.send_with(message, &[theirs.as_fd()]).map(|()| ours)
        };
        // These are matched by their order, so one whose socket the kernel refused goes without it.
        hand_over().inspect_err(|_| self.relay.send(message).unwrap_or_default()).ok()
    }

    async fn publish(self: Arc<Self>, listener: tokio::net::TcpListener, port: u16) {
        loop {
            let Ok((client, _)) = listener.accept().await else {
                // Out of descriptors, until a connection ends.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let Ok(client) = Socket::from_tcp(client) else { continue };
            let Ok(slot) = self.slots.clone().try_acquire_owned() else { continue };
            let Some(guest) = self.open(&ToRelay::Inbound { port }) else { continue };
            let claim = (self.sending.clone().try_read_owned().ok(), self.gateway.tunnels.clone());
            tokio::spawn(async move {
                join_streams(Framed::new(guest), client, claim).await;
                drop(slot);
            });
        }
    }
}
