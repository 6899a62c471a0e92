//! The CA of one run. Its key exists only in the supervisor's memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::NoServerSessionStorage;
use tokio_rustls::TlsAcceptor;

use crate::policy::network::Host;
use crate::state::random_hex;

const DAY: Duration = Duration::from_hours(24);
const MOST_REMEMBERED: usize = 256;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    issued: Mutex<HashMap<Host, TlsAcceptor>>,
}

/// Valid from yesterday, for as long as clients accept.
fn parameters(common_name: &str, names: Vec<String>) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(names)?;
    let now = rcgen::date_time_ymd(1970, 1, 1) + std::time::UNIX_EPOCH.elapsed()?;
    (parameters.not_before, parameters.not_after) = (now - DAY, now + 365 * DAY);
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    Ok(parameters)
}

impl Authority {
    pub fn new() -> Result<Self> {
        // A name of its own keeps it apart from the CA of a sandbox around this one.
        let mut parameters = parameters(&format!("sandbox run {}", random_hex(4)?), Vec::new())?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self { issuer: CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)?, issued: Mutex::default() })
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    /// A TLS server that passes for `host` in the guest.
    pub fn acceptor(&self, host: &Host) -> Result<TlsAcceptor> {
        let mut issued = self.issued.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(acceptor) = issued.get(host) {
            return Ok(acceptor.clone());
        }
        if issued.len() >= MOST_REMEMBERED {
            issued.clear();
        }
        Ok(issued.entry(host.clone()).insert_entry(self.issue(host)?).get().clone())
    }

    fn issue(&self, host: &Host) -> Result<TlsAcceptor> {
        let local = ["localhost", "127.0.0.1", "::1"].map(String::from);
        let mut parameters = parameters("sandbox", if host.is_localhost() { local.into() } else { vec![host.bare()] })?;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python's strict mode wants it.
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![parameters.signed_by(&key, &self.issuer)?.der().clone()];
        let builder = ServerConfig::builder_with_provider(super::provider()).with_safe_default_protocol_versions()?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let mut config = builder.with_no_client_auth().with_single_cert(chain, key)?;
        config.alpn_protocols = super::protocols(true);
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }
}
