//! Bringing a clone's draft to a branch of the source, and to a pull request.
//!
//! The branch's last commit gets a trailer that stands for the task. By it any later run, on any
//! machine, tells its own finished work from a stranger's branch of the same name.

use std::ffi::OsString;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use super::{Delivery, Pace, Scratch, Source};
use crate::checkout::{Git, GitDirs, answer, output};
use crate::draft::Draft;
use crate::error::hinted;
use crate::review::{self, Forge, Held, Hold, Publication, Remote, Story};
use crate::state;
use crate::text::GuestText;

/// The branch that the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    /// Without one, the name comes from the command.
    pub branch: Option<String>,
    pub pull_request: bool,
    pub message: Option<String>,
    pub accept: bool,
}

impl Wish {
    pub fn wants_branch(&self) -> bool {
        self.branch.is_some() || self.pull_request
    }

    /// Finds, before any work is done, what would keep a commit from being made.
    pub fn check(&self) -> Result<()> {
        self.branch.iter().try_for_each(|name| review::check_branch_name(&Git::anywhere(), name))?;
        if self.wants_branch() {
            identity()?;
        }
        Ok(())
    }
}

/// The name and address that git gives the user's commits.
pub fn identity() -> Result<(String, String)> {
    let unknown = || hinted("git does not know who you are", "set user.name and user.email with `git config --global`");
    let whole = answer(&mut Git::anywhere().reader(["var", "GIT_COMMITTER_IDENT"])?).ok().with_context(unknown)?;
    let parts = whole.split_once(" <").and_then(|(name, rest)| Some((name.into(), rest.split_once('>')?.0.into())));
    parts.with_context(unknown)
}

pub struct Route<'a> {
    source: &'a Source,
    clone: &'a Scratch,
    wish: &'a Wish,
    pace: &'a Pace<'a>,
    git: Git,
    branch: String,
    trailer: String,
    /// The source, if it is on this machine.
    local: Option<Git>,
    remote: Option<Remote>,
    forge: Option<Forge>,
}

impl<'a> Route<'a> {
    pub fn plan(
        source: &'a Source,
        clone: &'a Scratch,
        wish: &'a Wish,
        command: &[OsString],
        pace: &'a Pace<'a>,
    ) -> Result<Self> {
        // No two sessions in a shell are the same task.
        let once = command.is_empty().then_some(&clone.checkout.root);
        let task = state::digest(&serde_json::to_vec(&(command, &wish.branch, &source.reference, once))?);
        let (git, local) = (clone.checkout.git()?, source.local_path().map(open).transpose()?);
        if let Some(local) = local.as_ref().filter(|_| wish.pull_request) {
            let missing = || hinted("the repository has no remote `origin` to push to", "leave --pr out");
            let url =
                answer(&mut local.reader(["config", "--get", "remote.origin.url"])?).ok().with_context(missing)?;
            output(&mut git.reader(["config", "--", "remote.origin.url", &url])?)?;
        }
        let remote = (local.is_none() || wish.pull_request).then(|| Remote::of(&clone.checkout, &git)).transpose()?;
        let forge = remote.as_ref().filter(|_| wish.pull_request).map(Remote::forge).transpose()?;
        let branch = wish.branch.clone().unwrap_or_else(|| format!("sandbox/{task:.8}"));
        let trailer = format!("Sandbox-Task: {task:.16}");
        Ok(Self { source, clone, wish, pace, git, branch, trailer, local, remote, forge })
    }

    /// If an earlier run of this task made the branch, does what it left undone. Any other branch
    /// of that name is an error.
    pub fn resume(&self, delivery: &mut Delivery) -> Result<bool> {
        let cloned = self.git.resolve(&format!("refs/remotes/origin/{}", self.branch))?;
        let pushed = match (&self.local, &self.remote) {
            (Some(_), Some(remote)) => self.pace.patiently(|| remote.fetch_tip(&self.git, &self.reference()))?,
            _ => cloned.clone(),
        };
        let mut subject = None;
        for tip in [&pushed, &cloned].into_iter().flatten() {
            let Some(found) = self.own_subject(tip)? else {
                let problem = format!("the branch {} exists, and holds something else", GuestText::new(&self.branch));
                bail!(hinted(problem, "pick another name, or delete that branch"));
            };
            subject = Some(found);
        }
        let Some((tip, subject)) = cloned.as_ref().or(pushed.as_ref()).zip(subject) else { return Ok(false) };
        delivery.earlier = true;
        if cloned.is_none() {
            self.land(tip)?;
        }
        if pushed.is_none() {
            self.push(tip)?;
        }
        self.announce(tip, &subject, "These changes were made in a sandbox.", delivery).map(|()| true)
    }

