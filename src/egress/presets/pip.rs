//! pip's settings: `pip.conf` and `PIP_*`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::Study;
use super::registry::{Registry, is_http};
use super::user::{User, is_listed, variable, variables};

/// Settings that hold no secret, and that change what an install takes.
const COPIED: &str = "all-releases check-build-dependencies ignore-requires-python no-binary no-build-isolation no-deps \
    no-index no-require-hashes only-binary only-final pre prefer-binary require-hashes trusted-host upgrade-strategy \
    uploaded-prior-to";

/// Later ones win.
pub fn files(user: &User) -> Vec<PathBuf> {
    let system = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf"].map(PathBuf::from);
    let own = [user.dirs.home.join(".pip/pip.conf"), user.config_folder().join("pip/pip.conf")];
    system.into_iter().chain(own).chain(variable("PIP_CONFIG_FILE").map(PathBuf::from)).collect()
}

/// pip's indexes, and whether one of them replaces the default.
pub fn learn(study: &mut Study) -> Result<(Vec<Registry>, bool)> {
    let user = study.user;
    let mut written = Vec::new();
    for path in files(user) {
        written.extend(parse_ini(&user.read(&path)?));
    }
    written.extend(variables("PIP_").into_iter().map(|(name, value)| (key(&name), value)));
    let settings: BTreeMap<_, _> = written.iter().cloned().collect();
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
    let mut copied: Vec<_> = settings.iter().filter(|(name, _)| is_listed(COPIED, name)).collect();
    // `only-final = :all:` undoes an earlier `all-releases`, but not a later one.
    copied.sort_by_key(|(name, _)| written.iter().rposition(|(other, _)| other == *name));
    for (name, value) in copied {
        text += &format!("{name} = {}\n", value.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    if !text.is_empty() {
        study.give_config_file("pip/pip.conf", format!("[global]\n{text}"));
    }
    study.trust(settings.get("cert"));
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
