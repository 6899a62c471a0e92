//! The host's side of the guest's network.
//!
//! [`resolve`] turns grants into a [`NetPlan`] and [`Secrets`]. [`Network`] makes what the guest needs
//! before it boots. [`Proxy`] then takes each connection through one pipeline, in `connection`.

mod connection;
mod credentials;
mod dial;
mod gateway;
mod http;
mod lookups;
mod network;
mod next_hop;
mod plan;
mod presets;
mod proxy;
mod secrets;
mod sniff;
mod stream;
mod tls;

pub use network::{GuestFile, Network};
pub use plan::{NetPlan, Resolved, resolve};
pub use proxy::Proxy;
pub use secrets::Secrets;
