//! `@pypi`: the indexes of pip and uv, and the hosts that they serve files from.

use std::collections::BTreeSet;

use anyhow::Result;
use url::Url;

use super::registry::Registry;
use super::{Study, pip, uv};

const MOST_FILE_HOSTS: usize = 4;

pub fn learn(study: &mut Study) -> Result<()> {
    let (mut indexes, has_pip_default) = pip::learn(study)?;
    let (uv_indexes, has_uv_default) = uv::learn(study)?;
    if !study.is_wanted {
        return Ok(());
    }
    indexes.extend(uv_indexes);
    let user = study.user;
    let (pip, uv) = (user.tool(&["pip3", "pip"]), user.tool(&["uv"]));
    if !has_pip_default && (pip.is_ok() || uv.is_err() && !has_uv_default) {
        let mut pip = pip?;
        pip.args(["download", "--help"]).env("COLUMNS", "1000");
        indexes.push(Registry::parse(&user.ask(pip, "--index-url <", &pip::files(user))?)?);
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
