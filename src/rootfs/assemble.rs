//! Building a view out of mounts, in our own mount namespace.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::mount::{MsFlags, mount};

use super::git::Objects;
use super::image_home::home_layers;
use super::overlay::mount_overlay;
use super::view::{Access, Entry, Source, TOOLS, View};
use crate::sys::{self, fd_path};
use crate::tree::{Kind, RelPath, Tree};

/// In a root that is kept as a layer, the modification time that marks a file as this run's own.
pub const OWN_MTIME: i64 = 1_234_567;

/// What the root starts from.
pub enum Base<'a> {
    Empty,
    /// An image's layers, top first, and where writes to them go.
    Image {
        layers: &'a [PathBuf],
        upper: &'a Path,
    },
}

/// The folders that the guest's writes go to and come from.
pub struct Stores<'a> {
    /// This sandbox's own, with the uppers `tree` and `home`.
    pub layer: &'a Path,
    /// The draft, with `tree` and `home`.
    pub draft: &'a Path,
    /// What lies beneath the draft, top first.
    pub beneath: &'a [&'a Path],
    /// Whether the checkout itself is mounted, with only `.git` under an overlay.
    pub direct: bool,
}

pub struct Assembly<'a> {
    view: &'a View,
    /// A tmpfs that only this namespace has.
    stage: &'a Path,
    root: Tree,
    /// The image's layers, if there is one.
    image: &'a [PathBuf],
    /// False when the root is kept as an image layer, which must not hold this run's files.
    is_disposable: bool,
    staged: usize,
    /// gVisor runs in another mount namespace, from where the kernel lets it rename or remove a mount
    /// point of ours. It refuses that only for the mounts that it knows of itself.
    known_to_guest: BTreeMap<PathBuf, Access>,
}

impl<'a> Assembly<'a> {
    pub fn begin(view: &'a View, stage: &'a Path, base: Base<'a>) -> Result<Self> {
        let root = stage.join("root");
        fs::create_dir(&root)?;
        let image = if let Base::Image { layers, .. } = base { layers } else { &[] };
        match base {
            Base::Empty => bind(&root, &root)?,
            Base::Image { layers, upper } => {
                let layers: Vec<&Path> = layers.iter().map(|layer| &**layer).collect();
                fs::create_dir_all(upper)?;
                mount_overlay(&root, &layers, upper, &upper.with_extension("work"))?;
            }
        }
        Ok(Self {
            view,
            stage,
            root: Tree::open(&root)?,
            image,
            is_disposable: view.user.uid != 0,
            staged: 0,
            known_to_guest: BTreeMap::new(),
        })
    }

    pub fn root(&self) -> &Tree {
        &self.root
    }

    /// `None` if the user has mounted the real one.
    pub fn own_home(&self) -> Result<Option<Tree>> {
        let is_own = self.view.entries.get(&self.view.home) == Some(&Entry::Home);
        is_own.then(|| Ok(self.root.subtree(&inside(&self.view.home)?)?)).transpose()
    }

    pub fn add_entries(&mut self, stores: Option<&Stores<'_>>) -> Result<()> {
        let mounts = self.view.guest_mounts(stores.is_some_and(|stores| stores.direct));
        self.known_to_guest.extend(mounts.into_iter().map(|(path, access)| (path.into(), access)));
        // Inner overlays come first: the kernel logs a warning for an upper beneath one in use.
        let mut overlays = Vec::new();
        for (path, entry) in self.view.entries.iter().rev() {
            let made = stores.map(|stores| self.stage_writable(entry, stores)).transpose();
            overlays.push(made.with_context(|| format!("cannot mount {}", path.display()))?.flatten());
        }
        for ((path, entry), staged) in self.view.entries.iter().zip(overlays.into_iter().rev()) {
            self.add_entry(path, entry, staged.as_deref())
                .with_context(|| format!("cannot mount {}", path.display()))?;
        }
        if !self.view.repositories.is_empty() {
            Objects::close(self.stage)?;
            sys::restrict_mounts(&fd_path(&self.root.open_at(&inside(&Objects::folder())?, OFlag::O_PATH, 0)?), true)?;
        }
        self.place(&Path::new(TOOLS).join("rename.so"), sys::RENAME_SHIM)?;
        self.place("/etc/ld.so.preload".as_ref(), format!("{TOOLS}/rename.so\n").as_bytes())?;
        if self.is_disposable {
            let read = |name| self.root.read(&RelPath::root().join(name), 1 << 20).ok();
            for (path, content) in self.view.accounts(read("etc/passwd"), read("etc/group")) {
                self.place(path.as_ref(), &content)?;
            }
        }
        Ok(())
    }

