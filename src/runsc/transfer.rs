//! What every download needs: a runtime for its duration, and a progress bar.

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may stay silent.
pub const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Any thread may wait on it. Its own threads end with it.
pub struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    pub fn start() -> Result<Self> {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider linked")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self(Some(runtime.context("cannot start a runtime")?)))
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("taken only when dropped").block_on(work)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // A name lookup cannot be cancelled, and must not hold up the failure that it caused.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_timeout(Duration::from_secs(1));
        }
    }
}

/// A bar for `bytes` bytes, or a spinner if their number is unknown. It vanishes when dropped.
pub fn bar(progress: &MultiProgress, label: impl Into<String>, bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match bytes {
        Some(bytes) => (ProgressBar::new(bytes), "{msg} [{bar:30}] {bytes}/{total_bytes}"),
        None => (ProgressBar::no_length(), "{msg} {spinner}"),
    };
    let style = ProgressStyle::with_template(template).expect("a fixed template").progress_chars("=> ");
    let bar = progress.add(bar.with_style(style).with_finish(ProgressFinish::AndClear));
    bar.set_message(label.into());
    if bytes.is_none() && !progress.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// Whether `host`, as a URL spells it, is this machine. Only then is plain HTTP as safe as TLS.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_start_matches('[').trim_end_matches(']').parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
