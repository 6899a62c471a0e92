//! What a start must not do: walk a huge folder, or run the command without a sandbox.

use std::collections::HashSet;
use std::path::Path;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::network::server::{Server, answer};
use crate::support::{Finish, World, as_each_user, eventually};

const FOLDERS: usize = 400;

/// Fills `top` with folders, and counts how many of them a run lists.
fn listed_by_a_run(world: &World, top: &Path) -> usize {
    let folders: Vec<_> = (0..FOLDERS).map(|n| top.join(format!("{}/{n}", n % 20))).collect();
    folders.iter().for_each(|folder| world.write(folder.join("file"), ""));
    let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap();
    for folder in &folders {
        inotify.add_watch(folder, AddWatchFlags::IN_ACCESS).unwrap();
    }
    world.guest("true").ok();
    let events = std::iter::from_fn(|| inotify.read_events().ok()).flatten();
    events.map(|event| event.wd).collect::<HashSet<_>>().len()
}

#[test]
fn a_start_walks_neither_the_home_folder_nor_a_cache_nor_an_ignored_folder() {
    as_each_user(|world| {
        for top in ["../documents", "../.npm/_cacache", "../.nvm/versions", "node_modules"] {
            assert_eq!(listed_by_a_run(world, &world.checkout.join(top)), 0, "{top}");
        }
        assert_eq!(listed_by_a_run(world, &world.checkout.join("src")), FOLDERS);
        // Other ignored folders are searched for secrets, until they have stood still for a moment.
        world.host("mkdir build; cd build; touch $(seq -f f%g 2000)").ok();
        eventually("a start that lists none", || listed_by_a_run(world, &world.checkout.join("build")) == 0);
    });
}

/// Runs its arguments under a filter that, like Docker's default one, refuses to make a user namespace.
fn like_docker(errno: i32) -> String {
    let (unshare, clone, clone3, new_user) =
        (libc::SYS_unshare, libc::SYS_clone, libc::SYS_clone3, libc::CLONE_NEWUSER);
    let answer = |errno: i32| if errno == 0 { libc::SECCOMP_RET_ALLOW } else { libc::SECCOMP_RET_ERRNO | errno as u32 };
    let (allow, refuse, unknown) = (answer(0), answer(errno), answer(libc::ENOSYS));
    format!(
        "import ctypes, os, struct, sys
LOAD, EQUALS, HAS, RETURN = 0x20, 0x15, 0x45, 6
steps = [(LOAD, 0, 0, 0), (EQUALS, 6, 0, {clone3}), (EQUALS, 1, 0, {unshare}), (EQUALS, 0, 3, {clone}), (LOAD, 0, 0, 16),
    (HAS, 0, 1, {new_user}), (RETURN, 0, 0, {refuse}), (RETURN, 0, 0, {allow}), (RETURN, 0, 0, {unknown})]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack('HP', len(steps), ctypes.addressof(code))) == 0
os.execvp(sys.argv[1], sys.argv[1:])"
    )
}

#[test]
fn nothing_runs_under_a_containers_seccomp_filter_and_the_fix_is_named() {
    let world = World::ordinary();
    let run = |errno| {
        let mut run = world.command("python3");
        run.args(["-c", &like_docker(errno), "sandbox", "run", "--", "echo", "ran"]);
        run.env("KUBERNETES_SERVICE_HOST", "localhost").done()
    };
    assert_eq!(run(libc::EPERM).exits(125).says("user namespace").says("seccomp=unconfined").stdout, "");
    assert_eq!(run(0).ok(), "ran\n");
}

#[test]
fn nothing_runs_when_runsc_is_missing_and_cannot_be_had() {
    let world = World::new();
    let mirror = Server::new(|_| answer(404, ""));
    world.host("mkdir ~/bin; ln -s $(command -v git) ~/bin").ok();
    let mut run = world.sandbox(["run", "--", "/bin/echo", "ran"]);
    run.env("PATH", world.home.join("bin")).env("SANDBOX_RUNSC_MIRROR", format!("http://127.0.0.1:{}", mirror.port));
    assert_eq!(run.done().ok(), "ran\n");
    assert_eq!(
        run.env("XDG_DATA_HOME", world.home.join("empty")).done().exits(125).says("runsc").says("hint:").stdout,
        ""
    );
}
