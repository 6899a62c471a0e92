//! `apply`, `undo` and `discard`.

use super::Gate;
use crate::support::{Finish, World, as_each_user, is_root};

const FIXTURE: &str = "mkdir -p was-folder/sub again/sub gone/sub; echo f > was-file; echo x > tool; ln -s tool link
for f in was-folder/sub/a again/old again/sub/kept gone/sub/b; do echo $f > $f; done";

const EVERY_KIND: &str = "rm was-file; mkdir was-file; echo in > was-file/in
rm -r was-folder; ln -s src was-folder
rm -r again; mkdir -p again/sub; echo new > again/new; echo again/sub/kept > again/sub/kept
rm -r gone; chmod +x tool; chmod 700 src; mkdir empty; ln -sfn README.md link; echo four >> src/lib.txt";

#[test]
fn every_kind_of_change_comes_out_as_a_bare_run_leaves_it_and_goes_back_on_undo() {
    as_each_user(|world| {
        world.host(FIXTURE).ok();
        world.host(&format!("cp -a . ../bare; cd ../bare; {EVERY_KIND}")).ok();
        let (before, bare) = (world.listing(), world.listing_of(&world.home.join("bare")));
        world.guest(EVERY_KIND).ok();
        assert_eq!(world.listing(), before);
        let status = world.status();
        let applied = world.verb("apply --json").json()["applied"].as_array().unwrap().len();
        assert_eq!((world.listing(), world.status()), (bare.clone(), String::new()));
        assert_eq!(world.guest(super::LISTING).ok(), bare);
        world.verb("undo").exits(0).says(&format!("took back {applied} changes"));
        assert_eq!((world.listing(), world.status()), (before, status));
        world.verb("undo").exits(1).says("no apply to undo");
        world.verb("apply").ok();
        assert_eq!(world.listing(), bare);
    });
}

#[test]
fn named_paths_come_out_or_go_and_the_rest_stays() {
    let world = World::new();
    world.host(FIXTURE).ok();
    world
        .guest("echo a > a; mkdir -p new/deep; echo b > new/deep/b; echo c > new/c; echo x >> src/lib.txt; rm -r again")
        .ok();
    world.host("cd src; sandbox apply ../new/deep lib.txt ../again/old").ok();
    assert!(
        world.exists("new/deep/b")
            && !world.exists("new/c")
            && !world.exists("again/old")
            && world.exists("again/sub/kept")
    );
    assert_eq!(world.status(), "A  a\nD  again/sub/kept\nA  new/c\n");
    world.verb("discard again/sub/kept a").ok();
    assert_eq!(world.guest("cat again/sub/kept; ls again; test ! -e a").ok(), "again/sub/kept\nsub\n");
    assert_eq!(world.status(), "A  new/c\n");
    world.verb("apply typo").exits(125).says("no change at typo");
    world.verb("discard typo").exits(1).says("no change at typo");
    world.verb("apply ../elsewhere").exits(125).says("outside the checkout");
}

#[test]
fn discard_drops_files_caches_and_commits_even_from_a_damaged_draft() {
    let world = World::new();
    world.guest("echo a > a; git add a; git commit -qm a; mkdir build; echo o > build/o; echo c > ~/.cache/c").ok();
    world.guest("test -e a -a -e build/o -a -e ~/.cache/c").ok();
    world
        .host("for ledger in ~/.local/state/sandbox/drafts/*/generations/*/ledger.json; do echo '{' > $ledger; done")
        .ok();
    world.verb("status").exits(125).says("sandbox discard");
    world.verb("discard").ok();
    assert_eq!(world.guest("test ! -e a -a ! -e build -a ! -e ~/.cache/c; git log --format=%s").ok(), "first\n");
}

#[test]
fn ignored_files_come_out_only_when_asked_for() {
    let world = World::new();
    world.guest("mkdir -p build node_modules/p; echo 1 > build/one; echo 2 > build/two; echo p > node_modules/p/i; echo a > a").ok();
    world.verb("apply").exits(0).says("3 ignored files left");
    assert!(world.exists("a") && !world.exists("build") && !world.exists("node_modules"));
    world.verb("apply build/one").ok();
    assert!(world.exists("build/one") && !world.exists("build/two"));
    assert_eq!(world.guest("cat build/*").ok(), "1\n2\n");
    world.verb("apply --ignored").ok();
    assert_eq!(
        (world.read("build/two"), world.read("node_modules/p/i"), world.status()),
        ("2\n".into(), "p\n".into(), String::new())
    );
}

