//! `sandbox mcp`.

use std::fs;

use serde_json::json;

use super::client::{Client, assert_notes};
use super::{bare_image, shipped, with_npm};
use crate::support::{Finish, World, as_each_user, eventually};

#[test]
fn the_official_client_installs_edits_tests_and_shows_the_diff() {
    let world = World::new();
    let folder = world.base.join("client");
    world.write(folder.join("task.mjs"), fs::read(shipped("tests/it/agents/task.mjs")).unwrap());
    let mut install = std::process::Command::new("npm");
    install.args(["install", "--no-audit", "--ignore-scripts", "--prefer-offline", "@modelcontextprotocol/sdk@1"]);
    install.arg("--prefix").arg(&folder).done().ok();
    world.write("package.json", r#"{ "scripts": { "test": "node test.js" } }"#);
    world.write("check.js", "module.exports = Number.isFinite;\n");

    let diff = with_npm(&world, world.command("node").arg(folder.join("task.mjs"))).done().ok();
    assert!(diff.contains("+module.exports = require(\"is-number\");") && !diff.contains("node_modules"), "{diff}");
    assert!(!world.exists("test.js") && !world.exists("node_modules"));
    world.sandbox(["apply"]).done().ok();
    assert!(world.read("package.json").contains("is-number") && world.exists("test.js"));
}

#[test]
fn a_command_gives_its_status_and_both_streams_with_the_middle_of_a_flood_left_out() {
    as_each_user(|world| {
        let mut client = Client::start(world, &[]);
        let script = "[[ -f lib.txt ]] && echo out; echo err >&2; cat; printf '\\xff'; exit 3";
        let answer = client.call("run", json!({ "command": script, "cwd": "src" }));
        assert_eq!(answer, json!({ "output": "out\nerr\n\u{fffd}", "exit_code": 3 }));
        for (plain, status) in
            [("ls  src/lib.txt", 0), ("cd src", 0), ("exit 4", 4), ("A=1 printenv A", 0), ("no-such", 127)]
        {
            assert_eq!(client.run(plain)["exit_code"], status, "{plain}");
        }
        let at_home = client.output("run", json!({ "command": "pwd", "cwd": "~" }));
        assert_eq!(at_home, client.output("run", json!({ "command": "echo $HOME" })));
        let flood = client.output("run", json!({ "command": "seq 1000000" }));
        assert!(flood.starts_with("1\n2\n") && flood.ends_with("999999\n1000000\n"));
        assert!(flood.len() < 31_000 && flood.contains("6858896 bytes left out"));
        assert_eq!(client.server.end(), 0);
        assert_eq!(world.sandbox(["ps", "--json"]).done().ok(), "[]\n");
    });
}

#[test]
fn edits_that_are_sent_at_once_all_count() {
    let world = World::new();
    let lines = |word: &str| String::from_iter((0..10).map(|number| format!("{word}{number}\n")));
    let mut client = Client::start(&world, &[]);
    client.begin("write_file", json!({ "path": "file", "content": lines("old") }));
    for (old, new) in lines("old").lines().zip(lines("new").lines()) {
        client.begin("edit_file", json!({ "path": "file", "old_text": old, "new_text": new }));
    }
    assert_eq!(client.run("cat file")["output"], lines("new"));
}

#[test]
fn a_timeout_or_a_cancellation_ends_that_command_alone() {
    let world = World::new();
    let mut client = Client::start(&world, &[]);
    let slow = client.begin("run", json!({ "command": "sleep 100 & echo $! > /tmp/pid; wait" }));
    let late = client.call("run", json!({ "command": "sleep 100", "timeout_seconds": 0.2 }));
    assert_eq!(late["exit_code"], 124);
    assert_notes(&late, "timeout_seconds");
    eventually("the slow command", || client.run("kill -0 $(< /tmp/pid)")["exit_code"] == 0);
    client.notify("notifications/cancelled", json!({ "requestId": slow }));
    eventually("its end", || client.run("kill -0 $(< /tmp/pid)")["exit_code"] == 1);
}

#[test]
fn a_background_server_serves_later_calls_until_it_is_stopped() {
    let world = World::new();
    let mut client = Client::start(&world, &[]);
    let started = client.call("start_process", json!({ "command": "redis-server --save '' --dir /tmp" }));
    let process = json!({ "process": started["process"] });
    eventually("the server", || client.run("redis-cli ping")["output"] == "PONG\n");
    let mut printed = started["output"].to_string();
    eventually("its greeting", || {
        printed += &client.output("read_process", process.clone());
        printed.contains("Ready to accept")
    });
    printed += &client.output("read_process", process.clone());
    assert_eq!(printed.matches("Ready to accept").count(), 1, "{printed}");
    assert_eq!(client.call("stop_process", process.clone())["exit_code"], 0);
    assert_eq!(client.run("redis-cli ping")["exit_code"], 1);
    client.refuses("read_process", process, "there is no process 1");
}

#[test]
fn file_tools_work_without_a_shell_and_reach_only_what_the_guest_sees() {
    let world = World::new();
    world.write(world.home.join("private"), "the user's");
    world.write(".env", "TOKEN=1");
    world.write("dos.txt", "\u{feff}a\r\nb\r\nb\r\n");
    world.host("ln -s ../private out; ln -s README.md in").ok();
    let mut client = Client::start(&world, &["--image", &bare_image(&world)]);
    assert_eq!(client.run("true")["exit_code"], 127);
    assert_eq!(client.output("read_file", json!({ "path": "in" })), "hello\n");
    client.refuses("read_file", json!({ "path": "out" }), "No such file");
    client.refuses("read_file", json!({ "path": ".env" }), "No such file");
    client.refuses("read_file", json!({ "path": "/dev/zero" }), "not a regular file");
    client.call("write_file", json!({ "path": "out", "content": "the guest's" }));
    assert_eq!(world.read(world.home.join("private")), "the user's");

    let content = "é $(x) \u{1b} ##[y]\n".repeat(9000);
    client.call("write_file", json!({ "path": "-new/a b", "content": content }));
    let mut read = String::new();
    while read.len() < content.len() {
        read += &client.output("read_file", json!({ "path": "-new/a b", "first_line": read.lines().count() + 1 }));
    }
    assert!(read == content);
    assert_eq!(client.output("list_files", json!({ "path": "-new" })), "a b\n");

    client.refuses("edit_file", json!({ "path": "dos.txt", "old_text": "b", "new_text": "c" }), "occurs 2 times");
    client.call("edit_file", json!({ "path": "dos.txt", "old_text": "a\nb", "new_text": "x\ny" }));
    let page = client.call("read_file", json!({ "path": "dos.txt", "lines": 2 }));
    assert_eq!(page["output"], "\u{feff}x\r\ny\r\n");
    assert_notes(&page, "first_line 3");
    assert_notes(&client.call("diff", json!({})), "2 files changed");
    assert!(!world.exists("-new"));
}

#[test]
fn a_refusal_tells_the_model_what_to_ask_for_and_no_call_lifts_it() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (rule, fetch) = (format!("app.test:{port}"), format!("curl -s -m 1 http://app.test:{port}"));
    listener.set_nonblocking(true).unwrap();
    let known = ["--add-host", "app.test:127.0.0.1"];
    let mut client = Client::start(&world, &known);
    client.call("write_file", json!({ "path": "sandbox.toml", "content": format!("allow = ['{rule}']") }));
    client.refuses("run", json!({ "command": fetch, "allow": rule }), "unknown field");
    let answer = client.run(&fetch);
    assert_notes(&answer, "--allow app.test");
    assert_notes(&answer, "ask them");
    assert!(listener.accept().is_err());

    let mut allowed = Client::start(&world, &[&known[..], &["--allow", &rule]].concat());
    eventually("a connection", || allowed.run(&fetch)["notes"].is_null() && listener.accept().is_ok());
}

