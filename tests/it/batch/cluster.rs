//! A real control plane with no kubelet, and a stand-in for the node.
//!
//! `.ci/install-kubernetes` installs the programs.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, iter};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{Finish, World, binary, eventually, is_root};

const ADDRESS: &str = "127.0.0.1:6443";

/// Runs the test `name` again where the loopback is the only network, and every port is free.
pub fn in_private_network(name: &str, test: impl FnOnce()) {
    if env::var_os("SANDBOX_TEST_CLUSTER").is_some() {
        return test();
    }
    // runsc is installed while there is still a network.
    binary();
    let mut again = Command::new("unshare");
    again.arg("--net").args(if is_root() { &[][..] } else { &["--map-current-user", "--keep-caps"] });
    again.args(["sh", "-ec", "ip link set lo up; exec \"$@\"", "sh"]).arg(env::current_exe().unwrap());
    let done = again.args(["--exact", name]).env("SANDBOX_TEST_CLUSTER", "1").done();
    assert!(done.stdout.contains("1 passed"), "{}\n{}", done.stdout, done.stderr);
}

pub struct Cluster<'a> {
    world: &'a World,
    folder: PathBuf,
    daemons: Vec<Child>,
}

impl<'a> Cluster<'a> {
    pub fn start(world: &'a World) -> Self {
        let mut cluster = Self { world, folder: world.base.join("cluster"), daemons: Vec::new() };
        let config = json!({
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
            "clusters": [{ "name": "test", "cluster": { "server": format!("https://{ADDRESS}"), "insecure-skip-tls-verify": true } }],
            "users": [{ "name": "test", "user": { "token": "made-up" } }],
        });
        world.write(cluster.folder.join("config"), config.to_string());
        world.write(cluster.folder.join("tokens"), "made-up,test,test,system:masters\n");
        let key = rcgen::KeyPair::generate().unwrap();
        world.write(cluster.folder.join("key"), key.serialize_pem());
        world.write(cluster.folder.join("public"), key.public_key_pem());
        cluster.spawn("etcd --unsafe-no-fsync --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379");
        cluster.spawn(
            "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1
             --endpoint-reconciler-type=none --cert-dir=certificates --token-auth-file=tokens
             --service-account-issuer=test --service-account-key-file=public --service-account-signing-key-file=key
             --service-cluster-ip-range=192.0.2.0/24 --disable-admission-plugins=ServiceAccount",
        );
        // The server comes up in stages, each of which is slow on a busy machine.
        eventually("the server listens", || std::net::TcpStream::connect(ADDRESS).is_ok());
        for path in ["/version", "/readyz", "/api/v1/namespaces/default"] {
            eventually(path, || cluster.command("kubectl").args(["get", "--raw", path]).done().code == 0);
        }
        cluster.spawn(
            "kube-controller-manager --kubeconfig=config --controllers=job --leader-elect=false --secure-port=0",
        );
        cluster
    }

    fn spawn(&mut self, line: &str) {
        let words: Vec<_> = line.split_whitespace().collect();
        let log = File::create(self.folder.join(format!("{}.log", words[0]))).unwrap();
        let mut daemon = self.command(words[0]);
        daemon.args(&words[1..]).current_dir(&self.folder).stdout(log.try_clone().unwrap()).stderr(log);
        self.daemons.push(daemon.spawn().expect("run .ci/install-kubernetes"));
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.world.command(program);
        command.envs(self.variables());
        command
    }

