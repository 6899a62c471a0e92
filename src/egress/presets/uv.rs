//! uv's settings: `uv.toml` and `UV_*`.

use anyhow::Result;
use toml::{Table, Value};

use super::Study;
use super::registry::{Registry, is_http};
use super::user::{in_variable, is_listed, variable};
use crate::egress::credentials::basic;
use crate::egress::secrets::Secret;

const FILE: &str = "uv/uv.toml";

/// Settings that hold no secret, and that change what an install takes or a lock file records.
const COPIED: &str = "add-bounds exclude-newer exclude-newer-package fork-strategy generate-hashes index-strategy \
    no-binary no-binary-package no-build no-build-isolation no-build-isolation-package no-build-package no-deps \
    no-index no-sources no-sources-package only-binary prerelease prerelease-package require-build-hashes \
    require-hashes resolution strict torch-backend verify-hashes";
/// The same, of those that are variables alone.
const PASSED: &str = "frozen locked no-default-groups no-dev no-editable no-group no-verify-hashes";
const COPIED_OF_INDEX: &str = "default exclude-newer explicit format hash-algorithm name url";

/// uv's indexes, and whether one of them replaces the default.
pub fn learn(study: &mut Study) -> Result<(Vec<Registry>, bool)> {
    let mut settings = study.user.read_toml("/etc/uv/uv.toml".as_ref())?;
    settings.extend(study.user.read_toml(&study.user.config_folder().join(FILE))?);
    let (mut indexes, mut env) = (Vec::new(), Vec::new());
    let mut cleaned = |url: &str, name: Option<&str>| -> Result<String> {
        let setting = format!("uv's index {}", name.unwrap_or("URL"));
        if !is_http(url) {
            return study.other_address(&setting, url);
        }
        let (user, login) = (study.user, name.and_then(named_login));
        let mut index = study.registry(&setting, url, |index| login.is_some() || user.has_netrc_for(index))?;
        index.login = index.login.or(login);
        indexes.push(index.clone());
        Ok(index.url.into())
    };

    let mut copy_of = |settings: &Table| -> Result<Table> {
        let mut copy = settings.clone();
        copy.retain(|key, _| is_listed(COPIED, key));
        if let Some(url) = settings.get("index-url").and_then(Value::as_str) {
            copy.insert("index-url".into(), cleaned(url, None)?.into());
        }
        if let Some(urls) = settings.get("extra-index-url").and_then(Value::as_array) {
            let urls: Vec<_> =
                urls.iter().filter_map(Value::as_str).map(|url| cleaned(url, None)).collect::<Result<_>>()?;
            copy.insert("extra-index-url".into(), urls.into());
        }
        Ok(copy)
    };
    let (mut copy, mut has_default) = (copy_of(&settings)?, settings.contains_key("index-url"));
    if let Some(for_pip) = settings.get("pip").and_then(Value::as_table) {
        copy.insert("pip".into(), copy_of(for_pip)?.into());
    }
    if let Some(tables) = settings.get("index").and_then(Value::as_array) {
        let mut tables: Vec<Table> = tables.iter().filter_map(Value::as_table).cloned().collect();
        for table in &mut tables {
            table.retain(|key, _| is_listed(COPIED_OF_INDEX, key));
            has_default |= table.get("default") == Some(&Value::Boolean(true));
            let [url, name] = ["url", "name"].map(|key| table.get(key).and_then(Value::as_str));
            table.insert("url".into(), cleaned(url.unwrap_or_default(), name)?.into());
        }
        copy.insert("index".into(), tables.into());
    }
    for (name, is_default) in
        [("UV_DEFAULT_INDEX", true), ("UV_INDEX_URL", true), ("UV_INDEX", false), ("UV_EXTRA_INDEX_URL", false)]
    {
        let Some(value) = variable(name) else { continue };
        let entry = |entry: &str| match entry.split_once('=').filter(|(name, _)| !name.contains('/')) {
            Some((name, url)) => Ok(format!("{name}={}", cleaned(url, Some(name))?)),
            None => cleaned(entry, None),
        };
        let entries: Vec<_> = value.split_whitespace().map(entry).collect::<Result<_>>()?;
        env.push((name.into(), entries.join(" ")));
        has_default |= is_default;
    }
    study.learned.env.extend(env);
    study.pass_variables(COPIED.split(' ').chain(PASSED.split(' ')).map(|key| format!("UV_{}", in_variable(key))));
    study.give_config_file(FILE, copy.to_string());
    Ok((indexes, has_default))
}

fn named_login(index: &str) -> Option<Secret> {
    let name = index.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let [user, password] = ["USERNAME", "PASSWORD"].map(|part| variable(&format!("UV_INDEX_{name}_{part}")));
    Some(Secret::from(basic(format!("{}:{}", user.unwrap_or_default(), password?).as_bytes())))
}
