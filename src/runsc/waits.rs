//! Sparing runsc the kernel's grace periods.
//!
//! In a process with threads, as every Go program is, two ordinary things make Linux wait 10 to 20 ms
//! for all CPUs to check in. Left alone, runsc does them six times in a row while it boots.

use std::io;
use std::process::Command;

use bstr::ByteSlice;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::policy::Platform;
use crate::sys::{self, Answer, CallFilter};

/// A table of this size takes 256 KiB.
const MOST_DESCRIPTORS: u64 = 32_768;
/// How runsc reports the refusal of [`refuse_barriers`], and then goes on.
const HARMLESS: &[u8] = b"membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) failed";

/// Call it after the step that makes runsc root.
pub fn spare_waits(runsc: &mut Command, platform: Platform) {
    reserve_descriptors(runsc);
    if platform == Platform::Systrap {
        refuse_barriers(runsc);
    }
}

/// What runsc wrote, without the warnings that [`spare_waits`] causes.
pub fn without_known_warnings(log: &[u8]) -> Vec<u8> {
    log.lines_with_terminator().filter(|line| !line.contains_str(HARMLESS)).flatten().copied().collect()
}

/// One wait is for each doubling of the table of descriptors, and gVisor holds up to two for each file
/// that it remembers. A child's table is made to fit the highest one that it inherits, so runsc gets a
/// high copy of its stderr. The guest has only those that runsc gives it by number.
fn reserve_descriptors(runsc: &mut Command) {
    sys::before_exec(runsc, || {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        // Only speed depends on these.
        setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
        fcntl(io::stderr(), FcntlArg::F_DUPFD(most.min(MOST_DESCRIPTORS) as i32 - 1)).ok();
        Ok(())
    });
}

/// The other is for signing up for a kind of memory barrier that only the KVM platform uses. An older
/// runsc does that each time it starts itself.
fn refuse_barriers(runsc: &mut Command) {
    let signing_up = libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED.unsigned_abs();
    let filter =
        CallFilter::new([Answer { call: libc::SYS_membarrier, first_argument: Some(signing_up), errno: libc::ENOSYS }]);
    sys::before_exec(runsc, move || {
        filter.install().ok();
        Ok(())
    });
}
