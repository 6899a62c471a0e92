//! Fetching gVisor's latest release, checked against the checksum published beside it.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::MultiProgress;
use reqwest::{Client, Response};
use ring::digest;

use super::managed::{Fetched, Job, vet};
use super::transfer;
use crate::error::hinted;
use crate::tree::{RelPath, Tree};

/// The variable that replaces [`RELEASES`].
pub(super) const MIRROR: &str = "SANDBOX_RUNSC_MIRROR";
const RELEASES: &str = "https://storage.googleapis.com/gvisor/releases/release/latest";
/// The checksum comes first and is tiny, so this is how long an unreachable host delays the next source.
const FIRST_ANSWER: Duration = Duration::from_secs(5);
/// For the archive, and for its content.
const MAX_BYTES: u64 = 2 << 30;

pub(super) fn fetch(job: &Job<'_>) -> Result<Fetched> {
    let base = std::env::var(MIRROR).ok().filter(|base| !base.is_empty()).unwrap_or_else(|| RELEASES.into());
    let url = format!("{}/{}/gvisor.tar.bz2", base.trim_end_matches('/'), std::env::consts::ARCH);
    let archive = job.scratch.join("gvisor.tar.bz2");
    let id = transfer::Runtime::start()?.block_on(async {
        let client = client_for(&url)?;
        let checksum = published_checksum(&client, &url).await?;
        let id = checksum[..16].to_owned();
        if job.current_id == Some(&id) {
            return Ok(None);
        }
        let response = client.get(&url).send().await?.error_for_status()?;
        if save(response, &archive, job.progress).await? != checksum {
            bail!(hinted("the download does not match its published checksum", "try again; nothing was installed"));
        }
        Ok(Some(id))
    })?;
    let Some(id) = id else { return Ok(Fetched::AlreadyCurrent) };
    let folder = job.scratch.join("release");
    unpack(&archive, &folder, job.progress).context("cannot unpack the release")?;
    vet(&folder)?;
    Ok(Fetched::New { id, folder })
}

/// The checksum comes from the same server as the archive, so only TLS vouches for either.
fn client_for(url: &str) -> Result<Client> {
    let unusable = || hinted(format!("{MIRROR} is not an https URL"), "plain http is accepted on loopback only");
    let url = url::Url::parse(url).with_context(unusable)?;
    let is_local = url.host_str().is_some_and(transfer::is_loopback);
    ensure!(url.scheme() == "https" || url.scheme() == "http" && is_local, unusable());
    let builder = Client::builder().connect_timeout(transfer::CONNECT_TIMEOUT).read_timeout(transfer::READ_TIMEOUT);
    Ok(if is_local { builder.no_proxy() } else { builder.https_only(true) }.build()?)
}

async fn published_checksum(client: &Client, url: &str) -> Result<String> {
    const HEX_DIGITS: usize = 2 * digest::SHA512_OUTPUT_LEN;
    let hint = format!("check the network and HTTPS_PROXY, name a mirror in {MIRROR}, or use --from apt");
    let response = client.get(format!("{url}.sha512")).timeout(FIRST_ANSWER).send().await;
    let mut response =
        response.and_then(Response::error_for_status).context(hinted("it does not answer with a release", hint))?;
    let mut text = Vec::new();
    while text.len() < HEX_DIGITS
        && let Some(chunk) = response.chunk().await?
    {
        text.extend(chunk);
    }
    let checksum = text.get(..HEX_DIGITS).and_then(|digits| hex::decode(digits).ok());
    Ok(hex::encode(checksum.context("the published checksum is not a SHA-512")?))
}

/// Writes the body to `path`, and gives its SHA-512.
async fn save(mut response: Response, path: &Path, progress: &MultiProgress) -> Result<String> {
    let bar = transfer::bar(progress, "downloading runsc", response.content_length());
    let (mut file, mut hash) = (File::create(path)?, digest::Context::new(&digest::SHA512));
    while let Some(chunk) = response.chunk().await? {
        bar.inc(chunk.len() as u64);
        ensure!(bar.position() <= MAX_BYTES, "the download is larger than 2 GiB");
        hash.update(&chunk);
        file.write_all(&chunk)?;
    }
    Ok(hex::encode(hash.finish()))
}

/// Takes `runsc` and its sidecars, readable by all: as root, runsc runs them as another user.
fn unpack(archive: &Path, folder: &Path, progress: &MultiProgress) -> Result<()> {
    let file = File::open(archive)?;
    let bar = transfer::bar(progress, "unpacking runsc", Some(file.metadata()?.len()));
    let content = bzip2::bufread::MultiBzDecoder::new(BufReader::new(bar.wrap_read(file)));
    std::fs::create_dir(folder)?;
    let tree = Tree::open(folder)?;
    for entry in tar::Archive::new(content.take(MAX_BYTES)).entries()? {
        let mut entry = entry?;
        let name = entry.path_bytes().into_owned();
        let name = name.strip_prefix(b"./").unwrap_or(&name);
        if entry.header().entry_type().is_file() && (name == b"runsc" || name.starts_with(b"gvisor-bin/")) {
            let path = RelPath::new(name)?;
            let parent = path.parent().unwrap_or_default();
            tree.create_dirs(&parent)?;
            tree.set_mode(&parent, 0o755)?;
            io::copy(&mut entry, &mut tree.create_file(&path, 0o755)?)?;
        }
    }
    Ok(())
}
