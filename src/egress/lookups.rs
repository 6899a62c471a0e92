//! Reports the guest's DNS questions. A refused one waits a moment for its connection, which knows the
//! port, so that the user gets one line with the exact flag.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::gateway::Gateway;
use super::presets::{WHY_WITHHELD, WITHHELD_HOST};
use crate::policy::network::{Denial, Host, NetAction, NetEvent};

const PATIENCE: Duration = Duration::from_secs(2);
const MOST_WAITING: usize = 256;

#[derive(Default)]
pub struct Lookups(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    /// With the ticket of each, by name.
    events: HashMap<String, (u64, NetEvent)>,
    tickets: u64,
}

impl Lookups {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gateway {
    /// Must be called within the runtime.
    pub fn looked_up(self: &Arc<Self>, name: String, record: String) {
        let action = NetAction::Lookup { record };
        let event = NetEvent { guests_word: true, ..NetEvent::new(action, name.clone(), None) };
        let host = name.parse().map(Host::Name).map_err(|why| Denial::because(why.to_string()));
        let event = match host.and_then(|host| self.access().lookup(&host).map(|route| route.rule.to_string())) {
            Ok(rule) => return self.report(NetEvent { rule: Some(rule), ..event }),
            Err(_) if name == WITHHELD_HOST => {
                let why = format!("its address, which your package caches repeat, {WHY_WITHHELD}");
                event.refused(Denial::because(why).of("a registry of yours"))
            }
            Err(denial) => event.refused(denial.of(format!("a lookup of {name}"))),
        };
        let mut waiting = self.lookups.waiting();
        if waiting.events.contains_key(&name) {
            return self.report(NetEvent { refusal: None, ..event });
        }
        if waiting.events.len() >= MOST_WAITING {
            return self.report(event);
        }
        waiting.tickets += 1;
        let (ticket, gateway) = (waiting.tickets, self.clone());
        waiting.events.insert(name.clone(), (ticket, event));
        tokio::spawn(async move {
            tokio::time::sleep(PATIENCE).await;
            let mut waiting = gateway.lookups.waiting();
            if waiting.events.get(&name).is_some_and(|(current, _)| *current == ticket) {
                waiting.events.remove(&name).into_iter().for_each(|(_, event)| gateway.report(event));
            }
        });
    }

    /// The connection to `name` speaks for the lookup before it.
    pub fn followed_up(&self, name: &str) {
        if let Some((_, event)) = self.lookups.waiting().events.remove(name) {
            self.report(NetEvent { refusal: None, ..event });
        }
    }

    pub fn report_waiting_lookups(&self) {
        let mut events: Vec<_> = self.lookups.waiting().events.drain().map(|(_, waiting)| waiting).collect();
        events.sort_by_key(|(ticket, _)| *ticket);
        events.into_iter().for_each(|(_, event)| self.report(event));
    }
}
