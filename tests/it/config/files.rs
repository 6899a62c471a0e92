//! Settings files as people write and save them.

use super::{USER_FILE, policy, values};
use crate::support::{Finish, World};

#[test]
fn a_mistake_is_an_error_with_file_line_and_suggestion() {
    let world = World::new();
    for (line, problem, hint) in [
        ("alow = []", "unknown key `alow`", "did you mean `allow`?"),
        ("fail_on_deny = true", "unknown key", "did you mean `fail-on-deny`?"),
        ("Memory = \"1g\"", "unknown key", "did you mean `memory`?"),
        ("[zzz]", "unknown key `zzz`", "use one of: allow"),
        ("report = \"r.json\"", "unknown key", "pass --report"),
        ("write = \"reveiw\"", "write: `reveiw`", "did you mean `review`?"),
        ("memory = 2g", "", "memory = \"2g\""),
        ("memory = [\"2g\"]", "memory cannot be a TOML array", "one value"),
        ("memory =\u{a0}\"2g\"", "", "U+00A0"),
        ("memory = \u{201c}2g\u{201d}", "", "U+201C"),
        ("pids = -1", "pids: `-1`", "whole number"),
        ("cold = \"yes\"", "cold: `yes`", "true, false"),
        ("allow = [443]", "allow cannot be a TOML integer", "allow = [\"...\"]"),
        ("env = { A = \"b\" }", "env cannot be a TOML table", "env = [\"...\"]"),
        ("hide = [\"a\\n!.env\"]", "hide: the pattern", "one pattern at a time"),
        ("reset = [\"hide\"]", "reset: `hide` is not a list of grants", "hint"),
        ("profile = \"stirct\"", "profile: there is no profile", "did you mean `strict`?"),
    ] {
        for file in ["sandbox.toml", USER_FILE] {
            world.write(file, format!("# comment\r\n\r\n{line}\r\n"));
            policy(&world, &[]).exits(125).says(&format!("sandbox.toml:3: {problem}")).says(hint);
            world.write(file, "");
        }
    }
    world.write("sandbox.toml", "allow = [\n  \"ok.test\",\n  \"@nmp\",\n]\n");
    policy(&world, &[]).exits(125).says("sandbox.toml:3: allow").says("@npm");
}

#[test]
fn nothing_runs_under_a_file_with_a_mistake() {
    let world = World::new();
    world.write("sandbox.toml", "hdie = [\"README.md\"]\n");
    assert_eq!(world.guest("cat README.md").exits(125).says("did you mean `hide`?").stdout, "");
    world.write("sandbox.toml", "hide = [\"src\"]\n");
    assert_eq!(world.guest("cat README.md").ok(), "hello\n");
}

#[test]
fn a_file_saved_on_windows_or_typed_loosely_means_the_same() {
    let world = World::new();
    let read = |text: &str| {
        world.write(USER_FILE, text);
        let shown = policy(&world, &[]).json();
        ["allow", "memory", "write", "timeout", "hide"].map(|key| values(&shown, key).join(" "))
    };
    let clean = read("allow = [\"ok.test\"]\nmemory = \"2g\"\nwrite = \"apply\"\ntimeout = \"90s\"\nhide = [\"/a\"]\n");
    assert_eq!(clean, ["ok.test", "2g", "apply", "1m30s", "/a"]);
    let loose = "\u{feff}allow='OK.test'\r\n\r\n\tmemory = ' 2 GB' \r\nwrite = 'Apply'\r\ntimeout = 90\r\nhide = './a'";
    assert_eq!(read(loose), clean);

    let utf16: Vec<u8> = "\u{feff}cold = true".encode_utf16().flat_map(u16::to_le_bytes).collect();
    world.write(USER_FILE, utf16);
    policy(&world, &[]).exits(125).says("not UTF-8");
}

#[test]
fn a_checkouts_file_cannot_be_huge_deep_a_link_or_a_pipe() {
    let world = World::new();
    world.write("sandbox.toml", "#".repeat(1 << 20));
    policy(&world, &[]).exits(125).says("sandbox.toml");
    world.write("sandbox.toml", format!("hide = [{}]", "'a',".repeat(1_001)));
    policy(&world, &[]).exits(125).says("more than 1000 entries");
    world.write("sandbox.toml", format!("hide = {}", "[".repeat(100_000)));
    policy(&world, &[]).exits(125).says("sandbox.toml:1");
    world.write("../private", "canary");
    for make in ["ln -s ../private sandbox.toml", "mkfifo sandbox.toml"] {
        world.host(&format!("rm sandbox.toml; {make}")).ok();
        assert!(!policy(&world, &[]).exits(125).says("not a plain file").stderr.contains("canary"));
    }
}

#[test]
fn a_checkouts_text_never_reaches_the_terminal_raw() {
    let world = World::new();
    for text in ["env = [\"A=\\u001b]52;c\\nforged\"]", "\"\\u001b]52\" = 1", "memory = \"\\u001b]52\""] {
        world.write("sandbox.toml", text);
        for verb in ["policy", "trust"] {
            let done = world.sandbox([verb]).done();
            let shown = done.stdout + &done.stderr;
            assert!(shown.contains("]52") && !shown.contains('\x1b') && !shown.contains("\nforged"), "{shown}");
        }
    }
}

#[test]
fn paths_are_relative_to_the_file_or_flag_that_gives_them() {
    let world = World::new();
    world.write("../data/x", "");
    world.write("../.config/near/x", "");
    world.write(USER_FILE, "mount = [\"../near\", \"~/data:rw\"]\n");
    let shown = policy(&world, &["-C", "src", "--mount", "../../data"]).json();
    let home = world.home.display();
    assert_eq!(values(&shown, "mount"), [format!("{home}/.config/near:ro"), format!("{home}/data:ro")]);
}

#[test]
fn a_file_in_a_subfolder_is_not_passed_over_in_silence() {
    let world = World::new();
    world.write("src/sandbox.toml", "hide = [\"lib.txt\"]\n");
    policy(&world, &["-C", "src"]).exits(0).says("src/sandbox.toml is not read");
}
