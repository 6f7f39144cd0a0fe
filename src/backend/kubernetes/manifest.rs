//! Builds the manifest of a shard's Indexed Job. The Job's pods meet the Pod Security standard "restricted".

use serde_json::{Value, json};

use super::{RUNNER_PATH, Relay, shard_path};
use crate::backend::Bundle;
use crate::backend::bundle::at_digest;
use crate::backend::job_script::SETUP_STEP;
use crate::record::Intent;
use crate::wire::relay::{NODE_VARIABLE, POD_VARIABLE, TOKEN_VARIABLE, URL_VARIABLE};

pub const SITE_LABEL: &str = "sweepgrid.dev/site";
pub const SHARD_LABEL: &str = "sweepgrid.dev/shard";
pub const TOKEN_KEY: &str = "token";
pub const WORK_DIR: &str = "/sweepgrid";
const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
const GPU: &str = "nvidia.com/gpu";
const DEFAULT_USER: i32 = 65532;
/// The memory that is added to a pod's request for the runner itself.
const RUNNER_MEBIBYTES: u64 = 48;
/// The init container's script, which downloads the runner. It tries several times, as the operator may be restarting.
const FETCH: &str = r#"for try in 1 2 3 4 5 6 7 8; do
  wget -q -T 10 -Y off -O "$1" "$0" && exec chmod +x "$1"
  sleep "$try"
done
echo "cannot fetch the runner from $0; pods must be able to reach the operator's --advertise"
exit 1"#;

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

/// The command of the main container: the pool's `setup`, if it has one, and then the runner.
fn command(Bundle { intent, pool, .. }: &Bundle<'_>) -> Vec<String> {
    let mut command = Vec::new();
    if let Some(setup) = pool.setup.as_ref().filter(|setup| !setup.is_empty()) {
        let script = format!(
            r#"trap 'echo "{SETUP_STEP} ended with status $?"' EXIT; setup() {{ eval "$0"; }}; setup; exec "$@""#
        );
        command.extend(["sh", "-ec", &script, setup].map(literal));
    }
    let runner = pool.runner_path.as_ref().map_or(format!("{WORK_DIR}/runner"), |path| literal(path));
    command.extend([runner, "pod".into(), WORK_DIR.into(), "$(JOB_COMPLETION_INDEX)".into()]);
    command.extend(intent.walltime.map(|walltime| walltime.as_secs().to_string()));
    command
}

/// The variables of the main container. A task's Secrets go from Kubernetes to its pod, never over the operator's port.
fn env(relay: &Relay, namespace: &str, Bundle { intent, pool, plan, secrets, .. }: &Bundle<'_>) -> Vec<Value> {
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let secret = |name: &str, secret: &str, key: &str| {
        let source = json!({"secretKeyRef": {"name": secret, "key": key}});
        json!({"name": name, "valueFrom": source})
    };
    let is_secret = |name: &str| secrets.iter().any(|(variable, _)| variable == name);
    let mut env = Vec::new();
    for variable in pool.env.iter().flatten().filter(|variable| !is_secret(&variable.name)) {
        env.push(json!({"name": variable.name, "value": literal(variable.value.as_deref().unwrap_or_default())}));
    }
    for used in plan.secrets.iter().filter(|used| is_secret(&used.variable)) {
        env.push(secret(&used.variable, &used.from.name, &used.from.key));
    }
    env.extend([
        json!({"name": URL_VARIABLE, "value": relay.url.clone() + &shard_path(namespace, &intent.shard)}),
        secret(TOKEN_VARIABLE, &intent.shard, TOKEN_KEY),
        field(POD_VARIABLE, "metadata.name"),
        field(NODE_VARIABLE, "spec.nodeName"),
    ]);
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

/// The init container, which downloads the runner from the operator into the work directory.
fn fetch_container(relay: &Relay, resources: &Value) -> Value {
    let url = format!("{}{RUNNER_PATH}", relay.url);
    let command = ["sh", "-c", FETCH, &url, &format!("{WORK_DIR}/runner")].map(literal);
    container("runner", Some(&relay.helper_image), command.into(), resources)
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

fn pod_spec(relay: &Relay, namespace: &str, bundle: &Bundle<'_>) -> Value {
    let Bundle { intent, pool, plan, .. } = bundle;
    let spec = pool.kubernetes.clone().unwrap_or_default();
    let request = intent.request();
    let mut resources = json!({"cpu": request.cpu.to_string()});
    if let Some(size) = request.mebibytes() {
        resources["memory"] = format!("{}Mi", size + RUNNER_MEBIBYTES).into();
    }
    let init_containers = pool.runner_path.is_none().then(|| [fetch_container(relay, &resources)]);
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
    let mut tasks = container("tasks", pinned.as_ref().or(image), command(bundle), &resources);
    tasks["env"] = env(relay, namespace, bundle).into();
    tasks["volumeMounts"] = mounts.into();

    let user = spec.run_as_user.unwrap_or(DEFAULT_USER);
    json!({
        "restartPolicy": "Never", "automountServiceAccountToken": false, "enableServiceLinks": false,
        // With a shared namespace, the pause container reaps the processes that tasks leave behind.
        "shareProcessNamespace": true,
        "securityContext": {"runAsNonRoot": true, "runAsUser": user, "runAsGroup": user, "fsGroup": spec.fs_group,
            "fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": init_containers, "containers": [tasks], "volumes": volumes,
        "imagePullSecrets": spec.image_pull_secrets, "nodeSelector": spec.node_selector, "tolerations": spec.tolerations,
        "affinity": affinity(intent),
    })
}

/// The manifest of a shard's Job. A null in it stands for a field that is left out.
pub fn job(relay: &Relay, namespace: &str, bundle: &Bundle<'_>) -> Value {
    let mut metadata = metadata(bundle.intent);
    let template = json!({"metadata": {"labels": metadata["labels"]}, "spec": pod_spec(relay, namespace, bundle)});
    let queue = bundle.pool.kubernetes.as_ref().and_then(|spec| spec.queue_name.as_deref());
    if let Some(queue) = queue {
        metadata["labels"][QUEUE_LABEL] = queue.into();
    }
    let jobs = bundle.intent.packs.len();
    json!({"metadata": metadata, "spec": {
        "completionMode": "Indexed", "completions": jobs, "parallelism": jobs, "backoffLimitPerIndex": 0,
        "suspend": queue.is_some(), "template": template,
    }})
}
