//! The guest's own git folder.

use super::git_state::{Started, in_runs_and_in_one_sandbox};
use crate::support::{Finish, Live, World, as_each_user, eventually};

const LOOK: &str = "git status --short --branch; git log --format=%s; git branch --list; git tag";

#[test]
fn git_sees_what_the_host_sees() {
    as_each_user(|world| {
        world.host("git tag -a v1 -m v1; git branch other; echo staged >> README.md; git add .; echo more >> src/lib.txt; touch new").ok();
        let inside = world.guest(&format!("{LOOK}; git describe"));
        assert_eq!((inside.stdout, &*inside.stderr), (world.host(&format!("{LOOK}; git describe")).ok(), ""));
    });
}

#[test]
fn no_token_in_gits_config_is_shown() {
    as_each_user(|world| {
        let tokens = "git remote add origin https://me:canary@host.test/app.git; git config http.extraHeader 'Authorization: canary'
            git config --global url.https://canary@host.test/.insteadOf x; echo canary > .git/FETCH_HEAD";
        world.host(tokens).ok();
        let search = "git config --list; git remote get-url origin; grep -r canary .git ~/.gitconfig || true";
        assert!(world.host(search).ok().contains("canary"));
        let inside = world.guest(search).ok();
        assert!(!inside.contains("canary") && inside.contains("https://host.test/app.git"), "{inside}");
    });
}

#[test]
fn a_linked_worktree_and_its_submodule_work() {
    as_each_user(|world| {
        let build = "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm library
            git worktree add -q ../linked; cd ../linked; git -c protocol.file.allow=always submodule -q update --init; echo x >> lib/README.md";
        world.host(build).ok();
        let look = format!("{LOOK} | cat; git submodule status; git -C lib status --short; git -C lib log --format=%s")
            .replace("git branch --list; ", "");
        for folder in [".", "../linked"] {
            let inside = world.sandbox(["-C", folder, "run", "--", "sh", "-ec", &look]).done().ok();
            assert_eq!(inside, world.host(&format!("cd {folder}; {look}")).ok());
        }
    });
}

#[test]
fn a_git_file_or_alternate_that_names_another_repository_shows_nothing_of_it() {
    let world = World::new();
    let id = world.host("git init -q ../private; cd ../private; echo canary | git hash-object -w --stdin").ok();
    let read = format!("git cat-file -p {id}");
    world.host("echo $HOME/private/.git/objects > .git/objects/info/alternates").ok();
    assert_eq!(world.host(&read).ok(), "canary\n");
    world.guest(&read).fails();
    assert_eq!(world.guest_with(&["--mount", "../private/.git/objects"], &read).ok(), "canary\n");
    world.host("rm -rf .git; echo gitdir: $HOME/private/.git > .git").ok();
    assert_eq!(world.host(&read).ok(), "canary\n");
    world.guest(&read).fails();
}

#[test]
fn a_commit_inside_has_the_users_name_lasts_and_leaves_the_host_alone() {
    as_each_user(|world| {
        world.guest("echo x > new; git add new; git commit -qm inside").ok();
        world.host("touch README.md; git status").ok();
        assert_eq!(world.guest("git log -1 --format='%s %an'; git status --short").ok(), "inside Test User\n");
        assert_eq!(world.host("git log --format=%s").ok(), "first\n");
    });
}

#[test]
fn the_next_run_follows_a_commit_or_a_switch_on_the_host() {
    let world = World::new();
    for step in ["echo x >> README.md; git commit -qam second", "git switch -qc topic HEAD~", "touch new; git add new"]
    {
        world.guest("touch README.md; git status; git update-index --refresh || true").ok();
        world.host(step).ok();
        assert_eq!(world.guest(LOOK).ok(), world.host(LOOK).ok(), "{step}");
    }
}

#[test]
fn a_guests_commit_is_set_aside_when_the_host_commits_on_that_branch() {
    let world = World::new();
    world.guest("git commit -q --allow-empty -m inside").ok();
    world.host("git commit -q --allow-empty -m outside").ok();
    assert_eq!(world.guest("git log --format=%s").ok(), "outside\nfirst\n");
    assert_eq!(world.guest("git log -1 --format=%s --glob=refs/sandbox/set-aside").ok(), "inside\n");
}

