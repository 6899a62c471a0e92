//! Finding a program and starting it, as a shell would.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::waitpid;
use nix::unistd::{AccessFlags, Pid, access, chdir};

use crate::sys;
use crate::wire::control::Command;

/// A shell, its fork, and the program that the fork becomes.
const WARM_PROCESSES: usize = 3;

/// Why a command did not start, and the status that a shell gives for it.
pub struct NotStarted {
    pub status: u8,
    pub message: String,
}

/// Starts `command` in a session of its own, with `terminal` as that session's terminal.
pub fn spawn(command: &Command, stdio: &[OwnedFd], terminal: Option<&str>) -> Result<Pid, NotStarted> {
    let name = command.argv.first().map_or(OsStr::new(""), |name| name);
    let refusal = |status, subject: &OsStr, cause: &str| NotStarted {
        status,
        message: format!("sandbox: {}: {cause}\n", subject.to_string_lossy().escape_debug()),
    };
    chdir(&*command.cwd).map_err(|error| refusal(125, &command.cwd, error.desc()))?;
    umask(Mode::from_bits_truncate(command.umask));
    let env: BTreeMap<&OsStr, &OsStr> = command.env.iter().map(|(name, value)| (&**name, &**value)).collect();
    let program = find(name, env.get(OsStr::new("PATH")).copied()).ok_or_else(|| {
        refusal(127, name, "command not found\n  hint: `sandbox policy` lists the folders shown; --mount adds one")
    })?;
    let argv: Vec<&OsStr> = command.argv.iter().map(|arg| &**arg).collect();
    let started = match start(&program, &argv, &env, stdio, terminal) {
        Err(Errno::ENOEXEC) => {
            let script = [&[OsStr::new("sh"), program.as_os_str()], &argv[1..]].concat();
            start(Path::new("/bin/sh"), &script, &env, stdio, terminal)
        }
        started => started,
    };
    started.map_err(|error| refusal(if error == Errno::ENOENT { 127 } else { 126 }, name, error.desc()))
}

/// gVisor needs a process on the host for each address space, and keeps those that have been given
/// back. Making one is most of what a first program costs. These children look at no file, so nothing
/// is cached that could go stale.
pub fn warm_up() {
    let Ok((wait, release)) = std::io::pipe() else { return };
    let children: Vec<Pid> = (0..WARM_PROCESSES).filter_map(|_| sys::fork_until_closed(&wait, &release).ok()).collect();
    drop(release);
    children.into_iter().for_each(|child| waitpid(child, None).map(drop).unwrap_or_default());
}

fn find(name: &OsStr, path: Option<&OsStr>) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let candidates = || std::env::split_paths(path.unwrap_or("/usr/bin:/bin".as_ref())).map(|folder| folder.join(name));
    let runnable = candidates().find(|file| access(file, AccessFlags::X_OK).is_ok() && file.is_file());
    runnable.or_else(|| candidates().find(|file| file.is_file()))
}

fn start(
    program: &Path,
    argv: &[&OsStr],
    env: &BTreeMap<&OsStr, &OsStr>,
    stdio: &[OwnedFd],
    terminal: Option<&str>,
) -> nix::Result<Pid> {
    let c_string = |parts: &[&[u8]]| CString::new(parts.concat()).map_err(|_| Errno::EINVAL);
    let argv = argv.iter().map(|arg| c_string(&[arg.as_bytes()])).collect::<nix::Result<Vec<_>>>()?;
    let env = env.iter().map(|(name, value)| c_string(&[name.as_bytes(), b"=", value.as_bytes()]));
    let env = env.collect::<nix::Result<Vec<_>>>()?;
    let (program, terminal) =
        (c_string(&[program.as_os_str().as_bytes()])?, terminal.map(|name| c_string(&[name.as_bytes()])));
    sys::spawn_session(&program, &argv, &env, stdio, terminal.transpose()?.as_deref())
}
