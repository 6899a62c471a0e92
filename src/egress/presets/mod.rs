//! Presets: read access to whatever the user's own tools are set to use. No registry is named here.
//!
//! Each tool's settings are read from the user's files and variables, never from the checkout. Where
//! they name no registry, the tool itself is asked for its default, and the answer is cached.

mod cargo;
mod git;
mod go;
mod maven;
mod npm;
mod probe;
mod pypi;
mod registry;
mod user;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub use registry::{route_to_file, take_login};
pub use user::User;

use super::secrets::Token;
use crate::policy::network::{Access, Preset, Route, Rule, Target};
use crate::text::GuestText;
use registry::Registry;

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
    fn allow(&mut self, target: Target) -> Result<()> {
        self.access.add(Route { target, rule: Rule::Preset(self.preset) })
    }

    /// Allows `GET` beneath a registry, with the user's login to it.
    fn allow_reading(&mut self, registry: &Registry) -> Result<()> {
        let scope = registry.target("GET", "*")?;
        self.allow(scope.clone())?;
        let Some(authorization) = registry.login.clone() else { return Ok(()) };
        if self.learned.tokens.iter().all(|token| token.scope != scope) {
            self.learned.tokens.push(Token { name: self.preset.to_string(), scope, authorization });
        }
        Ok(())
    }

    /// Says why the registry that `setting` names is out of reach.
    fn note_withheld(&mut self, setting: &str) {
        if self.is_wanted {
            self.learned.notices.push(format!(
                "{} leaves out {}: its path comes from a variable and may hold a token; write the path out, or give the token as a login",
                self.preset,
                GuestText::new(setting),
            ));
        }
    }

    fn give_file(&mut self, path: PathBuf, text: String) {
        if !text.is_empty() {
            self.learned.files.push((path, text));
        }
    }
}
