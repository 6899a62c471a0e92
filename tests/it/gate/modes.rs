//! `--write apply` and `--write discard`.

use super::Gate;
use crate::support::World;

#[test]
fn write_apply_lets_out_only_that_runs_own_harmless_changes_and_only_on_success() {
    let world = World::new();
    world.guest("echo earlier > src/earlier").ok();
    world.guest_with(&["--write", "apply"], "echo x > failed; exit 3").exits(3);
    let script = "mkdir -p new/deep build; seq 1100 | (cd new/deep; xargs touch); chmod 700 src; rm README.md; touch build/o .envrc";
    world.guest_with(&["--write", "apply"], script).says("held back .envrc");
    assert_eq!(
        world.host("ls -A . src; ls new/deep | wc -l").ok(),
        ".:\n.git\n.gitignore\nnew\nsrc\n\nsrc:\nlib.txt\n1100\n"
    );
    let left: Vec<String> =
        world.status().lines().map(|line| line.split(' ').filter(|word| !word.is_empty()).take(2).collect()).collect();
    assert_eq!(left, ["A!.envrc", "Afailed", "Asrc/earlier", "!!1"]);
}

#[test]
fn write_discard_sees_the_draft_and_leaves_it_as_it_was() {
    let world = World::new();
    world.guest("echo a > a").ok();
    assert_eq!(
        world.guest_with(&["--write", "discard"], "cat a; rm a; echo b > b; git commit -q --allow-empty -m x").ok(),
        "a\n"
    );
    assert_eq!(world.status(), "A  a\n");
}
