//! The files and variables that make the guest trust the host's CAs and the run's own.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use rustls::pki_types::CertificateDer;

use super::java;
use super::trust::{BUNDLE_VARIABLES, NODE_VARIABLE, SYSTEM_BUNDLES, Trust, certificates};
use crate::egress::{GuestFile, NetPlan};

const BUNDLE: &str = "/etc/sandbox/ca-bundle.pem";
/// The run's CA and, if any host is allowed, those that the user named.
pub const RUN_CA: &str = "/etc/sandbox/ca.pem";

impl Trust {
    pub fn guest_files(&self, own: &CertificateDer<'static>, plan: &NetPlan, root: &Path) -> Vec<GuestFile> {
        let present: Vec<_> =
            SYSTEM_BUNDLES.iter().filter_map(|path| Some((*path, open_in(root, path.as_ref())?))).collect();
        let mut guests = present.first().map(|(_, file)| certificates(file)).unwrap_or_default();
        // An image knows nothing of a company's CA, and some have none at all.
        let is_offline = plan.routes().is_empty();
        if !is_offline {
            guests.extend(Self::system());
        }
        let mut seen = HashSet::new();
        let all: Vec<_> =
            [own].into_iter().chain(&guests).chain(&self.named).filter(|der| seen.insert(&der[..])).collect();

        let bundle = pem(all.iter().copied());
        let paths = [BUNDLE, SYSTEM_BUNDLES[0]].into_iter().chain(present.iter().map(|(path, _)| *path));
        let mut paths: Vec<_> = paths.collect();
        paths.dedup();
        let mut files: Vec<_> =
            paths.into_iter().map(|path| GuestFile { path: path.into(), content: bundle.clone() }).collect();
        let named = self.named.iter().filter(|_| !is_offline);
        files.push(GuestFile { path: RUN_CA.into(), content: pem([own].into_iter().chain(named)) });
        if !is_offline {
            files.extend(java::trust_stores(&all, root, plan.java_home.as_deref()));
        }
        files
    }

    pub fn guest_env(plan: &NetPlan) -> impl Iterator<Item = (String, String)> + use<> {
        // Node starts slower with this set. With no host allowed, npm gets the CA from its own settings.
        let for_node = (!plan.routes().is_empty() || !plan.trusted.is_empty()).then_some((NODE_VARIABLE, RUN_CA));
        let pairs = BUNDLE_VARIABLES.into_iter().map(|name| (name, BUNDLE)).chain(for_node);
        pairs.map(|(name, path)| (name.into(), path.into()))
    }
}

fn pem<'a>(certificates: impl IntoIterator<Item = &'a CertificateDer<'static>>) -> Vec<u8> {
    let mut text = Vec::new();
    for certificate in certificates {
        text.extend(b"-----BEGIN CERTIFICATE-----\n");
        STANDARD.encode(certificate).as_bytes().chunks(64).for_each(|line| text.extend(line.iter().chain(b"\n")));
        text.extend(b"-----END CERTIFICATE-----\n");
    }
    text
}

/// A regular file as the guest would find it: an image's links must not lead to the host's files.
pub(super) fn open_in(root: &Path, path: &Path) -> Option<File> {
    let open = |flags| {
        let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_IN_ROOT);
        openat2(File::open(root).ok()?, path, how).ok().map(File::from)
    };
    open(OFlag::O_PATH)?.metadata().ok()?.is_file().then(|| open(OFlag::O_RDONLY | OFlag::O_NONBLOCK))?
}
