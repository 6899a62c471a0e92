//! What ran, what it changed, and what must stay out of the record.

use serde_json::json;

use super::{log, of_kind, records};
use crate::limits::reported;
use crate::support::{Finish, World, as_each_user};

#[test]
fn a_run_is_on_record_from_its_policy_to_its_exit() {
    as_each_user(|world| {
        let script =
            "(cd src; /bin/sh -c '/bin/echo \"a b\"; /bin/false; exit 0'); echo x > new; /bin/rm README.md; exit 3";
        world.guest_with(&["--pids", "77"], script).exits(3);
        let all = records(world);
        let (start, end) = (&all[0], all.last().unwrap());
        assert_eq!(
            (&start["event"], &start["version"], &start["policy"]["pids"]),
            (&json!("start"), &json!(1), &json!(77))
        );
        assert_eq!((&end["event"], &end["exit_code"], &end["ended"]), (&json!("end"), &json!(3), &json!("exit")));
        assert!(end["usage"]["peak_memory_bytes"].as_u64().unwrap() > 1 << 20);
        assert_eq!(of_kind(world, "command_exit")[0]["guests_word"], true);

        let execs = of_kind(world, "exec");
        let names: Vec<_> = execs.iter().map(|exec| exec["argv"][0].as_str().unwrap()).collect();
        assert_eq!(names, ["sh", "/bin/sh", "/bin/echo", "/bin/false", "/bin/rm"]);
        assert_eq!((&execs[2]["argv"][1], &execs[2]["parent"]), (&json!("a b"), &execs[1]["pid"]));
        assert_eq!(execs[2]["cwd"], world.checkout.join("src").to_str().unwrap());

        let page = log(world, &[]).replace("/usr/bin/", "/bin/");
        for part in [
            "exit 3 after",
            "\n      /bin/echo 'a b'\n      /bin/false  (exit 1)\n    /bin/rm",
            "  D README.md\n",
            "  A new\n",
        ] {
            assert!(page.contains(part), "no {part:?} in {page}");
        }
    });
}

#[test]
fn the_report_says_how_a_run_ended_and_what_it_changed() {
    let world = World::new();
    let (done, report) = reported(&world, &[], "echo x >> src/lib.txt; mkdir build; touch build/out; exit 7");
    done.exits(7);
    assert_eq!([&report["version"], &report["exit_code"], &report["ended"]], [&json!(1), &json!(7), &json!("exit")]);
    assert_eq!(
        report["files"],
        json!({ "total": 1, "ignored": 1, "changed": [{ "path": "src/lib.txt", "change": "modified" }] })
    );
    assert_eq!((&report["programs_executed"], &report["lost_events"]), (&json!(3), &json!(0)));
    let verdict = world.sandbox(["log", "--verify", "--json", report["run"].as_str().unwrap()]).done().json();
    assert_eq!((&verdict["verdict"], &verdict["hash"]), (&json!("whole"), &report["log_hash"]));

    let (done, report) = reported(&world, &["--memory", "lots"], "true");
    done.exits(125);
    assert_eq!((&report["exit_code"], &report["ended"]), (&json!(125), &json!("failure")));
}

#[test]
fn no_value_of_a_variable_is_on_record_even_as_an_argument() {
    let world = World::new();
    let script =
        "/bin/echo $PASSED x${SET}x; /usr/bin/env INNER_TOKEN=canary-$((3+3)) /bin/true https://me:canary-7@ok.test";
    let mut run = world.sandbox(["run", "--env", "PASS*", "--env", "SET=canary-2", "--env", "UNUSED=canary-3"]);
    run.args(["--", "sh", "-c", &script.replace("$((3+3))", "6"), "canary-4"]);
    let output = run.env("PASSED", "canary-1").env("HOST_TOKEN", "canary-4").env("TZ", "canary-5").done().ok();
    assert_eq!(output, "canary-1 xcanary-2x\n");
    assert_eq!(of_kind(&world, "exec")[1]["argv"], json!(["/bin/echo", "${PASSED}", "x${SET}x"]));
    assert_eq!(world.host("grep -rah canary- ~/.local/state/sandbox/logs").exits(1).stdout, "");
}

