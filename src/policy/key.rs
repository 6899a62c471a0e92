//! The names of the settings, which flags and files share.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Allow,
    AddHost,
    Publish,
    Env,
    Secret,
    Mount,
    Setup,
    Hide,
    HideUntracked,
    Caches,
    Write,
    Memory,
    Cpus,
    Pids,
    Disk,
    Timeout,
    Image,
    Platform,
    FailOnDeny,
    Cold,
}

impl Key {
    /// In the order of the variants.
    pub const NAMED: [(&str, Self); 20] = [
        ("allow", Self::Allow),
        ("add-host", Self::AddHost),
        ("publish", Self::Publish),
        ("env", Self::Env),
        ("secret", Self::Secret),
        ("mount", Self::Mount),
        ("setup", Self::Setup),
        ("hide", Self::Hide),
        ("hide-untracked", Self::HideUntracked),
        ("caches", Self::Caches),
        ("write", Self::Write),
        ("memory", Self::Memory),
        ("cpus", Self::Cpus),
        ("pids", Self::Pids),
        ("disk", Self::Disk),
        ("timeout", Self::Timeout),
        ("image", Self::Image),
        ("platform", Self::Platform),
        ("fail-on-deny", Self::FailOnDeny),
        ("cold", Self::Cold),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| *known == name).map(|(_, key)| *key)
    }

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    /// Whether each value gives the guest something more. Such a list can be emptied.
    pub fn is_grant_list(self) -> bool {
        matches!(
            self,
            Self::Allow | Self::AddHost | Self::Publish | Self::Env | Self::Secret | Self::Mount | Self::Setup
        )
    }

    /// Whether values add up. For any other key the last value wins.
    pub fn is_list(self) -> bool {
        self.is_grant_list() || matches!(self, Self::Hide | Self::HideUntracked)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The word among `known` that `typed` was probably meant to be.
fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(64).collect::<String>().to_lowercase().replace('_', "-");
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}

/// A hint for a word that is not one of `known`.
pub fn suggest(typed: &str, known: &[&str]) -> String {
    match closest(typed, known.iter().copied()) {
        Some(word) => format!("did you mean `{word}`?"),
        None => format!("use one of: {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::Key;

    #[test]
    fn every_key_is_found_by_its_own_name() {
        for (name, key) in Key::NAMED {
            assert_eq!((key.name(), Key::named(name)), (name, Some(key)));
        }
    }
}
