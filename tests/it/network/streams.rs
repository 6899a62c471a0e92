//! Connections behave as TCP does: who speaks first, half-closes, upgrades, bulk, and many at once.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;

use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::server::{self, Daemon, Server, answer, answer_with, header};
use super::{Networked, allow};
use crate::support::{Finish, World, as_each_user, eventually};

/// A tunnel, and an opened connection.
fn both_ways(server: &Server) -> [String; 2] {
    [allow(server), format!("--allow=ok.test:{}/*", server.port)]
}

#[test]
fn a_server_can_speak_first_and_answer_after_a_half_close() {
    let port = server::tcp("127.0.0.1:0", |mut client| {
        client.write_all(b"ready\n").unwrap();
        let count = std::io::copy(&mut client, &mut std::io::sink()).unwrap();
        writeln!(client, "{count}").unwrap();
    });
    for host in ["ok.test", "localhost"] {
        let script = format!(
            "python3 -c \"
import socket
server = socket.create_connection(('{host}', {port}))
lines = server.makefile()
print(lines.readline(), end='')
server.sendall(bytes(5_000_000))
server.shutdown(socket.SHUT_WR)
print(lines.read(), end='')\""
        );
        assert_eq!(World::new().net(&[&format!("--allow={host}:{port}")], &script).ok(), "ready\n5000000\n");
    }
}

#[test]
fn large_bodies_pass_unchanged_both_ways_in_each_version_of_http() {
    let world = World::new();
    world.write("sent", (0..2_000_000u32).flat_map(u32::to_le_bytes).collect::<Vec<_>>());
    for protocols in [&["h2", "http/1.1"][..], &["http/1.1"]] {
        let server = Server::at("127.0.0.1:0", protocols, |request| answer(200, request.body().clone()));
        let [tunnel, opened] = both_ways(&server);
        let script = format!(
            "for version in 1.1 2; do curl -fsS --http$version -T sent {} -o /tmp/got -w '%{{http_version}} '; cmp sent /tmp/got; done",
            server.url()
        );
        assert_eq!(world.net(&[&tunnel], &script).ok(), if protocols.len() == 2 { "1.1 2 " } else { "1.1 1.1 " });
        assert_eq!(world.net(&[&opened], &script).ok(), "1.1 2 ");
    }
}

#[test]
fn a_streamed_response_arrives_before_it_is_complete() {
    let go_on = Arc::new(tokio::sync::Semaphore::new(0));
    let server = Server::new(move |request| {
        if request.uri().path() == "/seen" {
            go_on.add_permits(1);
            return answer(200, "");
        }
        let go_on = go_on.clone();
        let second = async move { go_on.acquire().await.map(|permit| permit.forget()).map(|()| "second\n").unwrap() };
        use futures_util::{StreamExt, stream};
        let pieces = stream::iter(["first\n"]).chain(stream::once(second)).map(|piece| Ok(Frame::data(piece.into())));
        hyper::Response::new(StreamBody::new(pieces).boxed_unsync())
    });
    let script = format!(
        "for version in 1.1 2; do curl -NsS --http$version {0}/events | (read line; echo $line; curl -sS {0}/seen; cat); done",
        server.url()
    );
    let world = World::new();
    let mut run = world.networked(&[&allow(&server), "--secret=TOKEN@ok.test"], &script);
    assert_eq!(run.env("TOKEN", "the-real-value").done().ok(), "first\nsecond\n".repeat(2));
}

