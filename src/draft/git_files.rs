//! Reading, as plain text, what guests have written to a git folder.

use std::collections::BTreeSet;

use anyhow::Result;
use bstr::ByteSlice;

use super::stack::walk;
use super::store::Store;
use crate::checkout::{AUTOSTASHES, STASH_LOG};
use crate::tree::{Kind, RelPath};

const LARGEST: u64 = 64 << 20;

/// One layer's part of a git folder.
pub struct GitFiles<'a> {
    pub layer: &'a Store,
    pub folder: &'a RelPath,
}

impl GitFiles<'_> {
    /// The files that can name a commit, deleted ones included, by their path in the folder.
    pub fn with_tips(&self) -> Result<BTreeSet<String>> {
        let fixed = ["HEAD", "packed-refs", STASH_LOG].iter().chain(AUTOSTASHES).map(|file| self.folder.join(file));
        let worktrees = self.layer.list(&self.folder.join("worktrees"))?;
        let mut found = Vec::new();
        for path in fixed.chain(worktrees.iter().map(|(worktree, _)| worktree.join("HEAD"))) {
            found.extend(self.layer.stamp(&path)?.map(|_| path));
        }
        walk(self.layer, &self.folder.join("refs"), &mut |path, kind| {
            found.extend((kind != Kind::Dir).then(|| path.clone()));
            Ok(true)
        })?;
        let inner = |path: &RelPath| Some(path.beneath(self.folder)?.as_bytes().to_str().ok()?.into());
        Ok(found.iter().filter_map(inner).collect())
    }

    /// Empty if there is no such file, or it is larger than any that git writes.
    pub fn read(&self, file: &str) -> Result<String> {
        let path = self.folder.join(RelPath::new(file)?);
        let stamp = self.layer.stamp(&path)?.filter(|stamp| stamp.kind == Kind::File);
        let content = stamp.map_or(Ok(None), |stamp| self.layer.read(&path, &stamp, LARGEST))?;
        Ok(content.unwrap_or_default().to_str_lossy().into())
    }
}