#[test]
fn a_deleted_folder_keeps_its_secrets_its_repository_and_its_ignored_files() {
    let world = World::new();
    world
        .host(
            "mkdir -p sub/build; echo a > sub/a; echo o > sub/build/o; echo canary > sub/.env; git init -q sub/nested",
        )
        .ok();
    world.guest("rm -rf sub").ok();
    assert!(!world.verb("diff --ignored").ok().contains("canary"));
    world.verb("apply").ok();
    assert!(!world.exists("sub/a") && world.exists("sub/build/o"));
    world.verb("apply --ignored").ok();
    assert!(!world.exists("sub/build") && world.exists("sub/nested/.git/HEAD"));
    assert_eq!((world.read("sub/.env"), world.status()), ("canary\n".into(), String::new()));
}

#[test]
fn a_read_only_folder_fails_the_apply_and_leaves_the_checkout_and_the_draft_whole() {
    let world = World::ordinary();
    world.host("head -c 9000000 /dev/zero > large; mkdir build; echo o > build/o").ok();
    world.guest("echo x >> README.md; echo x >> large; echo x >> build/o; mkdir a; echo a > a/a; rm .gitignore; echo x >> src/lib.txt").ok();
    world.host("chmod 555 src").ok();
    let (before, status) = (world.listing(), world.status());
    world.verb("apply --ignored").exits(125).says("nothing was applied").says("src/lib.txt");
    assert_eq!((world.listing(), world.status()), (before, status));
    world.host("chmod 755 src; sandbox apply --ignored").ok();
    assert_eq!(world.read("src/lib.txt"), "one\ntwo\nthree\nx\n");
}

/// The checkout is a small tmpfs, so the draft is on another file system too.
#[test]
fn a_full_disk_fails_the_apply_and_leaves_the_checkout_and_the_draft_whole() {
    let world = World::new();
    let script = r#"mkdir ../small; mount -t tmpfs -o size=1m none ../small; cd ../small; echo old > a; echo old > b
        sandbox run -- sh -c 'echo new > a; rm b; head -c 2000000 /dev/urandom > z'
        sandbox apply || echo "exit $?"; ls -A; cat a; sandbox status
        sandbox apply a b; ls -A; cat a; sandbox undo; ls -A; cat a b; sandbox status"#;
    let flags = if is_root() { "-m" } else { "-rm" };
    let done = world.command("unshare").args([flags, "sh", "-ec", script]).done().says("No space left");
    assert_eq!(done.ok(), "exit 125\na\nb\nold\nM  a\nD  b\nA  z\na\nnew\na\nb\nold\nold\nM  a\nD  b\nA  z\n");
}

#[test]
fn changes_reach_a_mount_inside_the_checkout_and_go_back() {
    let world = World::new();
    let script = "mount -t tmpfs none src; echo old > src/a
        sandbox run -- sh -c 'mkdir src/d; echo new | tee README.md src/a src/d/b > /dev/null'
        sandbox apply; cat README.md src/a src/d/b; sandbox undo; cat README.md src/a; ls -A src";
    let flags = if is_root() { "-m" } else { "-rm" };
    assert_eq!(
        world.command("unshare").args([flags, "sh", "-ec", script]).done().ok(),
        "new\nnew\nnew\nhello\nold\na\n"
    );
}

#[test]
fn undo_keeps_what_the_sandbox_has_since_made_of_the_applied_changes() {
    let later =
        "echo more >> tool; echo more >> was-file/in; echo x > was-file/new; rm -r again/new src empty was-folder
        mkdir gone; echo back > gone/file";
    for way in ["run", "exec dev"] {
        let world = World::new();
        world.host(FIXTURE).ok();
        world.host(&format!("cp -a . ../bare; cd ../bare; {EVERY_KIND}; {later}")).ok();
        let (before, bare) = (world.listing(), world.listing_of(&world.home.join("bare")));
        let guest = |script: &str| world.sandbox(way.split(' ')).args(["--", "sh", "-ec", script]).done().ok();
        (way != "run").then(|| world.verb("start dev").ok());
        guest(EVERY_KIND);
        world.verb("apply").ok();
        guest(later);
        let (undone, seen) = (world.verb("undo"), guest(super::LISTING));
        (way != "run").then(|| world.verb("stop dev").ok());
        assert_eq!((undone.code, world.listing(), seen), (0, before, bare.clone()), "{way}");
        world.verb("apply").ok();
        assert_eq!(world.listing(), bare, "{way}");
    }
}

