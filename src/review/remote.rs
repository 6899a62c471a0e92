//! The checkout's remote: where it is, what it has, and pushing a branch to it.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::forge::{Forge, locate};
use crate::checkout::{Checkout, Git, answer, output};
use crate::error::hinted;
use crate::text::GuestText;

pub struct Remote {
    /// As the config has it. git applies the user's rewrites itself.
    url: String,
    /// The same for fetching, which names the repository when the push address is another.
    home: String,
    /// The branch on the remote that the current one follows, or else shares a name with.
    upstream: String,
    root: PathBuf,
}

impl Remote {
    /// The one that `git push` would use.
    pub fn of(checkout: &Checkout, git: &Git) -> Result<Self> {
        let setting = |key: String| answer(&mut git.reader(["config", "--get", &key]).ok()?).ok();
        let head = git.branch()?.unwrap_or_default();
        let branch = head.strip_prefix("refs/heads/").unwrap_or_default();
        let keys =
            [format!("branch.{branch}.pushRemote"), "remote.pushDefault".into(), format!("branch.{branch}.remote")];
        let name = keys.into_iter().filter_map(setting).find(|name| name != ".").unwrap_or_else(|| "origin".into());
        let missing = || {
            hinted(
                format!("the checkout has no remote `{}` to push to", GuestText::new(&name)),
                "add one with `git remote add origin URL`",
            )
        };
        // Of several addresses the first is the repository, and the rest are its mirrors.
        let first = |key: &str| {
            let all = answer(&mut git.reader(["config", "--get-all", &format!("remote.{name}.{key}")]).ok()?).ok()?;
            all.lines().next().map(String::from)
        };
        let mut home = first("url").with_context(missing)?;
        let url = first("pushurl").unwrap_or_else(|| home.clone());
        // A short form such as `gh:team/app` names its host only once `insteadOf` has rewritten it.
        if locate(&home).is_none_or(|(host, _)| !host.contains('.')) {
            let rewritten = answer(&mut git.reader(["remote", "get-url", "--", &name])?)?;
            home = if locate(&rewritten).is_some() { rewritten } else { home };
        }
        let real = answer(&mut git.reader(["remote", "get-url", "--push", "--", &name])?)?;
        let place = checkout.root.join(real.strip_prefix("file://").unwrap_or(&real)).canonicalize();
        if place.is_ok_and(|place| place.starts_with(&checkout.root)) {
            bail!(hinted(
                "the remote lies inside the checkout, and a push would run its hooks",
                "push to a repository elsewhere"
            ));
        }
        let upstream = setting(format!("branch.{branch}.merge")).unwrap_or(head);
        Ok(Self { url, home, upstream, root: checkout.root.clone() })
    }

    fn list(&self, git: &Git, names: &[&str]) -> Result<Vec<(String, String)>> {
        let listing = answer(git.command(["ls-remote", "--symref", "--", &self.url])?.args(names))?;
        Ok(listing
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .map(|(value, name)| (value.into(), name.into()))
            .collect())
    }

    /// The commit that the remote has at `reference`, fetched so that it can be looked at.
    pub fn fetch_tip(&self, git: &Git, reference: &str) -> Result<Option<String>> {
        let is_tip =
            |(id, name): &(String, String)| name == reference && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let Some((id, _)) = self.list(git, &[reference])?.into_iter().find(is_tip) else { return Ok(None) };
        output(&mut git.command(["fetch", "-q", "--no-tags", "--no-write-fetch-head", "--", &self.url, reference])?)?;
        Ok(Some(id))
    }

    pub fn push(&self, git: &Git, commit: &str, reference: &str) -> Result<()> {
        if let Some(path) = new_lfs_file(git, commit)? {
            bail!(hinted(
                format!("nothing was pushed: {} is kept in Git LFS, whose upload takes a hook", GuestText::new(&path)),
                "push the change yourself with `git push`; `sandbox apply --pr` then opens the pull request",
            ));
        }
        let refspec = format!("{commit}:{reference}");
        output(&mut git.command(["push", "-q", "--no-follow-tags", "--", &self.url, &refspec])?).map(drop)
    }

    /// The branch to merge into: the current one if the remote has it, or else the remote's default.
    pub fn base(&self, git: &Git) -> Result<String> {
        let listing = self.list(git, &["HEAD", &self.upstream])?;
        let current = listing.iter().map(|(_, name)| name.as_str()).find(|name| *name == self.upstream);
        let default =
            listing.iter().filter(|(_, name)| name == "HEAD").find_map(|(value, _)| value.strip_prefix("ref: "));
        let base = current.or(default).and_then(|name| name.strip_prefix("refs/heads/"));
        Ok(base.context("the remote has no branch to merge into")?.into())
    }

    pub fn forge(&self) -> Result<Forge> {
        Forge::at(&self.home, &self.root)
    }
}

/// A file for which a commit that no remote has adds a pointer. Without its content the branch could not be checked out.
fn new_lfs_file(git: &Git, commit: &str) -> Result<Option<String>> {
    if output(&mut git.command(["grep", "-qF", "filter=lfs", commit, "--", "*.gitattributes"])?).is_err() {
        return Ok(None);
    }
    let mut log = git.command(["log", "--format=", "--name-only", "--diff-filter=AM", "-M", "--no-textconv"])?;
    let paths = answer(log.args(["-G^oid sha256:[0-9a-f]{64}$", commit, "--not", "--remotes", "--"]))?;
    Ok(paths.lines().next().map(String::from))
}
