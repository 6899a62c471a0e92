//! The one way git runs on the host: with hooks, fsmonitor and the repository's own commands off.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use super::{GitDirs, host_program};
use crate::text::GuestText;

const ALWAYS: &[(&str, &str)] = &[
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("protocol.ext.allow", "never"),
    ("submodule.recurse", "false"),
    ("fetch.recurseSubmodules", "false"),
    ("push.recurseSubmodules", "no"),
    ("log.showSignature", "false"),
];

/// Settings whose value git runs, as (section, last name), with the value that stands for "not set".
const COMMANDS: &[(&str, &str, &str)] = &[
    ("core", "sshcommand", "ssh"),
    ("core", "askpass", ""),
    ("core", "alternaterefscommand", "true"),
    ("credential", "helper", ""),
    ("filter", "clean", ""),
    ("filter", "smudge", ""),
    ("filter", "process", ""),
    ("filter", "required", "false"),
    ("merge", "driver", "false"),
    ("diff", "external", ""),
    ("diff", "command", ""),
    ("diff", "textconv", "cat"),
    ("gpg", "program", "gpg"),
    ("gpg", "defaultkeycommand", "false"),
];

/// Variables by which a calling git would point ours at another repository.
const INHERITED: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

type Setting = (OsString, OsString);

#[derive(Debug, Default)]
pub struct Git {
    /// The git folder and the working tree.
    repository: Option<(PathBuf, PathBuf)>,
    /// Where git itself must not be found.
    checkout: Option<PathBuf>,
    overrides: OnceLock<Vec<Setting>>,
}

impl Git {
    /// git outside any repository, for `clone`, `init` and the like.
    pub fn anywhere() -> Self {
        Self::default()
    }

    /// The same, for work on a checkout that has no repository.
    pub fn beside(checkout: &Path) -> Self {
        Self { checkout: Some(checkout.into()), ..Self::default() }
    }

    pub fn in_repository(dirs: &GitDirs, worktree: &Path) -> Result<Self> {
        Ok(Self { repository: Some((dirs.own.clone(), worktree.into())), ..Self::beside(worktree) })
    }

    /// For any subcommand. Each program that the repository's own config names is replaced by the
    /// user's choice, or by none. `fetch` and `push` must be given a URL, not a remote's name, since
    /// a remote's `uploadpack` and `receivepack` cannot be overridden.
    pub fn command<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Result<Command> {
        if self.overrides.get().is_none() {
            let listing = output(&mut self.reader(["config", "--list", "--show-scope", "-z"])?)?;
            self.overrides.get_or_init(|| overrides(&listing));
        }
        self.reader(args)
    }

    /// The id of the object that `name` stands for, if there is one.
    pub fn resolve(&self, name: &str) -> Result<Option<String>> {
        Ok(answer(&mut self.reader(["rev-parse", "--verify", "-q", name])?).ok())
    }

    /// A setting's value, as the type that `git config --type` names.
    pub fn setting(&self, key: &str, kind: &str) -> Result<Option<String>> {
        Ok(answer(&mut self.reader(["config", "--type", kind, "--get", key])?).ok())
    }

    /// The whole name of the branch that is checked out, unless `HEAD` is detached.
    pub fn branch(&self) -> Result<Option<String>> {
        Ok(answer(&mut self.reader(["symbolic-ref", "-q", "HEAD"])?).ok())
    }

    /// One process cheaper than [`Git::command`], for subcommands that start no program whatever the
    /// config says: `config`, `rev-parse`, `for-each-ref`, and `ls-files` on the index alone.
    pub fn reader<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Result<Command> {
        let mut command = host_program("git", self.checkout.as_deref())?;
        for name in INHERITED {
            command.env_remove(name);
        }
        // A partial clone would fetch missing objects, through the transport that its config names.
        command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_OPTIONAL_LOCKS", "0").env("GIT_PROXY_COMMAND", "");
        if let Some((git_dir, worktree)) = &self.repository {
            command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", worktree).current_dir(worktree);
        }
        // Unlike `-c`, these variables keep a key that holds `=` apart from its value.
        let always = ALWAYS.iter().map(|(key, value)| (OsStr::new(key), OsStr::new(value)));
        let overrides = self.overrides.get().into_iter().flatten().map(|(key, value)| (&**key, &**value));
        let mut count: usize = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|n| n.parse().ok()).unwrap_or(0);
        for (key, value) in always.chain(overrides) {
            command.env(format!("GIT_CONFIG_KEY_{count}"), key).env(format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        command.env("GIT_CONFIG_COUNT", count.to_string()).arg("--no-pager").args(args);
        Ok(command)
    }
}

/// From `git config --list --show-scope -z`: what undoes each command set by the repository itself, and each hook.
fn overrides(listing: &[u8]) -> Vec<Setting> {
    let fields: Vec<&[u8]> = listing.split_str("\0").collect();
    let (mut users, mut locals, mut hooks) = (Vec::new(), Vec::new(), Vec::new());
    for &[scope, setting] in fields.as_chunks().0 {
        let (key, value) = setting.split_once_str("\n").unwrap_or((setting, b"true"));
        // Since git 2.54 the config can define hooks, which `core.hooksPath` leaves on.
        let hook = key.strip_suffix(b".event").filter(|hook| hook.starts_with(b"hook."));
        hooks.extend(hook.map(|hook| [hook, b".enabled"].concat()));
        let names = |(section, last, _): &&(&str, &str, &str)| {
            key.starts_with_str(format!("{section}.")) && key.ends_with_str(format!(".{last}"))
        };
        match COMMANDS.iter().find(names) {
            Some((_, _, unset)) if matches!(scope, b"local" | b"worktree") => locals.push((key, unset.as_bytes())),
            Some(_) => users.push((key, value)),
            None => {}
        }
    }
    // Later settings win, and an empty credential helper clears the list, so the user's come last.
    let restored = if locals.is_empty() { Vec::new() } else { users };
    let owned = |bytes| OsStr::from_bytes(bytes).to_owned();
    let hooks = hooks.iter().map(|switch| (&switch[..], &b"false"[..]));
    locals.into_iter().chain(restored).chain(hooks).map(|(key, value)| (owned(key), owned(value))).collect()
}

/// Runs a command and returns its stdout. A failure carries its stderr, made safe to print.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let verb = command.get_args().find(|arg| !arg.as_bytes().starts_with(b"-")).unwrap_or_default();
    let name = format!("{program} {}", GuestText::new(verb.as_bytes()));
    let result = command.output().with_context(|| format!("cannot run {program}"))?;
    if !result.status.success() {
        bail!("`{}` failed: {}", name.trim_end(), GuestText::lines(result.stderr.trim_ascii()));
    }
    Ok(result.stdout)
}

/// The same as text, without the space around it.
pub fn answer(command: &mut Command) -> Result<String> {
    Ok(output(command)?.trim_ascii().to_str_lossy().into())
}
