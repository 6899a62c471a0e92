//! An administrator's cap on what any file or flag may ask for.

use anyhow::{Result, bail, ensure};

use super::network::Rule;
use super::{Entry, Key, Origin, Setting, Settings};
use crate::error::hinted;

/// A key that it names is capped at that value, or at that list. The other keys are free.
#[derive(Debug, Default)]
pub struct Ceiling {
    entries: Vec<Entry>,
}

impl Ceiling {
    pub fn new(entries: Vec<Entry>) -> Result<Self> {
        for entry in &entries {
            let capped = !matches!(entry.setting.key(), Key::Secret | Key::Setup | Key::Image);
            ensure!(capped, hinted(format!("{}: a ceiling cannot cap this", entry.source()), "remove the line"));
            let hint = "a ceiling can only hide more; remove the pattern";
            ensure!(!entry.setting.unhides(), hinted(format!("{}: `{}`", entry.source(), entry.setting), hint));
        }
        Ok(Self { entries })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The cap on hosts, which the proxy also holds against what presets and names turn out to mean.
    pub fn hosts(&self) -> Option<Vec<Rule>> {
        self.of(Key::Allow).next()?;
        let rule = |entry: &Entry| if let Setting::Allow(rule) = &entry.setting { Some(rule.clone()) } else { None };
        Some(self.entries.iter().filter_map(rule).collect())
    }

    fn of(&self, key: Key) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.setting.key() == key)
    }

    /// The line of the ceiling that `setting` passes, if any.
    fn passed_by(&self, setting: &Setting) -> Option<&Entry> {
        let key = setting.key();
        let cap = self.of(key).next().filter(|_| !matches!(key, Key::Hide | Key::HideUntracked));
        cap.filter(|_| !self.of(key).any(|wide| wide.setting.covers(setting)))
    }

    /// Brings `settings` under the ceiling, and returns the entries that had to go. A flag that passes it is an error.
    ///
    /// `real` gives a setting as the machine will take it, so that a link cannot lead a mount past the cap.
    pub fn impose(&self, settings: &mut Settings, real: impl Fn(&Setting) -> Setting) -> Result<Vec<Entry>> {
        if self.entries.is_empty() {
            return Ok(Vec::new());
        }
        let resolve = |entry: &Entry| Entry { setting: real(&entry.setting), origin: entry.origin.clone() };
        let resolved = Self { entries: self.entries.iter().map(resolve).collect() };
        let mut cut = Vec::new();
        for entry in std::mem::take(&mut settings.entries) {
            match resolved.passed_by(&real(&entry.setting)) {
                None => settings.entries.push(entry),
                Some(cap) if entry.origin == Origin::Flag => {
                    let permitted: Vec<_> = self.of(entry.setting.key()).map(|cap| cap.setting.to_string()).collect();
                    let permitted = if permitted.is_empty() { "none".into() } else { permitted.join(", ") };
                    bail!(hinted(
                        format!("{} {} is not permitted by the {}", entry.source(), entry.setting, cap.origin),
                        format!("this machine's administrator permits: {permitted}"),
                    ));
                }
                Some(_) => cut.push(entry),
            }
        }
        for cap in &self.entries {
            let key = cap.setting.key();
            // Its patterns come last, where no `!` can undo them.
            if !key.is_grant_list() && (key.is_list() || settings.of(key).next().is_none()) {
                settings.set(cap.clone());
            }
        }
        Ok(cut)
    }
}
