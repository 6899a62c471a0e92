//! The guest's git config: the few settings of the user's that shape a repository, and no token.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;

use crate::checkout::{Git, output};

/// By section, the last names that are passed on.
const PASSED: &[(&str, &str)] = &[
    ("user", "name email"),
    ("core", "repositoryformatversion filemode symlinks ignorecase autocrlf eol safecrlf quotepath abbrev whitespace"),
    ("core", "sparsecheckout sparsecheckoutcone"),
    ("extensions", "objectformat"),
    ("index", "sparse"),
    ("init", "defaultbranch"),
    ("branch", "remote merge rebase"),
    ("remote", "url fetch promisor partialclonefilter"),
    ("submodule", "url active ignore"),
    ("pull", "rebase ff"),
    ("push", "default"),
    ("status", "showuntrackedfiles"),
    ("diff", "renames algorithm ignoresubmodules"),
    ("merge", "conflictstyle ff"),
    ("color", "ui"),
];

/// Without these, git rehashes every file, because the overlay gives each a new inode number, and
/// would copy the host's objects into the draft when it repacks.
const ALWAYS: &str = "[core]\n\tbare = false\n\tlogallrefupdates = true\n\tcheckstat = minimal\n\ttrustctime = false\n\
    [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

/// The standard filter. Without it every file in Git LFS would look changed.
const LFS: &str = "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n\
    \tprocess = git-lfs filter-process\n";

pub struct Settings {
    /// Each as the lines of a config file.
    passed: Vec<(&'static str, String)>,
    uses_lfs: bool,
    /// The last `core.excludesFile`, and whether it comes from outside the repository.
    excludes: Option<(String, bool)>,
    pub origins: Vec<PathBuf>,
}

pub struct ExcludesSetting {
    pub file: PathBuf,
    /// Whether the user chose it, and not the checkout.
    pub is_users: bool,
}

impl Settings {
    pub fn read(git: &Git) -> Result<Self> {
        let listing = output(&mut git.reader(["config", "--list", "--show-scope", "--show-origin", "-z"])?)?;
        let fields: Vec<_> = listing.split_str("\0").map(|field| field.to_str_lossy()).collect();
        let origins = dirs::home_dir().map(|home| home.join(".gitconfig")).into_iter().collect();
        let mut settings = Self { passed: Vec::new(), uses_lfs: false, excludes: None, origins };
        for [scope, origin, setting] in fields.as_chunks().0 {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            settings.origins.extend(origin.strip_prefix("file:").map(PathBuf::from));
            if key == "core.excludesfile" {
                settings.excludes = Some((value.into(), !matches!(&**scope, "local" | "worktree")));
            }
            settings.uses_lfs |= key == "filter.lfs.process";
            settings.passed.extend(pass(key, value));
        }
        Ok(settings)
    }

    /// The file of further ignore rules for the repository at `worktree`, which need not exist.
    pub fn excludes(&self, worktree: &Path) -> Option<ExcludesSetting> {
        let Some((value, is_users)) = &self.excludes else {
            return Some(ExcludesSetting { file: dirs::config_dir()?.join("git/ignore"), is_users: true });
        };
        let file = match value.strip_prefix("~/") {
            Some(in_home) => dirs::home_dir()?.join(in_home),
            None => worktree.join(value),
        };
        Some(ExcludesSetting { file, is_users: *is_users })
    }

    /// `paths` are further settings of the section `core`.
    pub fn for_repository(&self, paths: &[(&str, PathBuf)]) -> Vec<u8> {
        let mut text: String = self.passed.iter().map(|(_, lines)| &**lines).collect();
        text += ALWAYS;
        text += if self.uses_lfs { LFS } else { "" };
        text.extend(
            paths.iter().map(|(name, path)| format!("[core]\n\t{name} = {}\n", quoted(&path.to_string_lossy()))),
        );
        text.into()
    }

    pub fn identity(&self) -> Vec<u8> {
        let personal = self.passed.iter().filter(|(section, _)| matches!(*section, "user" | "init"));
        personal.map(|(_, lines)| &**lines).collect::<String>().into()
    }
}

fn pass(key: &str, value: &str) -> Option<(&'static str, String)> {
    let ((section, _), (group, name)) = (key.split_once('.')?, key.rsplit_once('.')?);
    let (section, _) =
        PASSED.iter().find(|(known, names)| *known == section && names.split(' ').any(|known| known == name))?;
    let subsection = group.split_once('.').map(|(_, subsection)| format!(" {}", quoted(&without_login(subsection))));
    Some((
        section,
        format!("[{section}{}]\n\t{name} = {}\n", subsection.unwrap_or_default(), quoted(&without_login(value))),
    ))
}

/// Whether the text of a config file has a token in a URL, a header or a credential helper.
pub fn holds_login(config: &[u8]) -> bool {
    let text = config.to_str_lossy().to_lowercase();
    ["extraheader", "password"].iter().any(|word| text.contains(word))
        || text.split_whitespace().any(|word| without_login(word) != word)
}

/// A URL without the parts that can hold a token. ssh keeps its user name, which it needs.
pub fn without_login(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else { return text.into() };
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let authority_end = rest.find('/').unwrap_or(rest.len());
    // A password typed with a slash in it leaves the `@` beyond what looks like the host.
    let login_end =
        if rest[..authority_end].contains(':') { rest.rfind('@') } else { rest[..authority_end].rfind('@') };
    match login_end {
        Some(at) if scheme.contains("ssh") && !rest[..at].contains(':') => format!("{scheme}://{rest}"),
        Some(at) => format!("{scheme}://{}", &rest[at + 1..]),
        None => format!("{scheme}://{rest}"),
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

#[cfg(test)]
mod tests {
    use super::without_login;

    #[test]
    fn a_url_loses_every_place_for_a_token() {
        for (given, left) in [
            ("https://me:token@host.test/a.git", "https://host.test/a.git"),
            ("https://token@host.test/a.git?key=token", "https://host.test/a.git"),
            ("https://me:to/ken@host.test/a.git", "https://host.test/a.git"),
            ("ssh://git@host.test/a.git", "ssh://git@host.test/a.git"),
            ("git@host.test:a.git", "git@host.test:a.git"),
        ] {
            assert_eq!(without_login(given), left);
        }
    }
}
