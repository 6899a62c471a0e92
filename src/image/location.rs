//! What an image reference points at: a registry, or files on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::error::hinted;
use crate::tree::Stamp;

pub(super) enum Location<'a> {
    /// Not parsed yet: that compiles a regular expression, which a cached image must not wait for.
    Registry(&'a str),
    Local(Place<'a>),
}

#[derive(Serialize)]
pub(super) struct Place<'a> {
    pub format: Format,
    pub path: PathBuf,
    /// Which of several images.
    pub name: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub(super) enum Format {
    OciFolder,
    OciArchive,
    DockerArchive,
}

impl<'a> Location<'a> {
    pub fn parse(reference: &'a str) -> Result<Self> {
        let (format, rest) = match reference.split_once(':') {
            Some(("oci", rest)) => (Format::OciFolder, rest),
            Some(("oci-archive", rest)) => (Format::OciArchive, rest),
            Some(("docker-archive", rest)) => (Format::DockerArchive, rest),
            _ => {
                // `image.tar` is also a valid name on the default registry, where anyone could have taken it.
                let is_path = reference.starts_with(['/', '.'])
                    || [".tar", ".tar.gz", ".tgz"].iter().any(|ending| reference.ends_with(ending));
                let forms = "write docker-archive:FILE, oci-archive:FILE or oci:DIR:TAG";
                ensure!(!is_path, hinted("a path needs its format in front", forms));
                return Ok(Self::Registry(reference.strip_prefix("docker://").unwrap_or(reference)));
            }
        };
        let (path, name) = rest.split_once(':').map_or((rest, None), |(path, name)| (path, Some(name)));
        let path = Path::new(path).canonicalize().with_context(|| format!("cannot find `{path}`"))?;
        Ok(Self::Local(Place { format, path, name: name.filter(|name| !name.is_empty()) }))
    }

    /// What the store remembers it by. Local files are read again when they have changed.
    pub fn key(&self) -> impl Serialize {
        match self {
            Self::Registry(name) => (Some(*name), None),
            Self::Local(place) => {
                let changes = match place.format {
                    Format::OciFolder => Stamp::of(&place.path.join("index.json")),
                    _ => Stamp::of(&place.path),
                };
                (None, Some((place, changes)))
            }
        }
    }
}
