//! From a plan to a booted sandbox: mounts, config.json, runsc.

use std::fs;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use super::guest::Guest;
use super::namespaces;
use super::workspace::{SharedWorkspace, Workspace};
use crate::audit::Tracer;
use crate::bundle::{self, Mount, Process};
use crate::egress::Network;
use crate::image::{Image, Lease};
use crate::limits::{self, Cage, Watchdog};
use crate::rootfs::{Access, Assembly, Base};
use crate::run::protocol::Start;
use crate::run::{Notice, Plan, Work};
use crate::runsc::spare_waits;
use crate::wire::control::{Boot, ToInit};

/// The fields are dropped in order: the guest dies before its files are removed.
pub struct Sandbox<'a> {
    pub plan: &'a Plan,
    pub guest: Guest,
    /// `None` while an image is being set up.
    pub workspace: Option<SharedWorkspace>,
    /// Until the sandbox is claimed.
    pub network: Option<(Network, UnixStream)>,
    pub tracer: Option<Tracer>,
    pub watchdog: Option<Watchdog>,
    pub cage: &'a Cage,
    /// The folder that takes the guest's writes.
    pub writes_to: PathBuf,
    pub started: jiff::Timestamp,
    _image: Option<Lease>,
}

impl<'a> Sandbox<'a> {
    /// Returns while runsc is still booting.
    pub fn boot(plan: &'a Plan, start: &Start, cage: &'a Cage) -> Result<Self> {
        let stage = plan.dirs.state.join("stage");
        namespaces::mount_stage(&stage)?;
        let stage = stage.canonicalize()?;
        // Relative paths keep the sockets there within the length that the kernel allows.
        std::env::set_current_dir(&stage)?;
        let tracer = Tracer::listen(".".as_ref(), &plan.runsc.version)?;
        let mut guest = start_runsc(plan, &stage, cage, &tracer)?;
        let image = plan.image.as_ref().map(Image::hold).transpose()?;
        let mut workspace = plan.checkout().map(|checkout| Workspace::open(plan, checkout, &stage)).transpose()?;
        if let (Some(workspace), Start::InOrder) = (&mut workspace, start) {
            workspace.begin()?;
        }
        let (writes_to, root_upper) = match (&plan.work, &workspace) {
            (Work::Setup { upper, .. }, _) => (upper.clone(), upper.clone()),
            (Work::Checkout(_), workspace) => {
                let scratch = workspace.as_ref().context("no workspace")?.scratch();
                (scratch.into(), scratch.join("root"))
            }
        };
        let (network, mounts) = mount_root(plan, &stage, &root_upper, workspace.as_mut())?;
        write_config(plan, &stage, mounts)?;
        guest.open_gate()?;

        let ((proxy_end, relay_end), (edits, init_end)) = (UnixStream::pair()?, UnixStream::pair()?);
        let (user, limits) = (&plan.view.user, &plan.policy.limits);
        let boot = Boot {
            uid: user.uid,
            gid: user.gid,
            max_processes: limits::max_processes(limits),
            links: plan.view.links_in_memory(),
            net: network.guest_config(),
        };
        // If runsc has failed already, waiting for init says why.
        guest.init.send_with(&ToInit::Boot(boot), &[relay_end.as_fd(), init_end.as_fd()]).ok();
        if let Some(workspace) = &mut workspace {
            workspace.connect(edits, &stage)?;
            workspace.catch_up()?;
        }
        let workspace = workspace.map(|workspace| Arc::new(Mutex::new(workspace)));
        Ok(Self {
            plan,
            guest,
            workspace,
            network: Some((network, proxy_end)),
            tracer: Some(tracer),
            watchdog: None,
            cage,
            writes_to,
            started: jiff::Timestamp::now(),
            _image: image,
        })
    }

    /// Brings the guest's view up to this moment. False if the sandbox cannot serve any more.
    pub fn claim(&mut self) -> Result<bool> {
        let is_current = self.with_workspace(Workspace::begin)?.unwrap_or(true);
        if is_current {
            self.wait_until_ready()?;
        }
        Ok(is_current)
    }

    pub fn wait_until_ready(&mut self) -> Result<()> {
        if self.watchdog.is_none() {
            self.guest.wait_until_ready()?;
            self.watchdog = Some(Watchdog::attach(self.cage)?);
        }
        Ok(())
    }

    pub fn take_notices(&self) -> Result<Vec<Notice>> {
        Ok(self.with_workspace(|workspace| Ok(std::mem::take(&mut workspace.notices)))?.unwrap_or_default())
    }

    pub fn with_workspace<T>(&self, act: impl FnOnce(&mut Workspace) -> Result<T>) -> Result<Option<T>> {
        self.workspace
            .as_ref()
            .map(|workspace| act(&mut *workspace.lock().ok().context("the workspace is broken")?))
            .transpose()
    }
}

fn mount_root(
    plan: &Plan,
    stage: &Path,
    upper: &Path,
    workspace: Option<&mut Workspace>,
) -> Result<(Network, Vec<(PathBuf, Access)>)> {
    let base = plan.image.as_ref().map_or(Base::Empty, |image| Base::Image { layers: &image.layers, upper });
    let mut assembly = Assembly::begin(&plan.view, stage, base)?;
    match workspace {
        Some(workspace) => workspace.mount(&mut assembly)?,
        None => assembly.add_entries(None)?,
    }
    let network = Network::prepare(&plan.network, assembly.root().path())?;
    network.guest_files().iter().try_for_each(|file| assembly.place(&file.path, &file.content))?;
    if plan.checkout().is_some() {
        assembly.seal()?;
    }
    Ok((network, assembly.into_guest_mounts()))
}

fn write_config(plan: &Plan, stage: &Path, mounts: Vec<(PathBuf, Access)>) -> Result<()> {
    let root = stage.join("root");
    let mounts = mounts.into_iter().map(|(path, access)| Mount {
        source: root.join(path.strip_prefix("/").unwrap_or(&path)),
        path,
        access,
    });
    let mounts: Vec<_> = mounts.collect();
    let process = Process::Init { argv: plan.view.init_argv(), runsc: &plan.runsc };
    let config = bundle::config(&root, plan.checkout().is_some(), process, &mounts, plan.policy.limits.memory)?;
    fs::write(stage.join("config.json"), serde_json::to_vec(&config)?)?;
    Ok(())
}

fn start_runsc(plan: &Plan, stage: &Path, cage: &Cage, tracer: &Tracer) -> Result<Guest> {
    let is_shared =
        plan.view.guest_mounts(plan.is_direct()).iter().any(|(_, access)| matches!(access, Access::Shared { .. }));
    let mut runsc = Command::new(&plan.runsc.path);
    runsc.env_clear().args(bundle::runsc_flags(&plan.runsc, plan.policy.platform, is_shared));
    runsc.arg("--pod-init-config").arg(tracer.config());
    cage.confine(&mut runsc, stage)?;
    namespaces::run_as_root(&mut runsc);
    spare_waits(&mut runsc, plan.policy.platform);
    Guest::start(runsc, stage, plan.policy.platform)
}
