//! Reading one `sandbox.toml` into settings, with the line of each.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::parse_entry;
use crate::error::hinted;
use crate::policy::network::SecretSource;
use crate::policy::{Anchors, Entry, Key, Origin, Place, Setting, source, suggest};

/// Both far above any real policy.
pub const LARGEST_FILE: u64 = 256 << 10;
const LONGEST_LIST: usize = 1_000;

/// Whose file it is, which decides the keys that it may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    BuiltIn(&'static str),
    User,
    Checkout,
    Administrator,
}

/// A profile's name, where a file or flag gave it.
#[derive(Clone)]
pub struct Choice {
    pub name: String,
    pub origin: Origin,
}

/// A whole file, or one profile in it.
#[derive(Default)]
pub struct Section {
    pub entries: Vec<Entry>,
    /// `profile` in a file, `extends` in a profile.
    pub base: Option<Choice>,
    pub profiles: Vec<(Choice, Section)>,
    /// Entries that hold only when the named variable has a value.
    pub when_set: Vec<(String, Vec<Entry>)>,
    pub secrets: Vec<(String, SecretSource)>,
}

type Value<'a> = Spanned<DeValue<'a>>;

pub fn parse(bytes: &[u8], file: &Path, home: &Path, author: Author) -> Result<Section> {
    let reader = Reader {
        file: file.into(),
        line_ends: memchr::memchr_iter(b'\n', bytes).collect(),
        anchors: Anchors { folder: file.parent().unwrap_or(file), home },
        author,
    };
    let text = str::from_utf8(bytes).map_err(|error| {
        hinted(format!("{}: the file is not UTF-8", reader.place(error.valid_up_to())), "save it as UTF-8")
    })?;
    let table = DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        // Pasted from a page, a no-break space or a curly quote looks like the plain one.
        let pasted =
            text.get(span.start..).and_then(|rest| rest.chars().take(span.len().max(1)).find(|c| !c.is_ascii()));
        let hint = match pasted {
            Some(c) => format!("it holds the character U+{:04X}; use plain spaces and straight quotes", u32::from(c)),
            None => "the file is TOML: text goes in quotes, as in memory = \"2g\" or allow = [\"@npm\"]".into(),
        };
        let place = reader.place(span.start);
        hinted(format!("{place}: {}", error.message()), hint)
    })?;
    let structure: &[&str] = match author {
        Author::BuiltIn(_) => &["extends", "reset", "when-set"],
        Author::User => &["profile", "reset", "profiles", "secrets"],
        Author::Checkout => &["profile", "reset"],
        Author::Administrator => &[],
    };
    reader.section(table.get_ref(), structure)
}

struct Reader<'a> {
    file: Arc<Path>,
    line_ends: Vec<usize>,
    anchors: Anchors<'a>,
    author: Author,
}