#[test]
fn a_running_guest_follows_the_hosts_head_and_index() {
    let world = World::new();
    let mut shell = Live::shell(&world, &[]);
    for step in [
        "echo x >> README.md; git commit -qam second",
        "git switch -qc topic HEAD~",
        "touch new; git add new; git gc -q",
    ] {
        shell.ask(LOOK);
        let expected = world.host(&format!("{step}; {LOOK}")).ok();
        eventually(step, || shell.ask(LOOK) == expected.trim_end());
    }
    assert_eq!(shell.end(), 0);
    assert_eq!(world.sandbox(["status"]).done().ok(), "");
}

#[test]
fn of_two_runs_that_commit_at_once_the_later_keeps_the_branch_and_neither_loses_its_commit() {
    as_each_user(|world| {
        let mut later = Live::shell(world, &["--quiet"]);
        later.ask("echo a > a; git add a; git commit -qm later");
        world.guest("echo b > b; git add b; git commit -qm earlier").ok();
        assert_eq!(later.end(), 0);
        let look = "git log --format=%s; git for-each-ref --format='%(subject)' refs/sandbox; git status --short";
        assert_eq!(world.guest(look).ok(), "later\nfirst\nearlier\n?? b\n");
        assert!(world.sandbox(["status"]).done().ok().contains("set-aside/main-"));
    });
}

#[test]
fn a_run_that_only_refreshes_the_index_does_not_take_back_what_another_commits_meanwhile() {
    let world = World::new();
    let mut later = Live::shell(&world, &["--quiet"]);
    later.ask("touch README.md; git update-index --force-write-index");
    world.guest("echo b > b; git add b; git commit -qm second").ok();
    assert_eq!(later.end(), 0);
    assert_eq!(
        world.guest("git status --short; git log -1 --format=%s; git for-each-ref refs/sandbox").ok(),
        "second\n"
    );
}

#[test]
fn the_guest_ignores_what_an_excludes_file_does_and_cannot_read_one_that_the_checkout_names() {
    in_runs_and_in_one_sandbox(|world, guest| {
        let status = "git status --short";
        let files = r"printf '*.tmp\n!keep.tmp\ncache/\ncanary\n' > ~/rules; echo '*.own' > ~/global; echo '*.in' > inner
            ln -s ~/rules link; mkdir cache; touch cache/x 'src/[a] .tmp' keep.tmp a.own a.in";
        world.host(files).ok();
        for step in [
            "git config --global core.excludesFile '~/global'",
            "git config core.excludesFile '~/rules'",
            "touch later.tmp",
            "git config core.excludesFile inner",
            "git config --unset core.excludesFile; git config --global core.excludesFile link",
        ] {
            let expected = world.host(&format!("{step}; {status}")).ok();
            assert_eq!(guest(&format!("{status}; ! grep -r canary .git")), expected, "{step}");
        }
        world.host("chmod 600 ~/rules").ok();
        assert!(guest(status).contains("later.tmp"));
    });
}

#[test]
fn a_repository_that_appears_beside_a_sandbox_keeps_its_git_folder_to_itself_and_is_named() {
    let world = World::ordinary();
    world.host("git remote add origin https://canary@host.test/app.git; mv .git ..; mkdir nested").ok();
    let _dev = Started::new(&world);
    let exec = |script| world.sandbox(["exec", "dev", "--", "sh", "-ec", script]).done();
    assert_eq!(exec("ls -A nested").stderr, "");
    world.host("cp -r ../.git nested; mkdir new; cp -r ../.git new; cp -r ../.git .; grep -rq canary .").ok();
    let inside = exec("! grep -r canary . && ! cat .git/config nested/.git/config new/.git/config 2> /dev/null");
    assert_eq!((inside.code, &*inside.stdout), (0, ""), "{inside:?}");
    assert!(
        inside.stderr.contains(".git is newer than this sandbox") && inside.stderr.lines().count() == 1,
        "{inside:?}"
    );
    assert_eq!(world.guest("git log --format=%s").ok(), "first\n");
}

#[test]
fn a_sandbox_goes_on_following_when_a_submodule_goes_and_names_one_that_comes() {
    let world = World::new();
    let add =
        |name| format!("git -c protocol.file.allow=always submodule -q add ../library {name}; git commit -qm {name}");
    world.host(&format!("git clone -q . ../library; {}", add("old"))).ok();
    let _dev = Started::new(&world);
    let look = || world.sandbox(["exec", "dev", "--", "sh", "-ec", LOOK]).done();
    assert_eq!(look().stderr, "");
    world.host("git rm -q old; rm -rf .git/modules/old; git commit -qm gone").ok();
    assert_eq!(look().ok(), world.host(LOOK).ok());
    world.host(&add("new")).ok();
    look().says("new/.git is newer than this sandbox");
}
