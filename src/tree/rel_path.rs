//! A path that cannot leave the tree it is opened in.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fmt;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use crate::text::GuestText;

/// Names joined by `/`, none of them empty, `.` or `..`. The empty path is the tree's root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "BString")]
pub struct RelPath(BString);

impl RelPath {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self> {
        let bytes = bytes.as_ref();
        let sound = bytes.is_empty() || bytes.split_str("/").all(is_name);
        ensure!(sound, "`{}` is not a plain relative path", GuestText::new(bytes));
        Ok(Self(bytes.into()))
    }

    /// Appends a literal, a name from a folder listing, or another `RelPath`'s bytes.
    ///
    /// # Panics
    /// If `names` could leave the tree. Outside input goes through [`RelPath::new`] first.
    pub fn join(&self, names: impl AsRef<[u8]>) -> Self {
        let names = names.as_ref();
        if names.is_empty() {
            return self.clone();
        }
        assert!(names.split_str("/").all(is_name), "not a plain relative path");
        let separator: &[u8] = if self.is_root() { b"" } else { b"/" };
        Self([self.as_bytes(), separator, names].concat().into())
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| Self(self.0[..self.0.rfind_byte(b'/').unwrap_or(0)].into()))
    }

    /// The last name; empty for the root.
    pub fn name(&self) -> &[u8] {
        &self.0[self.0.rfind_byte(b'/').map_or(0, |slash| slash + 1)..]
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
    }

    /// Every path from the first name down to this one.
    pub fn lineage(&self) -> impl DoubleEndedIterator<Item = Self> + '_ {
        let ends = (1..=self.0.len()).filter(|&end| self.0.get(end).is_none_or(|&byte| byte == b'/'));
        ends.map(|end| Self(self.0[..end].into()))
    }

    /// `paths` and every folder above them but the root. A folder that many share is visited once.
    pub fn with_folders(paths: impl IntoIterator<Item = impl std::borrow::Borrow<Self>>) -> BTreeSet<Self> {
        let mut all = BTreeSet::new();
        for path in paths {
            path.borrow().lineage().rev().all(|step| all.insert(step));
        }
        all
    }

    /// Whether this is `folder` or lies beneath it.
    pub fn is_within(&self, folder: &Self) -> bool {
        let rest = self.as_bytes().strip_prefix(folder.as_bytes());
        folder.is_root() || rest.is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
    }

    /// The path from `folder` on, if this lies within it.
    pub fn beneath(&self, folder: &Self) -> Option<Self> {
        let rest = self.as_bytes().strip_prefix(folder.as_bytes()).filter(|_| self.is_within(folder))?;
        Some(Self(rest.strip_prefix(b"/").unwrap_or(rest).into()))
    }

    /// Whether it is the `.git` at the top, or lies in that.
    pub fn is_in_git(&self) -> bool {
        self.names().next() == Some(b".git")
    }

    /// The entries of `map` at and beneath this path.
    pub fn entries_in<'a, V>(&self, map: &'a BTreeMap<Self, V>) -> impl Iterator<Item = (&'a Self, &'a V)> {
        let later = map.range(self..).take_while(|(path, _)| path.as_bytes().starts_with(self.as_bytes()));
        later.filter(|(path, _)| path.is_within(self))
    }

    /// Takes those entries out of `map`.
    pub fn take_from<V>(&self, map: &mut BTreeMap<Self, V>) -> Vec<(Self, V)> {
        // `0` is the byte after `/`.
        let end = if self.is_root() { Unbounded } else { Excluded(Self([self.as_bytes(), b"0"].concat().into())) };
        map.extract_if((Included(self.clone()), end), |path, _| path.is_within(self)).collect()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The path for a system call; the root is `.`.
    pub fn as_path(&self) -> &Path {
        Path::new(if self.is_root() { OsStr::new(".") } else { OsStr::from_bytes(&self.0) })
    }
}

fn is_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&0)
}

impl TryFrom<BString> for RelPath {
    type Error = anyhow::Error;

    fn try_from(bytes: BString) -> Result<Self> {
        Self::new(bytes)
    }
}

impl AsRef<[u8]> for RelPath {
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        GuestText::new(self.as_path().as_os_str().as_bytes()).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::RelPath;

    #[test]
    fn a_path_that_could_leave_its_tree_is_refused() {
        for bad in ["/a", "a/", "a//b", "..", "a/../b", "./a", "a\0"] {
            assert!(RelPath::new(bad).is_err(), "{bad}");
        }
        assert!(RelPath::new("a/..b/c").is_ok());
    }

    #[test]
    fn containment_goes_by_whole_names() {
        let path = RelPath::root().join("ab/c");
        assert!(path.is_within(&RelPath::root().join("ab")));
        assert!(!path.is_within(&RelPath::root().join("a")));
        assert_eq!(path.lineage().map(|step| step.to_string()).collect::<Vec<_>>(), ["ab", "ab/c"]);
    }
}
