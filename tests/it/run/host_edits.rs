//! The user keeps working while a sandbox runs.

use crate::support::{Finish, Live, World, as_each_user, eventually};

pub const TREE: &str =
    "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort; grep -r --exclude-dir=.git . . | sort";

#[test]
fn every_kind_of_edit_reaches_the_guest_and_is_never_its_change() {
    as_each_user(|world| {
        let mut shell = Live::shell(world, &[]);
        let edits = [
            "echo saved > tmp; mv tmp README.md",
            "echo appended >> src/lib.txt; chmod +x README.md",
            "mkdir -p new/deep; echo new > new/deep/file; ln -s src link",
            "mv new moved; echo again > moved/deep/file",
            "rm -r src link; echo now a file > src",
            "rm -r moved; mkdir -p moved/deep; echo anew > moved/deep/other",
            "rm -r moved",
            "rm README.md; mkdir README.md; echo inside > README.md/file",
        ];
        for edit in edits {
            shell.ask(&format!("{TREE}; cat new/deep/file moved"));
            let expected = world.host(&format!("{edit}; {TREE}")).ok();
            eventually(edit, || shell.ask(TREE) == expected.trim_end());
        }
        assert_eq!(shell.end(), 0);
        assert_eq!(world.sandbox(["status"]).done().ok(), "");
        assert_eq!(world.guest(TREE).ok(), world.host(TREE).ok());
    });
}

#[test]
fn a_save_by_rename_fires_a_watcher_in_the_guest() {
    let world = World::new();
    let watch = "fs.readFileSync('src/lib.txt'); console.log('ready');
        fs.watch('src', (_, name) => name == 'lib.txt' && console.log(fs.readFileSync('src/lib.txt', 'utf8').trim()))";
    let watcher = Live::start(&mut world.sandbox([
        "run",
        "--",
        "node",
        "-e",
        &watch.replace("console.log('ready');", "setImmediate(() => console.log('ready'));"),
    ]));
    assert_eq!(watcher.line(), "ready");
    world.host("echo saved > src/tmp; mv src/tmp src/lib.txt").ok();
    assert_eq!(watcher.line(), "saved");
}

#[test]
fn a_watcher_in_the_guest_hears_that_a_folder_was_made() {
    let world = World::new();
    let watch = "import ctypes, os
libc = ctypes.CDLL(None)
events, IN_CREATE = libc.inotify_init(), 0x100
libc.inotify_add_watch(events, b'src', IN_CREATE)
print(*os.listdir('src'))
while b'new' not in os.read(events, 4096): pass
print('made')";
    let watcher = Live::start(&mut world.sandbox(["run", "--", "python3", "-uc", watch]));
    assert_eq!(watcher.line(), "lib.txt");
    world.write("src/new/file", "text");
    assert_eq!(watcher.line(), "made");
}

#[test]
fn a_secret_made_during_a_run_is_not_shown_and_not_deleted() {
    as_each_user(|world| {
        let mut shell = Live::shell(world, &[]);
        world
            .host("echo canary > .env; echo canary > src/.env; mkdir api; echo canary > api/tls.key; echo seen > zz")
            .ok();
        shell.ask("touch poke; rm poke");
        world.host("echo seen >> README.md").ok();
        eventually("the later edit", || shell.ask("tail -1 README.md") == "seen");
        assert_eq!(shell.ask("cat .env src/.env api/tls.key 2>/dev/null; grep -rl canary ."), "");
        shell.ask("rm -r src");
        assert_eq!(shell.end(), 0);
        world.sandbox(["apply"]).done().ok();
        assert_eq!((world.read("src/.env"), world.exists("src/lib.txt")), ("canary\n".into(), false));
    });
}

#[test]
fn the_users_edit_wins_over_the_guests_which_is_kept() {
    let world = World::new();
    let mut shell = Live::shell(&world, &[]);
    shell.ask("echo guest > README.md");
    world.write("README.md", "user\n");
    eventually("the user's text", || shell.ask("cat README.md") == "user");
    assert_eq!(shell.end(), 0);
    world.sandbox(["apply"]).done().fails().says("README.md");
    assert_eq!(world.read("README.md"), "user\n");
}

#[test]
fn the_guest_can_build_on_the_users_edit() {
    let world = World::new();
    let mut shell = Live::shell(&world, &[]);
    shell.ask("cat README.md");
    world.write("README.md", "user\n");
    // The text of an edit in place shows through at once, but its size only when it has been passed on.
    eventually("the user's edit", || shell.ask("stat -c %s README.md; cat README.md") == "5\nuser");
    shell.ask("echo guest >> README.md");
    assert_eq!(shell.end(), 0);
    world.sandbox(["apply"]).done().ok();
    assert_eq!(world.read("README.md"), "user\nguest\n");
}

#[test]
fn the_guest_can_delete_from_a_folder_that_the_user_has_just_made() {
    for looks_between in [false, true] {
        let world = World::new();
        world.sandbox(["start", "dev"]).done().ok();
        world.host("mkdir -p new/deep; for name in a b deep/c; do echo text > new/$name; done").ok();
        world.sandbox(["exec", "dev", "--", "cat", "new/a"]).done().ok();
        looks_between.then(|| world.sandbox(["status"]).done().ok());
        world.sandbox(["exec", "dev", "--", "rm", "-r", "new/a", "new/deep"]).done().ok();
        world.sandbox(["stop", "dev"]).done().says("2 files changed").ok();
        world.sandbox(["apply"]).done().ok();
        assert_eq!(world.host("ls new").ok(), "b\n");
    }
}

#[test]
fn an_edit_that_the_end_of_the_sandbox_cuts_short_is_not_the_guests_change() {
    let world = World::new();
    let fill = |text| format!("rm -rf many; mkdir many; for n in $(seq 300); do echo {text} > many/$n; done");
    for round in 0..3 {
        world.host(&fill("old")).ok();
        world.sandbox(["start", "dev"]).done().ok();
        world.sandbox(["exec", "dev", "--", "cat", "many/1"]).done().ok();
        world.host(&format!("{}; sleep 0.0{}", fill("new"), 3 * round)).ok();
        assert_eq!(world.sandbox(["stop", "dev"]).done().exits(0).stderr, "");
        assert_eq!(world.sandbox(["status"]).done().ok(), "");
        assert_eq!(world.guest("cat many/* | grep -c new").ok(), "300\n");
    }
}

#[test]
fn a_guest_that_waits_for_a_secret_in_a_usual_place_never_reads_it() {
    let world = World::new();
    let names = "'.env.production', '.npmrc', 'src/.env', 'src/plain'";
    let poll = format!(
        "import os\nseen = set()\nprint(flush=True)\nwhile 'src/plain' not in seen:\n for name in {names}:\n  \
         seen.update([name] if os.path.exists(name) else [])\nprint(*seen)"
    );
    let guest = Live::start(&mut world.sandbox(["run", "--", "python3", "-c", &poll]));
    guest.line();
    world.host("for name in .env.production .npmrc src/.env; do echo canary > $name; done; echo seen > src/plain").ok();
    assert_eq!(guest.line(), "src/plain");
}
