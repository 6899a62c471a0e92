//! Where the guest finds the host's git objects.
//!
//! gVisor caches what it has seen of a folder, and would miss the objects that the host adds. Under a
//! name that it has never looked up it starts afresh. So git reaches the objects through a link, and
//! each time the host's repository changes, their folder gets a new name and the link follows.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::rootfs::TOOLS;

pub struct Objects {
    on_stage: PathBuf,
    edition: u64,
}

impl Objects {
    /// In the guest's memory, where init can replace it. It has a folder for each repository.
    pub const LINK: &str = "/run/.git-objects";

    /// In the guest.
    pub fn folder() -> PathBuf {
        Path::new(TOOLS).join("objects")
    }

    pub fn edition(number: u64) -> PathBuf {
        Self::folder().join(number.to_string())
    }

    /// The same folder, where the host can write to it.
    pub fn on_stage(stage: &Path) -> PathBuf {
        stage.join("objects")
    }

    /// Keeps the guest from listing the folder, after which gVisor would know of no new name.
    pub fn close(stage: &Path) -> io::Result<()> {
        fs::set_permissions(Self::on_stage(stage), Permissions::from_mode(0o311))
    }

    pub fn new(stage: &Path) -> Self {
        Self { on_stage: Self::on_stage(stage), edition: 0 }
    }

    /// Returns the link's new target.
    pub fn renew(&mut self) -> io::Result<PathBuf> {
        let name = |number: u64| self.on_stage.join(number.to_string());
        fs::rename(name(self.edition), name(self.edition + 1))?;
        self.edition += 1;
        Ok(Self::edition(self.edition))
    }
}
