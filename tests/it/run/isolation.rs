//! Promises 1 and 2: what the command runs as, and what it can see.

use std::os::unix::net::UnixListener;

use crate::support::{Finish, World, as_each_user};

#[test]
fn the_command_runs_on_gvisor_as_a_user_without_capabilities() {
    as_each_user(|world| {
        let seen = world.guest("dmesg | head -1; id -u; id -g; grep ^Cap /proc/self/status").ok();
        let lines: Vec<_> = seen.lines().collect();
        assert!(lines[0].contains("gVisor"), "{seen}");
        assert!(lines[1] != "0" && lines[2] != "0", "{seen}");
        assert!(lines.len() > 5 && lines[3..].iter().all(|line| line.ends_with("0000000000000000")), "{seen}");
        let no_new_privileges = "import ctypes; print(ctypes.CDLL(None).prctl(39, 0, 0, 0, 0))";
        assert_eq!(world.guest(&format!("python3 -c '{no_new_privileges}'")).ok(), "1\n");
    });
}

#[test]
fn seccomp_refuses_new_namespaces_and_calls_that_are_not_listed() {
    as_each_user(|world| {
        world.host("unshare -U true").ok();
        world.guest("unshare true").fails().says("not permitted");
        world.guest("unshare -U true").fails().says("not permitted");
        world.host("fallocate -l 1 ../probe").ok();
        world.guest("fallocate -l 1 /tmp/probe").fails().says("not supported");
        // A call that the list does not have.
        let unlisted = format!("ctypes.CDLL(None, use_errno=True).syscall({}, 0)", libc::SYS_adjtimex);
        let errno = format!("python3 -c 'import ctypes; {unlisted}; print(ctypes.get_errno() == {})'", libc::ENOSYS);
        assert_eq!((world.guest(&errno).ok(), world.host(&errno).ok()), ("True\n".into(), "False\n".into()));
        // A clone into a new user namespace, and then a plain one.
        let clone = |flags| {
            let call = format!("l.syscall({}, {flags} | 17, 0, 0, 0, 0)", libc::SYS_clone);
            world.guest(&format!("python3 -c 'import ctypes, os; l = ctypes.CDLL(None); os._exit({call} < 0)'")).code
        };
        assert_eq!((clone(libc::CLONE_NEWUSER), clone(0)), (1, 0));
    });
}

#[test]
fn the_root_is_read_only() {
    as_each_user(|world| {
        for path in ["/new", "/etc/passwd", "/usr/new", "/.sandbox/init"] {
            world.guest(&format!("echo x > {path}")).fails();
        }
        world.guest("echo x > /tmp/new; echo x > ~/new; echo x > new").ok();
    });
}

#[test]
fn a_truncating_write_through_a_read_only_mount_leaves_the_hosts_file_whole() {
    as_each_user(|world| {
        let (data, tools) = (world.base.join("data"), world.home.join("tools"));
        world.write(data.join("file"), "whole");
        world.write(tools.join("file"), "whole");
        let truncate = |flags: &[&str], folder: &std::path::Path| {
            let script = format!("cat {0}/file; true > {0}/file", folder.display());
            let mut run = world.sandbox(["run"]);
            run.env("PATH", format!("/usr/bin:/bin:{}", tools.display()))
                .args(flags)
                .args(["--", "sh", "-c", &script])
                .done()
        };
        assert_eq!(truncate(&["--mount", data.to_str().unwrap()], &data).fails().stdout, "whole");
        assert_eq!(truncate(&[], &tools).fails().stdout, "whole");
        assert_eq!((world.read(data.join("file")), world.read(tools.join("file"))), ("whole".into(), "whole".into()));
        truncate(&["--mount", &format!("{}:rw", data.display())], &data).ok();
        assert_eq!(world.read(data.join("file")), "");
    });
}

#[test]
fn a_variable_is_passed_only_when_asked_for() {
    as_each_user(|world| {
        let dump = |flags: &[&str]| {
            let script = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; true";
            world.sandbox(["run"]).env("API_TOKEN", "canary").args(flags).args(["--", "sh", "-c", script]).done().ok()
        };
        assert!(!dump(&[]).contains("canary"));
        assert!(dump(&["--env", "API_TOKEN"]).contains("API_TOKEN=canary"));
        assert!(dump(&["--env", "OTHER=a=b"]).contains("OTHER=a=b"));
    });
}

#[test]
fn the_home_folder_and_the_rest_of_the_host_are_not_shown() {
    as_each_user(|world| {
        let secrets = [".ssh/id_ed25519", ".cargo/credentials.toml", ".npmrc", ".cache/token", "other/file"];
        for secret in secrets {
            world.write(world.home.join(secret), "canary=1");
        }
        world.write(world.base.join("outside"), "canary=1");
        let search = format!("grep -rl canary {} /etc /.sandbox/objects || true", world.base.display());
        assert_eq!(world.guest(&search).ok(), "");
        world.guest("cat /etc/shadow").fails().says("No such file");
        assert!(world.guest_with(&["--mount", "../other"], &search).ok().ends_with("other/file\n"));
    });
}

