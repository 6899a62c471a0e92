//! Telling the pipes that GitHub's runner reads from those that lead to another program.

use std::fs;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use bstr::ByteSlice;
use nix::sys::stat::fstat;

/// The runner's process, which starts each step and reads its two streams.
const WORKER: &str = "Runner.Worker";
/// The runner sets this for all that it starts, its own worker included.
const MARK: &str = "GITHUB_ACTIONS=true";

/// A device and an inode, which both ends of a pipe share.
type Identity = (u64, u64);

pub fn is_job_log(stream: impl AsFd) -> bool {
    static LOGS: LazyLock<Vec<Identity>> = LazyLock::new(find_logs);
    let is_pipe = |mode| matches!(mode & libc::S_IFMT, libc::S_IFIFO | libc::S_IFSOCK);
    fstat(stream).is_ok_and(|stat| is_pipe(stat.st_mode) && LOGS.contains(&(stat.st_dev, stat.st_ino)))
}

fn find_logs() -> Vec<Identity> {
    let lineage: Vec<Process> =
        std::iter::successors(Process::at("self"), |child| Process::at(&child.parent)).collect();
    // `sudo` and `env -i` drop the variable, so the name is looked for in every run.
    if let Some(worker) = lineage.iter().position(|process| process.name == WORKER) {
        let step = worker.checked_sub(1).map(|step| &lineage[step]);
        return lineage[worker].open_files().or(step.map(Process::streams)).unwrap_or_default();
    }
    if std::env::var_os("GITHUB_ACTIONS").is_none() {
        return Vec::new();
    }
    // Another make of runner is the first ancestor without the mark.
    let runner = lineage.iter().rposition(Process::is_marked).and_then(|step| lineage.get(step + 1));
    let mut logs = runner.and_then(Process::open_files).unwrap_or_default();
    // A process whose parent has ended has lost its lineage. And from a job's container the runner is out of sight:
    // there each step's first process, which has no parent, was given its pipes.
    let ids = fs::read_dir("/proc").into_iter().flatten().flatten();
    for process in ids.filter_map(|id| Process::at(id.file_name().to_str()?)) {
        if process.name == WORKER {
            logs.extend(process.open_files().unwrap_or_default());
        } else if process.parent == "0" && process.is_marked() {
            logs.extend(process.streams());
        }
    }
    logs
}

struct Process {
    id: String,
    name: String,
    parent: String,
}

impl Process {
    fn at(id: &str) -> Option<Self> {
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        let stat = stat.to_str_lossy();
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        Some(Self { id: id.into(), name: name.into(), parent: rest.split_whitespace().nth(1)?.into() })
    }

    fn is_marked(&self) -> bool {
        let variables = fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        variables.split_str("\0").any(|variable| variable == MARK.as_bytes())
    }

    fn open_file(&self, fd: &str) -> Option<Identity> {
        fs::metadata(format!("/proc/{}/fd/{fd}", self.id)).ok().map(|file| (file.dev(), file.ino()))
    }

    fn streams(&self) -> Vec<Identity> {
        ["1", "2"].iter().filter_map(|fd| self.open_file(fd)).collect()
    }

    /// `None` if this process may not look.
    fn open_files(&self) -> Option<Vec<Identity>> {
        let fds = fs::read_dir(format!("/proc/{}/fd", self.id)).ok()?.flatten();
        let files: Vec<_> = fds.filter_map(|fd| self.open_file(fd.file_name().to_str()?)).collect();
        (!files.is_empty()).then_some(files)
    }
}
