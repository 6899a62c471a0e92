//! The guest can use a secret, and never holds it.

use std::io::Write;

use super::server::{Server, answer, answer_with, describe, header};
use super::{Networked, allow};
use crate::support::{Done, Finish, World, as_each_user};

const REAL: &str = "real/value+of-the-token";

fn with_secret(world: &World, server: &Server, more: &[&str], script: &str) -> Done {
    let rule = allow(server);
    let flags = [&[&*rule, "--secret=TOKEN@ok.test"], more].concat();
    world.networked(&flags, &format!("URL={}\n{script}", server.url())).env("TOKEN", REAL).done()
}

#[test]
fn the_value_goes_into_each_kind_of_login_and_nowhere_else_in_a_request() {
    let (world, server) = (World::new(), Server::hello());
    let script = r#"for header in "Authorization: Bearer" "Authorization: token" X-Api-Key: "Cookie: a=b; id="; do
                        curl -fsS -H "$header $TOKEN" $URL
                    done
                    curl -fsS -u "me:$TOKEN" $URL
                    curl -fsS -A $TOKEN -d $TOKEN "$URL/$TOKEN?$TOKEN""#;
    with_secret(&world, &server, &[], script).ok();
    let requests = server.requests();
    assert!(requests[..4].iter().all(|request| request.contains(&format!(" {REAL}\n"))), "{requests:?}");
    assert!(requests[4].contains("Basic bWU6cmVhbC92YWx1ZStvZi10aGUtdG9rZW4="), "{requests:?}");
    assert_eq!(requests[5].matches("sandbox_placeholder_").count(), 4, "{requests:?}");
    assert!(world.log().contains("secret TOKEN used for ok.test"), "{}", world.log());
}

#[test]
fn another_host_or_port_gets_only_the_placeholder_and_that_is_logged() {
    let (world, server, beside) = (World::new(), Server::hello(), Server::hello());
    let (port, other_port) = (server.port, beside.port);
    let flags = [
        allow(&server),
        allow(&beside),
        format!("--allow=other.test:{port}"),
        format!("--secret=TOKEN@ok.test:{port}"),
    ];
    let urls =
        format!("http://ok.test:{port} http://other.test:{port} http://ok.test:{other_port} https://files.test:{port}");
    let mut run =
        world.networked(&flags.each_ref().map(String::as_str), &format!("curl -s -H \"X-Key: $TOKEN\" {urls}"));
    run.env("TOKEN", REAL).done().ok();
    let has_value: Vec<_> =
        [server.requests(), beside.requests()].concat().iter().map(|request| request.contains(REAL)).collect();
    assert_eq!(has_value, [true, false, false]);
    let log = world.log();
    for place in [format!("other.test:{port}"), format!("ok.test:{other_port}"), format!("files.test:{port}")] {
        assert!(log.contains(&format!("refused secret TOKEN for {place}")), "{log}");
    }
}

#[test]
fn a_placeholder_is_good_for_its_own_run_alone() {
    let (world, server) = (World::new(), Server::hello());
    let old = with_secret(&world, &server, &[], "printf $TOKEN").ok();
    with_secret(&world, &server, &[], &format!("curl -fsS -H 'Old: {old}' -H \"New: $TOKEN\" $URL")).ok();
    let request = server.requests().remove(0);
    assert!(request.contains(&format!("old: {old}")) && request.contains(&format!("new: {REAL}")), "{request}");
}

#[test]
fn a_server_that_repeats_the_value_does_not_give_it_to_the_guest() {
    let server = Server::new(|request| {
        let (text, login) = (describe(request), header(request, "authorization"));
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(text.repeat(500).as_bytes()).unwrap();
        match request.uri().path() {
            "/gzip" => answer_with(200, &[("content-encoding", "gzip")], gzip.finish().unwrap()),
            "/unknown" => answer_with(200, &[("content-encoding", "br")], text),
            _ => answer_with(200, &[("x-seen", login)], text),
        }
    });
    let script = r#"for version in 1.1 2; do
                        curl -sSi --http$version --compressed -H "Authorization: Bearer $TOKEN" $URL $URL/gzip $URL/unknown
                        curl -sSi --http$version -u "me:$TOKEN" $URL
                        curl -fsSI --http$version $URL/gzip
                    done"#;
    let seen = with_secret(&World::new(), &server, &[], script).ok();
    assert!(!seen.contains("of-the-token") && !seen.contains("ZStvZi10aGUtdG9r"), "{seen}");
    assert_eq!(seen.matches(&format!("Bearer {}\n", "*".repeat(REAL.len()))).count(), 2 * 501);
    assert_eq!(seen.matches("cannot be searched for secrets").count(), 2);
}

#[test]
fn the_value_is_nowhere_in_the_guest_nor_in_what_the_tool_stores() {
    as_each_user(|world| {
        let server = Server::new(|request| answer(200, describe(request)));
        // The search finds the placeholder, which shows that it would find the value.
        let script = r#"curl -fsS -H "X-Key: $TOKEN" -H "User-Agent: $TOKEN" $URL -o answer
                        cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline answer 2>/dev/null || true
                        grep -rsh -e 'of-the-t[o]ken' -e 'PRIVATE K[E]Y' /etc/sandbox /etc/ssl /run /tmp ~ || true"#;
        let done = with_secret(world, &server, &["--env=TOK*"], script).exits(0);
        assert!(done.stdout.contains("TOKEN=sandbox_placeholder_") && server.requests()[0].contains(REAL), "{done:?}");
        assert!(!format!("{done:?}").contains("of-the-token") && !done.stdout.contains("PRIVATE KEY"), "{done:?}");
        let stored =
            |text: &str| world.host(&format!("grep -rsl -D skip '{text}' {} || true", world.base.display())).ok();
        assert_eq!(stored("of-the-token"), "");
        assert_ne!(stored("sandbox_placeholder_"), "");
    });
}

#[test]
fn the_users_config_can_take_a_value_from_a_file_or_a_command() {
    let (world, server) = (World::new(), Server::hello());
    world.write("../token", "\u{feff}value-from-a-file\r\n");
    let config = "secret = ['A@ok.test', 'B@ok.test']\n\
                  secrets.A.file = '~/token'\n\
                  secrets.B.command = 'echo value-from-a-command in $PWD'\n";
    world.write(world.home.join(".config/sandbox/sandbox.toml"), config);
    world.net(&[&allow(&server)], &format!("curl -fsS -H \"A: $A\" -H \"B: $B\" {}", server.url())).ok();
    let request = server.requests().remove(0);
    assert!(
        request.contains("a: value-from-a-file\n") && request.contains("b: value-from-a-command in /\n"),
        "{request}"
    );
}

#[test]
fn a_value_that_is_missing_or_unusable_stops_the_run_without_being_shown() {
    let world = World::new();
    let flags = ["--allow=ok.test", "--secret=TOKEN@ok.test"];
    world.net(&flags, "true").exits(125).says("export TOKEN");
    world.networked(&flags, "true").env("TOKEN", " ").done().exits(125).says("it is empty");
    let broken = world.networked(&flags, "true").env("TOKEN", "upper\nlower").done().exits(125).says("line break");
    assert!(!broken.stderr.contains("upper"));
    world.networked(&flags[1..], "true").env("TOKEN", REAL).done().says("allow it with --allow ok.test").ok();
}