    /// The folder that holds a writable entry's content, ready to be bound into place.
    fn stage_writable(&mut self, entry: &Entry, stores: &Stores<'_>) -> Result<Option<PathBuf>> {
        let of_image = |within| home_layers(self.image, &self.view.home, within);
        let (store, beneath): (PathBuf, Vec<PathBuf>) = match entry {
            Entry::Private => {
                let folder = stores.layer.join(self.next_name());
                fs::create_dir(&folder)?;
                return Ok(Some(folder));
            }
            Entry::Home => ("home".into(), of_image(&RelPath::root())?),
            Entry::Cache { store, host } => {
                let beneath = of_image(store)?.into_iter().chain(host.iter().map(|host| host.path.clone()));
                (Path::new("home").join(store.as_path()), beneath.collect())
            }
            Entry::Checkout(_) => ("tree".into(), stores.beneath.iter().map(|&layer| layer.into()).collect()),
            _ => return Ok(None),
        };
        let (name, draft) = (self.next_name(), stores.draft.join(&store));
        let target = self.stage.join(&name);
        fs::create_dir(&target)?;
        let lowers: Vec<&Path> = [&draft].into_iter().chain(&beneath).map(|layer| &**layer).collect();
        mount_overlay(&target, &lowers, &stores.layer.join(&store), &stores.layer.join(format!("work-{name}")))?;
        let (Entry::Checkout(checkout), true) = (entry, stores.direct) else { return Ok(Some(target)) };
        let through = self.stage.join(self.next_name());
        fs::create_dir(&through)?;
        bind(&checkout.path, &through)?;
        Ok(Some(self.keep_git_apart(&target, through, &inside(&checkout.path)?)?))
    }

    /// Under `--write direct`, puts the guest's own git folders over the host's.
    fn keep_git_apart(&mut self, overlay: &Path, through: PathBuf, checkout: &RelPath) -> Result<PathBuf> {
        let (ours, real) = (Tree::open(overlay)?, Tree::open(&through)?);
        for repository in &self.view.repositories {
            let dot_git = repository.worktree.join(".git");
            dot_git.lineage().for_each(|step| self.make_known(&checkout.join(step), true));
            let (source, target) =
                (ours.open_at(&dot_git, OFlag::O_PATH, 0)?, real.open_at(&dot_git, OFlag::O_PATH, 0)?);
            bind(&fd_path(&source), &fd_path(&target)).context(crate::error::hinted(
                format!("--write direct cannot keep {dot_git} apart from the host's"),
                "use --write apply in a linked worktree or a submodule",
            ))?;
        }
        Ok(through)
    }

    fn add_entry(&mut self, path: &Path, entry: &Entry, staged: Option<&Path>) -> Result<()> {
        let inner = inside(path)?;
        match entry {
            Entry::Toolchain(source) if self.is_ours(path) && is_small_file(source) => {
                // A copy is cheaper than a mount, which runsc would then clone twice.
                let Ok(mut file) = File::open(&source.path) else { return Ok(()) };
                self.make_folder(&inner.parent().unwrap_or_default())?;
                // Beneath a folder that the draft keeps, an earlier run's copy is there.
                self.root.remove_all(&inner)?;
                let mode = std::os::unix::fs::MetadataExt::mode(&file.metadata()?);
                io::copy(&mut file, &mut self.root.create_file(&inner, mode & 0o555)?)?;
            }
            Entry::Toolchain(source) | Entry::Tool(source) => self.attach(source, &inner, true)?,
            Entry::Grant { source, writable } => self.attach(source, &inner, !writable)?,
            Entry::Checkout(_) | Entry::Home | Entry::Private | Entry::Cache { .. } => {
                self.bind_at(staged.context("no draft")?, true, &inner, false)?;
            }
            Entry::Objects => {
                let folder = Objects::on_stage(self.stage);
                fs::create_dir(&folder)?;
                self.bind_at(&folder, true, &inner, false)?;
            }
            Entry::Memory | Entry::Folder => self.make_folder(&inner)?,
            Entry::Link(target) => {
                self.make_folder(&inner.parent().unwrap_or_default())?;
                self.root.remove_all(&inner)?;
                self.root.create_link(&inner, target.as_os_str().as_encoded_bytes())?;
            }
            Entry::Text(text) => self.place(path, text.as_bytes())?,
            Entry::Covered => self.cover(&inner)?,
        }
        Ok(())
    }

    /// Whether a file at `path` would be this sandbox's own, and not the host's or the draft's.
    fn is_ours(&self, path: &Path) -> bool {
        matches!(self.view.mount_above(path), None | Some(Entry::Home | Entry::Private))
    }

