//! Random work among links and ignored folders, after which a long-lived sandbox must see what a new run does.

use super::dice::{Dice, play_each};
use super::host_edits::TREE;
use super::named::Named;
use crate::support::{Finish, World};

const STEPS: usize = 30;
/// git ignores `build`.
const FOLDERS: &[&str] = &["a", "n", "build", "a/build", "n/build", "build/d", "n/build/d"];

/// It may fail halfway, and never follows a link.
fn operation(dice: &mut Dice, text: &str) -> String {
    let (folder, other) = (dice.pick(FOLDERS), dice.pick(FOLDERS));
    let path = format!("{folder}/{}", dice.pick(&["x", "y"]));
    let script = match dice.roll(10) {
        0..=2 => format!("mkdir -p {folder}; test -h {path} || echo {text} >>{path}"),
        3 => format!("mkdir -p {folder}; echo {text} >{folder}/saving; mv {folder}/saving {path}"),
        4 => format!("mkdir -p {folder}; ln -sf {text} {path}"),
        5 => format!("rm {path}"),
        6 => format!("rm -r {folder}"),
        7 => format!("rm -r {folder}; mkdir {folder}; echo {text} >{path}"),
        8 => format!("test -e {other} || mv {folder} {other}"),
        _ => format!("test -h {path} || chmod +x {path}"),
    };
    format!("({script}) 2>/dev/null || true")
}

fn play(seed: u64, mut dice: Dice) {
    let world = if seed.is_multiple_of(2) { World::new() } else { World::ordinary() };
    world.host("mkdir -p a/build build/d; echo old | tee a/x a/build/x build/x >build/d/x").ok();
    world.host("git add a; git commit -qm files").ok();
    let dev = Named::start(&world, &[]);
    let say = |who: &str, what: &str| eprintln!("seed {seed}: {who} {}", what.replace(" 2>/dev/null || true", ""));
    for step in 0..STEPS {
        let script = operation(&mut dice, &format!("text{step}"));
        let written = match dice.roll(12) {
            0..=3 => {
                say("guest", &script);
                Some(dev.exec(&format!("{script}; {TREE}")).exits(0).stdout)
            }
            4..=8 => {
                say("host", &script);
                world.host(&script).ok();
                None
            }
            9 => {
                say("another run", &script);
                Some(world.guest(&format!("{script}; {TREE}")).exits(0).stdout)
            }
            _ => {
                let verb = dice.pick(&["apply", "apply --ignored", "discard"]);
                say("sandbox", verb);
                world.sandbox(verb.split(' ')).done();
                None
            }
        };
        let seen = dev.exec(TREE).exits(0);
        assert!(!seen.stderr.contains("sees an older"), "{seen:#?}");
        assert_eq!(&seen.stdout, written.as_ref().unwrap_or(&seen.stdout), "what was just written");
        if dice.roll(2) == 0 {
            say("a new run", "looks");
            assert_eq!(seen.stdout, world.guest(TREE).exits(0).stdout, "a new run's view");
        }
    }
}

#[test]
fn after_random_work_a_long_lived_sandbox_sees_what_a_new_run_does() {
    play_each(&[1, 2], play);
}
