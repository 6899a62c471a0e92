//! A sandbox booted ahead of time is as good as a new one.

use crate::support::{Done, Finish, World, as_each_user};

/// Runs with spares on, and ends them when dropped.
struct Warm<'a>(&'a World);

impl Warm<'_> {
    fn run(&self, flags: &[&str], script: &str) -> Done {
        self.0.sandbox(["run"]).env_remove("CI").args(flags).args(["--", "sh", "-ec", script]).done()
    }

    /// When each spare booted. Asking waits for one that is still booting.
    fn spares(&self) -> Vec<String> {
        let rows = self.0.sandbox(["ps", "--json"]).done().json();
        rows.as_array()
            .unwrap()
            .iter()
            .filter(|row| row["kind"] == "spare")
            .map(|row| row["started"].to_string())
            .collect()
    }
}

impl Drop for Warm<'_> {
    fn drop(&mut self) {
        self.0.sandbox(["stop", "--spares"]).done().ok();
    }
}

#[test]
fn a_spare_serves_one_command_and_is_replaced() {
    as_each_user(|world| {
        let warm = Warm(world);
        warm.run(&[], "true").ok();
        let first = warm.spares();
        warm.run(&[], "touch /tmp/left ~/left").ok();
        let second = warm.spares();
        assert!(first.len() == 1 && second.len() == 1 && first != second, "{first:?} {second:?}");
        warm.run(&[], "test ! -e /tmp/left -a ! -e ~/left").ok();
    });
}

#[test]
fn a_spare_shows_all_that_has_changed_since_it_booted() {
    as_each_user(|world| {
        let warm = Warm(world);
        world.write(world.home.join(".cargo/bin/tool"), "old\n");
        let after = |change: &str, look: &str| {
            warm.run(&[], look).stdout.clear();
            assert!(!warm.spares().is_empty());
            world.host(change).ok();
            warm.run(&[], look).ok()
        };
        assert_eq!(after("echo new > tmp; mv tmp README.md", "cat README.md"), "new\n");
        assert_eq!(after("mkdir api; echo canary > api/.env; echo canary > src/a.pem", "grep -r canary . || true"), "");
        world.write("build/out", "");
        assert_eq!(after("echo canary > build/.env", "grep -r canary . || true"), "");
        world.write("build/a/b/c/out", "");
        for change in [
            "echo canary > build/a/b/c/.env",
            "mv build/a build/z; mkdir -p build/a/b/c; echo canary > build/a/b/c/key.pem",
            "git init -q build/z/clone",
            "printf '[http]\\nextraheader = canary' >> build/z/clone/.git/config",
        ] {
            assert_eq!(after(change, "grep -r canary . || true"), "");
        }
        assert_eq!(after("git commit -qam second", "git log -1 --format=%s"), "second\n");
        assert_eq!(after("git config --global user.name Other", "git config user.name"), "Other\n");
        assert_eq!(after("sandbox run -- sh -c 'echo draft > new'", "cat new"), "draft\n");
        assert_eq!(after("sandbox discard", "cat new || true"), "");
        assert_eq!(
            after("rm -r ~/.cargo/bin; mkdir ~/.cargo/bin; echo new > ~/.cargo/bin/tool", "cat ~/.cargo/bin/tool"),
            "new\n"
        );
        assert_eq!(after("echo 'hide = [\"src\"]' > sandbox.toml", "ls -d src || true"), "");
    });
}

#[test]
fn spares_are_few_and_there_are_none_in_ci_or_when_turned_off() {
    let world = World::new();
    let warm = Warm(&world);
    world.guest("true").ok();
    warm.run(&["--cold"], "true").ok();
    assert_eq!(warm.spares().len(), 0);
    for number in 0..5 {
        warm.run(&["--env", &format!("N={number}")], "true").ok();
    }
    crate::support::eventually("three spares", || warm.spares().len() == 3);
}
