//! The system-wide file, laid over /etc in a mount namespace of the test's own.

use super::{USER_FILE, settings, values};
use crate::support::{Done, Finish, World, is_root};

fn under(ceiling: &str, world: &World, args: &[&str]) -> Done {
    world.write(world.base.join("etc/sandbox/sandbox.toml"), ceiling);
    let script = "mount -t overlay -o \"lowerdir=$0:/etc\" overlay /etc; exec sandbox \"$@\"";
    let mut command = world.command("unshare");
    command.args([if is_root() { "-m" } else { "-rm" }, "sh", "-ec", script]).arg(world.base.join("etc"));
    command.args(args).done()
}

#[test]
fn no_flag_passes_the_ceiling() {
    let world = World::new();
    world.write("../data/sets/x", "");
    world.host("ln -s /usr ~/data/link").ok();
    let ceiling = "allow = [\"*.corp.test\", \"GET docs.test/*\", \"@npm\"]\nmount = [\"~/data\"]\npublish = []\n\
        env = [\"PATH\", \"APP_*\"]\nwrite = \"review\"\nplatform = \"systrap\"\n\
        memory = \"1g\"\ncpus = 1\npids = 100\ndisk = \"1g\"\ntimeout = \"1h\"\n";
    for (flag, within, beyond) in [
        ("--allow", "a.corp.test", &["corp.test.evil.test", "a.corp.test:22", "docs.test", "@git", "localhost:80"][..]),
        ("--mount", "~/data/sets", &["~/data:rw", "~", "~/data/../project", "~/data/link"]),
        ("--env", "APP_MODE=1", &["AWS_KEY", "A*"]),
        ("--write", "discard", &["apply", "direct"]),
        ("--platform", "systrap", &["kvm"]),
        ("--memory", "1g", &["1025m"]),
        ("--cpus", "0.5", &["1.5"]),
        ("--pids", "100", &["101"]),
        ("--disk", "1m", &["2g"]),
        ("--timeout", "5m", &["2h", "none", "0"]),
    ] {
        under(ceiling, &world, &["policy", flag, within]).ok();
        for value in beyond {
            under(ceiling, &world, &["policy", flag, value])
                .exits(125)
                .says("not permitted by the ceiling /etc/sandbox");
        }
    }
    under(ceiling, &world, &["policy", "--publish", "80"]).exits(125).says("administrator permits: none");
}

#[test]
fn defaults_and_files_are_brought_under_the_ceiling() {
    let world = World::new();
    let ceiling = "allow = [\"ok.test\"]\nmemory = \"128m\"\ncpus = 1\ntimeout = \"1h\"\nwrite = \"review\"\n";
    let quiet = under(ceiling, &world, &["policy", "--json"]);
    assert_eq!(quiet.stderr, "");
    let shown = quiet.json();
    assert_eq!(["memory", "cpus", "timeout"].map(|key| values(&shown, key)), [["128m"], ["1"], ["1h"]]);
    assert_eq!(settings(&shown, "memory")[0]["origin"]["kind"], "ceiling");
    assert_eq!(values(&shown, "allow"), [""; 0], "a ceiling grants nothing");

    world.write(USER_FILE, "write = \"direct\"\n");
    world.write("sandbox.toml", "allow = [\"ok.test\", \"evil.test\"]\n");
    world.sandbox(["trust"]).done().ok();
    let shown = under(ceiling, &world, &["policy", "--json"]).says("caps allow, write").json();
    assert_eq!(["allow", "write"].map(|key| values(&shown, key)), [["ok.test"], ["review"]]);
}

#[test]
fn what_the_ceiling_hides_no_flag_shows() {
    let world = World::new();
    let run = ["run", "--hide", "!README.md", "--", "cat", "README.md"];
    assert_eq!(under("", &world, &run).ok(), "hello\n");
    assert_eq!(under("hide = [\"README.md\"]", &world, &run).exits(1).stdout, "");
}

#[test]
fn a_ceiling_with_a_mistake_stops_every_run() {
    let world = World::new();
    under("alow = []", &world, &["run", "--", "true"]).exits(125).says("/etc/sandbox/sandbox.toml:1: unknown key");
    under("image = \"a.test/b\"", &world, &["policy"]).exits(125).says("cannot cap this");
}
