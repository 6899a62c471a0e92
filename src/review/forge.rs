//! Opening a pull request with the user's `gh` or `glab`.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::checkout::{host_program, output};
use crate::error::hinted;
use crate::policy::units::show_duration;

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

/// The host and the project's path in a remote's address.
pub(super) fn locate(address: &str) -> Option<(String, String)> {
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
    /// `root` is the checkout, from which no program is taken.
    pub(super) fn at(address: &str, root: &Path) -> Result<Self> {
        let elsewhere =
            || hinted("the remote is not a repository on GitHub or GitLab", "use --branch, and push that yourself");
        let (host, project) = locate(address).with_context(elsewhere)?;
        let knows_host = || output(host_program("gh", Some(root))?.args(["auth", "status", "--hostname", &host]));
        let tool =
            if host.contains("github") || !host.contains("gitlab") && knows_host().is_ok() { "gh" } else { "glab" };
        host_program(tool, Some(root)).with_context(|| format!("cannot open a pull request on {host}"))?;
        Ok(Self { tool, host, project, root: root.into() })
    }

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
