//! TLS: the run's own CA towards the guest, and the host's trust store towards servers.

mod authority;
mod bundles;
mod java;
mod trust;
mod verifier;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

pub use authority::Authority;
pub use bundles::RUN_CA;
pub use java::java_home;
pub use trust::{Trust, named_by_user};

fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider linked")]
    Arc::new(rustls::crypto::ring::default_provider())
}

fn protocols(with_http2: bool) -> Vec<Vec<u8>> {
    [&b"h2"[..], b"http/1.1"][usize::from(!with_http2)..].iter().map(|id| id.to_vec()).collect()
}