    /// The subject of this task's commit, if that is `tip` or among what `tip` adds to the base.
    /// Once the branch is merged it adds nothing, and every branch made later has that commit too.
    fn own_subject(&self, tip: &str) -> Result<Option<String>> {
        let added = self.clone.base.iter().map(|base| format!("^{base}"));
        for range in ["--no-walk".into()].into_iter().chain(added) {
            let search = ["log", "-1", "--format=+%s", "-F", "--grep", &self.trailer, tip, &range, "--"];
            if let Some(subject) = answer(&mut self.git.command(search)?)?.strip_prefix('+') {
                return Ok(Some(subject.into()));
            }
        }
        Ok(None)
    }

    /// Makes the branch unless nothing changed. Half a change is no result, so if anything is held,
    /// that is returned and nothing leaves.
    pub fn deliver(&self, draft: &Draft, delivery: &mut Delivery) -> Result<Vec<Held>> {
        let story = Story::of(draft)?;
        let message = self.wish.message.clone().unwrap_or_else(|| story.message());
        let publication = Publication {
            branch: Some(self.branch.clone()),
            message: format!("{}\n\n{}", message.trim_end(), self.trailer),
            accept: self.wish.accept,
            for_push: self.remote.is_some(),
            ..Publication::default()
        };
        let mut published = review::publish(draft, &publication)?;
        published.held.retain(|held| held.why != Hold::Special);
        if let Some(commit) = published.commit.filter(|_| published.held.is_empty()) {
            let (commit, subject) = self.marked(commit)?;
            self.land(&commit)?;
            self.push(&commit)?;
            self.announce(&commit, &subject, &story.body(), delivery)?;
        }
        Ok(published.held)
    }

    /// The commit with the trailer, which one of the guest's own lacks, and its subject.
    fn marked(&self, commit: String) -> Result<(String, String)> {
        let object = output(&mut self.git.command(["cat-file", "commit", &commit])?)?;
        let subject = object.split_once_str("\n\n").and_then(|(_, message)| message.lines().next());
        let subject = subject.unwrap_or_default().to_str_lossy().into_owned();
        if object.trim_ascii_end().ends_with_str(&self.trailer) {
            return Ok((commit, subject));
        }
        let mut amended = tempfile::tempfile_in(&self.pace.dirs.state)?;
        amended.write_all(&[object.trim_ascii_end(), b"\n\n", self.trailer.as_bytes(), b"\n"].concat())?;
        amended.rewind()?;
        Ok((answer(self.git.command(["hash-object", "-w", "-t", "commit", "--stdin"])?.stdin(amended))?, subject))
    }

    /// A local source fetches the commit, since a push would run its hooks.
    fn land(&self, commit: &str) -> Result<()> {
        let Some(local) = &self.local else { return Ok(()) };
        let reference = self.reference();
        output(&mut self.git.command(["update-ref", &reference, commit])?)?;
        let mut fetch = local.command(["-c", "protocol.file.allow=always", "fetch", "-q", "--no-tags"])?;
        output(fetch.args(["--no-write-fetch-head", "--"]).arg(&self.clone.checkout.root).arg(&reference))?;
        output(&mut local.command(["update-ref", "-m", "sandbox run", &reference, commit, ""])?).map(drop)
    }

    fn push(&self, commit: &str) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let pushed = self.pace.patiently(|| remote.push(&self.git, commit, &self.reference()));
        pushed.map_err(|error| self.source.without_secrets(error))
    }

    fn announce(&self, commit: &str, subject: &str, body: &str, delivery: &mut Delivery) -> Result<()> {
        (delivery.branch, delivery.commit) = (Some(self.branch.clone()), Some(commit.into()));
        if let Some((remote, forge)) = self.remote.as_ref().zip(self.forge.as_ref()) {
            let given = self.wish.message.as_ref().and_then(|message| message.lines().next());
            let title = given.into_iter().chain([subject]).find(|title| !title.is_empty()).unwrap_or(&self.branch);
            let title = format!("{:.200}", GuestText::new(title).to_string());
            let base = self.pace.patiently(|| remote.base(&self.git));
            let base = base.map_err(|error| self.source.without_secrets(error))?;
            delivery.pull_request =
                Some(self.pace.in_turn(|| forge.request(&self.branch, commit, &base, &title, body))?);
        }
        Ok(())
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }
}

/// git for a repository on this machine, bare or not.
fn open(path: &Path) -> Result<Git> {
    let bare = || GitDirs { own: PathBuf::from(path), common: PathBuf::from(path) };
    let dirs = GitDirs::find(path).or_else(|| path.join("objects").is_dir().then(bare));
    let dirs = dirs.with_context(|| format!("{} cannot be given a branch: it is not a repository", path.display()))?;
    Git::in_repository(&dirs, path)
}
