//! Choosing the host's toolchains and caches, by `profiles/toolchains.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::Result;
use serde::Deserialize;

use super::environment::granted;
use super::view::{Entry, Source, View, trace};
use crate::checkout::Checkout;
use crate::policy::Policy;
use crate::tree::RelPath;

pub(super) static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("../../profiles/toolchains.toml")).expect("a built-in table"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    system: Vec<PathBuf>,
    blank: Vec<PathBuf>,
    empty: Vec<PathBuf>,
    pub variables: Vec<String>,
    path: PathRules,
    pub tool: Vec<Tool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PathRules {
    never_beneath: Vec<PathBuf>,
    markers: Vec<PathBuf>,
    siblings: Vec<PathBuf>,
    /// What to show of an installation, by the path that gives it away.
    layouts: BTreeMap<PathBuf, Vec<PathBuf>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Tool {
    folder: String,
    pub variable: Option<String>,
    show: Vec<String>,
    cache: Vec<String>,
    keep: Vec<String>,
    empty: Vec<String>,
}

struct Chooser<'a> {
    view: &'a mut View,
    checkout: &'a Path,
    /// False under an image, which brings its own toolchains.
    on_host: bool,
    with_caches: bool,
}

pub(super) fn add(view: &mut View, policy: &Policy, checkout: &Checkout) -> Result<()> {
    let on_host = policy.image.is_none();
    let mut chooser = Chooser { view, checkout: &checkout.root, on_host, with_caches: policy.caches };
    if on_host {
        TABLE.system.iter().for_each(|path| chooser.show_matching(path));
        for (name, value) in granted(policy) {
            match name.to_str() {
                Some("PATH") => env::split_paths(&value).for_each(|folder| chooser.show_path_entry(&folder)),
                Some(name) if TABLE.variables.iter().any(|known| known == name) => chooser.show(value.as_ref()),
                _ => {}
            }
        }
        for (_, real) in TABLE.blank.iter().filter_map(|path| trace(path)) {
            chooser.view.entries.insert(real, Entry::Text(String::new()));
        }
        let present = TABLE.empty.iter().filter(|folder| folder.is_dir());
        chooser.view.entries.extend(present.map(|folder| (folder.clone(), Entry::Folder)));
        chooser.view.entries.insert("/var/run".into(), Entry::Link("/run".into()));
        chooser.view.entries.insert("/etc/mtab".into(), Entry::Link("/proc/self/mounts".into()));
        chooser.view.entries.insert("/etc/hostname".into(), Entry::Text("sandbox\n".into()));
        let lookups = "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n";
        chooser.view.entries.insert("/etc/nsswitch.conf".into(), Entry::Text(lookups.into()));
    }
    TABLE.tool.iter().try_for_each(|tool| chooser.add_tool(tool))
}

impl Chooser<'_> {
    /// The real path, after its links have been added. A path that the checkout has a say in gives none.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let (links, real) = trace(path).filter(|_| path.is_absolute())?;
        let steps = || links.iter().map(|(link, _)| link).chain([&real]);
        if steps().any(|step| {
            step.starts_with(self.checkout) || ["/proc", "/sys", "/dev"].iter().any(|top| step.starts_with(top))
        }) {
            return None;
        }
        self.view.entries.extend(links);
        Some(real)
    }

    fn show(&mut self, path: &Path) {
        let Some(source) =
            self.follow(path).filter(|real| !self.view.home.starts_with(real)).and_then(|real| Source::at(&real))
        else {
            return;
        };
        self.view.entries.entry(source.path.clone()).or_insert(Entry::Toolchain(source));
    }

    fn show_matching(&mut self, pattern: &Path) {
        let prefix = pattern.file_name().and_then(|name| name.to_str()?.strip_suffix('*'));
        let Some((prefix, folder)) = prefix.zip(pattern.parent()) else { return self.show(pattern) };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
                self.show(&entry.path());
            }
        }
    }

    fn show_path_entry(&mut self, folder: &Path) {
        let rules = &TABLE.path;
        if rules.never_beneath.iter().any(|top| folder.starts_with(top)) || !folder.is_dir() {
            return;
        }
        self.show(folder);
        let Some(prefix) = folder.parent().filter(|_| folder.ends_with("bin") && !folder.starts_with("/usr")) else {
            return;
        };
        let is_marked = || rules.markers.iter().any(|marker| prefix.join(marker).exists());
        let is_shared = self.view.home.starts_with(prefix) || prefix.ends_with(".local");
        if is_shared {
            return self.show(&prefix.join("lib/node_modules"));
        }
        if prefix.parent().is_some_and(|above| above.starts_with("/opt")) || is_marked() {
            rules.siblings.iter().for_each(|sibling| self.show(&prefix.join(sibling)));
        }
        let layouts = rules.layouts.iter().filter(|(marker, _)| prefix.join(marker).exists());
        layouts.flat_map(|(_, parts)| parts).for_each(|part| self.show(&prefix.join(part)));
    }

    fn add_tool(&mut self, tool: &Tool) -> Result<()> {
        let usual = self.view.home.join(&tool.folder);
        let named = tool.variable.as_ref().and_then(env::var_os).map(PathBuf::from).filter(|path| path.is_absolute());
        let on_host = named.unwrap_or_else(|| usual.clone());
        if on_host.starts_with(self.checkout) {
            return Ok(());
        }
        // Under an image the tool's variable is not passed on, so its caches go to the usual place.
        let base = if self.on_host { self.follow(&on_host) } else { None }.unwrap_or_else(|| usual.clone());
        let is_moved = base != usual;
        if is_moved
            && !self.view.home.starts_with(&base)
            && let Some(Entry::Toolchain(_)) = self.view.entries.insert(base.clone(), Entry::Private)
        {
            // The folder itself is on PATH.
            self.show_matching(&base.join("*"));
        }
        if self.on_host && on_host.is_dir() {
            tool.show.iter().for_each(|name| self.show_matching(&base.join(name)));
            self.view.entries.extend(tool.empty.iter().map(|name| (base.join(name), Entry::Folder)));
        }
        for (name, shared) in
            tool.keep.iter().map(|name| (name, false)).chain(tool.cache.iter().map(|name| (name, true)))
        {
            let store = RelPath::new(&tool.folder)?.join(name);
            let path: PathBuf = base.join(name).components().collect();
            let host = Source::at(&on_host.join(name)).filter(|host| shared && self.with_caches && host.is_dir);
            if self.checkout.starts_with(&path) && host.is_some() {
                continue;
            }
            let is_kept_already = self.view.kept.iter().any(|kept| store.is_within(kept));
            // pnpm keeps its store in the folder that is on PATH.
            let is_shown = matches!(self.view.mount_above(&path), Some(Entry::Toolchain(_))) && path.is_dir();
            if host.is_some() || is_shown || is_moved && !is_kept_already {
                self.view.entries.insert(path, Entry::Cache { store: store.clone(), host });
            } else if is_kept_already {
                continue;
            }
            if !self.view.kept.contains(&store) {
                self.view.kept.push(store);
            }
        }
        Ok(())
    }
}
