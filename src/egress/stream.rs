//! The guest's end of a connection: counted, and able to show its first bytes twice.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;

use crate::wire::net::Framed;

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

pub type AnyStream = Box<dyn Duplex>;

#[derive(Default)]
pub struct Meter {
    sent: AtomicU64,
    received: AtomicU64,
}

impl Meter {
    /// What the guest has sent, and received.
    pub fn totals(&self) -> (u64, u64) {
        (self.sent.load(Relaxed), self.received.load(Relaxed))
    }
}

pub struct GuestStream {
    socket: Framed<UnixStream>,
    peeked: BytesMut,
    meter: Arc<Meter>,
}

impl GuestStream {
    pub fn new(socket: UnixStream, meter: Arc<Meter>) -> Self {
        Self { socket: Framed::new(socket), peeked: BytesMut::new(), meter }
    }

    /// What has arrived, and will still be read.
    pub fn peeked(&self) -> &[u8] {
        &self.peeked
    }

    /// Waits for more, and says whether any came.
    pub async fn peek_more(&mut self) -> bool {
        self.peeked.reserve(2048);
        let count = self.socket.read_buf(&mut self.peeked).await.unwrap_or(0);
        self.meter.sent.fetch_add(count as u64, Relaxed);
        count > 0
    }
}

impl AsyncRead for GuestStream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.remaining();
        if self.peeked.is_empty() {
            ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
            self.meter.sent.fetch_add((before - buffer.remaining()) as u64, Relaxed);
        } else {
            let count = before.min(self.peeked.len());
            buffer.put_slice(&self.peeked[..count]);
            self.peeked.advance(count);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for GuestStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let count = ready!(Pin::new(&mut self.socket).poll_write_vectored(cx, slices))?;
        self.meter.received.fetch_add(count as u64, Relaxed);
        Poll::Ready(Ok(count))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
