//! Secrets in ignored folders, and copies of secrets.

use crate::support::{Finish, Live, World, as_each_user, eventually};

const FIND: &str = "grep -rl canary . | LC_ALL=C sort";

#[test]
fn a_secret_is_hidden_anywhere_in_a_large_ignored_folder_but_not_in_installed_packages() {
    as_each_user(|world| {
        world.host("mkdir -p build/a/b; cd build; seq 300 | xargs touch; seq 300 | (cd a; xargs mkdir)").ok();
        let secrets = "a/b/.env a/150/x/y/key.pem a/7/.aws/credentials a/8/venv/.env target/debug/.env";
        let installed = "a/8/venv/lib/test.pem\na/9/node_modules/x/test.key\na/b/cacert.pem\nconda/ssl/cert.pem\n\
            go/pkg/mod/x/test.pem\ntarget/debug/build/out.pem";
        world.write("build/target/CACHEDIR.TAG", "");
        for file in [secrets, installed, "a/8/venv/pyvenv.cfg conda/conda-meta/history"].join(" ").split_whitespace() {
            world.write(
                format!("build/{file}"),
                if file.ends_with("cfg") || file.ends_with("history") { "" } else { "canary" },
            );
        }
        assert_eq!(world.guest(FIND).ok().replace("./build/", "").trim_end(), installed);
        assert!(world.guest_with(&["--mount", "build/a/b/.env"], FIND).ok().contains("a/b/.env"));
        assert_eq!(world.sandbox(["status"]).done().ok(), "");
    });
}

#[test]
fn a_python_package_is_shown_whole_and_the_users_folder_beside_it_is_searched() {
    let world = World::new();
    world.write("build/lib-1.0.dist-info/RECORD", "lib/test.key,,\r\nlib-1.0.dist-info/RECORD,,\r\n");
    ["lib/test.key", "config/.env"].iter().for_each(|file| world.write(format!("build/{file}"), "canary"));
    assert_eq!(world.guest(FIND).ok(), "./build/lib/test.key\n");
}

#[test]
fn what_an_earlier_run_remembers_of_a_folder_shows_no_later_secret() {
    let world = World::new();
    world.host("mkdir -p build/a/b build/c; cd build/c; seq 2000 | xargs touch; echo canary > notes").ok();
    let shelf = world.dirs().cache.join("searched");
    eventually("the listings are stored", || world.sandbox(["policy"]).done().code == 0 && shelf.exists());
    world.write("build/a/b/.env", "canary");
    assert_eq!(world.guest(FIND).ok(), "./build/c/notes\n");
    assert_eq!(world.guest_with(&["--hide", "notes"], FIND).ok(), "");
}

#[test]
fn a_secret_made_in_an_ignored_folder_during_a_run_is_masked() {
    let world = World::new();
    world.write("build/a/b/out", "");
    let mut shell = Live::shell(&world, &[]);
    world.host("cd build/a/b; echo canary > .env; echo canary > plain").ok();
    // A look that comes before the mask would keep the file in gVisor's cache.
    let masks = format!("find {} -name .env -path '*/build/a/b/*' -type c", world.state().display());
    eventually("the mask is there", || !world.command("sh").args(["-c", &masks]).done().stdout.is_empty());
    assert_eq!(shell.ask(FIND), "./build/a/b/plain");
    assert_eq!(world.host("cat build/a/b/.env; rm -r build/a").ok(), "canary\n");
    assert_eq!(shell.end(), 0);
    assert_eq!((world.sandbox(["status"]).done().ok(), world.guest("find build").ok()), ("".into(), "build\n".into()));
}

#[test]
fn a_repository_in_an_ignored_folder_works_and_shows_no_login() {
    let world = World::new();
    let clone = |name, url| format!("git clone -q . build/{name}; git -C build/{name} remote set-url origin {url};");
    let bare = "git clone -q --bare . build/bare; git -C build/bare remote set-url origin https://me:canary@ok.test";
    world.host(bare).ok();
    world.host(&(clone("own", "https://me:canary@ok.test/a") + &clone("open", "https://ok.test/canary"))).ok();
    world.host("mkdir -p build/open/.git/modules/vendor; cp -r build/bare build/open/.git/modules/vendor/b").ok();
    assert_eq!(
        world.guest(&format!("{FIND}; git -C build/own log --format=%s")).ok(),
        "./build/open/.git/config\nfirst\n"
    );
}

#[test]
fn a_path_too_long_to_search_is_hidden_and_stops_no_run() {
    let world = World::new();
    let descend = "for _ in $(seq 30); do name=$(printf %0200d 1); mkdir $name; cd -P $name; done";
    world.host(&format!("mkdir build; cd build; echo canary >plain; {descend}; echo canary >.env")).ok();
    assert_eq!(world.guest(FIND).ok(), "./build/plain\n");
}

#[test]
fn an_editors_copy_of_a_secret_is_hidden_too() {
    let world = World::new();
    let copies =
        "#.env# tls.key~ .tls.key.swp tls.key.bak build/a/tls.key.orig .npmrc~ .npmrc.swp id_rsa.old notes~ ~ ..bak";
    copies.split(' ').for_each(|copy| world.write(copy, "canary"));
    assert_eq!(world.guest(FIND).ok(), "./..bak\n./notes~\n./~\n");
    assert_eq!(world.guest_with(&["--hide", "notes"], FIND).ok(), "./..bak\n./~\n");
}
