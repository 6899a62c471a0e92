//! `@npm`: the registries of npm, pnpm, yarn and bun. All but yarn 2 and later read `~/.npmrc` besides their own files.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::npmrc::{self, Settings, holds_login, names_registry};
use super::pnpm::Pnpm;
use super::user::{User, is_listed, variables};
use super::{Study, bun, yarn};
use crate::egress::tls::RUN_CA;

/// Settings that hold no secret, and that change what an install does or writes.
const COPIED: &str = "allow-directory allow-file allow-git allow-remote allow-scripts-pin allow-unused-patches audit \
    audit-level before bin-links cpu dangerously-allow-all-scripts engine-strict format-package-lock fund \
    ignore-extension ignore-patch-failures ignore-scripts install-links install-strategy legacy-peer-deps libc \
    lockfile-version min-release-age minimum-release-age nodedir omit-lockfile-registry-resolved os package-lock \
    prefer-dedupe replace-registry-host save save-exact save-prefix strict-allow-scripts strict-peer-deps tag \
    update-notifier";
const COPIED_LISTS: &str = "allow-scripts include min-release-age-exclude minimum-release-age-exclude omit";

pub fn learn(study: &mut Study) -> Result<()> {
    let user = study.user;
    let from_variables = variables("npm_config_").into_iter().map(|(name, value)| {
        (if name.starts_with("//") { name } else { name.to_lowercase().replace('_', "-") }, value)
    });
    let from_variables: Settings = from_variables.collect();
    let own = user.dirs.home.join(".npmrc");
    let file = user.read(&from_variables.get("userconfig").map_or(own.clone(), PathBuf::from));
    let mut settings = npmrc::parse(&study.excused(file)?);
    settings.extend(from_variables);

    let pnpm = study.excused(Pnpm::read(user))?;
    let mut logins = pnpm.logins();
    logins.extend(settings.clone());
    let outcomes = [pnpm.learn(study, &settings, &logins), yarn::learn(study, &logins), bun::learn(study, &logins)];
    let [for_pnpm, for_yarn, for_bun] = outcomes.map(|outcome| study.excused(outcome));
    let (for_pnpm, for_yarn_or_bun) = (for_pnpm?, for_yarn? | for_bun?);

    if study.is_wanted && !settings.contains_key("registry") {
        match default_registry(user, for_pnpm || for_yarn_or_bun)? {
            // In `.npmrc` it would outrank their own.
            Some(default) if for_yarn_or_bun => drop(npmrc::admit(study, "registry", &default, None, &logins)?),
            default => settings.extend(default.map(|default| ("registry".into(), default))),
        }
    }

    let mut text = String::new();
    for (key, value) in &settings {
        if names_registry(key) {
            text.extend(npmrc::admit(study, key, value, None, &logins)?.map(|address| format!("{key}={address}\n")));
        } else if is_listed(COPIED, key) && !value.contains('\n') {
            writeln!(text, "{key}={value}")?;
        } else if is_listed(COPIED_LISTS, key) {
            let items = value.lines().filter(|item| !item.is_empty() && !holds_login(item));
            let brackets = if value.contains('\n') { "[]" } else { "" };
            text.extend(items.map(|item| format!("{key}{brackets}={item}\n")));
        }
    }
    if study.is_offline {
        writeln!(text, "cafile={RUN_CA}")?;
    }
    study.trust(settings.get("cafile"));
    study.give_file(own, text);
    Ok(())
}

/// Where another tool has a registry set, npm need not be installed.
fn default_registry(user: &User, is_optional: bool) -> Result<Option<String>> {
    let mut tool = match user.tool(if is_optional { &["npm"] } else { &["npm", "pnpm"] }) {
        Err(_) if is_optional => return Ok(None),
        found => found?,
    };
    let prefix = PathBuf::from(tool.get_program()).ancestors().nth(2).map(PathBuf::from).unwrap_or_default();
    tool.args(["config", "get", "registry"]).env("npm_config_update_notifier", "false");
    user.ask(tool, "", &[prefix.join("etc/npmrc"), "/etc/npmrc".into()]).map(Some)
}
