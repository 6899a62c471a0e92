//! One `--allow`: a preset, or `[METHOD ]host[:port][/path*]`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, anyhow, bail, ensure};

use super::host::is_web_port;
use super::{Endpoint, Host, HostName, PathPattern, RequestPath};
use crate::text::GuestText;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Preset(Preset),
    Target(Target),
}

impl Rule {
    /// Whether all that `other` allows is allowed by this rule. A preset covers only itself.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Target(wide), Self::Target(narrow)) => wide.covers(narrow),
            _ => self == other,
        }
    }

    /// The flag that grants this rule, quoted for a shell.
    pub fn flag(&self) -> String {
        let text = self.to_string();
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/@".contains(c));
        if is_plain { format!("--allow {text}") } else { format!("--allow '{}'", text.replace('\'', r"'\''")) }
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let rule = match text.trim().strip_prefix('@') {
            Some(name) => name.parse().map(Self::Preset),
            None => text.parse().map(Self::Target),
        };
        rule.map_err(|why| anyhow!("bad network rule `{}`: {why}", GuestText::new(text)))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Preset(preset) => preset.fmt(f),
            Self::Target(target) => target.fmt(f),
        }
    }
}

/// Read access to whatever registry the user's own tool is set to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preset {
    Npm,
    Pypi,
    Cargo,
    Go,
    Maven,
    Git,
}

impl Preset {
    pub const ALL: [Self; 6] = [Self::Npm, Self::Pypi, Self::Cargo, Self::Go, Self::Maven, Self::Git];

    pub fn name(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pypi => "pypi",
            Self::Cargo => "cargo",
            Self::Go => "go",
            Self::Maven => "maven",
            Self::Git => "git",
        }
    }

    /// For the first package manager that a command line names.
    pub fn for_command(line: &str) -> Option<Self> {
        line.split([' ', '/', ';', '&', '(']).find_map(|word| match word {
            "npm" | "npx" | "pnpm" | "pn" | "pnpx" | "pnx" | "yarn" | "yarnpkg" | "bun" | "bunx" => Some(Self::Npm),
            "pip" | "pip3" | "uv" | "uvx" | "poetry" => Some(Self::Pypi),
            "cargo" => Some(Self::Cargo),
            "go" => Some(Self::Go),
            "mvn" | "mvnw" => Some(Self::Maven),
            _ => None,
        })
    }
}

impl FromStr for Preset {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|preset| preset.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| anyhow!("the presets are {}", Self::ALL.map(|preset| preset.to_string()).join(", ")))
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum HostPattern {
    Exactly(Host),
    /// `*.name`: every name under it, but not the name itself.
    Below(HostName),
}

impl HostPattern {
    pub fn matches(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Exactly(own), host) => own.is_same(host),
            (Self::Below(parent), Host::Name(name)) => name.is_below(parent),
            (Self::Below(_), Host::Address(_)) => false,
        }
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Exactly(host)) => self.matches(host),
            (Self::Below(parent), Self::Below(name)) => name == parent || name.is_below(parent),
            (Self::Exactly(_), Self::Below(_)) => false,
        }
    }
}

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// A rule that names its hosts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// `GET` includes `HEAD`.
    pub method: Option<&'static str>,
    pub host: HostPattern,
    /// `None` is 80 and 443.
    pub port: Option<u16>,
    pub path: Option<PathPattern>,
}

impl Target {
    /// The usual rule for all traffic to `endpoint`.
    pub fn whole(endpoint: &Endpoint) -> Self {
        let port = (!endpoint.has_web_port() || endpoint.host.is_localhost()).then_some(endpoint.port);
        Self { method: None, host: HostPattern::Exactly(endpoint.host.clone()), port, path: None }
    }

    /// The narrowest rule for one request.
    pub fn for_request(endpoint: &Endpoint, method: &str, path: Option<RequestPath>) -> Self {
        let method = METHODS.into_iter().find(|known| *known == method);
        Self { method, path: path.map(PathPattern::exactly), ..Self::whole(endpoint) }
    }

    /// Whether this allows only some requests, so that the proxy must read them.
    pub fn is_request_rule(&self) -> bool {
        self.method.is_some() || self.path.is_some()
    }

    pub fn reaches(&self, endpoint: &Endpoint) -> bool {
        self.has_port(endpoint.port) && self.host.matches(&endpoint.host)
    }

    /// `path` is `None` where the request's own is ambiguous.
    pub fn admits(&self, method: &str, path: Option<&RequestPath>) -> bool {
        let fits = |own: &PathPattern| own.matches_all() || path.is_some_and(|path| own.matches(path));
        self.has_method(method) && self.path.as_ref().is_none_or(fits)
    }

