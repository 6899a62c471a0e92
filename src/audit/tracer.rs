//! The socket on which gVisor streams its trace points to the host.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, AddressFamily, Backlog, MsgFlags, SockFlag, SockType, UnixAddr};

use super::points::{self, Decoder, HANDSHAKE, Loading, Point};
use crate::runsc::Version;
use crate::sys;

const SOCKET: &str = "trace.sock";
/// Above what a socket's default buffer lets gVisor send. Untouched pages cost nothing.
const LARGEST_MESSAGE: usize = 4 << 20;
/// More messages than that buffer holds, so that a drain gets all that was sent before it, and still ends.
const BATCH: usize = 4_096;
/// Waking for every message would cost a build more than recording it does.
const GATHER: Duration = Duration::from_millis(10);

type Sink = Box<dyn FnMut(Point) + Send>;

/// Made before runsc starts. Its thread answers runsc's handshake, and sleeps while the guest is idle.
pub struct Tracer {
    config: PathBuf,
    shared: Arc<Shared>,
}

struct Shared {
    socket: OnceLock<UnixStream>,
    reader: Mutex<Reader>,
}

struct Reader {
    buffer: Vec<u8>,
    decoder: Decoder,
    sink: Sink,
}

impl Tracer {
    /// `folder` is private, out of the guest's sight, and runsc's working folder: a socket's path must be short.
    pub fn listen(folder: &Path, runsc: &Version) -> Result<Self> {
        let (address, config) = (folder.join(SOCKET), folder.join("trace.json"));
        let loading = if runsc.loads_after_the_call() { Loading::AfterTheCall } else { Loading::InTheCall };
        let reader = Reader { buffer: vec![0; LARGEST_MESSAGE], decoder: Decoder::new(loading), sink: Box::new(drop) };
        let shared = Arc::new(Shared { socket: OnceLock::new(), reader: Mutex::new(reader) });
        let start = || -> Result<()> {
            let listener = socket::socket(AddressFamily::Unix, SockType::SeqPacket, SockFlag::SOCK_CLOEXEC, None)?;
            let folder = fs::File::open(folder)?;
            socket::bind(listener.as_raw_fd(), &UnixAddr::new(&sys::fd_path(&folder).join(SOCKET))?)?;
            socket::listen(&listener, Backlog::new(1)?)?;
            fs::write(&config, points::session(SOCKET, loading).to_string())?;
            let shared = shared.clone();
            // If the handshake fails, so does runsc, and nothing runs.
            std::thread::Builder::new().spawn(move || shared.serve(listener.into()))?;
            Ok(())
        };
        start().with_context(|| format!("cannot listen for gVisor's trace points at {}", address.display()))?;
        Ok(Self { config, shared })
    }

    /// The value for runsc's `--pod-init-config`.
    pub fn config(&self) -> &Path {
        &self.config
    }

    /// Sends to `sink` all that happens from now on.
    pub(super) fn attach(&self, sink: impl FnMut(Point) + Send + 'static) {
        self.drain();
        self.shared.reader.lock().unwrap_or_else(PoisonError::into_inner).sink = Box::new(sink);
    }

    /// Takes in what gVisor has sent, without waiting. It sends before the program starts, so nothing is in flight.
    pub(super) fn drain(&self) {
        self.shared.drain();
    }

    /// The same, and counts what should have come and did not.
    pub(super) fn settle(&self) {
        self.drain();
        let Reader { decoder, sink, .. } = &mut *self.shared.reader.lock().unwrap_or_else(PoisonError::into_inner);
        decoder.unexplained().into_iter().for_each(sink);
    }
}

impl Shared {
    fn serve(&self, listener: UnixListener) -> io::Result<()> {
        let (mut socket, _) = listener.accept()?;
        drop(listener);
        if socket.read(&mut [0; 256])? > 0 {
            socket.write_all(&HANDSHAKE)?;
        }
        let socket = self.socket.get_or_init(|| socket);
        loop {
            match poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                polled => polled?,
            };
            match self.drain() {
                None => return Ok(()),
                // The socket was filling up, and the guest waits when it is full.
                Some(32..) => {}
                Some(_) => std::thread::sleep(GATHER),
            }
        }
    }

    /// How many messages there were. `None` once gVisor has gone.
    fn drain(&self) -> Option<usize> {
        let socket = self.socket.get()?.as_raw_fd();
        let Reader { buffer, decoder, sink } = &mut *self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        for count in 0..BATCH {
            match socket::recv(socket, buffer, MsgFlags::MSG_DONTWAIT) {
                Err(Errno::EAGAIN) => return Some(count),
                Err(Errno::EINTR) => {}
                Ok(0) | Err(_) => return None,
                Ok(length) => decoder.decode(&buffer[..length], sink),
            }
        }
        Some(BATCH)
    }
}
