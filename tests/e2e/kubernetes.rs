//! What is Kubernetes' own.

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, merged, object, stdout, until};
use crate::lab::{Lab, column};
use crate::system::System::Kubernetes;
use crate::system::{IMAGE, command};

const POOL: &str = "backendpool/node";

#[test]
fn each_reason_that_keeps_a_pod_from_its_tasks_is_told_apart_and_fails_none() {
    let lab = Kubernetes.lab("unpulled");
    let env = json!([{"name": "KEPT", "value": "$(HOME) $$"}]);
    Kubernetes.add_pool(
        &lab,
        json!({"kubernetes": {"image": null, "runAsUser": 1234, "fsGroup": 77}, "setup": "no-such-command", "env": env}),
    );
    let script = r#"echo "seen=$(cat /etc/image-name) $(id -u) $(id -G) $KEPT $SET ${SWEEPGRID_SHARD_TOKEN-hidden}" >"$SWEEP_RESULT""#;
    let sweep = lab.sweep(1, script, json!({"task": {"retries": 0}}));
    lab.until_says(&sweep, "WaitingForPool", "a pod needs an image");
    lab.patch(&sweep, json!({"task": {"image": "localhost/absent:1"}}));
    lab.until_says(POOL, "CannotStart", "the image localhost/absent:1 cannot be pulled");
    lab.patch(&sweep, json!({"task": {"image": IMAGE}}));
    lab.until_says(POOL, "SetupFailed", "no-such-command: not found");
    lab.patch(POOL, json!({"setup": "export SET=$(echo set)"}));
    lab.succeeded(&sweep);
    let rows = lab.results(&sweep);
    assert_eq!(
        (&rows[0]["seen"], &rows[0]["sweep_attempts"]),
        (&json!("busybox 1234 1234 77 $(HOME) $$ set hidden"), &json!(1))
    );
}

