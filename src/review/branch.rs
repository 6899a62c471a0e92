//! Committing the draft to a branch, without touching the working tree or the index.

use anyhow::{Context, Result, bail, ensure};

use super::commits::{GuestRepository, line_prefix};
use super::objects::{GITLINK, Maker, raw_changes};
use super::remote::Remote;
use super::submodules::Link;
use super::{Guard, Held, Hold, Line, Pending, Scope};
use crate::checkout::{Git, output};
use crate::draft::{Change, Draft};
use crate::error::hinted;
use crate::rootfs::git::Repository;
use crate::text::GuestText;
use crate::tree::{Kind, RelPath};

#[derive(Clone, Debug, Default)]
pub struct Publication {
    /// Without one, the name comes from the content, so that a second call picks the same.
    pub branch: Option<String>,
    /// For the commit that holds what the guest left uncommitted. Its first line is the pull request's title.
    pub message: String,
    /// Which uncommitted changes go in.
    pub scope: Scope,
    pub accept: bool,
    /// A line of the guest's commits to take by itself, in place of the current one and the files.
    /// For a submodule's line, the branch is made in that submodule.
    pub from: Option<String>,
    /// Holds back what a push would, for a caller that pushes the branch itself.
    pub for_push: bool,
    pub push: bool,
    /// The body of a pull request to open. It implies `push`.
    pub pull_request: Option<String>,
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Published {
    /// `None` if there was nothing to commit, or the guest's commits change something that is held.
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// How many of the guest's own commits the branch has.
    pub guest_commits: usize,
    pub held: Vec<Held>,
    /// The pull request's address.
    pub url: Option<String>,
    /// The submodules that have got a branch of that name.
    #[serde(default)]
    pub submodules: Vec<RelPath>,
}

/// Makes the branch, and pushes it if asked. Doing so again with the same draft changes nothing.
pub fn publish(draft: &Draft, wish: &Publication) -> Result<Published> {
    let repositories = Repository::find_all(draft.checkout());
    let is_meant = |one: &&Repository| wish.from.as_deref().unwrap_or_default().starts_with(&line_prefix(one));
    let repository = repositories.iter().rfind(is_meant);
    let checkout = &repository.map_or(draft.checkout().clone(), |one| one.as_checkout(&draft.checkout().root));
    let git = checkout.git()?;
    let repository = repository.context("cannot open the checkout")?;
    wish.branch.iter().try_for_each(|name| check_branch_name(&git, name))?;
    let remote = (wish.push || wish.pull_request.is_some()).then(|| Remote::of(checkout, &git)).transpose()?;
    let forge = remote.as_ref().filter(|_| wish.pull_request.is_some()).map(Remote::forge).transpose()?;
    let adapt: fn(Guard) -> Guard = if remote.is_some() || wish.for_push { Guard::for_push } else { |guard| guard };
    let mut session = draft.lock()?;
    let mut pending =
        if wish.from.is_some() { Pending::default() } else { Pending::guarded_by(&mut session, &wish.scope, adapt)? };
    pending.require_each(&wish.scope)?;
    pending.waive(wish.accept, false);
    let snapshot = session.into_snapshot()?;
    let maker = Maker { git: &git, snapshot: &snapshot };
    let head = git.resolve("HEAD")?;

    let guest = GuestRepository::open(&snapshot, repository)?;
    let line = pick_line(guest.as_ref(), wish)?;
    let (line, mut links) = (line.as_ref(), Vec::new());
    let is_edit = |change: &&Change| {
        !wish.accept && [change.old, change.new].iter().all(|side| side.is_some_and(|stamp| stamp.kind == Kind::File))
    };
    let edits: Vec<&RelPath> =
        pending.items.iter().map(|item| &item.change).filter(is_edit).map(|change| &change.path).collect();
    let mixed = maker.uncommitted(head.as_deref(), &edits)?;
    if let Some((guest, line)) = guest.as_ref().zip(line) {
        guest.fetch(line)?;
        let mut held = if wish.accept {
            Vec::new()
        } else {
            maker.risks(&line.tip, head.as_deref(), &adapt(Guard::new(checkout)?))?
        };
        for (path, mode, id) in raw_changes(&maker.difference(head.as_deref(), &line.tip)?) {
            let is_named = |one: &&Repository| mode == GITLINK && one.worktree == repository.worktree.join(&path);
            links.extend(repositories.iter().find(is_named).map(|submodule| Link { submodule, id }));
            held.extend(mixed.contains(&path).then_some(Held { path, why: Hold::Uncommitted }));
        }
        held.iter_mut().for_each(|held| held.path = repository.worktree.join(&held.path));
        if !held.is_empty() {
            return Ok(Published { held, ..Published::default() });
        }
    }
    for item in pending.items.iter_mut().filter(|item| item.hold.is_none()) {
        let is_repository =
            |folder: RelPath| snapshot.host.stamp(&folder.join(".git")).is_ok_and(|found| found.is_some());
        item.hold = item
            .change
            .path
            .lineage()
            .any(is_repository)
            .then_some(Hold::Submodule)
            .or(mixed.contains(&item.change.path).then_some(Hold::Uncommitted));
    }
    let parent = line.map(|line| line.tip.clone()).or(head.clone());
    let changes: Vec<&Change> =
        pending.items.iter().filter(|item| item.hold.is_none()).map(|item| &item.change).collect();
    let (tree, is_new) = maker.tree(parent.as_deref(), &changes)?;
    let mut published = Published {
        held: pending.held(),
        guest_commits: line.map_or(0, |line| line.commits.len()),
        ..Published::default()
    };
    if !is_new && line.is_none() {
        return Ok(published);
    }

    let name = wish.branch.clone().unwrap_or_else(|| format!("sandbox/{}", &tree[..8]));
    let reference = format!("refs/heads/{name}");
    let local = git.resolve(&reference)?;
    let pushed = remote.as_ref().map(|remote| remote.fetch_tip(&git, &reference)).transpose()?.flatten();
    let commit = match local.clone().or(pushed.clone()) {
        Some(existing)
            if git.resolve(&format!("{existing}^{{tree}}"))?.as_ref() == Some(&tree)
                && (local.is_none() || maker.descends(&existing, parent.as_deref())?) =>
        {
            existing
        }
        Some(_) => bail!(hinted(
            format!("the branch {name} exists, and holds something else"),
            "pick another name, or delete that branch"
        )),
        None if is_new => maker.commit(&tree, parent.as_deref(), &wish.message)?,
        None => parent.context("there is nothing to commit")?,
    };
    published.submodules.extend((!repository.worktree.is_root()).then(|| repository.worktree.clone()));
    links.iter().try_for_each(|link| link.bring_along(&snapshot, &name, &mut published))?;
    if local.is_none() {
        let hint = "pick another name with --branch; one cannot be a folder of another, as fix is of fix/parser";
        output(&mut git.command(["update-ref", "-m", "sandbox apply", &reference, &commit, ""])?)
            .with_context(|| hinted(format!("cannot make the branch {}", GuestText::new(&name)), hint))?;
    }
    if let Some(remote) = remote.as_ref().filter(|_| pushed.as_ref() != Some(&commit)) {
        remote.push(&git, &commit, &reference)?;
    }
    if let (Some(remote), Some(forge), Some(body)) = (&remote, forge, &wish.pull_request) {
        let title = wish.message.lines().next().unwrap_or(&name);
        published.url = Some(forge.request(&name, &commit, &remote.base(&git)?, title, body)?);
    }
    Ok(Published { branch: Some(name), commit: Some(commit), ..published })
}

pub fn check_branch_name(git: &Git, name: &str) -> Result<()> {
    let is_sound = !name.starts_with('-')
        && name != "HEAD"
        && output(&mut git.reader(["check-ref-format", &format!("refs/heads/{name}")])?).is_ok();
    let hint = "use letters, digits, `-`, `_` and `/`, as in fix/parser";
    ensure!(is_sound, hinted(format!("`{}` is not a valid branch name", GuestText::new(name)), hint));
    Ok(())
}

fn pick_line(guest: Option<&GuestRepository>, wish: &Publication) -> Result<Option<Line>> {
    let Some(name) = &wish.from else {
        // Commits come out whole, so they would bring more than the paths that were named.
        let guest = guest.filter(|_| wish.scope.paths.iter().all(RelPath::is_root));
        return Ok(guest.and_then(|guest| guest.line(guest.current.as_ref()?)));
    };
    let unknown =
        || hinted(format!("the sandbox has no commits on `{}`", GuestText::new(name)), "`sandbox status` lists them");
    guest.and_then(|guest| guest.line(name)).with_context(unknown).map(Some)
}

/// Moves the host's current branch and index up to the guest's commits on it, for runs whose files are
/// in the checkout. Does nothing unless they all are, and it is a fast-forward that changes no guarded file.
pub fn advance_branch(draft: &Draft) -> Result<Published> {
    let snapshot = draft.lock()?.into_snapshot()?;
    let top = Repository::find_all(draft.checkout()).first().map(|top| GuestRepository::open(&snapshot, top));
    let Some(guest) = top.transpose()?.flatten() else { return Ok(Published::default()) };
    let git = draft.checkout().git()?;
    let maker = Maker { git: &git, snapshot: &snapshot };
    let branch = git.branch()?.unwrap_or_default();
    let Some(line) = &guest.lines().into_iter().find(|line| line.is_current) else { return Ok(Published::default()) };
    if branch.strip_prefix("refs/heads/") != Some(&line.name) {
        return Ok(Published { guest_commits: line.commits.len(), ..Published::default() });
    }
    guest.fetch(line)?;
    let head = git.resolve("HEAD")?;
    let held = maker.risks(&line.tip, head.as_deref(), &Guard::new(draft.checkout())?)?;
    let changes = raw_changes(&maker.difference(head.as_deref(), &line.tip)?);
    let paths: Vec<&RelPath> = changes.iter().map(|(path, ..)| path).collect();
    let pending = Pending::find(
        &mut draft.lock()?,
        &Scope { paths: paths.iter().copied().cloned().collect(), ignored: true, exact: true },
    )?;
    // A change that is neither waiting nor in the checkout was discarded.
    let has_arrived = pending.items.is_empty()
        && pending.conflicts.is_empty()
        && maker.uncommitted(head.as_deref(), &paths)?.len() == paths.len();
    if !held.is_empty() || !has_arrived || !maker.descends(&line.tip, head.as_deref())? {
        return Ok(Published { held, guest_commits: line.commits.len(), ..Published::default() });
    }
    // Only the paths that the commits change are set, so what the user has staged elsewhere stays.
    let mut entries = Vec::new();
    for (path, mode, id) in &changes {
        entries.extend([format!("{mode} {id}\t").as_bytes(), path.as_bytes(), b"\0"].concat());
    }
    maker.feed(&mut git.command(["update-index", "-z", "--index-info"])?, &entries)?;
    output(&mut git.command([
        "update-ref",
        "-m",
        "sandbox: fast-forward",
        &branch,
        &line.tip,
        &head.unwrap_or_default(),
    ])?)?;
    Ok(Published {
        branch: Some(line.name.clone()),
        commit: Some(line.tip.clone()),
        guest_commits: line.commits.len(),
        ..Published::default()
    })
}
