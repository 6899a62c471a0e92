//! Named policies: those compiled in, and those of the user's config, which extend them.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::file::{self, Author, Choice, Section};
use crate::error::hinted;
use crate::policy::{Limits, Settings, source, suggest};

const BUILT_IN: [(&str, &str); 3] = [
    ("default", include_str!("../../profiles/default.toml")),
    ("strict", include_str!("../../profiles/strict.toml")),
    ("agent", include_str!("../../profiles/agent.toml")),
];

/// The user's config, with every profile in it known to lead to a built-in one.
pub struct UserConfig<'a> {
    pub section: Section,
    home: &'a Path,
}

impl<'a> UserConfig<'a> {
    pub fn new(section: Section, home: &'a Path) -> Result<Self> {
        let config = Self { section, home };
        for (choice, _) in &config.section.profiles {
            let Choice { name, origin } = choice;
            let hint = format!("give yours another name, with extends = \"{name}\"");
            ensure!(built_in(name).is_none(), hinted(format!("{origin}: the profile `{name}` is built in"), hint));
            config.lineage(Some(choice))?;
        }
        config.lineage(config.section.base.as_ref())?;
        Ok(config)
    }

    /// The built-in profile, then the user's config, then the user's own profiles down to the chosen one.
    pub fn settings(&self, chosen: Option<&Choice>, defaults: &Limits) -> Result<Settings> {
        let (root, own) = self.lineage(chosen)?;
        let mut settings = Settings::new(defaults);
        self.lay_built_in(root, &mut settings)?;
        for section in [&self.section].into_iter().chain(own.into_iter().rev()) {
            section.entries.iter().for_each(|entry| settings.set(entry.clone()));
        }
        Ok(settings)
    }

    /// The built-in profile that `chosen` rests on, and the user's profiles on the way there.
    fn lineage<'s>(&'s self, mut chosen: Option<&'s Choice>) -> Result<(usize, Vec<&'s Section>)> {
        /// Deeper than anyone would go on purpose.
        const DEEPEST: usize = 16;
        let (profiles, mut own) = (&self.section.profiles, Vec::new());
        while let Some(Choice { name, origin }) = chosen {
            if let Some(root) = built_in(name) {
                return Ok((root, own));
            }
            let at = source(if own.is_empty() { "profile" } else { "extends" }, origin);
            let Some((_, section)) = profiles.iter().find(|(defined, _)| defined.name == *name) else {
                let own = profiles.iter().map(|(defined, _)| defined.name.as_str());
                let known: Vec<&str> = BUILT_IN.iter().map(|(name, _)| *name).chain(own).collect();
                bail!(hinted(format!("{at}: there is no profile `{name}`"), suggest(name, &known)));
            };
            let hint = format!("a chain of at most {DEEPEST} profiles must end in a built-in one");
            ensure!(own.len() < DEEPEST, hinted(format!("{at}: `{name}` leads round in a circle"), hint));
            own.push(section);
            chosen = section.base.as_ref();
        }
        Ok((0, own))
    }

    fn lay_built_in(&self, index: usize, settings: &mut Settings) -> Result<()> {
        let (name, text) = BUILT_IN[index];
        let section = file::parse(text.as_bytes(), Path::new(name), self.home, Author::BuiltIn(name))?;
        if let Some(base) = section.base.and_then(|base| built_in(&base.name)) {
            self.lay_built_in(base, settings)?;
        }
        let conditional = section.when_set.into_iter().filter(|(variable, _)| self.has_value(variable));
        let entries = section.entries.into_iter().chain(conditional.flat_map(|(_, entries)| entries));
        entries.for_each(|entry| settings.set(entry));
        Ok(())
    }

    fn has_value(&self, variable: &str) -> bool {
        std::env::var_os(variable).is_some_and(|value| !value.is_empty())
            || self.section.secrets.iter().any(|(name, _)| name == variable)
    }
}

fn built_in(name: &str) -> Option<usize> {
    BUILT_IN.iter().position(|(known, _)| *known == name)
}
