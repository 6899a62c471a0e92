//! Copying between two streams: fast for a few busy ones, and small for many idle or stalled ones.

use std::io;
use std::sync::{Mutex, PoisonError};

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const SMALL: usize = 8 << 10;
const LARGE: usize = 256 << 10;

/// The large buffers that are not lent. An empty one has not been needed yet.
static SHELF: Mutex<[Option<Vec<u8>>; 32]> = Mutex::new([const { Some(Vec::new()) }; 32]);

struct Loan(Vec<u8>, usize);

impl Loan {
    fn take() -> Option<Self> {
        let mut shelf = SHELF.lock().unwrap_or_else(PoisonError::into_inner);
        let mut loan = shelf.iter_mut().enumerate().find_map(|(place, slot)| Some(Self(slot.take()?, place)))?;
        loan.0.resize(LARGE, 0);
        Some(loan)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        SHELF.lock().unwrap_or_else(PoisonError::into_inner)[self.1] = Some(std::mem::take(&mut self.0));
    }
}

/// Copies both ways until each has ended, passing on half-closes. `until_sent` is dropped once all
/// that `near` wrote has gone out.
pub async fn join_streams<T>(near: impl AsyncRead + AsyncWrite, far: impl AsyncRead + AsyncWrite, until_sent: T) {
    let ((from_near, to_near), (from_far, to_far)) = (tokio::io::split(near), tokio::io::split(far));
    tokio::join!(pump(from_near, to_far).map(|()| drop(until_sent)), pump(from_far, to_near));
}

/// A failure ends only this direction: a peer that stopped reading may have sent an answer first.
async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    copy(&mut from, &mut to).await.ok();
    to.shutdown().await.ok();
}

async fn copy(from: &mut (impl AsyncRead + Unpin), to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    let mut small = Vec::with_capacity(SMALL);
    while from.read_buf(&mut small).await? > 0 {
        to.write_all(&small).await?;
        if small.len() == small.capacity()
            && let Some(mut large) = Loan::take()
        {
            while let Some(count) = from.read(&mut large.0).now_or_never().transpose()?.filter(|count| *count > 0) {
                to.write_all(&large.0[..count]).await?;
            }
        }
        to.flush().await?;
        small.clear();
    }
    Ok(())
}
