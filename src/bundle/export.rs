//! Writing a bundle that plain runsc can run.
//!
//! A bundle cannot hold our mounts, so it gets a copy of the checkout without the hidden files, and
//! runs as `nobody`, who can write to nothing else of the host's.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Mount, Process, config};
use crate::checkout::Checkout;
use crate::error::hinted;
use crate::policy::Policy;
use crate::rootfs::git::{GitView, Objects};
use crate::rootfs::{Access, Census, Entry, GuestUser, Survey, Variables, View, Watcher, copy_tree, inside};
use crate::state::{self, Dirs};
use crate::tree::{Kind, RelPath, Tree};

const NOBODY: u32 = 65534;
const GIT_CONFIG: &str = "/etc/gitconfig";

pub struct Launch<'a> {
    pub argv: &'a [OsString],
    pub env: &'a Variables,
    pub cwd: &'a Path,
}

pub fn export(
    folder: &Path,
    command: Launch<'_>,
    view: &View,
    policy: &Policy,
    checkout: &Checkout,
    dirs: &Dirs,
) -> Result<()> {
    ensure!(policy.image.is_none(), hinted("a bundle cannot be made from an image", "leave out --image"));
    let is_free = fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none());
    ensure!(is_free, hinted(format!("{} is not empty", folder.display()), "name a new folder"));
    let process = process(command)?;
    state::create_private_dir(folder)?;
    let folder = folder.canonicalize()?;
    let bundle = Tree::open(&folder)?;
    let subtree = |name: &str| {
        bundle.create_dirs(&RelPath::root().join(name)).and_then(|()| bundle.subtree(&RelPath::root().join(name)))
    };
    let (root, copy) = (subtree("rootfs")?, subtree("checkout")?);

    let mut mounts = Vec::new();
    for (path, entry) in &view.entries {
        let read_only = Access::Shared { writable: false };
        let (source, access) = match entry {
            Entry::Toolchain(source) | Entry::Cache { host: Some(source), .. } => (&*source.path, read_only),
            Entry::Tool(source) if source.is_dir => {
                let path = Path::new(Objects::LINK).join(path.file_name().unwrap_or_default());
                mounts.push(Mount { source: source.path.clone(), path, access: read_only });
                continue;
            }
            Entry::Link(_) if view.mount_above(path).is_some() => continue,
            Entry::Grant { source, writable } => (&*source.path, Access::Shared { writable: *writable }),
            Entry::Checkout(_) => (copy.path(), Access::Shared { writable: true }),
            Entry::Home | Entry::Private | Entry::Memory | Entry::Covered => (&**path, Access::Memory),
            Entry::Text(_) if view.mount_above(path).is_some() => (Path::new("/dev/null"), read_only),
            Entry::Text(text) => {
                root.write(&inside(path)?, text.as_bytes(), 0o644)?;
                continue;
            }
            Entry::Link(target) => {
                root.create_dirs(&inside(path)?.parent().unwrap_or_default())?;
                root.create_link(&inside(path)?, target.as_os_str().as_encoded_bytes())?;
                continue;
            }
            Entry::Tool(_) | Entry::Cache { .. } | Entry::Objects | Entry::Folder => continue,
        };
        mounts.push(Mount { source: source.into(), path: path.clone(), access });
    }
    let as_nobody = View { user: GuestUser { name: view.user.name.clone(), uid: NOBODY, gid: NOBODY }, ..view.clone() };
    for (path, content) in as_nobody.accounts(None, None) {
        root.write(&inside(path.as_ref())?, &content, 0o644)?;
    }

    // The copy is not nobody's own, which git would otherwise object to.
    root.write(&inside(GIT_CONFIG.as_ref())?, b"[safe]\n\tdirectory = *\n", 0o644)?;

    let mut survey = Survey::new(policy, view, checkout, dirs)?;
    let (mut census, mut found) = (Census::default(), Vec::new());
    survey.walk(&RelPath::root(), &mut |path, stamp| found.push((path.clone(), *stamp)))?;
    census.replace(&RelPath::root(), found);
    let git = GitView::read(&view.repositories, checkout, &mut survey, &mut census, &mut Watcher::new(&checkout.root))?;
    let wanted = |path: &RelPath| {
        !survey.hidden.contains(path) && path.name() != b".git" && checkout.root.join(path.as_path()) != folder
    };
    copy_tree(&survey.tree, &copy, &RelPath::root(), wanted).context("cannot copy the checkout")?;
    git.write_to(&copy)?;
    git.pointers().iter().try_for_each(|(path, text)| copy.write(path, text.as_bytes(), 0o644))?;
    open_to_all(&copy)?;

    mounts.sort_by(|a, b| a.path.cmp(&b.path));
    let spec = config("rootfs".as_ref(), true, process, &mounts, policy.limits.disk)?;
    Ok(fs::write(folder.join("config.json"), serde_json::to_string_pretty(&spec)? + "\n")?)
}

fn process(command: Launch<'_>) -> Result<Process<'static>> {
    let text =
        |value: &OsStr| value.to_str().map(String::from).context("config.json cannot hold text that is not UTF-8");
    let argv = command.argv.iter().map(|arg| text(arg)).collect::<Result<_>>()?;
    let git = ("GIT_CONFIG_SYSTEM".into(), GIT_CONFIG.into());
    let env: BTreeMap<_, _> = command.env.iter().cloned().chain([git]).collect();
    let env = env.iter().map(|(name, value)| Ok(format!("{}={}", text(name)?, text(value)?))).collect::<Result<_>>()?;
    Ok(Process::Command { argv, env, cwd: command.cwd.into(), uid: NOBODY })
}

/// The bundle's own folder keeps other users of the host out.
fn open_to_all(tree: &Tree) -> Result<()> {
    let mut pending = vec![RelPath::root()];
    while let Some(path) = pending.pop() {
        let Some(stamp) = tree.stamp(&path)?.filter(|stamp| stamp.kind != Kind::Link) else { continue };
        tree.set_mode(&path, (stamp.mode >> 6 & 0o7) * 0o111)?;
        if stamp.kind == Kind::Dir {
            pending.extend(tree.list(&path)?.iter().map(|entry| path.join(&entry.name)));
        }
    }
    Ok(())
}
