//! `@go`: the module proxies and the checksum database of `go env`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};

use super::Study;
use super::user::variable;
use crate::checkout::output;
use crate::state;
use crate::tree::Stamp;

const COPIED: [&str; 6] = ["GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"];

pub fn learn(study: &mut Study) -> Result<()> {
    let user = study.user;
    let file = user.read(&variable("GOENV").map_or(user.config_folder().join("go/env"), Into::into))?;
    let in_file =
        |name: &str| file.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.trim().into()));
    let given = COPIED.into_iter().filter_map(|name| Some((name, variable(name).or_else(|| in_file(name))?)));
    let mut settings: BTreeMap<&str, String> = given.filter(|(_, value)| !value.is_empty()).collect();
    if study.is_wanted && !(settings.contains_key("GOPROXY") && settings.contains_key("GOSUMDB")) {
        for (name, default) in ["GOPROXY", "GOSUMDB"].into_iter().zip(defaults(study)?) {
            settings.entry(name).or_insert(default);
        }
    }

    let mut places = Vec::new();
    if let Some(list) = settings.get_mut("GOPROXY") {
        let cleaned = list.split_inclusive([',', '|']).map(|entry| {
            let (address, separator) = entry.split_at(entry.trim_end_matches([',', '|']).len());
            if matches!(address.trim(), "" | "direct" | "off") || address.starts_with("file:") {
                return Ok(entry.into());
            }
            let proxy = study.registry("GOPROXY", &with_scheme(address), |proxy| user.has_netrc_for(proxy))?;
            places.push(proxy.clone());
            Ok(format!("{}{separator}", proxy.url.as_str().trim_end_matches('/')))
        });
        *list = cleaned.collect::<Result<String>>()?;
    }
    // `name[+key] [url]`
    if let Some(database) = settings.get_mut("GOSUMDB").filter(|database| *database != "off") {
        let (key, url) = database.split_once(' ').unzip();
        let address = url.unwrap_or_else(|| database.split('+').next().unwrap_or_default());
        let place = study.registry("GOSUMDB", &with_scheme(address), |place| user.has_netrc_for(place))?;
        if let Some(key) = key {
            *database = format!("{key} {}", place.url);
        }
        places.push(place);
    }
    study.learned.env.extend(settings.into_iter().map(|(name, value)| (name.into(), value)));
    if study.is_wanted {
        places.into_iter().try_for_each(|place| study.allow_reading(&user.with_netrc(place)?))?;
    }
    Ok(())
}

fn with_scheme(address: &str) -> String {
    if address.contains("://") { address.into() } else { format!("https://{}", address.trim()) }
}

/// What the toolchain was built with. The user's own settings are kept out, and so out of the cache.
fn defaults(study: &Study) -> Result<Vec<String>> {
    let mut go = study.user.tool(&["go"])?;
    go.args(["env", "GOPROXY", "GOSUMDB"]).env_remove("GOPROXY").env_remove("GOSUMDB");
    go.env("GOENV", "off").env("GOTOOLCHAIN", "local");
    let key = Stamp::of(Path::new(go.get_program()));
    state::cached(&study.user.dirs.cache.join("presets/go"), &key, || {
        Ok(String::from_utf8(output(&mut go)?).context("`go env` printed no text")?.lines().map(Into::into).collect())
    })
}
