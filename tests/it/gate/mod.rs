//! The draft, and the ways out of it.

mod apply;
mod branch;
mod conflicts;
mod crash;
mod freshness;
mod guard;
mod modes;
mod property;
mod pull_request;
mod show;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use crate::support::{Done, Finish, World};

/// Every entry but `.git`, with its type, mode, target and content.
const LISTING: &str = r"find . -mindepth 1 -path ./.git -prune -o -printf '%p %y %m %l\n' | LC_ALL=C sort
find . -path ./.git -prune -o -type f -readable -print0 | LC_ALL=C sort -z | xargs -0r md5sum";

/// Short ways to say what the tests of the gate say often.
trait Gate {
    /// `sandbox`, with arguments as a shell reads them.
    fn verb(&self, arguments: &str) -> Done;
    fn status(&self) -> String;
    fn listing(&self) -> String;
    fn listing_of(&self, folder: &Path) -> String;
    /// Starts a guest that runs `before`, and returns once it has. It runs `after` when resumed.
    fn paused(&self, before: &str, after: &str) -> Paused;
}

impl Gate for World {
    fn verb(&self, arguments: &str) -> Done {
        self.host(&format!("exec sandbox {arguments}"))
    }

    #[track_caller]
    fn status(&self) -> String {
        self.verb("status").ok()
    }

    fn listing(&self) -> String {
        self.listing_of(&self.checkout)
    }

    fn listing_of(&self, folder: &Path) -> String {
        self.command("sh").args(["-ec", LISTING]).current_dir(folder).done().ok()
    }

    fn paused(&self, before: &str, after: &str) -> Paused {
        let script = format!("{before}\necho paused; read go\n{after}");
        let mut command = self.sandbox(["run", "--", "sh", "-ec", &script]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdout, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).unwrap();
        assert_eq!(line, "paused\n", "{:?}", child.wait_with_output());
        Paused { child, stdout }
    }
}

struct Paused {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Paused {
    fn resume(mut self) -> Done {
        self.child.stdin.take().unwrap().write_all(b"\n").unwrap();
        let stdout = std::io::read_to_string(self.stdout).unwrap();
        let output = self.child.wait_with_output().unwrap();
        Done {
            code: output.status.code().unwrap_or(-1),
            stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}
