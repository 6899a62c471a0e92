//! From profiles, files and flags to the policy of one run.

mod file;
mod profiles;
mod trust;

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub use trust::{CheckoutFile, Trust, revoke};

use self::file::{Author, Choice, LARGEST_FILE, Section};
use self::profiles::UserConfig;
use crate::checkout::Checkout;
use crate::error::hinted;
use crate::policy::{Anchors, Ceiling, Entry, Key, Limits, MountGrant, Origin, Policy, Setting, Settings, source};
use crate::state::Dirs;
use crate::text::GuestText;

pub const FILE_NAME: &str = "sandbox.toml";
/// Fixed, so that nothing a user sets can move it.
const CEILING: &str = "/etc/sandbox/sandbox.toml";

/// What the command line asks for, and where.
pub struct Request<'a> {
    pub dirs: &'a Dirs,
    pub checkout: &'a Checkout,
    pub cwd: &'a Path,
    /// The limits that hold when nothing sets others.
    pub defaults: Limits,
    pub profile: Option<&'a str>,
    pub flags: Vec<(Key, &'a str)>,
}

pub struct Loaded {
    pub policy: Policy,
    pub origins: Origins,
    /// Lines for stderr, safe to print: what was asked for and not given.
    pub notices: Vec<String>,
}

/// How a policy came to be what it is.
pub struct Origins {
    pub profile: String,
    pub settings: Settings,
    pub checkout_file: Option<(PathBuf, Trust)>,
    pub withheld: Vec<Withheld>,
    pub ceiling: Ceiling,
}

/// A value that a file asked for and did not get.
pub struct Withheld {
    pub key: &'static str,
    pub value: String,
    pub origin: Origin,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    NeedsTrust,
    /// Not even a trusted checkout may ask for it.
    UserOnly,
    Ceiling,
}

impl Withheld {
    fn new(entry: Entry, reason: Reason) -> Self {
        // What a checkout sets a variable to is public, and is what the user must judge.
        let public = matches!(entry.origin, Origin::Checkout(_));
        let value = if public { format!("{:#}", entry.setting) } else { entry.setting.to_string() };
        Self { key: entry.setting.key().name(), value, origin: entry.origin, reason }
    }
}