    pub fn covers(&self, other: &Self) -> bool {
        let ports = other.port.map_or(self.port.is_none(), |port| self.has_port(port));
        let methods = other.method.map_or(self.method.is_none(), |method| self.has_method(method));
        let paths = match (&self.path, &other.path) {
            (None, _) => true,
            (Some(own), Some(path)) => own.covers(path),
            (Some(own), None) => own.matches_all() && other.is_request_rule(),
        };
        self.host.covers(&other.host) && ports && methods && paths
    }

    fn has_port(&self, port: u16) -> bool {
        self.port.map_or(is_web_port(port), |own| own == port)
    }

    fn has_method(&self, method: &str) -> bool {
        self.method.is_none_or(|own| own == method || (own, method) == ("GET", "HEAD"))
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (method, place) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [] => bail!("it is empty"),
            [place] => (None, place),
            [method, place] => match METHODS.into_iter().find(|known| known.eq_ignore_ascii_case(method)) {
                None => bail!("give one host for each rule; only a method ({}) can precede it", METHODS.join(", ")),
                known => (known, place),
            },
            _ => bail!("write `[METHOD ]host[:port][/path*]`, one for each rule"),
        };
        let (authority, path) = place.split_at(place.find('/').unwrap_or(place.len()));
        ensure!(!(authority.ends_with(':') && path.starts_with("//")), "leave out `{}//`", GuestText::new(authority));
        ensure!(!authority.contains(','), "give one host for each rule");
        let named = authority.strip_prefix("*.").unwrap_or(authority);
        ensure!(!named.contains('*'), "a wildcard is written `*.host`");
        let (host, port) = Host::with_port(named)?;
        let path: Option<PathPattern> = (!path.is_empty()).then(|| path.parse()).transpose()?;
        let is_number = |path: &PathPattern| path.to_string().get(1..).is_some_and(|bits| bits.parse::<u8>().is_ok());
        let is_range = matches!(host, Host::Address(_)) && path.as_ref().is_some_and(is_number);
        ensure!(!is_range || port.is_some() || method.is_some(), "name single addresses, not a range");
        let host = match host {
            host if named == authority => HostPattern::Exactly(host),
            Host::Name(name) => HostPattern::Below(name),
            Host::Address(_) => bail!("`*.` goes before a name, not an address"),
        };
        Ok(Self { method, host, port, path })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.method.iter().try_for_each(|method| write!(f, "{method} "))?;
        match &self.host {
            HostPattern::Exactly(host) => write!(f, "{host}")?,
            HostPattern::Below(name) => write!(f, "*.{name}")?,
        }
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))?;
        self.path.iter().try_for_each(|path| write!(f, "{path}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(text: &str) -> Rule {
        text.parse().unwrap()
    }

    #[test]
    fn a_rule_reads_back_from_its_normal_form() {
        for (given, normal) in [
            (" OK.test. ", "ok.test"),
            ("get  *.OK.test:8443/a/%62*", "GET *.ok.test:8443/a/b*"),
            ("[::FFFF:192.0.2.1]:22", "192.0.2.1:22"),
            ("[2001:DB8:0::1]", "[2001:db8::1]"),
            ("@NPM", "@npm"),
        ] {
            assert_eq!(rule(given).to_string(), normal);
            assert_eq!(rule(normal), rule(given));
        }
    }

    #[test]
    fn a_bad_rule_is_named_in_its_error() {
        let bad = "|*|a*.test|a.test:0|a.test:99999|https://a.test|a.test b.test|a.test,b.test|@nmp|2130706433|0x7f.1\
                   |a..test|a%2e.test|::1|*.192.0.2.1|192.0.2.0/24|[::2]/%30|a.test/*/b|a.test/x?y|a.test/../b|me@a.test";
        for text in bad.split('|') {
            let error = text.parse::<Rule>().unwrap_err().to_string();
            assert!(error.contains(&format!("`{text}`")), "{error}");
        }
    }

    #[test]
    fn a_rule_covers_narrower_rules_and_no_wider_one() {
        for (wide, narrow) in [
            ("*.a.test", "b.c.a.test"),
            ("*.a.test", "*.b.a.test"),
            ("a.test", "a.test:443"),
            ("a.test", "a.test/*"),
            ("GET a.test", "HEAD a.test/x"),
            ("a.test/x/*", "PUT a.test/x/y*"),
            ("a.test/x*", "a.test/x"),
        ] {
            assert!(rule(wide).covers(&rule(narrow)) && !rule(narrow).covers(&rule(wide)), "{wide} {narrow}");
        }
        for (one, other) in [("*.a.test", "a.test"), ("*.a.test", "ba.test"), ("a.test", "a.test:22"), ("@go", "@git")]
        {
            assert!(!rule(one).covers(&rule(other)), "{one} {other}");
        }
    }
}
