//! Builds the manifest of a shard's Indexed Job. The Job's pods meet the Pod Security standard "restricted".

use serde_json::{Value, json};

use super::{Relay, shard_path};
use crate::api;
use crate::backend::Bundle;
use crate::backend::bundle::at_digest;
use crate::backend::job_script::SETUP_STEP;
use crate::backend::runners::{RUNNERS, Runner};
use crate::record::Intent;
use crate::wire::relay::{AUTHORITY_VARIABLE, NODE_VARIABLE, POD_VARIABLE, TOKEN_VARIABLE, URL_VARIABLE};

pub const SITE_LABEL: &str = "sweepgrid.dev/site";
pub const SHARD_LABEL: &str = "sweepgrid.dev/shard";
pub const TOKEN_KEY: &str = "token";
pub const WORK_DIR: &str = "/sweepgrid";
/// The init container that brings the runner.
pub const FETCH_CONTAINER: &str = "runner";
pub const TASKS_CONTAINER: &str = "tasks";
/// The container that hands over what the runner had not sent when it was killed with its tasks.
pub const KEEPER_CONTAINER: &str = "keeper";
const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";
const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
const GPU: &str = "nvidia.com/gpu";
const DEFAULT_USER: i32 = 65532;
/// The memory that is added to a pod's request for the runner itself.
const RUNNER_MEBIBYTES: u64 = 48;
/// The init container's script. Its arguments are the runner's URL, its file and its checksum. sweepgrid's own image has
/// the runner, and needs no network. A download is tried several times, as the operator may be restarting.
const FETCH: &str = r#"command -v sweepgrid >/dev/null && sweepgrid print-runner "$2" >"$1" && exec chmod +x "$1"
for try in 1 2 3 4 5 6 7 8; do
  wget -q -T 10 -Y off -O "$1" "$0" && echo "$2  $1" | sha256sum -c - >/dev/null && exec chmod +x "$1"
  sleep "$try"
done
echo "cannot fetch the runner from $0; pods must be able to reach the operator's --advertise"
exit 1"#;

/// The kubelet ends a paid pod this long after its walltime, which the runner counts only from its own start. With the
/// pod's grace of 30 s, that is within the time that a budget sets aside beyond a walltime.
const SECONDS_TO_START: u64 = 50;

/// Where a shard's pods will run.
pub struct Destination<'a> {
    pub relay: &'a Relay,
    pub namespace: &'a str,
    /// Whether the namespace gives each pod a user from a range of its own, as on OpenShift.
    pub assigns_users: bool,
}

/// Whether a label is one by which we, the Job or Kueue find a pod.
pub fn is_reserved(label: &str) -> bool {
    ["sweepgrid.dev/", "batch.kubernetes.io/", "kueue.x-k8s.io/"].iter().any(|prefix| label.starts_with(prefix))
        || ["app.kubernetes.io/managed-by", "controller-uid", "job-name"].contains(&label)
}

/// Escapes text for a container's command or variables, in which Kubernetes would expand `$(NAME)`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// The name and labels of a shard's Job, and of its Secret.
pub fn metadata(intent: &Intent) -> Value {
    let labels =
        json!({"app.kubernetes.io/managed-by": "sweepgrid", SITE_LABEL: intent.site, SHARD_LABEL: intent.shard});
    json!({"name": intent.shard, "labels": labels})
}

/// The command that starts the runner in one of its roles.
fn runner_command(pool: &api::BackendPoolSpec, role: &str) -> Vec<String> {
    let runner = pool.runner_path.as_ref().map_or(format!("{WORK_DIR}/runner"), |path| literal(path));
    vec![runner, role.into(), WORK_DIR.into(), "$(JOB_COMPLETION_INDEX)".into()]
}

/// The command of the main container: the pool's `setup`, if it has one, and then the runner.
fn command(Bundle { intent, pool, .. }: &Bundle<'_>) -> Vec<String> {
    let mut command = Vec::new();
    if let Some(setup) = pool.setup.as_ref().filter(|setup| !setup.is_empty()) {
        let script = format!(
            r#"trap 'echo "{SETUP_STEP} ended with status $?"' EXIT; setup() {{ eval "$0"; }}; setup; exec "$@""#
        );
        command.extend(["sh", "-ec", &script, setup].map(literal));
    }
    command.extend(runner_command(pool, "pod"));
    command.extend(intent.walltime.map(|walltime| walltime.as_secs().to_string()));
    command
}

fn secret_variable(name: &str, secret: &str, key: &str) -> Value {
    json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
}

