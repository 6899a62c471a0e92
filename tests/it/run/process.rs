//! The command behaves as it would outside.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use nix::sys::signal::Signal;

use crate::support::{Finish, Live, World, as_each_user, eventually};

#[test]
fn arguments_arrive_byte_for_byte() {
    let given = [&b"a!$b"[..], b"'\"", b"two\nlines", b"", b"\xff\xfe", b"--help", b"--", b"-C"];
    let world = World::new();
    let output = world.sandbox(["run", "--", "printf", "%s\\0"]).args(given.map(OsStr::from_bytes)).output().unwrap();
    assert_eq!(output.stdout, given.map(|arg| [arg, b"\0"].concat()).concat());
}

#[test]
fn it_starts_in_the_working_folder_with_the_callers_umask() {
    let world = World::new();
    let seen = world.host("cd src; umask 027; sandbox run -- sh -c 'pwd; umask; ls ..'").ok();
    assert_eq!(seen, format!("{}/src\n0027\nREADME.md\nsrc\n", world.checkout.display()));
}

#[test]
fn the_exit_status_is_a_shells() {
    as_each_user(|world| {
        assert_eq!(world.guest("exit 42").exits(42).stderr, "");
        world.guest("kill -TERM $$").exits(143);
        world.sandbox(["run", "--", "no-such-program"]).done().exits(127).says("no-such-program: command not found");
        world.sandbox(["run", "--", "./README.md"]).done().exits(126).says("Permission denied");
        world.host("echo 'echo no first line' > script; chmod +x script").ok();
        assert_eq!(world.sandbox(["run", "--", "./script"]).done().ok(), "no first line\n");
    });
}

#[test]
fn streams_carry_exact_bytes_in_both_directions() {
    let world = World::new();
    let script = "head -c 5000000 /dev/urandom > ../in; cat ../in | sandbox run -- cat | cmp - ../in
        sandbox run -- sh -c 'cat /dev/stdin > /dev/stderr' < ../in 2> ../out; cmp ../in ../out";
    world.host(script).ok();
}

#[test]
fn output_to_one_file_stays_in_order_and_after_what_was_there() {
    let world = World::new();
    world.host("{ echo 0; sandbox run -- sh -c 'for i in $(seq 1 2 399); do echo $i; echo $((i+1)) >&2; done'; echo 401; } > ../out 2>&1").ok();
    assert_eq!(world.read("../out"), world.host("seq 0 401").ok());
}

#[test]
fn input_that_is_not_read_is_left_for_the_next_reader() {
    let world = World::new();
    let both = "{ sandbox run -- sh -c 'read a; echo inside $a'; cat; }";
    assert_eq!(world.host(&format!("{both} < src/lib.txt")).ok(), "inside one\ntwo\nthree\n");
    assert_eq!(world.host(&format!("cat src/lib.txt | {both}")).ok(), "inside one\ntwo\nthree\n");
}

#[test]
fn a_closed_pipe_ends_the_writer_with_sigpipe() {
    let ended = World::new().host("{ sandbox run -- yes || echo $? >&2; } | head -1");
    assert_eq!((&*ended.stdout, &*ended.stderr), ("y\n", "141\n"));
}

#[test]
fn output_is_streamed_and_signals_reach_the_command() {
    let world = World::new();
    for (signal, name) in [(Signal::SIGTERM, "TERM"), (Signal::SIGINT, "INT"), (Signal::SIGHUP, "HUP")] {
        let script = format!("trap 'echo got; exit 7' {name}; echo ready; while :; do sleep 0.1; done");
        let run = Live::start(&mut world.sandbox(["run", "--", "sh", "-c", &script]));
        assert_eq!(run.line(), "ready");
        run.signal(signal);
        assert_eq!((&*run.line(), run.end()), ("got", 7));
    }
}

#[test]
fn a_background_process_is_ended_and_named() {
    let world = World::new();
    assert_eq!(world.guest("sleep 1000 & echo done").says("left running").ok(), "done\n");
    assert_eq!(world.guest("sleep 0 & wait").stderr, "");
}

#[test]
fn temporary_files_work_whatever_the_hosts_tmpdir() {
    let world = World::new();
    world.write(world.base.join("tmp/other"), "");
    let mut run = world.sandbox(["run", "--", "sh", "-ec", "echo x > $(mktemp); ls $TMPDIR | wc -l"]);
    assert_eq!(run.env("TMPDIR", world.base.join("tmp")).done().ok(), "1\n");
}

#[test]
fn killing_the_caller_ends_the_sandbox_and_keeps_its_changes() {
    as_each_user(|world| {
        let mut shell = Live::shell(world, &[]);
        shell.ask("echo kept > new");
        shell.signal(Signal::SIGKILL);
        eventually("the end", || world.sandbox(["ps", "--json"]).done().ok() == "[]\n");
        assert_eq!(world.guest("cat new").ok(), "kept\n");
    });
}

#[test]
fn killing_init_ends_the_run_and_loses_nothing() {
    let world = World::new();
    world.guest("echo kept > new; kill -TERM 1; sleep 0.1").ok();
    world.guest("echo too >> new; kill -KILL 1; sleep 60").fails();
    assert_eq!(world.guest("cat new").ok(), "kept\ntoo\n");
}

#[test]
fn under_nohup_a_hangup_is_ignored() {
    let world = World::new();
    let mut shell = Live::start(world.command("nohup").args(["sandbox", "run", "--", "sh"]));
    shell.ask("true");
    shell.signal(Signal::SIGHUP);
    assert_eq!((&*shell.ask("sleep 0.2; echo alive"), shell.end()), ("alive", 0));
}
