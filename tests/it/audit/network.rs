//! What was reached and refused. Refused names are never looked up, and the allowed server is the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{log, of_kind};
use crate::limits::reported;
use crate::support::{Finish, World};

/// The port of a loopback server that answers every request with `hello`.
fn server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\nconnection: close\r\n\r\nhello").ok();
        }
    });
    port
}

fn row(row: &Value) -> Value {
    json!([row["host"], row["port"], row["rule"], row["count"]])
}

#[test]
fn a_wrapper_gets_host_port_rule_and_count() {
    let (world, port) = (World::new(), server());
    let rule = format!("localhost:{port}");
    let script = format!(
        "for n in 1 2; do curl -s {rule}; done; for n in 1 2 3; do curl -so /dev/null no.test:8080 || true; done"
    );
    let (done, report) = reported(&world, &["--allow", &rule], &script);
    assert_eq!(done.ok(), "hellohello");
    let rows = |side: &str| report["hosts"][side].as_array().unwrap().iter().map(row).collect::<Vec<_>>();
    assert_eq!(rows("allowed"), [json!(["localhost", port, rule, 2])]);
    assert_eq!(rows("refused"), [json!(["no.test", 8080, "no.test:8080", 3])]);

    let events = of_kind(&world, "net");
    let find = |action: &str, decision: &str| {
        events.iter().find(|net| net["action"] == action && net["decision"] == decision).unwrap()
    };
    assert_eq!(find("connection", "allow")["rule"], rule);
    assert!(find("connection", "allow")["received"].as_u64().unwrap() > 5);
    assert_eq!(find("lookup", "deny")["host"], "no.test");
    let page = log(&world, &[]);
    assert!(page.contains("no.test:8080  3 times") && page.contains(&format!("{rule}  2 connections")), "{page}");
}

#[test]
fn the_suggested_list_is_a_settings_file_that_lets_the_same_runs_through() {
    let (world, port, other) = (World::new(), server(), server());
    let scripts = [format!("curl -fs localhost:{port}/a/b"), format!("curl -fs mine.test:{other}")];
    world.guest_with(&["--allow", &format!("GET localhost:{port}/a/c")], &scripts[0]).fails();
    world.guest(&scripts[1]).fails();
    let suggested = log(&world, &["--suggest"]);
    assert!(suggested.contains(&format!("\"GET localhost:{port}/a/b\",  # was refused")), "{suggested}");
    world.write("../.config/sandbox/sandbox.toml", suggested);
    for script in scripts {
        assert_eq!(world.guest_with(&["--add-host", "mine.test:127.0.0.1"], &script).ok(), "hello");
    }
}

#[test]
fn a_secret_is_on_record_by_name_alone() {
    let (world, place) = (World::new(), format!("localhost:{}", server()));
    let script = format!("curl -fs -H \"Authorization: Bearer $LOGIN\" {place}/items");
    let mut run = world.sandbox(["run", "--allow", &place, "--secret", &format!("LOGIN@{place}")]);
    assert_eq!(run.args(["--", "sh", "-c", &script, "canary-value"]).env("LOGIN", "canary-value").done().ok(), "hello");
    assert!(log(&world, &[]).contains("Secrets used\n  LOGIN\n"));
    assert!(of_kind(&world, "net").iter().any(|net| net["path"] == "/items" && net["status"] == 200));
    assert_eq!(world.host("grep -rl canary-value ~/.local/state/sandbox").stdout, "");
}
