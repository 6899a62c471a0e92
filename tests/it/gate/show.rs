//! `status` and `diff`.

use serde_json::json;

use super::Gate;
use crate::support::{Finish, World};

#[test]
fn status_lists_changes_and_sums_up_ignored_output() {
    let world = World::new();
    world.verb("status").exits(0).says("no changes");
    world.guest("echo x >> README.md; rm src/lib.txt; mkdir -p empty build/x; touch build/a build/x/b src/new .envrc; touch .gitignore").ok();
    let expected = "A! .envrc  (held back: a shell loads it on entering the folder)\nM  README.md\nA  empty/\nD  src/lib.txt\nA  src/new\n!! 2 ignored files: build\n";
    assert_eq!(world.status(), expected);
    assert_eq!(world.host("cd src; sandbox status new ../README.md").ok(), "M  ../README.md\nA  new\n");
    for verb in ["status typo", "diff typo"] {
        assert_eq!(world.verb(verb).says("no change at typo").ok(), "");
    }
    let status = world.verb("status --json").json();
    assert_eq!(
        status["changes"][1],
        json!({ "path": "README.md", "kind": "modified", "type": "file", "ignored": false, "held": null })
    );
    assert_eq!(status["ignored"], json!([{ "path": "build", "files": 2 }]));
}

#[test]
fn the_guests_ignore_rules_hide_nothing_from_review() {
    let world = World::new();
    world.guest("echo sly > .gitignore; echo x > sly").ok();
    assert_eq!(world.status(), "M  .gitignore\nA  sly\n");
}

#[test]
fn the_repositorys_own_excludes_file_takes_the_place_of_the_users() {
    let world = World::new();
    world.host("mkdir -p ~/.config/git; echo a > ~/.config/git/ignore; echo b > ~/mine").ok();
    world.guest("touch a b").ok();
    assert_eq!(world.status(), "A  b\n!! 1 ignored file: a\n");
    world.host("git config core.excludesFile '~/mine'").ok();
    assert_eq!(world.status(), "A  a\n!! 1 ignored file: b\n");
}

#[test]
fn a_pattern_that_git_reads_literally_hides_no_other_file() {
    let world = World::new();
    world.write(".gitignore", "*.{js,map}\nb[\n");
    world.guest("touch a.js 'a.{js,map}' 'b['; git status --porcelain | grep -q a.js").ok();
    assert_eq!(world.status(), "A  a.js\nA  b[\n!! 1 ignored file: a.{js,map}\n");
}

#[test]
fn git_applies_the_patch_whatever_the_names_and_contents() {
    for format in ["sha1", "sha256"] {
        let world = World::new();
        world.host(&format!("rm -rf .git; git init -q --object-format={format}")).ok();
        world.host(r"printf '\0old' > bin; printf '\0gone' > bin2; : > void; : > void2; printf 'a\r\nb\rc\r\n' > crlf; printf bare > bare; ln -s bare link; echo f > turns").ok();
        world.host("seq 400000 > long; cp -a . ../copy").ok();
        let script = r#"head -c 70001 /dev/urandom > bin; printf '\0' >> bin; chmod +x bin README.md; rm bin2 void; echo filled > void2; : > 'empty one'
            printf 'a\r\nB\rc\r\n' > crlf; printf 'bare\nmore' > bare; ln -sfn crlf link; rm turns; ln -s bare turns; echo x >> long; : > src/lib.txt
            for name in 'a b' 'q"uo\te' "$(printf 'new\nline')" "$(printf '\377\033[')" é -dash ' lead' 'trail '; do echo '-- x' > "./$name"; done"#;
        world.guest(script).ok();
        world.host("sandbox diff > ../patch; cd ../copy; git apply ../patch 2>/dev/null").ok();
        world.verb("apply").ok();
        assert_eq!(world.listing_of(&world.home.join("copy")), world.listing());
    }
}

#[test]
fn a_terminal_gets_colour_and_a_pager_but_none_of_the_guests_control_characters() {
    let world = World::new();
    world.guest(r#"printf 'x\033]52;c;eA\007\n' > "$(printf 'n\033]0;t\007')"; printf '\0' > bin; git commit -q --allow-empty -m "$(printf 's\033]0;t')""#).ok();
    let on_terminal = |line: &str, variables: &[(&str, &str)]| {
        let mut script = world.command("script");
        script.args(["-qec", line, "/dev/null"]).env("TERM", "xterm").env("PAGER", "sed s/^/paged:/");
        script.envs(variables.iter().copied()).done().ok()
    };
    for line in
        ["sandbox diff", "sandbox diff --stat", "sandbox status", "sandbox status --json", "sandbox diff --json"]
    {
        let shown = on_terminal(line, &[("NO_COLOR", "1")]);
        assert!(shown.contains("]0;t") && !shown.contains(['\x1b', '\x07']), "{line}: {shown:?}");
    }
    let shown = on_terminal("sandbox diff", &[]);
    assert!(shown.contains("paged:\x1b[32m+x\\u{1b}]52") && shown.contains("Binary files"), "{shown:?}");
    assert!(!on_terminal("sandbox diff --no-pager", &[]).contains("paged:"));
    assert!(world.verb("diff").ok().contains("+x\x1b]52;c;eA\x07\n"));
}

#[test]
fn stat_counts_lines_and_a_closed_pipe_is_no_error() {
    let world = World::new();
    world.guest("sed -i s/two/2/ src/lib.txt; printf '\\0' > bin").ok();
    assert_eq!(
        world.verb("diff --stat").ok(),
        " bin         | Bin\n src/lib.txt | 2 +-\n 2 files changed, 1 insertion(+), 1 deletion(-)\n"
    );
    assert_eq!(world.verb("diff --json src").json()["files"][0]["added"], 1);
    world.guest("seq 100000 > long").ok();
    assert_eq!(world.command("bash").args(["-o", "pipefail", "-c", "sandbox diff | head -c 4"]).done().ok(), "diff");
}

#[test]
fn a_patch_is_small_where_a_large_file_is_regular_and_whole_where_it_is_not() {
    let world = World::new();
    world.guest("head -c 600000 /dev/urandom > mixed; truncate -s 40M mixed; head -c 262144 /dev/zero > block").ok();
    let check = "sandbox diff > ../patch; git clone -q . ../copy; sandbox apply; cd ../copy; git apply ../patch
        cmp mixed ../project/mixed; cmp block ../project/block; test $(wc -c < ../patch) -lt 15000000";
    world.host(check).ok();
}

#[test]
fn a_file_larger_than_the_memory_allowed_is_shown_and_applied() {
    let world = World::new();
    world.host("truncate -s 40M large").ok();
    world.guest("printf x | dd of=large bs=1 seek=41943000 conv=notrunc status=none").ok();
    let shown = world.host("ulimit -d 32768; sandbox status; sandbox diff | grep -a ^literal; sandbox apply").ok();
    assert_eq!(shown, "M  large\nliteral 41943040\n");
}
