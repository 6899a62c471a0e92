//! Which registry addresses the guest may see. Some services take their token in the path or the query.
//!
//! Nothing marks such a token, so a path is withheld unless there is a reason to hold it public. A
//! stand-in that the proxy swaps would need no reason, but lock files would record it.

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::audit::own_credentials;

/// Stands for an address that the guest may not see. With none, a tool would ask its public registry for private names.
pub const WITHHELD: &str = "https://withheld.invalid/";
pub const WITHHELD_HOST: &str = "withheld.invalid";
pub const WHY_WITHHELD: &str = "may hold a token; give the token as a login, write the address out, and add \
    --allow 'GET HOST/PATH/*'";

/// The words of the protocols' own paths, and of mirrors'. A path made of these alone is no secret.
const COMMON: &str = "all api basic cargo central cpu crates cu dev f git go golang goproxy group groups hosted index internal io \
    local m maven mirror mirrors nexus nightly node npm npmjs p packages pip private proxy pub public py pypi python \
    registry release releases remote repo repos repositories repository rocm rust simple snapshot snapshots sparse \
    stable staging sum sumdb test v virtual web whl xpu";
/// As in `cu124` or `rocm6.2.4`.
const MOST_DIGITS: usize = 4;

/// Where repository managers put the names that people choose. Each of them takes its login in a header.
const LAYOUTS: [&str; 11] = [
    // Artifactory
    "artifactory/api/*/*",
    "artifactory/*",
    // Nexus
    "repository/*",
    "content/groups/*",
    "content/repositories/*",
    // GitLab
    "api/v4/projects/*",
    "api/v4/groups/*",
    // Azure Artifacts
    "*/_packaging/*",
    "*/*/_packaging/*",
    // Gitea and Forgejo
    "api/packages/*",
    // devpi
    "*/*/+simple",
];

/// A word in the host name of a service whose paths have no fixed word, and how many names its users choose there.
const SERVICES: [(&str, usize); 16] = [
    ("bitbucket", 2),
    ("buildkite", 2),
    ("bytesafe", 2),
    ("cloudrepo", 1),
    ("cloudsmith", 2),
    ("codeartifact", 1),
    ("fury", 1),
    ("github", 2),
    ("gitlab", 3),
    ("jetbrains", 2),
    ("jfrog", 2),
    ("myget", 1),
    ("packagecloud", 2),
    // Google's Artifact Registry
    ("pkg", 2),
    ("proget", 1),
    ("pulp", 2),
];

/// No service issues a shorter token.
const SHORTEST_TOKEN: usize = 8;
const LONGEST_WORD: usize = 15;
/// The names of machines are less like words than those of repositories.
const SHORTEST_TOKEN_IN_HOST: usize = 12;
const LONGEST_NAME_IN_HOST: usize = 24;
/// Of letters or of digits, in such a name.
const MOST_RUNS: usize = 4;
/// Between a letter and a digit, in all the dashed parts of such a name.
const MOST_SWITCHES: usize = 7;
/// A project's number fits.
const LONGEST_NUMBER: usize = 10;
/// In a host name, so does a cloud account's.
const LONGEST_NUMBER_IN_HOST: usize = 12;
/// Folders whose next name is the token.
const LABELS: [&str; 5] = ["t", "auth", "key", "priv", "token"];

/// Whether a variable gave the URL `expanded` any of its path, or only a part of its host name. That is likely a token.
pub fn has_variable_part(written: &str, expanded: &str) -> bool {
    let Some(url) = Url::parse(expanded).ok().filter(|_| written.contains("${")) else { return false };
    let authority = written.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit('@').next());
    authority.is_some_and(|host| host.contains("}.") || host.contains("}-"))
        || !written.contains(url.path().trim_end_matches('/'))
}

/// Whether no name beneath the registered domain looks like a token.
pub fn has_plain_host(url: &Url) -> bool {
    let Some(Host::Domain(host)) = url.host() else { return true };
    let is_switch = |one: u8, other: u8| one.is_ascii_digit() && other.is_ascii_alphabetic();
    let is_token = |name: &str| {
        let is_uuid = name.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        let is_labelled = name.split(['-', '_']).any(|word| ["token", "secret"].contains(&word));
        let switches =
            name.as_bytes().array_windows().filter(|&&[one, next]| is_switch(one, next) || is_switch(next, one));
        is_uuid
            || switches.count() > MOST_SWITCHES
            || name.split(['-', '_']).any(is_random)
            || name.len() >= SHORTEST_TOKEN && (is_labelled || is_own_credential(name))
    };
    !host.trim_end_matches('.').rsplit('.').skip(2).any(is_token)
}

