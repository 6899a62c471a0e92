//! The GitHub Action's two scripts, with the variables and files that a runner gives them.

use std::collections::BTreeMap;
use std::process::Command;

use super::shipped;
use crate::support::{Done, Finish, World, binary};

fn runner(world: &World, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let (mut command, temp) = (world.command(program), world.base.join("runner"));
    for file in ["GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"] {
        world.write(temp.join(file), "");
        command.env(file, temp.join(file));
    }
    let job = std::fs::read_to_string(world.base.join("job")).unwrap_or_default();
    command.env("RUNNER_TRACKING_ID", format!("github_{job}"));
    command.env("RUNNER_TEMP", temp).env("GITHUB_TOKEN", "the-token").env("GITHUB_ACTIONS", "true");
    command
}

fn step(world: &World, inputs: &[(&str, &str)]) -> Done {
    let mut step = runner(world, "python3");
    step.arg("-I").arg(shipped("action/step.py")).env("SANDBOX_BINARY", binary()).env("INPUT_SHELL", "bash -ec");
    step.envs(inputs.iter().map(|(name, value)| (format!("INPUT_{name}"), value))).done()
}

fn written(world: &World, file: &str) -> String {
    world.read(world.base.join("runner").join(file))
}

fn outputs(world: &World) -> BTreeMap<String, String> {
    let text = written(world, "GITHUB_OUTPUT");
    text.lines().map(|line| line.split_once('=').unwrap()).map(|(name, value)| (name.into(), value.into())).collect()
}

#[test]
fn a_failed_step_still_exports_its_artifacts_and_only_its_own_job_sees_its_work() {
    let world = World::new();
    let script = "mkdir -p build/cover\r\necho \"$A $B\" > build/cover/index; ln -s /etc build/cover/etc; exit 3";
    let inputs = [("RUN", script), ("ENV", "A=$(touch ~/ran)\r\n\r\nB=two words\r\n"), ("ARTIFACTS", "build/cover/\n")];
    assert!(step(&world, &inputs).exits(3).stdout.contains("::warning::part of the artifact"));
    let outputs = outputs(&world);
    assert_eq!(world.read(format!("{}/build/cover/index", outputs["artifacts"])), "$(touch ~/ran) two words\n");
    assert!(!world.exists(format!("{}/build/cover/etc", outputs["artifacts"])) && !world.exists("build"));
    assert!(outputs["exit-code"] == "3" && world.read(&outputs["report"]).contains("\"exit_code\": 3"));
    step(&world, &[("RUN", "test -f build/cover/index")]).ok();

    world.write(world.base.join("job"), "next");
    let next_job = step(&world, &[("RUN", "true"), ("ARTIFACTS", "build/cover")]);
    assert!(next_job.exits(1).stdout.contains("::error::the artifact"));
}

#[test]
fn the_guest_cannot_command_the_runner_or_write_the_summary() {
    let world = World::new();
    let script = format!(
        "env; echo ::add-path::/x; echo '##[error]x' >&2; echo A=1 >> {}/runner/GITHUB_ENV || true
        curl -s http://refused.test || true; touch $'<img src=x>\\n\\n# [a](b)'; printf unfinished",
        world.base.display()
    );
    let done = step(&world, &[("RUN", &script), ("FAIL_ON_DENY", "True")]).exits(1);
    assert!(
        done.stdout.contains("\n:\\:add-path::/x\n##\\[error]x\n") && done.stdout.contains("unfinished\n"),
        "{done:?}"
    );
    assert!(done.stderr.is_empty() && !done.stdout.contains("the-token"));
    assert_eq!(written(&world, "GITHUB_ENV"), "");
    let summary = written(&world, "GITHUB_STEP_SUMMARY");
    assert!(summary.contains("--allow refused.test") && summary.contains("&lt;img src=x&gt;\\n\\n# "), "{summary}");
}

