//! Presets: read access to whatever the user's own tools are set to use. No registry is named here.
//!
//! Each tool's settings are read from the user's files and variables, never from the checkout. Where
//! they name no registry, the tool itself is asked for its default, and the answer is cached.

mod address;
mod bun;
mod cargo;
mod cargo_config;
mod git;
mod go;
mod maven;
mod npm;
mod npmrc;
mod pip;
mod pnpm;
mod probe;
mod pypi;
mod registry;
mod user;
mod uv;
mod yaml;
mod yarn;
mod yarn_default;

use std::path::PathBuf;

use anyhow::{Context, Result};
use url::Url;

pub use address::{WHY_WITHHELD, WITHHELD_HOST};
pub use registry::{route_to_file, take_login};
pub use user::User;

use super::secrets::Token;
use crate::policy::network::{Access, Host, HostPattern, Preset, Route, Rule, Target};
use crate::text::GuestText;
use address::{WITHHELD, has_plain_host, has_plain_path};
use registry::Registry;
use user::variable;

/// What the user's settings come to.
#[derive(Default)]
pub struct Learned {
    /// For the guest, without tokens.
    pub files: Vec<(PathBuf, String)>,
    pub env: Vec<(String, String)>,
    pub tokens: Vec<Token>,
    /// CA files.
    pub trusted: Vec<PathBuf>,
    pub notices: Vec<String>,
    /// An address was withheld, and the tool's cache repeats it.
    pub hides_caches: bool,
}

/// The learning of one preset.
struct Study<'a> {
    user: &'a User<'a>,
    preset: Preset,
    /// Otherwise only the settings are copied, so that an offline build finds its caches.
    is_wanted: bool,
    /// Whether no host at all is allowed.
    is_offline: bool,
    access: &'a mut Access,
    learned: &'a mut Learned,
}

/// Adds the routes of the `wanted` presets to `access`.
pub fn learn(user: &User, wanted: &[Preset], access: &mut Access) -> Result<Learned> {
    let (mut learned, is_offline) = (Learned::default(), wanted.is_empty() && access.routes.is_empty());
    for preset in Preset::ALL {
        let is_wanted = wanted.contains(&preset);
        let study = &mut Study { user, preset, is_wanted, is_offline, access, learned: &mut learned };
        let outcome = match preset {
            Preset::Npm => npm::learn(study),
            Preset::Pypi => pypi::learn(study),
            Preset::Cargo => cargo::learn(study),
            Preset::Go => go::learn(study),
            Preset::Maven => maven::learn(study),
            Preset::Git => git::learn(study),
        };
        // The broken settings of one tool must not stop a run that has nothing to do with it.
        if is_wanted {
            outcome.with_context(|| format!("cannot use {preset}"))?;
        }
    }
    Ok(learned)
}

impl Study<'_> {
    /// The registry that the user's `setting` names, as the guest may see it. `has_login` says whether
    /// the tool's other settings hold a login to it.
    fn registry(
        &mut self,
        setting: &str,
        address: &str,
        has_login: impl FnOnce(&Registry) -> bool,
    ) -> Result<Registry> {
        let registry = Registry::parse(address)?;
        let has_login = || registry.login.is_some() || has_login(&registry);
        let is_plain = has_plain_path(&Url::parse(address.trim())?, has_login) && self.may_show_host(&registry.url);
        let is_secret = !is_plain && !self.is_spelled_out(&registry);
        if is_secret || registry.is_withheld() { self.withhold(setting) } else { Ok(registry) }
    }

    /// What the guest sees of an address that is not HTTP's, such as a folder or an SSH remote.
    fn other_address(&mut self, setting: &str, address: &str) -> Result<String> {
        let is_plain =
            |url: &Url| has_plain_path(url, || false) && (!url.scheme().contains("http") || self.may_show_host(url));
        let is_secret = |url: Url| url.has_host() && (url.password().is_some() || !is_plain(&url));
        Ok(if Url::parse(address).is_ok_and(is_secret) { self.withhold(setting)?.url.into() } else { address.into() })
    }

    fn may_show_host(&self, url: &Url) -> bool {
        let is_named = |host: Host| self.own_targets().any(|target| target.host == HostPattern::Exactly(host.clone()));
        has_plain_host(url) || url.host_str().and_then(|host| host.parse().ok()).is_some_and(is_named)
    }

    /// What a rule of the user's spells out is, on their word, no secret.
    fn own_targets(&self) -> impl Iterator<Item = &Target> {
        self.access.routes.iter().filter(|route| matches!(route.rule, Rule::Target(_))).map(|route| &route.target)
    }

    fn is_spelled_out(&self, registry: &Registry) -> bool {
        let Ok(whole) = registry.target("GET", "*") else { return false };
        self.may_show_host(&registry.url)
            && self.own_targets().any(|target| target.covers(&whole) && target.path == whole.path)
    }

    fn withhold(&mut self, setting: &str) -> Result<Registry> {
        // Go files its modules by name alone.
        self.learned.hides_caches |= self.preset != Preset::Go;
        if self.is_wanted {
            let (preset, setting) = (self.preset, GuestText::new(setting));
            self.learned.notices.push(format!("{preset} leaves out {setting}: its address {WHY_WITHHELD}"));
        }
        Registry::parse(WITHHELD)
    }

    fn allow(&mut self, target: Target) -> Result<()> {
        self.access.add(Route { target, rule: Rule::Preset(self.preset) })
    }

    /// Allows `GET` beneath a registry, with the user's login to it.
    fn allow_reading(&mut self, registry: &Registry) -> Result<()> {
        if registry.is_withheld() {
            return Ok(());
        }
        let scope = registry.target("GET", "*")?;
        self.allow(scope.clone())?;
        let Some(authorization) = registry.login.clone() else { return Ok(()) };
        if self.learned.tokens.iter().all(|token| token.scope != scope) {
            self.learned.tokens.push(Token { name: self.preset.to_string(), scope, authorization });
        }
        Ok(())
    }

    /// The guest has `XDG_CONFIG_HOME` only if the user passes it.
    fn give_config_file(&mut self, name: &str, text: String) {
        let (usual, own) = (self.user.dirs.home.join(".config"), self.user.config_folder());
        if own != usual && !own.starts_with(&self.user.checkout.root) {
            self.give_file(own.join(name), text.clone());
        }
        self.give_file(usual.join(name), text);
    }

    /// One tool's broken settings must not cost the guest those of another.
    fn excused<T: Default>(&self, outcome: Result<T>) -> Result<T> {
        if self.is_wanted { outcome } else { Ok(outcome.unwrap_or_default()) }
    }

    fn trust(&mut self, ca_file: Option<impl Into<PathBuf>>) {
        self.learned.trusted.extend(ca_file.filter(|_| self.is_wanted).map(Into::into));
    }

    fn pass_variables(&mut self, names: impl IntoIterator<Item = String>) {
        self.learned.env.extend(names.into_iter().filter_map(|name| variable(&name).map(|value| (name, value))));
    }

    fn give_file(&mut self, path: PathBuf, text: String) {
        if !text.is_empty() {
            self.learned.files.push((path, text));
        }
    }
}
