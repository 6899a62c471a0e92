//! Mounting an overlay.

use std::fs;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};

use crate::runsc::{NamespaceStep, explain_namespace_failure};
use crate::tree::Tree;

/// `lowers` go from top to bottom. `work` is made, and must be on the same mount as `upper`.
pub fn mount_overlay(target: &Path, lowers: &[&Path], upper: &Path, work: &Path) -> Result<()> {
    fs::create_dir_all(work).with_context(|| format!("cannot create {}", work.display()))?;
    let open = |path: &Path| Tree::open(path).with_context(|| format!("cannot open {}", path.display()));
    let layers = [upper, work].iter().chain(lowers).map(|path| open(path)).collect::<Result<Vec<_>>>()?;
    // Descriptors are short, and hold no comma or colon that the options would have to escape.
    let names: Vec<_> =
        layers.iter().map(|layer| format!("/proc/self/fd/{}", std::os::fd::AsFd::as_fd(layer).as_raw_fd())).collect();
    // `volatile` spares the sync of the whole file system that an unmount would otherwise make.
    let fixed = "userxattr,volatile,index=off,xino=off";
    let options = format!("{fixed},upperdir={},workdir={},lowerdir={}", names[0], names[1], names[2..].join(":"));
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("sandbox"), target, Some("overlay"), flags, Some(&*options))
        .map_err(|errno| explain_namespace_failure(NamespaceStep::Overlay, errno).into())
}
