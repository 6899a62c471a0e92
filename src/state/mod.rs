//! Where the tool keeps things, and the ways of storing them that every format shares.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::error::hinted;
use crate::tree::{RelPath, Tree};

/// The user's home and the tool's XDG folders, each already ending in `sandbox`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dirs {
    pub home: PathBuf,
    /// What the user wrote.
    pub config: PathBuf,
    /// Drafts, logs, trust records and the sockets of live sandboxes.
    pub state: PathBuf,
    /// The managed runsc, and images.
    pub data: PathBuf,
    /// What can be learned again.
    pub cache: PathBuf,
    /// The CI job whose drafts these are. A runner gives the same folders to job after job.
    pub job: Option<String>,
}

impl Dirs {
    pub fn locate() -> Result<Self> {
        let home = dirs::home_dir().filter(|home| home.is_absolute());
        let home = home.context(hinted("cannot find the home folder", "set HOME to an absolute path"))?;
        let ours = |base: Option<PathBuf>| base.map(|base| base.join("sandbox")).context("no XDG folder");
        // People overwrite GitHub's variable to keep a process alive beyond the job.
        let on_github = std::env::var("RUNNER_TRACKING_ID").ok().filter(|id| id.starts_with("github_"));
        Ok(Self {
            job: on_github.or_else(|| std::env::var("CI_JOB_ID").ok()),
            config: ours(dirs::config_dir())?,
            state: ours(dirs::state_dir())?,
            data: ours(dirs::data_dir())?,
            cache: ours(dirs::cache_dir())?,
            home,
        })
    }
}

/// Makes a folder, and those above it, for the user alone.
pub fn create_private_dir(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot create {}", path.display()))
}

/// Replaces a file so that a reader, or a kill, meets the old content or the new. Makes its folder.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().context("a file needs a folder")?;
    create_private_dir(folder)?;
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a folder of ours that the guest has written in. Nothing there is no error.
pub fn remove_tree(path: &Path) -> Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).context("a folder needs a name")?;
    let name = RelPath::new(name.as_encoded_bytes())?;
    let remove = || Tree::found(Tree::open(parent).and_then(|parent| parent.remove_all(&name)));
    // A keeper that is still removing a part of it may have moved a folder to where this has looked already.
    let is_raced =
        |removed: &io::Result<_>| removed.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty);
    let removed = std::iter::repeat_with(remove).take(4).find(|removed| !is_raced(removed)).unwrap_or_else(remove);
    removed.map(drop).with_context(|| format!("cannot remove {}", path.display()))
}

/// The value stored at `path` under `key`, or else a new one, which is then stored.
///
/// A cache only: a file that cannot be read or written costs time and nothing else.
pub fn cached<T>(path: &Path, key: &impl Serialize, compute: impl FnOnce() -> Result<T>) -> Result<T>
where
    T: Serialize + serde::de::DeserializeOwned,
{
    let key = digest(&serde_json::to_vec(key)?);
    let stored = fs::read(path).ok().and_then(|bytes| serde_json::from_slice::<(String, T)>(&bytes).ok());
    if let Some((_, value)) = stored.filter(|(stored_key, _)| *stored_key == key) {
        return Ok(value);
    }
    let value = compute()?;
    write_atomically(path, &serde_json::to_vec(&(key, &value))?).ok();
    Ok(value)
}

/// SHA-256, in hex.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// `bytes` random bytes, in hex.
pub fn random_hex(bytes: usize) -> Result<String> {
    use ring::rand::{SecureRandom, SystemRandom};
    let mut buffer = vec![0; bytes];
    SystemRandom::new().fill(&mut buffer).ok().context("the kernel gave no random bytes")?;
    Ok(hex::encode(buffer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_is_removed_whole_while_a_part_of_it_is_being_removed() {
        let folder = tempfile::tempdir().unwrap();
        let (top, part) = (folder.path().join("top"), folder.path().join("top/layers/part"));
        for _ in 0..20 {
            (0..50).for_each(|n| fs::create_dir_all(part.join(format!("{n}/a/b"))).unwrap());
            std::thread::scope(|scope| {
                let other = scope.spawn(|| remove_tree(&part).ok());
                while !other.is_finished() && fs::read_dir(&part).is_ok_and(|names| names.count() == 50) {}
                remove_tree(&top).unwrap();
                assert!(!top.exists());
            });
        }
    }
}
