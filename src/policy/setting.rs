//! One value of one key, parsed the same way whether a flag or a file gave it.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::network::{HostEntry, Publish, Rule, SecretGrant};
use super::units::{parse_duration, parse_size, show_duration, show_size};
use super::{EnvGrant, Key, MountGrant, Platform, WriteMode, names_variable, suggest};
use crate::error::hinted;

/// Below these, gVisor's kernel and the guest's init leave nothing for the command.
const LEAST_MEMORY: u64 = 64 << 20;
const LEAST_DISK: u64 = 1 << 20;
/// Linux has no more process ids than this.
const MOST_PIDS: u64 = 1 << 22;

#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Allow(Rule),
    AddHost(HostEntry),
    Publish(Publish),
    Env(EnvGrant),
    Secret(SecretGrant),
    Mount(MountGrant),
    Setup(String),
    Hide(String),
    HideUntracked(String),
    Caches(bool),
    Write(WriteMode),
    Memory(u64),
    Cpus(f64),
    Pids(u64),
    Disk(u64),
    Timeout(Option<Duration>),
    Image(String),
    Platform(Platform),
    FailOnDeny(bool),
    Cold(bool),
    /// Empties a list of grants.
    Reset(Key),
}

/// What the paths in a value are relative to.
#[derive(Clone, Copy)]
pub struct Anchors<'a> {
    pub folder: &'a Path,
    pub home: &'a Path,
}

impl Anchors<'_> {
    /// An absolute path with no `~`, `.` or `..`.
    pub fn resolve(self, path: &str) -> PathBuf {
        let joined = match Path::new(path).strip_prefix("~") {
            Ok(beneath) => self.home.join(beneath),
            Err(_) => self.folder.join(path),
        };
        joined.components().fold(PathBuf::new(), |mut whole, part| {
            match part {
                Component::ParentDir => drop(whole.pop()),
                part => whole.push(part),
            }
            whole
        })
    }

    /// An image's reference, with the path made absolute if it names a local one.
    pub fn image(self, reference: &str) -> String {
        match reference.split_once(':') {
            Some((kind @ ("oci" | "oci-archive" | "docker-archive"), rest)) => {
                let (path, tag) = rest.split_at(rest.find(':').unwrap_or(rest.len()));
                format!("{kind}:{}{tag}", self.resolve(path).display())
            }
            _ => reference.into(),
        }
    }
}

impl Setting {
    pub fn parse(key: Key, text: &str, anchors: Anchors<'_>) -> Result<Self> {
        ensure!(!text.trim().is_empty(), hinted("the value is empty", "give it one, or leave it out"));
        ensure!(!text.contains('\0'), hinted("the value holds a NUL character", "remove it"));
        let switch = || choose(text, &[("true", true), ("false", false)]);
        Ok(match key {
            Key::Allow => Self::Allow(text.parse()?),
            Key::AddHost => Self::AddHost(text.parse()?),
            Key::Publish => Self::Publish(text.parse()?),
            Key::Env => Self::Env(variable(text)?),
            Key::Secret => Self::Secret(text.parse()?),
            Key::Mount => Self::Mount(mount(text, anchors)?),
            Key::Setup => Self::Setup(text.into()),
            Key::Hide => Self::Hide(pattern(text)?),
            Key::HideUntracked => Self::HideUntracked(pattern(text)?),
            Key::Caches => Self::Caches(switch()?),
            Key::Write => Self::Write(choose(text, &WriteMode::NAMED)?),
            Key::Memory => Self::Memory(size(text, LEAST_MEMORY)?),
            Key::Cpus => Self::Cpus(cpus(text)?),
            Key::Pids => Self::Pids(pids(text)?),
            Key::Disk => Self::Disk(size(text, LEAST_DISK)?),
            Key::Timeout if text.trim().eq_ignore_ascii_case("none") => Self::Timeout(None),
            Key::Timeout => Self::Timeout(Some(parse_duration(text)?).filter(|time| !time.is_zero())),
            Key::Image => Self::Image(anchors.image(text.trim())),
            Key::Platform => Self::Platform(choose(text, &Platform::NAMED)?),
            Key::FailOnDeny => Self::FailOnDeny(switch()?),
            Key::Cold => Self::Cold(switch()?),
        })
    }

    pub fn key(&self) -> Key {
        match self {
            Self::Allow(_) => Key::Allow,
            Self::AddHost(_) => Key::AddHost,
            Self::Publish(_) => Key::Publish,
            Self::Env(_) => Key::Env,
            Self::Secret(_) => Key::Secret,
            Self::Mount(_) => Key::Mount,
            Self::Setup(_) => Key::Setup,
            Self::Hide(_) => Key::Hide,
            Self::HideUntracked(_) => Key::HideUntracked,
            Self::Caches(_) => Key::Caches,
            Self::Write(_) => Key::Write,
            Self::Memory(_) => Key::Memory,
            Self::Cpus(_) => Key::Cpus,
            Self::Pids(_) => Key::Pids,
            Self::Disk(_) => Key::Disk,
            Self::Timeout(_) => Key::Timeout,
            Self::Image(_) => Key::Image,
            Self::Platform(_) => Key::Platform,
            Self::FailOnDeny(_) => Key::FailOnDeny,
            Self::Cold(_) => Key::Cold,
            Self::Reset(key) => *key,
        }
    }

    /// Whether this is a `!` pattern, which shows what an earlier one hid.
    pub fn unhides(&self) -> bool {
        matches!(self, Self::Hide(pattern) | Self::HideUntracked(pattern) if pattern.starts_with('!'))
    }