#[test]
fn running_out_of_memory_is_the_tasks_failure_and_an_eviction_is_not() {
    let lab = Kubernetes.lab("evicted");
    // An evicted pod is gone before the next poll.
    Kubernetes.add_pool(&lab, json!({"limits": {"cpuPerJob": 1}, "pollInterval": "10s"}));
    // It takes a bounded amount, so that the host is safe even if the pod has no limit.
    let grow = r#"until [ -e "$SCRATCH/grow" ]; do sleep 0.2; done; echo growing; exec dd if=/dev/zero of=/dev/null bs=512M count=1"#;
    let script = format!(r#"{NOTE} if [ "$i" = 1 ]; then {grow}; fi; {GATE}"#);
    let sweep = lab.sweep(
        2,
        &script,
        json!({"task": {"retries": 0, "expectedDuration": "1m", "resources": {"memory": "16Mi"}}}),
    );
    // Under cgroup v2 the runner is killed with its task, so the operator must already know which task that is.
    until("the first task runs", || lab.scratch.runs().contains_key(&1));
    until("it is seen to run", || lab.results(&sweep)[0]["sweep_state"] == "Running");
    lab.scratch.touch("grow");
    let status = lab.status_when(&sweep, "has a failure", |status| {
        status["tasks"]["failed"] == 1 && status["tasks"]["running"] == 1
    });
    assert_says(&status["failures"][0]["message"], "killed for want of memory; raise spec.task.resources.memory");
    until("its log is there", || {
        stdout(lab.command(&["logs", &lab.name, "--where", "i=1"]).output().unwrap()) == "growing\n"
    });

    until("the second task runs", || lab.scratch.runs().contains_key(&2));
    // A pod's phase lags behind its task, so one that is said to be pending may be the one that runs.
    let unended = "--field-selector=status.phase!=Succeeded,status.phase!=Failed";
    for pod in lab.kubectl(&["get", "pods", unended, "-o", "name"]).lines() {
        let name = pod.trim_start_matches("pod/");
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let path = format!("/api/v1/namespaces/{}/pods/{name}/eviction", lab.name);
        lab.try_kubectl(&["create", "--raw", &path, "-f", "-"], &eviction.to_string());
    }
    let pool = lab.status_when(POOL, "has lost a job", |status| status["lastLoss"].to_string().contains("was evicted"));
    assert_says(&pool["lastLoss"], "EvictionByEvictionAPI");
    until("the second task runs again", || lab.scratch.runs()[&2] == 2);
    lab.scratch.touch("gate");
    lab.ended(&sweep);
    assert_eq!(column(&lab.results(&sweep), "sweep_state"), ["Failed", "Succeeded"]);
    assert_eq!(lab.scratch.runs(), [(1, 1), (2, 2)].into());
}

#[test]
fn a_job_waits_for_kueue_and_a_pod_that_comes_again_runs_nothing_twice() {
    let lab = Kubernetes.lab("queued");
    let tolerations = json!([{"key": "spot", "operator": "Exists"}]);
    let own = json!({"queueName": "physics", "tolerations": tolerations, "imagePullSecrets": [{"name": "pull"}]});
    Kubernetes.add_pool(&lab, json!({"kubernetes": own, "limits": {"jobs": 1}}));
    let sweep = lab.sweep(1, &format!("{NOTE} {GATE}"), json!({"task": {"retries": 0}}));
    lab.status_when(POOL, "waits", |status| status["waitReason"] == "its Job waits to be admitted");
    let job = lab.kubectl(&["get", "jobs", "-l", "kueue.x-k8s.io/queue-name=physics", "-o", "name"]).trim().to_string();
    let pod = &lab.get(&job)["spec"]["template"]["spec"];
    assert_eq!((&pod["tolerations"], &pod["imagePullSecrets"]), (&tolerations, &own["imagePullSecrets"]));

    // Kueue admits and preempts a Job by this field.
    let suspend = |it: bool| lab.kubectl(&["patch", &job, "-p", &json!({"spec": {"suspend": it}}).to_string()]);
    suspend(false);
    until("it runs", || lab.scratch.runs().len() == 1);
    suspend(true);
    until("its task has ended", || lab.scratch.living_tasks() == 0);
    lab.scratch.touch("gate");
    until("it has run again", || {
        for job in lab.kubectl(&["get", "jobs", "-o", "name"]).lines() {
            lab.try_kubectl(&["patch", job, "-p", r#"{"spec": {"suspend": false}}"#], "");
        }
        lab.get(&sweep)["status"]["phase"] == "Succeeded"
    });
    assert_eq!((lab.scratch.runs()[&1], &lab.results(&sweep)[0]["sweep_attempts"]), (2, &json!(2)));
}

#[test]
fn a_full_quota_is_a_reason_to_wait() {
    let lab = Kubernetes.lab("quota");
    stdout(lab.try_kubectl(&["create", "quota", "none", "--hard=pods=0"], ""));
    Kubernetes.add_pool(&lab, json!({}));
    let sweep = lab.sweep(1, NOTE, json!({}));
    lab.status_when(POOL, "waits", |status| status["waitReason"].to_string().contains("exceeded quota"));
    lab.kubectl(&["delete", "quota", "none"]);
    lab.succeeded(&sweep);
}

#[test]
fn what_a_task_has_printed_outlives_a_kill_of_its_whole_container() {
    let lab = Kubernetes.lab("kept-log");
    Kubernetes.add_pool(&lab, json!({}));
    // The pod has one namespace of processes, so this takes the runner, and the task ends with it.
    let script = r#"if [ "$SWEEP_ATTEMPT" = 1 ]; then
        echo last words; until grep -qs words /sweepgrid/*.live; do sleep 0.1; done; kill -KILL "$PPID"; sleep 600
    fi"#;
    lab.succeeded(&lab.sweep(1, script, json!({"task": {"retries": 0, "resources": {"memory": "16Mi"}}})));
    assert_eq!(stdout(lab.command(&["logs", &lab.name, "--attempt", "1"]).output().unwrap()), "last words\n");
}

#[test]
fn a_pod_gets_its_pools_settings_and_only_an_offered_account_and_is_told_when_kueue_can_never_admit_it() {
    let lab = Lab::on("settings", &[]);
    lab.kubectl(&["annotate", "namespace", &lab.name, "openshift.io/sa.scc.uid-range=1000650000/10000"]);
    lab.kubectl(&["create", "serviceaccount", "bucket"]);
    let own = json!({"image": IMAGE, "queueName": "small", "serviceAccountName": "bucket", "ephemeralStorage": "2Gi",
        "priorityClassName": "system-node-critical", "runtimeClassName": "gvisor", "labels": {"team": "physics"},
        "annotations": {"karpenter.sh/do-not-disrupt": "false"}});
    lab.apply(&object("BackendPool", "node", json!({"kubernetes": own, "limits": {"cpu": 3}})));
    lab.until_says(POOL, "Invalid", "is for Kubernetes's own pods");
    lab.patch(POOL, json!({"kubernetes": {"priorityClassName": "batch"}}));
    let sweep = lab.sweep(3, "true", json!({"task": {"expectedDuration": "1h"}}));
    lab.until_says(POOL, "SubmissionRefused", "kubectl label serviceaccount bucket sweepgrid.dev/task-account=true");
    assert_eq!(lab.kubectl(&["get", "jobs"]), "");
    lab.kubectl(&["label", "serviceaccount", "bucket", "sweepgrid.dev/task-account=true"]);

    let mut jobs = Vec::new();
    until("each pod has a Job of its own", || {
        jobs = lab.get("jobs")["items"].as_array().cloned().unwrap_or_default();
        jobs.len() == 3
    });
    let pod = &jobs[0]["spec"]["template"];
    let expected = json!({
        "metadata": {
            "labels": {"team": "physics", "sidecar.istio.io/inject": "false"},
            "annotations": {"karpenter.sh/do-not-disrupt": "false", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
        },
        "spec": {
            "serviceAccountName": "bucket", "priorityClassName": "batch", "runtimeClassName": "gvisor",
            "nodeSelector": {"kubernetes.io/arch": lab_architecture()},
            "automountServiceAccountToken": null, "securityContext": {"runAsUser": null, "runAsGroup": null},
        },
    });
    assert_eq!(merged(pod.clone(), expected), *pod);
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"]["ephemeral-storage"], "2Gi");

    let workload = format!("job-{}-1a2b3", jobs[0]["metadata"]["name"].as_str().unwrap());
    lab.apply(&json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "pending"}, "reason": "Pending",
        "involvedObject": {"kind": "Workload", "namespace": lab.name, "name": workload},
        "message": "insufficient quota for cpu in flavor default, request > maximum capacity (1 > 500m)"}));
    lab.until_says(POOL, "CannotStart", "Kueue's quota is too small for even one pod");
    assert_eq!(lab.get(&sweep)["status"]["tasks"]["failed"], 0);
}

fn lab_architecture() -> &'static str {
    if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }
}

/// Freezes the node's processes that match a pattern, and lets them go on when it is dropped.
struct Frozen(Vec<String>);

impl Frozen {
    fn new(pattern: &str) -> Self {
        let frozen = Self(command("at-node", &["pgrep", "-f", pattern]).lines().map(String::from).collect());
        frozen.signal("-STOP");
        frozen
    }

    fn signal(&self, signal: &str) {
        let _ = std::process::Command::new("at-node").args(["kill", signal]).args(&self.0).status();
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.signal("-CONT");
    }
}

#[test]
fn the_tasks_of_a_node_that_is_cut_off_wait_until_it_is_given_up() {
    let lab = Lab::alone_on("cut-node", &[Kubernetes]);
    Kubernetes.add_pool(&lab, json!({}));
    let sweep = lab.sweep(2, &format!("{NOTE} {GATE}"), json!({"task": {"retries": 0}}));
    until("both run", || lab.scratch.runs().len() == 2);
    lab.status_when(&sweep, "is seen to run", |status| status["tasks"]["running"] == 2);
    // The tasks go on, and nothing is heard of them.
    let (kubelet, runner) = (Frozen::new("^[^ ]*/kubelet "), Frozen::new("^/sweepgrid/runner pod"));
    lab.local_pool("other", json!({}));
    // The node controller does both by itself after some minutes, unless every node is down as here.
    lab.kubectl(&["delete", "pods", "--all", "--grace-period=1", "--wait=false"]);
    let not_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    lab.kubectl(&["patch", "node/node1", "--subresource=status", "-p", &not_ready.to_string()]);

    let status = lab.status_when(&sweep, "has a note", |status| status["notes"].is_array());
    let note = status["notes"][0].as_str().unwrap();
    lab.status_when(POOL, "says the same", |status| status["waitReason"] == note);
    assert_eq!((&status["tasks"]["running"], lab.scratch.runs()), (&json!(2), [(1, 1), (2, 1)].into()));
    assert!(lab.scratch.living_tasks() > 0);

    runner.signal("-KILL");
    let remedy: Vec<_> = note.rsplit("kubectl ").next().unwrap().split(' ').collect();
    lab.kubectl(&remedy);
    until("the pod has been removed", || {
        lab.kubectl(&["get", "pods", "--field-selector=spec.nodeName=node1"]).is_empty()
    });
    lab.kubectl(&["taint", "node", "node1", "node.kubernetes.io/out-of-service-"]);
    drop(kubelet);
    lab.scratch.touch("gate");
    assert!(lab.succeeded(&sweep)["notes"].is_null());
    assert_eq!(lab.scratch.runs(), [(1, 2), (2, 2)].into());
    lab.kubectl(&["wait", "node/node1", "--for=condition=Ready", "--timeout=4m"]);
}

#[test]
#[ignore = "it tells something only on cgroup v2; hack/cgroup-v2 runs it"]
fn of_two_tasks_in_a_pod_the_one_that_is_running_out_of_memory_fails_and_keeps_its_log() {
    let lab = Kubernetes.lab("culprit");
    Kubernetes.add_pool(&lab, json!({"limits": {"cpu": 2}}));
    let script = format!(
        r#"{NOTE} if [ "$i" = 2 ]; then {GATE} exit; fi
        until grep -q 2 "$SCRATCH/runs"; do sleep 0.2; done; echo growing; exec dd if=/dev/zero of=/dev/null bs=512M count=1"#
    );
    let sweep = lab.sweep(2, &script, json!({"task": {"retries": 0, "resources": {"memory": "16Mi"}}}));
    let status = lab.status_when(&sweep, "has a failure", |status| status["tasks"]["failed"] == 1);
    assert_says(&status["failures"][0]["message"], "killed for want of memory");
    lab.scratch.touch("gate");
    lab.ended(&sweep);
    assert_eq!(column(&lab.results(&sweep), "sweep_state"), ["Failed", "Succeeded"]);
    assert_eq!(stdout(lab.command(&["logs", &lab.name, "--where", "i=1"]).output().unwrap()), "growing\n");
}
