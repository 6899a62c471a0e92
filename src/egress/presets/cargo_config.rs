//! Reads one of cargo's settings files, with the files that it includes.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use toml::{Table, Value};

use super::user::User;
use crate::error::hinted;

const MOST_INCLUDED: usize = 100;

/// `name` in the folder `home`, or else `name.toml`.
pub fn read(user: &User, home: &Path, name: &str) -> Result<Table> {
    let old = with_included(user, &home.join(name), &mut Vec::new())?;
    if old.is_empty() { with_included(user, &home.join(name).with_extension("toml"), &mut Vec::new()) } else { Ok(old) }
}

/// A later file wins over an earlier one, and the including file over all.
fn with_included(user: &User, path: &Path, seen: &mut Vec<PathBuf>) -> Result<Table> {
    let endless = || hinted(format!("{} includes files without end", seen[0].display()), "correct its `include`");
    ensure!(seen.len() <= MOST_INCLUDED, endless());
    seen.push(path.into());
    let (mut own, mut all) = (user.read_toml(path)?, Table::new());
    let included = own.remove("include");
    for entry in included.iter().filter_map(Value::as_array).flatten() {
        let Some((folder, name)) = path.parent().zip(entry.get("path").unwrap_or(entry).as_str()) else { continue };
        merge(&mut all, with_included(user, &folder.join(name), seen)?);
    }
    merge(&mut all, own);
    Ok(all)
}

fn merge(lower: &mut Table, upper: Table) {
    for (key, value) in upper {
        match (lower.get_mut(&key), value) {
            (Some(Value::Table(lower)), Value::Table(upper)) => merge(lower, upper),
            (_, value) => drop(lower.insert(key, value)),
        }
    }
}