    /// Whether `other` gives the guest nothing that this does not.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Allow(wide), Self::Allow(rule)) => wide.covers(rule),
            (Self::Env(wide), Self::Env(grant)) if wide.value.is_none() => {
                names_variable(&wide.name, grant.name.as_bytes())
            }
            (Self::Mount(wide), Self::Mount(grant)) => {
                grant.path.starts_with(&wide.path) && grant.writable <= wide.writable
            }
            (Self::Caches(most), Self::Caches(shown)) => shown <= most,
            (Self::Write(most), Self::Write(mode)) => mode.reach() <= most.reach(),
            (Self::Memory(most), Self::Memory(amount))
            | (Self::Pids(most), Self::Pids(amount))
            | (Self::Disk(most), Self::Disk(amount)) => amount <= most,
            (Self::Cpus(most), Self::Cpus(amount)) => amount <= most,
            (Self::Timeout(most), Self::Timeout(time)) => {
                time.unwrap_or(Duration::MAX) <= most.unwrap_or(Duration::MAX)
            }
            (Self::FailOnDeny(least), Self::FailOnDeny(on)) | (Self::Cold(least), Self::Cold(on)) => on >= least,
            _ => self == other,
        }
    }
}

/// The value as a flag spells it. A variable's value is left out, unless the format is `{:#}`.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allow(rule) => write!(f, "{rule}"),
            Self::AddHost(entry) => write!(f, "{entry}"),
            Self::Publish(port) => write!(f, "{port}"),
            Self::Env(EnvGrant { name, value: None }) => f.write_str(name),
            Self::Env(EnvGrant { name, value: Some(value) }) if f.alternate() => write!(f, "{name}={value}"),
            Self::Env(EnvGrant { name, .. }) => write!(f, "{name}=..."),
            Self::Secret(grant) => write!(f, "{grant}"),
            Self::Mount(grant) => write!(f, "{}:{}", grant.path.display(), if grant.writable { "rw" } else { "ro" }),
            Self::Setup(text) | Self::Hide(text) | Self::HideUntracked(text) | Self::Image(text) => f.write_str(text),
            Self::Caches(on) | Self::FailOnDeny(on) | Self::Cold(on) => write!(f, "{on}"),
            Self::Write(mode) => write!(f, "{mode}"),
            Self::Memory(bytes) | Self::Disk(bytes) => f.write_str(&show_size(*bytes)),
            Self::Cpus(count) => write!(f, "{count}"),
            Self::Pids(count) => write!(f, "{count}"),
            Self::Timeout(Some(time)) => f.write_str(&show_duration(*time)),
            Self::Platform(platform) => write!(f, "{platform}"),
            Self::Timeout(None) | Self::Reset(_) => f.write_str("none"),
        }
    }
}

fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    chosen.map(|(_, value)| *value).with_context(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        hinted(format!("`{text}` is not one of {}", names.join(", ")), suggest(text, &names))
    })
}

fn size(text: &str, least: u64) -> Result<u64> {
    let bytes = parse_size(text)?;
    let hint = || format!("the least is {}; a number without a unit is bytes", show_size(least));
    ensure!(bytes >= least, hinted(format!("`{text}` is too small to run anything"), hint()));
    Ok(bytes)
}

fn cpus(text: &str) -> Result<f64> {
    let count = text.trim().parse().ok().filter(|count| (0.01..=65_536.0).contains(count));
    count.with_context(|| hinted(format!("`{text}` is not a number of CPUs"), "write 2 or 0.5; the least is 0.01"))
}

fn pids(text: &str) -> Result<u64> {
    let count = text.trim().parse().ok().filter(|count| (1..=MOST_PIDS).contains(count));
    let hint = || format!("write a whole number from 1 to {MOST_PIDS}");
    count.with_context(|| hinted(format!("`{text}` is not a number of processes"), hint()))
}

fn variable(text: &str) -> Result<EnvGrant> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    let stem = name.strip_suffix('*').filter(|_| value.is_none()).unwrap_or(name);
    if name.is_empty() || stem.contains(|c: char| c.is_whitespace() || c.is_control() || "*$,".contains(c)) {
        bail!(hinted(
            format!("`{name}` is not a variable's name"),
            "write NAME, PREFIX_* or NAME=VALUE, one at a time"
        ));
    }
    Ok(EnvGrant { name: name.into(), value: value.map(Into::into) })
}

fn mount(text: &str, anchors: Anchors<'_>) -> Result<MountGrant> {
    let (path, writable) = match text.rsplit_once(':') {
        Some((path, mode)) if mode.eq_ignore_ascii_case("rw") => (path, true),
        Some((path, mode)) if mode.eq_ignore_ascii_case("ro") => (path, false),
        _ => (text, false),
    };
    ensure!(!path.is_empty(), hinted(format!("`{text}` names no path"), "write PATH, PATH:ro or PATH:rw"));
    Ok(MountGrant { path: anchors.resolve(path), writable })
}

/// Refuses the patterns that `.gitignore` would accept and then match against nothing.
fn pattern(text: &str) -> Result<String> {
    let (bang, glob) = text.strip_prefix('!').map_or(("", text), |glob| ("!", glob));
    let problem = |what: &str, hint: &str| hinted(format!("the pattern `{text}` {what}"), hint);
    ensure!(!glob.contains(char::is_control), problem("holds a control character", "give one pattern at a time"));
    ensure!(!text.starts_with('#'), problem("would be read as a comment", "write \\# for a name that starts with #"));
    ensure!(!glob.starts_with(' '), problem("starts with a space", "remove it, or write `\\ ` if the name has one"));
    if glob.starts_with("~/") || glob.split('/').any(|name| name == "..") {
        bail!(problem("leaves the checkout", "patterns are relative to the top of the checkout, as in .gitignore"));
    }
    Ok(match glob.strip_prefix("./") {
        Some(anchored) => format!("{bang}/{anchored}"),
        None => text.into(),
    })
}
