//! The draft: what guests have written and the user has not yet let out. `docs/review.md` has the rules.
//!
//! ```text
//! drafts/<checkout id>/
//!   meta.json               the format's version, the checkout, the current generation
//!   generations/<name>/     tree/ and home/, the overlays' lower layers, and ledger.json
//!   layers/<name>/          one run's private upper layers
//!   bases/<digest>          copies of the host files that the draft replaces
//!   conflicts/<name>/       versions that were set aside
//!   applying/, applied/     the journal of an `apply` under way, and of the last one
//! ```
//!
//! Each step leaves a state from which the next holder of the lock can go on, so a kill loses nothing.

mod belonging;
mod changes;
mod checkpoint;
mod conflicts;
mod discard;
mod freshness;
mod gc;
mod git_files;
mod git_overlap;
mod intake;
mod journal;
mod layer;
mod ledger;
mod news;
mod originals;
mod others;
mod owner;
mod reconcile;
mod reinstate;
mod release;
mod renewal;
mod reshape;
mod returning;
mod run_log;
mod session;
mod settle;
mod stack;
mod staging;
mod store;
mod survey;
mod undo;
mod units;
mod user_edits;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use changes::{ChangeKind, ChangedPath, Changes};
pub use conflicts::{Cause, Conflict};
pub use discard::Discarded;
pub use gc::{Collected, DraftSpace, gc};
pub use git_files::GitFiles;
pub use layer::{Begin, Layer, Snapshot};
pub use ledger::LARGEST_BASE;
pub use news::{HostChange, Verdict};
pub use others::Missed;
pub use reconcile::Reconciled;
pub use reinstate::Reinstatement;
pub use returning::Ended;
pub use session::Session;
pub use store::{PERMISSIONS, Store};
pub use survey::{Change, IgnoredTree, Survey};
pub use undo::Undone;
pub use units::{database_of, is_git_name};

use crate::checkout::Checkout;
use crate::error::hinted;
use crate::state::{self, Dirs};
use crate::tree::Tree;

const VERSION: u32 = 1;

/// One checkout's draft. Holding one locks nothing.
#[derive(Clone, Debug)]
pub struct Draft {
    dir: PathBuf,
    dirs: Dirs,
    checkout: Checkout,
}

/// Its version stands for every file in the draft's folder.
#[derive(Serialize, Deserialize)]
struct Meta {
    version: u32,
    #[serde(default)]
    checkout: PathBuf,
    #[serde(default)]
    generation: String,
    #[serde(flatten)]
    belonging: belonging::Belonging,
}

impl Draft {
    pub fn open(dirs: &Dirs, checkout: &Checkout) -> Result<Self> {
        let dir = dirs.state.join("drafts").join(checkout.id());
        let draft = Self { dir, dirs: dirs.clone(), checkout: checkout.clone() };
        if Meta::read(&draft.dir)?.is_none() {
            draft.follow_move()?;
            state::create_private_dir(&draft.dir)?;
            let _lock = draft.mutex()?;
            if Meta::read(&draft.dir)?.is_none() {
                draft.make_current(&draft.new_generation()?)?;
            }
        }
        Ok(draft)
    }

    pub fn checkout(&self) -> &Checkout {
        &self.checkout
    }

    pub fn dirs(&self) -> &Dirs {
        &self.dirs
    }

    /// Lets `edit` change `tree/`, under the lock and out of sight of every running sandbox.
    pub fn edit_git(&self, edit: impl FnOnce(&Tree) -> Result<()>) -> Result<()> {
        edit(self.lock()?.writable()?.tree())
    }

    /// `tree/`, to read only.
    pub fn peek(&self) -> Result<Tree> {
        let tree = self.generation(&self.current()?).join("tree");
        Tree::open(&tree).with_context(|| format!("cannot open {}", tree.display()))
    }

    /// Removes the draft with all it holds. No sandbox may be using it.
    pub fn destroy(self) -> Result<()> {
        let _lock = self.mutex()?;
        state::remove_tree(&self.dir)
    }

