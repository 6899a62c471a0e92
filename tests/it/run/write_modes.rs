//! `--write direct`, and commits under the modes that write to the checkout.

use crate::support::{Finish, Live, World, as_each_user};

const DIRECT: &[&str] = &["--write", "direct"];

#[test]
fn direct_writes_reach_the_checkout_at_once() {
    as_each_user(|world| {
        world.write(".env", "canary");
        let mut shell = Live::shell(world, DIRECT);
        assert_eq!(shell.ask("echo now > new; mv src lib; cat .env"), "");
        assert_eq!((world.read("new"), world.exists("lib/lib.txt")), ("now\n".into(), true));
        world.write("new", "host\n");
        assert_eq!(shell.ask("cat new"), "host");
        assert_eq!(shell.end(), 0);
        assert_eq!(world.read(".env"), "canary");
    });
}

#[test]
fn direct_never_changes_what_the_host_would_run() {
    as_each_user(|world| {
        world.write(".vscode/tasks.json", "mine");
        world.write("api/.env", "mine");
        let config = world.read(".git/config");
        for attempt in [
            "echo x > .vscode/tasks.json",
            "rm .vscode/tasks.json",
            "mv .vscode away",
            "mv .git away",
            "rm api/.env",
            "mv api away",
        ] {
            world.guest_with(DIRECT, attempt).fails();
        }
        let script = "mkdir -p .git/hooks; echo x > .git/hooks/pre-commit; git config core.pager x; echo x > sandbox.toml; git init -q inner; echo x > fine";
        world.guest_with(DIRECT, script).says("sandbox.toml").says("inner/.git-held").ok();
        assert_eq!((world.read(".vscode/tasks.json"), world.read(".git/config")), ("mine".into(), config));
        assert!(!world.exists(".git/hooks/pre-commit") && !world.exists("sandbox.toml") && !world.exists("inner/.git"));
        assert!(world.exists("fine"));
    });
}

#[test]
fn a_commit_inside_moves_the_hosts_branch_when_files_are_written_through() {
    for mode in ["direct", "apply"] {
        let world = World::new();
        world.guest_with(&["--write", mode], "echo x > new; git add new; git commit -qm inside").ok();
        let look = "git log --format=%s; git status --short";
        assert_eq!(
            (&*world.host(look).ok(), &*world.guest(look).ok()),
            ("inside\nfirst\n", "inside\nfirst\n"),
            "{mode}"
        );
    }
}

#[test]
fn a_failed_commands_changes_are_applied_only_on_request() {
    let world = World::new();
    world.guest_with(&["--write", "apply"], "touch held; exit 3").exits(3).says("held");
    world.guest_with(&["--write", "apply", "--apply-on-failure"], "touch out; exit 3").exits(3);
    assert_eq!((world.exists("held"), world.exists("out")), (false, true));
    assert!(world.sandbox(["status"]).done().ok().contains("held"));
}
