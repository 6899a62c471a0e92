//! A registry's URL, kept apart from the login to it.

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use url::Url;

use super::address::WITHHELD;
use crate::egress::credentials::basic;
use crate::egress::secrets::Secret;
use crate::error::hinted;
use crate::policy::network::{Endpoint, Host, HostPattern, PathPattern, Route, Rule, Target};

pub fn is_http(address: &str) -> bool {
    address.trim_start().get(..4).is_some_and(|start| start.eq_ignore_ascii_case("http"))
}

#[derive(Clone)]
pub struct Registry {
    /// With no user, password, query or fragment.
    pub url: Url,
    /// A whole `Authorization` value.
    pub login: Option<Secret>,
}

/// Removes `user:password@` from a URL, and gives it as a header's value.
pub fn take_login(url: &mut Url) -> Option<Secret> {
    let parts = [url.username(), url.password().unwrap_or_default()];
    let login = parts.map(|part| percent_decode_str(part).collect::<Vec<_>>()).join(&b':');
    url.set_username("").and(url.set_password(None)).ok()?;
    (login != b":").then(|| Secret::from(basic(&login)))
}

impl Registry {
    /// An error does not repeat `text`, which may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let unusable = |why: String| hinted(why, "correct it in the tool's own settings, as https://HOST/PATH");
        let mut url = Url::parse(text.trim()).context(unusable("a registry's address is not a URL".into()))?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            unusable(format!("a registry is reached by {}, not HTTP", url.scheme()))
        );
        url.set_query(None);
        url.set_fragment(None);
        Ok(Self { login: take_login(&mut url), url })
    }

    pub fn is_withheld(&self) -> bool {
        self.url.as_str().starts_with(WITHHELD)
    }

    /// The path, ending in `/`.
    pub fn folder(&self) -> String {
        format!("{}/", self.url.path().trim_end_matches('/'))
    }

    pub fn join(&self, relative: &str) -> Result<Self> {
        let mut url = self.url.clone();
        url.set_path(&self.folder());
        Ok(Self { url: url.join(relative)?, login: self.login.clone() })
    }

    pub fn endpoint(&self) -> Result<Endpoint> {
        let host = self.url.host_str().unwrap_or_default().parse::<Host>()?.unified();
        Ok(Endpoint { host, port: self.url.port_or_known_default().unwrap_or_default() })
    }

    /// The rule for `method` on `rest`, a path pattern beneath this URL.
    pub fn target(&self, method: &'static str, rest: &str) -> Result<Target> {
        let Endpoint { host, port } = self.endpoint()?;
        let path = Some(format!("{}{rest}", self.folder()).parse()?);
        Ok(Target { method: Some(method), host: HostPattern::Exactly(host), port: Some(port), path })
    }

    /// Whether a server may send the guest here. A rule with an address would reach it whatever its class.
    pub fn can_be_named_by(&self, server: &Endpoint) -> bool {
        let is_name = |host: &Host| matches!(host, Host::Name(_)) && !host.is_localhost();
        self.endpoint().is_ok_and(|endpoint| endpoint == *server || is_name(&endpoint.host))
    }
}

/// The route to the one file that `server` has redirected to.
pub fn route_to_file(to: &Url, server: &Endpoint, rule: &Rule) -> Option<Route> {
    let place = Registry::parse(to.as_str()).ok().filter(|place| place.can_be_named_by(server))?;
    let path = Some(PathPattern::exactly(to.path().parse().ok()?));
    Some(Route { target: Target { path, ..place.target("GET", "").ok()? }, rule: rule.clone() })
}
