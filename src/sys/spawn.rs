//! Starting a program in a dozen system calls. `posix_spawn` makes over a hundred to reset signal
//! handlers that init does not have, and under gVisor those are a large part of a warm start.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::null;

use nix::errno::Errno;
use nix::unistd::Pid;

struct Child<'a> {
    program: &'a CStr,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    stdio: &'a [OwnedFd],
    terminal: Option<&'a CStr>,
    failure: Option<Errno>,
}

/// Starts `program` in a new session, with no signal blocked or ignored. `stdio` must be above 2, and
/// the caller must have every signal blocked. A child that could not exec is left for the caller to reap.
pub fn spawn_session(
    program: &CStr,
    argv: &[CString],
    env: &[CString],
    stdio: &[OwnedFd],
    terminal: Option<&CStr>,
) -> nix::Result<Pid> {
    let pointers = |strings: &[CString]| strings.iter().map(|string| string.as_ptr()).chain([null()]).collect();
    let mut child = Child { program, argv: pointers(argv), env: pointers(env), stdio, terminal, failure: None };
    let mut stack = Vec::<u128>::with_capacity(4096);
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this thread sleeps until the child has called exec or exited, so both `child` and the
    // stack outlive their use, and only the child touches them.
    let pid = Errno::result(unsafe { libc::clone(become_program, top.cast(), flags, (&raw mut child).cast()) })?;
    child.failure.map_or(Ok(Pid::from_raw(pid)), Err)
}

extern "C" fn become_program(child: *mut c_void) -> c_int {
    // SAFETY: `child` is the value above, its lists end in null, and these are plain system calls.
    unsafe {
        let child = &mut *child.cast::<Child>();
        // The first terminal that a new session opens becomes its own.
        let is_ready = libc::setsid() >= 0
            && child.terminal.is_none_or(|name| libc::open(name.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC) >= 0)
            && (0..).zip(child.stdio).all(|(number, stream)| libc::dup2(stream.as_raw_fd(), number) >= 0);
        if is_ready {
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
            libc::execve(child.program.as_ptr(), child.argv.as_ptr(), child.env.as_ptr());
        }
        child.failure = Some(Errno::last());
        libc::_exit(127)
    }
}