/// The variables with which a runner reaches the operator.
fn relay_env(Destination { relay, namespace, .. }: &Destination<'_>, intent: &Intent) -> Vec<Value> {
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    vec![
        json!({"name": URL_VARIABLE, "value": relay.url.clone() + &shard_path(namespace, &intent.shard)}),
        json!({"name": AUTHORITY_VARIABLE, "value": literal(&relay.tls.certificate().authority)}),
        secret_variable(TOKEN_VARIABLE, &intent.shard, TOKEN_KEY),
        field(POD_VARIABLE, "metadata.name"),
        field(NODE_VARIABLE, "spec.nodeName"),
    ]
}

/// The variables of the main container. A task's Secrets go from Kubernetes to its pod, never over the operator's port.
fn env(destination: &Destination<'_>, Bundle { intent, pool, plan, secrets, .. }: &Bundle<'_>) -> Vec<Value> {
    let is_secret = |name: &str| secrets.iter().any(|(variable, _)| variable == name);
    let mut env = Vec::new();
    for variable in pool.env.iter().flatten().filter(|variable| !is_secret(&variable.name)) {
        env.push(json!({"name": variable.name, "value": literal(variable.value.as_deref().unwrap_or_default())}));
    }
    for used in plan.secrets.iter().filter(|used| is_secret(&used.variable)) {
        env.push(secret_variable(&used.variable, &used.from.name, &used.from.key));
    }
    env.extend(relay_env(destination, intent));
    env
}

fn work_mount() -> Value {
    json!({"name": "work", "mountPath": WORK_DIR})
}

fn container(name: &str, image: Option<&String>, command: Vec<String>, resources: &Value) -> Value {
    json!({
        "name": name, "image": image, "command": command, "resources": {"requests": resources, "limits": resources},
        "volumeMounts": [work_mount()], "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}

/// The name that Kubernetes has for a runner's architecture.
fn architecture(runner: &Runner) -> &'static str {
    match runner.architecture {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// The runner for the architecture that the pool selects, or else the operator's own.
fn runner_for(spec: &api::Kubernetes) -> Option<&'static Runner> {
    let selected = spec.node_selector.as_ref().and_then(|selector| selector.get(ARCHITECTURE_LABEL));
    RUNNERS.iter().find(|runner| selected.is_some_and(|name| name == architecture(runner))).or(RUNNERS.first())
}

/// The init container, which puts the runner into the work directory.
fn fetch_container(destination: &Destination<'_>, intent: &Intent, runner: &Runner, resources: &Value) -> Value {
    let Destination { relay, namespace, .. } = destination;
    // BusyBox's wget cannot verify a certificate, and the checksum does that work.
    let base = relay.url.replacen("https://", "http://", 1);
    let url = format!("{base}{}/runner/{}", shard_path(namespace, &intent.shard), runner.checksum());
    let command = ["sh", "-c", FETCH, &url, &format!("{WORK_DIR}/runner"), runner.checksum()].map(literal);
    container(FETCH_CONTAINER, Some(&relay.helper_image), command.into(), resources)
}

/// Under cgroup v2, a task that takes too much memory is killed with every other process of its container. The keeper is
/// therefore in a container of its own.
fn keeper_container(destination: &Destination<'_>, bundle: &Bundle<'_>, image: Option<&String>) -> Value {
    let resources = json!({"cpu": "100m", "memory": "64Mi"});
    let mut keeper = container(KEEPER_CONTAINER, image, runner_command(bundle.pool, "keep"), &resources);
    keeper["env"] = relay_env(destination, bundle.intent).into();
    keeper
}

/// Keeps the pods off the nodes that the intent avoids.
fn affinity(intent: &Intent) -> Option<Value> {
    let avoided = intent.avoided();
    if avoided.is_empty() {
        return None;
    }
    let not_on = |node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node]});
    let fields: Vec<_> = avoided.iter().map(not_on).collect();
    let terms = json!({"nodeSelectorTerms": [{"matchFields": fields}]});
    Some(json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}))
}

