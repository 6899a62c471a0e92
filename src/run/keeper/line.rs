//! The keeper's line to the part of init that repeats edits.

use std::io::{self, BufWriter, Read};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::error::hinted;
use crate::rootfs::git::Objects;
use crate::tree::{RelPath, Tree};
use crate::wire::edit::Edit;

const PATIENCE: Duration = Duration::from_secs(30);
const COVER_ATTEMPTS: usize = 20;

/// The way to the guest's checkout: through init, and through the overlay itself.
pub struct Line {
    init: UnixStream,
    pub merged: Tree,
    pub objects: Objects,
    /// Whether init has left an edit unanswered.
    pub is_cut: bool,
    /// Folders whose ghost the guest still has. An edit there would go into the ghost.
    pub stuck: Vec<RelPath>,
}

impl Line {
    pub fn new(init: UnixStream, merged: Tree, objects: Objects) -> io::Result<Self> {
        init.set_read_timeout(Some(PATIENCE))?;
        init.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { init, merged, objects, is_cut: false, stuck: Vec::new() })
    }

    /// Whether init could repeat the edit. The content goes as a copy: through a descriptor of the real file,
    /// gVisor could change its mode.
    pub fn ask(&mut self, edit: &Edit, content: Option<&mut dyn Read>) -> Result<bool> {
        self.check()?;
        let sent = edit.write(content.unwrap_or(&mut io::empty()), &mut BufWriter::new(&self.init));
        let mut answer = [0];
        let is_whole = sent.and_then(|is_whole| self.init.read_exact(&mut answer).map(|()| is_whole));
        self.is_cut = is_whole.is_err();
        self.check().map(|()| is_whole.unwrap_or(false) && answer == [1])
    }

    /// Removes what the overlay shows at `path`, though the host may still be filling it.
    pub fn cover(&self, path: &RelPath) -> io::Result<()> {
        (1..COVER_ATTEMPTS).fold(self.empty_out(path), |tried, _| tried.or_else(|_| self.empty_out(path)))
    }

    /// [`Tree::remove_all`] renames folders, which an overlay refuses for those of the host.
    fn empty_out(&self, path: &RelPath) -> io::Result<()> {
        for entry in Tree::found(self.merged.list(path))?.unwrap_or_default() {
            self.empty_out(&path.join(entry.name))?;
        }
        self.merged.remove_all(path)
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_cut, hinted("the sandbox did not take an edit of yours", "stop it; its changes are kept"));
        Ok(())
    }
}
