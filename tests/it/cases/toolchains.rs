//! Toolchains that the user unpacked under the home folder.

use crate::support::{Finish, World};

/// Hard links make the copy cheap, and a dangling link in a package is no reason to stop.
const UNPACK: &str = "unpack() { mkdir -p $2; cp -RLl $1/. $2 2>/dev/null || test -d $2/bin; PATH=$2/bin:$PATH; }";

/// Runs `look` bare and inside, after `install`. Both must find the copy in the home folder.
fn runs_the_same(world: &World, install: &str, look: &str) {
    world.write("../look", look);
    let script = format!("{UNPACK}; {install}; sh -e ~/look; echo inside; sandbox run -- sh -e < ~/look");
    let seen = world.host(&script).ok();
    let (bare, inside) = seen.split_once("inside\n").unwrap();
    assert!(bare.contains(world.home.to_str().unwrap()), "{bare}");
    assert_eq!(inside, bare);
}

#[test]
fn node_from_a_version_manager_is_the_one_that_runs() {
    let install =
        "node=~/.local/share/fnm/node-versions/v1/installation; mkdir -p $node/bin ~/.local/state/fnm_multishells
        cp -Ll $(command -v node) $node/bin; ln -s $node ~/.local/state/fnm_multishells/1
        PATH=~/.local/state/fnm_multishells/1/bin:$PATH";
    runs_the_same(&World::new(), install, "node -p 'process.execPath + process.version'");
}

#[test]
fn python_from_an_environment_on_path_finds_its_packages() {
    let install = "python3 -m venv --without-pip ~/env; PATH=~/env/bin:$PATH
        touch $(python3 -c 'import site; print(site.getsitepackages()[0])')/mine.py";
    runs_the_same(&World::new(), install, "python3 -c 'import mine; print(mine.__file__)'");
}

#[test]
fn an_environment_in_the_users_cache_serves_run_after_run() {
    let install = "python3 -m venv --without-pip ~/.cache/env; PATH=~/.cache/env/bin:$PATH; sandbox run -- true";
    runs_the_same(&World::new(), install, "python3 -c 'import sys; print(sys.prefix)'");
}

#[test]
fn go_from_a_tarball_finds_its_standard_library() {
    runs_the_same(&World::new(), "unpack $(go env GOROOT) ~/sdk/go", "go list -f '{{.Dir}}' errors");
}

#[test]
fn a_jdk_and_maven_from_tarballs_run_and_mavens_passwords_stay_out() {
    let world = World::new();
    let install = "unpack $(dirname $(realpath $(command -v javac)))/.. ~/jdk; unpack /usr/share/maven ~/maven
        rm ~/maven/conf/settings.xml; echo canary > ~/maven/conf/settings.xml";
    runs_the_same(&world, install, "mvn --batch-mode --version | grep -E '^(Maven home|Java version)'");
    let search = "PATH=~/maven/bin:$PATH sandbox run -- grep -rl canary ~/maven";
    world.host(search).exits(1);
    world.host(&search.replace("run --", "run --mount ~/maven --")).ok();
}

#[test]
fn compiler_flags_in_the_environment_reach_the_build() {
    let world = World::new();
    world.write("main.c", "int main(void) { return STATUS; }\n");
    world.sandbox(["run", "--", "sh", "-ec", "make -s main; ./main"]).env("CFLAGS", "-DSTATUS=7").done().exits(7);
}

#[test]
fn a_cache_inside_a_folder_on_path_is_writable_and_hidden_with_the_other_caches() {
    let world = World::new();
    world.write("../.local/share/pnpm/store/package", "");
    let look = |profile| {
        let inside = "cd ~/.local/share/pnpm/store; touch new; ls";
        world.host(&format!("PATH=~/.local/share/pnpm:$PATH sandbox run --profile {profile} -- sh -ec '{inside}'")).ok()
    };
    assert_eq!((&*look("strict"), &*look("default")), ("new\n", "new\npackage\n"));
}

#[test]
fn a_moved_pnpm_folder_on_path_keeps_its_commands_and_its_store() {
    let install = "export PNPM_HOME=~/pn; PATH=~/pn:$PATH; mkdir -p ~/pn/store; touch ~/pn/store/package
        cp /bin/ls ~/pn/small; cp /bin/ls ~/pn/large; truncate -s 2M ~/pn/large";
    runs_the_same(&World::new(), install, "touch ~/pn/store/new; small ~/pn/store/*; large ~/pn/store/*");
}
