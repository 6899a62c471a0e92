//! Rules for methods and paths.

use super::server::{CA_NAME, Server};
use super::{Networked, allow, refusals};
use crate::support::{Finish, World};

fn rule(server: &Server) -> String {
    format!("--allow=GET ok.test:{}/repos/me/app/*", server.port)
}

#[test]
fn every_request_on_a_connection_is_checked_and_a_403_names_the_rule_needed() {
    let (world, server) = (World::new(), Server::hello());
    let url = server.url();
    let needed = format!("POST ok.test:{}/repos/me/app/issues", server.port);
    for version in ["--http1.1", "--http2"] {
        let each = format!("-s {version} -w '%{{http_code}} %{{num_connects}}\\n'");
        let script = format!(
            "curl {each} {url}/repos/me/app/a?x=1 --next {each} -d x {url}/repos/me/app/issues \
             --next {each} -o /dev/null {url}/repos/me/apple --next {each} -o /dev/null -I {url}/repos/me/app/b"
        );
        let done = world.net(&[&rule(&server)], &script).says(&format!("--allow '{needed}'"));
        let refusal = format!("sandbox: refused {needed}; allow it with --allow '{needed}'");
        assert_eq!(done.ok(), format!("hello\n200 1\n{refusal}\n403 0\n403 0\n200 0\n"));
        assert_eq!(server.request_lines(), ["GET /repos/me/app/a?x=1", "HEAD /repos/me/app/b"]);
    }
    world.net(&["--allow", &needed], &format!("curl -fsS -d x {url}/repos/me/app/issues")).ok();
}

#[test]
fn paths_are_normalised_and_ambiguous_ones_are_refused() {
    let (world, server) = (World::new(), Server::hello());
    let refused =
        ["app/../other", "app/%2e%2e/other", "app/..%2fother", "app/..;/other", "app/%252e%252e/x", "app/a%5cb"];
    let paths = refused.iter().chain(&["other/../app/a", "%61pp/b"]);
    let get =
        |path| format!("curl -s --path-as-is -o /dev/null -w '%{{http_code}} ' '{}/repos/me/{path}';", server.url());
    assert_eq!(world.net(&[&rule(&server)], &paths.map(get).collect::<String>()).ok(), "403 ".repeat(6) + "200 200 ");
    assert_eq!(server.request_lines(), ["GET /repos/me/app/a", "GET /repos/me/%61pp/b"]);
}

#[test]
fn a_header_cannot_change_the_method_or_the_host() {
    let (world, server) = (World::new(), Server::hello());
    let get =
        |header| format!("curl -s -o /dev/null -w '%{{http_code}} ' -H '{header}' {}/repos/me/app/a;", server.url());
    let script = ["X-HTTP-Method-Override: DELETE", "Host: other.test"].map(get).concat();
    assert_eq!(world.net(&[&rule(&server)], &script).ok(), "403 403 ");
    assert_eq!(server.connections(), 0);
    assert_eq!(world.net(&[&rule(&server)], &get("X-HTTP-Method-Override: GET")).ok(), "200 ");
}

#[test]
fn a_host_with_request_rules_takes_no_other_protocol() {
    let (world, server) = (World::new(), Server::hello());
    let script = format!("bash -c 'echo ping >/dev/tcp/ok.test/{}'", server.port);
    assert_eq!(refusals(&world.net(&[&rule(&server)], &script)).len(), 1);
    assert_eq!(server.connections(), 0);
    world.net(&[&allow(&server)], &script).ok();
    crate::support::eventually("the server is reached", || server.connections() == 1);
}

#[test]
fn tls_is_opened_only_for_a_host_that_needs_it() {
    let (world, server) = (World::new(), Server::hello());
    let issuer = |host| format!("curl -sv https://{host}:{}/repos/me/app/ 2>&1 | grep -o 'issuer: .*';", server.port);
    let flags = [&*rule(&server), &format!("--allow=other.test:{}", server.port)];
    let issuers = world.net(&flags, &["ok.test", "other.test"].map(issuer).concat()).ok();
    let (opened, untouched) = issuers.split_once('\n').unwrap();
    assert!(opened.contains("sandbox run") && untouched.contains(CA_NAME), "{issuers}");
}

#[test]
fn the_real_server_must_be_one_that_the_host_trusts() {
    let (world, server) = (World::new(), Server::hello());
    let (flags, script) = ([&*rule(&server)], format!("curl -sk {}/repos/me/app/a", server.url()));
    let untrusted = world.networked(&flags, &script).env_remove("SSL_CERT_FILE").done().ok();
    assert!(untrusted.contains("invalid peer certificate"), "{untrusted}");
    assert!(server.requests().is_empty());
    assert_eq!(world.net(&flags, &script).ok(), "hello\n");
}

#[test]
fn a_self_signed_server_passes_if_the_user_trusts_it_and_the_name_is_its_own() {
    let (world, port) = (World::new(), super::server::free_port());
    let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ../key -out ../own.crt";
    world.host(&format!("{make} -subj /CN=ok.test -addext subjectAltName=DNS:ok.test")).ok();
    let mut serve = world.command("openssl");
    serve.args([
        "s_server",
        "-quiet",
        "-www",
        "-key",
        "../key",
        "-cert",
        "../own.crt",
        "-accept",
        &format!("127.0.0.1:{port}"),
    ]);
    let _server = super::server::Daemon(serve.spawn().unwrap());
    crate::support::eventually("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    for (host, status) in [("ok.test", "200"), ("other.test", "502")] {
        let script = format!("curl -s -o /dev/null -w '%{{http_code}}' https://{host}:{port}/ || true");
        let mut run = world.networked(&[&format!("--allow=GET {host}:{port}")], &script);
        assert_eq!(run.env("SSL_CERT_FILE", world.home.join("own.crt")).done().ok(), status);
    }
}

#[test]
fn the_log_holds_the_normalised_path() {
    let (world, server) = (World::new(), Server::hello());
    let script = format!("curl -fsS --path-as-is {}/repos/me/app/token=/../private", server.url());
    world.net(&[&rule(&server)], &script).ok();
    let log = world.log();
    assert!(log.contains("/repos/me/app/private 200"), "{log}");
}
