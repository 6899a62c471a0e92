//! The project's own shape: its layers, and the files that are generated from the command line.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_complete::Shell;

/// From top to bottom. A module may use its own row and those below.
const LAYERS: &[&[&str]] = &[
    &["main", "lib", "cli", "mcp"],
    &["batch"],
    &["run"],
    &["bundle", "review", "image", "egress", "limits", "rootfs", "config"],
    &["runsc", "draft", "audit"],
    &["checkout"],
    &["state", "policy"],
    &["guest"],
    &["tree", "wire"],
    &["sys", "text", "error"],
];

fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Every file beneath `folder`, by its path from there.
fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let entries =
        ignore::WalkBuilder::new(folder).standard_filters(false).build().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| (path.strip_prefix(folder).unwrap().into(), fs::read_to_string(path).unwrap());
    entries.filter(|path| path.is_file()).map(read).collect()
}

#[test]
fn imports_point_downward() {
    let row = |module: &str| LAYERS.iter().position(|row| row.contains(&module));
    for (path, text) in files(&top().join("src")) {
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let own = row(module).unwrap_or_else(|| panic!("{module} has no layer"));
        for rest in text.split("crate::").skip(1) {
            let is_name = |c: char| c.is_alphanumeric() || c == '_';
            let named =
                rest.strip_prefix('{').map_or(rest.split(|c| !is_name(c)).next(), |list| list.split('}').next());
            for used in named.unwrap().split(|c| !is_name(c)).filter(|used| row(used).is_some()) {
                let is_allowed =
                    if module == "guest" { ["guest", "wire", "sys"].contains(&used) } else { row(used) >= Some(own) };
                assert!(is_allowed, "{} uses {used}", path.display());
            }
        }
        assert!(module == "sys" || !text.contains("allow(unsafe_code)"), "{} has unsafe code", path.display());
    }
}

#[test]
fn each_promise_names_tests_that_exist() {
    let tests: String = files(&top().join("tests")).into_values().collect();
    let page = fs::read_to_string(top().join("docs/security.md")).unwrap();
    let is_test_name = |code: &&str| {
        code.matches('_').count() >= 4 && code.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
    };
    let named: Vec<_> = page.split('`').skip(1).step_by(2).filter(is_test_name).collect();
    assert!(named.len() >= 8);
    for name in named {
        assert!(tests.contains(&format!("fn {name}(")), "docs/security.md names {name}, which is no test");
    }
}

/// `UPDATE_GENERATED=1 cargo test generated` writes them anew.
#[test]
fn generated_man_pages_and_completions_are_current() {
    let fresh = tempfile::tempdir().unwrap();
    let base = if std::env::var_os("UPDATE_GENERATED").is_some() { top() } else { fresh.path() };
    for folder in ["man", "completions"] {
        fs::remove_dir_all(base.join(folder)).ok();
        fs::create_dir(base.join(folder)).unwrap();
    }
    clap_mangen::generate_to(sandbox::cli::Cli::command(), base.join("man")).unwrap();
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut sandbox::cli::Cli::command(), "sandbox", base.join("completions"))
            .unwrap();
    }
    for folder in ["man", "completions"] {
        assert!(
            files(&base.join(folder)) == files(&top().join(folder)),
            "run `UPDATE_GENERATED=1 cargo test generated`"
        );
    }
}
