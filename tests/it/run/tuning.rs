//! What makes runsc quicker takes effect on the host, and does not show in the guest.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sched::sched_getaffinity;
use nix::unistd::Pid;
use sandbox::runsc::stubs::children;
use sandbox::sys::cpus_in;

use crate::support::{Live, World, as_each_user, eventually};

fn read(process: &Path, name: &str) -> String {
    fs::read_to_string(process.join(name)).unwrap_or_default()
}

/// The folder in `/proc` of gVisor's kernel for this world's one sandbox.
fn sentry(world: &World) -> PathBuf {
    let is_it = |line: String| line.starts_with("runsc-sandbox") && line.contains(world.state().to_str().unwrap());
    let mut processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    processes.find(|process| is_it(read(process, "cmdline"))).unwrap()
}

#[test]
fn runsc_starts_with_room_for_descriptors_and_the_guest_keeps_its_memory_barriers() {
    as_each_user(|world| {
        let mut shell = Live::shell(world, &[]);
        let status = read(&sentry(world), "status");
        let room: u32 = status.lines().find_map(|line| line.strip_prefix("FDSize:")?.trim().parse().ok()).unwrap();
        assert!(room >= 1024, "{status}");

        assert_eq!(shell.ask("sh -c 'ls /proc/$$/fd; :' | xargs"), "0 1 2");
        let (call, sign_up) = (libc::SYS_membarrier, libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
        let script = format!("import ctypes; print(ctypes.CDLL(None).syscall({call}, {sign_up}, 0, 0))");
        assert_eq!(shell.ask(&format!("python3 -c '{script}'")), "0");
    });
}

#[test]
fn of_two_cpus_gvisors_kernel_keeps_to_one_and_the_guests_code_has_both() {
    as_each_user(|world| {
        let mut shell = Live::shell(world, &["--cpus", "2"]);
        let (sentry, count) = (sentry(world), |id: Pid| sched_getaffinity(id).map(|set| cpus_in(&set).len()));
        let id = Pid::from_raw(sentry.file_name().unwrap().to_str().unwrap().parse().unwrap());
        eventually("the kernel has one CPU", || count(id) == Ok(1));
        assert_eq!(shell.ask("sleep 60 & sleep 60 & nproc"), "2");
        let stubs = children(&sentry);
        assert!(stubs.len() > 3 && stubs.iter().all(|stub| count(*stub) == Ok(2)), "{stubs:?}");
    });
}
