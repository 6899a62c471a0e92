//! pnpm's settings: `config.yaml`, `auth.ini` and `pnpm_config_*`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::Study;
use super::address::WITHHELD;
use super::npmrc::{self, Settings, admit, expanded, expanded_address, login_place};
use super::user::{User, snake_case, variable, variables};
use super::yaml::{self, Map};

/// Settings that hold no secret, and that change what an install does or writes.
const COPIED: &str = "allowBuilds blockExoticSubdeps dangerouslyAllowAllBuilds enableGlobalVirtualStore engineStrict \
    frozenLockfile ignorePnpmfile ignoreScripts minimumReleaseAge minimumReleaseAgeExclude \
    minimumReleaseAgeIgnoreMissingTime minimumReleaseAgeStrict optional peersSuffixMaxLength pmOnFail \
    preferFrozenLockfile registrySupportsTimeField resolutionMode runtimeOnFail saveExact savePrefix \
    sideEffectsCache storeIndexFormat strictDepBuilds strictPeerDependencies tag trustLockfile trustPolicy \
    trustPolicyExclude trustPolicyIgnoreAfter updateNotifier verifyDepsBeforeRun verifyStoreIntegrity \
    virtualStoreDirMaxLength virtualStoreType";
const COPIED_OF_REGISTRY: &str = "ecosystem packages prefix scopes supportsTimeField";

#[derive(Default)]
pub struct Pnpm {
    config: Map,
    auth: Settings,
    /// By the rest of the name.
    variables: Settings,
}

impl Pnpm {
    pub fn read(user: &User) -> Result<Self> {
        let in_one_case = |name: String| if name.starts_with("//") { name } else { name.to_lowercase() };
        let variables = variables("pnpm_config_").into_iter().map(|(name, value)| (in_one_case(name), value));
        let mut pnpm = Self { variables: variables.collect(), ..Self::default() };
        let folder = pnpm.path(user, "home").unwrap_or_else(|| user.config_folder().join("pnpm"));
        pnpm.config = yaml::read(user, &folder.join("config.yaml"))?;
        for file in pnpm.path(user, "npmrcAuthFile").into_iter().chain([folder.join("auth.ini")]) {
            pnpm.auth.extend(npmrc::parse(&user.read(&file)?));
        }
        Ok(pnpm)
    }

    /// In the form of `.npmrc`. The proxy has one login for a registry, so that of a scope serves where there is no other.
    pub fn logins(&self) -> Settings {
        let unscoped = |(key, login): (&String, &String)| {
            let (place, rest) = key.split_once(":@")?;
            Some((format!("{place}:{}", rest.split_once(':')?.1), login.clone()))
        };
        let mut logins: Settings = self.auth.iter().filter_map(unscoped).chain(self.auth.clone()).collect();
        for (address, _, token) in self.tokens().into_iter().rev() {
            logins.extend(login_place(&address).map(|place| (format!("{place}:_authToken"), token)));
        }
        logins.extend(self.variables.clone());
        logins.retain(|key, _| key.starts_with("//"));
        logins
    }

