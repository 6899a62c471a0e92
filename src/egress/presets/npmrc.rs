//! The format of `.npmrc`, and the registries and logins that it names.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Study;
use super::address::{WITHHELD, has_variable_part};
use super::registry::Registry;
use super::user::{expand, variable};
use crate::egress::credentials::basic;
use crate::egress::secrets::Secret;
use crate::text::GuestText;

/// A list has one item to a line.
pub type Settings = BTreeMap<String, String>;

pub fn parse(text: &str) -> Settings {
    let mut settings = Settings::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with([';', '#'])) {
        let (key, value) = line.split_once('=').unwrap_or((line, "true"));
        let (key, value) = (expanded(key.trim()), value.trim());
        let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        let value = quoted.unwrap_or_else(|| value.split([';', '#']).next().unwrap_or_default().trim());
        if let Some(list) = key.strip_suffix("[]") {
            *settings.entry(list.into()).or_default() += &format!("\n{}", expanded(value));
        } else {
            let value = if names_registry(&key) { expanded_address(value) } else { expanded(value) };
            settings.insert(key, value);
        }
    }
    settings
}

pub fn names_registry(key: &str) -> bool {
    key == "registry" || key.starts_with('@') && key.ends_with(":registry")
}

/// Besides `${NAME}`, npm has `${NAME?}`, and pnpm and yarn have `${NAME:-fallback}` and `${NAME-fallback}`.
pub fn expanded(text: &str) -> String {
    expand(text, |name| match name.strip_suffix('?').map(|name| (name, "")).or_else(|| name.split_once('-')) {
        Some((name, fallback)) => variable(name.trim_end_matches(':')).or(Some(fallback.into())),
        None => variable(name),
    })
}

pub fn expanded_address(written: &str) -> String {
    let address = expanded(written);
    if has_variable_part(written, &address) { WITHHELD.into() } else { address }
}

/// The address that the guest gets for a registry, which is allowed if the preset is wanted. `own_login` is one that
/// stands beside the address in the tool's settings.
pub fn admit(
    study: &mut Study,
    setting: &str,
    address: &str,
    own_login: Option<Secret>,
    logins: &Settings,
) -> Result<Option<String>> {
    let has_login = |registry: &_| own_login.is_some() || names_login(logins, registry);
    let registry = match study.registry(setting, address, has_login) {
        // The other settings, such as `ignore-scripts`, must still reach the guest.
        Err(_) if !study.is_wanted => return Ok(None),
        parsed => parsed.with_context(|| format!("the setting `{}`", GuestText::new(setting)))?,
    };
    let shown = registry.url.to_string();
    if study.is_wanted && !registry.is_withheld() {
        allow(study, Registry { login: own_login.or(registry.login), ..registry }, logins)?;
    }
    Ok(Some(shown))
}

/// The lines that name the registries of `settings`, for the guest.
pub fn registry_lines(study: &mut Study, settings: &Settings, logins: &Settings) -> Result<String> {
    let mut text = String::new();
    for (key, address) in settings.iter().filter(|(key, _)| names_registry(key)) {
        text.extend(admit(study, key, address, None, logins)?.map(|address| format!("{key}={address}\n")));
    }
    Ok(text)
}

/// What the keys of the logins to a registry start with: `//authority/folder/`.
pub fn login_place(address: &str) -> Option<String> {
    let registry = Registry::parse(address).ok()?;
    Some(format!("//{}{}", registry.url.authority(), registry.folder()))
}

/// Lists of packages may name one by its URL.
pub fn holds_login(value: &str) -> bool {
    let authorities = value.split("://").skip(1).filter_map(|rest| rest.split(['/', '"']).next());
    authorities.filter_map(|authority| authority.rsplit_once('@')).any(|(login, _)| login != "git")
}

fn allow(study: &mut Study, mut registry: Registry, logins: &Settings) -> Result<()> {
    let authority = registry.url.authority().to_owned();
    let mut folders: Vec<&str> = logins.keys().filter_map(|key| login_folder(key, &authority)).collect();
    folders.sort_by_key(|folder| folder.len());
    for folder in folders {
        let Some(login) = login(logins, &format!("//{authority}{folder}")) else { continue };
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
fn names_login(logins: &Settings, registry: &Registry) -> bool {
    logins
        .keys()
        .filter(|key| [":_authToken", ":_auth", ":_password"].iter().any(|end| key.ends_with(end)))
        .filter_map(|key| login_folder(key, registry.url.authority()))
        .any(|folder| registry.folder().starts_with(folder))
}

/// `/folder/` of `//authority/folder/:_authToken`.
fn login_folder<'a>(key: &'a str, authority: &str) -> Option<&'a str> {
    let (folder, _) = key.strip_prefix("//")?.strip_prefix(authority)?.rsplit_once(':')?;
    (folder.is_empty() || folder.starts_with('/')).then_some(folder)
}

fn login(logins: &Settings, place: &str) -> Option<Secret> {
    let field =
        |name| logins.get(&format!("{place}:{name}")).filter(|value| !value.is_empty() && !value.contains("${"));
    let from_password = || {
        let password = STANDARD.decode(field("_password")?).ok()?;
        Some(basic(&[field("username")?.as_bytes(), b":", &password].concat()))
    };
    let value = field("_authToken").map(|token| format!("Bearer {token}"));
    value.or_else(|| field("_auth").map(|login| format!("Basic {login}"))).or_else(from_password).map(Secret::from)
}
