//! The network, tried against servers of our own on loopback.

mod clients;
mod endings;
mod island;
mod javascript;
mod presets;
mod refusals;
mod registries;
mod requests;
mod secrets;
pub mod server;
mod settings;
mod streams;
mod tools;

use std::path::Path;
use std::process::Command;

use sandbox::policy::network::NetEvent;

use crate::support::{Done, Finish, World};
use server::Server;

/// The names that every [`Server`] has a certificate for. Each run maps them to loopback.
const NAMES: [&str; 4] = ["ok.test", "other.test", "files.test", "a.wild.test"];

trait Networked {
    /// `sandbox run`, for a user who trusts the servers' CA.
    fn networked(&self, flags: &[&str], script: &str) -> Command;

    fn net(&self, flags: &[&str], script: &str) -> Done {
        self.networked(flags, script).done()
    }

    /// The network's events in the last run's log, one to a line.
    fn log(&self) -> String;
}

impl Networked for World {
    fn networked(&self, flags: &[&str], script: &str) -> Command {
        let ca = self.base.join("trust/ca.pem");
        self.write(&ca, server::ca_pem());
        let mut command = self.sandbox(["run"]);
        command.args(NAMES.map(|name| format!("--add-host={name}:127.0.0.1")));
        command.env("SSL_CERT_FILE", ca);
        command.arg("--timeout=3m").args(flags).args(["--", "sh", "-ec", script]);
        command
    }

    fn log(&self) -> String {
        let records = self.sandbox(["log", "--json"]).done().ok();
        let events = records.lines().filter_map(|line| serde_json::from_str::<NetEvent>(line).ok());
        events.map(|event| format!("{event}\n")).collect()
    }
}

/// Gives the user the toolchain that built the tests.
fn with_cargo(mut run: Command) -> Command {
    let programs = Path::new(env!("CARGO")).parent().unwrap();
    run.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", programs.display()));
    run.envs(option_env!("RUSTUP_HOME").map(|home| ("RUSTUP_HOME", home)));
    run
}

/// The lines in which the tool reports a refusal.
fn refusals(done: &Done) -> Vec<&str> {
    done.stderr.lines().filter(|line| line.starts_with("sandbox: refused") && !line.contains(" times)")).collect()
}

/// `--allow` for all traffic to a server as `ok.test`.
fn allow(server: &Server) -> String {
    format!("--allow=ok.test:{}", server.port)
}
