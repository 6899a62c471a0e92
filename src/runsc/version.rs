//! runsc's version, which is a date.

use std::fmt;

use anyhow::{Context, Result};
use jiff::civil::{Date, date};
use serde::{Deserialize, Serialize};

use crate::text::GuestText;

/// The oldest release that can run a sandbox.
pub const FLOOR: Date = date(2024, 7, 29);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// As runsc prints it.
    pub name: String,
    pub released: Date,
}

impl Version {
    /// From the output of `runsc --version`.
    pub(super) fn parse(printed: &str) -> Result<Self> {
        let line = printed.lines().next().unwrap_or_default();
        let undated = || format!("`{}` names no runsc release", GuestText::new(line));
        let name = line.strip_prefix("runsc version ").with_context(undated)?;
        let numbers = name.split(|c: char| !c.is_ascii_digit()).filter(|digits| digits.len() == 8);
        let released = numbers.into_iter().find_map(|digits| digits.parse().ok()).with_context(undated)?;
        Ok(Self { name: GuestText::new(name).to_string(), released })
    }

    pub fn is_supported(&self) -> bool {
        self.released >= FLOOR
    }

    /// Whether an exec's system call ends before gVisor has tried to load the program.
    pub fn loads_after_the_call(&self) -> bool {
        self.released >= date(2025, 8, 12)
    }

    pub fn age_in_days(&self) -> i64 {
        let today = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
        today.duration_since(self.released).as_hours().max(0) / 24
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_date_is_read_from_each_packagers_spelling() {
        let released = |name| Version::parse(&format!("runsc version {name}\nspec: 1.0\n")).map(|v| v.released).ok();
        assert_eq!(released("0.0~20240729.0"), Some(FLOOR));
        assert_eq!(released("release-20260803.0-41-g12345678"), Some(date(2026, 8, 3)));
        assert_eq!(released("VERSION_MISSING"), None);
        assert_eq!(released("release-20261399.0"), None);
    }
}
