//! What the search for secrets needs of one folder, remembered for as long as the folder is unchanged.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bstr::ByteSlice;
use nix::fcntl::AtFlags;
use nix::sys::stat::fstatat;
use nix::sys::statfs::fstatfs;
use prost::Message;

use super::patterns::Patterns;
use crate::state;
use crate::tree::{Kind, RelPath, Stamp, Tree};

/// Raise it when a listing comes to mean something else.
const VERSION: u32 = 2;

/// A second change within one tick of the file system's clock leaves the folder's time as it was.
const LONGEST_TICK: Duration = Duration::from_secs(2);

/// Those that are sure to move a folder's time when it gains a name: ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS, ZFS
/// and bcachefs.
const PUNCTUAL: [u32; 8] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1, 0xca45_1a4e];

/// These mark the top of a Python or conda environment, or of a Hex package.
const MARKS: [&[u8]; 3] = [b"pyvenv.cfg", b"conda-meta", b"hex_metadata.config"];

/// Of a Python package's list of its files.
const LARGEST_RECORD: u64 = 16 << 20;

/// Fewer names are listed again sooner than they are stored.
const WORTH_STORING: u64 = 2000;

#[derive(Clone, PartialEq, Message)]
pub struct Listing {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub folders: Vec<Vec<u8>>,
    /// The other entries that some pattern names.
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub matches: Vec<Vec<u8>>,
    /// Whether all its folders are a package manager's.
    #[prost(bool, tag = "3")]
    is_environment: bool,
    #[prost(uint64, tag = "4")]
    pub names: u64,
    #[prost(uint64, tag = "5")]
    ino: u64,
    #[prost(int64, tag = "6")]
    ctime: i64,
    /// Whether any change since the listing would show in `ino` or `ctime`.
    #[prost(bool, tag = "7")]
    is_settled: bool,
    /// Whether a tool has tagged it as its own, as cargo does its registry and `target`.
    #[prost(bool, tag = "8")]
    pub is_cache: bool,
    /// Whether it could be a git folder.
    #[prost(bool, tag = "9")]
    pub has_head: bool,
    /// The names that Python packages have installed here, sorted. `pip --target` puts them beside the user's own.
    #[prost(bytes = "vec", repeated, tag = "10")]
    packages: Vec<Vec<u8>>,
}

impl Listing {
    /// Stops once it has seen more than `most` names. It is empty for a folder that has gone, or that
    /// the guest could not list either.
    pub fn read(tree: &Tree, path: &RelPath, patterns: &Patterns, most: u64) -> io::Result<Self> {
        match Tree::found(Self::read_at(SystemTime::now(), tree, path, patterns, most)) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(Self::default()),
            listed => listed.map(Option::unwrap_or_default),
        }
    }

    fn read_at(now: SystemTime, tree: &Tree, path: &RelPath, patterns: &Patterns, most: u64) -> io::Result<Self> {
        let folder = tree.subtree(path)?;
        let Stamp { ino, ctime, .. } = nix::sys::stat::fstat(&folder)?.into();
        let is_old = UNIX_EPOCH + Duration::from_nanos(ctime.unsigned_abs()) + LONGEST_TICK < now;
        let is_settled = is_old && PUNCTUAL.contains(&(fstatfs(&folder)?.filesystem_type().0 as u32));
        let mut listing = Self { ino, ctime, is_settled, ..Self::default() };
        folder.scan(&RelPath::root(), |name, kind| {
            listing.is_environment |= MARKS.contains(&name);
            listing.is_cache |= name == b"CACHEDIR.TAG";
            listing.has_head |= name == b"HEAD";
            let is_named = |file: RelPath| patterns.suspects(&file, false) || patterns.hides(&file, false);
            if kind == Kind::Dir {
                listing.folders.push(name.into());
            } else if is_named(path.join(name)) {
                listing.matches.push(name.into());
            }
            listing.names += 1;
            listing.names <= most
        })?;
        listing.is_settled &= listing.names <= most;
        let mut packages = BTreeSet::new();
        for name in listing.folders.iter().filter(|name| name.ends_with(b".dist-info")) {
            let record = folder.read(&RelPath::root().join(name).join("RECORD"), LARGEST_RECORD).unwrap_or_default();
            packages.extend(record.lines().filter_map(|line| Some(line.split_once_str("/")?.0.to_vec())));
        }
        Ok(Self { packages: packages.into_iter().collect(), ..listing })
    }

    /// Whether a package manager has installed its folder `name`.
    pub fn has_installed(&self, name: &Vec<u8>) -> bool {
        self.is_environment || self.packages.binary_search(name).is_ok()
    }

    /// Whether the folder's stamp alone shows that this still holds.
    pub fn is_vouched_for(&self, tree: &Tree, path: &RelPath) -> bool {
        // One call where `Tree::stamp` makes three. Through a link it finds this very folder, or differs.
        let stamp = || fstatat(tree, path.as_path(), AtFlags::AT_SYMLINK_NOFOLLOW).map(Stamp::from);
        self.is_settled && stamp().is_ok_and(|stamp| (stamp.ino, stamp.ctime) == (self.ino, self.ctime))
    }

    /// The same, listing the folder again where the stamp cannot tell.
    pub fn is_current(&mut self, tree: &Tree, path: &RelPath, patterns: &Patterns) -> bool {
        if self.is_settled {
            return self.is_vouched_for(tree, path);
        }
        let Ok(fresh) = Self::read(tree, path, patterns, self.names) else { return false };
        let is_same = Self { is_settled: fresh.is_settled, ..self.clone() } == fresh;
        self.is_settled = is_same && fresh.is_settled;
        is_same
    }

    pub fn is_settled(&self) -> bool {
        self.is_settled
    }
}