#[test]
fn after_a_limit_ends_the_sandbox_the_next_call_gets_a_new_one_with_the_changes() {
    let world = World::new();
    let mut client = Client::start(&world, &["--memory", "256m"]);
    client.run("echo kept > new; touch /tmp/lost");
    assert_notes(&client.run("python3 -c 'import time; x = b\"x\" * 2**29; time.sleep(30)'"), "--memory");
    let answer = client.run("cat new; ls /tmp");
    assert_eq!(answer["output"], "kept\n");
    assert_notes(&answer, "a new one was started");
}

#[test]
fn under_write_apply_each_call_is_let_out_except_what_is_guarded() {
    let world = World::new();
    let mut client = Client::start(&world, &["--write", "apply"]);
    client.call("write_file", json!({ "path": "written", "content": "x" }));
    assert_notes(&client.run("touch plain .envrc"), ".envrc is held");
    assert_notes(&client.run("touch failed; false"), "because the command failed");
    assert_eq!(["written", "plain", ".envrc", "failed"].map(|path| world.exists(path)), [true, true, false, false]);
}

#[test]
fn bad_calls_get_errors_and_a_killed_server_loses_nothing() {
    let world = World::new();
    let mut client = Client::start(&world, &[]);
    client.write("{ not json");
    client.refuses("run", json!({}), "missing field `command`");
    client.refuses("run", json!({ "command": "true", "timeout_seconds": -1 }), "timeout_seconds");
    client.refuses("run", json!({ "command": format!(": {}", "x".repeat(200_000)) }), "write_file");
    client.refuses("diff", json!({ "paths": ["../.."] }), "outside the checkout");
    assert_eq!(client.call("run", json!({ "command": "true", "timeout_seconds": 1e19 }))["exit_code"], 0);
    let id = client.begin("apply", json!({}));
    assert_eq!(client.reply(id)["error"]["code"], -32602);
    client.run("echo kept > new");
    drop(client);
    eventually("the sandbox's end", || world.sandbox(["ps", "--json"]).done().ok() == "[]\n");
    assert!(world.sandbox(["diff"]).done().ok().contains("+kept"));
}

#[test]
fn a_client_without_a_handshake_gets_plain_schemas_and_its_last_command_ends_when_it_hangs_up() {
    let world = World::new();
    let mut client = Client::without_handshake(&world, &["--write", "apply"]);
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let id = client.send("tools/list", json!({ "_meta": meta }));
    let tools = client.reply(id)["result"]["tools"].to_string();
    assert!(tools.contains("timeout_seconds") && !tools.contains("\"format\""), "{tools}");
    let id = client.send("tools/list", json!({ "_meta": meta, "cursor": "made-up" }));
    assert_eq!(client.reply(id)["error"]["code"], -32602);

    let mut run = |command: &str| {
        client.send("tools/call", json!({ "_meta": meta, "name": "run", "arguments": { "command": command } }))
    };
    let (_, quick) = (run("sleep 30; touch late"), run("touch early"));
    assert_eq!(client.reply(quick)["result"]["isError"], false);
    assert_eq!(client.server.end(), 0);
    assert_eq!(["early", "late"].map(|path| world.exists(path)), [true, false]);
}
