//! Which registry addresses the guest may see. Some services take their token in the path or the query.
//!
//! Nothing marks such a token, so a path is withheld unless there is a reason to hold it public. A
//! stand-in that the proxy swaps would need no reason, but lock files would record it.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::audit::own_credentials;

/// Stands for an address that the guest may not see. With none, a tool would ask its public registry for private names.
pub const WITHHELD: &str = "https://withheld.invalid/";
pub const WITHHELD_HOST: &str = "withheld.invalid";
pub const WHY_WITHHELD: &str = "may hold a token; give the token as a login, or if there is none, write the address out and \
    add --allow 'GET HOST/PATH/*'";

/// The words of the protocols' own paths, and of mirrors'. A path made of these alone is no secret.
const COMMON: &str = "all api cargo central cpu crates cu dev git go golang goproxy group groups hosted index internal io \
    local m maven mirror mirrors nexus nightly node npm npmjs packages pip private proxy pub public py pypi python \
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

/// No service issues a shorter token.
const SHORTEST_TOKEN: usize = 8;
const LONGEST_WORD: usize = 15;
/// A project's number fits.
const LONGEST_NUMBER: usize = 10;
/// Folders whose next name is the token.
const LABELS: [&str; 5] = ["t", "auth", "key", "priv", "token"];

/// Whether a variable gave the URL `expanded` any of its path, which is then likely to hold a token.
pub fn has_variable_path(written: &str, expanded: &str) -> bool {
    written.contains("${") && Url::parse(expanded).is_ok_and(|url| !written.contains(url.path().trim_end_matches('/')))
}

/// `has_login` says whether the user logs in to this registry by other means, so that its address need not.
pub fn is_public(url: &Url, has_login: impl FnOnce() -> bool) -> bool {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    let names: Vec<&str> = path.split('/').collect();
    let is_token = |pair: &[&str]| looks_like_token(pair[0], pair[1]);
    let has_query = url.query().is_some_and(|query| !query.is_empty());
    !has_query && !names.windows(2).any(is_token) && (is_known(&names) || has_login())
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
    ["token", "secret"].iter().any(|word| lower.contains(word))
        || own_credentials().iter().any(|(_, value)| value == name.as_bytes())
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
    let vowels = letters.chars().filter(|c| "aeiouyAEIOUY".contains(*c)).count();
    let is_short = part.len() <= 4 && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_short || is_spelled && part.len() - letters.len() <= 3 && (letters.len() < 8 || vowels * 5 >= letters.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_shown(path: &str, has_login: bool) -> bool {
        is_public(&format!("https://ok.test/{path}").parse().unwrap(), || has_login)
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
    fn any_other_path_is_shown_only_beside_a_login() {
        for path in ["correct-horse-battery/me/", "npm/hunter2", "1234-5678", "repository/npm/sesame", "a/repository/b"]
        {
            assert!(!is_shown(path, false) && is_shown(path, true), "{path}");
        }
    }

    #[test]
    fn the_forms_that_tokens_take_are_withheld_even_then() {
        let paths = "Xk3vPq9LmZt7RbWc/org/repo/ wZqLmTvRbKcXnHpD/ 1aB2c-x9Yw8Vu7Ts6Rq5/me priv/abcdefabcdef/me simple?key=x
            F/feed/6f1c2a9e-1234-4abc-9def-0123456789ab/npm repository/0123456789abcdef0123/ qzkxwvbnmtrp/ npm;k=abc my-secret-token/";
        for path in paths.split_whitespace() {
            assert!(!is_shown(path, true), "{path}");
        }
    }
}
