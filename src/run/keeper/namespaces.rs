//! Leaving the caller's session, and entering namespaces of our own.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use anyhow::Result;
use caps::{CapSet, Capability};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{Pid, getegid, geteuid, setsid, write};

use crate::runsc::{NamespaceStep, explain_namespace_failure};
use crate::sys;

/// How a child says that it could not have a /proc of its own.
const NO_PROC: i32 = 77;

/// Goes on as an orphan in a new session, which neither the caller's terminal nor its signals reach.
pub fn detach() -> Result<()> {
    if sys::fork_into(CloneFlags::empty())?.is_some() {
        sys::exit_now(0);
    }
    setsid()?;
    umask(Mode::from_bits_truncate(0o022));
    Ok(SigSet::empty().thread_set_mask()?)
}

/// Returns twice: with `None` in the keeper, and with the keeper's id in its parent.
pub fn enter() -> Result<Option<Pid>> {
    // runsc needs a /proc that matches its PID namespace. Where a container masks parts of /proc the
    // kernel gives no new one; runsc then dies with the keeper by signal, and init at the end of its socket.
    for own_pids in [true, false] {
        let (mut heard, mut said) = std::io::pipe()?;
        let Some(child) = fork(own_pids)? else {
            let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
            if own_pids && mount(Some("proc"), "/proc", Some("proc"), flags, None::<&str>).is_err() {
                std::io::Write::write_all(&mut said, b"!")?;
                sys::exit_now(NO_PROC);
            }
            return Ok(None);
        };
        drop(said);
        if std::io::Read::read(&mut heard, &mut [0])? == 0 {
            return Ok(Some(child));
        }
        wait_for(child)?;
    }
    unreachable!("the second child never asks for a /proc")
}

fn fork(own_pids: bool) -> Result<Option<Pid>> {
    let is_root = geteuid().is_root() && caps::has_cap(None, CapSet::Effective, Capability::CAP_SYS_ADMIN)?;
    let maps = id_maps(geteuid().as_raw(), getegid().as_raw());
    let mut flags = CloneFlags::CLONE_NEWNS;
    flags.set(CloneFlags::CLONE_NEWUSER, !is_root);
    flags.set(CloneFlags::CLONE_NEWPID, own_pids);
    let failed = |step| move |errno| explain_namespace_failure(step, errno);
    let errno = |error: std::io::Error| Errno::from_raw(error.raw_os_error().unwrap_or(0));
    let child = sys::fork_into(flags).map_err(errno).map_err(failed(NamespaceStep::Create))?;
    if child.is_none() {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        if !is_root {
            write_maps(&maps).map_err(failed(NamespaceStep::MapIds))?;
        }
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_SLAVE, None::<&str>)
            .map_err(failed(NamespaceStep::Mount))?;
    }
    Ok(child)
}

pub fn wait_for(child: Pid) -> Result<()> {
    while !matches!(waitpid(child, None)?, WaitStatus::Exited(..) | WaitStatus::Signaled(..)) {}
    Ok(())
}

/// runsc must see itself as root. It gets a namespace of its own for that, so that the keeper's
/// ids stay the user's, and the keeper's mounts are locked as they are.
pub fn run_as_root(command: &mut Command) {
    let maps = (!geteuid().is_root()).then(|| id_maps(0, 0));
    sys::before_exec(command, move || {
        maps.as_ref().map(|maps| unshare(CloneFlags::CLONE_NEWUSER).and_then(|()| write_maps(maps))).transpose()?;
        Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
    });
}

/// What to write where, for this process's ids to be `uid` and `gid` in a new user namespace.
fn id_maps(uid: u32, gid: u32) -> [(&'static str, String); 3] {
    [
        ("/proc/self/setgroups", "deny".into()),
        ("/proc/self/uid_map", format!("{uid} {} 1", geteuid())),
        ("/proc/self/gid_map", format!("{gid} {} 1", getegid())),
    ]
}

fn write_maps(maps: &[(&str, String)]) -> nix::Result<()> {
    maps.iter().try_for_each(|(file, text)| {
        write(open(*file, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?, text.as_bytes()).map(drop)
    })
}

/// A tmpfs for this sandbox's own files, which no other namespace sees.
pub fn mount_stage(folder: &std::path::Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("sandbox"), folder.as_os_str().as_bytes(), Some("tmpfs"), flags, Some("mode=700"))
        .map_err(|errno| explain_namespace_failure(NamespaceStep::Mount, errno).into())
}
