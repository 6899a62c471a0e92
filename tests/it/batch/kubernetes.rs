//! `sandbox batch --kubernetes`.

use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::{Map, Value, json};

use super::cluster::{Cluster, in_private_network, text};
use super::forge::{Forge, HOST, TOKEN};
use super::{Repositories, column};
use crate::support::{Finish, Live, World, eventually};

fn job(world: &World, flags: &[&str], script: &str) -> Command {
    world.batch(&[&["--kubernetes", "--worker-image=worker"], flags].concat(), script)
}

fn index(pod: &Value) -> &str {
    text(&pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"])
}

#[test]
fn a_job_with_failing_shares_gives_the_right_table() {
    in_private_network("batch::kubernetes::a_job_with_failing_shares_gives_the_right_table", || {
        let world = World::new();
        world.repositories(&["a", "same", "fail", "b", "c", "d", "lost", "too"]);
        let (forge, cluster) = (Forge::start(&world), Cluster::start(&world));
        let variables = forge.variables().into_iter().chain([("GIT_CREDENTIALS", Forge::credentials())]);
        let variables: Map<_, _> = variables.map(|(name, value)| (name.into(), value.into())).collect();
        cluster.create(
            &json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "forge" }, "stringData": variables }),
        );
        world.write(world.dirs().config.join("sandbox.toml"), "env = ['FROM=config']\n");
        // Kubernetes would replace both of the quoted words, were they among the container's arguments.
        let script = "env; case $(cat id) in same) ;; fail) getent hosts elsewhere.test; exit 2;;
                      *) echo '$(HOME) $$' $FROM > new;; esac";
        let flags =
            ["--branch=work", "--pr", "--pr-interval=0", "--jobs=4", "--retries=1", "--credentials=forge", "--json"];
        let submit = || {
            let mut submit = job(&world, &flags, script);
            submit.envs(cluster.variables());
            submit
        };

        let first = Live::start(&mut submit());
        eventually("the pods are made", || cluster.pending().len() == 4);
        let log = cluster.run(cluster.pending().iter().find(|pod| index(pod) == "0").unwrap());
        assert!(log.contains("| FROM=config") && !log.contains(TOKEN), "{log}");
        let only_job = || cluster.kubectl(&["get", "jobs"])["items"][0].take();
        eventually("the first share is counted", || only_job()["status"]["completedIndexes"] == "0");
        first.signal(Signal::SIGINT);
        assert_eq!((first.end(), &only_job()["spec"]["suspend"]), (130, &json!(true)));
        eventually("the other pods are stopped", || cluster.pending().is_empty());

        let mut second = submit().stdout(Stdio::piped()).spawn().unwrap();
        let mut tries = Vec::new();
        while second.try_wait().unwrap().is_none() {
            let mut pods = Vec::new();
            eventually("the Job moves on", || {
                pods = cluster.pending();
                !pods.is_empty() || second.try_wait().unwrap().is_some()
            });
            for pod in &pods {
                tries.push(index(pod).to_owned());
                match (index(pod), tries.iter().filter(|tried| *tried == index(pod)).count()) {
                    ("2", 1) | ("3", _) => cluster.end(pod, 137, ""),
                    _ => eprintln!("{}", cluster.run(pod)),
                }
            }
        }
        tries.sort();
        assert_eq!(tries, ["1", "2", "2", "3", "3"]);
        let output = second.wait_with_output().unwrap();
        let results = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(column(&results, "status"), "changed unchanged failed changed changed changed failed failed");
        let lost = "its pod left no result (OOMKilled, exit 137)";
        assert_eq!(column(&results, "reason"), format!("null null exit 2 null null null {lost} {lost}"));
        assert!(results.contains("\"elsewhere.test\": 1") && results.contains(&format!("{HOST}/owner/d/pulls/1")));
        let look = "for name in a b c d; do git -C ../repos/$name show -s --format=%an work work:new; done";
        assert_eq!(world.host(look).ok(), "Test User\n$(HOME) $$ config\n".repeat(4));
        assert_eq!(forge.opened.lock().unwrap().len(), 4);

        let _third = Live::start(&mut submit());
        eventually("a reported Job is replaced", || cluster.pending().len() == 4);
    });
}

#[test]
fn a_strict_namespace_takes_the_pods_with_node_profiles_and_says_so_without() {
    let name = "batch::kubernetes::a_strict_namespace_takes_the_pods_with_node_profiles_and_says_so_without";
    in_private_network(name, || {
        let world = World::new();
        world.write("list", "https://forge.test/a/b\n");
        let cluster = Cluster::start(&world);
        cluster.kubectl(&["label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"]);
        let mut unconfined = job(&world, &["--branch=work"], "true");
        unconfined.envs(cluster.variables()).done().exits(125).says("violates PodSecurity").says("--seccomp-profile");

        cluster.kubectl(&["create", "quota", "none", "--hard=secrets=0"]);
        let used_up = r#"--patch={"status":{"hard":{"secrets":"0"},"used":{"secrets":"0"}}}"#;
        cluster.kubectl(&["patch", "quota", "none", "--subresource=status", "--type=merge", used_up]);
        unconfined.done().exits(125).says("cannot store the Job's list");
        assert_eq!(cluster.kubectl(&["get", "jobs"])["items"], json!([]));
        cluster.kubectl(&[
            "patch",
            "quota",
            "none",
            "--subresource=status",
            "--type=merge",
            &used_up.replacen('0', "9", 1),
        ]);

        cluster.create(&json!({ "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": { "name": "kata" }, "handler": "kata" }));
        let flags =
            ["--branch=work", "--seccomp-profile=s.json", "--apparmor-profile=a", "--runtime-class=kata", "--dry-run"];
        cluster.create(&job(&world, &flags, "true").done().json());
        eventually("a pod is admitted", || cluster.pending().len() == 1);
        let spec = cluster.pending()[0]["spec"].take();
        assert_eq!((&spec["runtimeClassName"], &spec["automountServiceAccountToken"]), (&json!("kata"), &json!(false)));
    });
}

#[test]
fn what_a_pod_could_not_reach_or_keep_is_refused() {
    let world = World::new();
    world.write("list", ".\n");
    job(&world, &["--branch=work", "--dry-run"], "true").done().exits(125).says("a pod cannot reach");
    let list = |length| (0..length).map(|number| format!("https://forge.test/owner/repository-{number}\n"));
    world.write("list", list(30_000).collect::<String>());
    job(&world, &["--branch=work", "--dry-run"], "true").done().exits(125).says("--shard");
    world.write("list", list(10_000).collect::<String>());
    job(&world, &["--dry-run"], "true").done().exits(125).says("would be lost");
    assert_eq!(job(&world, &["--pr", "--dry-run"], "true").done().json()["items"][1]["spec"]["completions"], 1250);
}
