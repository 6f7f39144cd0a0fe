//! The chart and the image, on the real node.

mod capture;
mod release;
mod upgrade;
mod values;

use std::fs;

use capture::Capture;
use release::{CHART, HOST, Release};
use serde_json::{Value, json};

use crate::common::{NOTE, assert_says, merged, object, stdout, text, until};
use crate::lab::{column, state};
use crate::system::System::{Kubernetes, Oar, S3};
use crate::system::{IMAGE, command};

const SHARDS: &str = "crd/shards.sweepgrid.dev";

/// The chart as an earlier release might have been, with something in a CRD that has since gone.
fn earlier_chart(release: &Release) -> String {
    let chart = release.lab.scratch.path("chart").display().to_string();
    command("cp", &["-r", CHART, &chart]);
    let file = format!("{chart}/definitions/shards.sweepgrid.dev.yaml");
    let marked =
        fs::read_to_string(&file).unwrap().replacen("\nmetadata:\n", "\nmetadata:\n  labels: {was: here}\n", 1);
    fs::write(file, marked).unwrap();
    chart
}

/// Applied and read by people who have only the cluster's usual roles, and the binding that the chart's notes give.
fn first_sweep(release: &Release, notes: &str) -> impl Fn() + use<> {
    let capture = Capture::start(release.address_of(&release.pods()[0]));
    let (editor, viewer) = (release.user("edit"), release.user("view"));
    let pool = object("BackendPool", "pods", json!({"kubernetes": {"image": IMAGE}, "limits": {"cpu": 1}})).to_string();
    until("the chart's roles are aggregated", || editor.kubectl(&["apply", "-f", "-"], &pool).status.success());
    release.lab.message_when("backendpool/pods", "Ready");
    let word = release.lab.scratch.path("word");
    fs::write(&word, "confidential").unwrap();
    let upload = || editor.kubectl(&["sweep", "upload", "word", word.to_str().unwrap()], "");
    let binding = notes.lines().find_map(|line| line.trim().strip_prefix("kubectl ")).unwrap();
    assert_says(text(&upload().stderr), binding);
    let binding = binding.replace("YOUR_GROUP", &format!("system:serviceaccounts:{}", release.lab.name));
    command("kubectl", &binding.split(' ').collect::<Vec<_>>());
    until("the binding counts", || upload().status.success());

    let script = r#"cat word; printf 'square=%s\nword=%s\n' "$((i * i))" "$(cat word)" >"$SWEEP_RESULT""#;
    let spec = release.lab.scratch.spec(6, script, json!({"task": {"files": [{"path": "word", "stored": "word"}]}}));
    let sweep = object("Sweep", "first", spec).to_string();
    assert_says(text(&viewer.kubectl(&["apply", "-f", "-"], &sweep).stderr), "forbidden");
    stdout(editor.kubectl(&["apply", "-f", "-"], &sweep));
    let mut helpers = String::new();
    until("it has a Job", || {
        helpers = release.lab.kubectl(&["get", "jobs", "-o", "jsonpath={..initContainers[0].image}"]);
        !helpers.is_empty()
    });
    assert_says(helpers, "sweepgrid:");
    release.lab.succeeded("sweep/first");
    let rows = viewer.results("first");
    assert_eq!(column(&rows, "square"), [1, 4, 9, 16, 25, 36]);
    // Only the kubelet's probes are in clear, which shows that the capture sees the operator's traffic.
    let words = ["GET /readyz", "confidential", "sweepgrid-ticket", "Sweepgrid-Ticket", "shard-token", "/runner"];
    assert_eq!(capture.find(&words), ["GET /readyz"]);
    let fallback = format!("/api/v1/namespaces/{0}/services/https:{0}:fallback/proxy/healthz", release.name);
    assert_eq!(stdout(viewer.kubectl(&["get", "--raw", &fallback], "")), "ok");
    let metrics = format!("/api/v1/namespaces/{0}/services/{0}:8378/proxy/metrics", release.name);
    assert_says(text(&viewer.kubectl(&["get", "--raw", &metrics], "").stderr), "forbidden");
    move || assert_eq!(viewer.results("first"), rows)
}

