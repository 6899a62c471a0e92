//! The user's variables, settings files and tools.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::registry::Registry;
use crate::checkout::{Checkout, host_program};
use crate::egress::credentials::basic;
use crate::egress::secrets::Secret;
use crate::error::hinted;
use crate::state::{self, Dirs};
use crate::tree::Stamp;

pub struct User<'a> {
    pub dirs: &'a Dirs,
    pub checkout: &'a Checkout,
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variables whose names start with `prefix` in either case, by the rest of the name.
pub fn variables(prefix: &str) -> Vec<(String, String)> {
    let pairs = env::vars_os().filter_map(|(name, value)| {
        let (start, rest) = name.to_str()?.split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix).then(|| Some((rest.to_owned(), value.into_string().ok()?)))?
    });
    let mut pairs: Vec<_> = pairs.filter(|(_, value)| !value.is_empty()).collect();
    pairs.sort();
    pairs
}

/// Whether `key` is one of the words of `list`.
pub fn is_listed(list: &str, key: &str) -> bool {
    list.split(' ').any(|listed| listed == key)
}

/// `NAME_OF_KEY` for `name-of.key`.
pub fn in_variable(key: &str) -> String {
    key.replace(['-', '.'], "_").to_uppercase()
}

/// `name_of_key` for `nameOfKey`.
pub fn snake_case(key: &str) -> String {
    key.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase())).collect()
}

/// Replaces each `${NAME}` for which `value_of` has a value.
pub fn expand(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = text.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |done, piece| {
        match piece.split_once('}').and_then(|(name, rest)| Some((value_of(name)?, rest))) {
            Some((value, rest)) => done + &value + rest,
            None => done + "${" + piece,
        }
    })
}

/// The first web address after `marker`, without a login.
pub fn url_after(text: &str, marker: &str) -> Option<String> {
    let rest = text.split_once(marker)?.1;
    let start = ["https://", "http://"].iter().filter_map(|scheme| rest.find(scheme)).min()?;
    let url = rest[start..].split(|c: char| c.is_whitespace() || "`>)\"".contains(c)).next()?;
    Some(Registry::parse(url).ok()?.url.into())
}

impl User<'_> {
    /// The path in the variable `name`, or else `otherwise` in the home folder.
    pub fn path(&self, name: &str, otherwise: &str) -> PathBuf {
        variable(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
            .unwrap_or_else(|| self.dirs.home.join(otherwise))
    }

    pub fn config_folder(&self) -> PathBuf {
        self.path("XDG_CONFIG_HOME", ".config")
    }

    /// A file that is missing, or that lies in the checkout, reads as empty.
    pub fn read(&self, path: &Path) -> Result<String> {
        let text = match fs::read_to_string(path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(String::new());
            }
            other => other.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let is_the_checkouts = path.canonicalize()?.starts_with(&self.checkout.root);
        Ok(if is_the_checkouts { String::new() } else { text.trim_start_matches('\u{feff}').into() })
    }

    /// An error says where the fault is, but shows none of the file, which may hold tokens.
    pub fn read_toml(&self, path: &Path) -> Result<toml::Table> {
        let text = self.read(path)?;
        text.parse().map_err(|error: toml::de::Error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = before.split(|byte| *byte == b'\n').count();
            hinted(format!("{}:{line} is not TOML", path.display()), "correct that line, or leave the preset out")
                .into()
        })
    }

    /// Gives a registry that has no login the one for its host in `~/.netrc`.
    pub fn with_netrc(&self, mut registry: Registry) -> Result<Registry> {
        let text = self.read(&self.path("NETRC", ".netrc"))?;
        let words: Vec<&str> = text.split_whitespace().map(|word| word.trim_matches('"')).collect();
        let is_for_host = |entry: &&[&str]| entry.first().copied() == registry.url.host_str();
        let entry = words.split(|word| matches!(*word, "machine" | "default")).find(is_for_host).unwrap_or_default();
        let field = |name| entry.array_windows().find_map(|&[key, value]| (key == name).then_some(value));
        if let (None, Some(password)) = (&registry.login, field("password")) {
            let login = format!("{}:{password}", field("login").unwrap_or_default());
            registry.login = Some(Secret::from(basic(login.as_bytes())));
        }
        Ok(registry)
    }

    pub fn has_netrc_for(&self, registry: &Registry) -> bool {
        self.with_netrc(registry.clone()).is_ok_and(|registry| registry.login.is_some())
    }

    /// The first of these programs that the user has, outside the checkout.
    pub fn tool(&self, names: &[&str]) -> Result<Command> {
        let found = names.iter().find_map(|name| host_program(name, Some(&self.checkout.root)).ok());
        found.with_context(|| {
            let message = format!("no registry is set, and there is no `{}` on PATH to ask for its default", names[0]);
            hinted(message, format!("install {}, or allow the registry's hosts by name", names[0]))
        })
    }

    /// The URL that `tool` prints after `marker`. It is asked again when it, or one of `settings`, changes.
    pub fn ask(&self, mut tool: Command, marker: &str, settings: &[PathBuf]) -> Result<String> {
        let program = PathBuf::from(tool.get_program());
        let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let stamps: Vec<_> = [&program].into_iter().chain(settings).map(|path| Stamp::of(path)).collect();
        let question = format!("{program:?} {:?}", tool.get_args().collect::<Vec<_>>());
        state::cached(&self.dirs.cache.join("presets").join(&name), &(question, stamps), || {
            let output = tool.output().with_context(|| format!("cannot run {name}"))?;
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            url_after(&said, marker).with_context(|| {
                let message = format!("`{}` did not say which registry it uses ({})", program.display(), output.status);
                hinted(message, "see that it runs outside the checkout, or allow the registry's hosts by name")
            })
        })
    }
}
