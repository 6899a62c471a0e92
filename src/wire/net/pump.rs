//! Copying between two streams: fast for a few busy ones, and small for many idle or stalled ones.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::{Mutex, PoisonError};
use std::task::{Poll, ready};

use futures_util::FutureExt;
use futures_util::future::select;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::timeout;

use super::LAST_BYTES;

const SMALL: usize = 8 << 10;
const LARGE: usize = 256 << 10;

/// The large buffers that are not lent. An empty one has not been needed yet.
static SHELF: Mutex<[Option<Vec<u8>>; 32]> = Mutex::new([const { Some(Vec::new()) }; 32]);

struct Loan(Vec<u8>, usize);

impl Loan {
    fn take() -> Option<Self> {
        let mut shelf = SHELF.lock().unwrap_or_else(PoisonError::into_inner);
        shelf.iter_mut().enumerate().find_map(|(place, slot)| Some(Self(slot.take()?, place)))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        SHELF.lock().unwrap_or_else(PoisonError::into_inner)[self.1] = Some(std::mem::take(&mut self.0));
    }
}

/// How one direction has ended.
enum End {
    Clean,
    SenderFailed,
    ReceiverGone,
}

/// Copies both ways until each has ended, passing on half-closes. Only a clean end is passed on as a
/// shutdown: after any other the streams are just dropped, which resets them.
///
/// `until_sent` is dropped once all that `near` wrote has gone out.
pub async fn join_streams<T>(near: impl AsyncRead + AsyncWrite, far: impl AsyncRead + AsyncWrite, until_sent: T) {
    let ((from_near, to_near), (from_far, to_far)) = (tokio::io::split(near), tokio::io::split(far));
    let out = pin!(pump(from_near, to_far).inspect(|_| drop(until_sent)));
    let back = pin!(pump(from_far, to_near));
    match select(out, back).await.factor_first() {
        (End::Clean, other) => _ = other.await,
        (End::SenderFailed, _) => {}
        // It may have sent an answer first.
        (End::ReceiverGone, other) => _ = timeout(LAST_BYTES, other).await,
    }
}

async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> End {
    let mut small = Vec::new();
    loop {
        // A large buffer is held only while it has bytes in it.
        let read = poll_fn(|cx| {
            let mut large = Loan::take();
            let mut buffer = ReadBuf::new(space(&mut large, &mut small));
            ready!(Pin::new(&mut from).poll_read(cx, &mut buffer))?;
            let count = buffer.filled().len();
            Poll::Ready(io::Result::Ok((large, count)))
        });
        let (mut large, count) = match read.await {
            Ok((large, count @ 1..)) => (large, count),
            // TLS gives that kind for a peer that has closed without its farewell, as many do.
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return End::SenderFailed,
            _ => break,
        };
        if to.write_all(&space(&mut large, &mut small)[..count]).await.is_err() || to.flush().await.is_err() {
            return End::ReceiverGone;
        }
    }
    to.shutdown().await.map_or(End::ReceiverGone, |()| End::Clean)
}

fn space<'a>(large: &'a mut Option<Loan>, small: &'a mut Vec<u8>) -> &'a mut [u8] {
    let (buffer, size) = large.as_mut().map_or((small, SMALL), |loan| (&mut loan.0, LARGE));
    if buffer.is_empty() {
        *buffer = vec![0; size];
    }
    buffer
}
