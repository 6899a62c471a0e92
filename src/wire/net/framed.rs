//! A connection's bytes between the relay and the proxy.
//!
//! A Unix socket has one way to end, and TCP has two. So each write goes behind its length, and a
//! length of zero is the clean end. Any other end, the death of either side included, reads as a reset.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const HEADER: usize = size_of::<u64>();

pub struct Framed<S> {
    socket: S,
    incoming: Frame,
    outgoing: Frame,
}

/// How far one direction has come.
#[derive(Default)]
struct Frame {
    header: [u8; HEADER],
    /// How much of the header has passed. Zero between frames.
    at: usize,
    /// How much of the content has not.
    left: u64,
}

impl Frame {
    fn is_end(&self) -> bool {
        self.at == HEADER && self.header == [0; HEADER]
    }

    /// The part of `length` bytes that belongs to this frame's content.
    fn share(&self, length: usize) -> usize {
        self.left.min(length as u64) as usize
    }

    fn pass(&mut self, count: usize) {
        self.left -= count as u64;
        if self.left == 0 {
            self.at = 0;
        }
    }

    /// Moves the content in `bytes` to their start, and gives its length.
    fn unpack(&mut self, bytes: &mut [u8]) -> usize {
        let (mut read, mut kept) = (0, 0);
        while read < bytes.len() && !self.is_end() {
            if self.at < HEADER {
                self.header[self.at] = bytes[read];
                (self.at, read) = (self.at + 1, read + 1);
                self.left = u64::from_le_bytes(self.header);
            } else {
                let count = self.share(bytes.len() - read);
                bytes.copy_within(read..read + count, kept);
                (read, kept) = (read + count, kept + count);
                self.pass(count);
            }
        }
        kept
    }
}

impl<S> Framed<S> {
    pub fn new(socket: S) -> Self {
        Self { socket, incoming: Frame::default(), outgoing: Frame::default() }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Framed<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        while buffer.filled().len() == start && buffer.remaining() > 0 && !self.incoming.is_end() {
            ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
            if buffer.filled().len() == start {
                return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
            }
            let kept = self.incoming.unpack(&mut buffer.filled_mut()[start..]);
            buffer.set_filled(start + kept);
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Framed<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, outgoing: frame, .. } = self.get_mut();
        let Some(first) = slices.iter().find(|slice| !slice.is_empty()) else { return Poll::Ready(Ok(0)) };
        loop {
            let content = if frame.at == 0 {
                frame.left = slices.iter().map(|slice| slice.len() as u64).sum();
                frame.header = frame.left.to_le_bytes();
                slices
            } else {
                &[IoSlice::new(&first[..frame.share(first.len())])]
            };
            let all = [&[IoSlice::new(&frame.header[frame.at..])], content].concat();
            let count = frame.at + ready!(Pin::new(&mut *socket).poll_write_vectored(cx, &all))?;
            frame.at = count.min(HEADER);
            if count > HEADER {
                frame.pass(count - HEADER);
                return Poll::Ready(Ok(count - HEADER));
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, outgoing: frame, .. } = self.get_mut();
        if frame.at == 0 {
            *frame = Frame::default();
        }
        // After a write that was given up, the end is no clean one.
        while frame.left == 0 && !frame.is_end() {
            frame.at += ready!(Pin::new(&mut *socket).poll_write(cx, &frame.header[frame.at..]))?;
        }
        Pin::new(socket).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn however_the_stream_is_cut_the_bytes_arrive_and_only_a_shutdown_is_a_clean_end() {
        let sent: Vec<u8> = (0..=255).chain([0; 40]).collect();
        for (room, is_clean) in (1..40).flat_map(|room| [(room, true), (room, false)]) {
            let (near, far) = tokio::io::duplex(room);
            let (mut far, mut received) = (Framed::new(far), Vec::new());
            let send = async {
                let mut near = Framed::new(near);
                for piece in sent.chunks(13) {
                    near.write_all(piece).await.unwrap();
                }
                if is_clean {
                    near.shutdown().await.unwrap();
                }
            };
            let ((), end) = tokio::join!(send, far.read_to_end(&mut received));
            assert_eq!((end.is_ok(), &received), (is_clean, &sent), "{room}");
        }
    }
}
