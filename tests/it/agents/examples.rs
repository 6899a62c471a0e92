//! The files in `examples/`, run as they are.

use super::{shipped, with_npm};
use crate::support::{Finish, World};

#[test]
fn each_wrapper_tells_what_was_refused_and_changed_and_raises_when_the_sandbox_fails() {
    for (interpreter, example) in [("python3", "examples/wrapper.py"), ("node", "examples/wrapper.mjs")] {
        let world = World::new();
        let mut wrapper = world.command(interpreter);
        wrapper.arg(shipped(example)).args(["sh", "-c", "curl -s http://refused.test >/dev/null; touch new; exit 4"]);
        assert_eq!(wrapper.done().exits(4).stdout, "refused \"refused.test\"\nadded \"new\"\n");
        world.write("sandbox.toml", "not toml");
        wrapper.done().exits(1).says("Error: ");
    }
}

#[test]
fn the_lines_of_the_gitlab_recipe_test_a_project_and_leave_its_artifacts() {
    let world = World::new();
    world.write("package.json", r#"{ "scripts": { "test": "mkdir coverage && echo 100 > coverage/total" } }"#);
    world.write("package-lock.json", r#"{ "lockfileVersion": 3, "packages": { "": {} } }"#);
    let recipe = std::fs::read_to_string(shipped("examples/gitlab-ci.yml")).unwrap();
    let lines: Vec<_> = recipe.lines().filter_map(|line| line.strip_prefix("    - ")).collect();
    let mut job = world.command("sh");
    job.args(["-ec", &lines.join("\n")]).env("CI_JOB_ID", "7").env("CI_PROJECT_DIR", &world.checkout);
    with_npm(&world, &mut job).done().ok();
    assert_eq!(world.read("sandbox-out/coverage/total"), "100\n");
    assert!(world.read("sandbox-out/report.json").contains("\"exit_code\": 0") && !world.exists("coverage"));
}
