//! The shell for an agent's commands. Models write for bash, which an image may lack.

use std::ffi::OsString;
use std::path::Path;

use crate::policy::Policy;

const BASH: &str = "/bin/bash";
const BEST_AVAILABLE: &str = r#"command -v bash >/dev/null && exec bash -c -- "$0"; exec sh -c -- "$0""#;

pub fn shell_argv(policy: &Policy, script: &str) -> Vec<OsString> {
    let has_bash = policy.image.is_none() && Path::new(BASH).exists();
    let shell: &[&str] = if has_bash { &[BASH, "-c", "--"] } else { &["sh", "-c", BEST_AVAILABLE] };
    shell.iter().chain([&script]).map(OsString::from).collect()
}