fn pod_spec(destination: &Destination<'_>, bundle: &Bundle<'_>) -> Value {
    let Bundle { intent, pool, plan, .. } = bundle;
    let spec = pool.kubernetes.clone().unwrap_or_default();
    let request = intent.request();
    let mut resources = json!({"cpu": request.cpu.to_string()});
    if let Some(size) = request.mebibytes() {
        resources["memory"] = format!("{}Mi", size + RUNNER_MEBIBYTES).into();
    }
    if let Some(Ok(bytes)) = spec.ephemeral_storage.as_ref().map(api::Quantity::amount) {
        resources["ephemeral-storage"] = format!("{}Ki", (bytes / 1024.0).ceil()).into();
    }
    let mut node_selector = spec.node_selector.clone().unwrap_or_default();
    let mut init_containers = Vec::new();
    if let Some(runner) = runner_for(&spec).filter(|_| pool.runner_path.is_none()) {
        node_selector.entry(ARCHITECTURE_LABEL.into()).or_insert_with(|| architecture(runner).into());
        init_containers.push(fetch_container(destination, intent, runner, &resources));
    }
    // Only the main container asks for GPUs.
    if request.gpu > 0 {
        resources[GPU] = request.gpu.to_string().into();
    }

    let mut volumes = vec![json!({"name": "work", "emptyDir": {}})];
    let mut mounts = vec![work_mount()];
    for (number, claim) in spec.claims.iter().flatten().enumerate() {
        let name = format!("claim-{number}");
        volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": claim.name}}));
        mounts.push(json!({"name": name, "mountPath": claim.mount_path, "readOnly": claim.read_only}));
    }

    let image = plan.policy.image.as_ref().or(spec.image.as_ref());
    let pinned = image.zip(intent.pinned()).map(|(image, digest)| at_digest(image, digest));
    let image = pinned.as_ref().or(image);
    let mut containers = vec![container(TASKS_CONTAINER, image, command(bundle), &resources)];
    containers[0]["env"] = env(destination, bundle).into();
    containers.extend(request.mebibytes().map(|_| keeper_container(destination, bundle, image)));
    // The pool's `runnerPath` may be on a claim.
    for container in &mut containers {
        container["volumeMounts"] = mounts.clone().into();
    }

    let paid_time = intent.walltime.filter(|_| pool.price.is_some()).map(|it| it.as_secs() as u64 + SECONDS_TO_START);
    let user = spec.run_as_user.or((!destination.assigns_users).then_some(DEFAULT_USER));
    json!({
        "restartPolicy": "Never", "enableServiceLinks": false, "activeDeadlineSeconds": paid_time,
        // An account that has been offered to tasks decides itself whether they get its token.
        "serviceAccountName": spec.service_account_name,
        "automountServiceAccountToken": spec.service_account_name.is_none().then_some(false),
        // With a shared namespace, the pause container reaps the processes that tasks leave behind.
        "shareProcessNamespace": true,
        "securityContext": {"runAsNonRoot": true, "runAsUser": user, "runAsGroup": user, "fsGroup": spec.fs_group,
            "fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": init_containers, "containers": containers, "volumes": volumes,
        "imagePullSecrets": spec.image_pull_secrets, "nodeSelector": node_selector, "tolerations": spec.tolerations,
        "affinity": affinity(intent),
        "priorityClassName": spec.priority_class_name, "runtimeClassName": spec.runtime_class_name,
    })
}

/// An eviction loses all that the running tasks have done. A mesh's proxy has nothing to add to our own TLS, and most
/// keep a pod from ever ending.
fn pod_metadata(intent: &Intent, spec: &api::Kubernetes) -> Value {
    let mut labels = metadata(intent)["labels"].take();
    labels["sidecar.istio.io/inject"] = "false".into();
    let mut annotations = json!({
        "karpenter.sh/do-not-disrupt": "true",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "linkerd.io/inject": "disabled",
    });
    for (defaults, given) in [(&mut labels, &spec.labels), (&mut annotations, &spec.annotations)] {
        for (key, value) in given.iter().flatten() {
            defaults[key] = value.as_str().into();
        }
    }
    json!({"labels": labels, "annotations": annotations})
}

/// The manifest of a shard's Job. A null in it stands for a field that is left out.
pub fn job(destination: &Destination<'_>, bundle: &Bundle<'_>) -> Value {
    let spec = bundle.pool.kubernetes.clone().unwrap_or_default();
    let template = json!({"metadata": pod_metadata(bundle.intent, &spec), "spec": pod_spec(destination, bundle)});
    let mut metadata = metadata(bundle.intent);
    if let Some(queue) = &spec.queue_name {
        metadata["labels"][QUEUE_LABEL] = queue.as_str().into();
    }
    let jobs = bundle.intent.packs.len();
    json!({"metadata": metadata, "spec": {
        "completionMode": "Indexed", "completions": jobs, "parallelism": jobs, "backoffLimitPerIndex": 0,
        "suspend": spec.queue_name.is_some(), "template": template,
    }})
}
