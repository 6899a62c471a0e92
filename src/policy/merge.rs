//! Settings laid over one another, each remembering where it came from.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::{Key, Limits, Platform, Policy, Setting, WriteMode};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A default, which for limits is scaled to the machine.
    Default,
    /// A built-in profile.
    Profile(&'static str),
    User(Place),
    Checkout(Place),
    Flag,
    Ceiling(Place),
}

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<Path>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Profile(name) => write!(f, "profile {name}"),
            Self::User(place) | Self::Checkout(place) => write!(f, "{place}"),
            Self::Flag => f.write_str("flag"),
            Self::Ceiling(place) => write!(f, "ceiling {place}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub setting: Setting,
    pub origin: Origin,
}

impl Entry {
    /// The start of a message about this entry: `--allow`, or the file, line and key.
    pub fn source(&self) -> String {
        source(self.setting.key(), &self.origin)
    }
}

/// The same, for a value that has not been parsed.
pub fn source(key: impl fmt::Display, origin: &Origin) -> String {
    match origin {
        Origin::Flag => format!("--{key}"),
        origin => format!("{origin}: {key}"),
    }
}

/// The settings in force.
#[derive(Clone, Debug)]
pub struct Settings {
    defaults: Limits,
    pub(super) entries: Vec<Entry>,
}

impl Settings {
    /// Nothing granted, and `defaults` as the limits.
    pub fn new(defaults: &Limits) -> Self {
        let settings = [
            Setting::Caches(false),
            Setting::Write(WriteMode::Review),
            Setting::Memory(defaults.memory),
            Setting::Pids(defaults.pids),
            Setting::Disk(defaults.disk),
            Setting::Timeout(defaults.timeout),
            Setting::Platform(Platform::Systrap),
            Setting::FailOnDeny(false),
            Setting::Cold(false),
        ];
        let settings = settings.into_iter().chain(defaults.cpus.map(Setting::Cpus));
        let entries = settings.map(|setting| Entry { setting, origin: Origin::Default }).collect();
        Self { defaults: defaults.clone(), entries }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn of(&self, key: Key) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.setting.key() == key)
    }

    /// Lays an entry over the rest: a list grows, and any other value is replaced.
    pub fn set(&mut self, entry: Entry) {
        let key = entry.setting.key();
        match &entry.setting {
            Setting::Reset(_) => return self.entries.retain(|old| old.setting.key() != key),
            Setting::Mount(new) => {
                self.entries.retain(|old| !matches!(&old.setting, Setting::Mount(old) if old.path == new.path));
            }
            _ if key.is_list() => {}
            _ => self.entries.retain(|old| old.setting.key() != key),
        }
        self.entries.push(entry);
    }

    /// Takes from an untrusted file what can only narrow the sandbox, and returns what it asked for in vain.
    ///
    /// `write = "discard"` is not taken: it would let a checkout throw the user's work away.
    pub fn tighten(&mut self, entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
        let mut withheld = Vec::new();
        for entry in entries {
            let setting = &entry.setting;
            let narrows = match setting {
                Setting::Hide(_) | Setting::HideUntracked(_) => !setting.unhides(),
                Setting::Reset(key) => *key == Key::Allow,
                Setting::Memory(_)
                | Setting::Cpus(_)
                | Setting::Pids(_)
                | Setting::Disk(_)
                | Setting::Timeout(_)
                | Setting::Caches(_)
                | Setting::FailOnDeny(_)
                | Setting::Cold(_) => self.of(setting.key()).all(|now| now.setting.covers(setting)),
                _ => false,
            };
            if narrows {
                self.set(entry);
            } else if !self.holds(setting) {
                withheld.push(entry);
            }
        }
        withheld
    }

    fn holds(&self, setting: &Setting) -> bool {
        match setting {
            Setting::Reset(key) => self.of(*key).next().is_none(),
            setting => self.entries.iter().any(|now| now.setting == *setting),
        }
    }

    /// Whether these settings give the guest nothing that `wider` does not.
    pub fn is_within(&self, wider: &Self) -> bool {
        let is_pattern = |setting: &Setting| matches!(setting, Setting::Hide(_) | Setting::HideUntracked(_));
        let granted = self.entries.iter().map(|entry| &entry.setting).all(|setting| {
            let mut same_key = wider.of(setting.key()).map(|entry| &entry.setting).peekable();
            let unlimited = setting.key() == Key::Cpus && same_key.peek().is_none();
            (is_pattern(setting) && !setting.unhides()) || unlimited || same_key.any(|wide| wide.covers(setting))
        });
        let kept = wider.entries.iter().map(|entry| &entry.setting).all(|setting| match setting {
            Setting::Cpus(_) => self.of(Key::Cpus).next().is_some(),
            setting => !is_pattern(setting) || setting.unhides() || self.holds(setting),
        });
        granted && kept
    }

    pub fn policy(&self) -> Policy {
        let mut policy = Policy {
            env: Vec::new(),
            private_env: Vec::new(),
            mount: Vec::new(),
            hide: Vec::new(),
            hide_untracked: Vec::new(),
            caches: false,
            write: WriteMode::Review,
            limits: self.defaults.clone(),
            network: Default::default(),
            fail_on_deny: false,
            image: None,
            setup: Vec::new(),
            platform: Platform::Systrap,
            spare: true,
        };
        for entry in &self.entries {
            match entry.setting.clone() {
                Setting::Allow(rule) => policy.network.allow.push(rule),
                Setting::AddHost(host) => policy.network.add_host.push(host),
                Setting::Publish(port) => policy.network.publish.push(port),
                Setting::Secret(grant) => policy.network.secret.push(grant),
                Setting::Env(grant) => {
                    if !matches!(entry.origin, Origin::Profile(_)) {
                        policy.private_env.push(grant.name.clone());
                    }
                    policy.env.push(grant);
                }
                Setting::Mount(grant) => policy.mount.push(grant),
                Setting::Setup(command) => policy.setup.push(command),
                Setting::Hide(pattern) => policy.hide.push(pattern),
                Setting::HideUntracked(pattern) => policy.hide_untracked.push(pattern),
                Setting::Caches(shown) => policy.caches = shown,
                Setting::Write(mode) => policy.write = mode,
                Setting::Memory(bytes) => policy.limits.memory = bytes,
                Setting::Cpus(count) => policy.limits.cpus = Some(count),
                Setting::Pids(count) => policy.limits.pids = count,
                Setting::Disk(bytes) => policy.limits.disk = bytes,
                Setting::Timeout(time) => policy.limits.timeout = time,
                Setting::Image(reference) => policy.image = Some(reference),
                Setting::Platform(platform) => policy.platform = platform,
                Setting::FailOnDeny(on) => policy.fail_on_deny = on,
                Setting::Cold(on) => policy.spare = !on,
                Setting::Reset(_) => {}
            }
        }
        policy
    }
}
