//! Trying, one by one and in a child process, the steps that give a sandbox its namespaces.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::CloneFlags;
use nix::unistd::{getegid, geteuid};

use super::NamespaceStep;
use crate::{state, sys};

/// The first step that this machine refuses, if any. The caller must have one thread.
pub fn probe_namespaces(state: &Path) -> Result<Option<(NamespaceStep, Errno)>> {
    let scratch = state.join(format!("probe-{}", state::random_hex(4)?));
    for name in ["lower", "upper", "work", "merged"] {
        state::create_private_dir(&scratch.join(name))?;
    }
    let outcome = in_child(&scratch);
    state::remove_tree(&scratch)?;
    outcome
}

fn in_child(scratch: &Path) -> Result<Option<(NamespaceStep, Errno)>> {
    let ids = (!geteuid().is_root()).then(|| (geteuid().as_raw(), getegid().as_raw()));
    let mut namespaces = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID;
    namespaces.set(CloneFlags::CLONE_NEWUSER, ids.is_some());
    let (mut reader, mut writer) = io::pipe()?;
    let child = match sys::fork_into(namespaces) {
        Err(error) => return Ok(Some((NamespaceStep::Create, errno_of(&error)))),
        Ok(Some(child)) => child,
        Ok(None) => {
            let refused = steps(ids, scratch).err().map(|(step, error)| (step, errno_of(&error) as i32));
            let told = serde_json::to_vec(&refused).is_ok_and(|report| writer.write_all(&report).is_ok());
            sys::exit_now((!told).into())
        }
    };
    drop(writer);
    let mut report = Vec::new();
    reader.read_to_end(&mut report)?;
    nix::sys::wait::waitpid(child, None)?;
    let refused: Option<(NamespaceStep, i32)> = serde_json::from_slice(&report).context("the probe was killed")?;
    Ok(refused.map(|(step, errno)| (step, Errno::from_raw(errno))))
}

fn errno_of(error: &io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(libc::EIO))
}

fn steps(ids: Option<(u32, u32)>, scratch: &Path) -> Result<(), (NamespaceStep, io::Error)> {
    let map = |(uid, gid)| {
        fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
    };
    ids.map_or(Ok(()), map).map_err(|error| (NamespaceStep::MapIds, error))?;
    let private = mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>);
    private.map_err(|errno| (NamespaceStep::Mount, errno.into()))?;
    let overlay = || {
        std::env::set_current_dir(scratch)?;
        let options = "userxattr,volatile,lowerdir=lower,upperdir=upper,workdir=work";
        mount(Some("overlay"), "merged", Some("overlay"), MsFlags::empty(), Some(options))?;
        // Where the upper layer has no extended attributes, the mount succeeds and deletions go wrong.
        sys::set_opaque(&File::open("upper")?, true)?;
        fs::write("merged/file", "")
    };
    overlay().map_err(|error| (NamespaceStep::Overlay, error))
}
