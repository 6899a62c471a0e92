//! Reading all that has arrived. TLS gives one record at a time, and each piece that is passed on
//! costs the guest several system calls.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf, Take};

use crate::egress::stream::AnyStream;

struct Gathered<R> {
    reader: Take<R>,
    most: u64,
    /// It came after bytes that had to be given first.
    failure: Option<io::Error>,
}

/// A read gives at most `most` bytes.
pub fn gathered(stream: AnyStream, most: usize) -> AnyStream {
    let (reader, writer) = tokio::io::split(stream);
    Box::new(tokio::io::join(Gathered { reader: reader.take(0), most: most as u64, failure: None }, writer))
}

impl<R: AsyncRead + Unpin> Gathered<R> {
    /// Many servers close without TLS's farewell, and clients take that for the end. HTTP's own
    /// framing still tells if a response is short.
    fn poll_piece(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.reader).poll_read(cx, buffer));
        Poll::Ready(read.or_else(|error| if error.kind() == ErrorKind::UnexpectedEof { Ok(()) } else { Err(error) }))
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Gathered<R> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (mut room, most) = (buffer.remaining(), self.most);
        self.reader.set_limit(most);
        self.failure.take().map_or(Ok(()), Err)?;
        ready!(self.poll_piece(cx, buffer))?;
        while (1..room).contains(&buffer.remaining()) {
            room = buffer.remaining();
            if let Poll::Ready(Err(error)) = self.poll_piece(cx, buffer) {
                self.failure = Some(error);
            }
        }
        Poll::Ready(Ok(()))
    }
}
