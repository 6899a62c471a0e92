//! `sandbox run --repo`.

use serde_json::Value;

use super::Repositories;
use super::forge::{Forge, HOST, TOKEN};
use crate::support::{Finish, Live, World, as_each_user, eventually};

fn reported(world: &World, field: &str) -> String {
    let report: Value = serde_json::from_str(&world.read("../report")).unwrap();
    report.pointer(field).and_then(Value::as_str).unwrap_or_else(|| panic!("no {field} in {report}")).into()
}

#[test]
fn the_result_leaves_as_a_patch_and_only_the_log_stays() {
    as_each_user(|world| {
        world.write("README.md", "uncommitted\n");
        let script = "cat README.md; basename $PWD; printf '\\0\\1' > new; rm src/lib.txt";
        let flags = ["--repo=.", "--patch=../out.patch", "--report=../report"];
        assert_eq!(world.guest_with(&flags, script).ok(), "hello\nproject\n");
        assert_eq!(world.leftovers(), 0);
        world.host("git apply ../out.patch").ok();
        assert_eq!((world.read("new").as_str(), world.exists("src/lib.txt")), ("\0\u{1}", false));
        assert!(world.sandbox(["log", &reported(world, "/run")]).done().ok().contains("basename"));
    });
}

#[test]
fn work_that_gets_no_branch_is_kept_and_named() {
    let world = World::new();
    let script = "echo a > a; git checkout -qb side; git add a; git commit -qm aside; git checkout -q main; echo b > b";
    for (way_out, status) in [(None, 0), (Some("--branch=work"), 3)] {
        let flags: Vec<_> = ["--repo=.", "--report=../report"].into_iter().chain(way_out).collect();
        let done = world.guest_with(&flags, &format!("{script}; exit {status}")).exits(status);
        let (patch, bundle) = (reported(&world, "/repo/patch"), reported(&world, "/repo/bundle"));
        done.says(&patch).says(&bundle);
        let restore = format!("git apply {patch}; git fetch -q {bundle} kept/side; git show FETCH_HEAD:a; cat b; rm b");
        assert_eq!(world.host(&format!("{restore}; git branch")).ok(), "a\nb\n* main\n");
    }
}

#[test]
fn a_local_repository_gets_its_branch_once_and_nothing_else_changes() {
    as_each_user(|world| {
        for hook in ["reference-transaction", "pre-receive", "post-update"] {
            world.write(format!(".git/hooks/{hook}"), "#!/bin/sh\ntouch ~/hooked\n");
        }
        world.host("chmod +x .git/hooks/*; echo mine > README.md").ok();
        let script = "date +%N > a; git add a; git commit -qm 'Add a'; echo ran";
        assert_eq!(world.guest_with(&["--repo=.", "--branch=work"], script).ok(), "ran\n");
        assert_eq!(world.guest_with(&["--repo=.", "--branch=work"], script).says("earlier run").ok(), "");
        world.guest_with(&["--repo=.", "--branch=work"], "touch b").exits(125).says("holds something else");
        let look = "git log --format=%s work; git status --short; git fsck --strict --no-dangling";
        assert_eq!(world.host(look).ok(), "Add a\nfirst\n M README.md\n");
        assert!(!world.exists("../hooked"));
        world.host("git branch control; test -e ~/hooked; git merge -q --no-ff work").ok();
        assert_eq!(world.guest_with(&["--repo=.", "--branch=work"], script).says("earlier run").ok(), "");
        world.host("git branch -f work").ok();
        world.guest_with(&["--repo=.", "--branch=work"], script).exits(125).says("holds something else");
    });
}

#[test]
fn a_ref_may_be_a_branch_a_tag_a_commit_or_any_other() {
    let world = World::new();
    let make = "git checkout -qb other; echo other > README.md; git commit -qam second; git tag v1
                echo pull > README.md; git commit -qam third; git update-ref refs/pull/1/head HEAD
                git reset -q --hard v1; git checkout -q main; git rev-parse v1";
    let commit = world.host(make).ok();
    let read = |name: &str| world.guest_with(&[&format!("--repo=.#{name}")], "cat README.md");
    for (name, text) in [("main", "hello"), ("other", "other"), (commit.trim(), "other"), ("refs/pull/1/head", "pull")]
    {
        assert_eq!(read(name).ok().trim(), text, "{name}");
    }
    world.guest_with(&["--repo=.#v1", "--branch=fix"], "touch a").ok();
    assert_eq!(world.host("git rev-parse fix~").ok(), commit);
    read("README.md").exits(125).says("no branch, tag or commit `README.md`");
    assert_eq!(world.leftovers(), 0);
}