#[test]
fn a_release_runs_every_task_once_through_an_upgrade_and_a_killed_leader_and_its_results_outlive_it() {
    let release = Release::new("helm", &[Oar, Kubernetes]);
    let lab = &release.lab;
    let specs = || lab.kubectl(&["get", SHARDS, "crd/sweeps.sweepgrid.dev", "-o", "jsonpath={..spec.versions}"]);
    let generated = specs();
    release.provide_volume();
    let notes = release.deploy("install", &earlier_chart(&release), json!({}));
    assert_eq!((specs(), &lab.get(SHARDS)["metadata"]["labels"]["was"]), (generated, &json!("here")));
    let assert_first_results = first_sweep(&release, &notes);

    // Each third of the tasks waits for its own gate, so that both changes of leader find some done and some running.
    Kubernetes.add_pool(lab, json!({"limits": {"cpu": 2, "cpuPerJob": 1}}));
    release.oar_pool(json!({"limits": {"cpu": 4}}));
    let script =
        format!(r#"{NOTE} until [ -e "$SCRATCH/gate-$(((i - 1) / 10))" ] || [ ! -d "$SCRATCH" ]; do sleep 0.2; done"#);
    let on = |pool: &str, from: u32| {
        let parameters = json!([{"name": "i", "range": {"from": from, "to": 30, "step": 2}}]);
        lab.named_sweep(&format!("{}-{pool}", lab.name), 0, &script, json!({"pools": [pool], "parameters": parameters}))
    };
    let sweeps = [on("oar", 1), on("node", 2)];
    let open = |gate: i64| {
        lab.scratch.touch(&format!("gate-{gate}"));
        for sweep in &sweeps {
            lab.status_when(sweep, "is in mid-course", |status| {
                status["tasks"]["succeeded"].as_i64() > Some(5 * gate) && status["tasks"]["running"].as_i64() > Some(0)
            });
        }
    };
    open(0);
    let refused = release.uninstall(&[]);
    assert!(!refused.status.success());
    let refused = text(&[refused.stdout, refused.stderr].concat());
    assert_says(&refused, &format!("jobs of Sweep {0}/{0}-oar on pool oar", lab.name));
    let rollback = refused.split("To keep sweepgrid, run: helm ").nth(1).unwrap().split(['"', '\n']).next().unwrap();
    command("helm", &rollback.split(' ').collect::<Vec<_>>());
    let old = release.pods();
    // A new annotation replaces the pods, as a new image would.
    release.deploy("upgrade", CHART, json!({"replicas": 2, "podAnnotations": {"release": "next"}}));
    let leader = release.leader_other_than(&old);
    assert!(lab.get(SHARDS)["metadata"]["labels"]["was"].is_null());
    open(1);
    // Each request comes to either replica.
    (0..4).for_each(|_| assert_first_results());

    // It is frozen first, so that it cannot hand anything over as its pod is ended.
    release.kubectl(&["exec", &leader, "--", "killall", "-STOP", "sweepgrid"]);
    release.kubectl(&["delete", &leader, "--grace-period=1"]);
    lab.scratch.touch("gate-2");
    let leader = release.leader_other_than(&[leader]);
    for sweep in &sweeps {
        lab.succeeded(sweep);
        assert_eq!(column(&lab.results(sweep), "sweep_attempts"), [1; 15]);
    }
    lab.scratch.assert_each_ran_once(30);
    until("nothing is in flight", || lab.kubectl(&["get", "shards,jobs"]).is_empty());
    let log = release.kubectl(&["logs", &leader]);
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()) && !log.contains("forbidden"), "{log}");

    stdout(release.uninstall(&[]));
    assert!(lab.get("sweep/first").is_object());
    release.deploy("install", CHART, json!({}));
    assert_first_results();
    lab.kubectl(&["delete", "sweeps,backendpools,secrets", "--all", "--timeout=4m"]);
    assert_eq!((lab.remote_shards(), lab.kubectl(&["get", "pods"])), (vec![], "".into()));
}

#[test]
fn a_release_keeps_its_store_in_a_bucket_with_the_users_certificate_and_uses_ssh_as_another_user() {
    let release = Release::new("helm-s3", &[Oar, Kubernetes, S3]);
    let lab = &release.lab;
    let variables = fs::read_to_string(state().join("s3/env")).unwrap();
    let file = lab.scratch.path("s3.env");
    fs::write(&file, variables.replace("127.0.0.1", HOST)).unwrap();
    release.kubectl(&["create", "secret", "generic", "s3", "--from-env-file", file.to_str().unwrap()]);
    let url = format!("s3://sweepgrid/{}", lab.name);
    let values =
        json!({"store": {"s3": {"url": url, "secretName": "s3"}}, "runAsUser": 1234, "crds": {"install": false}});
    let issued = rcgen::generate_simple_self_signed([format!("{0}.{0}.svc", release.name)]).unwrap();
    let files = json!({"tls.crt": issued.cert.pem(), "ca.crt": issued.cert.pem(), "tls.key": issued.signing_key.serialize_pem()});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}, "stringData": files});
    stdout(lab.try_kubectl(&["apply", "-n", &release.name, "-f", "-"], &secret.to_string()));
    release.deploy("install", CHART, merged(values, json!({"tls": {"secretName": "tls"}})));

    release.oar_pool(json!({}));
    Kubernetes.add_pool(lab, json!({}));
    let in_pods = lab.named_sweep("pods", 1, "true", json!({"pools": ["node"]}));
    lab.succeeded(&lab.sweep(3, NOTE, json!({"pools": ["oar"]})));
    lab.succeeded(&in_pods);
    assert_eq!(release.kubectl(&["exec", &release.pods()[0], "--", "id", "-u"]), "1234\n");
    assert_eq!(release.kubectl(&["get", "pvc"]), "");
    let mut direct = lab.command(&["results", &lab.name, "--store", &url, "-o", "csv"]);
    direct.envs(variables.lines().filter_map(|line| line.split_once('=')));
    assert_eq!(stdout(direct.output().unwrap()).matches("Succeeded,oar").count(), 3);
}
