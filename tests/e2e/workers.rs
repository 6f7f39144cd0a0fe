//! Pools that start their own machines: on moto with a real machine for each instance, and on real libvirt.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::cloud::{Cloud, apply_printed};
use crate::common::{GATE, NOTE, assert_says, stdout, until, until_within};
use crate::lab::{Lab, column, without_moves};
use crate::parts::also_need;
use crate::system::System::{Ec2, HtCondor, Libvirt, Oar};
use crate::system::command;

/// A boot takes a minute of a core, and shares two with the other tests.
const EMULATED_BOOT: Duration = Duration::from_secs(900);
const SQUARE: &str = r#"printf 'square=%s\nhost=%s\n' $((i * i)) "$(uname -n)" >"$SWEEP_RESULT""#;

fn assert_right(rows: &[Value], count: u64) {
    assert_eq!(column(rows, "square"), (1..=count).map(|i| i * i).collect::<Vec<_>>());
    assert!(rows.iter().all(|row| row["sweep_attempts"] == 1));
}

fn distinct(rows: &[Value], name: &str) -> BTreeSet<String> {
    column(rows, name).iter().map(|value| value.as_str().unwrap().into()).collect()
}

#[test]
fn one_sweep_runs_over_oar_the_broker_and_a_cloud_that_starts_at_zero() {
    let lab = Lab::alone_on("mission", &[Oar, HtCondor, Ec2]);
    ["oar", "htcondor"].iter().for_each(|pool| apply_printed(&lab, pool));
    let cloud = Cloud::new(&lab, "ec2", json!({}));
    lab.kubectl(&["wait", "--for=condition=Ready", "backendpools", "--all", "--timeout=4m"]);
    assert_eq!(cloud.launches(), 0);

    let sweep = lab.sweep(4000, &format!("{NOTE} sleep 1; {SQUARE}"), without_moves());
    let status = cloud.succeeded(&lab, &sweep);
    println!("{:#}", json!([status["startTime"], status["completionTime"], status["pools"]]));
    let rows = lab.results(&sweep);
    assert_right(&rows, 4000);
    lab.scratch.assert_each_ran_once(4000);
    assert_eq!(distinct(&rows, "sweep_pool"), ["ec2", "htcondor", "oar"].map(String::from).into());
    for pool in ["ec2", "htcondor", "oar"] {
        assert!(lab.get(&format!("backendpool/{pool}"))["status"]["model"]["samples"].as_i64() > Some(0));
    }
    let counts = cloud.returns_to_zero(&lab);
    assert!((1..=3).contains(&cloud.most()) && cloud.launches() <= 3);
    assert!(counts["hours"].as_f64() > Some(0.0) && counts["bootTime"].is_string());
}

fn runs_by(policy: &str, pool: &'static str) {
    let lab = Lab::on(&format!("{}-{pool}", policy.to_lowercase()), &[Ec2]);
    let cloud = Cloud::new(&lab, pool, json!({"policy": policy, "max": 2, "idleTimeout": "5s"}));
    // The tasks wait for each other, so they need both workers. Then a job of four is left.
    let spec = json!({"task": {"expectedDuration": "1h", "resources": {"cpu": if pool == "ec2" { 2 } else { 1 }}}, "placement": {"tasksPerJob": 4}});
    let sweep = lab.sweep(12, &format!("{NOTE} {GATE} {SQUARE}"), spec);
    lab.status_when(&sweep, "fills two workers", |status| (cloud.vms(), status["tasks"]["running"] == 8).1);
    until("both show their job", || cloud.workers(&lab).iter().all(|worker| worker["status"]["jobs"] == 1));
    let table = lab.kubectl(&["get", "workers"]);
    assert_eq!(
        table.lines().next().unwrap().split_whitespace().collect::<Vec<_>>(),
        ["NAME", "POOL", "PHASE", "INSTANCE", "JOBS", "AGE"]
    );
    cloud.vms().iter().for_each(|id| assert_says(&table, id));
    assert_eq!(cloud.workers(&lab)[0]["metadata"]["ownerReferences"][0]["name"], pool);

    lab.scratch.touch("gate");
    cloud.succeeded(&lab, &sweep);
    assert_right(&lab.results(&sweep), 12);
    lab.scratch.assert_each_ran_once(12);
    cloud.returns_to_zero(&lab);
    assert_eq!((cloud.most(), cloud.launches()), (2, if policy == "WorkerPerJob" { 3 } else { 2 }));
}

macro_rules! policies {
    ($($name:ident: $policy:literal),*) => {$(
        mod $name {
            #[test]
            fn runs_a_sweep_on_htcondor() {
                super::runs_by($policy, "ec2");
            }

            #[test]
            fn runs_a_sweep_on_hosts() {
                super::runs_by($policy, "ec2-hosts");
            }
        }
    )*};
}

policies!(shared_queue: "SharedQueue", queue_per_worker: "QueuePerWorker", worker_per_job: "WorkerPerJob");

