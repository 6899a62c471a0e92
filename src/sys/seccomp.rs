//! Taking system calls away from this process and all it starts.

use std::io;
use std::mem::offset_of;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
use nix::errno::Errno;

/// A call that does nothing, and fails with `errno`, or succeeds if that is 0.
pub struct Answer {
    pub call: libc::c_long,
    /// If given, other uses of the call are left alone.
    pub first_argument: Option<u32>,
    pub errno: libc::c_int,
}

/// It does not check the architecture, so a boundary needs another filter that refuses all foreign ones.
pub struct CallFilter(Vec<sock_filter>);

impl CallFilter {
    pub fn new(answers: impl IntoIterator<Item = Answer>) -> Self {
        let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
        let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, 0, offset as u32);
        let unless = |value, skip| step(BPF_JMP | BPF_JEQ | BPF_K, skip, value);
        let mut steps = Vec::new();
        for Answer { call, first_argument, errno } in answers {
            steps.push(load(offset_of!(seccomp_data, nr)));
            steps.push(unless(call as u32, if first_argument.is_some() { 3 } else { 1 }));
            steps.extend(
                first_argument.into_iter().flat_map(|value| [load(offset_of!(seccomp_data, args)), unless(value, 1)]),
            );
            steps.push(step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno.unsigned_abs()));
        }
        steps.push(step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW));
        Self(steps)
    }

    /// Allocates nothing, so a child may call it before an exec.
    pub fn install(&self) -> io::Result<()> {
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // SAFETY: the program points at the steps, which the kernel only copies, during the call.
        Errno::result(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) })?;
        Ok(())
    }
}