    /// Removes the generations and layers that nothing needs any more. The slow part holds no lock.
    pub fn sweep(&self) -> Result<()> {
        let mut dead = Vec::new();
        {
            let _lock = self.mutex()?;
            let mut needed = vec![self.current()?];
            for layer in self.layers()? {
                match run_log::Begun::read(&layer)? {
                    Some(begun) => needed.push(begun.generation),
                    None => dead.extend(claim(&layer).map(|_| layer)),
                }
            }
            let is_needed = |path: &PathBuf| needed.iter().any(|name| path.ends_with(name));
            dead.extend(children(&self.dir.join("generations"))?.into_iter().filter(|path| !is_needed(path)));
        }
        // Another process may be removing the same ones, and what is left is found again next time.
        dead.iter().for_each(|path| drop(state::remove_tree(path)));
        Ok(())
    }

    fn mutex(&self) -> Result<File> {
        let locked = File::open(&self.dir).and_then(|dir| dir.lock().map(|()| dir));
        locked.with_context(|| format!("cannot lock {}", self.dir.display()))
    }

    fn current(&self) -> Result<String> {
        Ok(Meta::read(&self.dir)?.with_context(|| format!("{} was removed", self.dir.display()))?.generation)
    }

    fn make_current(&self, generation: &str) -> Result<()> {
        let meta = Meta {
            version: VERSION,
            checkout: self.checkout.root.clone(),
            generation: generation.into(),
            belonging: self.belonging(),
        };
        write_json(&self.dir.join("meta.json"), &meta)
    }

    fn generation(&self, name: &str) -> PathBuf {
        self.dir.join("generations").join(name)
    }

    fn new_generation(&self) -> Result<String> {
        let name = state::random_hex(8)?;
        for part in ["tree", "home"] {
            state::create_private_dir(&self.generation(&name).join(part))?;
        }
        Ok(name)
    }

    fn layers(&self) -> Result<Vec<PathBuf>> {
        children(&self.dir.join("layers"))
    }
}

impl Meta {
    fn read(dir: &Path) -> Result<Option<Self>> {
        match read_json::<Self>(&dir.join("meta.json"))? {
            Some(Self { version, .. }) if version != VERSION => bail!(hinted(
                format!("the draft in {} has format {version}, and this program reads {VERSION}", dir.display()),
                "apply it with the version of sandbox that made it, or remove that folder",
            )),
            meta => Ok(meta),
        }
    }
}

/// The lock on a folder, unless a live process holds it.
fn claim(dir: &Path) -> Option<File> {
    File::open(dir).ok().filter(|dir| dir.try_lock().is_ok())
}

/// The entries of a folder of ours, which need not exist, by name.
fn children(dir: &Path) -> Result<Vec<PathBuf>> {
    let list = || fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect();
    let mut paths: Vec<_> =
        Tree::found(list()).with_context(|| format!("cannot list {}", dir.display()))?.unwrap_or_default();
    paths.sort();
    Ok(paths)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => {
            let bytes = read.with_context(|| format!("cannot read {}", path.display()))?;
            let damaged = || hinted(format!("{} is damaged", path.display()), "`sandbox discard` starts a new draft");
            serde_json::from_slice(&bytes).with_context(damaged)
        }
    }
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    state::write_atomically(path, &serde_json::to_vec(value)?)
}

/// Nanoseconds since 1970. No file written before this call has a later time.
pub fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| i64::try_from(elapsed.as_nanos()).unwrap_or(i64::MAX))
}

/// For `#[serde(with)]`: a map as a list of pairs, since JSON's keys cannot hold every path.
mod pairs {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::tree::RelPath;

    pub fn serialize<S: Serializer>(map: &BTreeMap<RelPath, impl Serialize>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(map)
    }

    pub fn deserialize<'a, D: Deserializer<'a>, V: Deserialize<'a>>(from: D) -> Result<BTreeMap<RelPath, V>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().collect())
    }
}
