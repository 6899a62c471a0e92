//! Keeping within a forge's rate limits. All the user's processes on a machine share one turn.

use std::fs::{self, File};
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::review::RetryAfter;
use crate::state::{self, Dirs};

/// For a forge that names no time. GitHub asks for a minute at first, then ever longer. Together these outlast its hourly limits.
const BACKOFF_MINUTES: [u64; 6] = [1, 2, 4, 8, 16, 32];
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// A stored time that is further off than this comes from a clock that was wrong.
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);

pub struct Pace<'a> {
    pub dirs: &'a Dirs,
    /// Between one pull request and the next.
    pub interval: Duration,
    /// Told of each wait that the forge asked for.
    pub on_limit: &'a dyn Fn(Duration),
}

impl Pace<'_> {
    /// Calls `act` again, after a wait, each time the forge says that it is too soon.
    pub(super) fn patiently<T>(&self, act: impl FnMut() -> Result<T>) -> Result<T> {
        retry(act, |wait| {
            (self.on_limit)(wait);
            sleep(wait);
        })
    }

    /// The same, one process at a time and `interval` apart. A wait holds for all, and outlives this process.
    pub(super) fn in_turn<T>(&self, act: impl FnMut() -> Result<T>) -> Result<T> {
        let folder = folder(self.dirs);
        state::create_private_dir(&folder)?;
        let turn = File::open(&folder).and_then(|turn| turn.lock().map(|()| turn));
        let _turn = turn.with_context(|| format!("cannot lock {}", folder.display()))?;
        let postpone = |name, wait: Duration| {
            state::write_atomically(&folder.join(name), (Timestamp::now() + wait).to_string().as_bytes()).ok();
        };
        let pause = forge_pause(self.dirs).inspect(|wait| (self.on_limit)(*wait));
        sleep(pause.or_else(|| time_until(self.dirs, "next")).unwrap_or_default());
        let result = retry(act, |wait| {
            postpone("limited", wait);
            (self.on_limit)(wait);
            sleep(wait);
        });
        postpone("next", self.interval);
        result
    }
}

/// How much longer pull requests wait because a forge said so.
pub fn forge_pause(dirs: &Dirs) -> Option<Duration> {
    time_until(dirs, "limited")
}

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("pace")
}

fn time_until(dirs: &Dirs, name: &str) -> Option<Duration> {
    let time: Timestamp = fs::read_to_string(folder(dirs).join(name)).ok()?.parse().ok()?;
    Duration::try_from(time.duration_since(Timestamp::now())).ok().filter(|wait| *wait <= LONGEST_WAIT)
}

fn retry<T>(mut act: impl FnMut() -> Result<T>, mut wait: impl FnMut(Duration)) -> Result<T> {
    for minutes in BACKOFF_MINUTES {
        match act() {
            Err(error) if is_rate_limit(&error) => {
                let asked = error.downcast_ref::<RetryAfter>().map(|pause| pause.0.clamp(SHORTEST_WAIT, LONGEST_WAIT));
                wait(asked.unwrap_or(Duration::from_mins(minutes)));
            }
            result => return result,
        }
    }
    act()
}

/// git passes on the forge's words and status, but not its headers.
fn is_rate_limit(error: &anyhow::Error) -> bool {
    let text = format!("{error:#}").to_lowercase();
    ["rate limit", "too many requests", "submitted too quickly", "http 429", "error: 429"]
        .iter()
        .any(|sign| text.contains(sign))
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::retry;

    #[test]
    fn only_a_rate_limit_is_waited_out_and_not_for_ever() {
        let minutes = |answer: &str, mut times: u32| {
            let mut waits = Vec::new();
            let act = || times.checked_sub(1).map_or(Ok(()), |left| Err((times = left, anyhow!("{answer}")).1));
            (retry(act, |wait| waits.push(wait.as_secs() / 60)).is_ok(), waits)
        };
        assert_eq!(minutes("You have exceeded a secondary rate limit (HTTP 403)", 2), (true, vec![1, 2]));
        assert_eq!(minutes("The requested URL returned error: 429", 99), (false, vec![1, 2, 4, 8, 16, 32]));
        assert_eq!(minutes("Bad credentials (HTTP 401)", 1), (false, vec![]));
    }
}
