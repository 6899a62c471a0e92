//! Trust stores for Java, which reads no PEM bundle and announces any option given in a variable.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::CertificateDer;

use super::bundles::open_in;
use crate::egress::GuestFile;

/// Folders that hold one JDK in each entry.
const JDK_FOLDERS: [&str; 3] = ["/usr/lib/jvm", "/usr/java", "/opt/java"];

/// The JDK that the user's shell would run.
pub fn java_home(is_needed: bool) -> Option<PathBuf> {
    let on_path = || Some(which::which_global("java").ok()?.canonicalize().ok()?.parent()?.parent()?.into());
    let home: PathBuf = is_needed.then(|| std::env::var_os("JAVA_HOME").map(Into::into).or_else(on_path))??;
    (home.is_absolute() && home.to_str().is_some()).then_some(home)
}

/// One in place of the `cacerts` of each JDK in the guest's root.
pub fn trust_stores(certificates: &[&CertificateDer<'_>], root: &Path, java_home: Option<&Path>) -> Vec<GuestFile> {
    let in_folder = |folder: &'static str| {
        let entries = fs::read_dir(root.join(&folder[1..])).into_iter().flatten().flatten();
        entries.take(64).map(move |entry| Path::new(folder).join(entry.file_name()))
    };
    let homes = JDK_FOLDERS.into_iter().flat_map(in_folder).chain(java_home.map(Into::into));
    let paths = homes.flat_map(|home| ["lib", "jre/lib"].map(|lib| home.join(lib).join("security/cacerts")));
    // A distribution links all its JDKs to one file.
    let mut stores = std::collections::BTreeMap::new();
    for path in paths {
        if let Some(found) = open_in(root, &path).and_then(|file| file.metadata().ok()) {
            stores.entry((found.dev(), found.ino())).or_insert(path);
        }
    }
    stores.into_values().map(|path| GuestFile { path, content: key_store(certificates) }).collect()
}

/// The JKS format, version 2, which every JDK reads, under the password that they all use.
fn key_store(certificates: &[&CertificateDer<'_>]) -> Vec<u8> {
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [0xfeed_feed, 2, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (number, der) in certificates.iter().enumerate() {
        let (alias, date, length) = (text(&format!("ca-{number}")), [0; 8], (der.len() as u32).to_be_bytes());
        store.extend([&TRUSTED_CERTIFICATE.to_be_bytes()[..], &alias, &date, &text("X.509"), &length, der].concat());
    }
    let password: Vec<u8> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    store.extend(digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password[..], b"Mighty Aphrodite", &store].concat()).as_ref());
    store
}
