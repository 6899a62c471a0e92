//! Starting, signalling and reaping processes in ways that `std` and `nix` do not offer.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sched::{CloneFlags, CpuSet};
use nix::unistd::Pid;

/// Forks into new `namespaces`, and returns the child's id in the parent. Only for a process with one thread.
pub fn fork_into(namespaces: CloneFlags) -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: with no new stack this is `fork`, and with one thread no lock is held in the copy.
    let pid = Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as i32)))
}

/// Forks a child that does nothing but wait for the end of a pipe. Other threads may be running.
pub fn fork_until_closed(wait: &io::PipeReader, release: &io::PipeWriter) -> io::Result<Pid> {
    let (wait, release) = (wait.as_raw_fd(), release.as_raw_fd());
    // SAFETY: the child makes only system calls, on its own copies of the descriptors, and never returns.
    unsafe {
        let pid = Errno::result(libc::fork())?;
        if pid == 0 {
            libc::close(release);
            libc::read(wait, [0u8].as_mut_ptr().cast(), 1);
            libc::_exit(0);
        }
        Ok(Pid::from_raw(pid))
    }
}

pub fn is_ignored(signal: nix::sys::signal::Signal) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills `action`, for which all zeroes are valid too.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Runs `step` in the child, between fork and exec. It must make plain system calls only:
/// no allocation and no lock.
pub fn before_exec(command: &mut Command, step: impl FnMut() -> io::Result<()> + Send + Sync + 'static) {
    // SAFETY: callers keep to calls that are safe after a fork, as stated above.
    unsafe { command.pre_exec(step) };
}

/// Ends the process at once, without exit handlers or destructors.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// The raw wait status of a child that has ended or stopped; `nix` rejects those with a real-time signal.
/// `Ok(None)` while all children run, and `ECHILD` when there are none.
pub fn reap_any() -> nix::Result<Option<(Pid, std::process::ExitStatus)>> {
    let mut status = 0;
    // SAFETY: `waitpid` writes one int.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::WUNTRACED) })?;
    Ok((pid != 0).then(|| (Pid::from_raw(pid), std::os::unix::process::ExitStatusExt::from_raw(status))))
}

#[derive(Clone, Copy)]
pub enum Scheduling {
    Usual = libc::SCHED_OTHER as isize,
    /// The same share of the CPU, but waking never interrupts another process.
    Batch = libc::SCHED_BATCH as isize,
}

pub fn schedule(process: Pid, how: Scheduling) -> io::Result<()> {
    // SAFETY: the call only reads the parameter, whose priority must be zero for these policies.
    Errno::result(unsafe { libc::sched_setscheduler(process.as_raw(), how as libc::c_int, &std::mem::zeroed()) })?;
    Ok(())
}

pub fn cpus_in(set: &CpuSet) -> Vec<usize> {
    (0..CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).collect()
}

/// `count` of the CPUs in `among`. Sandboxes that run side by side should not all get the first ones.
pub fn choose_cpus(among: &[usize], count: usize) -> nix::Result<CpuSet> {
    let (first, mut chosen) = (RandomState::new().hash_one(0) as usize % among.len().max(1), CpuSet::new());
    among.iter().cycle().skip(first).take(among.len().min(count)).try_for_each(|cpu| chosen.set(*cpu))?;
    Ok(chosen)
}

pub fn is_scheduled_as_usual() -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sched_getscheduler(0) == libc::SCHED_OTHER }
}

/// Half the system calls of `caps::clear`, which asks about each capability first.
pub fn empty_bounding_set() -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    let drop_one =
        |number: libc::c_ulong| Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, number, 0, 0, 0) });
    match (0..).find_map(|number| Some((number, drop_one(number).err()?))) {
        Some((1.., Errno::EINVAL)) | None => Ok(()),
        Some((_, error)) => Err(error.into()),
    }
}