/// People run words and numbers together in the names of machines: `use1nexusprd01`. A token has few vowels, or
/// changes between letters and digits all the time.
fn is_random(part: &str) -> bool {
    let runs = part.as_bytes().chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit());
    let letters = part.bytes().filter(u8::is_ascii_alphabetic).count();
    let is_hex =
        part.bytes().all(|byte| byte.is_ascii_hexdigit()) && (letters > 0 || part.len() > LONGEST_NUMBER_IN_HOST);
    part.len() >= SHORTEST_TOKEN_IN_HOST
        && (is_hex || vowels(part) * 5 < letters || runs.count() > MOST_RUNS || part.len() > LONGEST_NAME_IN_HOST)
}

fn vowels(text: &str) -> usize {
    text.chars().filter(|c| "aeiouyAEIOUY".contains(*c)).count()
}

/// `has_login` says whether the user logs in to this registry by other means, so that its address need not.
pub fn has_plain_path(url: &Url, has_login: impl FnOnce() -> bool) -> bool {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    let names: Vec<&str> = path.split('/').collect();
    let is_token = |&[folder, name]: &[&str; 2]| looks_like_token(folder, name);
    let has_query = url.query().is_some_and(|query| !query.is_empty());
    // SSH and a cloud's storage let nobody in for knowing a path.
    let is_explained =
        || !url.scheme().contains("http") || is_known(&names) || fits_service(url, &names) && has_login();
    !has_query && !names.array_windows().any(is_token) && is_explained()
}

/// Whether the path has no name beyond those that the service at this host lets its users choose.
fn fits_service(url: &Url, names: &[&str]) -> bool {
    let chosen = names.iter().filter(|name| !is_common(name)).count();
    let mut words = url.host_str().unwrap_or_default().split(['.', '-']);
    words.any(|word| SERVICES.iter().any(|&(service, most)| service == word && chosen <= most))
}

/// Whether every name is a common one, or has its place in a layout.
fn is_known(names: &[&str]) -> bool {
    let fits = |layout: &&str| {
        let layout: Vec<&str> = layout.split('/').collect();
        names.split_at_checked(layout.len()).is_some_and(|(start, rest)| {
            layout.iter().zip(start).all(|(wanted, name)| ["*", name].contains(wanted))
                && rest.iter().all(|name| is_common(name))
        })
    };
    names.split_first().is_none_or(|(first, rest)| LAYOUTS.iter().any(fits) || is_common(first) && is_known(rest))
}

fn is_common(name: &str) -> bool {
    let mut words = name.split(|c: char| c.is_ascii_digit() || "-_.+".contains(c)).filter(|word| !word.is_empty());
    name.bytes().filter(u8::is_ascii_digit).count() <= MOST_DIGITS
        && words.all(|word| COMMON.split(' ').any(|common| word.eq_ignore_ascii_case(common)))
}

/// Such a name is withheld wherever it stands.
fn looks_like_token(folder: &str, name: &str) -> bool {
    name.len() >= SHORTEST_TOKEN && (LABELS.contains(&folder) || !is_made_of_words(name) || is_credential(name))
}

fn is_credential(name: &str) -> bool {
    let lower = name.to_lowercase();
    ["token", "secret"].iter().any(|word| lower.contains(word)) || is_own_credential(name)
}

fn is_own_credential(name: &str) -> bool {
    own_credentials().iter().any(|(_, value)| value.eq_ignore_ascii_case(name.as_bytes()))
}

fn is_made_of_words(name: &str) -> bool {
    let is_number = |part: &str| part.len() <= LONGEST_NUMBER && part.bytes().all(|byte| byte.is_ascii_digit());
    name.split(['-', '_', '.', '@', '+', ' ']).all(|part| is_number(part) || is_word(part))
}

