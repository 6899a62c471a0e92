//! The user's `kubectl`, which knows the cluster and how to log in to it.

use std::io::{Seek, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::checkout::{host_program, output};

pub struct Kubectl {
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// Where a relative `KUBECONFIG` starts.
    pub cwd: PathBuf,
    /// The checkout around that folder, from which no program is taken.
    pub checkout: Option<PathBuf>,
}

impl Kubectl {
    /// What it prints, as JSON; `Null` if it prints nothing.
    pub(super) fn json(&self, args: &[&str], input: Option<&Value>) -> Result<Value> {
        let printed = self.call(&[args, &["--output=json"]].concat(), input)?;
        if printed.trim_ascii().is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&printed).context("kubectl gave no JSON")
    }

    pub(super) fn call(&self, args: &[&str], input: Option<&Value>) -> Result<Vec<u8>> {
        let mut command = host_program("kubectl", self.checkout.as_deref())?;
        command.current_dir(&self.cwd).args(args).args(self.flags());
        if let Some(input) = input {
            let mut file = tempfile::tempfile()?;
            file.write_all(input.to_string().as_bytes())?;
            file.rewind()?;
            command.arg("--filename=-").stdin(file);
        }
        output(&mut command)
    }

    /// A command line for the user to type.
    pub(super) fn line(&self, args: &[&str]) -> String {
        let flags = self.flags();
        let words = ["kubectl"].iter().chain(args).copied().chain(flags.iter().map(String::as_str));
        shlex::try_join(words).unwrap_or_default()
    }

    fn flags(&self) -> Vec<String> {
        let named = [("--context", &self.context), ("--namespace", &self.namespace)];
        named.into_iter().filter_map(|(flag, value)| Some([flag.into(), value.clone()?])).flatten().collect()
    }
}
