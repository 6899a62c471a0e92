//! Random file operations, done both bare and in the sandbox, must come to the same.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::{Gate, LISTING};
use crate::support::World;

/// Few names, so that operations collide. git ignores the folder `build`.
const NAMES: &[&str] = &["a", "b", "c c", "build"];

const START: &str = "mkdir -p a/a a/b a/build b/a build/a host; ln -s a/a b/b
for f in a/a/a a/a/b a/b/a 'a/c c' a/build/a b/a/b build/a/a build/b 'c c'; do echo \"$f\" > \"$f\"; done";

/// What a patch can carry: no empty folder, and of a mode only the owner's right to execute.
const PATCHABLE: &str = r"find . -path ./.git -prune -o -type l -printf '%p %l\n' -o -type f -perm -100 -print | LC_ALL=C sort
find . -path ./.git -prune -o -type f -print0 | LC_ALL=C sort -z | xargs -0r md5sum";

fn path() -> impl Strategy<Value = String> {
    vec(select(NAMES), 1..=3).prop_map(|names| format!("'{}'", names.join("/")))
}

fn operation() -> impl Strategy<Value = String> {
    (0..14u8, path(), path(), select(NAMES), 0..3usize).prop_map(|(kind, path, other, name, n)| {
        match kind {
            0 => format!("echo {n} > {path}"),
            1 => format!("echo {n} >> {path}"),
            2 => format!("printf '\\0{n}' > {path}"),
            3 => format!("rm -rf {path}"),
            4 => format!("mkdir -p {path}"),
            5 => format!("rm -rf {path}; mkdir -p {path}; echo {n} > {path}/'{name}'"),
            6 => format!("rm -rf {path}; echo {n} > {path}"),
            7 => format!("rm -rf {path}; ln -s '{name}' {path}"),
            // Across layers `mv` copies, and then fails in other ways than a rename, so it gets a free target.
            8 | 9 => format!("mv {path} moving && {{ rm -rf {other}; mv -T moving {other} || rm -rf moving; }}"),
            10 => format!("chmod {} {path}", ["755", "700", "750"][n]),
            11 => format!("touch {path}"),
            12 => format!("cp -p {path} copy && mv -T copy {path}"),
            _ => format!("echo {path} > {path}"),
        }
    })
}

fn script(operations: &[String]) -> String {
    operations.iter().map(|operation| format!("({operation}) 2>/dev/null || true\n")).collect()
}

fn cases() -> Config {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let rng_seed = RngSeed::Fixed(number("PROPTEST_RNG_SEED", 1).into());
    Config {
        cases: number("PROPTEST_CASES", 6),
        rng_seed,
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(cases())]

    #[test]
    fn apply_diff_and_undo_agree_with_a_bare_run(runs in vec((vec(operation(), 1..12), 0..3), 2..5)) {
        let world = World::ordinary();
        let bare = world.home.join("bare");
        world.host(&format!("{START}; cp -a . ../bare")).ok();
        for (index, (operations, host_edit)) in runs.iter().enumerate() {
            let script = script(operations);
            let expected = world.host(&format!("cd ../bare\n{script}{LISTING}")).ok();
            prop_assert_eq!(world.guest(&format!("{script}{LISTING}")).ok(), expected);
            let edit = [format!("echo {index} > host/{index}"), "rm -f host/*".into(), format!("echo {index} >> README.md")];
            world.host(&format!("{0}; cd ../bare; {0}", edit[*host_edit as usize])).ok();
        }
        let (before, after) = (world.listing(), world.listing_of(&bare));
        prop_assert_eq!(&world.guest(LISTING).ok(), &after);

        world.host("cp -a . ../patched; sandbox diff --ignored > ../patch; cd ../patched; git apply --allow-empty ../patch").ok();
        let patchable = |folder| world.host(&format!("cd ../{folder}; {PATCHABLE}")).ok();
        prop_assert_eq!(patchable("patched"), patchable("bare"));

        world.verb("apply --ignored").ok();
        prop_assert_eq!((&world.listing(), world.status()), (&after, String::new()));
        prop_assert_eq!(&world.guest(LISTING).ok(), &after);
        if before != after {
            world.verb("undo").ok();
        }
        prop_assert_eq!(world.listing(), before);
        prop_assert_eq!(world.guest(LISTING).ok(), after);
    }

    #[test]
    fn an_undo_returns_the_draft_and_its_conflicts_as_they_were(
        turns in vec((vec(operation(), 2..8), vec(operation(), 2..8)), 2..4),
        how in select(&["--merge", "--overwrite", "--overwrite --ignored", "--merge a", "--overwrite a"][..]),
    ) {
        let world = World::ordinary();
        world.host(&format!("{START}; git add .; git commit -qm files")).ok();
        for (guests, users) in &turns {
            world.guest(&script(guests)).ok();
            world.host(&script(users)).ok();
        }
        let state = || {
            let (seen, conflicts) = (world.guest(LISTING).ok(), world.verb("diff --conflicts").stdout);
            [world.listing(), seen, world.verb("status --ignored").stdout, conflicts]
        };
        let before = state();
        if world.verb(&format!("apply {how}")).stderr.contains("sandbox undo") {
            world.verb("undo").ok();
            for (after, before) in state().iter().zip(&before) {
                prop_assert_eq!(after, before);
            }
        }
    }
}
