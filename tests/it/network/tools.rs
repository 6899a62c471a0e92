//! Package managers that the machine need not have.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Finish, binary};

pub const NPM: &str = "npm@12";
pub const PNPM: &str = "pnpm@12";
pub const BUN: &str = "bun@1";
pub const YARNS: [&str; 2] = ["yarn@1", "@yarnpkg/cli-dist@4"];

/// The folder into which `install`, given it as its last argument, has put a tool. It is kept between runs.
pub fn tool(name: &str, install: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !folder.exists() {
        let partial = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Command::new(install[0]).args(&install[1..]).arg(partial.path()).done().ok();
        // Another test may have been faster.
        assert!(fs::rename(partial.path(), &folder).is_ok() || folder.exists());
    }
    folder
}

pub fn python_tool(package: &str) -> PathBuf {
    tool(package, &["python3", "-m", "pip", "install", package, "--target"])
}

/// Puts the programs of an npm package first on the user's `PATH`.
pub fn with(package: &str, mut run: Command) -> Command {
    let install = ["npm", "install", "--no-audit", "--global", "--allow-scripts=pnpm,bun", package, "--prefix"];
    let programs = tool(&format!("prefix-{}", package.replace('/', "-")), &install).join("bin");
    let own = binary().with_file_name("");
    run.env("PATH", format!("{}:{}:/usr/local/bin:/usr/bin:/bin", programs.display(), own.display()));
    run
}
