//! The Job, and the Secret that carries its order. Both are built as JSON values, so text stays text.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Order;
use crate::error::hinted;
use crate::state;

/// The verb that a pod runs.
pub const SHARE_VERB: &str = "batch-share";

/// A cluster may add containers of its own to the pod.
pub(super) const CONTAINER: &str = "sandbox";
const ORDER_FOLDER: &str = "/etc/sandbox-batch";
const HOME: &str = "/home/worker";
const USER: u32 = 10_001;
/// The API server's own limit.
const LARGEST_SECRET: usize = 1 << 20;
const KEPT_SECONDS: u32 = 7 * 86_400;

/// Answers from the variable `GIT_CREDENTIALS`, which has the lines of a `~/.git-credentials`, and stores nothing.
const CREDENTIAL_HELPER: &str = "!f() { test $1 = get || return 0; exec 4<&0; printenv GIT_CREDENTIALS | \
                                 git credential-store --file=/dev/fd/3 get 3<&0 <&4; }; f";

/// What the user chose about the pods.
pub struct Pods {
    pub image: String,
    pub at_once: usize,
    pub retries: u32,
    /// Secrets whose keys become variables of the supervisor.
    pub secrets: Vec<String>,
    pub runtime_class: Option<String>,
    /// The names of profiles on the nodes. Without one the pod is unconfined, since the runtime's
    /// defaults forbid user namespaces and mounts.
    pub seccomp_profile: Option<String>,
    pub apparmor_profile: Option<String>,
    /// Of one sandbox.
    pub cpus: f64,
    pub memory: u64,
    /// Who the commits are by, as name and address.
    pub identity: Option<(String, String)>,
    /// The text of the user's `sandbox.toml`.
    pub config: String,
}

pub struct Manifests {
    /// Of both objects. It follows from their content, so the same batch finds its Job again.
    pub name: String,
    pub job: Value,
    pub secret: Value,
}

impl Manifests {
    pub fn new(order: &Order, pods: &Pods) -> Result<Self> {
        // Kubernetes would expand `$(NAME)` in a container's arguments, so the command travels in a file.
        let files = [serde_json::to_string(order)?, git_config(pods), pods.config.clone()];
        let too_long = hinted("the list is too long for one Job", "submit it in parts, with --shard I/N");
        ensure!(files.iter().map(String::len).sum::<usize>() <= LARGEST_SECRET, too_long);
        let [order_file, git_config, config] = &files;
        let name = format!("sandbox-{:.12}", state::digest(&serde_json::to_vec(&(&files, job("", order, pods)))?));
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": name, "labels": labels() },
            "stringData": { "order.json": order_file, "gitconfig": git_config, "sandbox.toml": config },
        });
        Ok(Self { job: job(&name, order, pods), secret, name })
    }

    /// As `kubectl create -f` takes them.
    pub fn list(&self) -> Value {
        json!({ "apiVersion": "v1", "kind": "List", "items": [self.secret, self.job] })
    }
}

fn labels() -> Value {
    json!({ "app.kubernetes.io/name": "sandbox", "app.kubernetes.io/component": "batch" })
}

fn job(name: &str, order: &Order, pods: &Pods) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": { "name": name, "labels": labels() },
        "spec": {
            "completionMode": "Indexed",
            "completions": order.shares(),
            "parallelism": pods.at_once,
            "backoffLimitPerIndex": pods.retries,
            // A command that failed would only fail again. Any other ending counts as a try.
            "podFailurePolicy": { "rules": [
                { "action": "Ignore", "onPodConditions": [{ "type": "DisruptionTarget", "status": "True" }] },
                { "action": "FailIndex", "onExitCodes": { "containerName": CONTAINER, "operator": "In", "values": [1] } },
            ] },
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": { "metadata": { "labels": labels() }, "spec": pod(name, pods) },
        },
    })
}

fn pod(name: &str, pods: &Pods) -> Value {
    let profile = |name: &Option<String>| match name {
        Some(name) => json!({ "type": "Localhost", "localhostProfile": name }),
        None => json!({ "type": "Unconfined" }),
    };
    let files = [("order.json", "order.json"), ("gitconfig", "gitconfig"), ("sandbox.toml", "sandbox/sandbox.toml")];
    let mut pod = json!({
        "restartPolicy": "Never",
        "nodeSelector": { "kubernetes.io/os": "linux" },
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": profile(&pods.seccomp_profile),
            "appArmorProfile": profile(&pods.apparmor_profile),
        },
        "containers": [container(pods)],
        "volumes": [
            { "name": "order", "secret": {
                "secretName": name,
                "items": files.map(|(key, path)| json!({ "key": key, "path": path })),
            } },
            // An overlay cannot write to the container's own root, which is an overlay already.
            { "name": "home", "emptyDir": {} },
            { "name": "tmp", "emptyDir": {} },
        ],
    });
    if let Some(class) = &pods.runtime_class {
        pod["runtimeClassName"] = json!(class);
    }
    pod
}

fn container(pods: &Pods) -> Value {
    let variables = [
        ("HOME", HOME.into()),
        ("CI", "true".into()),
        ("XDG_CONFIG_HOME", ORDER_FOLDER.into()),
        ("GIT_CONFIG_GLOBAL", format!("{ORDER_FOLDER}/gitconfig")),
        ("GH_CONFIG_DIR", format!("{HOME}/gh")),
        ("GLAB_CONFIG_DIR", format!("{HOME}/glab")),
    ];
    // Room for git and the supervisor, so that the sandbox meets its own limit before the pod does.
    let memory = format!("{}Mi", (pods.memory / 3 * 4).max(pods.memory + (256 << 20)).div_ceil(1 << 20));
    json!({
        "name": CONTAINER,
        "image": pods.image,
        "command": ["sandbox", SHARE_VERB, format!("{ORDER_FOLDER}/order.json"), "/dev/termination-log"],
        "env": variables.map(|(name, value): (_, String)| json!({ "name": name, "value": value })),
        "envFrom": pods.secrets.iter().map(|name| json!({ "secretRef": { "name": name } })).collect::<Vec<_>>(),
        "resources": {
            "requests": { "cpu": format!("{}m", (pods.cpus * 1000.0).ceil()), "memory": memory },
            "limits": { "memory": memory },
        },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        },
        "volumeMounts": [
            { "name": "order", "mountPath": ORDER_FOLDER, "readOnly": true },
            { "name": "home", "mountPath": HOME },
            { "name": "tmp", "mountPath": "/tmp" },
        ],
    })
}

fn git_config(pods: &Pods) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let user =
        |(name, email): &(String, String)| format!("[user]\nname = {}\nemail = {}\n", quoted(name), quoted(email));
    format!(
        "{}[credential]\nhelper = {}\n",
        pods.identity.iter().map(user).collect::<String>(),
        quoted(CREDENTIAL_HELPER)
    )
}
