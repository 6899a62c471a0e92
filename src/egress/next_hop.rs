//! The host's own proxy, from `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy`.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Url;

use super::presets::take_login;
use super::secrets::Secret;
use super::stream::AnyStream;
use crate::policy::network::{Endpoint, Host};

const LONGEST_ANSWER: usize = 16 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct NextHop {
    pub host: Host,
    pub port: u16,
    pub is_tls: bool,
    /// A whole `Proxy-Authorization` value.
    pub authorization: Option<Secret>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct NextHops {
    /// For port 80.
    plain: Option<Result<NextHop, String>>,
    other: Option<Result<NextHop, String>>,
    bypass: String,
}

/// The lower-case spelling wins, as in curl.
fn variable(name: &str) -> Option<(String, String)> {
    let read = |name: String| Some((name.clone(), std::env::var(name).ok().filter(|value| !value.trim().is_empty())?));
    read(name.into()).or_else(|| read(name.to_uppercase()))
}

impl NextHops {
    pub fn from_environment() -> Self {
        let hop = |name| {
            let (name, value) = variable(name).or_else(|| variable("all_proxy"))?;
            // The value may hold a password, so the error does not repeat it.
            let bad =
                |why| format!("cannot use {name}: {why}; set it to http://[USER:PASSWORD@]HOST:PORT, or unset it");
            Some(NextHop::parse(value.trim()).map_err(bad))
        };
        let bypass = variable("no_proxy").unwrap_or_default().1.to_ascii_lowercase();
        Self { plain: hop("http_proxy"), other: hop("https_proxy"), bypass }
    }

    /// Fails where the proxy cannot be used, since the user does not want such traffic to go direct.
    pub fn towards(&self, endpoint: &Endpoint) -> Result<Option<&NextHop>> {
        let hop = if endpoint.port == 80 { &self.plain } else { &self.other };
        let hop = hop.as_ref().filter(|_| !self.bypass.split([',', ' ']).any(|entry| bypasses(entry, endpoint)));
        hop.map(|hop| hop.as_ref().map_err(|why| anyhow!("{why}"))).transpose()
    }

    /// Why a proxy that is set cannot be used.
    pub fn fault(&self) -> Option<&String> {
        [&self.other, &self.plain].into_iter().flatten().find_map(|hop| hop.as_ref().err())
    }
}

fn bypasses(entry: &str, endpoint: &Endpoint) -> bool {
    if let (Ok(range), Host::Address(address)) = (entry.parse::<ipnet::IpNet>(), &endpoint.host) {
        return range.contains(address);
    }
    let named = entry.trim_start_matches(['*', '.']);
    let Ok((host, port)) = named.parse().map(|host| (host, None)).or_else(|_| Host::with_port(named)) else {
        return entry == "*";
    };
    let is_below = matches!((&endpoint.host, &host), (Host::Name(name), Host::Name(parent)) if name.is_below(parent));
    (is_below || endpoint.host == host) && port.is_none_or(|port| port == endpoint.port)
}

impl NextHop {
    fn parse(text: &str) -> Result<Self> {
        let mut url = Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") })?;
        ensure!(matches!(url.scheme(), "http" | "https"), "only HTTP and HTTPS proxies are supported");
        Ok(Self {
            authorization: take_login(&mut url),
            host: url.host_str().unwrap_or_default().parse()?,
            port: url.port_or_known_default().context("it has no port")?,
            is_tls: url.scheme() == "https",
        })
    }

    /// Turns a stream to this proxy into one to `endpoint`.
    pub async fn tunnel(&self, mut stream: AnyStream, endpoint: &Endpoint) -> Result<AnyStream> {
        let login = self.authorization.as_ref().map(|value| format!("Proxy-Authorization: {}\r\n", value.expose()));
        let request = format!("CONNECT {endpoint} HTTP/1.1\r\nHost: {endpoint}\r\n{}\r\n", login.unwrap_or_default());
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        // Byte by byte, since what follows is the server's.
        let mut answer = Vec::new();
        while !answer.ends_with(b"\n\r\n") && !answer.ends_with(b"\n\n") {
            ensure!(answer.len() < LONGEST_ANSWER, "the answer of the host's proxy is too long");
            answer.push(stream.read_u8().await.context("the host's proxy closed the connection")?);
        }
        let mut response = httparse::Response::new(&mut []);
        response.parse(&answer).ok();
        match response.code {
            Some(200..300) => Ok(stream),
            Some(code) => bail!("the host's proxy answered {code}"),
            None => bail!("the host's proxy does not speak HTTP"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_names_suffixes_ports_and_ranges() {
        let skips = |entry, host: &str| bypasses(entry, &Endpoint { host: host.parse().unwrap(), port: 443 });
        assert!(["*", "a.test", ".test", "*.test", "a.test:443"].iter().all(|entry| skips(entry, "a.test")));
        assert!(!["", "est", "b.a.test", "a.test:80", "192.0.2.0/24"].iter().any(|entry| skips(entry, "a.test")));
        assert!(skips("192.0.2.0/24", "192.0.2.7") && skips("2001:db8::1", "2001:db8::1"));
    }
}
