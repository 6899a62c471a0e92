//! The draft, and the ways out of it.

mod apply;
mod branch;
mod commits;
mod conflicts;
mod crash;
mod freshness;
mod guard;
mod modes;
mod property;
mod pull_request;
mod show;

use std::path::Path;

use crate::support::{Done, Finish, Live, World};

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
    /// A guest that has run `script`, and waits for more.
    fn running(&self, script: &str) -> Live;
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

    fn running(&self, script: &str) -> Live {
        let mut shell = Live::shell(self, &[]);
        assert_eq!(shell.ask(script), "");
        shell
    }
}