#[test]
fn the_users_login_clones_and_pushes_but_never_enters_the_guest_or_a_record() {
    let world = World::new();
    world.repositories(&["a"]);
    let forge = Forge::start(&world);
    let run = |login: &str| {
        let repo = format!("--repo=http://{login}{HOST}/owner/a");
        let mut run = world.sandbox(["run", &repo, "--branch=work", "--report=../report", "--", "sh", "-c"]);
        run.arg("env; git config -l; grep -r . .git ~/.git*; touch new").envs(forge.variables()).done()
    };
    assert!(!run(&format!("{TOKEN}@")).exits(125).says("cannot clone").stderr.contains(TOKEN));
    let done = run(&format!("me:{TOKEN}@")).exits(0);
    assert!(done.stdout.contains(&format!("remote.origin.url=http://{HOST}/owner/a")), "{done:?}");
    assert!(!format!("{done:?}").contains(TOKEN));
    world.host("git -C ../repos/a show work:new").ok();
    assert_eq!(world.host(&format!("grep -rl {TOKEN} ../report ~/.local/state ~/.cache")).stdout, "");
}

#[test]
fn a_guarded_file_holds_the_whole_branch_back_until_accepted() {
    let world = World::new();
    let script = "echo a > a; echo 'allow = []' > sandbox.toml";
    world.guest_with(&["--repo=.", "--branch=work", "--report=../report"], script).exits(1).says("--accept");
    assert!(world.read(reported(&world, "/repo/held_patch")).contains("allow = []"));
    world.guest_with(&["--repo=.", "--patch=../out"], script).exits(1).says("held back sandbox.toml");
    assert_eq!(world.host("git branch; git apply --numstat ../out").ok(), "* main\n1\t0\ta\n");
    world.guest_with(&["--repo=.", "--branch=work", "--accept"], script).ok();
    world.host("git show work:a work:sandbox.toml").ok();
}

#[test]
fn a_clones_own_settings_loosen_nothing() {
    let world = World::new();
    world.write("sandbox.toml", "env = ['WIDER=yes']\n");
    world.host("git add .; git commit -qm settings").ok();
    assert_eq!(world.guest_with(&["--repo=."], "echo ${WIDER-no}").says("not trusted").ok(), "no\n");
    assert_eq!(world.guest_with(&["--repo=.", "--env=WIDER=yes"], "echo ${WIDER-no}").ok(), "yes\n");
}

#[test]
fn a_killed_runs_clone_is_removed_by_a_later_run_or_gc_and_a_live_ones_is_not() {
    let world = World::new();
    let mut shell = Live::shell(&world, &["--repo=."]);
    world.guest_with(&["--repo=."], "true").ok();
    assert_eq!((shell.ask("cat README.md").as_str(), world.leftovers()), ("hello", 2));
    drop(shell);
    eventually("the clone is swept", || world.guest_with(&["--repo=."], "true").code == 0 && world.leftovers() == 0);

    world.guest_with(&["--repo=."], "touch kept").ok();
    drop(Live::shell(&world, &["--repo=."]));
    world.host("cd ~/.local/state/sandbox; mkdir -p batches/old batches/new; touch -d '40 days ago' batches/old").ok();
    let foreseen = world.host("sandbox gc --dry-run").ok();
    assert!(foreseen.contains("1 abandoned clone, 1 old batch folder") && foreseen.contains("patches"), "{foreseen}");
    eventually("gc sweeps it", || world.host("sandbox gc").code == 0 && world.leftovers() == 0);
    assert_eq!(world.host("cd ~/.local/state/sandbox; ls batches; ls patches | wc -l").ok(), "new\n1\n");
}

#[test]
fn what_cannot_work_is_refused_before_the_command_runs() {
    let world = World::new();
    let cases: [(&[&str], &str); 6] = [
        (&["--branch=work"], "need --repo"),
        (&["--repo=owner/name"], "no repository at"),
        (&["--repo=.", "--branch=a..b"], "not a valid branch name"),
        (&["--repo=.", "--branch=work", "--write=discard"], "discards changes"),
        (&["--repo=.", "--write=apply"], "then removed"),
        (&["--repo=.", "--pr"], "no remote"),
    ];
    for (flags, words) in cases {
        assert_eq!(world.guest_with(flags, "echo ran").exits(125).says(words).stdout, "");
    }
}
