//! yarn's settings: `~/.yarnrc` for yarn 1, `~/.yarnrc.yml` for later ones, and `YARN_*`.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::npmrc::{Settings, admit, expanded, expanded_address, login_place, names_registry};
use super::user::{in_variable, is_listed, snake_case, variable};
use super::yaml::{self, Map};
use super::{Study, yarn_default};
use crate::egress::secrets::Secret;

/// Settings that hold no secret, and that change what an install does or writes.
const COPIED: &str = "approvedGitRepositories checksumBehavior compressionLevel defaultSemverRangePrefix \
    enableGlobalCache enableHardenedMode enableImmutableInstalls enableScripts enableTelemetry nmHoistingLimits nmMode \
    nodeLinker npmMinimalAgeGate npmPreapprovedPackages pnpMode supportedArchitectures unsafeHttpWhitelist";
/// The same for yarn 1, in which `--flag` and `--command.flag` are settings too.
const COPIED_CLASSIC: &str = "disable-self-update-check exact frozen-lockfile ignore-engines ignore-optional \
    ignore-platform ignore-scripts pure-lockfile save-exact save-prefix";
const SERVER: &str = "npmRegistryServer";

/// Gives whether yarn 1 has a registry set.
pub fn learn(study: &mut Study, logins: &Settings) -> Result<bool> {
    let classic = learn_classic(study, logins);
    let path = study.user.dirs.home.join(".yarnrc.yml");
    let mut settings = yaml::read(study.user, &path)?;
    let in_environment = |key: &str| format!("YARN_{}", snake_case(key).to_uppercase());
    for key in [SERVER, "npmAuthToken", "npmAuthIdent", "httpsCaFilePath"] {
        settings.extend(variable(&in_environment(key)).map(|value| (key.into(), value.into())));
    }

    let mut copy = copy_entry(study, SERVER, &settings, &settings, logins)?;
    let has_classic = classic?;
    let mut server = field(&settings, SERVER);
    if study.is_wanted {
        let unset = [("registry", has_classic), (SERVER, server.is_some())].into_iter().filter(|(_, is_set)| !is_set);
        if let Some(default) = yarn_default::ask(study.user, &unset.map(|(key, _)| key).collect::<Vec<_>>()) {
            let login = login(&settings, &default, server.is_none().then_some(&settings));
            admit(study, "yarn's registry", &default, login, logins)?;
            server = server.or(Some(default));
        }
    }
    let mut scopes = Map::new();
    for (name, scope) in yaml::entries(&settings, "npmScopes") {
        let Some(scope) = scope.as_object() else { continue };
        let setting = format!("npmScopes.{name}");
        scopes.insert(name.clone(), copy_entry(study, &setting, scope, &settings, logins)?.into());
        // A scope may have a login of its own to the general registry.
        if let Some(server) = server.as_deref().filter(|_| !scope.contains_key(SERVER))
            && let Some(login) = own_login(scope)
        {
            admit(study, &setting, server, Some(login), logins)?;
        }
    }
    copy.extend((!scopes.is_empty()).then(|| ("npmScopes".into(), scopes.into())));
    study.trust(field(&settings, "httpsCaFilePath"));
    study.pass_variables(COPIED.split(' ').map(in_environment));
    study.give_file(path, yaml::text(copy));
    Ok(has_classic)
}

/// `entry` is the whole of `settings`, or one scope.
fn copy_entry(study: &mut Study, setting: &str, entry: &Map, settings: &Map, logins: &Settings) -> Result<Map> {
    let mut copy = yaml::copied(entry, COPIED);
    if let Some(address) = field(entry, SERVER) {
        let login = login(settings, &address, Some(entry));
        let shown = admit(study, &format!("yarn's {setting}"), &address, login, logins)?;
        copy.extend(shown.map(|address| (SERVER.into(), address.into())));
    }
    Ok(copy)
}

fn field(entry: &Map, key: &str) -> Option<String> {
    let text = entry.get(key).and_then(Value::as_str)?;
    Some(if key == SERVER { expanded_address(text) } else { expanded(text) }).filter(|text| !text.is_empty())
}

/// That of `npmRegistries` for `address`, or else that of the `entry` which names it.
fn login(settings: &Map, address: &str, entry: Option<&Map>) -> Option<Secret> {
    let place = login_place(address)?;
    let is_for_it = |key: &str| login_place(&if key.starts_with("//") { format!("https:{key}") } else { key.into() });
    let registries = yaml::entries(settings, "npmRegistries");
    let mut matching = registries.filter(|(key, _)| is_for_it(&expanded(key)).as_ref() == Some(&place));
    matching.find_map(|(_, registry)| own_login(registry.as_object()?)).or_else(|| own_login(entry?))
}

fn own_login(entry: &Map) -> Option<Secret> {
    let field = |key| field(entry, key).filter(|value| !value.contains("${"));
    let basic = |login: String| format!("Basic {}", if login.contains(':') { STANDARD.encode(login) } else { login });
    let bearer = field("npmAuthToken").map(|token| format!("Bearer {token}"));
    bearer.or_else(|| field("npmAuthIdent").map(basic)).map(Secret::from)
}

/// Yarn 1 takes its logins from `.npmrc`.
fn learn_classic(study: &mut Study, logins: &Settings) -> Result<bool> {
    let path = study.user.dirs.home.join(".yarnrc");
    let (mut text, mut has_default) = (String::new(), false);
    for words in study.user.read(&path)?.lines().filter(|line| !line.starts_with(' ')).filter_map(shlex::split) {
        let [key, value] = &words[..] else { continue };
        let key = key.trim_end_matches(':');
        let name = key.strip_prefix("--").and_then(|flag| flag.rsplit('.').next()).unwrap_or(key);
        if names_registry(name) {
            let shown = admit(study, &format!("yarn's {key}"), &expanded_address(value), None, logins)?;
            has_default |= key == "registry";
            text.extend(shown.map(|address| format!("{key:?} {address:?}\n")));
        } else if is_listed(COPIED_CLASSIC, name) {
            let value = value.parse::<bool>().map_or(format!("{value:?}"), |flag| flag.to_string());
            text += &format!("{key} {value}\n");
        } else if key == "cafile" {
            study.trust(Some(value));
        }
    }
    study.give_file(path, text);
    if let Some(address) = variable("YARN_REGISTRY") {
        let shown = admit(study, "YARN_REGISTRY", &address, None, logins)?;
        study.learned.env.extend(shown.map(|address| ("YARN_REGISTRY".into(), address)));
        has_default = true;
    }
    study.pass_variables(COPIED_CLASSIC.split(' ').map(|key| format!("YARN_{}", in_variable(key))));
    Ok(has_default)
}
