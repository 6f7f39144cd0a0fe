//! What is Kubernetes' own.

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, stdout, until};
use crate::lab::{Lab, column, testbed};
use crate::system::IMAGE;
use crate::system::System::Kubernetes;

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
    let grow = r#"until [ -e "$SCRATCH/grow" ]; do sleep 0.2; done; exec dd if=/dev/zero of=/dev/null bs=512M count=1"#;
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

    for pod in lab.kubectl(&["get", "pods", "--field-selector=status.phase=Running", "-o", "name"]).lines() {
        let name = pod.trim_start_matches("pod/");
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let path = format!("/api/v1/namespaces/{}/pods/{name}/eviction", lab.name);
        lab.try_kubectl(&["create", "--raw", &path, "-f", "-"], &eviction.to_string());
    }
    let pool = lab.status_when(POOL, "has lost a job", |status| status["lastLoss"].to_string().contains("was evicted"));
    assert_says(&pool["lastLoss"], "EvictionByEvictionAPI");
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
    lab.patch(&job, json!({"suspend": false}));
    until("it runs", || lab.scratch.runs().len() == 1);
    lab.patch(&job, json!({"suspend": true}));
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
fn a_dead_node_holds_no_task_for_ever() {
    let lab = Lab::alone_on("dead", &[Kubernetes]);
    Kubernetes.add_pool(&lab, json!({}));
    let sweep = lab.sweep(2, &format!("{NOTE} {GATE}"), json!({"task": {"retries": 0}}));
    until("both run", || lab.scratch.runs().len() == 2);
    // Of a job that it still takes for queued, the operator keeps no cause of loss.
    lab.status_when(&sweep, "is seen to run", |status| status["tasks"]["running"] == 2);
    testbed(&["kill", "node"]);
    // The node controller does the same by itself after five minutes, unless every node is down as here.
    lab.kubectl(&["taint", "node", "node1", "dead:NoExecute"]);
    lab.scratch.touch("gate");
    lab.local_pool("other", json!({}));
    let status = lab.ended(&sweep);
    let left = lab.kubectl(&["get", "pods,jobs"]);
    lab.kubectl(&["taint", "node", "node1", "dead:NoExecute-"]);
    testbed(&["up", "node"]);
    assert_eq!((&status["phase"], &*left), (&json!("Succeeded"), ""));
    assert_says(&lab.get(POOL)["status"]["lastLoss"], "DeletionByTaintManager");
}
