//! Every path that the guest will have, and where it comes from.

use std::collections::BTreeMap;
use std::env;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};

use super::git::{Objects, Repository};
use super::toolchains;
use crate::checkout::Checkout;
use crate::error::hinted;
use crate::policy::Policy;
use crate::state::Dirs;
use crate::sys;
use crate::tree::{Kind, RelPath, Stamp};
use crate::wire::control::INIT_ROLE;

/// The guest's folder for init, its libraries and the host's git objects.
pub const TOOLS: &str = "/.sandbox";

/// The same limit as the kernel's.
const MOST_LINKS: usize = 40;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    pub user: GuestUser,
    /// Without links.
    pub home: PathBuf,
    /// By guest path, so a folder comes before what is in it.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// The folders of the home that are kept in the draft.
    pub kept: Vec<RelPath>,
    pub repositories: Vec<Repository>,
    /// Starts this binary inside the guest, whatever the root holds.
    pub own_argv: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GuestUser {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    /// The host's path of the same name, read-only.
    Toolchain(Source),
    /// The same, from `--mount`. The host's changes show at once.
    Grant {
        source: Source,
        writable: bool,
    },
    /// Something of the host's under [`TOOLS`], read-only.
    Tool(Source),
    /// The folder of [`super::git::Objects`].
    Objects,
    Checkout(Source),
    Home,
    /// An empty folder for this run.
    Private,
    /// What the draft keeps as `store`, over the host's folder if there is one.
    Cache {
        store: RelPath,
        host: Option<Source>,
    },
    /// A folder in the guest's memory.
    Memory,
    Folder,
    Link(PathBuf),
    Text(String),
    /// An empty folder over one of the host's.
    Covered,
}

/// A host path, with enough about it that a sandbox booted earlier is not used once it was replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub path: PathBuf,
    pub is_dir: bool,
    version: (u64, i64),
}

/// How gVisor treats a mount of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only the guest changes it, so gVisor may cache it.
    Cached {
        writable: bool,
    },
    Shared {
        writable: bool,
    },
    Memory,
}

impl Source {
    pub(super) fn at(path: &Path) -> Option<Self> {
        let stamp = Stamp::of(path).filter(|stamp| matches!(stamp.kind, Kind::Dir | Kind::File))?;
        let is_dir = stamp.kind == Kind::Dir;
        path.to_str()?;
        Some(Self { path: path.into(), is_dir, version: (stamp.ino, if is_dir { 0 } else { stamp.ctime }) })
    }
}

impl Entry {
    /// `None` for what is no mount.
    fn access(&self) -> Option<Access> {
        Some(match self {
            Self::Toolchain(_) => Access::Cached { writable: false },
            Self::Grant { writable, .. } => Access::Shared { writable: *writable },
            Self::Checkout(_) | Self::Home | Self::Private | Self::Cache { .. } => Access::Cached { writable: true },
            Self::Memory => Access::Memory,
            Self::Objects | Self::Tool(_) | Self::Folder | Self::Link(_) | Self::Text(_) | Self::Covered => {
                return None;
            }
        })
    }
}

impl GuestUser {
    fn current() -> Self {
        let is_plain = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        let name = env::var("USER").ok().filter(|name| is_plain(name) && !matches!(&**name, "" | "root"));
        let not_root = |id| if id == 0 { 1000 } else { id };
        let (uid, gid) = (not_root(geteuid().as_raw()), not_root(getegid().as_raw()));
        Self { name: name.unwrap_or_else(|| "sandbox".into()), uid, gid }
    }
}

impl View {
    /// For a command in `checkout`, on the host's toolchains unless the policy names an image.
    pub fn new(policy: &Policy, checkout: &Checkout, dirs: &Dirs) -> Result<Self> {
        let (links, home) = trace(&dirs.home).unwrap_or_else(|| (Vec::new(), dirs.home.clone()));
        ensure!(home.parent().is_some(), hinted("the home folder is /", "set HOME to a folder of your own"));
        let mut view = Self::bare(GuestUser::current(), home)?;
        view.entries.extend(links);
        toolchains::add(&mut view, policy, checkout)?;
        view.add_checkout(checkout, dirs)?;
        for grant in &policy.mount {
            view.add_grant(&grant.path, grant.writable, checkout, dirs)?;
        }
        view.entries.insert(view.home.clone(), view.home_entry());
        view.prune();
        Ok(view)
    }

    /// For root in an image, with no checkout and no home of the user's.
    pub fn for_setup() -> Result<Self> {
        Self::bare(GuestUser { name: "root".into(), uid: 0, gid: 0 }, "/root".into())
    }

