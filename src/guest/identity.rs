//! Init's move to the user that commands run as.
//!
//! With one host id, gVisor sees the user's files as uid 0's, so that is whom runsc starts init as.
//! A user namespace inside the guest gives that id another number, and init then shuts the door.

use std::fs;

use anyhow::{Context, Result};
use caps::CapSet;
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};

use crate::sys::{self, Answer, CallFilter};
use crate::wire::control::Boot;

/// The calls that init takes away on top of `profiles/seccomp.toml`, which can give only two errors.
const REFUSED: &[(libc::c_long, libc::c_int)] = &[
    (libc::SYS_unshare, libc::EPERM),
    // It takes disk faster than the limit can notice. On this error libc writes the blocks instead.
    (libc::SYS_fallocate, libc::EOPNOTSUPP),
    // For a link of the host's an older gVisor says EBADF, which `ls -l` prints.
    (libc::SYS_lgetxattr, libc::EOPNOTSUPP),
];

/// With one id mapped these would fail, and stop dpkg, tar and adduser while an image is set up.
const CHANGES_OF_OWNER: &[libc::c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setgroups,
    libc::SYS_setuid,
    libc::SYS_setgid,
    libc::SYS_setreuid,
    libc::SYS_setregid,
    libc::SYS_setresuid,
    libc::SYS_setresgid,
];

/// Init has every capability in the new namespaces, until [`give_up_privileges`].
pub fn enter_namespaces(boot: &Boot) -> Result<()> {
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET).context("cannot make the guest's namespaces")?;
    fs::write("/proc/self/uid_map", format!("{} 0 1", boot.uid)).context("cannot map the guest's user")?;
    // Only a newer gVisor has this file, and then needs it written first.
    fs::write("/proc/self/setgroups", "deny").ok();
    fs::write("/proc/self/gid_map", format!("{} 0 1", boot.gid)).context("cannot map the guest's group")
}

pub fn give_up_privileges(boot: &Boot) -> Result<()> {
    prctl::set_no_new_privs()?;
    let mut answers = REFUSED.to_vec();
    if boot.uid == 0 {
        answers.extend(CHANGES_OF_OWNER.iter().map(|&call| (call, 0)));
    } else {
        sys::empty_bounding_set().context("cannot drop capabilities")?;
        for set in [CapSet::Inheritable, CapSet::Permitted] {
            caps::clear(None, set).context("cannot drop capabilities")?;
        }
    }
    setrlimit(Resource::RLIMIT_NPROC, boot.max_processes, boot.max_processes)?;
    // Commands share init's uid. This keeps them from its memory and its descriptors.
    prctl::set_dumpable(false)?;
    let answers = answers.into_iter().map(|(call, errno)| Answer { call, first_argument: None, errno });
    CallFilter::new(answers).install().context("cannot forbid new namespaces")
}