#[test]
fn text_that_gvisor_cannot_send_does_not_hide_a_program() {
    let world = World::new();
    world.guest("ODD=$(printf '\\377') /bin/echo seen; /bin/echo $(printf '\\377') > /dev/null").ok();
    let execs = of_kind(&world, "exec");
    assert_eq!((&execs[1]["argv"], &execs[1]["guests_word"]), (&json!(["/bin/echo", "seen"]), &json!(true)));
    let lost: u64 = of_kind(&world, "lost").iter().map(|lost| lost["count"].as_u64().unwrap()).sum();
    assert_eq!(execs.len() as u64 + lost, 3);
    assert_eq!(log(&world, &[]).contains("1 event lost"), lost == 1);
}

#[test]
fn the_places_where_a_program_was_not_found_are_not_on_record() {
    let world = World::new();
    world.guest("PATH=/none:/neither:/usr/bin /usr/bin/env true; /usr/bin/env /missing || :").ok();
    let names: Vec<_> = of_kind(&world, "exec").iter().map(|exec| exec["argv"][0].clone()).collect();
    assert_eq!(names, ["sh", "/usr/bin/env", "true", "/usr/bin/env"]);
    assert!(of_kind(&world, "lost").is_empty());
}

#[test]
fn an_environment_too_large_to_send_does_not_hide_a_program() {
    let world = World::new();
    world.guest("v=$(printf %0100000d 0); A=$v B=$v C=$v D=$v /bin/echo seen").ok();
    assert_eq!(of_kind(&world, "exec")[1]["argv"], json!(["/bin/echo", "seen"]));
}

#[test]
fn the_guests_text_stays_text_in_the_log() {
    let world = World::new();
    world.guest("name=$(printf 'a\\033]52\\302\\233\\nRun ##[error]'); /bin/touch \"$name\"").ok();
    for format in [&[][..], &["--full"], &["--json"], &["--list"]] {
        let shown = log(&world, format);
        assert!(shown.contains("]52") && !shown.contains(['\x1b', '\u{9b}']), "{shown}");
        assert!(!shown.contains("##[") && !shown.contains("\nRun"), "{shown}");
    }
    assert_eq!(of_kind(&world, "file")[0]["path"], "a\x1b]52\u{9b}\nRun ##[error]");
}

#[test]
fn a_flood_is_counted_and_a_new_program_in_it_is_still_written() {
    let world = World::new();
    // Each control character takes six bytes in JSON, so a few hundred programs are a flood.
    let script = "long=$(head -c 40000 /dev/zero | tr '\\0' '\\1'); for n in $(seq 400); do /bin/true $long; done; /bin/echo needle";
    let (done, report) = reported(&world, &[], script);
    done.ok();
    assert_eq!((&report["programs_executed"], &report["lost_events"]), (&json!(405), &json!(0)));
    let size: u64 = world.host("cat ~/.local/state/sandbox/logs/*/* | wc -c").ok().trim().parse().unwrap();
    assert!(size < 37 << 20, "{size}");
    let page = log(&world, &[]);
    assert!(page.contains("/bin/echo needle") && page.contains("Programs (405)") && page.contains("a flood"), "{page}");
    log(&world, &["--verify"]);
}

#[test]
fn the_guest_cannot_see_the_trail() {
    let world = World::new();
    world.guest("true").ok();
    let look = format!("ls {}/logs", world.state().display());
    world.host(&look).ok();
    world.guest(&look).fails();
    assert_eq!(world.host("stat -c %a ~/.local/state/sandbox/logs/*/* | sort -u").ok(), "600\n");
}

#[test]
fn a_credential_that_the_users_shell_expanded_is_kept_out_of_a_sandbox_booted_earlier() {
    let world = World::new();
    world.sandbox(["start", "box"]).done().ok();
    let shown = world.sandbox(["exec", "box", "--", "/bin/echo", "canary-1"]).env("LATER_TOKEN", "canary-1").done();
    world.sandbox(["exec", "box", "--", "false"]).done().exits(1);
    world.sandbox(["stop", "box"]).done().ok();
    assert_eq!(shown.ok(), "canary-1\n");
    assert_eq!(of_kind(&world, "exec")[0]["argv"], json!(["/bin/echo", "${LATER_TOKEN}"]));
    assert_eq!(of_kind(&world, "command_exit").iter().map(|exit| &exit["status"]).collect::<Vec<_>>(), [0, 1]);
    assert!(log(&world, &["--verify"]).contains("is whole"));
}
