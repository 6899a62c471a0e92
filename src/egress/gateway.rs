//! What all the connections of a run share.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use tokio::sync::Semaphore;

use super::credentials::Credentials;
use super::dial::Dialer;
use super::lookups::Lookups;
use super::next_hop::NextHops;
use super::tls::{Authority, Trust};
use crate::policy::network::{Access, Endpoint, NetAction, NetEvent, Route};
use crate::wire::net::MOST_CONNECTIONS;

/// Inspected connections that get buffers for full speed. The others get small ones.
const MOST_ROOMY: usize = 12;

/// How many of a registry's latest redirects stay allowed.
const MOST_REDIRECTS: usize = 1024;

pub type Sink = Box<dyn Fn(NetEvent) + Send + Sync>;

pub struct Gateway {
    access: RwLock<Access>,
    /// The routes after these came from redirects.
    granted: usize,
    pub credentials: Credentials,
    pub dialer: Dialer,
    pub authority: Authority,
    pub lookups: Lookups,
    pub roomy: Arc<Semaphore>,
    /// One HTTP/2 connection can hold many requests, and need a connection to the server for each.
    pub requests: Arc<Semaphore>,
    pub upstreams: Arc<Semaphore>,
    /// Each tunnel holds a clone until all that the guest sent on it has been passed on.
    pub tunnels: Arc<()>,
    sink: Sink,
}

impl Gateway {
    pub fn new(
        access: Access,
        credentials: Credentials,
        next_hops: NextHops,
        authority: Authority,
        trust: Trust,
        sink: Sink,
    ) -> Self {
        let slots = |count| Arc::new(Semaphore::new(count));
        Self {
            granted: access.routes.len(),
            access: RwLock::new(access),
            credentials,
            dialer: Dialer::new(next_hops, trust),
            authority,
            lookups: Lookups::default(),
            roomy: slots(MOST_ROOMY),
            requests: slots(MOST_CONNECTIONS),
            upstreams: slots(MOST_CONNECTIONS),
            tunnels: Arc::default(),
            sink,
        }
    }

    pub fn access(&self) -> RwLockReadGuard<'_, Access> {
        self.access.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Allows what a registry has redirected to, unless the ceiling forbids it.
    pub fn follow(&self, route: Route) {
        let mut access = self.access.write().unwrap_or_else(PoisonError::into_inner);
        if access.add(route).is_ok() && access.routes.len() > self.granted + MOST_REDIRECTS {
            access.routes.remove(self.granted);
        }
    }

    pub fn report(&self, event: NetEvent) {
        (self.sink)(event);
    }
}

pub fn event(action: NetAction, endpoint: &Endpoint) -> NetEvent {
    NetEvent::new(action, endpoint.host.to_string(), Some(endpoint.port))
}

/// A connection that has carried nothing.
pub const NO_TRAFFIC: NetAction = NetAction::Connection { address: None, sent: 0, received: 0 };

/// An event that is reported however its task ends, the end of the run included.
pub struct Record {
    gateway: Arc<Gateway>,
    pub event: NetEvent,
}

impl Record {
    pub fn new(gateway: &Arc<Gateway>, event: NetEvent) -> Self {
        Self { gateway: gateway.clone(), event }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        self.gateway.report(self.event.clone());
    }
}
