//! A repository as the user names it: `PATH` or `URL`, with an optional `#REF`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use url::Url;

use crate::checkout::Git;
use crate::error::hinted;
use crate::policy::Anchors;
use crate::text::GuestText;

/// `Display` leaves any login out.
#[derive(Clone)]
pub struct Source {
    /// For git: a URL as it was written, or an absolute path.
    address: String,
    /// The URL without its login, or the path as it was written.
    shown: String,
    is_local: bool,
    pub reference: Option<String>,
}

impl Source {
    pub fn parse(text: &str, anchors: Anchors<'_>) -> Result<Self> {
        ensure!(!text.contains(char::is_control), "a repository's name cannot hold a tab or control character");
        let path_of = |text: &str| match text.strip_prefix("~/") {
            Some(rest) => anchors.home.join(rest),
            None => anchors.folder.join(text),
        };
        let (place, reference) = match text.rsplit_once('#').filter(|_| !path_of(text).exists()) {
            Some((place, reference)) => (place, Some(reference.to_owned())),
            None => (text, None),
        };
        ensure!(!place.is_empty(), "the repository's name is empty");
        if let Some(name) = &reference {
            let is_plain = !name.is_empty() && !name.starts_with(['-', '+']) && !name.contains([':', '*', ' ']);
            ensure!(is_plain, "`{}` is not a branch, tag or commit", GuestText::new(name));
        }
        // git's own rule: a colon before any slash means a host.
        let names_host = place.split_once(':').is_some_and(|(before, _)| !before.contains('/'));
        let path = match Url::parse(place) {
            Ok(url) if url.scheme() == "file" => url.to_file_path().ok().context("a file URL cannot name a host")?,
            _ if names_host && !path_of(place).exists() => {
                ensure!(!place.starts_with('-'), "a repository's URL cannot start with `-`");
                let (address, shown) = (with_lowercase_scheme(place), without_login(place));
                return Ok(Self { address, shown, is_local: false, reference });
            }
            _ => path_of(place),
        };
        let path = path.canonicalize().unwrap_or(path);
        let top = path.parent().filter(|_| path.ends_with(".git")).unwrap_or(&path);
        let address = top.to_str().context("the repository's path is not UTF-8")?.into();
        Ok(Self { address, shown: place.into(), is_local: true, reference })
    }

    pub(super) fn address(&self) -> &str {
        &self.address
    }

    pub fn local_path(&self) -> Option<&Path> {
        self.is_local.then(|| Path::new(&self.address))
    }

    /// Means the same to another process, in any folder. It may hold a login.
    pub fn argument(&self) -> String {
        self.with_reference(&self.address)
    }

    /// The same for all the ways to spell one repository and ref.
    pub fn key(&self) -> String {
        self.with_reference(&if self.is_local { self.address.clone() } else { plain_url(&self.shown) })
    }

    /// Like [`Source::key`], but the same on every machine that has the same list.
    pub fn portable_key(&self) -> String {
        let written: PathBuf = Path::new(self.shown.trim_start_matches("./")).components().collect();
        if self.is_local { self.with_reference(&written.to_string_lossy()) } else { self.key() }
    }

    /// A safe name for the clone's folder, which some tools take for the project's name.
    pub fn name(&self) -> String {
        let whole = if self.is_local { &self.address } else { &self.shown };
        let last = whole.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || "._-".contains(*c);
        let name: String = last.trim_end_matches(".git").chars().filter(is_plain).take(100).collect();
        Some(name.trim_start_matches(['.', '-'])).filter(|name| !name.is_empty()).unwrap_or("repository").into()
    }

    /// Lists the commits at which the source now has the ref to start from, and `branch`.
    pub fn list_tips(&self, branch: Option<&str>) -> Result<Command> {
        let start = self.reference.as_deref().unwrap_or("HEAD");
        let mut command = Git::anywhere().command(["ls-remote", "--", &self.address, start])?;
        command.arg(format!("{start}^{{}}")).args(branch.map(|name| format!("refs/heads/{name}")));
        Ok(command)
    }

    pub(super) fn check_present(&self) -> Result<()> {
        let hint = "name a folder, or a whole URL such as https://HOST/OWNER/NAME";
        let is_missing = self.local_path().is_some_and(|path| !path.exists());
        ensure!(!is_missing, hinted(format!("there is no repository at {}", GuestText::new(&self.address)), hint));
        Ok(())
    }

    /// git repeats a token that is given as the user's name.
    pub(super) fn without_secrets(&self, error: anyhow::Error) -> anyhow::Error {
        let mut failure = crate::error::Failure::from(&error);
        for part in login(&self.address).into_iter().flat_map(|login| [login, login.split(':').next().unwrap_or("")]) {
            failure.message = failure.message.replace(&format!("//{part}@"), "//");
        }
        failure.into()
    }

    fn with_reference(&self, place: &str) -> String {
        self.reference.as_ref().map_or_else(|| place.into(), |reference| format!("{place}#{reference}"))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.with_reference(&self.shown))
    }
}

/// What stands before the host of a URL, unless that is only the account to use with ssh.
fn login(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once("://")?;
    let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
    (!scheme.eq_ignore_ascii_case("ssh") || login.contains(':')).then_some(login)
}

fn without_login(url: &str) -> String {
    login(url).map_or_else(|| url.into(), |login| url.replacen(&format!("{login}@"), "", 1))
}

/// git would look for a helper program named after any other spelling.
fn with_lowercase_scheme(url: &str) -> String {
    url.split_once("://").map_or_else(|| url.into(), |(scheme, rest)| format!("{}://{rest}", scheme.to_lowercase()))
}

/// `host[:port]/path`, whichever the transport.
fn plain_url(url: &str) -> String {
    let whole = if url.contains("://") { url.into() } else { format!("ssh://{}", url.replacen(':', "/", 1)) };
    let Ok(parsed) = Url::parse(&whole) else { return url.into() };
    let port = parsed.port().filter(|port| *port != 22).map(|port| format!(":{port}")).unwrap_or_default();
    let path = parsed.path().trim_matches('/');
    format!("{}{port}/{}", parsed.host_str().unwrap_or_default().to_lowercase(), path.trim_end_matches(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Source> {
        Source::parse(text, Anchors { folder: Path::new("/nowhere"), home: Path::new("/nobody") })
    }

    #[test]
    fn every_spelling_of_a_repository_has_one_key_and_shows_no_login() {
        let spellings = [
            "https://forge.test/a/b#v1",
            "HTTPS://me:secret@Forge.test/a/b.git/#v1",
            "https://secret@forge.test:443/a/b#v1",
            "git@forge.test:a/b.git#v1",
            "ssh://git@forge.test:22/a/b#v1",
        ];
        for source in spellings.map(|text| parse(text).unwrap()) {
            assert_eq!((source.key().as_str(), source.name().as_str()), ("forge.test/a/b#v1", "b"));
            assert!(!source.to_string().contains("secret"), "{source}");
        }
        for text in ["~/x", "/nobody/x/.git", "file:///nobody/x"] {
            assert_eq!(parse(text).unwrap().key(), "/nobody/x");
        }
    }

    #[test]
    fn nothing_can_become_an_option_or_a_refspec() {
        for text in ["", "#main", "a#", "a#--upload-pack=x", "a#+x:y", "-oProxyCommand=x:y", "a\tb"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert_eq!(parse("--bare").unwrap().argument(), "/nowhere/--bare");
    }
}