impl Request<'_> {
    pub fn load(&self) -> Result<Loaded> {
        let file = CheckoutFile::read(self.checkout, self.dirs)?;
        let trust = file.as_ref().map(|file| file.trust(self.checkout, self.dirs)).transpose()?;
        self.load_with(file.as_ref().zip(trust))
    }

    /// The policy that would hold if this were the checkout's file.
    pub fn load_with(&self, file: Option<(&CheckoutFile, Trust)>) -> Result<Loaded> {
        let home = &self.dirs.home;
        let user = UserConfig::new(read(&self.dirs.config.join(FILE_NAME), home, Author::User)?, home)?;
        let ceiling = Ceiling::new(read(Path::new(CEILING), home, Author::Administrator)?.entries)?;
        let flagged = self.profile.map(|name| Choice { name: name.into(), origin: Origin::Flag });
        let mut profile = flagged.as_ref().or(user.section.base.as_ref());
        let mut settings = user.settings(profile, &self.defaults)?;
        let mut withheld = Vec::new();

        if let Some((file, trust)) = file {
            if let Some(wanted) = file.section.base.as_ref().filter(|_| flagged.is_none())
                && wanted.name != profile_name(profile)
            {
                let theirs = user.settings(Some(wanted), &self.defaults)?;
                let reason = if theirs.is_within(&settings) { Reason::NeedsTrust } else { Reason::UserOnly };
                if (reason, trust) == (Reason::NeedsTrust, Trust::Trusted) {
                    (profile, settings) = (Some(wanted), theirs);
                } else {
                    let Choice { name, origin } = wanted.clone();
                    withheld.push(Withheld { key: "profile", value: name, origin, reason });
                }
            }
            let entries = file.section.entries.iter().cloned();
            let (unhiding, entries): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.setting.unhides());
            withheld.extend(unhiding.into_iter().map(|entry| Withheld::new(entry, Reason::UserOnly)));
            if trust == Trust::Trusted {
                file.refuse_linked_mounts(self.checkout)?;
                entries.into_iter().for_each(|entry| settings.set(entry));
            } else {
                withheld.extend(
                    settings.tighten(entries).into_iter().map(|entry| Withheld::new(entry, Reason::NeedsTrust)),
                );
            }
        }
        for (key, text) in &self.flags {
            settings.set(parse_entry(*key, text, Origin::Flag, Anchors { folder: self.cwd, home })?);
        }
        let cut = ceiling.impose(&mut settings, without_links)?.into_iter().filter(is_missed);
        withheld.extend(cut.map(|entry| Withheld::new(entry, Reason::Ceiling)));
        settings.of(Key::Mount).try_for_each(check_mount)?;
        if let (Some(setup), None) = (settings.of(Key::Setup).next(), settings.of(Key::Image).next()) {
            bail!(hinted(format!("{} needs an image to run in", setup.source()), "set `image` too, or pass --image"));
        }

        let mut policy = settings.policy();
        policy.network.ceiling = ceiling.hosts();
        for grant in &mut policy.network.secret {
            if let Some((_, source)) = user.section.secrets.iter().find(|(name, _)| *name == grant.name) {
                grant.source = source.clone();
            }
        }
        let checkout_file = file.map(|(file, trust)| (file.path.clone(), trust));
        let origins = Origins { profile: profile_name(profile).into(), settings, checkout_file, withheld, ceiling };
        Ok(Loaded { policy, notices: self.notices(&origins), origins })
    }

    fn notices(&self, origins: &Origins) -> Vec<String> {
        let keys = |reason| {
            let mut keys: Vec<&str> =
                origins.withheld.iter().filter(|one| one.reason == reason).map(|one| one.key).collect();
            keys.sort_unstable();
            keys.dedup();
            Some(keys.join(", ")).filter(|keys| !keys.is_empty())
        };
        let changed = matches!(origins.checkout_file, Some((_, Trust::Changed)));
        let state = if changed { "has changed since you trusted it" } else { "is not trusted" };
        let stray = Some(self.cwd.join(FILE_NAME)).filter(|path| self.cwd != self.checkout.root && path.exists());
        let notices = [
            keys(Reason::NeedsTrust).map(|keys| {
                format!("{FILE_NAME} {state}, so it cannot set {keys}: review it with `sandbox policy`, then `sandbox trust`")
            }),
            keys(Reason::UserOnly).map(|keys| {
                format!("{FILE_NAME} cannot loosen {keys}, even if trusted: use a flag or your own config")
            }),
            keys(Reason::Ceiling).map(|keys| format!("{CEILING} caps {keys}: `sandbox policy` shows what was left out")),
            stray.map(|path| {
                format!("{} is not read: move it to the top of the checkout", GuestText::new(&path.display().to_string()))
            }),
        ];
        notices.into_iter().flatten().collect()
    }
}

fn profile_name(choice: Option<&Choice>) -> &str {
    choice.map_or("default", |choice| &choice.name)
}

/// Whether anyone asked for this entry, and would wonder where it went.
fn is_missed(entry: &Entry) -> bool {
    !matches!(entry.origin, Origin::Default | Origin::Profile("default"))
}

fn parse_entry(key: Key, text: &str, origin: Origin, anchors: Anchors<'_>) -> Result<Entry> {
    let parsed = Setting::parse(key, text, anchors).and_then(|setting| {
        // Built-in patterns are checked by a test, and cost nothing here.
        if let Setting::Hide(pattern) | Setting::HideUntracked(pattern) = &setting
            && !matches!(origin, Origin::Profile(_))
        {
            let mut builder = ignore::gitignore::GitignoreBuilder::new("/");
            let added = builder.allow_unclosed_class(false).add_line(None, pattern);
            added.context(hinted("the pattern is not valid", "patterns are written as in .gitignore"))?;
        }
        Ok(setting)
    });
    Ok(Entry { setting: parsed.with_context(|| source(key, &origin))?, origin })
}

/// A file of the user's or the administrator's. A missing one is empty; an unreadable one is an error.
fn read(path: &Path, home: &Path, author: Author) -> Result<Section> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(Section::default()),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "{} is larger than {LARGEST_FILE} bytes", path.display());
    file::parse(&bytes, path, home, author)
}

fn without_links(setting: &Setting) -> Setting {
    match setting {
        Setting::Mount(grant) => {
            let path = grant.path.canonicalize().unwrap_or_else(|_| grant.path.clone());
            Setting::Mount(MountGrant { path, writable: grant.writable })
        }
        other => other.clone(),
    }
}

fn check_mount(entry: &Entry) -> Result<()> {
    let Setting::Mount(MountGrant { path, .. }) = &entry.setting else { return Ok(()) };
    let hint = "write PATH, PATH:ro or PATH:rw; it appears in the sandbox at the same path";
    path.metadata()
        .map(drop)
        .with_context(|| hinted(format!("{}: cannot find {}", entry.source(), path.display()), hint))
}
