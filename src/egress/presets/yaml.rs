//! The settings files of pnpm and yarn. The guest's copies are JSON, which is YAML too.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::npmrc::{expanded, holds_login};
use super::user::{User, is_listed};
use crate::error::hinted;

pub type Map = serde_json::Map<String, Value>;

/// An error says where the fault is, but shows none of the file, which may hold tokens.
pub fn read(user: &User, path: &Path) -> Result<Map> {
    let text = user.read(path)?;
    if text.is_empty() {
        return Ok(Map::new());
    }
    let options = serde_saphyr::options! { strict_booleans: true };
    let parsed = serde_saphyr::from_str_with_options::<Option<Map>>(&text, options);
    parsed.map(Option::unwrap_or_default).map_err(|error| {
        let line = error.location().map_or(1, |place| place.line());
        hinted(format!("{}:{line} is not YAML", path.display()), "correct that line, or leave the preset out").into()
    })
}

/// The settings whose keys are in `list`.
pub fn copied(settings: &Map, list: &str) -> Map {
    let listed = settings.iter().filter(|(key, _)| is_listed(list, key));
    let values = listed.map(|(key, value)| (key.clone(), with_variables(value)));
    values.filter(|(_, value)| !holds_login(&value.to_string())).collect()
}

fn with_variables(value: &Value) -> Value {
    match value {
        Value::String(text) => expanded(text).into(),
        Value::Array(items) => items.iter().map(with_variables).collect(),
        other => other.clone(),
    }
}

/// The entries of the map under `key`.
pub fn entries<'a>(settings: &'a Map, key: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    settings.get(key).and_then(Value::as_object).into_iter().flatten()
}

pub fn text(settings: Map) -> String {
    if settings.is_empty() { String::new() } else { format!("{:#}\n", Value::Object(settings)) }
}
