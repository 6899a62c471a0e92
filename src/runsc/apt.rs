//! Fetching the distribution's runsc with apt, without root and without touching the system's lists.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::managed::{Fetched, Job, vet};
use super::transfer;
use crate::checkout::{host_program, output};
use crate::error::hinted;
use crate::state;

/// Read after the machine's own settings, whose proxies and credentials still apply. Its hooks would
/// act on the system, and it may have turned signature checks off.
const SETTINGS: &str = r#"
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Default-Release;
APT::Get::AllowUnauthenticated "false";
Acquire::AllowInsecureRepositories "false";
Acquire::AllowWeakRepositories "false";
Dir::Etc::sourceparts "-";
Dir::State::status "/dev/null";
"#;

pub(super) fn fetch(job: &Job<'_>) -> Result<Fetched> {
    let _spinner = transfer::bar(job.progress, "fetching runsc with apt", None);
    let no_apt = || hinted("this machine has no apt", "use `sandbox setup --from upstream`");
    let mut list = host_program("apt-get", job.checkout).ok().with_context(no_apt)?;
    list.args(["indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"]);
    let targets = output(list.arg("Created-By: Packages"))?;
    let os_release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let mut failures = Vec::new();
    for (index, sources) in source_lists(&String::from_utf8_lossy(&targets), &os_release).iter().enumerate() {
        match fetch_from(sources, &job.scratch.join(index.to_string()), job) {
            Ok(fetched) => return Ok(fetched),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    let cause = failures.pop().map_or("apt's sources name no Debian or Ubuntu archive".into(), |release| {
        format!("in backports: {}; in the release: {release}", failures.concat())
    });
    bail!(hinted(cause, "use `sandbox setup --from upstream`"))
}

/// Source lists to try in order: backports, which is small and never older, and then the release itself.
fn source_lists(targets: &str, os_release: &str) -> Vec<String> {
    let field = |key: &str| {
        let value = os_release.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))?;
        Some(value.trim_matches(['"', '\'']))
    };
    let component = if field("UBUNTU_CODENAME").is_some() { "universe" } else { "main" };
    let targets = targets.lines().filter_map(|line| line.strip_suffix(" main")?.split_once(' '));
    let targets: BTreeSet<(&str, &str)> = targets.collect();
    // A derivative names its parent's release too. Other vendors' archives also call a suite `stable`.
    let codenames = ["UBUNTU_CODENAME", "DEBIAN_CODENAME", "VERSION_CODENAME"].into_iter().filter_map(field);
    let mut releases = codenames.chain(["sid", "unstable", "testing", "oldstable", "stable"]);
    let Some(release) = releases.find(|release| targets.iter().any(|(_, suite)| suite == release)) else {
        return Vec::new();
    };
    let (mut backports, mut own) = (BTreeSet::new(), BTreeSet::new());
    for (uri, suite) in targets {
        let line = |suite: &str| format!("deb [target=Packages] {uri} {suite} {component}\n");
        match suite.strip_prefix(release) {
            Some("") => backports.insert(line(&format!("{release}-backports"))) | own.insert(line(suite)),
            Some("-backports") => backports.insert(line(suite)),
            Some("-updates" | "-security") => own.insert(line(suite)),
            _ => false,
        };
    }
    [backports, own].map(String::from_iter).into()
}

fn fetch_from(sources: &str, work: &Path, job: &Job<'_>) -> Result<Fetched> {
    for folder in ["lists/partial", "cache", "download"] {
        state::create_private_dir(&work.join(folder))?;
    }
    fs::write(work.join("sources.list"), sources)?;
    fs::write(work.join("apt.conf"), SETTINGS)?;
    let apt = |arguments: &[&str]| -> Result<Command> {
        let mut command = host_program("apt-get", job.checkout)?;
        command.current_dir(work.join("download")).arg("-qq").arg("-c").arg(work.join("apt.conf"));
        for (key, name) in [("Etc::sourcelist", "sources.list"), ("State::lists", "lists"), ("Cache", "cache")] {
            command.arg("-o").arg(format!("Dir::{key}={}", work.join(name).display()));
        }
        command.args(arguments);
        Ok(command)
    };
    // One archive that lacks the suite fails the update, and the others are still of use.
    let updated = output(&mut apt(&["update", "-o", "APT::Update::Error-Mode=any"])?);
    output(&mut apt(&["download", "runsc"])?).map_err(|missing| updated.err().unwrap_or(missing))?;
    let package = fs::read_dir(work.join("download"))?.next().context("apt downloaded nothing")??.path();
    let id = state::digest(&fs::read(&package)?)[..16].to_owned();
    if job.current_id == Some(&id) {
        return Ok(Fetched::AlreadyCurrent);
    }
    output(host_program("dpkg-deb", job.checkout)?.arg("-x").arg(&package).arg(work.join("content")))?;
    let folder = work.join("content/usr/bin");
    for entry in fs::read_dir(&folder).context("the package holds no runsc")? {
        let entry = entry?;
        if entry.file_name() != "runsc" && entry.file_name() != "gvisor-bin" {
            state::remove_tree(&entry.path())?;
        }
    }
    fs::set_permissions(folder.join("runsc"), fs::Permissions::from_mode(0o755))?;
    vet(&folder)?;
    Ok(Fetched::New { id, folder })
}

#[cfg(test)]
mod tests {
    use super::source_lists;

    fn suites(targets: &str, os_release: &str) -> Vec<String> {
        source_lists(targets, os_release).iter().map(|list| list.replace("deb [target=Packages] ", "")).collect()
    }

    #[test]
    fn debian_is_asked_for_backports_and_then_for_its_release() {
        let targets = "http://a.test/ trixie main\nhttp://a.test/ trixie main\nhttp://s.test/ trixie-security main\n\
                       http://browser.test/ stable main\nhttp://db.test/ trixie-pgdg main\n";
        let expected = [
            "http://a.test/ trixie-backports main\n",
            "http://a.test/ trixie main\nhttp://s.test/ trixie-security main\n",
        ];
        assert_eq!(suites(targets, "ID=debian\nVERSION_CODENAME=trixie\n"), expected);
    }

    #[test]
    fn a_derivative_of_ubuntu_is_asked_for_its_parents_universe() {
        let targets = "http://mint.test/ wilma main\nhttp://u.test/ noble main\nhttp://u.test/ noble restricted\n";
        let expected = ["http://u.test/ noble-backports universe\n", "http://u.test/ noble universe\n"];
        assert_eq!(suites(targets, "VERSION_CODENAME=wilma\nUBUNTU_CODENAME=\"noble\"\n"), expected);
    }

    #[test]
    fn sources_that_name_no_known_release_give_nothing() {
        assert!(suites("http://k.test/ rolling main\n", "VERSION_CODENAME=other\n").is_empty());
    }
}
