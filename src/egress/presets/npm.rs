//! `@npm`: the registries of `~/.npmrc`, which npm, pnpm, yarn and bun all read.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Study;
use super::address::{WITHHELD, has_variable_part};
use super::registry::Registry;
use super::user::{expand, variable, variables};
use crate::egress::credentials::basic;
use crate::egress::secrets::Secret;
use crate::egress::tls::RUN_CA;

/// Settings that hold no secret, and that change what an install does or writes.
const COPIED: [&str; 14] = [
    "audit",
    "before",
    "engine-strict",
    "fund",
    "ignore-scripts",
    "legacy-peer-deps",
    "min-release-age",
    "minimum-release-age",
    "nodedir",
    "omit-lockfile-registry-resolved",
    "replace-registry-host",
    "save-exact",
    "save-prefix",
    "update-notifier",
];

type Settings = BTreeMap<String, String>;

pub fn learn(study: &mut Study) -> Result<()> {
    let user = study.user;
    let from_variables = variables("npm_config_").into_iter().map(|(name, value)| {
        (if name.starts_with("//") { name } else { name.to_lowercase().replace('_', "-") }, value)
    });
    let from_variables: Settings = from_variables.collect();
    let own = user.dirs.home.join(".npmrc");
    let mut settings = parse(&user.read(&from_variables.get("userconfig").map_or(own.clone(), PathBuf::from))?);
    settings.extend(from_variables);
    if study.is_wanted && !settings.contains_key("registry") {
        let mut tool = user.tool(&["npm", "pnpm"])?;
        let prefix = PathBuf::from(tool.get_program()).ancestors().nth(2).map(PathBuf::from).unwrap_or_default();
        tool.args(["config", "get", "registry"]).env("npm_config_update_notifier", "false");
        let default = user.ask(tool, "", &[prefix.join("etc/npmrc"), "/etc/npmrc".into()])?;
        settings.insert("registry".into(), default);
    }

    let mut text = String::new();
    for (key, value) in &settings {
        if names_registry(key) {
            let registry = match study.registry(key, value, |registry| names_login(&settings, registry)) {
                // The other settings, such as `ignore-scripts`, must still reach the guest.
                Err(_) if !study.is_wanted => continue,
                parsed => parsed.with_context(|| format!("npm's setting `{key}`"))?,
            };
            writeln!(text, "{key}={}", registry.url)?;
            if study.is_wanted && !registry.is_withheld() {
                allow(study, registry, &settings)?;
            }
        } else if COPIED.contains(&key.as_str()) && !value.contains('\n') {
            writeln!(text, "{key}={value}")?;
        }
    }
    if study.is_offline {
        writeln!(text, "cafile={RUN_CA}")?;
    }
    study.learned.trusted.extend(settings.get("cafile").filter(|_| study.is_wanted).map(PathBuf::from));
    study.give_file(own, text);
    Ok(())
}

fn names_registry(key: &str) -> bool {
    key == "registry" || key.starts_with('@') && key.ends_with(":registry")
}

fn parse(text: &str) -> Settings {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with([';', '#']));
    let setting = |(key, value): (&str, &str)| {
        let value = value.trim();
        let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        let value = quoted.unwrap_or_else(|| value.split([';', '#']).next().unwrap_or_default().trim());
        // npm's `${NAME?}` is empty where NAME is not set.
        let value_of =
            |name: &str| name.strip_suffix('?').map_or(variable(name), |name| variable(name).or(Some("".into())));
        let (key, expanded) = (expand(key.trim(), value_of), expand(value, value_of));
        let is_withheld = names_registry(&key) && has_variable_part(value, &expanded);
        (key, if is_withheld { WITHHELD.into() } else { expanded })
    };
    lines.filter_map(|line| line.split_once('=')).map(setting).collect()
}

fn allow(study: &mut Study, mut registry: Registry, settings: &Settings) -> Result<()> {
    let authority = registry.url.authority().to_owned();
    let mut folders: Vec<&str> = settings.keys().filter_map(|key| login_folder(key, &authority)).collect();
    folders.sort_by_key(|folder| folder.len());
    for folder in folders {
        let Some(login) = login(settings, &format!("//{authority}{folder}")) else { continue };
        let place = Registry { login: Some(login), ..registry.join(if folder.is_empty() { "/" } else { folder })? };
        if registry.folder().starts_with(&place.folder()) {
            registry.login = place.login;
        } else {
            // Some servers keep the archives beside the registry's folder, under a login of their own.
            study.allow_reading(&place)?;
        }
    }
    study.allow_reading(&registry)?;
    // An audit sends the list of packages, and changes nothing.
    study.allow(registry.target("POST", "-/npm/v1/security/*")?)
}

/// The login's variable need not be set in this run.
fn names_login(settings: &Settings, registry: &Registry) -> bool {
    let logins =
        settings.keys().filter(|key| [":_authToken", ":_auth", ":_password"].iter().any(|end| key.ends_with(end)));
    logins
        .filter_map(|key| login_folder(key, registry.url.authority()))
        .any(|folder| registry.folder().starts_with(folder))
}

/// `/folder/` of `//authority/folder/:_authToken`.
fn login_folder<'a>(key: &'a str, authority: &str) -> Option<&'a str> {
    let (folder, _) = key.strip_prefix("//")?.strip_prefix(authority)?.rsplit_once(':')?;
    (folder.is_empty() || folder.starts_with('/')).then_some(folder)
}

fn login(settings: &Settings, place: &str) -> Option<Secret> {
    let field =
        |name| settings.get(&format!("{place}:{name}")).filter(|value| !value.is_empty() && !value.contains("${"));
    let from_password = || {
        let password = STANDARD.decode(field("_password")?).ok()?;
        Some(basic(&[field("username")?.as_bytes(), b":", &password].concat()))
    };
    let value = field("_authToken").map(|token| format!("Bearer {token}"));
    value.or_else(|| field("_auth").map(|login| format!("Basic {login}"))).or_else(from_password).map(Secret::from)
}
