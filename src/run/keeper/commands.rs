//! The commands that a sandbox is running, and their clocks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::policy::Hit;
use crate::policy::network::Refusal;
use crate::run::Invocation;
use crate::text::GuestText;

/// Between the TERM of a timeout and its KILL.
const GRACE: Duration = Duration::from_secs(2);
/// A guest can cause any number of different refusals.
const MOST_REFUSALS: usize = 50;

pub struct Running {
    /// Its place among the sandbox's commands.
    pub number: u64,
    pub line: String,
    timeout: Option<Duration>,
    pub hands_on: bool,
    pub stage: Stage,
    pub refusals: Refusals,
    started: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    InTime,
    Warned,
    Killed,
}

#[derive(Default)]
pub struct Refusals(BTreeMap<String, (Refusal, u64)>);

impl Running {
    pub fn new(number: u64, invocation: &Invocation, limit: Option<Duration>) -> Self {
        let words: Vec<_> =
            invocation.argv.iter().map(|arg| GuestText::new(arg.as_encoded_bytes()).to_string()).collect();
        let timeout = [invocation.timeout, limit].into_iter().flatten().min();
        Self {
            number,
            line: words.join(" "),
            timeout,
            hands_on: invocation.hands_on,
            stage: Stage::InTime,
            refusals: Refusals::default(),
            started: Instant::now(),
        }
    }

    pub fn timeout_hit(&self) -> Option<Hit> {
        self.timeout.map(|timeout| Hit::Timeout { seconds: timeout.as_secs_f64() })
    }

    /// When the next stage is due.
    pub fn deadline(&self) -> Option<Instant> {
        let end = self.started.checked_add(self.timeout?)?;
        match self.stage {
            Stage::InTime => Some(end),
            Stage::Warned => Some(end + GRACE),
            Stage::Killed => None,
        }
    }
}

impl Refusals {
    /// True the first time.
    pub fn count(&mut self, refusal: &Refusal) -> bool {
        let key = refusal.to_string();
        if self.0.len() == MOST_REFUSALS && !self.0.contains_key(&key) {
            return false;
        }
        let (_, count) = self.0.entry(key).or_insert_with(|| (refusal.clone(), 0));
        *count += 1;
        *count == 1
    }

    pub fn list(&self) -> Vec<(Refusal, u64)> {
        self.0.values().cloned().collect()
    }
}
