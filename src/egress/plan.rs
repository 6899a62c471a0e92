//! From grants to a plan: presets are learned, the ceiling is applied, and secrets are read.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::next_hop::NextHops;
use super::presets::{self, User};
use super::secrets::Secrets;
use super::tls;
use crate::checkout::Checkout;
use crate::error::hinted;
use crate::policy::network::{Access, Endpoint, Grants, Host, HostPattern, Publish, Route, Rule, SecretGrant, Target};
use crate::state::Dirs;
use crate::tree::Stamp;

/// Far above any real policy. The proxy reads the rules in turn for each request.
const MOST_RULES: usize = 4096;

/// The network of one run. It holds no secret, and equal settings give an equal plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetPlan {
    pub(super) access: Access,
    pub(super) publish: Vec<Publish>,
    pub(super) secrets: Vec<SecretGrant>,
    /// Files of CAs that the user trusts besides the system's.
    pub(super) trusted: Vec<(PathBuf, Stamp)>,
    /// The user's registry settings, without tokens.
    pub(super) files: Vec<(PathBuf, String)>,
    pub(super) env: Vec<(String, String)>,
    /// Where a JDK outside the system's folders may be.
    pub(super) java_home: Option<PathBuf>,
    /// The host's package caches hold a registry's address that may hold a token.
    pub hides_caches: bool,
}

pub struct Resolved {
    pub plan: NetPlan,
    pub secrets: Secrets,
    /// Lines for the user, safe for a terminal.
    pub notices: Vec<String>,
}

pub fn resolve(grants: &Grants, checkout: &Checkout, dirs: &Dirs) -> Result<Resolved> {
    let mut resolved = NetPlan::preview(grants, checkout, dirs)?;
    resolved.secrets.read_granted(&grants.secret, checkout)?;
    Ok(resolved)
}

impl NetPlan {
    /// What may be reached, each with the rule that it came from.
    pub fn routes(&self) -> &[Route] {
        &self.access.routes
    }

    /// As [`resolve`], but no granted secret is read, so that showing a policy runs none of its commands.
    pub fn preview(grants: &Grants, checkout: &Checkout, dirs: &Dirs) -> Result<Resolved> {
        if grants.allow.len() > MOST_RULES {
            bail!(hinted(format!("there are more than {MOST_RULES} network rules"), "use `*.host` or `/path*`"));
        }
        let mut access = Access { routes: Vec::new(), hosts: grants.add_host.clone(), ceiling: grants.ceiling.clone() };
        let mut wanted = Vec::new();
        for rule in &grants.allow {
            match rule {
                Rule::Target(target) => access.add(Route { target: target.clone(), rule: rule.clone() })?,
                Rule::Preset(preset) => wanted.push(*preset),
            }
        }
        let user = User { dirs, checkout };
        let learned = presets::learn(&user, &wanted, &mut access)?;
        let plan = Self {
            access,
            publish: grants.publish.clone(),
            secrets: grants.secret.clone(),
            trusted: tls::named_by_user(&learned.trusted),
            files: learned.files,
            env: learned.env,
            hides_caches: learned.hides_caches,
            java_home: tls::java_home(!grants.allow.is_empty()),
        };
        plan.check_published()?;
        let mut notices = learned.notices;
        notices.extend(grants.secret.iter().filter_map(|grant| plan.unusable_secret(grant)));
        let next_hops = if grants.allow.is_empty() { NextHops::default() } else { NextHops::from_environment() };
        let is_local = |route: &Route| matches!(&route.target.host, HostPattern::Exactly(host) if host.is_localhost());
        notices.extend(next_hops.fault().filter(|_| !plan.routes().iter().all(is_local)).cloned());
        let secrets = Secrets::new(learned.tokens, next_hops);
        Ok(Resolved { plan, secrets, notices })
    }

    /// A secret allows nothing by itself.
    fn unusable_secret(&self, grant: &SecretGrant) -> Option<String> {
        let endpoint = Endpoint { host: grant.host.clone(), port: grant.port.unwrap_or(443) };
        let is_reached = match grant.port {
            Some(_) => self.access.connection(&endpoint).is_ok(),
            None => self.access.lookup(&grant.host).is_ok(),
        };
        let flag = Rule::Target(Target::whole(&endpoint)).flag();
        (!is_reached).then(|| format!("the secret {grant} is for a host that no rule allows; allow it with {flag}"))
    }

    fn check_published(&self) -> Result<()> {
        for publish in &self.publish {
            let host = Host::Address([127, 0, 0, 1].into());
            if self.access.connection(&Endpoint { host, port: publish.guest }).is_ok() {
                bail!(hinted(
                    format!("port {} cannot be both published and allowed on localhost", publish.guest),
                    "in the sandbox that port is either the host's or the command's; use another for one of them",
                ));
            }
        }
        Ok(())
    }
}
