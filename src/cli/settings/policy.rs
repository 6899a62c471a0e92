//! `sandbox policy`.

use anyhow::Result;
use serde_json::{Value, json};

use super::reach::Reach;
use super::{Flags, Preview};
use crate::cli::{Context, Exit, print, print_json, say};
use crate::config::{Loaded, Reason, Trust, Withheld};
use crate::limits;
use crate::policy::{Entry, Key, Origin, Policy, WriteMode};
use crate::text::GuestText;

const WIDTH: usize = 100;
const MOST_BUILT_IN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let preview = Preview::of(&self.flags, context)?;
        let (Preview { checkout, loaded, .. }, reach) = (&preview, Reach::of(&preview, &context.dirs)?);
        if self.json {
            print_json(&as_json(loaded, &reach))?;
        } else {
            let mut page = format!("A command run in {}, ", GuestText::new(&checkout.root.display().to_string()));
            page += &format!("with the profile {}:\n", GuestText::new(&loaded.origins.profile));
            page.extend(in_plain_words(&loaded.policy).iter().map(|line| wrap("  - ", line.split(' '), " ")));
            for (title, items) in reach.sections().iter().filter(|(_, items)| !items.is_empty()) {
                page += &format!("\n{title}:\n{}", wrap("  ", items.iter().map(String::as_str), ", "));
            }
            print(page + &settings(loaded))?;
        }
        loaded.notices.iter().for_each(say);
        Ok(Exit::OK)
    }
}

fn in_plain_words(policy: &Policy) -> Vec<String> {
    let list = |items: Vec<String>| items.join(", ");
    let root = policy.image.as_ref().map_or("this machine's toolchains".into(), |image| format!("the image {image}"));
    let caches = if policy.caches { "private copies of your package caches" } else { "empty package caches" };
    let mut lines = vec![
        "runs on gVisor's kernel, as a user without privileges".to_owned(),
        format!("sees the checkout without its hidden files, {root} (read-only), {caches}, and a fresh home"),
    ];
    lines.extend(policy.mount.iter().map(|grant| {
        format!("can {} {}", if grant.writable { "read and directly change" } else { "read" }, grant.path.display())
    }));
    lines.push(
        match policy.write {
            WriteMode::Review => "changes a draft, which reaches the checkout only when you run `sandbox apply`",
            WriteMode::Apply => "changes a draft, which is applied to the checkout if the command succeeds",
            WriteMode::Discard => "changes a draft, which is dropped when the command ends",
            WriteMode::Direct => "changes the checkout directly, with no review",
        }
        .into(),
    );
    let network = &policy.network;
    lines.push(match network.allow.as_slice() {
        [] => "reaches no network".into(),
        rules => format!("reaches only {}", list(rules.iter().map(ToString::to_string).collect())),
    });
    lines.extend(network.publish.iter().map(|port| format!("can be reached from this machine on {port}")));
    lines.extend(network.secret.iter().map(|grant| format!("can use, but never holds, the secret {grant}")));
    lines.push(format!("is held to the limits below by {}", limits::enforcement()));
    lines
}

fn settings(loaded: &Loaded) -> String {
    let origins = &loaded.origins;
    let mut page = String::from("\nSettings, and where each came from:\n");
    for (_, key) in Key::NAMED {
        page += &rows(key, &origins.settings.of(key).collect::<Vec<_>>());
    }
    if let Some((path, trust)) = &origins.checkout_file {
        let state = match trust {
            Trust::Trusted => "is trusted",
            Trust::Untrusted => "is not trusted: it can only hide paths and lower limits",
            Trust::Changed => "has changed since it was trusted: it can only hide paths and lower limits",
        };
        page += &format!("\n{} {state}.\n", GuestText::new(&path.display().to_string()));
    }
    if !origins.withheld.is_empty() {
        page += "\nAsked for, and not in force:\n";
        page.extend(origins.withheld.iter().map(withheld_line));
    }
    if !origins.ceiling.entries().is_empty() {
        page += "\nThe most that this machine's administrator permits:\n";
        page.extend(origins.ceiling.entries().iter().map(|entry| rows(entry.setting.key(), &[entry])));
    }
    page
}

/// One row for each run of values that share an origin.
fn rows(key: Key, entries: &[&Entry]) -> String {
    let runs = entries.chunk_by(|a, b| a.origin == b.origin).map(|run| {
        let mut words: Vec<String> = run.iter().map(|entry| entry.setting.to_string()).collect();
        // What the long built-in lists come to here is shown above.
        if matches!(run[0].origin, Origin::Profile(_)) && words.len() > MOST_BUILT_IN {
            words[MOST_BUILT_IN - 1] = format!("and {} more that --json lists", words.len() + 1 - MOST_BUILT_IN);
            words.truncate(MOST_BUILT_IN);
        }
        if let Some(last) = words.last_mut() {
            *last += &format!("  ({})", run[0].origin);
        }
        wrap(&format!("  {key:16}"), words.iter().map(String::as_str), ", ")
    });
    runs.collect()
}

/// `words` after `lead`, on as many lines as they need.
fn wrap<'a>(lead: &str, words: impl Iterator<Item = &'a str>, separator: &str) -> String {
    let (mut text, mut column) = (lead.to_owned(), lead.len());
    for (index, word) in words.map(|word| GuestText::new(word).to_string()).enumerate() {
        if index > 0 && column + separator.len() + word.len() >= WIDTH {
            text += &format!("{}\n{}", separator.trim_end(), " ".repeat(lead.len()));
            column = lead.len();
        } else if index > 0 {
            text += separator;
            column += separator.len();
        }
        text += &word;
        column += word.len();
    }
    text + "\n"
}

pub(super) fn withheld_line(one: &Withheld) -> String {
    let why = match one.reason {
        Reason::NeedsTrust => "needs `sandbox trust`",
        Reason::UserOnly => "only a flag or your own config can ask for this",
        Reason::Ceiling => "above the administrator's ceiling",
    };
    format!("  {:16}{}\n", one.key, GuestText::new(&format!("{}  ({}; {why})", one.value, one.origin)))
}

pub(super) fn withheld_json(one: &Withheld) -> Value {
    json!({ "key": one.key, "value": one.value, "origin": origin_json(&one.origin), "reason": one.reason })
}

fn origin_json(origin: &Origin) -> Value {
    let (kind, place) = match origin {
        Origin::Default => return json!({ "kind": "default" }),
        Origin::Flag => return json!({ "kind": "flag" }),
        Origin::Profile(name) => return json!({ "kind": "profile", "name": name }),
        Origin::User(place) => ("user", place),
        Origin::Checkout(place) => ("checkout", place),
        Origin::Ceiling(place) => ("ceiling", place),
    };
    json!({ "kind": kind, "file": place.file.display().to_string(), "line": place.line })
}

fn as_json(loaded: &Loaded, reach: &Reach) -> Value {
    let origins = &loaded.origins;
    let entries = |entries: &[Entry]| -> Vec<Value> {
        let one = |Entry { setting, origin }: &Entry| json!({ "key": setting.key().name(), "value": setting.to_string(), "origin": origin_json(origin) });
        entries.iter().map(one).collect()
    };
    json!({
        "version": 1,
        "enforcement": limits::enforcement(),
        "profile": origins.profile,
        "settings": entries(origins.settings.entries()),
        "reach": reach,
        "checkout_file": origins.checkout_file.as_ref().map(|(path, trust)| json!({ "path": path, "trust": trust })),
        "withheld": origins.withheld.iter().map(withheld_json).collect::<Vec<_>>(),
        "ceiling": entries(origins.ceiling.entries()),
    })
}