#[test]
fn untracked_secrets_are_hidden_and_tracked_examples_are_not() {
    as_each_user(|world| {
        world.write(".env.example", "example");
        world.host("git add .env.example; git commit -qm example; echo .env.local >> .git/info/exclude").ok();
        for secret in [
            ".env",
            ".env.local",
            "api/.env",
            "api/server.pem",
            "build/.env",
            "build/certs/tls.key",
            "nested/.git/config",
        ] {
            world.write(secret, "canary");
        }
        assert_eq!(world.guest("grep -rl canary . || true; cat .env.example").ok(), "example");
        assert_eq!(world.guest_with(&["--mount", "api/.env"], "cat api/.env").ok(), "canary");
        assert_eq!(world.sandbox(["status"]).done().ok(), "");
    });
}

#[test]
fn hide_reaches_tracked_files_and_ignored_folders_and_git_misses_nothing() {
    let world = World::new();
    world.write("build/deep/notes.txt", "canary");
    let script = "find . -name '*.txt' | sort; git status --short";
    assert_eq!(world.guest(script).ok(), "./build/deep/notes.txt\n./src/lib.txt\n");
    assert_eq!(world.guest_with(&["--hide", "*.txt"], script).ok(), "");
}

#[test]
fn a_socket_of_the_hosts_cannot_be_reached_even_in_the_checkout() {
    let world = World::new();
    let listener = UnixListener::bind(world.checkout.join("socket")).unwrap();
    listener.set_nonblocking(true).unwrap();
    let connect = "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"socket\")'";
    world.guest(connect).fails();
    assert!(listener.accept().is_err());
    world.host(connect).ok();
    assert!(listener.accept().is_ok());
}

#[test]
fn a_mount_never_shows_the_tools_own_records() {
    as_each_user(|world| {
        world.write(world.home.join("note"), "seen\n");
        world.guest("true").ok();
        let home = format!("{}:rw", world.home.display());
        let script = "cat ~/note; ls -A ~/.local/state/sandbox; touch ~/.config/sandbox/x || mv ~/.local ~/moved || mv ~/.config/sandbox ~/.config/moved || true";
        assert_eq!(world.guest_with(&["--mount", &home], script).ok(), "seen\n");
        assert!(!world.exists(world.home.join("moved")) && !world.exists(world.home.join(".config/sandbox/x")));
        assert!(!world.exists(world.home.join(".config/moved")));
    });
}

#[test]
fn a_link_in_the_checkout_cannot_widen_a_mount_or_the_path() {
    let world = World::new();
    world.write(world.home.join("private/key"), "canary");
    world.host("ln -s ../private data").ok();
    world.guest_with(&["--mount", "data"], "true").exits(125).says("leads out");
    let mut run = world.sandbox(["run", "--", "cat", "data/key"]);
    run.env("PATH", format!("/usr/bin:{}/data", world.checkout.display())).done().exits(1);
    assert_eq!(world.guest_with(&["--mount", "../private"], "cat data/key").ok(), "canary");
}

#[test]
fn nothing_runs_where_user_namespaces_are_blocked() {
    let world = World::ordinary();
    // The limit is this new namespace's own, and the nested one is where an ordinary user would be.
    let within = |limit| {
        let script = format!(
            "echo {limit} > /proc/sys/user/max_user_namespaces; unshare --map-user=1000 --map-group=1000 sandbox run -- echo ran"
        );
        world.command("unshare").args(["-Ur", "sh", "-ec", &script]).done()
    };
    assert_eq!(within(1).exits(125).says("user namespace").says("hint:").stdout, "");
    assert_eq!(within(50).ok(), "ran\n");
}

#[test]
fn nothing_runs_when_runsc_is_broken() {
    let world = World::new();
    let script = "#!/bin/sh\ncase $1 in --version) echo runsc version release-20990101.0;; flags) echo '  -oci-seccomp';; *) echo out of order >&2; exit 1;; esac\n";
    world.write(world.base.join("bin/runsc"), script);
    world.host("chmod +x ../../bin/runsc").ok();
    let mut run = world.sandbox(["run", "--", "echo", "ran"]);
    let broken = run.env("PATH", format!("{}/bin:/usr/bin", world.base.display())).done();
    assert_eq!(broken.exits(125).says("out of order").says("sandbox doctor").stdout, "");
    assert_eq!(world.guest("echo ran").ok(), "ran\n");
}

#[test]
fn the_home_folder_and_the_root_are_refused_as_checkouts() {
    let world = World::new();
    for folder in [&*world.home, "/".as_ref()] {
        world.sandbox(["run", "--", "true"]).current_dir(folder).done().exits(125).says("hint:");
    }
    world.sandbox(["-C", "project", "run", "--", "test", "-f", "README.md"]).current_dir(&world.home).done().ok();
}

#[test]
fn a_link_in_the_checkout_cannot_redirect_the_report() {
    let world = World::new();
    world.write("../victim", "mine");
    world.host("ln -s ../victim report.json").ok();
    world.guest_with(&["--report", "report.json"], "true").exits(125).says("link");
    assert_eq!(world.read("../victim"), "mine");
    world.guest_with(&["--report", "plain.json"], "true").ok();
    assert!(world.read("plain.json").contains("exit_code"));
}
