//! A loopback HTTP server whose every answer a test decides.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// Names in lower case.
    pub headers: HashMap<String, String>,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<String>,
    pub body: Vec<u8>,
    pub ending: Ending,
}

pub enum Ending {
    Whole,
    /// Hangs up after this many bytes of the body.
    Cut(usize),
    /// Falls silent after this many, until the client goes away.
    Stall(usize),
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), ending: Ending::Whole }
    }

    pub fn header(mut self, line: String) -> Self {
        self.headers.push(line);
        self
    }
}

pub struct Server {
    /// `127.0.0.1:PORT`.
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let (requests, answer) = (server.requests.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, answer) = (requests.clone(), answer.clone());
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    requests.lock().unwrap().push(request.clone());
                    send(stream, answer(&request)).ok()
                });
            }
        });
        server
    }

    /// The requests so far whose path holds `part`.
    pub fn asked(&self, part: &str) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| request.path.contains(part)).cloned().collect()
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.into();
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
    Some(Request { path, headers: lines.filter_map(header).collect() })
}

fn send(mut stream: TcpStream, Reply { status, headers, body, ending }: Reply) -> std::io::Result<()> {
    let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
    write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len())?;
    match ending {
        Ending::Whole => stream.write_all(&body),
        Ending::Cut(count) => stream.write_all(&body[..count]),
        Ending::Stall(count) => stream.write_all(&body[..count]).and_then(|()| stream.peek(&mut [0]).map(drop)),
    }
}
