//! The checkout, the toolchains and the caches, as the guest has them.

use crate::support::{Finish, World, as_each_user, is_root};

#[test]
fn the_hosts_checkout_is_untouched_and_the_next_run_sees_the_changes() {
    as_each_user(|world| {
        let listing = "find . -printf '%p %m %s %T@\\n' | sort";
        let before = world.host(listing).ok();
        world
            .guest("echo more >> README.md; rm src/lib.txt; mkdir build; echo out > build/out")
            .says("2 files changed");
        assert_eq!(world.host(listing).ok(), before);
        let next = world.guest("cat README.md build/out; ls src");
        assert_eq!((&*next.stdout, &*next.stderr), ("hello\nmore\nout\n", ""));
    });
}

#[test]
fn a_folder_without_git_works_too() {
    as_each_user(|world| {
        world.write(".env", "canary");
        world.host("rm -rf .git").ok();
        assert_eq!(world.guest("ls -A; echo x > new").ok(), ".gitignore\nREADME.md\nsrc\n");
        world.sandbox(["apply"]).done().ok();
        assert_eq!(world.read("new"), "x\n");
    });
}

#[test]
fn a_version_managers_toolchain_runs_and_nothing_beside_it_shows() {
    as_each_user(|world| {
        let node = world.home.join(".nvm/versions/node/v1");
        world.write(node.join("lib/version"), "from nvm\n");
        world.write(node.join("bin/tool"), "#!/bin/sh\ncat ${0%/*}/../lib/version\n");
        world.write(world.home.join(".local/bin/other"), "#!/bin/sh\necho from local\n");
        world.write(world.home.join(".local/share/keyrings/login"), "canary");
        world.write(world.home.join(".nvm/.npmrc"), "canary");
        let script = "chmod +x ~/.local/bin/* ~/.nvm/versions/node/v1/bin/*; PATH=~/.nvm/versions/node/v1/bin:~/.local/bin:~:$PATH
            sandbox run -- sh -c 'tool; other; grep -rl canary ~; true'";
        assert_eq!(world.host(script).ok(), "from nvm\nfrom local\n");
    });
}

#[test]
fn the_toolchain_that_built_these_tests_runs_inside() {
    let world = World::new();
    let version = |prefix: &[&str]| {
        let mut command = world.command("env");
        command
            .args(prefix)
            .args(["cargo", "--version"])
            .env("PATH", format!("{}:{}", crate::support::binary().parent().unwrap().display(), env!("PATH")));
        let home = dirs::home_dir().unwrap();
        for (name, folder) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")] {
            command.env(name, std::env::var_os(name).unwrap_or(home.join(folder).into()));
        }
        command.done().ok()
    };
    assert_eq!(version(&["sandbox", "run", "--"]), version(&[]));
}

#[test]
fn caches_start_from_the_hosts_stay_warm_and_never_change_it() {
    as_each_user(|world| {
        let host_file = world.home.join(".cargo/registry/index");
        world.write(&host_file, "host\n");
        world.guest("echo guest >> ~/.cargo/registry/index; echo warm > ~/.cache/tool; echo gone > ~/.profile").ok();
        let look = "cat ~/.cargo/registry/index ~/.cache/tool ~/.profile 2>/dev/null || true";
        assert_eq!(world.guest(look).ok(), "host\nguest\nwarm\n");
        assert_eq!(world.read(&host_file), "host\n");
        assert!(!world.exists(world.home.join(".cache/tool")));
        world.sandbox(["discard"]).done().ok();
        assert_eq!(world.guest(look).ok(), "host\n");
        assert_eq!(world.guest_with(&["--profile", "strict"], look).ok(), "");
    });
}

#[test]
fn a_tool_folder_that_a_variable_has_moved_shows_its_cache_and_not_its_token() {
    let world = World::ordinary();
    world.write(world.base.join("cargo/registry/index"), "host\n");
    world.write(world.base.join("cargo/credentials.toml"), "canary");
    let run = |script| {
        world.sandbox(["run", "--", "sh", "-ec", script]).env("CARGO_HOME", world.base.join("cargo")).done().ok()
    };
    run("cd $CARGO_HOME; touch .package-cache; echo guest >> registry/index; test ! -e credentials.toml");
    assert_eq!(run("cat $CARGO_HOME/registry/index"), "host\nguest\n");
}

#[test]
fn files_of_another_owner_or_group_can_be_read_and_written() {
    assert!(is_root(), "this test needs root, to give files away");
    let edit = "echo more >> src/lib.txt; echo new > src/new; echo more >> build/out; cat src/lib.txt | wc -l";
    let (user, root) = (World::ordinary(), World::new());
    for (world, give_away) in [(&user, "chgrp -R 54322 src build"), (&root, "chown -R 54321:54321 .")] {
        world.write("build/out", "");
        std::process::Command::new("sh").args(["-ec", give_away]).current_dir(&world.checkout).done().ok();
        assert_eq!(world.guest(&format!("git status --short; {edit}")).ok(), "4\n");
        world.sandbox(["apply"]).done().ok();
        assert_eq!((world.read("src/new"), world.read("src/lib.txt").lines().count()), ("new\n".into(), 4));
    }
}

#[test]
fn a_mount_inside_the_checkout_can_be_read_and_written() {
    as_each_user(|world| {
        let script = "mkdir volume; mount -t tmpfs none volume; echo one > volume/file; echo canary > volume/.env
            sandbox run -- sh -ec 'echo two >> volume/file; ls -A volume'; cat volume/file; sandbox apply; cat volume/file";
        let flags = if world.uid == 0 { "-m" } else { "-Urm" };
        assert_eq!(world.command("unshare").args([flags, "sh", "-ec", script]).done().ok(), "file\none\none\ntwo\n");
    });
}

#[test]
fn it_runs_where_a_container_masks_parts_of_proc() {
    let script =
        "mount --bind /dev/null /proc/cmdline; unshare --map-user=1000 --map-group=1000 sandbox run -- echo ran";
    assert_eq!(World::ordinary().command("unshare").args(["-Urm", "sh", "-ec", script]).done().ok(), "ran\n");
}

#[test]
fn a_folder_from_the_host_can_be_renamed_by_any_dynamic_program() {
    as_each_user(|world| {
        world.write("src/deep/er/file", "deep\n");
        world.write("docs/page", "page\n");
        world.write("full/file", "");
        let rename =
            |from: &str, to: &str| world.guest(&format!("python3 -c 'import os; os.rename(\"{from}\", \"{to}\")'"));
        rename("docs", "full").fails().says("not empty");
        rename("docs", "/tmp/docs").fails().says("cross-device");
        rename("docs", "manual").ok();
        assert_eq!(
            world.guest("git mv src lib; git status --short -uno; cat lib/deep/er/file manual/page; ls").ok(),
            "R  src/lib.txt -> lib/lib.txt\ndeep\npage\nREADME.md\nfull\nlib\nmanual\n"
        );
    });
}