    /// Gives whether a registry replaces the default.
    pub fn learn(&self, study: &mut Study, npmrc: &Settings, logins: &Settings) -> Result<bool> {
        let mut auth = self.auth.clone();
        // A token of `_auth` routes its scope where nothing else does.
        for (address, scope, _) in self.tokens() {
            let key = if scope == "@" { "registry".into() } else { format!("{scope}:registry") };
            if !npmrc.contains_key(&key) {
                auth.entry(key).or_insert(address);
            }
        }
        let lines = npmrc::registry_lines(study, &auth, logins)?;
        study.give_config_file("pnpm/auth.ini", lines);
        study.trust(auth.get("cafile"));

        let mut copy = yaml::copied(&self.config, COPIED);
        copy.insert("storeDir".into(), self.store(study.user).into());
        let mut admit = |setting: &str, address: &str| {
            admit(study, &format!("pnpm's {setting}"), &expanded_address(address), None, logins)
        };
        if let Some(address) = self.config.get("registry").and_then(Value::as_str) {
            copy.extend(admit("registry", address)?.map(|address| ("registry".into(), address.into())));
        }
        for setting in ["registries", "namedRegistries"].into_iter().filter(|key| self.config.contains_key(*key)) {
            copy.insert(setting.into(), self.registries(setting, &mut admit)?.into());
        }
        let from_variable = self.variables.get("registry").map(|address| admit("registry", address));
        let from_variable = from_variable.transpose()?.flatten();
        let is_default = |(key, entry): (&String, &Value)| {
            key == "default" || entry["scopes"].as_array().is_some_and(|scopes| scopes.contains(&"@".into()))
        };
        let has_default = from_variable.is_some()
            || auth.contains_key("registry")
            || copy.contains_key("registry")
            || yaml::entries(&copy, "registries").any(is_default);

        let passed = COPIED.split(' ').map(snake_case).filter_map(|name| self.variables.get_key_value(&name));
        let passed = passed.filter(|(_, value)| !npmrc::holds_login(value));
        study.learned.env.extend(passed.map(|(name, value)| (format!("pnpm_config_{name}"), value.clone())));
        study.learned.env.extend(from_variable.map(|address| ("pnpm_config_registry".into(), address)));
        study.give_config_file("pnpm/config.yaml", yaml::text(copy));
        Ok(has_default)
    }

    /// An entry is `name: address` or `address: {options}`.
    fn registries(&self, setting: &str, mut admit: impl FnMut(&str, &str) -> Result<Option<String>>) -> Result<Map> {
        let mut copy = Map::new();
        for (key, entry) in yaml::entries(&self.config, setting) {
            if let Some(address) = entry.as_str().filter(|_| !key.contains('/')) {
                copy.extend(admit(setting, address)?.map(|address| (key.clone(), address.into())));
            } else if let Some(options) = entry.as_object()
                && let Some(address) = admit(setting, key)?
            {
                let unique = if address == WITHHELD { format!("{address}{}/", copy.len()) } else { address };
                copy.insert(unique, yaml::copied(options, COPIED_OF_REGISTRY).into());
            }
        }
        Ok(copy)
    }

    /// Each address, scope and token of `_auth`. Earlier ones win.
    fn tokens(&self) -> Vec<(String, String, String)> {
        let from_variable = self.variables.get("_auth").and_then(|json| serde_json::from_str::<Map>(json).ok());
        let mut tokens = Vec::new();
        for (address, scopes) in from_variable.iter().flatten().chain(yaml::entries(&self.config, "_auth")) {
            for (scope, login) in scopes.as_object().into_iter().flatten().filter(|(key, _)| key.starts_with('@')) {
                let token = login["authToken"].as_str();
                tokens.extend(token.map(|token| (expanded_address(address), scope.clone(), expanded(token))));
            }
        }
        tokens
    }

    /// Left to itself, pnpm finds that it cannot link from the store to the checkout, and takes a store that the host's
    /// pnpm then rejects. The guest has each of these variables just where it has the cache beneath it.
    fn store(&self, user: &User) -> String {
        let home = user.dirs.home.display();
        let is_writable = |path: &PathBuf| path.starts_with(&user.dirs.home) || path.starts_with(&user.checkout.root);
        match (self.path(user, "storeDir").filter(is_writable), self.setting("storeDir")) {
            (Some(path), _) => path.display().to_string(),
            (_, Some(path)) if Path::new(&path).is_relative() => path,
            _ if variable("PNPM_HOME").is_some() => format!("${{PNPM_HOME:-{home}/.local/share/pnpm}}/store"),
            _ => format!("${{XDG_DATA_HOME:-{home}/.local/share}}/pnpm/store"),
        }
    }

    fn setting(&self, key: &str) -> Option<String> {
        self.variables.get(&snake_case(key)).cloned().or_else(|| self.config.get(key)?.as_str().map(expanded))
    }

    fn path(&self, user: &User, key: &str) -> Option<PathBuf> {
        let path = self.setting(key)?;
        let path = path.strip_prefix("~/").map_or(PathBuf::from(&path), |rest| user.dirs.home.join(rest));
        path.is_absolute().then_some(path)
    }
}