    /// Gives the guest a file, in place of whatever its root has there.
    pub fn place(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        let inner = inside(path)?;
        let mut place = || {
            let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_IN_ROOT);
            let target: OwnedFd = match openat2(&self.root, inner.as_path(), how) {
                Ok(existing) => existing,
                Err(_) if !self.is_ours(path) => return Ok(()),
                Err(_) => {
                    self.make_folder(&inner.parent().unwrap_or_default())?;
                    self.root.write(&inner, content, 0o644)?;
                    if self.is_disposable {
                        return Ok(());
                    }
                    self.root.open_at(&inner, OFlag::O_PATH, 0)?
                }
            };
            // A package may replace the file, as ca-certificates does, and a mount cannot be replaced.
            if !self.is_disposable {
                let mut file = File::create(fd_path(&target))?;
                io::Write::write_all(&mut file, content)?;
                return Ok(file.set_modified(UNIX_EPOCH + Duration::from_nanos(OWN_MTIME as u64))?);
            }
            let file = self.stage.join(self.next_name());
            fs::write(&file, content)?;
            self.bind_read_only(&file, &target)
        };
        place().with_context(|| format!("cannot give the guest {}", path.display()))
    }

    /// Puts an empty file or folder, read-only, over `path`.
    pub fn cover(&mut self, path: &RelPath) -> Result<()> {
        let Some(stamp) = self.root.stamp(path)? else { return Ok(()) };
        self.make_known(path, false);
        let empty = self.stage.join(self.next_name());
        if stamp.kind == Kind::Dir { fs::create_dir(&empty) } else { fs::write(&empty, "") }?;
        self.bind_read_only(&empty, &self.root.open_at(path, OFlag::O_PATH, 0)?)
    }

    /// Makes `path` a mount of its own, which cannot be renamed or replaced.
    pub fn pin(&mut self, path: &RelPath, read_only: bool) -> Result<()> {
        self.make_known(path, !read_only);
        let entry = self.root.open_at(path, OFlag::O_PATH, 0)?;
        bind(&fd_path(&entry), &fd_path(&entry))?;
        Ok(sys::restrict_mounts(&fd_path(&self.root.open_at(path, OFlag::O_PATH, 0)?), read_only)?)
    }

    /// The mounts for config.json.
    pub fn into_guest_mounts(self) -> Vec<(PathBuf, Access)> {
        self.known_to_guest.into_iter().collect()
    }

    fn make_known(&mut self, path: &RelPath, writable: bool) {
        self.known_to_guest.insert(Path::new("/").join(path.as_path()), Access::Shared { writable });
    }

    /// Makes the root itself read-only. The mounts in it have their own settings.
    pub fn seal(&self) -> Result<()> {
        let flags =
            MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        mount(None::<&str>, self.root.path(), None::<&str>, flags, None::<&str>)
            .context("cannot make the root read-only")
    }

    fn attach(&self, source: &Source, path: &RelPath, read_only: bool) -> Result<()> {
        self.bind_at(&source.path, source.is_dir, path, read_only)
    }

    fn bind_at(&self, source: &Path, is_dir: bool, path: &RelPath, read_only: bool) -> Result<()> {
        self.make_folder(&if is_dir { path.clone() } else { path.parent().unwrap_or_default() })?;
        if !is_dir && self.root.stamp(path)?.is_none_or(|stamp| stamp.kind != Kind::File) {
            self.root.write(path, b"", 0o644)?;
        }
        bind(source, &fd_path(&self.root.open_at(path, OFlag::O_PATH, 0)?))?;
        // Opened again, the path leads to the new mount.
        Ok(sys::restrict_mounts(&fd_path(&self.root.open_at(path, OFlag::O_PATH, 0)?), read_only)?)
    }

    /// For a `source` on the stage. A bind takes its settings from the mount it is made of.
    fn bind_read_only(&self, source: &Path, target: &OwnedFd) -> Result<()> {
        bind(source, source)?;
        sys::restrict_mounts(source, true)?;
        bind(source, &fd_path(target))
    }

    /// An image may have a file or a link where a folder must be.
    fn make_folder(&self, path: &RelPath) -> io::Result<()> {
        if self.root.stamp(path)?.is_some_and(|stamp| stamp.kind == Kind::Dir) {
            return Ok(());
        }
        for step in path.lineage() {
            let is_ours = self.is_ours(&Path::new("/").join(step.as_path()));
            if is_ours && self.root.stamp(&step)?.is_some_and(|stamp| stamp.kind != Kind::Dir) {
                self.root.remove_all(&step)?;
            }
        }
        self.root.create_dirs(path)
    }

    fn next_name(&mut self) -> String {
        self.staged += 1;
        self.staged.to_string()
    }
}

fn is_small_file(source: &Source) -> bool {
    !source.is_dir && source.path.metadata().is_ok_and(|file| file.len() <= 1 << 20)
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    Ok(mount(Some(source), target, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)?)
}

/// An absolute guest path, as a path in the root.
pub fn inside(path: &Path) -> Result<RelPath> {
    let plain: PathBuf = path.strip_prefix("/")?.components().collect();
    RelPath::new(plain.as_os_str().as_encoded_bytes())
}
