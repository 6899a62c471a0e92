//! The objects that guests made. They are hostile, so they are lent to a scratch repository of ours,
//! from which the host fetches them with every check on.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use bstr::ByteSlice;

use super::Commit;
use crate::checkout::{Git, GitDirs, answer, is_object_id, output};
use crate::draft::{GitFiles, Store};
use crate::tree::{Kind, RelPath};

const FORMAT: &str = "--format=%H %<(200,trunc)%s";
const MOST_COMMITS: &str = "--max-count=1000";

pub struct GuestObjects {
    dir: PathBuf,
    host: Git,
}

impl GuestObjects {
    /// Takes loose objects and packs, and nothing that could steer git: no alternates, graphs or config.
    pub fn lend(guest: &GitFiles<'_>, host: Git, dirs: &GitDirs, dir: PathBuf) -> Result<Self> {
        crate::state::remove_tree(&dir)?;
        let (scratch, lent) = (Store::create(&dir)?, Self { dir, host });
        let format = answer(&mut lent.host.reader(["rev-parse", "--show-object-format"])?)?;
        output(&mut lent.git(["init", "-q", "--bare", "--template=", &format!("--object-format={format}")])?)?;
        fs::write(lent.dir.join("objects/info/alternates"), format!("{}/objects\n", dirs.common.display()))?;
        fs::copy(dirs.common.join("shallow"), lent.dir.join("shallow")).ok();
        for (folder, _) in guest.layer.list(&guest.folder.join("objects"))? {
            for (path, _) in guest.layer.list(&folder)?.into_iter().filter(|(_, kind)| *kind == Kind::File) {
                let name = path.name();
                let is_loose = folder.name().len() == 2 && is_object_id(&[folder.name(), name].concat());
                let is_pack = folder.name() == b"pack" && (name.ends_with(b".pack") || name.ends_with(b".idx"));
                if is_loose || is_pack {
                    let copy = RelPath::root().join("objects").join(folder.name()).join(name);
                    scratch.create_parents(&copy, &scratch)?;
                    guest.layer.link(&path, &scratch, &copy)?;
                }
            }
        }
        Ok(lent)
    }

    fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Result<Command> {
        let mut command = self.host.reader(args)?;
        command.env("GIT_DIR", &self.dir).env_remove("GIT_WORK_TREE").current_dir(&self.dir);
        Ok(command)
    }

    /// The commits that lead to `tip` and to none of `known`, newest first, as `git rev-list` picks them with
    /// the `further` arguments. A tip that is no commit has none.
    pub fn log(&self, tip: &str, known: &[String], further: &[&OsStr]) -> Result<Vec<Commit>> {
        let input = self.dir.join("known");
        fs::write(&input, known.iter().map(|id| format!("^{id}\n")).collect::<String>())?;
        let mut log =
            self.git(["--literal-pathspecs", "rev-list", "--ignore-missing", MOST_COMMITS, FORMAT, "--stdin"])?;
        let log = output(log.arg(format!("{tip}^{{commit}}")).args(further).stdin(fs::File::open(input)?))?;
        let entries = log.lines().filter_map(|line| line.split_once_str(" ")).filter(|(id, _)| is_object_id(id));
        Ok(entries
            .map(|(id, subject)| Commit { id: id.to_str_lossy().into(), subject: subject.trim_ascii_end().into() })
            .collect())
    }

    /// Brings the objects that `tip` needs into the host's repository, and changes no ref there.
    pub fn fetch(&self, tip: &str) -> Result<()> {
        const REF: &str = "refs/heads/line";
        output(&mut self.git(["update-ref", REF, tip])?)?;
        let mut fetch = self.host.command(["-c", "fetch.fsckObjects=true", "-c", "protocol.file.allow=always"])?;
        output(fetch.args(["fetch", "-q", "--no-tags", "--no-write-fetch-head"]).arg(&self.dir).arg(REF)).map(drop)
    }
}