    fn bare(user: GuestUser, home: PathBuf) -> Result<Self> {
        let (entries, kept, repositories, own_argv) = Default::default();
        let mut view = Self { user, home, entries, kept, repositories, own_argv };
        view.entries.extend(["/tmp", "/var/tmp", "/run", "/dev/shm"].map(|path| (path.into(), Entry::Memory)));
        view.entries.extend(["/proc", "/sys"].map(|path| (path.into(), Entry::Folder)));
        view.entries.insert("/etc/hosts".into(), Entry::Text("127.0.0.1 localhost sandbox\n::1 localhost\n".into()));
        let loaded = sys::loaded_objects();
        let mut tool = |name: &Path, source: &Path| {
            let path = Path::new(TOOLS).join(name);
            let source = Source::at(source).with_context(|| format!("cannot find {}", source.display()))?;
            view.entries.insert(path.clone(), Entry::Tool(source));
            anyhow::Ok(path.display().to_string())
        };
        let mut own_argv = Vec::new();
        if let Some(loader) = &loaded.loader {
            own_argv.push(tool("lib/ld.so".as_ref(), loader)?);
            own_argv.extend(["--inhibit-cache".into(), "--library-path".into(), format!("{TOOLS}/lib")]);
        }
        for library in &loaded.libraries {
            tool(&Path::new("lib").join(library.file_name().unwrap_or_default()), library)?;
        }
        own_argv.push(tool("init".as_ref(), &env::current_exe().context("cannot find this program's own file")?)?);
        Ok(Self { own_argv, ..view })
    }

    fn add_checkout(&mut self, checkout: &Checkout, dirs: &Dirs) -> Result<()> {
        let root = &checkout.root;
        for ours in [&dirs.state, &dirs.config, &dirs.data, &dirs.cache] {
            if real_path(ours).starts_with(root) {
                let problem = format!("{} is inside the checkout, where the command could read it", ours.display());
                bail!(hinted(problem, "point the XDG_*_HOME variables at folders outside the checkout"));
            }
        }
        let source = Source::at(root).with_context(|| format!("cannot open {}", root.display()))?;
        self.entries.insert(root.clone(), Entry::Checkout(source));
        self.repositories = Repository::find_all(checkout);
        for (index, repository) in self.repositories.iter().enumerate() {
            let objects = Source::at(&repository.dirs.common.join("objects")).context("cannot open git's objects")?;
            self.entries.insert(Objects::folder(), Entry::Objects);
            self.entries.insert(Objects::LINK.into(), Entry::Link(Objects::edition(0)));
            self.entries.insert(Objects::edition(0).join(index.to_string()), Entry::Tool(objects));
        }
        Ok(())
    }

    fn add_grant(&mut self, path: &Path, writable: bool, checkout: &Checkout, dirs: &Dirs) -> Result<()> {
        let refuse = |why: &str, hint: &str| hinted(format!("cannot mount {}: {why}", path.display()), hint);
        let (links, real) = trace(path).context(refuse("it does not exist", "check the path given to --mount"))?;
        if links.iter().any(|(link, _)| link.starts_with(&checkout.root)) && !real.starts_with(&checkout.root) {
            bail!(refuse("a link in the checkout leads out of it", &format!("name {} if you mean it", real.display())));
        }
        let is_system =
            real.parent().is_none() || ["/proc", "/sys", "/dev", TOOLS].iter().any(|top| real.starts_with(top));
        ensure!(!is_system, refuse("the sandbox has its own", "mount a narrower folder"));
        ensure!(real != checkout.root, refuse("it is the checkout", "use --write direct to write through"));
        let source = Source::at(&real).context(refuse("it is not a file or folder", "sockets cannot be shared"))?;
        for ours in [&dirs.state, &dirs.config, &dirs.data, &dirs.cache] {
            let ours = real_path(ours);
            ensure!(!real.starts_with(&ours), refuse("it holds this tool's own records", "copy what you need"));
            if ours.starts_with(&real) {
                crate::state::create_private_dir(&ours)?;
                self.entries.insert(ours.clone(), Entry::Covered);
                // A folder that is a mount cannot be renamed, so the guest cannot swap ours for its own.
                for above in ours.ancestors().skip(1).take_while(|above| writable && *above != real) {
                    self.entries
                        .extend(Source::at(above).map(|source| (above.into(), Entry::Grant { source, writable })));
                }
            }
        }
        self.entries.extend(links);
        self.entries.insert(real, Entry::Grant { source, writable });
        Ok(())
    }

    /// The guest's own, unless the user has mounted the real one.
    fn home_entry(&self) -> Entry {
        self.entries
            .get(&self.home)
            .filter(|entry| matches!(entry, Entry::Grant { .. }))
            .cloned()
            .unwrap_or(Entry::Home)
    }

