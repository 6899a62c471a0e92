//! `core.excludesFile` for the guest. A checkout's config can name any file of the host's there.

use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;

use super::config::ExcludesSetting;
use crate::checkout::{compile_rules, read_rules};
use crate::rootfs::{Census, Survey};
use crate::tree::{Kind, RelPath, Stamp};

pub enum Excludes {
    /// The guest's git reads it there, if the guest may see it.
    InCheckout(PathBuf),
    /// The text of a file that the user chose.
    Users(Vec<u8>),
    Withheld(Withheld),
}

/// The rules in a file that the checkout chose. The guest is told only which of its own paths they exclude.
pub struct Withheld {
    worktree: RelPath,
    rules: Gitignore,
}

impl Excludes {
    /// `None` if there is no such file, or the guest may learn nothing of it.
    pub fn read(setting: &ExcludesSetting, root: &Path, worktree: &RelPath) -> Option<Self> {
        let real = setting.file.canonicalize().ok()?;
        let text = read_rules(&real)?;
        if real.strip_prefix(root).is_ok_and(|inner| inner.iter().all(|name| name != ".git")) {
            return Some(Self::InCheckout(real));
        }
        // A path in the checkout can be a link, whoever named it.
        if setting.is_users && !setting.file.starts_with(root) {
            return Some(Self::Users(text));
        }
        // A file's name could still confirm a guess at a line, and keys and logins are for their owner alone.
        Stamp::of(&real).filter(|stamp| stamp.mode & 0o044 != 0)?;
        Some(Self::Withheld(Withheld { worktree: worktree.clone(), rules: compile_rules(&text)? }))
    }
}

impl Withheld {
    /// A rule for each excluded path, which matches that alone.
    pub fn verdicts(&self, census: &mut Census, survey: &Survey) -> Vec<u8> {
        let mut text = Vec::new();
        for (path, stamp) in self.worktree.entries_in(census.entries()).chain(self.worktree.entries_in(&survey.ignored))
        {
            let inner = path.beneath(&self.worktree).unwrap_or_default();
            if inner.is_root() || !self.rules.matched(inner.as_path(), stamp.kind == Kind::Dir).is_ignore() {
                continue;
            }
            text.push(b'/');
            for &byte in inner.as_bytes() {
                match byte {
                    b'\n' | b'\r' => text.push(b'?'),
                    b'\\' | b'*' | b'?' | b'[' | b' ' => text.extend([b'\\', byte]),
                    _ => text.push(byte),
                }
            }
            text.push(b'\n');
        }
        text
    }
}