#[test]
fn work_on_a_merged_file_merges_cleanly_again_after_an_undo() {
    let world = World::new();
    world.write("list", "1\n2\n3\n4\n");
    world.guest("sed -i s/1/guest/ list").ok();
    world.host("echo mine >> list; sandbox apply --merge").ok();
    world.guest("echo later >> list").ok();
    world.host("sandbox undo; sandbox apply --merge").ok();
    assert_eq!(world.read("list"), "guest\n2\n3\n4\nmine\nlater\n");
}

#[test]
fn undo_brings_back_the_conflict_that_apply_had_ended() {
    let world = World::new();
    world.guest("echo guest > README.md; echo guest >> src/lib.txt; echo new > new").ok();
    world.host("echo mine > README.md; rm -r src").ok();
    let (status, sides) = (world.status(), world.verb("diff --conflicts").ok());
    for (way, code) in [("--overwrite", 0), ("--merge", 1)] {
        world.verb(&format!("apply {way}")).exits(code);
        assert!(world.read("README.md").contains("guest"));
        world.verb("undo").ok();
        assert_eq!((world.status(), world.verb("diff --conflicts").ok()), (status.clone(), sides.clone()));
    }
    world.host("ln -s . src").ok();
    let advice = world.verb("apply --overwrite").exits(1).says("src is no longer a folder");
    assert!(!advice.stderr.contains("--overwrite"), "{advice:?}");
    world.host("sandbox run -- sh -c 'echo later >> README.md'; sandbox undo").ok();
    world.verb("apply").exits(1).says("conflict in README.md");
    assert!(world.read("README.md") == "mine\n" && world.verb("diff --conflicts").ok().contains("+later"));
}

#[test]
fn undo_refuses_to_destroy_a_later_edit() {
    let world = World::new();
    world.guest("echo guest > README.md; rm src/lib.txt; echo new > new").ok();
    world.verb("apply").ok();
    for (edit, revert) in [("echo mine >> new", "echo new > new"), ("echo mine > src/lib.txt", "rm src/lib.txt")] {
        world.host(edit).ok();
        let edited = world.listing();
        world.verb("undo").exits(1).says("later edits");
        assert_eq!(world.listing(), edited);
        world.host(revert).ok();
    }
    world.verb("undo").ok();
    assert_eq!(world.host("git status --short").ok(), "");
}

#[test]
fn modes_that_lock_out_the_owner_do_not_stop_any_verb() {
    let world = World::ordinary();
    world.guest("mkdir -p shut/in ro; echo s > shut/in/f; echo r > ro/f; echo n > none; chmod 0 none shut/in/f shut/in shut; chmod 555 ro").ok();
    assert_eq!(world.status(), "A  none\nA  ro/f\nA  shut/in/f\n");
    assert!(world.verb("diff").ok().contains("+s\n"));
    world.verb("apply --branch locked").ok();
    world.verb("discard shut/in").ok();
    world.verb("apply").ok();
    assert_eq!(world.host("stat -c %a none ro shut; cat ro/f; git show locked:shut/in/f").ok(), "0\n555\n0\nr\ns\n");
}

#[test]
fn what_root_applies_belongs_to_the_checkouts_owner() {
    let world = World::ordinary();
    let root = World::new();
    let script = format!("cd {}; git config --global safe.directory '*'", world.checkout.display());
    root.host(&format!("{script}; sandbox run -- sh -c 'mkdir d; echo a > d/a; echo x >> README.md'; sandbox apply"))
        .ok();
    assert_eq!(world.host("stat -c %u d d/a README.md").ok(), format!("{}\n", world.uid).repeat(3));
}

#[test]
fn a_sparse_file_comes_out_sparse() {
    let world = World::new();
    world.guest("truncate -s 200M holes; echo end >> holes").ok();
    world.verb("apply").ok();
    assert_eq!(
        world.host("tail -c 4 holes; test $(stat -c %b holes) -lt 1000; stat -c %s holes").ok(),
        "end\n209715204\n"
    );
}

#[test]
fn a_path_too_deep_is_set_aside_and_the_rest_comes_out() {
    let world = World::new();
    world.guest("echo a > a; mkdir -p $(printf 'd/%.0s' $(seq 230))").ok();
    world.verb("apply").exits(1).says("too deep");
    assert!(world.exists("a"));
    world.verb("discard d").ok();
    assert_eq!(world.status(), "");
}

#[test]
fn a_draft_of_an_unknown_format_is_refused_and_kept() {
    let world = World::new();
    world.guest("echo a > a").ok();
    let set =
        |from, to| format!("sed -i 's/\"version\":{from}/\"version\":{to}/' ~/.local/state/sandbox/drafts/*/meta.json");
    world.host(&set(1, 7)).ok();
    world.verb("apply").exits(125).says("has format 7");
    world.host(&set(7, 1)).ok();
    assert_eq!(world.status(), "A  a\n");
}

