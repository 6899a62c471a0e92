//! What the policy says of a path, going by its names alone.

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::policy::Policy;
use crate::tree::RelPath;

/// What editors, `patch` and people put before and after a name for a copy.
const COPIES: &[(&str, &str)] = &[
    ("#", "#"),
    (".", ".swp"),
    (".", ".swo"),
    ("", ".swp"),
    ("", ".bak"),
    ("", ".backup"),
    ("", ".old"),
    ("", ".orig"),
    ("", ".save"),
    ("", "~"),
];

pub struct Patterns {
    hide: Gitignore,
    /// The lines of `hide`, to know where they could match.
    hide_lines: Vec<String>,
    secrets: Gitignore,
    /// Differs whenever an answer could.
    pub digest: String,
}

impl Patterns {
    pub fn new(policy: &Policy) -> Result<Self> {
        Self::of(&policy.hide, &policy.hide_untracked)
    }

    pub fn of(hide: &[String], secrets: &[String]) -> Result<Self> {
        Ok(Self {
            hide: compile(hide, false)?,
            hide_lines: hide.into(),
            secrets: compile(secrets, true)?,
            digest: crate::state::digest(&serde_json::to_vec(&(hide, secrets))?),
        })
    }

    /// Whether `hide` names it.
    pub fn hides(&self, path: &RelPath, is_dir: bool) -> bool {
        self.hide.matched(path.as_path(), is_dir).is_ignore()
    }

    /// Whether it is hidden unless git tracks it, as is a copy of anything that is hidden.
    pub fn suspects(&self, path: &RelPath, is_dir: bool) -> bool {
        let verdict = self.secrets.matched(path.as_path(), is_dir);
        let is_secret = |original: RelPath| {
            self.hides(&original, is_dir) || self.secrets.matched(original.as_path(), is_dir).is_ignore()
        };
        verdict.is_ignore() || verdict.is_none() && originals(path).any(is_secret)
    }

    /// False only where a plain name at the start of each line of `hide` rules `folder` out.
    pub fn may_hide_beneath(&self, folder: &RelPath) -> bool {
        self.hide_lines.iter().any(|line| {
            let is_anchored = line.trim_end_matches('/').contains('/');
            let names = line.trim_start_matches('/').split('/');
            let plain = names.take_while(|name| !name.contains(['*', '?', '[', '{', '\\']));
            !is_anchored || plain.zip(folder.names()).all(|(wanted, name)| wanted.as_bytes() == name)
        })
    }
}

/// The paths that `path` could be a copy of.
fn originals(path: &RelPath) -> impl Iterator<Item = RelPath> {
    let name = path.name();
    let bare = COPIES
        .iter()
        .filter_map(|(before, after)| name.strip_suffix(after.as_bytes())?.strip_prefix(before.as_bytes()));
    bare.filter_map(|name| Some(path.parent()?.join(RelPath::new(name).ok().filter(|name| !name.is_root())?)))
}

fn compile(patterns: &[String], any_case: bool) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    builder.case_insensitive(any_case)?;
    for pattern in patterns {
        builder.add_line(None, pattern).with_context(|| format!("cannot read the pattern `{pattern}`"))?;
    }
    Ok(builder.build()?)
}
