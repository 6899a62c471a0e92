//! The shell for an agent's commands. Models write for bash, which an image may lack.

use std::ffi::OsString;
use std::path::Path;

use crate::policy::{Policy, names_variable};

const BASH: &str = "/bin/bash";
const BEST_AVAILABLE: &str = r#"command -v bash >/dev/null && exec bash -c -- "$0"; exec sh -c -- "$0""#;

/// bash's keywords and builtins, less `true` and `false`, whose programs do the same.
const OWN_WORDS: &str = ". : alias bg bind break builtin caller case cd command compgen complete compopt continue coproc \
    declare dirs disown do done echo elif else enable esac eval exec exit export fc fg fi for function getopts hash help \
    history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set \
    shift shopt source suspend test then time times trap type typeset ulimit umask unalias unset until wait while";

pub fn shell_argv(policy: &Policy, script: &str) -> Vec<OsString> {
    if policy.image.is_some() || !Path::new(BASH).exists() {
        return ["sh", "-c", BEST_AVAILABLE, script].map(OsString::from).into();
    }
    let has_start_file = policy.env.iter().any(|grant| names_variable(&grant.name, b"BASH_ENV"));
    let words = plain_words(script).filter(|_| !has_start_file).unwrap_or_else(|| vec![BASH, "-c", "--", script]);
    words.into_iter().map(OsString::from).collect()
}

/// The words of a script for which bash would only start one program. Under gVisor, starting bash costs as much again.
fn plain_words(script: &str) -> Option<Vec<&str>> {
    let words: Vec<_> = script.split_ascii_whitespace().collect();
    let is_program = |name: &&str| !name.contains('=') && OWN_WORDS.split(' ').all(|own| own != *name);
    let is_plain = script.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _-./:@+,=".contains(&byte));
    (is_plain && words.first().is_some_and(is_program)).then_some(words)
}
