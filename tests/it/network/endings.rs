//! A connection ends as its other side did, so that a transfer that was cut off never looks whole.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nix::sys::socket::{setsockopt, sockopt};

use super::{Networked, server};
use crate::support::{Live, World};

/// `receive` prints how much came and how it ended. `send` ends cleanly or with a reset, once the peer has answered.
const PEER: &str = "
import socket, struct
def receive(peer):
    count = 0
    try:
        while piece := peer.recv(1 << 16):
            count += len(piece)
            if count == 300000: peer.sendall(b'k')
        print(count, 'closed', flush=True)
    except ConnectionResetError:
        print(count, 'reset', flush=True)
def send(peer, resets):
    peer.sendall(bytes(300000))
    peer.recv(1)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', resets, 0))
    peer.close()
";

fn receive(mut peer: TcpStream) -> String {
    let (mut count, mut piece) = (0, vec![0; 1 << 16]);
    loop {
        match peer.read(&mut piece).map_err(|error| error.kind()) {
            Ok(0) => return format!("{count} closed"),
            Ok(more) => count += more,
            Err(kind) => return format!("{count} {}", if kind == ErrorKind::ConnectionReset { "reset" } else { "?" }),
        }
        if count == 300_000 {
            peer.write_all(b"k").unwrap();
        }
    }
}

fn send(mut peer: TcpStream, resets: bool) {
    peer.write_all(&vec![0; 300_000]).unwrap();
    peer.read_exact(&mut [0]).unwrap();
    end(peer, resets);
}

fn end(peer: TcpStream, resets: bool) {
    setsockopt(&peer, sockopt::Linger, &libc::linger { l_onoff: resets.into(), l_linger: 0 }).unwrap();
}

/// A server that starts to read after `delay`, and tells how each connection went.
fn receiver(delay: Duration) -> (u16, Receiver<String>) {
    let (tell, told) = channel();
    let port = server::tcp("127.0.0.1:0", move |peer| {
        std::thread::sleep(delay);
        tell.send(receive(peer)).unwrap();
    });
    (port, told)
}

fn next(told: &Receiver<String>) -> String {
    told.recv_timeout(Duration::from_mins(1)).unwrap()
}

#[test]
fn a_reset_arrives_as_a_reset_and_a_close_as_a_close_in_each_direction() {
    let world = World::new();
    let [closing, resetting] = [false, true].map(|resets| server::tcp("127.0.0.1:0", move |peer| send(peer, resets)));
    let ((receiving, told), published) = (receiver(Duration::ZERO), server::free_port());
    let program = format!(
        "{PEER}
for host in 'ok.test', 'localhost':
    for resets, port in enumerate([{closing}, {resetting}]):
        receive(socket.create_connection((host, port)))
        send(socket.create_connection((host, {receiving})), resets)
own = socket.create_server(('127.0.0.1', 8000))
print('listening', flush=True)
for resets in 0, 1:
    receive(own.accept()[0])
    send(own.accept()[0], resets)"
    );
    world.write("peer.py", program);
    let mut flags = vec![format!("--publish={published}:8000")];
    for port in [closing, resetting, receiving] {
        flags.extend(["ok.test", "localhost"].map(|host| format!("--allow={host}:{port}")));
    }
    let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
    let guest = Live::start(&mut world.networked(&flags, "python3 peer.py"));
    let endings = [(false, "300000 closed"), (true, "300000 reset")];
    for (_, expected) in endings.repeat(2) {
        assert_eq!([guest.line(), next(&told)], [expected; 2]);
    }
    assert_eq!(guest.line(), "listening");
    let connect = || TcpStream::connect(("127.0.0.1", published)).unwrap();
    for (resets, expected) in endings {
        send(connect(), resets);
        assert_eq!([guest.line(), receive(connect())], [expected; 2]);
    }
    assert_eq!(guest.end(), 0);
}

#[test]
fn a_download_without_a_length_fails_if_the_server_resets_it() {
    /// Whether the connection is then to be reset.
    fn answer(mut peer: impl Read + Write) -> bool {
        let mut request = [0; 999];
        assert!(peer.read(&mut request).unwrap() > 0);
        peer.write_all(b"HTTP/1.0 200 OK\r\n\r\npart").and_then(|()| peer.flush()).unwrap();
        request.starts_with(b"GET /cut")
    }
    let plain = server::tcp("127.0.0.1:0", |peer| {
        let resets = answer(&peer);
        end(peer, resets);
    });
    let secure = server::tcp("127.0.0.1:0", |peer| {
        let tls = rustls::ServerConnection::new(server::acceptor(&[]).config().clone()).unwrap();
        let resets = answer(rustls::StreamOwned::new(tls, &peer));
        end(peer, resets);
    });
    // The first is tunnelled, and the proxy reads the others.
    let urls =
        [format!("http://localhost:{plain}"), format!("http://ok.test:{plain}"), format!("https://ok.test:{secure}")];
    let rules = [format!("localhost:{plain}"), format!("ok.test:{plain}"), format!("ok.test:{secure}/*")];
    let flags: Vec<&str> = rules.iter().flat_map(|rule| ["--allow", rule]).collect();
    let script =
        urls.map(|url| format!("curl -sS {url}/whole; curl -s --http1.1 -o /dev/null {url}/cut || echo ' failed';"));
    assert_eq!(World::new().net(&flags, &script.concat()).ok(), "part failed\n".repeat(3));
}

#[test]
fn what_a_command_writes_just_before_it_exits_reaches_even_a_slow_server() {
    let (port, told) = receiver(Duration::from_millis(2500));
    // It fills every buffer on the way, and exits.
    let script = format!(
        "python3 -c \"
import socket
peer, count = socket.create_connection(('ok.test', {port})), 0
peer.settimeout(0.2)
try:
    while count < 1 << 28: count += peer.send(bytes(1 << 16))
except TimeoutError:
    pass
print(count, end=' closed')\""
    );
    assert_eq!(World::new().net(&[&format!("--allow=ok.test:{port}")], &script).ok(), next(&told));
}

#[test]
fn an_upload_of_a_sandbox_that_is_killed_ends_in_a_reset() {
    let (port, told) = receiver(Duration::ZERO);
    let upload = format!("bash -c 'exec 3<>/dev/tcp/ok.test/{port}; head -c 300000 /dev/zero >&3; read -n 1 <&3; $0'");
    let flags = [&format!("--allow=ok.test:{port}"), "--disk=1m"];
    World::new().net(&flags, &format!("{upload} true")).ok();
    assert_eq!(next(&told), "300000 closed");
    World::new().net(&flags, &format!("{upload} 'eval head -c 2M /dev/zero >big; sleep 20'")).exits(137);
    assert_eq!(next(&told), "300000 reset");
}
