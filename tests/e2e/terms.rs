//! Deadlines and budgets, with a free pool beside a cloud whose VMs cost 1 for each second.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::common::{NOTE, until, until_within};
use crate::lab::{Lab, column};
use crate::system::System::{self, Ec2, Hosts, HtCondor, Kubernetes, Local};
use crate::together::each;

fn lab_with_a_paid_cloud(name: &str) -> (Lab, Cloud) {
    let lab = Lab::on(name, &[Ec2, Local]);
    let cloud = Cloud::new(&lab, "ec2-hosts", json!({}));
    lab.patch(&cloud.pool(), json!({"price": {"perWorkerHour": 3600}}));
    lab.local_pool("local", json!({"limits": {"cpu": 1}}));
    lab.kubectl(&["wait", "--for=condition=Ready", "backendpools", "--all", "--timeout=4m"]);
    (lab, cloud)
}

fn spent(status: &Value) -> f64 {
    status["spending"]["spent"].as_f64().unwrap_or(0.0)
}

#[test]
fn a_loose_deadline_starts_no_vm() {
    let (lab, cloud) = lab_with_a_paid_cloud("loose");
    // The cloud would end these sooner, were they as long as is expected.
    let spec = json!({"task": {"expectedDuration": "1m"}, "placement": {"deadline": "2h"}});
    let sweep = lab.sweep(20, "sleep 0.2", spec);
    let status = lab.succeeded(&sweep);
    assert_eq!((cloud.launches(), spent(&status)), (0, 0.0));
    assert_eq!(column(&lab.results(&sweep), "sweep_pool"), ["local"; 20]);
}

#[test]
#[ignore = "takes three minutes, and needs a machine that is not overloaded; hack/test --all runs it"]
fn a_tight_deadline_starts_vms_and_is_met() {
    let (lab, cloud) = lab_with_a_paid_cloud("tight");
    let sweep = lab.sweep(100, &format!("{NOTE} sleep 4"), json!({"placement": {"deadline": "3m"}}));
    let deadline =
        lab.status_when(&sweep, "shows its deadline", |status| status["deadline"].is_string())["deadline"].take();
    let status = cloud.succeeded(&lab, &sweep);
    println!("{}", json!([status["startTime"], status["completionTime"], deadline, status["spending"]]));
    assert!(status["completionTime"].as_str() <= deadline.as_str(), "{status}");
    assert!(cloud.launches() > 0 && spent(&status) > 0.0, "{status}");
    lab.scratch.assert_each_ran_once(100);
    cloud.returns_to_zero(&lab);
}

#[test]
fn a_budget_holds_while_the_operator_is_killed_and_the_free_pool_does_the_rest() {
    let (mut lab, cloud) = lab_with_a_paid_cloud("budget");
    let script = r#"[ -e "$SCRATCH/hurry" ] || sleep 10"#;
    let spec = json!({"task": {"expectedDuration": "10s"}, "placement": {"deadline": "5m", "budget": 170}});
    let sweep = lab.sweep(300, script, spec);

    // The bill is kept behind the operator's back, from the VMs that the cloud lists.
    let (mut bill, mut looked, mut kills) = (0.0, Instant::now(), vec![60.0, 15.0]);
    until_within(Duration::from_secs(900), "the budget is used up", || {
        let vms = cloud.vms().len();
        bill += vms as f64 * std::mem::replace(&mut looked, Instant::now()).elapsed().as_secs_f64();
        if kills.pop_if(|at| bill > *at).is_some() {
            lab.kill_operator();
            lab.start_operator();
        }
        let reason = lab.get(&sweep)["status"]["pools"][0]["reason"].to_string();
        vms == 0 && bill > 0.0 && reason.contains("budget")
    });
    let status = lab.status_when(&sweep, "is late", |status| status["notes"].to_string().contains("cannot be met"));
    assert!(kills.is_empty() && bill <= 170.0 && (60.0..=170.0).contains(&spent(&status)), "{bill} {status}");

    lab.scratch.touch("hurry");
    let status = lab.succeeded(&sweep);
    assert!(spent(&status) <= 170.0 && status["pools"][0]["succeeded"].as_i64() > Some(0), "{status}");
    assert!(cloud.vms().is_empty());
}

/// Nothing but the job itself can end it, since the operator is away.
fn a_paid_job_that_never_reaches_its_tasks_ends_at_its_walltime(system: System) {
    let mut lab = system.lab("overtime");
    let stuck = |name| format!(r#"touch "$SCRATCH/{name}"; sleep 900"#);
    let (setup, prepare) = (stuck("setup"), stuck("prepare"));
    let env = json!([{"name": "SCRATCH", "value": lab.scratch.path("").components().as_path()}]);
    let pool = json!({"price": {"perCpuHour": 1}, "limits": {"walltime": "10s"}, "setup": setup, "env": env});
    let _link = system.add_pool(&lab, pool);
    lab.sweep(1, NOTE, json!({"task": {"prepare": prepare, "retries": 0}}));
    for (script, next_setup) in [("setup", "true"), ("prepare", "false")] {
        until(&format!("{script} has begun"), || lab.scratch.path(script).exists());
        lab.kill_operator();
        until("the job has ended", || lab.scratch.living_tasks() == 0);
        lab.start_operator();
        let names_the_cause = |status: &Value| status.to_string().contains("took longer than the job's walltime");
        lab.status_when(&system.pool(), "says why the job has ended", names_the_cause);
        lab.patch(&system.pool(), json!({"setup": next_setup}));
    }
    assert!(lab.scratch.runs().is_empty());
}

each!(a_paid_job_that_never_reaches_its_tasks_ends_at_its_walltime: hosts Hosts, htcondor HtCondor,
    #[ignore = "waits for three minutes, so only hack/test --all runs it"] kubernetes Kubernetes);