#[test]
#[ignore = "boots two VMs under emulation; hack/test --all runs it"]
fn real_vms_join_the_broker_and_are_dialled_as_hosts_in_one_sweep_with_another_cloud() {
    also_need(&["ec2"]);
    let lab = Lab::alone_on("clouds", &[Libvirt]);
    let clouds = ["libvirt", "libvirt-hosts", "ec2"]
        .map(|pool| Cloud::new(&lab, pool, json!({"max": 1, "idleTimeout": "20m", "bootTimeout": "20m"})));
    // Until all three have joined, the first would do all of the work.
    for cloud in &clouds {
        lab.patch(&cloud.pool(), json!({"workers": {"min": 1}, "limits": {"cpu": 1}}));
    }
    for cloud in &clouds {
        let joined = || lab.get(&cloud.pool())["status"]["workers"]["ready"] == 1;
        until_within(EMULATED_BOOT, &format!("{} has its worker", cloud.name), joined);
        assert_eq!(cloud.vms().len(), if cloud.name == "libvirt" { 2 } else { 1 });
    }
    let spec = json!({"task": {"expectedDuration": "1h"}, "placement": {"tasksPerJob": 1}});
    let watched = r#"echo "watchdog=$(pgrep -fc 'sweepgrid-[w]atchdog watch')" >>"$SWEEP_RESULT""#;
    let sweep = lab.sweep(3, &format!("sleep 5; {SQUARE}; {watched}"), spec);
    lab.succeeded(&sweep);
    let rows = lab.results(&sweep);
    // The instances of moto have no cloud-init.
    assert_eq!(rows.iter().filter(|row| row["watchdog"] == 1).count(), 2);
    assert_right(&rows, 3);
    let workers = clouds.iter().map(|cloud| cloud.workers(&lab)[0]["metadata"]["name"].as_str().unwrap().into());
    assert_eq!(distinct(&rows, "host"), workers.collect());

    clouds.iter().for_each(|cloud| lab.patch(&cloud.pool(), json!({"workers": {"min": 0, "idleTimeout": "1s"}})));
    clouds.iter().for_each(|cloud| _ = cloud.returns_to_zero(&lab));
    assert!(!command("at-libvirt", &["virsh", "vol-list", "default"]).contains("libvirt-"));
}

#[test]
#[ignore = "boots several VMs under emulation; hack/test --all runs it"]
fn each_policy_runs_a_sweep_on_real_vms_from_zero() {
    let lab = Lab::alone_on("real-vms", &[Libvirt]);
    let cloud = Cloud::new(&lab, "libvirt", json!({"max": 1}));
    for policy in ["SharedQueue", "QueuePerWorker", "WorkerPerJob"] {
        lab.patch(&cloud.pool(), json!({"workers": {"policy": policy}}));
        let sweep = lab.named_sweep(&policy.to_lowercase(), 4, SQUARE, json!({"placement": {"tasksPerJob": 4}}));
        cloud.succeeded(&lab, &sweep);
        assert_right(&lab.results(&sweep), 4);
        cloud.returns_to_zero(&lab);
    }
    assert_eq!(cloud.most(), 1);
}

#[test]
fn a_deleted_worker_is_drained_and_min_is_kept() {
    let lab = Lab::on("drained", &[Ec2]);
    let cloud = Cloud::new(&lab, "ec2-hosts", json!({"min": 1, "max": 1, "idleTimeout": "1s"}));
    let sweep = lab.sweep(6, &format!("{NOTE} {GATE} {SQUARE}"), json!({}));
    lab.status_when(&sweep, "fills the worker", |status| status["tasks"]["running"] == 4);
    let (first, worker) =
        (cloud.vms(), format!("worker/{}", cloud.workers(&lab)[0]["metadata"]["name"].as_str().unwrap()));
    lab.kubectl(&["delete", &worker, "--wait=false"]);
    until("it drains", || lab.get(&worker)["status"]["phase"] == "Draining");
    lab.status_when(&sweep, "has its other tasks back", |status| status["tasks"]["pending"] == 2);
    assert_eq!(cloud.vms(), first);

    lab.scratch.touch("gate");
    cloud.succeeded(&lab, &sweep);
    let rows = lab.results(&sweep);
    assert_right(&rows, 6);
    assert_eq!((distinct(&rows, "host").len(), lab.get(&worker), cloud.most()), (2, Value::Null, 1));
    assert_eq!(cloud.vms().len(), 1);
    lab.patch(&cloud.pool(), json!({"suspend": true}));
    cloud.returns_to_zero(&lab);
}

#[test]
fn run_and_check_start_workers_with_no_cluster_and_leave_none() {
    let lab = Lab::on("offline-workers", &[Ec2]);
    let cloud = Cloud::new(&lab, "ec2-hosts", json!({}));
    std::fs::write(lab.scratch.path("pool.yaml"), crate::lab::testbed(&["pool", "ec2-hosts"])).unwrap();
    let sweep = crate::common::object("Sweep", "s", lab.scratch.spec(3, SQUARE, json!({})));
    std::fs::write(lab.scratch.path("sweep.json"), sweep.to_string()).unwrap();
    let run = lab.command(&["run", "-f", "pool.yaml", "-f", "sweep.json", "-o", "json"]).output().unwrap();
    assert_right(&serde_json::from_str::<Vec<Value>>(&stdout(run)).unwrap(), 3);
    lab.sweepgrid(&["check", "ec2-hosts", "-f", "pool.yaml"]);
    let tag = format!("Filter.1.Value.1={}/ec2-hosts/*", lab.name);
    let xml = cloud.ec2(&["DescribeInstances", "Filter.1.Name=tag:sweepgrid.dev/pool", &tag]);
    assert_eq!((xml.matches("<name>terminated<").count(), xml.matches("<name>running<").count()), (2, 0));
}
