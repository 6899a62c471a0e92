//! A stream socket whose end, clean or cut, is neither missed nor mistaken.
//!
//! tokio's own streams take a short read to mean that nothing more is there unless epoll has reported a
//! hang-up. gVisor reports none for a host's socket, so an end that came with the last bytes would be missed.

use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{Shutdown, setsockopt, shutdown, sockopt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use crate::sys;

/// How long a reset waits for the peer to take what came before it.
const BEFORE_RESET: Duration = Duration::from_secs(5);

pub struct Socket {
    /// Of any family: reading, writing and shutting down are the same calls for each.
    stream: Arc<UnixStream>,
    resets_when_dropped: bool,
    /// The kernel reports a reset once. If a write got that, a read would see a clean end.
    was_reset: bool,
}

impl Socket {
    pub fn from_host(socket: OwnedFd) -> io::Result<Self> {
        sys::set_nonblocking(&socket, true)?;
        Self::new(socket, false)
    }

    /// Unless it has been shut down, dropping it resets the connection.
    pub fn from_tcp(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Self::new(stream.into_std()?.into(), true)
    }

    fn new(socket: OwnedFd, resets_when_dropped: bool) -> io::Result<Self> {
        Ok(Self { stream: UnixStream::from_std(socket.into())?.into(), resets_when_dropped, was_reset: false })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if !self.resets_when_dropped {
            return;
        }
        let stream = self.stream.clone();
        setsockopt(&stream, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 0 }).ok();
        // A reset discards what is unsent. gVisor does not say how much that is, but with the
        // smallest buffer a socket is writable only once next to nothing is.
        setsockopt(&stream, sockopt::SndBuf, &1).ok();
        let is_sending =
            move || poll(&mut [PollFd::new(stream.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(0);
        if let (true, Ok(runtime)) = (is_sending(), Handle::try_current()) {
            let sent = async move {
                while is_sending() {
                    sleep(Duration::from_millis(10)).await;
                }
            };
            runtime.spawn(async { timeout(BEFORE_RESET, sent).await });
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        loop {
            ready!(self.stream.poll_read_ready(cx))?;
            match self.stream.try_read_buf(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) if self.was_reset => return Poll::Ready(Err(ErrorKind::ConnectionReset.into())),
                result => return Poll::Ready(result.map(drop)),
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.stream.poll_write_ready(cx))?;
            let result = self.stream.try_write_vectored(slices);
            match result.as_ref().map_err(io::Error::kind) {
                Err(ErrorKind::WouldBlock) => continue,
                // A peer that had ended cleanly before it went away gives this one.
                Ok(_) | Err(ErrorKind::BrokenPipe) => {}
                Err(_) => self.was_reset = true,
            }
            return Poll::Ready(result);
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.resets_when_dropped = false;
        Poll::Ready(Ok(shutdown(self.stream.as_raw_fd(), Shutdown::Write)?))
    }
}
