//! The decisions of the proxy: which connections, addresses and requests pass.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::{AddressClass, Endpoint, Host, HostEntry, Refusal, RequestPath, Rule, Target};
use crate::error::hinted;

/// One thing that may be reached, with the `--allow` that it came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub target: Target,
    pub rule: Rule,
}

/// The grants of a run, with presets expanded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub routes: Vec<Route>,
    pub hosts: Vec<HostEntry>,
    pub ceiling: Option<Vec<Rule>>,
}

/// Leave to connect to one endpoint. Only [`Access::connection`] makes one, and the dialer needs one.
#[derive(Clone, Debug)]
pub struct Permit {
    endpoint: Endpoint,
    route: Route,
    pinned: Option<IpAddr>,
}

impl Permit {
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The widest route to the endpoint.
    pub fn route(&self) -> &Route {
        &self.route
    }

    /// The address that the user gave for the host, if any.
    pub fn pinned(&self) -> Option<IpAddr> {
        self.pinned
    }
}

/// What a rule can see of a request.
pub struct Request<'a> {
    pub method: &'a str,
    pub path: &'a anyhow::Result<RequestPath>,
}

/// A [`Refusal`] that does not yet say what was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    why: Option<String>,
    flag: Option<String>,
}

impl Denial {
    /// One that no flag would lift.
    pub fn because(why: impl Into<String>) -> Self {
        Self { why: Some(why.into()), flag: None }
    }

    pub fn of(self, what: impl ToString) -> Refusal {
        Refusal { what: what.to_string(), why: self.why, flag: self.flag }
    }
}

impl std::fmt::Display for Denial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.why.as_deref().unwrap_or("no rule allows it"))
    }
}

impl std::error::Error for Denial {}

const ABOVE_CEILING: &str = "this machine's policy does not let it be allowed";

impl Access {
    /// Fails for a route above the ceiling. A preset that the ceiling lists may lead anywhere.
    pub fn add(&mut self, route: Route) -> anyhow::Result<()> {
        if !self.is_under_ceiling(&route.rule) && !self.is_under_ceiling(&Rule::Target(route.target.clone())) {
            let needs = if matches!(route.rule, Rule::Preset(_)) {
                format!(", which needs `{}`", route.target)
            } else {
                String::new()
            };
            let message = format!("this machine's policy does not allow `{}`{needs}", route.rule);
            anyhow::bail!(hinted(message, "`sandbox policy` shows the ceiling; only an administrator can raise it"));
        }
        if !self.routes.contains(&route) {
            self.routes.push(route);
        }
        Ok(())
    }

    /// The first route to any port of `host`.
    pub fn lookup(&self, host: &Host) -> Result<&Route, Denial> {
        let found = self.routes.iter().find(|route| route.target.host.matches(host));
        found.ok_or_else(|| self.needs(Target::whole(&Endpoint { host: host.clone(), port: 443 }), None))
    }

    pub fn connection(&self, endpoint: &Endpoint) -> Result<Permit, Denial> {
        let widest = self.routes_to(endpoint).min_by_key(|route| route.target.is_request_rule());
        let route = widest.ok_or_else(|| self.needs(Target::whole(endpoint), None))?.clone();
        let pinned = match &endpoint.host {
            Host::Address(address) => Some(*address),
            Host::Name(name) => self.hosts.iter().rfind(|entry| entry.name == *name).map(|entry| entry.address),
        };
        if pinned.is_some_and(|address| !self.ceiling_has_address(endpoint, address)) {
            return Err(Denial::because(ABOVE_CEILING));
        }
        Ok(Permit { endpoint: endpoint.clone(), route, pinned })
    }

    /// Those of the addresses that a name resolved to that may be dialed. None is a denial.
    pub fn addresses(&self, permit: &Permit, found: &[IpAddr]) -> Result<Vec<SocketAddr>, Denial> {
        let Endpoint { host, port } = &permit.endpoint;
        let is_granted = |address: IpAddr| {
            let literal = Endpoint { host: address.into(), port: *port };
            permit.pinned == Some(address)
                || host.is_same(&literal.host)
                || self.routes_to(&literal).any(|route| !route.target.is_request_rule())
        };
        let passes = |address: &&IpAddr| AddressClass::of(**address) == AddressClass::Public || is_granted(**address);
        let passed: Vec<_> = found.iter().filter(passes).map(|address| SocketAddr::new(*address, *port)).collect();
        match found.first() {
            Some(&address) if passed.is_empty() => Err(Denial {
                why: Some(format!("it resolves to the {} address {address}", AddressClass::of(address))),
                flag: self
                    .ceiling_has_address(&permit.endpoint, address)
                    .then(|| format!("--add-host {host}:{address}")),
            }),
            _ => Ok(passed),
        }
    }

