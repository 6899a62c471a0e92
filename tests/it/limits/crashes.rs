//! However the supervisor dies, nothing is left and nothing is lost.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Finish, World, as_each_user, eventually};

/// A run that has written `name` and now waits.
fn started(world: &World, name: &str) -> Child {
    let script = format!("echo kept > {name}; echo ready; sleep 60");
    let mut run = world
        .sandbox(["run", "--cpus", "1", "--", "sh", "-c", &script])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(run.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n");
    run
}

fn parent(pid: i32) -> Option<i32> {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
}

/// The processes that this world's commands started, each after its parent. Its home is in their environment.
fn processes(world: &World) -> Vec<i32> {
    let all: Vec<i32> =
        fs::read_dir("/proc").unwrap().flat_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    let home = format!("HOME={}\0", world.home.display());
    let is_ours = |pid: &i32| {
        fs::read(format!("/proc/{pid}/environ")).is_ok_and(|env| String::from_utf8_lossy(&env).contains(&home))
    };
    let mut found: Vec<i32> =
        all.iter().copied().filter(|pid| is_ours(pid) && !parent(*pid).as_ref().is_some_and(is_ours)).collect();
    let parents: Vec<_> = all.iter().map(|pid| (*pid, parent(*pid))).collect();
    let mut next = 0;
    while let Some(&above) = found.get(next) {
        found.extend(parents.iter().filter(|(_, parent)| *parent == Some(above)).map(|(pid, _)| pid));
        next += 1;
    }
    found
}

fn is_alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn cgroups(pids: &[i32]) -> Vec<PathBuf> {
    let lines: String = pids.iter().flat_map(|pid| fs::read_to_string(format!("/proc/{pid}/cgroup"))).collect();
    let ours = lines
        .lines()
        .filter(|line| line.contains("/sandbox-run-"))
        .filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    ours.map(|(controller, path)| Path::new("/sys/fs/cgroup").join(controller).join(path)).collect()
}

#[test]
fn whichever_process_is_killed_nothing_is_left_and_the_changes_are_recovered() {
    as_each_user(|world| {
        for victim in ["client", "parent", "supervisor", "runsc", "all"] {
            let mut run = started(world, victim);
            let (client, all) = (run.id() as i32, processes(world));
            let below = |above: i32| *all.iter().find(|pid| parent(**pid) == Some(above)).unwrap();
            let outer = *all.iter().find(|pid| **pid != client).unwrap();
            let victims = match victim {
                "client" => vec![client],
                "parent" => vec![outer],
                "supervisor" => vec![below(outer)],
                "runsc" => vec![below(below(outer))],
                _ => vec![below(outer), outer, client],
            };
            let cgroups = cgroups(&all);
            assert!(all.len() > 5 && cgroups.iter().all(|cgroup| cgroup.exists()));
            victims.iter().for_each(|pid| _ = kill(Pid::from_raw(*pid), Signal::SIGKILL));
            assert!(!run.wait().unwrap().success(), "{victim}");

            eventually(&format!("all ends with the {victim}"), || !all.iter().any(|pid| is_alive(*pid)));
            assert_eq!(world.guest(&format!("cat {victim}")).ok(), "kept\n");
            eventually("all is tidied", || {
                processes(world).is_empty() && !cgroups.iter().any(|cgroup| cgroup.exists())
            });
            assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains(world.state().to_str().unwrap()));
        }
        let runs = world.sandbox(["log", "--list", "--json"]).done().json();
        let crashed = runs.as_array().unwrap().iter().find(|run| run["state"] == "crashed").unwrap();
        let run = crashed["run"].as_str().unwrap();
        assert!(world.sandbox(["log", run]).done().ok().contains("echo ready"));
        assert!(world.sandbox(["log", "--verify", run]).done().exits(1).stdout.contains("has no end"));
    });
}