    /// Drops what an entry above it already shows.
    fn prune(&mut self) {
        let all = std::mem::take(&mut self.entries);
        for (path, entry) in all {
            let is_shown = matches!(entry, Entry::Toolchain(_) | Entry::Link(_) | Entry::Folder);
            let is_redundant = match self.mount_above(&path) {
                Some(Entry::Toolchain(_)) => is_shown,
                Some(Entry::Cache { host: Some(_), .. }) => is_shown,
                Some(Entry::Grant { .. }) => is_shown || matches!(entry, Entry::Private | Entry::Cache { .. }),
                Some(Entry::Checkout(_)) => !matches!(entry, Entry::Grant { .. }),
                _ => false,
            };
            if !is_redundant {
                self.entries.insert(path, entry);
            }
        }
    }

    /// The mount that `path` lies in; `None` for the root.
    pub fn mount_above(&self, path: &Path) -> Option<&Entry> {
        path.ancestors().skip(1).filter_map(|above| self.entries.get(above)).find(|entry| entry.access().is_some())
    }

    /// The mounts that gVisor must know of. The rest are seen through one of these, and cost it nothing.
    pub fn guest_mounts(&self, direct: bool) -> Vec<(&Path, Access)> {
        let mut mounts: Vec<(&Path, Access)> = Vec::new();
        for (path, entry) in &self.entries {
            let through = direct && matches!(entry, Entry::Checkout(_));
            let Some(access) = (if through { Some(Access::Shared { writable: true }) } else { entry.access() }) else {
                continue;
            };
            let above = mounts.iter().rfind(|(above, _)| path.starts_with(above));
            let is_served = match (above.map_or(Access::Cached { writable: false }, |(_, above)| *above), access) {
                (Access::Cached { writable: above }, Access::Cached { writable }) => above || !writable,
                _ => false,
            };
            if !is_served {
                mounts.push((path, access));
            }
        }
        mounts
    }

    /// /etc/passwd and /etc/group: the guest's user first, then the image's accounts, if it has any.
    pub fn accounts(&self, passwd: Option<Vec<u8>>, group: Option<Vec<u8>>) -> [(&'static str, Vec<u8>); 2] {
        let GuestUser { name, uid, gid } = &self.user;
        let home = self.home.display().to_string().replace([':', '\n'], "_");
        let users = passwd.unwrap_or("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n".into());
        let groups = group.unwrap_or("root:x:0:\nnogroup:x:65534:\n".into());
        [
            ("/etc/passwd", [format!("{name}:x:{uid}:{gid}::{home}:/bin/sh\n").into(), users].concat()),
            ("/etc/group", [format!("{name}:x:{gid}:\n").into(), groups].concat()),
        ]
    }

    /// The links that the host cannot make, because their folder is in the guest's memory.
    pub fn links_in_memory(&self) -> Vec<(PathBuf, PathBuf)> {
        let link = |(path, entry): (&PathBuf, &Entry)| match (entry, self.mount_above(path)) {
            (Entry::Link(target), Some(Entry::Memory)) => Some((path.clone(), target.clone())),
            _ => None,
        };
        self.entries.iter().filter_map(link).collect()
    }

    pub fn init_argv(&self) -> Vec<String> {
        [&self.own_argv[..], &[INIT_ROLE.into()]].concat()
    }

    /// The paths of the checkout at `root` that `--mount` names.
    pub fn grants_within(&self, root: &Path) -> Vec<RelPath> {
        let grants = self.entries.iter().filter(|(_, entry)| matches!(entry, Entry::Grant { .. }));
        let inner = grants.filter_map(|(path, _)| path.strip_prefix(root).ok());
        inner.filter_map(|path| RelPath::new(path.as_os_str().as_encoded_bytes()).ok()).collect()
    }
}

/// The links on the way to an existing `path`, as entries, and the path without them.
pub(super) fn trace(path: &Path) -> Option<(Vec<(PathBuf, Entry)>, PathBuf)> {
    // Most paths have no link, and one call says so.
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    match openat2(AT_FDCWD, path, how) {
        Ok(_) if !path.components().any(|part| part == Component::ParentDir) => {
            return Some((Vec::new(), path.components().collect()));
        }
        Err(Errno::ENOENT) => return None,
        _ => Stamp::of(path).map(drop)?,
    }
    let (mut links, mut real, mut rest) = (Vec::new(), PathBuf::new(), path.to_owned());
    loop {
        let mut parts = rest.components();
        match parts.next() {
            None => return Some((links, real)),
            Some(Component::ParentDir) => drop(real.pop()),
            Some(Component::CurDir) => {}
            Some(part) => real.push(part),
        }
        rest = match real.read_link() {
            Ok(target) => {
                (links.len() < MOST_LINKS && real.to_str().and(target.to_str()).is_some()).then_some(())?;
                links.push((real.clone(), Entry::Link(target.clone())));
                real.pop();
                target.join(parts.as_path())
            }
            Err(_) => parts.as_path().into(),
        };
    }
}

/// `path` without links, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let resolved =
        |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?).components().collect());
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.into())
}
