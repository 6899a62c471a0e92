//! The draft never gives a wrong result: no stale build, hidden package or torn database.

use super::Gate;
use crate::support::{Finish, World};

const BUILD: &str = "make -s; cat build/out";

fn project() -> World {
    let world = World::new();
    world.write("Makefile", "build/out: in\n\tmkdir -p build; cat in > $@\n");
    world.write("in", "host\n");
    world
}

#[test]
fn a_build_follows_a_source_file_that_is_discarded() {
    let world = project();
    assert_eq!(world.guest(&format!("echo guest > in; {BUILD}")).ok(), "guest\n");
    world.verb("discard in").ok();
    assert_eq!(world.guest(BUILD).ok(), "host\n");
    assert_eq!(world.status(), "!! 1 ignored file: build\n");
    world.write("in", "later\n");
    assert_eq!(world.guest(BUILD).ok(), "later\n");
}

#[test]
fn a_build_follows_a_source_file_that_the_guest_puts_back() {
    let world = project();
    world.guest(&format!("echo guest > in; {BUILD}; sleep 0.02; echo host > in")).ok();
    assert_eq!(world.guest(BUILD).ok(), "host\n");
    assert_eq!(world.verb("diff").ok(), "");
}

#[test]
fn a_build_follows_the_users_version_however_old_its_time() {
    let world = project();
    world.guest(&format!("echo guest > in; {BUILD}")).ok();
    world.host("echo restored > in; touch -d 2001-01-01 in").ok();
    assert_eq!(world.guest(BUILD).ok(), "restored\n");
}

#[test]
fn a_build_follows_an_edit_made_while_it_ran() {
    let world = project();
    let mut run = world.running("old=$(cat in)");
    world.write("in", "edited\n");
    run.ask("until grep -q edited in; do sleep 0.02; done; mkdir build; echo $old > build/out");
    assert_eq!(run.end(), 0);
    assert_eq!(world.guest(BUILD).ok(), "edited\n");
}

#[test]
fn what_the_host_built_does_not_pass_for_a_build_of_the_draft() {
    let world = project();
    world.guest("echo guest > in").ok();
    assert_eq!(world.host(BUILD).ok(), "host\n");
    assert_eq!(world.guest(BUILD).ok(), "guest\n");
    assert!(world.guest("make").ok().contains("up to date"));
}

#[test]
fn the_hosts_build_follows_apply_and_undo() {
    let world = project();
    world.guest("echo guest > in").ok();
    assert_eq!(
        world.host(&format!("{BUILD}; sandbox apply; {BUILD}; sandbox undo; {BUILD}")).ok(),
        "host\nguest\nhost\n"
    );
    assert_eq!(world.guest(BUILD).ok(), "guest\n");
}

#[test]
fn a_package_that_the_user_adds_shows_although_the_guest_reinstalled() {
    for reinstall in ["rm -r node_modules", "rm -r node_modules/*"] {
        let world = World::new();
        world.host("mkdir -p node_modules/a; echo host > node_modules/a/i; touch node_modules/a/old").ok();
        world
            .guest(&format!("{reinstall}; mkdir -p node_modules/a node_modules/g; echo guest > node_modules/a/i"))
            .ok();
        let look = "cd node_modules; echo * a/*; cat a/i";
        assert_eq!(world.guest(look).ok(), "a g a/i\nguest\n");
        world.host("mkdir node_modules/b").ok();
        assert_eq!(world.guest(look).says("node_modules").ok(), "a b a/i a/old\nhost\n");
    }
}

#[test]
fn a_database_is_never_half_the_users_and_half_the_drafts() {
    const LEAVE_LOG: &str = "sqlite3 app.db '.dbconfig no_ckpt_on_close on'";
    let insert = |who| format!("\"insert into t values ('{who}')\" > /dev/null");
    let (logged, plain) =
        (|who| format!("{LEAVE_LOG} {}", insert(who)), |who| format!("sqlite3 app.db {}", insert(who)));
    for (guest, host) in [(logged("guest"), plain("host")), (plain("guest"), logged("host"))] {
        let world = World::new();
        world.host("sqlite3 app.db 'pragma journal_mode=wal; create table t(x)'").ok();
        world.guest(&guest).ok();
        let read = format!("{LEAVE_LOG} 'pragma integrity_check; select * from t' | tail -n +2");
        assert_eq!(world.guest(&read).ok(), "ok\nguest\n");
        world.host(&host).ok();
        assert_eq!(world.guest(&read).ok(), "ok\nhost\n");
        assert!(world.status().contains("U  app.db"));
    }
}

#[test]
fn a_cache_file_gives_way_to_a_newer_one_of_the_users() {
    let world = World::new();
    world.host("mkdir -p ~/.cache/pip; echo old > ~/.cache/pip/index").ok();
    world.guest("echo guest > ~/.cache/pip/index").ok();
    assert_eq!(world.guest("cat ~/.cache/pip/index").ok(), "guest\n");
    world.host("echo new > ~/.cache/pip/index").ok();
    assert_eq!(world.guest("cat ~/.cache/pip/index").ok(), "new\n");
}

#[test]
fn a_deep_edit_in_an_ignored_folder_is_never_applied_over() {
    for (edit, expected) in [("true", "guest\n"), ("echo user >build/a/b/file", "user\n")] {
        let world = World::new();
        world.host("mkdir -p build/a/b; cd build; touch $(seq 1100); echo old >a/b/file").ok();
        world.guest("rm -r build; mkdir -p build/a/b; echo guest >build/a/b/file").ok();
        world.host(edit).ok();
        world.sandbox(["apply", "--ignored"]).done();
        assert_eq!(world.read("build/a/b/file"), expected);
    }
}

#[test]
fn ignored_output_lies_beside_the_users_or_is_set_aside_and_is_never_lost() {
    let world = World::new();
    world
        .host("mkdir build; sandbox run -- sh -c 'echo precious > build/model; sleep 0.1; echo done' > build/log")
        .ok();
    assert_eq!(world.guest("cat build/log build/model").ok(), "done\nprecious\n");
    world.write("build/model", "mine\n");
    assert_eq!(world.guest("cat build/model").ok(), "mine\n");
    assert!(world.status().contains("!! set aside"));
    world.verb("apply --ignored --overwrite").ok();
    assert_eq!(
        world.host("cat build/model; sandbox apply --overwrite build; cat build/*; sandbox status").ok(),
        "mine\ndone\nprecious\n"
    );
}

#[test]
fn a_new_checkout_at_the_same_path_does_not_inherit_the_draft() {
    let world = World::new();
    world.guest("echo a > a").ok();
    world.host("cd ..; mv project old; git init -q project").ok();
    world.guest("test ! -e a").ok();
    world.verb("apply").exits(0).says("nothing to apply");
    assert_eq!(world.host("sandbox apply --overwrite a; cat a").ok(), "a\n");
}
