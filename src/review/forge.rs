//! Pushing a branch to the checkout's remote, and opening a pull request with the user's `gh` or `glab`.

use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::commits::answer;
use crate::checkout::{Checkout, Git, host_program, output};
use crate::error::hinted;
use crate::policy::units::show_duration;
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

/// A repository on GitHub or GitLab.
pub struct Forge {
    tool: &'static str,
    host: String,
    project: String,
    root: PathBuf,
}

/// Part of an error: how long the forge has asked to be left alone.
#[derive(Debug, PartialEq)]
pub struct RetryAfter(pub Duration);

impl fmt::Display for RetryAfter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the forge asks for a pause of {}", show_duration(self.0))
    }
}

impl RetryAfter {
    /// GitHub gives its hourly limit as the time at which that lifts.
    fn in_headers(head: &str) -> Option<Self> {
        let number = |wanted: &str| -> Option<u64> {
            let mut headers = head.lines().filter_map(|line| line.split_once(':'));
            headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1.trim().parse().ok()
        };
        let until_reset = || {
            let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
            reset.checked_sub(UNIX_EPOCH.elapsed().ok()?.as_secs())
        };
        number("retry-after").or_else(until_reset).map(|seconds| Self(Duration::from_secs(seconds)))
    }
}

impl Remote {
    /// The one that `git push` would use.
    pub fn of(checkout: &Checkout, git: &Git) -> Result<Self> {
        let setting = |key: String| answer(&mut git.reader(["config", "--get", &key]).ok()?).ok();
        let head = answer(&mut git.reader(["symbolic-ref", "-q", "HEAD"])?).unwrap_or_default();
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
        output(&mut git.command([
            "push",
            "-q",
            "--no-follow-tags",
            "--",
            &self.url,
            &format!("{commit}:{reference}"),
        ])?)
        .map(drop)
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
        let elsewhere =
            || hinted("the remote is not a repository on GitHub or GitLab", "use --branch, and push that yourself");
        let (host, project) = locate(&self.home).with_context(elsewhere)?;
        let knows_host = || output(host_program("gh", Some(&self.root))?.args(["auth", "status", "--hostname", &host]));
        let tool =
            if host.contains("github") || !host.contains("gitlab") && knows_host().is_ok() { "gh" } else { "glab" };
        host_program(tool, Some(&self.root)).with_context(|| format!("cannot open a pull request on {host}"))?;
        Ok(Forge { tool, host, project, root: self.root.clone() })
    }
}

/// The host and the project's path in a remote's address.
fn locate(address: &str) -> Option<(String, String)> {
    let url = match address.split_once(':')? {
        (_, rest) if rest.starts_with("//") => url::Url::parse(address),
        (host, path) => url::Url::parse(&format!("ssh://{host}/{path}")),
    };
    let url = url.ok()?;
    let port =
        url.port().filter(|_| url.scheme().starts_with("http")).map(|port| format!(":{port}")).unwrap_or_default();
    let path = url.path().trim_matches('/');
    let project = path.strip_suffix(".git").unwrap_or(path);
    let host = url.host_str().filter(|host| !host.starts_with('-') && project.contains('/'))?;
    Some((format!("{host}{port}"), project.into()))
}

impl Forge {
    /// The address of the request that merges `branch` into `base`, which is opened unless there is one.
    /// One that was closed or merged counts only if it ended at `commit`, since a branch's name may be used again.
    ///
    /// Both tools' `api` verbs are used, since their others run git in the checkout.
    pub fn request(&self, branch: &str, commit: &str, base: &str, title: &str, body: &str) -> Result<String> {
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let (requests, query, new, address) = if self.tool == "gh" {
            let owner = self.project.split('/').next().unwrap_or_default();
            let query = format!("state=all&head={}%3A{}", encode(owner), encode(branch));
            (
                format!("repos/{}/pulls", self.project),
                query,
                json!({ "head": branch, "base": base, "title": title, "body": body }),
                "html_url",
            )
        } else {
            let new = json!({ "source_branch": branch, "target_branch": base, "title": title, "description": body });
            (
                format!("projects/{}/merge_requests", encode(&self.project)),
                format!("source_branch={}", encode(branch)),
                new,
                "web_url",
            )
        };
        let open = || {
            let is_over = |known: &Value| known["state"] == "closed" || known["state"] == "merged";
            let counts = |known: &&Value| !is_over(known) || known["head"]["sha"] == commit || known["sha"] == commit;
            let listed = self.call(&format!("{requests}?{query}"), None)?;
            let found = listed.as_array().into_iter().flatten().find(counts).cloned();
            let request = found.map_or_else(|| self.call(&requests, Some(&new)), Ok)?;
            request[address].as_str().map(String::from).context("the answer names no address")
        };
        let hint = format!("check `{} auth status`, then run the same command again", self.tool);
        open().with_context(|| hinted(format!("pushed {branch}, but cannot open the pull request"), hint))
    }

    fn call(&self, endpoint: &str, input: Option<&Value>) -> Result<Value> {
        let mut command = host_program(self.tool, Some(&self.root))?;
        command.args(["api", "--include", "--hostname", &self.host, endpoint]);
        let mut file = tempfile::NamedTempFile::new()?;
        if let Some(input) = input {
            file.write_all(input.to_string().as_bytes())?;
            command
                .args(["--method", "POST", "--header", "Content-Type: application/json", "--input"])
                .arg(file.path());
        }
        // The headers are wanted most when the call fails.
        let printed = tempfile::NamedTempFile::new()?;
        let called = output(command.stdout(printed.reopen()?));
        let printed = String::from_utf8_lossy(&std::fs::read(printed.path())?).into_owned();
        let (head, body) = printed.split_once("\n\r\n").unwrap_or(("", &printed));
        match (called, RetryAfter::in_headers(head)) {
            (Ok(_), _) => serde_json::from_str(body).with_context(|| format!("{} gave no JSON", self.tool)),
            (Err(error), Some(pause)) => Err(error.context(pause)),
            (Err(error), None) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hourly_limit_asks_for_a_pause_only_once_it_is_used_up() {
        let reset = UNIX_EPOCH.elapsed().unwrap().as_secs() + 900;
        let pause =
            |left| RetryAfter::in_headers(&format!("X-Ratelimit-Remaining: {left}\r\nX-Ratelimit-Reset: {reset}"));
        assert!((800..=900).contains(&pause(0).unwrap().0.as_secs()));
        assert_eq!(pause(1), None);
    }

    #[test]
    fn each_form_of_address_names_its_host_and_project() {
        let forms = [
            "git@forge.test:a/b.git",
            "ssh://git@forge.test:22/a/b.git",
            "https://me:pw@forge.test/a/b/",
            "forge.test:/a/b",
        ];
        for address in forms {
            assert_eq!(locate(address), Some(("forge.test".into(), "a/b".into())), "{address}");
        }
        assert_eq!(["/srv/a/b.git", "file:///srv/a/b", "../b"].map(locate), [None, None, None]);
    }
}
