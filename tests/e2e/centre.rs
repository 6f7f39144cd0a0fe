//! The rules of a computing centre, on real Slurm. Its user may have only four jobs, so each test has it alone.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, assert_says, text, until};
use crate::lab::{Lab, column};
use crate::system::System::Centre;
use crate::system::command;

const POOL: &str = "backendpool/centre";
const SAY_JOB: &str = r#"echo "job=$SLURM_JOB_ID" >"$SWEEP_RESULT";"#;

fn lab(test: &str) -> Lab {
    Lab::alone_on(test, &[Centre])
}

/// Tasks that are expected to take long, so that each is worth a CPU of its own.
fn long_tasks() -> Value {
    json!({"task": {"expectedDuration": "10m", "retries": 0}})
}

fn jobs_used(lab: &Lab, sweep: &str) -> usize {
    column(&lab.results(sweep), "job").iter().map(Value::to_string).collect::<BTreeSet<_>>().len()
}

#[test]
fn a_limit_on_submitted_jobs_is_learnt_and_is_no_failure() {
    let lab = lab("limited");
    Centre.add_pool(&lab, json!({"limits": null}));
    let sweep = lab.sweep(60, &format!("{NOTE} {GATE}"), long_tasks());
    let is_at_limit = |status: &Value| status["waitReason"].as_str().is_some_and(|why| why.contains("takes 4 jobs"));
    lab.status_when(POOL, "is at the limit", is_at_limit);
    lab.message_when(POOL, "Ready");
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(60);
}

#[test]
fn whole_nodes_are_filled_and_count_against_the_limit() {
    let lab = lab("whole");
    Centre.add_pool(&lab, json!({"slurm": {"partition": "whole"}, "limits": {"cpu": 2, "cpuPerJob": null}}));
    let sweep = lab.sweep(40, &format!("{NOTE} {SAY_JOB} {GATE}"), long_tasks());
    lab.until_says(&sweep, "WaitingForPool", "gives and bills each job 8 CPUs, and the pool's limits.cpu is 2");
    assert_eq!(lab.scratch.runs().len(), 0);

    lab.patch(POOL, json!({"limits": {"cpu": 20}}));
    until("two nodes are full", || lab.scratch.runs().len() == 16);
    assert_eq!(Centre.live_jobs(&lab).len(), 2);
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(40);
    assert_eq!(jobs_used(&lab, &sweep), 2);
}

#[test]
fn a_check_fails_where_real_jobs_would_and_names_the_field() {
    let lab = lab("refusals");
    Centre.add_pool(&lab, json!({}));
    let check = || lab.command(&["check", "centre"]).output().unwrap();
    assert_says(text(&check().stderr), "set spec.slurm.memoryPerCore");
    lab.patch(POOL, json!({"slurm": {"partition": "wide", "memoryPerCore": "100Mi"}}));
    assert_says(text(&check().stderr), "set spec.limits.cpuPerJob to at least the site's minimum");

    // The one task of a Sweep is too small for the partition, and its job asks for more.
    lab.patch(POOL, json!({"limits": {"cpuPerJob": 4}}));
    assert!(check().status.success());
    lab.succeeded(&lab.sweep(1, "true", json!({})));
}

#[test]
fn a_gpu_type_other_resources_and_a_list_of_partitions_reach_slurm_together() {
    let lab = lab("request");
    let slurm = json!({"cluster": "centre", "partition": "shared,short", "gpuType": "a100", "memoryPerCore": "100Mi",
        "extraArgs": ["--gres=lscratch:10"]});
    Centre.add_pool(&lab, json!({"slurm": slurm, "limits": {"cpuPerJob": null, "gpuPerJob": 1}}));
    let script = r#"echo "got=$(squeue -h -j "$SLURM_JOB_ID" -o '%b %m %C') $CUDA_VISIBLE_DEVICES" >"$SWEEP_RESULT""#;
    let sweep = lab.sweep(1, script, json!({"task": {"resources": {"gpu": 1, "memory": "300Mi"}}}));
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "got"), ["gres/lscratch:10,gres/gpu:a100:1 100M 3 0"]);
}

#[test]
fn tasks_have_their_own_share_and_run_srun_side_by_side_on_the_nodes_disk() {
    let lab = lab("shares");
    Centre.add_pool(&lab, json!({"limits": {"cpu": 8, "cpuPerJob": 8}, "scratch": "$(env.TMPDIR)"}));
    let script = format!(
        r#"srun sh -c '{NOTE} {GATE}'
        srun -n 2 echo rank >ranks
        echo "saw=$SWEEP_CPUS $OMP_NUM_THREADS $SLURM_CPUS_PER_TASK $(wc -l <ranks) ${{PWD%%/$SLURM_JOB_ID/*}}" >"$SWEEP_RESULT""#
    );
    let task = json!({"resources": {"cpu": 2}, "expectedDuration": "10m", "retries": 0, "outputs": ["ranks"]});
    let sweep = lab.sweep(4, &script, json!({"task": task}));
    until("four steps run", || lab.scratch.runs().len() == 4);
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "saw"), ["2 2 2 2 /scratch"; 4]);
}

#[test]
fn a_suspension_counts_towards_no_timeout() {
    const TIMEOUT: Duration = Duration::from_secs(15);
    let lab = lab("suspended");
    Centre.add_pool(&lab, json!({}));
    let task = json!({"runTimeout": format!("{}s", TIMEOUT.as_secs()), "retries": 0});
    // The Sweep may have a spare job too.
    let script = format!(r#"printf %s "$SLURM_JOB_ID" >"$SCRATCH/job"; {NOTE} {GATE}"#);
    let sweep = lab.sweep(1, &script, json!({"task": task}));
    until("it runs", || lab.scratch.runs().len() == 1);
    let job = std::fs::read_to_string(lab.scratch.path("job")).unwrap();
    command("at-centre", &["scontrol", "suspend", &job]);
    let since = Instant::now();
    until("the timeout would have passed", || since.elapsed() > TIMEOUT + Duration::from_secs(2));
    lab.scratch.touch("gate");
    command("at-centre", &["scontrol", "resume", &job]);
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(1);
}

#[test]
fn short_jobs_run_once_although_missing_names_are_cached() {
    let lab = lab("cached");
    Centre.add_pool(&lab, json!({}));
    let script = format!(r#"{NOTE} echo "$i" >out"#);
    let sweep = lab.sweep(4, &script, json!({"task": {"outputs": ["out"]}, "placement": {"tasksPerJob": 1}}));
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(4);
    assert!(!lab.operator_log().contains("Directory not empty") && Centre.shards(&lab).is_empty());
}
