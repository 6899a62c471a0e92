//! Typed messages over a Unix stream socket, with descriptors attached.

use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sys;

/// Above the largest command line and environment that Linux accepts, in their encoded form.
const LARGEST: usize = 32 << 20;

/// Sends `Out` and receives `In`, each as a length and JSON. The socket must be blocking.
pub struct Channel<Out, In> {
    socket: OwnedFd,
    limit: usize,
    messages: PhantomData<fn(Out) -> In>,
}

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    pub fn new(socket: impl Into<OwnedFd>) -> Self {
        Self { socket: socket.into(), limit: LARGEST, messages: PhantomData }
    }

    /// Refuses incoming messages of more than `limit` bytes.
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// A second handle, so that one thread can send while another receives.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(self.socket.try_clone()?).with_limit(self.limit))
    }

    pub fn send(&self, message: &Out) -> io::Result<()> {
        self.send_with(message, &[])
    }

    pub fn send_with(&self, message: &Out, mut fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut frame = vec![0; 4];
        serde_json::to_writer(&mut frame, message)?;
        let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
        frame[..4].copy_from_slice(&length.to_le_bytes());
        let mut rest = &frame[..];
        while !rest.is_empty() {
            match sys::send_with_fds(self.socket.as_fd(), rest, fds) {
                Ok(sent) => (rest, fds) = (&rest[sent..], &[]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The next message, or `None` once the peer has gone.
    pub fn receive(&self) -> io::Result<Option<In>> {
        Ok(self.receive_with()?.map(|(message, _)| message))
    }

    pub fn receive_with(&self) -> io::Result<Option<(In, Vec<OwnedFd>)>> {
        let (mut header, mut fds) = ([0; 4], Vec::new());
        if !self.fill(&mut header, &mut fds)? {
            return Ok(None);
        }
        let length = u32::from_le_bytes(header) as usize;
        if length > self.limit {
            return Err(io::Error::new(ErrorKind::InvalidData, format!("a message of {length} bytes is too long")));
        }
        let mut body = vec![0; length];
        if !self.fill(&mut body, &mut fds)? {
            return Ok(None);
        }
        Ok(Some((serde_json::from_slice(&body)?, fds)))
    }

    fn fill(&self, mut buffer: &mut [u8], fds: &mut Vec<OwnedFd>) -> io::Result<bool> {
        while !buffer.is_empty() {
            match sys::receive_with_fds(self.socket.as_fd(), buffer, fds) {
                Ok(0) => return Ok(false),
                Ok(count) => buffer = &mut buffer[count..],
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
