//! The image store: `layers/` holds complete layers only, `records/` says which make up an image, and
//! `partial/` is work under way.
//!
//! Whoever adds to the store or takes a lease holds a shared lock on its folder. `gc` needs that lock alone.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use serde::{Deserialize, Serialize};

use super::Image;
use crate::error::hinted;
use crate::state::{self, Dirs};

const VERSION: u32 = 1;
/// A record's modification time says when it was last used, to within this.
const USE_RESOLUTION: Duration = Duration::from_hours(1);

pub(super) struct Store {
    pub root: PathBuf,
}

/// Layers are named relative to `layers/`, so the store can be moved.
#[derive(Serialize, Deserialize)]
struct Record<T> {
    version: u32,
    image: T,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reuse {
    Stored,
    Never,
}

impl Store {
    pub fn of(dirs: &Dirs) -> Self {
        Self { root: dirs.data.join("images") }
    }

    pub fn layer(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join("layers").join(name)
    }

    /// The image recorded under `key`, or the one that `make` puts in the store with the help of an empty folder.
    /// Of several callers with one key, one makes it and the rest wait.
    pub fn get_or_make(
        &self,
        key: &impl Serialize,
        reuse: Reuse,
        make: impl FnOnce(&Path) -> Result<Image>,
    ) -> Result<Image> {
        let name = state::digest(&serde_json::to_vec(key)?);
        let record = self.root.join("records").join(&name);
        let stored = || if reuse == Reuse::Stored { self.use_record(&record) } else { Ok(None) };
        if let Some(image) = stored()? {
            return Ok(image);
        }
        state::create_private_dir(&self.root.join("layers"))?;
        let _store = lock(&self.root, File::lock_shared)?;
        let turn = self.root.join("partial").join(&name);
        state::create_private_dir(&turn)?;
        let _turn = lock(&turn, File::lock)?;
        if let Some(image) = stored()? {
            return Ok(image);
        }
        let scratch = turn.join("scratch");
        state::remove_tree(&scratch)?;
        state::create_private_dir(&scratch)?;
        let made = make(&scratch);
        state::remove_tree(&scratch).ok();
        let image = made?;
        let layers = image.layers.iter().filter_map(|layer| layer.file_name()).map(PathBuf::from).collect();
        let content = Record { version: VERSION, image: Image { layers, ..image.clone() } };
        state::write_atomically(&record, &serde_json::to_vec(&content)?)?;
        Ok(image)
    }

    fn use_record(&self, record: &Path) -> Result<Option<Image>> {
        let image = self.read_record(record)?.filter(|image| image.layers.iter().all(|layer| layer.exists()));
        if image.is_some() && unused_for(record) > USE_RESOLUTION {
            File::open(record).and_then(|file| file.set_modified(SystemTime::now())).ok();
        }
        Ok(image)
    }

    /// `None` also for a record that a crash cut short: it can be made again.
    pub fn read_record(&self, record: &Path) -> Result<Option<Image>> {
        let bytes = match fs::read(record) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.with_context(|| format!("cannot read {}", record.display()))?,
        };
        let Ok(Record { version, image }) = serde_json::from_slice::<Record<serde_json::Value>>(&bytes) else {
            return Ok(None);
        };
        ensure!(
            version == VERSION,
            hinted(
                format!("the image store has format {version}, and this version of sandbox reads {VERSION}"),
                format!("update sandbox, or remove {}", self.root.display()),
            )
        );
        let place =
            |image: Image| Image { layers: image.layers.iter().map(|name| self.layer(name)).collect(), ..image };
        Ok(serde_json::from_value(image).ok().map(place))
    }
}

pub(super) fn unused_for(record: &Path) -> Duration {
    fs::metadata(record)
        .and_then(|record| record.modified())
        .ok()
        .and_then(|used| used.elapsed().ok())
        .unwrap_or_default()
}

fn lock(folder: &Path, how: fn(&File) -> io::Result<()>) -> Result<File> {
    let locked = File::open(folder).and_then(|file| how(&file).map(|()| file));
    locked.with_context(|| format!("cannot lock {}", folder.display()))
}

/// An empty folder with the mode of a `/`.
pub(super) fn new_layer(scratch: &Path, name: &str) -> Result<PathBuf> {
    let folder = scratch.join(name);
    state::create_private_dir(&folder)?;
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755))?;
    Ok(folder)
}

/// Gives a finished layer its name, unless another pull has just done the same.
pub(super) fn commit(folder: &Path, place: &Path) -> Result<()> {
    let failed = || format!("cannot store {}", place.display());
    // A layer is never checked again, so a power cut must not leave its name without its content.
    nix::unistd::syncfs(File::open(folder).with_context(failed)?).with_context(failed)?;
    match renameat2(AT_FDCWD, folder, AT_FDCWD, place, RenameFlags::RENAME_NOREPLACE) {
        Err(Errno::EEXIST) => Ok(()),
        renamed => renamed.with_context(failed),
    }
}

/// Shared locks on an image's layers.
pub struct Lease {
    _layers: Vec<File>,
}

impl Lease {
    pub(super) fn take(layers: &[PathBuf]) -> Result<Self> {
        let store = layers.first().and_then(|layer| layer.ancestors().nth(2)).context("an image needs a layer")?;
        let locks = lock(store, File::lock_shared)
            .and_then(|_store| layers.iter().map(|layer| lock(layer, File::lock_shared)).collect());
        Ok(Self { _layers: locks.context(hinted("the image has just been removed", "run the command again"))? })
    }
}