#[test]
fn a_plain_run_cannot_command_the_runner_and_pipes_and_files_get_the_exact_bytes() {
    let (world, text) = (World::new(), " ::add-mask::x\na ##[error]y");
    world.write("text", text);
    world.host("ln -s /bin/sh ../Runner.Worker").ok();
    let script = r#"sandbox run -- sh -c 'cat text; cat text >&2'; echo ::notice::own
        sandbox run -q -- sh -c 'cat text > README.md'; sandbox diff | cat > ../patch; sandbox diff
        sandbox run -- cat text | cmp - text; { sandbox run -- cat text; } > >(cat > ../copy); wait $!; cmp ../copy text
        sandbox run -- cat text > ../copy; cmp ../copy text; test "$(sandbox run -- cat text)" = "$(cat text)""#;
    let defused = " :\\:add-mask::x\na ##\\[error]y\n";
    let in_step = runner(&world, "bash").args(["-ec", script]).done().exits(0);
    assert!(
        in_step.stdout.starts_with(&format!("{defused}::notice::own\n")) && in_step.stderr == defused,
        "{in_step:?}"
    );
    assert!(!in_step.stdout.contains("##[") && world.read("../patch").contains("##[error]y"));

    // The worker's name tells where the variable is dropped, as by sudo.
    let without_variable =
        world.command(world.home.join("Runner.Worker")).args(["-c", "sandbox run -- cat text; true"]).done();
    assert_eq!(without_variable.ok(), defused);
    let script = "sandbox run -- cat text; sandbox run -- cat text | cmp - text";
    let in_container = runner(&world, "unshare").args(["--pid", "--fork", "--mount-proc", "sh", "-ec", script]).done();
    assert_eq!(in_container.ok(), defused);
    let orphan = "( (until test -e ../go; do sleep 0.02; done; exec sandbox run -- cat text) | cat >../late &)";
    runner(&world, "bash").args(["-c", &format!("{orphan}; touch ../go")]).done().ok();
    assert_eq!(world.read("../late"), text);
    assert_eq!(world.guest("cat text").ok(), text);
}

#[test]
fn a_bad_input_is_named_and_nothing_runs() {
    let world = World::new();
    world.host("mkdir ../other; ln -s ../other elsewhere").ok();
    for (name, value, saying) in [
        ("FLAGS", "--hide 'open", "'flags'"),
        ("FLAGS", "--no-such-flag", "--no-such-flag"),
        ("ALLOW", "bad rule here", "bad rule here"),
        ("FAIL_ON_DENY", "yes", "true or false"),
        ("ARTIFACTS", "../x", "beneath"),
        ("WORKING_DIRECTORY", "elsewhere", "working-directory"),
    ] {
        let log = step(&world, &[("RUN", "echo it-ran"), (name, value)]).exits(125).stdout;
        assert!(log.contains(saying) && !log.contains("it-ran"), "{log}");
    }
    assert!(step(&world, &[("RUN", "ls"), ("WORKING_DIRECTORY", "src")]).ok().contains("lib.txt"));
}

/// cargo, sysctl and sudo are stand-ins that record their calls, so nothing on this machine changes.
#[test]
fn the_install_step_builds_outside_the_workspace_and_asks_apparmor_for_one_path() {
    let world = World::new();
    world.write(world.home.join("bin/cargo"), "#!/bin/sh\necho \"cargo in $PWD\"");
    world.write(world.home.join("bin/sysctl"), "#!/bin/sh\necho \"$RESTRICTED\"");
    world.write(world.home.join("bin/sudo"), "#!/bin/sh\necho \"sudo $*\"; cat");
    world.host("chmod +x ~/bin/*").ok();
    let install = |restricted: &str, given: &std::path::Path| {
        let mut install = runner(&world, shipped("action/install"));
        install.env("PATH", format!("{}/bin:/usr/bin:/bin", world.home.display()));
        install.env("RESTRICTED", restricted).env("INPUT_BINARY", given).done()
    };
    assert_eq!(install("0", "".as_ref()).ok(), format!("cargo in {}\n", env!("CARGO_MANIFEST_DIR")));
    install("0", "missing".as_ref()).fails().says("missing");
    let log = install("1", &binary()).ok();
    let profile = format!("profile sandbox-action \"{}\" flags=(unconfined)", outputs(&world)["binary"]);
    assert!(log.contains("sudo -n apparmor_parser") && log.contains(&profile), "{log}");
}