    /// The route that lets a request through. A preset's comes first, since it brings a token.
    pub fn request(&self, endpoint: &Endpoint, request: &Request) -> Result<&Route, Denial> {
        let admits = |route: &&Route| route.target.admits(request.method, request.path.as_ref().ok());
        let found = self.routes_to(endpoint).filter(admits).min_by_key(|route| matches!(route.rule, Rule::Target(_)));
        found.ok_or_else(|| match request.path {
            Ok(path) => self.needs(Target::for_request(endpoint, request.method, Some(path.clone())), None),
            Err(why) => Denial::because(why.to_string()),
        })
    }

    /// The denial that `target` would lift.
    pub fn needs(&self, target: Target, why: Option<&str>) -> Denial {
        let rule = Rule::Target(target);
        if self.is_under_ceiling(&rule) {
            Denial { why: why.map(Into::into), flag: Some(rule.flag()) }
        } else {
            Denial::because(ABOVE_CEILING)
        }
    }

    fn is_under_ceiling(&self, rule: &Rule) -> bool {
        self.ceiling.as_ref().is_none_or(|ceiling| ceiling.iter().any(|bound| bound.covers(rule)))
    }

    /// Under a ceiling, `--add-host` must not lend an allowed name to an address that the ceiling lacks.
    fn ceiling_has_address(&self, endpoint: &Endpoint, address: IpAddr) -> bool {
        let literal = Endpoint { host: address.into(), port: endpoint.port };
        let target = Target { port: Some(literal.port), ..Target::whole(&literal) };
        literal == *endpoint || self.is_under_ceiling(&Rule::Target(target))
    }

    fn routes_to(&self, endpoint: &Endpoint) -> impl Iterator<Item = &Route> {
        self.routes.iter().filter(move |route| route.target.reaches(endpoint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(rules: &[&str]) -> Access {
        let route = |text: &&str| Route { target: text.parse().unwrap(), rule: text.parse().unwrap() };
        Access { routes: rules.iter().map(route).collect(), ..Access::default() }
    }

    fn connect(access: &Access, host: &str, port: u16) -> Option<Permit> {
        access.connection(&Endpoint { host: host.parse().ok()?, port }).ok()
    }

    #[test]
    fn only_the_name_itself_matches_and_only_on_its_ports() {
        let access = access(&["ok.test", "127.0.0.1"]);
        assert!(["OK.test", "ok.test."].iter().all(|name| connect(&access, name, 443).is_some()));
        for name in
            ["ok.test.evil.test", "evilok.test", "a.ok.test", "ok.test\0", "ok%2etest", "2130706433", "0x7f000001"]
        {
            assert!(connect(&access, name, 443).is_none(), "{name}");
        }
        assert!(connect(&access, "ok.test", 80).is_some() && connect(&access, "ok.test", 22).is_none());
    }

    #[test]
    fn a_preset_stays_under_the_ceiling_unless_the_ceiling_lists_it() {
        let add = |ceiling: &str, target: &str| {
            let mut access = Access { ceiling: Some(vec![ceiling.parse().unwrap()]), ..Access::default() };
            access.add(Route { target: target.parse().unwrap(), rule: "@npm".parse().unwrap() })
        };
        assert!(add("*.corp.test", "GET npm.corp.test:443/*").is_ok() && add("@npm", "GET other.test:443/*").is_ok());
        let error = add("*.corp.test", "GET other.test:443/*").unwrap_err().to_string();
        assert!(error.contains("`@npm`, which needs `GET other.test:443/*`"), "{error}");
    }

    #[test]
    fn a_private_address_needs_a_grant_that_names_it() {
        let found = ["10.0.0.7".parse().unwrap()];
        let dial = |access: &Access| access.addresses(&connect(access, "ok.test", 443).unwrap(), &found);
        let mut plain = access(&["ok.test"]);
        assert_eq!(dial(&plain).unwrap_err().flag.unwrap(), "--add-host ok.test:10.0.0.7");
        assert!(dial(&access(&["ok.test", "10.0.0.7"])).is_ok());
        plain.hosts.push("ok.test:10.0.0.7".parse().unwrap());
        assert!(dial(&plain).is_ok());
        plain.ceiling = Some(vec!["ok.test".parse().unwrap()]);
        assert!(connect(&plain, "ok.test", 443).is_none());
    }
}