#[test]
fn a_websocket_carries_frames_both_ways_and_its_secret_stays_outside() {
    let server = Server::new(|request| {
        let (login, upgrade) = (header(request, "authorization").to_owned(), hyper::upgrade::on(request));
        tokio::spawn(async move {
            let (mut client, mut frame) = (TokioIo::new(upgrade.await.unwrap()), [0; 10]);
            client.read_exact(&mut frame).await.unwrap();
            let text = [&frame[6..], b" ", login.as_bytes()].concat();
            client.write_all(&[&[0x81, text.len() as u8], &text[..]].concat()).await.unwrap();
            client.shutdown().await.unwrap();
        });
        answer_with(101, &[("connection", "upgrade"), ("upgrade", "websocket")], "")
    });
    let world = World::new();
    let program = "const headers = { connection: 'upgrade', upgrade: 'websocket', authorization: process.env.TOKEN };
        require('https').get(process.argv[2], { headers }).on('upgrade', (_, socket) => {
            socket.write(Buffer.concat([Buffer.from([0x81, 0x84, 0, 0, 0, 0]), Buffer.from('ping')]));
            socket.on('data', (frame) => console.log(`${frame.subarray(2)}`));
        });";
    world.write("talk.js", program);
    let script = format!("node talk.js {}", server.url());
    let [get, post] = ["GET", "POST"].map(|method| format!("--allow={method} ok.test:{}/*", server.port));
    world.net(&[&get, "--env=TOKEN=open"], &script).says("--allow 'POST ok.test");
    assert!(server.requests().is_empty());
    for rules in [[&allow(&server); 2], [&get, &post]] {
        assert_eq!(world.net(&[rules[0], rules[1], "--env=TOKEN=open"], &script).ok(), "ping open\n");
    }
    let mut run = world.networked(&[&allow(&server), "--secret=TOKEN@ok.test"], &script);
    assert_eq!(run.env("TOKEN", "the-real-value").done().ok(), "ping **************\n");
    assert!(server.requests()[2].contains("authorization: the-real-value"));
}

#[test]
fn two_thousand_connections_work_at_once_and_those_past_the_limit_are_refused() {
    let (_, most) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).unwrap();
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, most, most).unwrap();
    let server = Server::hello();
    let script = format!(
        "python3 -c \"
import resource, select, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
address = socket.gethostbyname('ok.test'), {}
def works(one):
    try:
        one.sendall(b'GET / HTTP/1.1\\r\\nHost: ok.test\\r\\n\\r\\n')
        return one.recv(999).startswith(b'HTTP/1.1 200')
    except OSError:
        return False
held = [socket.create_connection(address) for _ in range(2060)]
waiting = select.poll()
waiting.register(held[-1], select.POLLIN)
waiting.poll()
print(sum(map(works, held)))\"",
        server.port
    );
    assert_eq!(World::new().net(&[&allow(&server)], &script).says("too many connections").ok(), "2048\n");
}

#[test]
fn a_published_port_opens_on_the_hosts_loopback_alone() {
    as_each_user(|world| {
        let port = server::free_port();
        let script = "python3 -m http.server --bind 127.0.0.1 8000 2>/dev/null & read line";
        let mut run = world.networked(&[&format!("--publish={port}:8000")], script);
        let mut run = Daemon(run.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("the guest's server answers", || {
            let mut page = String::new();
            let get = |mut server: TcpStream| {
                server.write_all(b"GET /README.md HTTP/1.0\r\n\r\n").and_then(|()| server.read_to_string(&mut page))
            };
            TcpStream::connect(("127.0.0.1", port)).and_then(get).is_ok() && page.ends_with("hello\n")
        });
        // A listener on every address would hold this one too.
        TcpListener::bind(("127.0.0.2", port)).unwrap();
        world
            .net(&[&format!("--publish={port}:8000")], "true")
            .exits(125)
            .says(&format!("cannot listen on 127.0.0.1:{port}"));
        drop(run.0.stdin.take());
        run.0.wait().unwrap();
    });
}

#[test]
fn opened_downloads_arrive_whole_also_beyond_those_that_get_large_buffers() {
    let body: String = (0..40_000).map(|number| format!("{number}\n")).collect();
    let server = Server::new(move |_| server::answer(200, body.clone()));
    // Thirteen idle connections take the large buffers first.
    let script = format!(
        "python3 -c \"
import socket, subprocess
held = [socket.create_connection(('ok.test', {0})) for _ in range(13)]
for one in held:
    one.sendall(b'GET / HTTP/1.1\\r\\nHost: ok.test\\r\\n\\r\\n')
    one.recv(1)
for how in ['--http1.1', 'https'], ['--http2', 'https'], ['--http1.1', 'http']:
    got = subprocess.check_output(['curl', '-fsS', how[0], how[1] + '://ok.test:{0}'])
    print(got.split() == [b'%d' % number for number in range(40000)])\"",
        server.port
    );
    assert_eq!(World::new().net(&[&format!("{}/*", allow(&server))], &script).ok(), "True\n".repeat(3));
}
