//! `@maven`: the mirrors and repositories of `~/.m2/settings.xml`.

use anyhow::Result;

use super::Study;
use super::address::{WITHHELD, has_variable_part};
use super::registry::{Registry, is_http};
use super::user::{expand, variable};
use crate::egress::credentials::basic;
use crate::egress::secrets::Secret;

const ENTITIES: [(&str, &str); 5] = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];

pub fn learn(study: &mut Study) -> Result<()> {
    let path = study.user.dirs.home.join(".m2/settings.xml");
    let settings = without_comments(&study.user.read(&path)?);
    let active: Vec<_> = elements(&settings, "activeProfile").map(str::trim).collect();
    let is_active = |profile: &&str| {
        let own = profile.split("<repositories").next().unwrap_or_default();
        text(profile, "activeByDefault").as_deref() == Some("true")
            || active.contains(&&*text(own, "id").unwrap_or_default())
    };
    let profiles: String = elements(&settings, "profile").filter(is_active).collect();

    let mut copy_all = |within: &str, name: &str| -> Result<String> {
        elements(within, name).map(|entry| copy(study, &settings, name, entry)).collect()
    };
    let mirrors = copy_all(&settings, "mirror")?;
    let (libraries, plugins) = (copy_all(&profiles, "repository")?, copy_all(&profiles, "pluginRepository")?);
    if [&mirrors, &libraries, &plugins].iter().any(|entries| !entries.is_empty()) {
        let profile =
            format!("<repositories>\n{libraries}</repositories><pluginRepositories>\n{plugins}</pluginRepositories>");
        let whole = format!(
            "<settings><mirrors>\n{mirrors}</mirrors>\n<profiles><profile><id>host</id>{profile}</profile></profiles>\n\
             <activeProfiles><activeProfile>host</activeProfile></activeProfiles></settings>\n"
        );
        study.give_file(path, whole);
    }

    let replaces_default = |of: &str| {
        let names: Vec<_> = of.split(',').map(str::trim).collect();
        names.iter().any(|name| matches!(*name, "*" | "central" | "external:*")) && !names.contains(&"!central")
    };
    if study.is_wanted && !elements(&settings, "mirrorOf").any(replaces_default) {
        study.allow_reading(&default_repository(study)?)?;
    }
    Ok(())
}

/// One mirror or repository, with nothing but what finds artifacts in it.
fn copy(study: &mut Study, settings: &str, name: &str, entry: &str) -> Result<String> {
    let Some(url) = text(entry, "url").filter(|url| is_http(url)) else { return Ok(String::new()) };
    let is_withheld = elements(entry, "url").any(|written| has_variable_part(written, &url));
    let setting = format!("the {name} {}", text(entry, "id").unwrap_or_default());
    let server = elements(settings, "server").find(|server| text(server, "id") == text(entry, "id"));
    let mut repository = study.registry(&setting, if is_withheld { WITHHELD } else { &url }, |_| server.is_some())?;
    if study.is_wanted && text(entry, "blocked").as_deref() != Some("true") {
        repository.login = server.and_then(login).or(repository.login);
        study.allow_reading(&repository)?;
    }
    let kept = ["id", "mirrorOf", "blocked", "layout", "releases", "snapshots"].into_iter();
    let kept: String =
        kept.filter_map(|key| Some(format!("<{key}>{}</{key}>", elements(entry, key).next()?))).collect();
    Ok(format!("<{name}>{kept}<url>{}</url></{name}>\n", repository.url.as_str().replace('&', "&amp;")))
}

/// A password in braces is encrypted with Maven's master password, and is left alone.
fn login(server: &str) -> Option<Secret> {
    let password = text(server, "password").filter(|password| !password.contains('{') || !password.ends_with('}'))?;
    Some(Secret::from(basic(format!("{}:{password}", text(server, "username")?).as_bytes())))
}

/// Offline, Maven names the repository that it would have asked.
fn default_repository(study: &Study) -> Result<Registry> {
    let mut maven = study.user.tool(&["mvn"])?;
    let empty = study.user.dirs.cache.join("presets/maven-home");
    maven.args(["--batch-mode", "--offline", "x:x:1:x"]).arg(format!("-Dmaven.repo.local={}", empty.display()));
    let settings = [study.user.dirs.home.join(".m2/settings.xml")];
    Registry::parse(&study.user.ask(maven, "Cannot access central", &settings)?)
}

fn without_comments(xml: &str) -> String {
    let mut pieces = xml.split("<!--");
    let first = pieces.next().unwrap_or_default();
    [first].into_iter().chain(pieces.filter_map(|piece| Some(piece.split_once("-->")?.1))).collect()
}

/// What is inside each `<name>`. The elements of this file take no attributes, and none holds its like.
fn elements<'a>(xml: &'a str, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    xml.split(&open).skip(1).filter_map(|rest| Some(rest.split_once(&close)?.0)).collect::<Vec<_>>().into_iter()
}

fn text(xml: &str, name: &str) -> Option<String> {
    let raw = elements(xml, name).next()?.trim();
    let plain = match raw.strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>")) {
        Some(verbatim) => verbatim.into(),
        None => ENTITIES.iter().fold(raw.to_owned(), |text, (entity, meaning)| text.replace(entity, meaning)),
    };
    Some(expand(&plain, |name| variable(name.strip_prefix("env.")?)))
}
