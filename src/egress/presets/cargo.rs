//! `@cargo`: the registries and mirrors of `~/.cargo/config.toml`, and the hosts that they serve crates from.

use anyhow::Result;
use toml::{Table, Value};
use url::Url;

use super::registry::{Registry, is_http};
use super::user::{in_variable, is_listed, variable, variables};
use super::{Study, cargo_config, git};
use crate::egress::secrets::Secret;

/// Cargo wants a token before it asks a registry that needs one. The proxy sends the real one instead.
const STAND_IN: &str = "held-by-sandbox";

/// Settings that hold no secret, and that change which versions are chosen.
const COPIED: &str = "registry.default registry.global-min-publish-age registry.min-publish-age \
    resolver.incompatible-publish-age resolver.incompatible-rust-versions";

pub fn learn(study: &mut Study) -> Result<()> {
    let (user, home) = (study.user, study.user.path("CARGO_HOME", ".cargo"));
    let settings = cargo_config::read(user, &home, "config")?;
    let mut sources = entries(&settings, "source", &["replace-with", "registry", "directory", "local-registry"]);
    let mut registries = entries(&settings, "registries", &["index", "protocol", "min-publish-age"]);
    for (name, index) in variables("CARGO_REGISTRIES_") {
        let Some(name) = name.strip_suffix("_INDEX") else { continue };
        let known = registries.keys().find(|known| in_variable(known) == name).cloned();
        let name = known.unwrap_or_else(|| name.to_lowercase().replace('_', "-"));
        if let Value::Table(entry) = registries.entry(name).or_insert(Table::new().into()) {
            entry.insert("index".into(), index.into());
        }
    }

    let mut has_token = false;
    for (name, entry) in sources.iter_mut().chain(registries.iter_mut()) {
        let key = if entry.get("index").is_some() { "index" } else { "registry" };
        let Some(Value::String(address)) = entry.get_mut(key) else { continue };
        let prefix = if address.starts_with("sparse+") { "sparse+" } else { "" };
        let setting = format!("the registry {name}");
        if !is_http(&address[prefix.len()..]) {
            *address = study.other_address(&setting, address)?;
            continue;
        }
        let in_file = |file: &Table, key| file.get("registries")?.get(name)?.get(key).cloned();
        let token_variable = format!("CARGO_REGISTRIES_{}_TOKEN", in_variable(name));
        let token = || {
            let stored = || {
                Ok(in_file(&cargo_config::read(user, &home, "credentials")?, "token")
                    .or_else(|| in_file(&settings, "token")))
            };
            let token = variable(&token_variable).map_or_else(stored, |token| anyhow::Ok(Some(token.into())))?;
            anyhow::Ok(token.and_then(|token| token.as_str().map(str::to_owned)))
        };
        let has_login = |_: &_| matches!(token(), Ok(Some(_))) || in_file(&settings, "credential-provider").is_some();
        let mut index = study.registry(&setting, &address[prefix.len()..], has_login)?;
        *address = format!("{prefix}{}", index.url);
        if !study.is_wanted || index.is_withheld() {
            continue;
        }
        if let Some(token) = token()? {
            (index.login, has_token) = (Some(Secret::from(token)), true);
            study.learned.env.push((token_variable, STAND_IN.into()));
        }
        if prefix.is_empty() { git::allow_fetching(study, &index)? } else { allow_sparse(study, &index)? }
    }
    if study.is_wanted {
        let ca_file = settings.get("http").and_then(|http| http.get("cainfo")?.as_str());
        study.learned.trusted.extend(ca_file.map(Into::into));
        if sources.get("crates-io").and_then(|source| source.get("replace-with")).is_none() {
            allow_sparse(study, &default_index(study)?)?;
        }
    }

    let [mut registry, resolver] = ["registry", "resolver"].map(|section| copied(&settings, section));
    registry.extend(has_token.then(|| ("global-credential-providers".into(), vec!["cargo:token"].into())));
    let tables = [("source", sources), ("registries", registries), ("registry", registry), ("resolver", resolver)];
    let copy: Table = tables
        .into_iter()
        .filter(|(_, table)| !table.is_empty())
        .map(|(key, table)| (key.into(), table.into()))
        .collect();
    study.give_file(home.join("config.toml"), copy.to_string());
    let ages = variables("CARGO_REGISTRIES_").into_iter().filter(|(name, _)| name.ends_with("_MIN_PUBLISH_AGE"));
    study.pass_variables(ages.map(|(name, _)| format!("CARGO_REGISTRIES_{name}")));
    study.pass_variables(COPIED.split(' ').map(|key| format!("CARGO_{}", in_variable(key))));
    Ok(())
}

fn copied(settings: &Table, section: &str) -> Table {
    let mut table = settings.get(section).and_then(Value::as_table).cloned().unwrap_or_default();
    table.retain(|key, _| is_listed(COPIED, &format!("{section}.{key}")));
    table
}

/// The tables under `section` that have any of `keys`, with those keys alone.
fn entries(settings: &Table, section: &str, keys: &[&str]) -> Table {
    let mut entries = settings.get(section).and_then(Value::as_table).cloned().unwrap_or_default();
    entries.retain(|_, entry| {
        let Value::Table(table) = entry else { return false };
        table.retain(|key, _| keys.contains(&key));
        !table.is_empty()
    });
    entries
}

/// Cargo names its index only in the log of its requests. A proxy that cannot exist keeps it from sending one.
fn default_index(study: &Study) -> Result<Registry> {
    let mut cargo = study.user.tool(&["cargo"])?;
    cargo.args(["search", "x", "--registry", "crates-io"]);
    cargo.args(["--config", "http.proxy='none://none'", "--config", "net.retry=0"]);
    cargo.args(["--config", "net.offline=false", "--color", "never"]).env("CARGO_LOG", "network=debug");
    // A home of its own has no cached answer, and leaves the user's as it is.
    cargo.env("CARGO_HOME", study.user.dirs.cache.join("presets/cargo-home"));
    let url = study.user.ask(cargo, "fetch", &[])?;
    Registry::parse(url.trim_end_matches("config.json"))
}

fn allow_sparse(study: &mut Study, index: &Registry) -> Result<()> {
    study.allow_reading(index)?;
    for files in study.probe(&index.join("config.json")?, download_folder)? {
        study.allow_reading(&Registry { login: index.login.clone(), ..files })?;
    }
    Ok(())
}

/// `dl`, up to the folder of its first `{marker}`.
fn download_folder(_: &Url, config: &str) -> Vec<Url> {
    let config: serde_json::Value = serde_json::from_str(config).unwrap_or_default();
    let template = config["dl"].as_str().unwrap_or_default();
    let fixed = template.split_once('{').map_or(template, |(start, _)| &start[..start.rfind('/').unwrap_or(0)]);
    Url::parse(fixed).into_iter().collect()
}
