//! Messages between the guest's relay and the host's proxy.

mod framed;
mod pump;
mod socket;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use framed::Framed;
pub use pump::join_streams;
pub use socket::Socket;

/// The made-up addresses of names are the /16 that starts here.
pub const NAMES: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 0);
pub const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);

/// Connections that can be open at once, in both directions together.
pub const MOST_CONNECTIONS: usize = 2048;

/// How long the bytes of a sender that has gone wait for a slow receiver, as a kernel would hold them.
pub const LAST_BYTES: Duration = Duration::from_secs(30);

/// What the relay listens on. It holds no policy: the host decides about every connection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    /// Ports that names are expected to be reached on.
    pub ports: Vec<u16>,
    /// Addresses that are reached without a lookup.
    pub addresses: Vec<SocketAddr>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToProxy {
    /// A DNS question, which the relay has answered itself.
    Lookup { name: String, record: String },
    /// The nth of these uses the nth [`ToRelay::Outbound`].
    Connect { host: String, port: u16 },
    /// A packet for an address that nothing relays, which the relay has turned back.
    TurnedBack { to: SocketAddr, udp: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToRelay {
    /// The socket for a connection's [`Framed`] bytes, if the host could make one. The host stays one ahead, so
    /// that a client's first bytes wait for no answer.
    Outbound,
    /// A connection to a published port. Comes with its socket.
    Inbound { port: u16 },
}
