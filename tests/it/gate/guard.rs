//! Nothing that the guest wrote runs on the host because of us.

use super::Gate;
use crate::support::{Finish, World};

#[test]
fn files_that_host_tools_run_are_held_back_until_accepted() {
    let world = World::new();
    world.host("git config core.hooksPath tools/hooks; mkdir -p tools; echo true > tools/env; ln -s tools/env .envrc; touch sandbox.toml").ok();
    let risky = [
        ".vscode/tasks.json",
        "sub/.ENVRC",
        ".claude/settings.json",
        "a.code-workspace",
        "tools/hooks/pre-commit",
        "tools/env",
        "bare/HEAD",
    ];
    let write = format!("for f in plain {}; do mkdir -p $(dirname $f); echo guest > $f; done", risky.join(" "));
    world.guest(&format!("{write}; rm sandbox.toml; ln -s src .cargo")).ok();
    let refused = world.verb("apply").exits(1).says("--accept").says("held back sandbox.toml").says("held back .cargo");
    assert!(risky.iter().all(|path| refused.stderr.contains(&format!("held back {path}"))), "{refused:?}");
    assert_eq!(world.host("grep -rl guest .; test -e sandbox.toml -a ! -e .vscode").ok(), "./plain\n");
    world.verb("apply tools/env").exits(1);
    world.verb("apply --accept tools/env").ok();
    assert!(!world.exists(".vscode"));
    world.verb("apply --accept").ok();
    assert!(risky.iter().all(|path| world.read(path) == "guest\n") && !world.exists("sandbox.toml"));
}

#[test]
fn hooks_that_git_finds_through_the_home_folder_and_a_link_are_held_back() {
    let world = World::new();
    world.host("ln -s project ../alias; git config core.hooksPath '~/alias/tools'").ok();
    world.guest("mkdir tools; touch tools/pre-commit plain").ok();
    world.verb("apply").exits(1).says("held back tools/pre-commit").says("applied 1 change");
}

#[test]
fn a_hook_that_the_config_defines_is_switched_off_and_its_script_is_held_back() {
    let world = World::new();
    world.host("git config hook.a=b.event reference-transaction; git config hook.a=b.command 'sh check.sh src'").ok();
    world.guest("touch check.sh src/plain").ok();
    world.verb("apply").exits(1).says("held back check.sh").says("applied 1 change");
    // Only git 2.54 and later run such hooks, so the switch is read back instead.
    let git = sandbox::checkout::Checkout::find(&world.checkout, &world.dirs()).unwrap().git().unwrap();
    assert_eq!(git.command(["config", "hook.a=b.enabled"]).unwrap().done().ok(), "false\n");
}

#[test]
fn links_that_lead_out_are_held_back_until_accepted() {
    let world = World::new();
    world.host("ln -s .. door").ok();
    let outward = "ln -s /etc abs; ln -s ../.. src/up; ln -s here/.. sly; ln -s door/x via; ln -s .git/config config";
    world.guest(&format!("{outward}; ln -s . here; ln -s ../README.md src/in; ln -s $PWD/src whole")).ok();
    world.verb("apply").exits(1).says("leads out");
    let links = "find . -type l | sort | xargs";
    assert_eq!(world.host(links).ok(), "./door ./here ./src/in ./whole\n");
    world.verb("apply --accept").ok();
    assert_eq!(world.host(links).ok().split(' ').count(), 9);
}

#[test]
fn no_write_follows_a_link() {
    let world = World::new();
    world
        .host("mkdir ../outside; echo kept > ../outside/lib.txt; ln -s ../outside door; ln -s ../outside/lib.txt file")
        .ok();
    world.guest("rm door file; mkdir door; echo guest | tee door/lib.txt file src/lib.txt src/new").ok();
    world.host("rm -r src; ln -s ../outside src").ok();
    world.verb("apply").exits(1);
    world.verb("apply --overwrite");
    assert_eq!(
        world.host("ls ../outside; cat ../outside/lib.txt door/lib.txt file").ok(),
        "lib.txt\nkept\nguest\nguest\n"
    );
}

#[test]
fn no_setuid_bit_and_no_nested_git_data_comes_out() {
    let world = World::new();
    let script = "echo x > tool; chmod 6755 tool; git init -q sub; echo a > sub/a; mkdir .GIT; echo x > .GIT/config; echo 'gitdir: ..' > src/.git";
    world
        .guest(&format!("{script}; mkdir -p .git/hooks; echo x > .git/hooks/pre-commit; git config core.pager guest"))
        .ok();
    assert!(world.status().contains("never comes out"));
    world.verb("apply --ignored --accept --overwrite").ok();
    assert_eq!(
        world.host("stat -c %a tool; ls -A sub src; test ! -e .GIT -a ! -e .git/hooks/pre-commit").ok(),
        "755\nsrc:\nlib.txt\n\nsub:\na\n"
    );
    assert!(!world.read(".git/config").contains("guest"));
}

#[test]
fn a_pipe_in_the_draft_stays_there() {
    let world = World::new();
    world.guest("echo a > a").ok();
    // gVisor keeps a guest's pipes to itself, so this one is planted.
    world.host("mkfifo $(echo ~/.local/state/sandbox/drafts/*/generations/*/tree)/pipe").ok();
    assert!(!world.verb("diff").ok().contains("pipe"));
    world.verb("apply --accept").exits(0).says("held back pipe");
    assert!(world.exists("a") && !world.exists("pipe"));
}

#[test]
fn making_a_branch_runs_no_hook_and_no_filter_of_the_guests_or_the_checkouts() {
    let world = World::new();
    let mark = format!("touch {}/ran", world.home.display());
    world.write(".git/hooks/reference-transaction", format!("#!/bin/sh\n{mark}\n"));
    world
        .host(&format!(
            "chmod +x .git/hooks/*; git config filter.local.clean '{mark}; cat'; echo '* filter=local' > .gitattributes"
        ))
        .ok();
    world.host("git config --global filter.mine.clean 'sh ./clean || cat'").ok();
    let config =
        format!("printf '[core]\\nfsmonitor={mark}\\n[uploadpack]\\npackObjectsHook={mark}\\n' >> .git/config");
    world.guest(&format!("echo a > a; git add a; git commit -qm a; {config}; echo '* filter=mine' > .gitattributes; echo '{mark}' > clean")).ok();
    world.host("sandbox status; sandbox diff; ! sandbox apply --branch one; sandbox apply --branch out --accept").ok();
    assert!(!world.exists("../ran"));
    world.host("git branch control").ok();
    assert!(world.exists("../ran"));
}