/// `releases`, `maven2`, `cu124`, `NPM`, `k8s` or `TeamFeed`.
fn is_word(part: &str) -> bool {
    let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_lower = |hump: &str| hump.len() <= LONGEST_WORD && hump.bytes().all(|byte| byte.is_ascii_lowercase());
    let humps: Vec<&str> = letters.split(|c: char| c.is_ascii_uppercase()).collect();
    let capitals = &humps[1..];
    let has_few_capitals = capitals.len() <= (letters.len() / 4).max(2) && !capitals.contains(&"");
    let is_spelled = has_few_capitals && humps.into_iter().all(is_lower);
    let is_short = part.len() <= 4 && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_short
        || is_spelled && part.len() - letters.len() <= 3 && (letters.len() < 8 || vowels(letters) * 5 >= letters.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_shown(path: &str, has_login: bool) -> bool {
        is_shown_at("ok.test", path, has_login)
    }

    fn is_shown_at(host: &str, path: &str, has_login: bool) -> bool {
        let url = format!("https://{host}/{path}").parse().unwrap();
        has_plain_host(&url) && has_plain_path(&url, || has_login)
    }

    #[test]
    fn a_token_in_the_host_name_is_withheld_and_the_names_of_machines_are_not() {
        for name in [
            "xk3vpq9lmzt7rbwc",
            "123456789012345",
            "a1e2i3o4u5a6",
            "6f1c2a9e-1234-4abc-9def-0123456789ab.npm",
            "a.my-token",
            "qzkxwvbnmtrp",
            "x7k2p9qz-m4n8v1bw-t5r3y6uc",
        ] {
            assert!(!is_shown_at(&format!("{name}.ok.test"), "", true), "{name}");
        }
        for name in
            ["nexus3prod", "artifactory01.k8s", "europe-west4-npm", "my_domain-111122223333.d.codeartifact.us-east-1"]
        {
            assert!(is_shown_at(&format!("{name}.ok.test"), "", false), "{name}");
        }
        for name in [
            "nexusrepomanager",
            "use1nexusprd01.corp",
            "nexus.prod2useast1",
            "internationalbank",
            "secretescapes",
            "use1-k8s-nexus3-prd01",
        ] {
            assert!(is_shown_at(&format!("{name}.ok.test"), "", false), "{name}");
        }
        let is_variable = |written| has_variable_part(written, "https://a.ok.test/npm");
        assert!(
            is_variable("https://${A}.ok.test/npm")
                && !is_variable("https://me:${A}@${B}/npm")
                && !is_variable("https://a.ok.test/npm")
        );
    }

    #[test]
    fn the_paths_of_mirrors_and_repository_managers_are_shown() {
        let paths = "artifactory/api/npm/npm-virtual-prod2/ nexus/repository/our-libraries api/v4/projects/48213377/packages/pypi/simple
            MyCompany/_packaging/TeamFeed@Release/npm/registry/ root/pypi/+simple/ whl/nightly/cu124 pypi/web/simple maven2
            api/v4/groups/7/-/packages/maven artifactory/api/pypi/wheels/simple";
        for path in paths.split_whitespace().chain([""]) {
            assert!(is_shown(path, false), "{path}");
        }
    }

    #[test]
    fn any_other_path_is_shown_only_beside_a_login_at_a_service_with_room_for_its_names() {
        for path in ["correct-horse-battery/me/", "npm/hunter2", "1234-5678", "repository/npm/sesame", "a/repository/b"]
        {
            assert!(
                !is_shown(path, true)
                    && !is_shown_at("pkg.ok.test", path, false)
                    && is_shown_at("pkg.ok.test", path, true),
                "{path}"
            );
        }
        assert!(is_shown_at("fury.test", "me/", true) && !is_shown_at("fury.test", "sesame/me/", true));
    }

    #[test]
    fn the_forms_that_tokens_take_are_withheld_even_then() {
        let paths = "Xk3vPq9LmZt7RbWc/org/repo/ wZqLmTvRbKcXnHpD/ 1aB2c-x9Yw8Vu7Ts6Rq5/me priv/abcdefabcdef/me simple?key=x
            F/feed/6f1c2a9e-1234-4abc-9def-0123456789ab/npm repository/0123456789abcdef0123/ qzkxwvbnmtrp/ npm;k=abc my-secret-token/";
        for path in paths.split_whitespace() {
            assert!(!is_shown_at("gitlab.test", path, true), "{path}");
        }
    }
}