/// The listings of one checkout, from run to run. No guest is shown the tool's cache.
pub struct Shelf {
    file: PathBuf,
    key: String,
}

#[derive(Message)]
struct Stored {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "vec", repeated, tag = "2")]
    paths: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "3")]
    listings: Vec<Listing>,
}

impl Shelf {
    pub fn new(file: PathBuf, patterns: &Patterns) -> Self {
        Self { file, key: format!("{VERSION} {}", patterns.digest) }
    }

    /// Empty if the file is damaged, or was written for other patterns or by another version.
    pub fn load(&self) -> HashMap<RelPath, Listing> {
        let stored = std::fs::read(&self.file).ok().and_then(|bytes| Stored::decode(&*bytes).ok());
        let Stored { paths, listings, .. } = stored
            .filter(|stored| stored.key == self.key && stored.paths.len() == stored.listings.len())
            .unwrap_or_default();
        let is_name = |name: &Vec<u8>| RelPath::new(name).is_ok_and(|path| path.names().count() == 1);
        let sound = paths
            .iter()
            .zip(listings)
            .filter(|(_, listing)| listing.folders.iter().chain(&listing.matches).all(is_name));
        sound.filter_map(|(path, listing)| Some((RelPath::new(path).ok()?, listing))).collect()
    }

    /// A file that cannot be written costs time and nothing else.
    pub fn store<'a>(&self, folders: impl Iterator<Item = &'a (RelPath, Listing)>) {
        let settled = folders.filter(|(_, listing)| listing.is_settled);
        let (paths, listings): (_, Vec<_>) =
            settled.map(|(path, listing)| (path.as_bytes().to_vec(), listing.clone())).unzip();
        if listings.iter().map(|listing| listing.names).sum::<u64>() >= WORTH_STORING {
            state::write_atomically(&self.file, &Stored { key: self.key.clone(), paths, listings }.encode_to_vec())
                .ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patterns(secret: &str) -> Patterns {
        Patterns::of(&[], &[secret.into()]).unwrap()
    }

    #[test]
    fn a_stamp_vouches_only_for_a_folder_that_was_old_when_listed_and_has_not_changed() {
        let folder = tempfile::tempdir().unwrap();
        let (tree, root, patterns) = (Tree::open(folder.path()).unwrap(), RelPath::root(), patterns(".env"));
        let changed = UNIX_EPOCH + Duration::from_nanos(Stamp::of(folder.path()).unwrap().ctime as u64);
        let [mut young, old] =
            [1, 3].map(|age| Listing::read_at(changed + Duration::from_secs(age), &tree, &root, &patterns, 9).unwrap());
        assert!(old.is_vouched_for(&tree, &root) && !young.is_vouched_for(&tree, &root));
        assert!(young.clone().is_current(&tree, &root, &patterns));

        std::fs::write(folder.path().join(".env"), "").unwrap();
        // As if both changes had come in one tick.
        young.ctime = Stamp::of(folder.path()).unwrap().ctime;
        assert!(!young.is_current(&tree, &root, &patterns));
        assert!(!Listing { ctime: young.ctime - 1, ..old }.is_vouched_for(&tree, &root));
    }

    #[test]
    fn stored_listings_serve_only_the_same_patterns_and_only_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (file, path) = (folder.path().join("shelf"), RelPath::root().join("build"));
        let listing =
            Listing { names: WORTH_STORING, is_settled: true, matches: vec![".env".into()], ..Listing::default() };
        let shelf = |secret| Shelf::new(file.clone(), &patterns(secret));
        shelf(".env").store([(path.clone(), listing.clone()), (path.join("young"), Listing::default())].iter());
        assert_eq!(shelf(".env").load(), [(path, listing)].into());
        assert!(shelf("*.pem").load().is_empty());
        let whole = std::fs::read(&file).unwrap();
        for length in 0..whole.len() {
            std::fs::write(&file, &whole[..length]).unwrap();
            assert!(shelf(".env").load().is_empty());
        }
    }
}
