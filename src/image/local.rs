//! Images in files: an OCI layout as a folder or a tar, and the archive that `docker save` writes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use oci_client::Reference;
use serde::Deserialize;

use super::budget::Budget;
use super::digest::Digest;
use super::fetch::{Compression, decompress};
use super::location::{Format, Place};
use super::manifest::{self, Address, Blob, Contents, Descriptor, Document, Source, read_document};
use super::unpack::clean;
use crate::error::hinted;
use crate::text::GuestText;
use crate::tree::RelPath;

/// An archive holds a few files for each layer.
const MAX_MEMBERS: usize = 10_000;

enum Files {
    Folder(PathBuf),
    Archive { file: File, members: HashMap<RelPath, Member> },
}

enum Member {
    Bytes {
        offset: u64,
        size: u64,
    },
    /// `docker save` writes a repeated layer as a link to the first.
    Link(RelPath),
}

/// An entry of a Docker archive's `manifest.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

pub(super) fn open(place: &Place<'_>, scratch: &Path) -> Result<(Box<dyn Source>, Contents)> {
    let files = match place.format {
        Format::OciFolder => Files::Folder(place.path.clone()),
        _ => Files::archive(&place.path, scratch).context("cannot read it as a tar archive")?,
    };
    let contents = match place.format {
        Format::DockerArchive => saved_contents(&files, place.name)?,
        _ => layout_contents(&files, place.name)?,
    };
    Ok((Box::new(files), contents))
}

fn layout_contents(files: &Files, tag: Option<&str>) -> Result<Contents> {
    let tag_of = |entry: &Descriptor| entry.annotations.as_ref()?.get("org.opencontainers.image.ref.name").cloned();
    let index: Document = manifest::parse(&files.document("index.json")?, "index.json")?;
    let mut entries = index.manifests.unwrap_or_default();
    entries.retain(Descriptor::leads_to_image);
    let mut tags: Vec<String> = entries.iter().filter_map(tag_of).collect();
    tags.sort();
    tags.dedup();
    entries.retain(|entry| tag.map_or(tags.len() <= 1, |tag| tag_of(entry).as_deref() == Some(tag)));
    ensure!(!entries.is_empty(), not_one_image(tag, &tags));
    let digest = manifest::choose_platform(&entries)?.digest()?;
    Contents::read(files, digest.clone(), files.manifest(&digest)?)
}

fn saved_contents(files: &Files, name: Option<&str>) -> Result<Contents> {
    let mut saved: Vec<Saved> = manifest::parse(&files.document("manifest.json")?, "manifest.json")?;
    let names: Vec<String> = saved.iter().flat_map(|image| image.repo_tags.iter().flatten().cloned()).collect();
    if let Some(name) = name {
        let in_full = |name: &str| name.parse::<Reference>().map_or(name.into(), |reference| reference.whole());
        saved.retain(|image| image.repo_tags.iter().flatten().any(|tag| in_full(tag) == in_full(name)));
    }
    let [image] = &saved[..] else { bail!(not_one_image(name, &names)) };
    let configuration = files.document(&image.config)?;
    // The configuration's file is named after its digest, and holds those of the layers.
    let named = image.config.rsplit(['/', ':']).next().unwrap_or_default().trim_end_matches(".json");
    let digest = Digest::try_from(format!("sha256:{named}")).unwrap_or_else(|_| Digest::of(&configuration));
    read_document(digest.verify(&configuration[..]))?;
    let blob = |name: &String| Ok(Blob { size: files.open(name)?.1, address: Address::File(name.clone()) });
    Contents::new(digest, &configuration, image.layers.iter().map(blob).collect::<Result<_>>()?)
}

fn not_one_image(wanted: Option<&str>, names: &[String]) -> crate::error::Hinted {
    let problem = wanted.map_or("it does not hold exactly one image".into(), |name| format!("it holds no `{name}`"));
    match names {
        [] => hinted(problem, "save one image to it, and leave the name out"),
        _ => hinted(problem, format!("end the reference with `:` and one of {}", GuestText::new(&names.join(", ")))),
    }
}

/// Opens a regular file. A pipe in its place does not block.
fn open_regular(path: &Path) -> Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    ensure!(file.metadata()?.is_file(), "it is not a regular file");
    Ok(file)
}

impl Files {
    fn archive(path: &Path, scratch: &Path) -> Result<Self> {
        let budget = Budget::default();
        let mut file = open_regular(path)?;
        let mut start = BufReader::new(file.try_clone()?);
        if Compression::of(start.fill_buf()?).is_some() {
            // Members are read in another order than they are stored in.
            file = tempfile::tempfile_in(scratch)?;
            io::copy(&mut budget.meter(decompress(start)?, &u64::MAX.into()), &mut file)?;
        }
        file.rewind()?;
        let mut members = HashMap::new();
        // Seeking past the content leaves only headers to be read.
        let headers = (MAX_MEMBERS as u64 * 2048).into();
        let mut archive = tar::Archive::new(budget.meter(&file, &headers));
        for entry in archive.entries_with_seek()? {
            ensure!(members.len() < MAX_MEMBERS, "it has more than {MAX_MEMBERS} members");
            let entry = entry?;
            let path = clean(&entry.path_bytes())?;
            let member = match entry.link_name_bytes() {
                Some(target) if entry.header().entry_type().is_symlink() => {
                    Member::Link(clean(&[path.parent().unwrap_or_default().as_bytes(), b"/", &target].concat())?)
                }
                Some(target) => Member::Link(clean(&target)?),
                None => Member::Bytes { offset: entry.raw_file_position(), size: entry.size() },
            };
            members.insert(path, member);
        }
        Ok(Self::Archive { file, members })
    }

    /// A file's content and size.
    fn open(&self, name: &str) -> Result<(Box<dyn Read + Send + '_>, u64)> {
        let path = clean(name.as_bytes())?;
        match self {
            Self::Folder(folder) => {
                let file =
                    open_regular(&folder.join(path.as_path())).with_context(|| format!("cannot read its {path}"))?;
                let size = file.metadata()?.len();
                Ok((Box::new(file), size))
            }
            Self::Archive { file, members } => {
                let member = match members.get(&path) {
                    Some(Member::Link(target)) => members.get(target),
                    member => member,
                };
                let Some(&Member::Bytes { offset, size }) = member else {
                    let formats = "docker-archive: takes the output of `docker save`, and oci-archive: an OCI layout";
                    bail!(hinted(format!("it holds no {path}"), formats));
                };
                Ok((Box::new(At { file, offset }.take(size)), size))
            }
        }
    }

    fn document(&self, name: &str) -> Result<Vec<u8>> {
        read_document(self.open(name)?.0)
    }
}

fn blob_name(digest: &Digest) -> String {
    format!("blobs/{}", digest.as_str().replace(':', "/"))
}

impl Source for Files {
    fn manifest(&self, digest: &Digest) -> Result<Vec<u8>> {
        self.document(&blob_name(digest))
    }

    fn blob(&self, blob: &Blob) -> Result<Box<dyn Read + Send + '_>> {
        let (reader, _) = match &blob.address {
            Address::Digest(digest) => self.open(&blob_name(digest))?,
            Address::File(name) => self.open(name)?,
        };
        Ok(Box::new(reader.take(blob.size)))
    }
}

/// Reads from a position of its own, so that several threads can share the file.
struct At<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for At<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
