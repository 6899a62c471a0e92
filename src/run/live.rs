//! The sandboxes that are running: each listens on a socket in the state folder.

use std::fs::{self, File};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::protocol::Request;
use super::{Description, Session};
use crate::checkout::Checkout;
use crate::error::hinted;
use crate::state::{self, Dirs};
use crate::sys;
use crate::text::GuestText;
use crate::tree::{RelPath, Stamp};

const LONGEST_NAME: usize = 64;
const SPARE: &str = "spare-";
const NAMED: &str = "named-";

pub(super) fn folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("live")
}

#[derive(Clone)]
pub(super) struct Address {
    folder: PathBuf,
    name: String,
}

impl Address {
    pub fn new(dirs: &Dirs, name: String) -> Self {
        Self { folder: folder(dirs), name }
    }

    pub fn spare(dirs: &Dirs, fingerprint: &str) -> Self {
        Self::new(dirs, format!("{SPARE}{fingerprint}"))
    }

    pub fn run(dirs: &Dirs, checkout: &Checkout) -> Result<Self> {
        Ok(Self::new(dirs, format!("run-{}-{}", checkout.id(), state::random_hex(6)?)))
    }

    pub fn named(dirs: &Dirs, name: &str) -> Result<Self> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        let hint = format!("use up to {LONGEST_NAME} letters, digits, dots, dashes and underscores");
        let is_sound = is_plain && (1..=LONGEST_NAME).contains(&name.len());
        ensure!(is_sound, hinted(format!("`{}` cannot name a sandbox", GuestText::new(name)), hint));
        Ok(Self::new(dirs, format!("{NAMED}{name}")))
    }

    fn is_run_in(&self, checkout: &Checkout) -> bool {
        self.name.starts_with(&format!("run-{}-", checkout.id()))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// A socket's path may have only 107 bytes, so it is reached through its open folder.
    fn short_path(&self, folder: &File) -> PathBuf {
        sys::fd_path(folder).join(&self.name)
    }

    pub fn connect(&self) -> Option<Session> {
        UnixStream::connect(self.short_path(&File::open(&self.folder).ok()?)).ok().map(Session::new)
    }

    /// `None` if a live keeper has the address.
    pub fn listen(&self) -> Result<Option<UnixListener>> {
        state::create_private_dir(&self.folder)?;
        let Some(folder) = self.vacate()? else { return Ok(None) };
        let bound = UnixListener::bind(self.short_path(&folder));
        bound.map(Some).with_context(|| format!("cannot listen in {}", self.folder.display()))
    }

    /// Removes a dead keeper's socket. Unless a live one is there, gives the folder, locked.
    fn vacate(&self) -> Result<Option<File>> {
        let folder = File::open(&self.folder)?;
        folder.lock()?;
        if self.connect().is_some() {
            return Ok(None);
        }
        self.remove();
        Ok(Some(folder))
    }

    pub fn remove(&self) {
        fs::remove_file(self.folder.join(&self.name)).ok();
    }
}

/// The oldest comes first.
fn addresses(dirs: &Dirs) -> Vec<Address> {
    let names = fs::read_dir(folder(dirs)).into_iter().flatten().flatten();
    let mut found: Vec<_> =
        names.filter_map(|entry| Some(Address::new(dirs, entry.file_name().into_string().ok()?))).collect();
    found.sort_by_cached_key(|address| Stamp::of(&address.folder.join(&address.name)).map(|stamp| stamp.mtime));
    found
}

/// A session with the keeper at `address`. A socket that a killed keeper left is removed.
fn reach(address: &Address) -> Option<Session> {
    address.connect().or_else(|| address.vacate().ok().and(None))
}

pub fn list(dirs: &Dirs) -> Vec<Description> {
    addresses(dirs).iter().filter_map(|address| reach(address)?.describe().ok()).collect()
}

/// Tells the oldest spares to end, so that only `keep` are left.
pub fn stop_spares(dirs: &Dirs, keep: usize) -> Vec<Session> {
    let spares = addresses(dirs).into_iter().filter(|address| address.name.starts_with(SPARE));
    let spares = spares.rev().skip(keep).filter_map(|address| reach(&address));
    spares.filter(|spare| spare.keeper.send(&Request::Stop).is_ok()).collect()
}

/// Brings the draft up to date with the named sandboxes of `checkout`, and with runs that are just ending.
pub fn checkpoint(dirs: &Dirs, checkout: &Checkout) -> Result<()> {
    tell_all(dirs, checkout, &checkpoint_request(dirs, checkout))
}

/// Has the named sandboxes of `checkout` put their work in the draft, where a new run finds it.
/// In a CI job its runs are asked too, so that those of an earlier job end.
pub(super) fn collect_work(dirs: &Dirs, checkout: &Checkout) {
    let is_asked = |to: &&Address| to.name.starts_with(NAMED) || dirs.job.is_some() && to.is_run_in(checkout);
    for session in addresses(dirs).iter().filter(is_asked).filter_map(reach) {
        // What keeps one from it is told by its own next command.
        session.ask(&checkpoint_request(dirs, checkout), &[]).ok();
    }
}

/// Shows the sandboxes of `checkout` what this tool has just written there. Else they could take that and the
/// user's next edit for one change, which would cancel out or conflict with their own.
pub fn catch_up(dirs: &Dirs, checkout: &Checkout) {
    // The writing is done either way, and a sandbox that cannot follow it says so itself.
    tell_all(dirs, checkout, &Request::CatchUp(checkout.root.clone())).ok();
}

/// Has the sandboxes of `checkout` take the host's version of `paths`, after those left the draft.
pub fn refresh(dirs: &Dirs, checkout: &Checkout, paths: &[RelPath]) -> Result<()> {
    tell_all(dirs, checkout, &Request::Refresh(checkout.root.clone(), paths.into()))
}

fn checkpoint_request(dirs: &Dirs, checkout: &Checkout) -> Request {
    Request::Checkpoint { root: checkout.root.clone(), job: dirs.job.clone() }
}

fn tell_all(dirs: &Dirs, checkout: &Checkout, request: &Request) -> Result<()> {
    let concerned = addresses(dirs).into_iter().filter(|to| to.is_run_in(checkout) || to.name.starts_with(NAMED));
    for session in concerned.filter_map(|address| reach(&address)) {
        session.keeper.send(request).ok();
        // A keeper that is ending hangs up once its changes are in the draft.
        if let Ok(Some(super::Reply::Failed(failure))) = session.keeper.receive() {
            return Err(failure.into());
        }
    }
    Ok(())
}
