//! The smallest `allow` list that covers what some runs tried.

use std::collections::BTreeMap;

use serde::Serialize;

use super::hosts::{Hosts, argument_of};
use crate::policy::network::{HostEntry, Rule, Target};

/// Beyond this many paths for one method and host, one rule for their common folder takes their place.
const MOST_PATHS: usize = 5;

#[derive(Debug, Default, Serialize)]
pub struct Suggestion {
    pub allow: Vec<Rule>,
    /// Those of `allow` that cover something that was refused.
    pub new: Vec<Rule>,
    pub add_host: Vec<HostEntry>,
}

/// Every suggestion has been parsed as a rule, whatever the guest made up.
pub fn suggest<'a>(runs: impl IntoIterator<Item = &'a Hosts>) -> Suggestion {
    let (mut used, mut wanted, mut add_host) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for hosts in runs {
        for (rows, rules) in [(&hosts.allowed, &mut used), (&hosts.refused, &mut wanted)] {
            let parsed = rows.iter().filter_map(|row| row.rule.as_ref()?.parse::<Rule>().ok());
            rules.extend(parsed.map(|rule| (rule.to_string(), rule)));
        }
        let pinned = hosts.refused.iter().filter_map(|row| argument_of("--add-host", row.flag.as_ref()?));
        add_host.extend(
            pinned.filter_map(|text| Some((text.parse::<HostEntry>().ok()?, text))).map(|(entry, text)| (text, entry)),
        );
    }
    let all = used.values().cloned().chain(by_folder(wanted.values()));
    let all: BTreeMap<String, Rule> = all.map(|rule| (rule.to_string(), rule)).collect();
    // A refusal asks for one host, so only a rule that was used, or one for that same host, can cover it.
    let mut by_host: BTreeMap<String, Vec<&Rule>> = BTreeMap::new();
    all.values().for_each(|rule| by_host.entry(host_of(rule)).or_default().push(rule));
    let is_covered = |rule: &Rule| {
        let mut wider = used.values().chain(by_host[&host_of(rule)].iter().copied());
        wider.any(|wide| wide.covers(rule) && !rule.covers(wide))
    };
    let allow: Vec<Rule> = all.values().filter(|rule| !is_covered(rule)).cloned().collect();
    let new = allow.iter().filter(|rule| !used.contains_key(&rule.to_string())).cloned().collect();
    Suggestion { allow, new, add_host: add_host.into_values().collect() }
}

fn host_of(rule: &Rule) -> String {
    match rule {
        Rule::Target(target) => Target { method: None, port: None, path: None, ..target.clone() }.to_string(),
        Rule::Preset(preset) => preset.to_string(),
    }
}

fn by_folder<'a>(rules: impl Iterator<Item = &'a Rule>) -> Vec<Rule> {
    let (mut groups, mut merged) = (BTreeMap::<String, Vec<&Rule>>::new(), Vec::new());
    for rule in rules {
        let text = rule.to_string();
        groups.entry(text[..text.find('/').unwrap_or(text.len())].into()).or_default().push(rule);
    }
    for (place, group) in groups {
        let texts: Vec<String> = group.iter().map(ToString::to_string).collect();
        let folders = texts[0].rmatch_indices('/').map(|(at, _)| &texts[0][..=at]);
        let common = folders.into_iter().find(|folder| texts.iter().all(|text| text.starts_with(folder)));
        match format!("{}*", common.unwrap_or(&format!("{place}/"))).parse() {
            Ok(rule) if group.len() > MOST_PATHS => merged.push(rule),
            _ => merged.extend(group.into_iter().cloned()),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::HostCount;

    #[test]
    fn covered_rules_go_and_many_paths_become_their_folder() {
        let rows = |rules: &[String]| {
            rules.iter().map(|rule| HostCount { rule: Some(rule.clone()), ..HostCount::default() }).collect()
        };
        let mut refused: Vec<String> = (0..9).map(|n| format!("GET api.test/v1/items/{n}")).collect();
        refused
            .extend(["POST api.test/v1/login", "a.cdn.test", "b.test", "GET b.test/x", "\"]\nevil"].map(String::from));
        let hosts = Hosts { allowed: rows(&["*.cdn.test".into(), "@npm".into()]), refused: rows(&refused) };
        let suggestion = suggest([&hosts]);
        let texts = |rules: &[Rule]| rules.iter().map(ToString::to_string).collect::<Vec<_>>();
        let new = ["GET api.test/v1/items/*", "POST api.test/v1/login", "b.test"];
        assert_eq!(texts(&suggestion.allow), [&["*.cdn.test", "@npm"], &new[..]].concat());
        assert_eq!(texts(&suggestion.new), new);
    }
}
