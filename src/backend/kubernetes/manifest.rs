//! The Indexed Job of a shard. Its pods meet the Pod Security standard "restricted".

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
/// For the runner itself.
const RUNNER_MEBIBYTES: u64 = 48;
/// The operator may be restarting.
const FETCH: &str = r#"for try in 1 2 3 4 5 6 7 8; do
  wget -q -T 10 -Y off -O "$1" "$0" && exec chmod +x "$1"
  sleep "$try"
done
echo "cannot fetch the runner from $0; pods must be able to reach the operator's --advertise"
exit 1"#;

/// Kubernetes would expand `$(NAME)` in a command or a variable.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

pub fn metadata(intent: &Intent) -> Value {
    let labels =
        json!({"app.kubernetes.io/managed-by": "sweepgrid", SITE_LABEL: intent.site, SHARD_LABEL: intent.shard});
    json!({"name": intent.shard, "labels": labels})
}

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

/// A task's Secrets go from Kubernetes to its pod, and never over the operator's port.
fn env(relay: &Relay, namespace: &str, Bundle { intent, pool, plan, secrets, .. }: &Bundle<'_>) -> Vec<Value> {
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let secret = |name: &str, secret: &str, key: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
    let is_secret = |name: &str| secrets.iter().any(|(variable, _)| variable == name);
    let own = pool.env.iter().flatten().filter(|variable| !is_secret(&variable.name));
    let own = own.map(
        |variable| json!({"name": variable.name, "value": literal(variable.value.as_deref().unwrap_or_default())}),
    );
    let secrets = plan.secrets.iter().filter(|used| is_secret(&used.variable));
    let secrets = secrets.map(|used| secret(&used.variable, &used.from.name, &used.from.key));
    let ours = [
        json!({"name": URL_VARIABLE, "value": relay.url.clone() + &shard_path(namespace, &intent.shard)}),
        secret(TOKEN_VARIABLE, &intent.shard, TOKEN_KEY),
        field(POD_VARIABLE, "metadata.name"),
        field(NODE_VARIABLE, "spec.nodeName"),
    ];
    own.chain(secrets).chain(ours).collect()
}

/// Null stands for a field that is left out.
pub fn job(relay: &Relay, namespace: &str, bundle: &Bundle<'_>) -> Value {
    let Bundle { intent, pool, plan, .. } = bundle;
    let (spec, request) = (pool.kubernetes.clone().unwrap_or_default(), intent.request());
    let mut resources = json!({"cpu": request.cpu.to_string()});
    if let Some(size) = request.mebibytes() {
        resources["memory"] = format!("{}Mi", size + RUNNER_MEBIBYTES).into();
    }
    let container = |name: &str, image: Option<&String>, command: Vec<String>, resources: &Value| {
        json!({
            "name": name, "image": image, "command": command, "resources": {"requests": resources, "limits": resources},
            "volumeMounts": [{"name": "work", "mountPath": WORK_DIR}], "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    };
    let fetch = ["sh", "-c", FETCH, &format!("{}{RUNNER_PATH}", relay.url), &format!("{WORK_DIR}/runner")].map(literal);
    let init =
        pool.runner_path.is_none().then(|| [container("runner", Some(&relay.helper_image), fetch.into(), &resources)]);
    if request.gpu > 0 {
        resources[GPU] = request.gpu.to_string().into();
    }
    let image = plan.policy.image.as_ref().or(spec.image.as_ref());
    let pinned = image.zip(intent.pinned()).map(|(image, digest)| at_digest(image, digest));
    let mut tasks = container("tasks", pinned.as_ref().or(image), command(bundle), &resources);
    let (mut volumes, mut mounts) =
        (vec![json!({"name": "work", "emptyDir": {}})], vec![tasks["volumeMounts"][0].take()]);
    for (number, claim) in spec.claims.iter().flatten().enumerate() {
        volumes.push(json!({"name": format!("claim-{number}"), "persistentVolumeClaim": {"claimName": claim.name}}));
        mounts.push(
            json!({"name": format!("claim-{number}"), "mountPath": claim.mount_path, "readOnly": claim.read_only}),
        );
    }
    (tasks["env"], tasks["volumeMounts"]) = (env(relay, namespace, bundle).into(), mounts.into());
    let elsewhere: Vec<_> = intent
        .avoided()
        .iter()
        .map(|node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node]}))
        .collect();
    let terms =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchFields": elsewhere}]}});
    let user = spec.run_as_user.unwrap_or(DEFAULT_USER);
    let pod = json!({
        "restartPolicy": "Never", "automountServiceAccountToken": false, "enableServiceLinks": false,
        // The pause container then reaps what tasks leave behind.
        "shareProcessNamespace": true,
        "securityContext": {"runAsNonRoot": true, "runAsUser": user, "runAsGroup": user, "fsGroup": spec.fs_group,
            "fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": init, "containers": [tasks], "volumes": volumes,
        "imagePullSecrets": spec.image_pull_secrets, "nodeSelector": spec.node_selector, "tolerations": spec.tolerations,
        "affinity": (!elsewhere.is_empty()).then(|| json!({"nodeAffinity": terms})),
    });
    let (mut metadata, jobs) = (metadata(intent), intent.packs.len());
    let template = json!({"metadata": {"labels": metadata["labels"]}, "spec": pod});
    if let Some(queue) = &spec.queue_name {
        metadata["labels"][QUEUE_LABEL] = queue.as_str().into();
    }
    json!({"metadata": metadata, "spec": {
        "completionMode": "Indexed", "completions": jobs, "parallelism": jobs, "backoffLimitPerIndex": 0,
        "suspend": spec.queue_name.is_some(), "template": template,
    }})
}
