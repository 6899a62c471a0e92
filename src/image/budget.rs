//! How much one image may unpack to. A small download can describe an endless tree.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Shared by all of an image's layers.
pub(super) struct Budget {
    pub bytes: Allowance,
    pub entries: Allowance,
    /// For the paths kept in memory until the layers beneath are ready.
    pub names: Allowance,
    pub cancelled: AtomicBool,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            bytes: Allowance::new(64 << 30, "the image unpacks to more than 64 GiB"),
            entries: Allowance::new(2_000_000, "the image has more than 2,000,000 entries"),
            names: Allowance::new(64 << 20, "the image's folders, whiteouts and links have more than 64 MiB of names"),
            cancelled: AtomicBool::new(false),
        }
    }
}

impl Budget {
    /// Charges for all that is read. `window` is how much may be read before the caller sets it anew.
    pub fn meter<'a, R>(&'a self, reader: R, window: &'a Cell<u64>) -> Metered<'a, R> {
        Metered { reader, budget: self, window }
    }
}

pub(super) struct Allowance {
    left: AtomicU64,
    refusal: &'static str,
}

impl Allowance {
    pub fn new(limit: u64, refusal: &'static str) -> Self {
        Self { left: limit.into(), refusal }
    }

    pub fn check(&self, amount: u64) -> io::Result<()> {
        if amount <= self.left.load(Relaxed) { Ok(()) } else { Err(io::Error::other(self.refusal)) }
    }

    pub fn spend(&self, amount: u64) -> io::Result<()> {
        let spent = self.left.try_update(Relaxed, Relaxed, |left| left.checked_sub(amount));
        spent.map(drop).map_err(|_| io::Error::other(self.refusal))
    }
}

pub(super) struct Metered<'a, R> {
    reader: R,
    budget: &'a Budget,
    window: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.budget.cancelled.load(Relaxed) {
            return Err(io::Error::other("cancelled"));
        }
        let count = self.reader.read(buffer)?;
        self.budget.bytes.spend(count as u64)?;
        // The tar reader holds a long name or an extended header in memory, whatever size it claims.
        let left = self.window.get().checked_sub(count as u64);
        self.window.set(left.ok_or_else(|| io::Error::other("a tar header or trailer is unreasonably large"))?);
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}