    /// What it takes to find `kubectl`, and for that to find the cluster.
    pub fn variables(&self) -> [(&'static str, OsString); 2] {
        let installed = env::var_os("SANDBOX_KUBERNETES").unwrap_or_else(|| "/var/tmp/sandbox-kubernetes".into());
        let usual = env::var_os("PATH").unwrap();
        let path = env::join_paths(iter::once(Path::new(&installed).join("bin")).chain(env::split_paths(&usual)));
        [("PATH", path.unwrap()), ("KUBECONFIG", self.folder.join("config").into())]
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Value {
        self.command("kubectl").args(args).arg("--output=json").done().json()
    }

    #[track_caller]
    pub fn create(&self, object: &Value) {
        self.world.write("../object.json", object.to_string());
        self.command("kubectl").args(["create", "--filename=../object.json"]).done().ok();
    }

    /// The pods that no node has run yet.
    pub fn pending(&self) -> Vec<Value> {
        let mut pods = self.kubectl(&["get", "pods", "--field-selector=status.phase=Pending"]);
        let pods = pods["items"].as_array_mut().unwrap().drain(..);
        pods.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect()
    }

    /// Runs the pod's command as its manifest says, on this machine's `/usr` in place of an image, and
    /// reports how it ended. Gives its log.
    pub fn run(&self, pod: &Value) -> String {
        let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
        let owner = World::ordinary();
        let mut bwrap = owner.command("bwrap");
        let user = spec["securityContext"]["runAsUser"].to_string();
        bwrap.args(["--unshare-user", "--uid", &user, "--gid", &user, "--cap-drop", "ALL", "--die-with-parent"]);
        bwrap.args(["--unshare-pid", "--as-pid-1", "--proc", "/proc", "--dev", "/dev", "--chdir", "/", "--clearenv"]);
        // As every runtime does. The kernel then gives a user namespace no /proc of its own.
        bwrap.args(["--ro-bind", "/dev/null", "/proc/timer_list", "--ro-bind", "/proc/sys", "/proc/sys"]);
        for system in ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/sys"] {
            bwrap.args(["--ro-bind-try", system, system]);
        }
        let runsc = sandbox::runsc::Runsc::find(&owner.dirs(), None).unwrap().unwrap().path;
        bwrap.arg("--ro-bind").arg(binary()).arg("/image/sandbox").arg("--ro-bind").arg(runsc).arg("/image/runsc");
        for mount in container["volumeMounts"].as_array().unwrap() {
            let volume = spec["volumes"].as_array().unwrap().iter().find(|one| one["name"] == mount["name"]).unwrap();
            let source = owner.base.join("volumes").join(text(&mount["name"]));
            owner.write(source.join(".made"), "");
            if let Some(name) = volume["secret"]["secretName"].as_str() {
                let secret = self.secret(name);
                for item in volume["secret"]["items"].as_array().unwrap() {
                    owner.write(source.join(text(&item["path"])), decoded(&secret[text(&item["key"])]));
                }
            }
            bwrap.arg(if mount["readOnly"] == true { "--ro-bind" } else { "--bind" });
            bwrap.arg(source).arg(text(&mount["mountPath"]));
        }
        owner.write("message", "");
        bwrap.arg("--bind").arg(owner.checkout.join("message")).arg(text(&container["terminationMessagePath"]));
        bwrap.args(["--remount-ro", "/", "--setenv", "PATH", "/image:/usr/bin:/bin"]);
        for source in container["envFrom"].as_array().into_iter().flatten() {
            for (name, value) in self.secret(text(&source["secretRef"]["name"])).as_object().unwrap() {
                bwrap.args(["--setenv", name, &decoded(value)]);
            }
        }
        for variable in container["env"].as_array().unwrap() {
            // The Job controller adds the index, as a reference to a label.
            let field = variable["valueFrom"]["fieldRef"]["fieldPath"].as_str();
            let label = field.map(|path| &pod["metadata"]["labels"][path.split('\'').nth(1).unwrap()]);
            bwrap.args(["--setenv", text(&variable["name"]), text(label.unwrap_or(&variable["value"]))]);
        }
        let done = bwrap.args(container["command"].as_array().unwrap().iter().map(text)).done();
        self.end(pod, done.code, &owner.read("message"));
        done.stdout + &done.stderr
    }

    pub fn end(&self, pod: &Value, code: i32, message: &str) {
        assert!(message.len() <= 4096);
        let reason = if code == 137 { "OOMKilled" } else { "Error" };
        let ending = json!({ "exitCode": code, "message": message, "reason": reason, "finishedAt": pod["metadata"]["creationTimestamp"] });
        let container = json!({ "name": "sandbox", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": { "terminated": ending } });
        let status = json!({ "status": { "phase": if code == 0 { "Succeeded" } else { "Failed" }, "containerStatuses": [container] } });
        self.kubectl(&[
            "patch",
            "pod",
            text(&pod["metadata"]["name"]),
            "--subresource=status",
            "--type=merge",
            "--patch",
            &status.to_string(),
        ]);
    }

    /// A node waits for a Secret that is not there yet.
    fn secret(&self, name: &str) -> Value {
        eventually("the Secret exists", || self.command("kubectl").args(["get", "secret", name]).done().code == 0);
        self.kubectl(&["get", "secret", name])["data"].take()
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.daemons.iter_mut().for_each(|daemon| drop(daemon.kill().and_then(|()| daemon.wait())));
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn decoded(value: &Value) -> String {
    String::from_utf8(base64::engine::general_purpose::STANDARD.decode(value.as_str().unwrap_or("")).unwrap()).unwrap()
}