impl Reader<'_> {
    fn place(&self, offset: usize) -> Place {
        Place { file: self.file.clone(), line: self.line_ends.partition_point(|end| *end < offset) + 1 }
    }

    fn origin<T>(&self, item: &Spanned<T>) -> Origin {
        let place = self.place(item.span().start);
        match self.author {
            Author::BuiltIn(name) => Origin::Profile(name),
            Author::User => Origin::User(place),
            Author::Checkout => Origin::Checkout(place),
            Author::Administrator => Origin::Ceiling(place),
        }
    }

    fn error<T>(&self, item: &Spanned<T>, message: impl std::fmt::Display, hint: impl Into<String>) -> Error {
        hinted(source(message, &self.origin(item)), hint).into()
    }

    /// `structure` names the keys, beyond the settings, that this table may hold.
    fn section(&self, table: &DeTable<'_>, structure: &[&str]) -> Result<Section> {
        let mut section = Section::default();
        let mut pairs: Vec<_> = table.iter().collect();
        pairs.sort_by_key(|(name, _)| (name.get_ref() != "reset", name.span().start));
        for (spanned, value) in pairs {
            let name: &str = spanned.get_ref();
            match (Key::named(name), name) {
                (Some(key), _) => self.setting(key, value, &mut section.entries)?,
                (None, _) if !structure.contains(&name) => return Err(self.unknown(spanned, structure)),
                (None, "reset") => {
                    for item in self.list(name, value)? {
                        section.entries.push(self.reset(item)?);
                    }
                }
                (None, "profiles") => {
                    for (name, body) in self.table(name, value, "[profiles.NAME]")? {
                        let choice = Choice { name: name.get_ref().to_string(), origin: self.origin(name) };
                        let body = self.table(name.get_ref(), body, "[profiles.NAME]")?;
                        section.profiles.push((choice, self.section(body, &["extends", "reset"])?));
                    }
                }
                (None, "when-set") => {
                    for (name, body) in self.table(name, value, "[when-set.NAME]")? {
                        let body = self.table(name.get_ref(), body, "[when-set.NAME]")?;
                        section.when_set.push((name.get_ref().to_string(), self.section(body, &[])?.entries));
                    }
                }
                (None, "secrets") => {
                    for (name, body) in self.table(name, value, "secret = [\"NAME@HOST\"], or [secrets.NAME]")? {
                        section.secrets.push((name.get_ref().to_string(), self.secret_source(name.get_ref(), body)?));
                    }
                }
                (None, _) => {
                    section.base = Some(Choice { name: self.text(name, value)?.into(), origin: self.origin(value) });
                }
            }
        }
        Ok(section)
    }

    fn unknown(&self, name: &Spanned<Cow<'_, str>>, structure: &[&str]) -> Error {
        let typed: &str = name.get_ref();
        let hint = match typed {
            "secrets" | "profiles" if self.author != Author::User => {
                format!("[{typed}.NAME] belongs in your own config; here you may mean `{}`", &typed[..typed.len() - 1])
            }
            "report" | "repo" | "quiet" => format!("it describes one run and not a policy: pass --{typed}"),
            _ => suggest(typed, &[&Key::NAMED.map(|(name, _)| name), structure].concat()),
        };
        self.error(name, format!("unknown key `{typed}`"), hint)
    }

    fn setting(&self, key: Key, value: &Value<'_>, entries: &mut Vec<Entry>) -> Result<()> {
        let items = if key.is_list() { self.list(key.name(), value)? } else { std::slice::from_ref(value) };
        if items.is_empty() && key.is_grant_list() {
            entries.push(Entry { setting: Setting::Reset(key), origin: self.origin(value) });
        }
        for item in items {
            entries.push(parse_entry(key, &self.text(key.name(), item)?, self.origin(item), self.anchors)?);
        }
        Ok(())
    }

    fn reset(&self, item: &Value<'_>) -> Result<Entry> {
        let name = self.text("reset", item)?;
        let key = Key::named(&name).filter(|key| key.is_grant_list()).ok_or_else(|| {
            let lists = Key::NAMED.iter().filter(|(_, key)| key.is_grant_list());
            let lists: Vec<&str> = lists.map(|(name, _)| *name).collect();
            self.error(item, format!("reset: `{name}` is not a list of grants"), suggest(&name, &lists))
        })?;
        Ok(Entry { setting: Setting::Reset(key), origin: self.origin(item) })
    }

    fn secret_source(&self, name: &str, body: &Value<'_>) -> Result<SecretSource> {
        let hint = "under [secrets.NAME], write either file = \"PATH\" or command = \"gh auth token\"";
        let wrong = || self.error(body, format!("secrets.{name} needs one `file` or one `command`"), hint);
        let pairs: Vec<_> = body.get_ref().as_table().ok_or_else(wrong)?.iter().collect();
        let [(key, value)] = pairs[..] else { bail!(wrong()) };
        match (key.get_ref().as_ref(), value.get_ref().as_str().filter(|text| !text.trim().is_empty())) {
            ("file", Some(path)) => Ok(SecretSource::File(self.anchors.resolve(path))),
            ("command", Some(line)) => Ok(SecretSource::Command(line.into())),
            _ => Err(wrong()),
        }
    }

    fn table<'v, 'i>(&self, key: &str, value: &'v Value<'i>, form: &str) -> Result<&'v DeTable<'i>> {
        value
            .get_ref()
            .as_table()
            .ok_or_else(|| self.error(value, format!("{key} is not a table"), format!("write {form}")))
    }

    /// A lone value is a list of one.
    fn list<'v, 'i>(&self, key: &str, value: &'v Value<'i>) -> Result<&'v [Value<'i>]> {
        match value.get_ref() {
            DeValue::Array(items) if items.len() > LONGEST_LIST => {
                Err(self.error(value, format!("{key} has more than {LONGEST_LIST} entries"), "use wildcards"))
            }
            DeValue::Array(items) => Ok(items),
            _ => Ok(std::slice::from_ref(value)),
        }
    }

    /// A value as it would be typed after its flag.
    fn text<'v>(&self, key: &str, value: &'v Value<'_>) -> Result<Cow<'v, str>> {
        let takes_numbers =
            Key::named(key).is_some_and(|key| key == Key::Publish || !key.is_list() && key != Key::Image);
        Ok(match value.get_ref() {
            DeValue::String(text) => Cow::Borrowed(text),
            DeValue::Boolean(on) if takes_numbers => on.to_string().into(),
            DeValue::Float(number) if takes_numbers => number.as_str().into(),
            DeValue::Integer(number) if takes_numbers => {
                let parsed = i64::from_str_radix(number.as_str(), number.radix());
                parsed.with_context(|| source(key, &self.origin(value)))?.to_string().into()
            }
            other => {
                let hint = match Key::named(key) {
                    Some(key) if key.is_list() => {
                        format!("write {key} = [\"...\"], each entry as you would after --{key}")
                    }
                    _ => format!("write one value: {key} = \"...\""),
                };
                bail!(self.error(value, format!("{key} cannot be a TOML {}", other.type_str()), hint))
            }
        })
    }
}