#[test]
fn a_draft_follows_its_checkout_to_a_new_name_and_not_into_a_copy_or_the_next_ci_job() {
    let world = World::new();
    let in_job =
        |job: &str, script: &str| world.sandbox(["run", "--", "sh", "-c", script]).env("CI_JOB_ID", job).done();
    in_job("1", "echo one > new").ok();
    world.guest("echo two >> new").ok();
    assert_eq!(in_job("1", "cat new").ok(), "one\ntwo\n");
    assert_eq!(in_job("2", "ls; echo guest > README.md").exits(0).says("set aside").stdout, "README.md\nsrc\n");

    let script = "cd ..; cp -a project copy; mkdir else; mv project else/where; sandbox -C copy status
        git clone -q else/where project; sandbox -C else/where status >&2
        mv else/where far; ln -s ../far else/where; cd else/where; sandbox apply; cat README.md";
    assert_eq!(world.host(script).ok(), "guest\n");
}

#[test]
fn a_sandbox_that_an_earlier_job_left_running_is_stopped() {
    let world = World::new();
    let in_job = |job: u8, script: &str| world.host(&format!("export CI_JOB_ID={job}; {script}"));
    in_job(
        1,
        "sandbox start dev; sandbox exec dev -- touch first; sandbox run -- ls first; sandbox exec dev -- touch more",
    )
    .ok();
    let seen = in_job(2, "sandbox run -- touch second; sandbox run -- ls; sandbox ps --json").exits(0).stdout;
    assert_eq!(seen, "README.md\nsecond\nsrc\n[]\n");
    in_job(2, "sandbox apply --overwrite more; test -e more").ok();
}

#[test]
fn an_earlier_jobs_sandbox_takes_no_command_and_its_run_and_changes_stay_out_of_the_way() {
    let world = World::new();
    let in_job = |job: u8, script: &str| world.host(&format!("export CI_JOB_ID={job}; {script}"));
    let uses = ["sandbox exec dev -- true", "sandbox cp dev:README.md ../copy"];
    in_job(1, &format!("sandbox start dev; {}", uses.join("; "))).ok();
    uses.iter().for_each(|script| drop(in_job(2, script).exits(125).says("another CI job")));
    in_job(2, "sandbox stop dev").ok();

    let script = "touch src/first; rm README.md; echo ready; cat";
    let left = crate::support::Live::start(world.sandbox(["run", "--", "sh", "-c", script]).env("CI_JOB_ID", "3"));
    assert_eq!(left.line(), "ready");
    in_job(4, "sandbox run -- touch src/second").ok();
    assert_ne!(left.end(), 0);
    assert_eq!(in_job(4, "sandbox apply src; ls README.md src/*").ok(), "README.md\nsrc/lib.txt\nsrc/second\n");
    in_job(4, "sandbox apply --overwrite README.md; test ! -e README.md").ok();
}

#[test]
fn gc_keeps_the_draft_of_a_renamed_checkout_for_a_month() {
    let world = World::new();
    world.guest("echo a > a").ok();
    world.host("mkdir ../other; sandbox -C ../other run -- touch b; mv ../other ../renamed").ok();
    let drafts = || std::fs::read_dir(world.state().join("drafts")).unwrap().count();
    world.verb("gc").ok();
    world.host("touch -d '40 days ago' ~/.local/state/sandbox/drafts/*/generations/*").ok();
    world.verb("gc --dry-run").ok();
    assert_eq!(drafts(), 2);
    crate::support::eventually("the draft is collected", || world.verb("gc").code == 0 && drafts() == 1);
    assert_eq!(world.status(), "A  a\n");
}

#[test]
fn hundreds_of_files_in_closed_folders_come_out_and_go_back() {
    as_each_user(|world| {
        world.host("mkdir old; cd old; seq 200 | xargs touch").ok();
        let before = world.listing();
        let fill = "for n in $(seq 150); do echo $n > old/$n; echo $n > a/$n; done";
        world.guest(&format!("mkdir a; {fill}; rm old/19?; chmod 500 a")).ok();
        let waiting = world.status();
        world.verb("apply").exits(0).says("310 changes");
        assert_eq!(world.host("cat a/* old/* | wc -l; stat -c %a a; sandbox status").ok(), "300\n500\n");
        world.verb("undo").ok();
        assert_eq!((world.listing(), world.status()), (before, waiting));
    });
}
