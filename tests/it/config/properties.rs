//! Merging an untrusted file never widens a policy, judged on the policy alone.

use std::path::Path;
use std::time::Duration;

use ignore::gitignore::GitignoreBuilder;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sandbox::policy::{Anchors, Ceiling, Entry, Key, Limits, Origin, Policy, Setting, Settings};

const PATTERNS: &[&str] = &["a", "!a", "a/", "!a/", "a/b", "!a/b", "*", "!*", "**/b", "!**/b", "\\!a", "./a", "!./a"];
const PATHS: [&str; 5] = ["a", "b", "a/b", "a/c", "!a"];

fn samples(key: Key) -> &'static [&'static str] {
    match key {
        Key::Allow => &["a.test", "*.test", "GET a.test/x*", "@npm", "localhost:80"],
        Key::AddHost => &["a.test:192.0.2.1", "a.test:192.0.2.2"],
        Key::Publish => &["80", "81:80"],
        Key::Env => &["A", "A=1", "A*", "*"],
        Key::Secret => &["A@a.test", "A@b.test"],
        Key::Mount => &["/a", "/a:rw", "/a/b", "/"],
        Key::Setup | Key::Image => &["a", "b"],
        Key::Hide | Key::HideUntracked => PATTERNS,
        Key::Write => &["review", "apply", "discard", "direct"],
        Key::Memory | Key::Disk => &["64m", "1g", "2g", "1t"],
        Key::Cpus | Key::Pids => &["1", "2", "500", "4000"],
        Key::Timeout => &["none", "0", "1s", "1h"],
        Key::Platform => &["systrap", "kvm"],
        Key::Caches | Key::FailOnDeny | Key::Cold => &["true", "false"],
    }
}

fn file() -> impl Strategy<Value = Vec<Entry>> {
    let setting = (select(Key::NAMED.map(|(_, key)| key).to_vec()), 0..1000usize).prop_map(|(key, pick)| {
        if key.is_grant_list() && pick < 150 {
            return Setting::Reset(key);
        }
        let anchors = Anchors { folder: Path::new("/"), home: Path::new("/") };
        Setting::parse(key, samples(key)[pick % samples(key).len()], anchors).unwrap()
    });
    prop::collection::vec(setting.prop_map(|setting| Entry { setting, origin: Origin::Default }), 0..30)
}

fn laid(entries: Vec<Entry>) -> Settings {
    let mut settings = Settings::new(&Limits { memory: 1 << 30, cpus: None, pids: 500, disk: 1 << 30, timeout: None });
    entries.into_iter().for_each(|entry| settings.set(entry));
    settings
}

/// For each of [`PATHS`], whether it or a folder above it is hidden.
fn hidden(patterns: &[String]) -> [bool; 5] {
    let mut builder = GitignoreBuilder::new("/");
    patterns.iter().for_each(|pattern| _ = builder.add_line(None, pattern).unwrap());
    let matcher = builder.build().unwrap();
    let in_hidden_folder =
        |path: &str| path.split_once('/').is_some_and(|(top, _)| matcher.matched(top, true).is_ignore());
    PATHS.map(|path| matcher.matched(path, false).is_ignore() || in_hidden_folder(path))
}

fn assert_limits_within(new: &Policy, old: &Policy) {
    let (new, old) = (&new.limits, &old.limits);
    assert!(new.memory <= old.memory && new.pids <= old.pids && new.disk <= old.disk);
    assert!(new.cpus.unwrap_or(f64::MAX) <= old.cpus.unwrap_or(f64::MAX));
    assert!(new.timeout.unwrap_or(Duration::MAX) <= old.timeout.unwrap_or(Duration::MAX));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::with_cases(1_000) })]

    #[test]
    fn an_untrusted_file_never_widens_a_policy(own in file(), untrusted in file()) {
        let mut settings = laid(own);
        let old = settings.policy();
        settings.tighten(untrusted);
        let new = settings.policy();

        assert_limits_within(&new, &old);
        assert!(new.network.allow.iter().all(|rule| old.network.allow.contains(rule)));
        assert!(new.caches <= old.caches && new.fail_on_deny >= old.fail_on_deny && new.spare <= old.spare);
        for (new, old) in [(&new.hide, &old.hide), (&new.hide_untracked, &old.hide_untracked)] {
            assert!(hidden(new).iter().zip(hidden(old)).all(|(new, old)| *new >= old));
        }
        // Everything else, also a field that is added later, is exactly as it was.
        let mut rest = Policy { limits: old.limits.clone(), caches: old.caches, fail_on_deny: old.fail_on_deny, spare: old.spare, ..new };
        (rest.hide, rest.hide_untracked) = (old.hide.clone(), old.hide_untracked.clone());
        rest.network.allow.clone_from(&old.network.allow);
        assert_eq!(serde_json::to_value(rest).unwrap(), serde_json::to_value(old).unwrap());
    }

    #[test]
    fn nothing_passes_a_ceiling(own in file(), caps in file()) {
        let is_capped = |entry: &Entry| matches!(entry.setting.key(), Key::Memory | Key::Cpus | Key::Pids | Key::Disk | Key::Timeout | Key::Mount);
        let mut most = laid(own.clone());
        let mut caps: Vec<Entry> = caps.into_iter().filter(is_capped).collect();
        // A file gives each key once.
        caps.sort_by_key(|entry| entry.setting.key().name());
        caps.dedup_by_key(|entry| entry.setting.key());
        let caps_mounts = caps.iter().any(|entry| entry.setting.key() == Key::Mount);
        if caps_mounts {
            most.set(Entry { setting: Setting::Reset(Key::Mount), origin: Origin::Default });
        }
        caps.iter().for_each(|entry| most.set(entry.clone()));

        let mut settings = laid(own);
        let asked = settings.policy();
        Ceiling::new(caps).unwrap().impose(&mut settings, Setting::clone).unwrap();
        let (given, most) = (settings.policy(), most.policy());
        assert_limits_within(&given, &most);
        assert_limits_within(&given, &asked);
        for grant in &given.mount {
            assert!(asked.mount.contains(grant));
            assert!(most.mount.iter().any(|cap| grant.path.starts_with(&cap.path) && grant.writable <= cap.writable));
        }
    }
}
