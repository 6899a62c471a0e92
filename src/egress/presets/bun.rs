//! bun's settings: `[install]` of `.bunfig.toml`, and `BUN_CONFIG_REGISTRY`.

use anyhow::Result;
use toml::{Table, Value};

use super::Study;
use super::npmrc::{Settings, admit, expanded, expanded_address};
use super::user::{is_listed, variable};
use crate::egress::credentials::basic;
use crate::egress::secrets::Secret;

const FILE: &str = ".bunfig.toml";

/// Settings that hold no secret, and that change what an install does or writes.
const COPIED: &str = "auto dev exact frozenLockfile globalStore hoist hoistPattern ignoreScripts linkWorkspacePackages \
    linker minimumReleaseAge minimumReleaseAgeExcludes optional peer production publicHoistPattern saveTextLockfile";
const COPIED_OF_TABLES: [(&str, &str); 2] = [("lockfile", "print save"), ("security", "scanner")];

/// Gives whether a registry replaces the default.
pub fn learn(study: &mut Study, logins: &Settings) -> Result<bool> {
    let user = study.user;
    let mut settings = user.read_toml(&user.path("XDG_CONFIG_HOME", "").join(FILE))?;
    if settings.is_empty() && variable("XDG_CONFIG_HOME").is_some() {
        settings = user.read_toml(&user.dirs.home.join(FILE))?;
    }
    let mut install = table(&settings, "install");
    if let Some(address) = variable("BUN_CONFIG_REGISTRY") {
        let token = variable("BUN_CONFIG_TOKEN").map(|token| ("token".into(), token.into()));
        let entry: Table = [("url".into(), address.into())].into_iter().chain(token).collect();
        install.insert("registry".into(), entry.into());
    }

    let mut copy = copied(install.clone(), COPIED);
    for (name, keys) in COPIED_OF_TABLES.into_iter().filter(|(name, _)| install.contains_key(*name)) {
        copy.insert(name.into(), copied(table(&install, name), keys).into());
    }
    if let Some(entry) = install.get("registry") {
        copy.extend(registry(study, "registry", entry, logins)?.map(|address| ("registry".into(), address.into())));
    }
    let mut scopes = Table::new();
    for (name, entry) in table(&install, "scopes") {
        scopes.extend(registry(study, &name, &entry, logins)?.map(|address| (name, address.into())));
    }
    copy.extend((!scopes.is_empty()).then(|| ("scopes".into(), scopes.into())));
    study.trust(install.get("cafile").and_then(Value::as_str));
    let has_default = copy.contains_key("registry");
    if !copy.is_empty() {
        study.give_file(user.dirs.home.join(FILE), Table::from_iter([("install".into(), copy.into())]).to_string());
    }
    Ok(has_default)
}

fn table(settings: &Table, key: &str) -> Table {
    settings.get(key).and_then(Value::as_table).cloned().unwrap_or_default()
}

fn copied(mut settings: Table, list: &str) -> Table {
    settings.retain(|key, _| is_listed(list, key));
    settings
}

/// `entry` is an address, or a table with `url` and a login. Any value may be `$NAME`.
fn registry(study: &mut Study, name: &str, entry: &Value, logins: &Settings) -> Result<Option<String>> {
    let braced = |value: &Value| {
        let text = value.as_str()?;
        let name = text.strip_prefix('$').filter(|name| !name.starts_with('{'));
        Some(name.map_or(text.into(), |name| format!("${{{name}}}")))
    };
    let Some(address) = braced(entry.get("url").unwrap_or(entry)) else { return Ok(None) };
    let field =
        |key| Some(expanded(&braced(entry.get(key)?)?)).filter(|value| !value.is_empty() && !value.contains("${"));
    let from_password = || Some(basic(format!("{}:{}", field("username")?, field("password")?).as_bytes()));
    let login = field("token").map(|token| format!("Bearer {token}")).or_else(from_password).map(Secret::from);
    admit(study, &format!("bun's {name}"), &expanded_address(&address), login, logins)
}
