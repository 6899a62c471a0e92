//! The flags that shape a policy, shared by every verb that starts a sandbox.

use std::path::Path;

use anyhow::Result;
use clap::ValueHint;

use crate::checkout::Checkout;
use crate::cli::Context;
use crate::config::{Loaded, Request};
use crate::limits;
use crate::policy::{Anchors, Key, Setting};

/// Values stay text here, so that flags and files go through one parser.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct Flags {
    /// Start from a named policy: default, strict, agent, or one from your config
    #[arg(long, value_name = "NAME", overrides_with = "profile")]
    pub profile: Option<String>,
    /// Let the command reach a host: [METHOD ]host[:port][/path*], *.host, localhost:PORT, or a preset such as @npm
    #[arg(long, value_name = "RULE")]
    pub allow: Vec<String>,
    /// Resolve NAME to IP, whatever its range; it still needs --allow
    #[arg(long, value_name = "NAME:IP")]
    pub add_host: Vec<String>,
    /// Serve a port of the sandbox on the host's loopback
    #[arg(long, value_name = "[HOST:]GUEST")]
    pub publish: Vec<String>,
    /// Pass a variable from the host, or set it
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// Let the command use the host's variable NAME towards HOST, without ever holding it
    #[arg(long, value_name = "NAME@HOST[:PORT]")]
    pub secret: Vec<String>,
    /// Show a host path, read-only unless it ends in :rw
    #[arg(long, value_name = "PATH[:ro|rw]", value_hint = ValueHint::AnyPath)]
    pub mount: Vec<String>,
    /// Hide paths of the checkout, written as in .gitignore
    #[arg(long, value_name = "GLOB")]
    pub hide: Vec<String>,
    /// Hold changes for review (the default), apply them on success, discard them, or write them directly
    #[arg(long, value_name = "MODE", overrides_with = "write", ignore_case = true,
          value_parser = ["review", "apply", "discard", "direct"])]
    pub write: Option<String>,
    /// Cap memory, files in /tmp included, such as 512m or 4g
    #[arg(long, value_name = "SIZE", overrides_with = "memory")]
    pub memory: Option<String>,
    /// Cap the CPUs in use, such as 2 or 0.5
    #[arg(long, value_name = "N", overrides_with = "cpus")]
    pub cpus: Option<String>,
    /// Cap the number of processes and threads
    #[arg(long, value_name = "N", overrides_with = "pids")]
    pub pids: Option<String>,
    /// Cap what the command may write to disk, such as 10g
    #[arg(long, value_name = "SIZE", overrides_with = "disk")]
    pub disk: Option<String>,
    /// End the command after this long, such as 90s or 1h30m, with exit status 124
    #[arg(long, value_name = "DURATION", overrides_with = "timeout")]
    pub timeout: Option<String>,
    /// Use an OCI image as the root, in place of the host's toolchains
    #[arg(long, value_name = "REF", overrides_with = "image")]
    pub image: Option<String>,
    /// How gVisor intercepts system calls
    #[arg(long, value_name = "NAME", overrides_with = "platform", ignore_case = true, value_parser = ["systrap", "kvm"])]
    pub platform: Option<String>,
    /// Fail if any connection or request was refused
    #[arg(long, overrides_with = "fail_on_deny")]
    pub fail_on_deny: bool,
    /// Neither use nor leave a sandbox booted ahead of time
    #[arg(long, overrides_with = "cold")]
    pub cold: bool,
}

impl Flags {
    fn values(&self) -> Vec<(Key, &str)> {
        let values: [(Key, &[String]); 15] = [
            (Key::Allow, &self.allow),
            (Key::AddHost, &self.add_host),
            (Key::Publish, &self.publish),
            (Key::Env, &self.env),
            (Key::Secret, &self.secret),
            (Key::Mount, &self.mount),
            (Key::Hide, &self.hide),
            (Key::Write, self.write.as_slice()),
            (Key::Memory, self.memory.as_slice()),
            (Key::Cpus, self.cpus.as_slice()),
            (Key::Pids, self.pids.as_slice()),
            (Key::Disk, self.disk.as_slice()),
            (Key::Timeout, self.timeout.as_slice()),
            (Key::Image, self.image.as_slice()),
            (Key::Platform, self.platform.as_slice()),
        ];
        let values = values.into_iter().flat_map(|(key, texts)| texts.iter().map(move |text| (key, text.as_str())));
        let switches = [(Key::FailOnDeny, self.fail_on_deny), (Key::Cold, self.cold)];
        values.chain(switches.into_iter().filter(|(_, on)| *on).map(|(key, _)| (key, "true"))).collect()
    }

    /// Arguments that mean the same to another `sandbox` process, in whichever folder it starts.
    pub fn to_args(&self) -> Vec<String> {
        let folder = std::env::current_dir().unwrap_or_default();
        let anchors = Anchors { folder: &folder, home: Path::new("~") };
        let profile = self.profile.iter().map(|name| format!("--profile={name}"));
        let rest = self.values().into_iter().map(|(key, text)| match (key, Setting::parse(key, text, anchors)) {
            (Key::FailOnDeny | Key::Cold, _) => format!("--{key}"),
            (Key::Mount | Key::Image, Ok(absolute)) => format!("--{key}={absolute}"),
            _ => format!("--{key}={text}"),
        });
        profile.chain(rest).collect()
    }

    pub fn load(&self, context: &Context, checkout: &Checkout) -> Result<Loaded> {
        self.request(context, checkout).load()
    }

    pub(super) fn request<'a>(&'a self, context: &'a Context, checkout: &'a Checkout) -> Request<'a> {
        Request {
            dirs: &context.dirs,
            checkout,
            cwd: &context.cwd,
            defaults: limits::defaults(&context.dirs),
            profile: self.profile.as_deref(),
            flags: self.values(),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::Flags;

    fn parser() -> Command {
        Flags::augment_args(Command::new("").no_binary_name(true))
    }

    fn passed_on(args: &[String]) -> Vec<String> {
        Flags::from_arg_matches(&parser().get_matches_from(args)).unwrap().to_args()
    }

    #[test]
    fn every_flag_is_passed_on_exactly() {
        for flag in parser().get_arguments() {
            let name = flag.get_long().unwrap();
            let argument = match flag.get_possible_values().first() {
                _ if !flag.get_action().takes_values() => format!("--{name}"),
                Some(choice) => format!("--{name}={}", choice.get_name()),
                None if name == "mount" => format!("--{name}=/a b:rw"),
                None => format!("--{name}=-a 'b'=c"),
            };
            assert_eq!(passed_on(std::slice::from_ref(&argument)), [argument]);
        }
    }

    #[test]
    fn paths_are_passed_on_as_absolute() {
        let here = std::env::current_dir().unwrap().display().to_string();
        assert_eq!(
            passed_on(&["--mount=data:rw", "--mount=~/x", "--image=oci:base:1"].map(String::from)),
            [format!("--mount={here}/data:rw"), "--mount=~/x:ro".into(), format!("--image=oci:{here}/base:1")],
        );
    }
}
