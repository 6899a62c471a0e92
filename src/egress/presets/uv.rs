//! uv's settings: `uv.toml` and `UV_*`.

use anyhow::Result;
use toml::{Table, Value};

use super::Study;
use super::registry::{Registry, is_http};
use super::user::variable;
use crate::egress::credentials::basic;
use crate::egress::secrets::Secret;

/// Settings that hold no secret, and that change what an install takes or a lock file records.
const COPIED: [&str; 7] =
    ["exclude-newer", "index-strategy", "no-index", "no-binary", "no-build", "prerelease", "resolution"];

/// uv's indexes, and whether one of them replaces the default.
pub fn learn(study: &mut Study) -> Result<(Vec<Registry>, bool)> {
    let path = study.user.config_folder().join("uv/uv.toml");
    let mut settings = study.user.read_toml("/etc/uv/uv.toml".as_ref())?;
    settings.extend(study.user.read_toml(&path)?);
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

    let (mut copy, mut has_default) = (settings.clone(), settings.contains_key("index-url"));
    copy.retain(|key, _| COPIED.contains(&key));
    if let Some(url) = settings.get("index-url").and_then(Value::as_str) {
        copy.insert("index-url".into(), cleaned(url, None)?.into());
    }
    if let Some(urls) = settings.get("extra-index-url").and_then(Value::as_array) {
        let urls: Vec<_> =
            urls.iter().filter_map(Value::as_str).map(|url| cleaned(url, None)).collect::<Result<_>>()?;
        copy.insert("extra-index-url".into(), urls.into());
    }
    if let Some(tables) = settings.get("index").and_then(Value::as_array) {
        let mut tables: Vec<Table> = tables.iter().filter_map(Value::as_table).cloned().collect();
        for table in &mut tables {
            table.retain(|key, _| ["name", "url", "default", "explicit", "format"].contains(&key));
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
    env.extend(COPIED.iter().filter_map(|key| {
        let name = format!("UV_{}", key.to_uppercase().replace('-', "_"));
        variable(&name).map(|value| (name, value))
    }));
    study.learned.env.extend(env);
    study.give_file(path, copy.to_string());
    Ok((indexes, has_default))
}

fn named_login(index: &str) -> Option<Secret> {
    let name = index.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let [user, password] = ["USERNAME", "PASSWORD"].map(|part| variable(&format!("UV_INDEX_{name}_{part}")));
    Some(Secret::from(basic(format!("{}:{}", user.unwrap_or_default(), password?).as_bytes())))
}
