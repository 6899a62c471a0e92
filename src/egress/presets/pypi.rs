//! `@pypi`: the indexes of pip and uv, and the hosts that they serve files from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use toml::{Table, Value};
use url::Url;

use super::Study;
use super::registry::{Registry, is_http};
use super::user::{User, variable, variables};
use crate::egress::credentials::basic;
use crate::egress::secrets::Secret;

const MOST_FILE_HOSTS: usize = 4;

/// Settings that hold no secret, and that change what an install takes or a lock file records.
const COPIED_FOR_PIP: [&str; 7] =
    ["trusted-host", "no-index", "no-binary", "only-binary", "prefer-binary", "pre", "require-hashes"];
const COPIED_FOR_UV: [&str; 7] =
    ["exclude-newer", "index-strategy", "no-index", "no-binary", "no-build", "prerelease", "resolution"];

pub fn learn(study: &mut Study) -> Result<()> {
    let (mut indexes, has_pip_default) = learn_pip(study)?;
    let (uv_indexes, has_uv_default) = learn_uv(study)?;
    if !study.is_wanted {
        return Ok(());
    }
    indexes.extend(uv_indexes);
    let user = study.user;
    let (pip, uv) = (user.tool(&["pip3", "pip"]), user.tool(&["uv"]));
    if !has_pip_default && (pip.is_ok() || uv.is_err() && !has_uv_default) {
        let mut pip = pip?;
        pip.args(["download", "--help"]).env("COLUMNS", "1000");
        indexes.push(Registry::parse(&user.ask(pip, "--index-url <", &pip_files(user))?)?);
    }
    if let (false, Ok(mut uv)) = (has_uv_default, uv) {
        uv.args(["help", "--no-pager", "pip", "install"]);
        indexes.push(Registry::parse(&user.ask(uv, "--index-url <", &[])?)?);
    }
    let mut seen = BTreeSet::new();
    indexes.retain(|index| seen.insert((index.url.authority().to_owned(), index.folder())));
    indexes.into_iter().try_for_each(|index| allow(study, user.with_netrc(index)?))
}

fn allow(study: &mut Study, index: Registry) -> Result<()> {
    // Servers keep the files beside the list: `simple/` and `packages/`.
    let is_list = ["/simple/", "/+simple/"].iter().any(|end| index.folder().ends_with(end));
    study.allow_reading(&index.join(if is_list { ".." } else { "." })?)?;
    // A lock file leads straight to the files, so their host must be known before any page is read.
    // Every mirror has pip, and only pip's makers can change its page.
    for files in study.probe(&index.join("pip/")?, file_folders)? {
        let login = index.login.clone().filter(|_| files.url.origin() == index.url.origin());
        study.allow_reading(&Registry { login, ..files })?;
    }
    Ok(())
}

/// The top folder of each link in a project's page.
fn file_folders(page: &Url, html: &str) -> Vec<Url> {
    let links = html.split("href=").skip(1).filter_map(|rest| page.join(rest.split(['"', '\'']).nth(1)?).ok());
    let files = links.filter(|link| [".whl", ".tar.gz"].iter().any(|end| link.path().ends_with(end)));
    let is_elsewhere = |file: &Url| page.join("../..").is_ok_and(|own| !file.as_str().starts_with(own.as_str()));
    let top =
        |file: Url| file.join(&file.path()[1..].split_once('/').map_or("/".into(), |(top, _)| format!("/{top}/"))).ok();
    files.filter(is_elsewhere).filter_map(top).collect::<BTreeSet<_>>().into_iter().take(MOST_FILE_HOSTS).collect()
}

/// Later ones win.
fn pip_files(user: &User) -> Vec<PathBuf> {
    let system = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf"].map(PathBuf::from);
    let own = [user.dirs.home.join(".pip/pip.conf"), user.config_folder().join("pip/pip.conf")];
    system.into_iter().chain(own).chain(variable("PIP_CONFIG_FILE").map(PathBuf::from)).collect()
}

/// pip's indexes, and whether one of them replaces the default.
fn learn_pip(study: &mut Study) -> Result<(Vec<Registry>, bool)> {
    let user = study.user;
    let mut settings = BTreeMap::new();
    for path in pip_files(user) {
        settings.extend(parse_ini(&user.read(&path)?));
    }
    settings.extend(variables("PIP_").into_iter().map(|(name, value)| (key(&name), value)));
    let (mut indexes, mut text) = (Vec::new(), String::new());
    for name in ["index-url", "extra-index-url"] {
        let given = settings.get(name).into_iter().flat_map(|urls| urls.split_whitespace());
        let given: Vec<_> = given
            .filter(|url| is_http(url))
            .map(|url| study.registry(name, url, |index| user.has_netrc_for(index)))
            .collect::<Result<_>>()?;
        if !given.is_empty() {
            text +=
                &format!("{name} = {}\n", given.iter().map(|index| index.url.as_str()).collect::<Vec<_>>().join(" "));
        }
        indexes.extend(given);
    }
    for (name, value) in settings.iter().filter(|(name, _)| COPIED_FOR_PIP.contains(&name.as_str())) {
        text += &format!("{name} = {}\n", value.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    if !text.is_empty() {
        study.give_file(user.config_folder().join("pip/pip.conf"), format!("[global]\n{text}"));
    }
    study.learned.trusted.extend(settings.get("cert").filter(|_| study.is_wanted).map(PathBuf::from));
    Ok((indexes, settings.contains_key("index-url")))
}

fn key(name: &str) -> String {
    name.trim().to_lowercase().replace('_', "-")
}

/// The settings for `pip install`, with those of `[install]` last.
fn parse_ini(text: &str) -> Vec<(String, String)> {
    let (mut section, mut found) = ("", Vec::<(&str, String, String)>::new());
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with(['#', ';'])) {
        match found.last_mut() {
            Some((own, _, value)) if *own == section && line.starts_with([' ', '\t']) && !is_setting(line) => {
                *value += line
            }
            _ if line.trim().starts_with('[') => section = line.trim(),
            _ => {
                found.extend(line.split_once(['=', ':']).map(|(name, value)| (section, key(name), value.trim().into())))
            }
        }
    }
    let of = |wanted| found.iter().filter(move |(section, ..)| *section == wanted);
    of("[global]").chain(of("[install]")).map(|(_, name, value)| (name.clone(), value.clone())).collect()
}

/// Whether an indented line is a setting of its own, rather than one more value.
fn is_setting(line: &str) -> bool {
    line.split_once('=').is_some_and(|(name, _)| !name.contains('/'))
}

/// uv's indexes, and whether one of them replaces the default.
fn learn_uv(study: &mut Study) -> Result<(Vec<Registry>, bool)> {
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
    copy.retain(|key, _| COPIED_FOR_UV.contains(&key));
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
    env.extend(COPIED_FOR_UV.iter().filter_map(|key| {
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
