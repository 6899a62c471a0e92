//! Long-lived sandboxes.

use crate::support::{Done, Finish, Live, World, as_each_user, eventually};

pub struct Named<'a>(&'a World);

impl<'a> Named<'a> {
    pub fn start(world: &'a World, flags: &[&str]) -> Self {
        world.sandbox(["start", "dev"]).args(flags).done().ok();
        Self(world)
    }

    pub fn exec(&self, script: &str) -> Done {
        self.0.sandbox(["exec", "dev", "--", "sh", "-ec", script]).done()
    }
}

impl Drop for Named<'_> {
    fn drop(&mut self) {
        self.0.sandbox(["stop", "dev"]).done();
    }
}

#[test]
fn a_server_started_by_one_command_serves_the_next() {
    as_each_user(|world| {
        let dev = Named::start(world, &[]);
        dev.exec("redis-server --save '' --dir /tmp & until redis-cli set key kept; do sleep 0.1; done; echo too > /tmp/note").ok();
        assert_eq!(dev.exec("redis-cli get key; cat /tmp/note").ok(), "kept\ntoo\n");
        dev.exec("unshare -U true").fails().says("not permitted");
    });
}

#[test]
fn commands_run_side_by_side_each_with_its_own_signals_and_timeout() {
    let world = World::new();
    let dev = Named::start(&world, &[]);
    let mut shell = Live::start(&mut world.sandbox(["exec", "dev", "--", "sh"]));
    let sleeper = Live::start(&mut world.sandbox(["exec", "dev", "--", "sh", "-c", "echo ready; exec sleep 100"]));
    sleeper.line();
    assert!(world.sandbox(["ps"]).done().ok().contains("exec sleep 100"));
    sleeper.signal(nix::sys::signal::Signal::SIGTERM);
    assert_eq!(sleeper.end(), 143);
    let stubborn = ["exec", "dev", "--timeout", "0.2s", "--", "sh", "-c", "trap '' TERM; sleep 100"];
    world.sandbox(stubborn).done().exits(124).says("--timeout");
    assert_eq!(shell.ask("echo alive"), "alive");
    dev.exec("exit 5").exits(5);
}

#[test]
fn the_gate_works_while_it_runs() {
    as_each_user(|world| {
        let dev = Named::start(world, &[]);
        dev.exec("echo one > new; echo guest > README.md").ok();
        assert!(world.sandbox(["diff"]).done().ok().contains("+one"));
        world.sandbox(["discard", "README.md"]).done().ok();
        world.sandbox(["apply"]).done().ok();
        assert_eq!(dev.exec("cat README.md; echo two >> new").ok(), "hello\n");
        world.write("src/lib.txt", "at once\n");
        assert_eq!(dev.exec("cat src/lib.txt").ok(), "at once\n");
        world.sandbox(["stop", "dev"]).done().ok();
        world.sandbox(["apply"]).done().ok();
        assert_eq!((world.read("new"), world.read("README.md")), ("one\ntwo\n".into(), "hello\n".into()));
    });
}

#[test]
fn a_name_is_taken_until_its_sandbox_stops_or_idles_out() {
    let world = World::new();
    let dev = Named::start(&world, &[]);
    world.sandbox(["start", "dev"]).done().exits(125).says("sandbox stop dev");
    world.sandbox(["start", "../dev"]).done().exits(125).says("cannot name");
    world.sandbox(["stop", "dev"]).done().ok();
    dev.exec("true").exits(125).says("sandbox start dev");
    let _dev = Named::start(&world, &["--idle-timeout", "0.5s"]);
    eventually("the idle end", || world.sandbox(["ps", "--json"]).done().ok() == "[]\n");
}
