//! One Sweep, unchanged, on several systems at once; and what each system is asked for.

use std::collections::BTreeSet;
use std::fs;
use std::time::Instant;

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, until};
use crate::lab::{Lab, column, without_moves};
use crate::system::System::{self, Arc, GridEngine, Hosts, HtCondor, Kubernetes, Local, Oar, Slurm};

/// The operator is killed when each of so many tasks have begun.
fn all_serve(name: &str, systems: &[System], limits: Value, kills: &[usize]) {
    let mut lab = Lab::alone_on(name, systems);
    systems.iter().for_each(|system| _ = system.add_pool(&lab, json!({"limits": limits, "pollInterval": "2s"})));
    // No task ends before each pool has started one, or the quicker pools could do all while a slow scheduler thinks.
    let script =
        format!(r#"{NOTE} : >"$SCRATCH/on-$SWEEP_POOL"; {GATE} sleep 1; echo "square=$((i * i))" >"$SWEEP_RESULT""#);
    let sweep = lab.sweep(2000, &script, without_moves());
    until("each pool runs a task", || systems.iter().all(|it| lab.scratch.path(&format!("on-{}", it.name())).exists()));
    lab.scratch.touch("gate");
    for begun in kills {
        until("more tasks have begun", || lab.scratch.runs().len() >= *begun);
        lab.kill_operator();
        lab.start_operator();
    }
    lab.succeeded(&sweep);
    let rows = lab.results(&sweep);
    assert_eq!(column(&rows, "square"), (1..=2000).map(|i| i * i).collect::<Vec<_>>());
    lab.scratch.assert_each_ran_once(2000);
    for system in systems {
        assert!(rows.iter().any(|row| row["sweep_pool"] == system.name()), "{system:?} served nothing");
        system.assert_nothing_is_left(&lab);
    }
}

#[test]
fn two_thousand_tasks_run_once_each_on_five_schedulers_while_the_operator_is_killed_twice() {
    all_serve("batch", &[Oar, Slurm, HtCondor, GridEngine, Arc], json!({"cpu": 24, "cpuPerJob": 8}), &[500, 1200]);
}

#[test]
fn two_thousand_tasks_run_once_each_on_kubernetes_and_hosts() {
    all_serve("plain", &[Kubernetes, Hosts], json!({"cpu": 16, "cpuPerJob": 8}), &[]);
}

/// Each of two tasks holds its GPU until it has seen the other's.
fn shares_gpus(system: System) {
    let lab = system.lab("gpus");
    let mut pool = json!({"limits": {"cpu": 4, "cpuPerJob": 4, "gpu": 2, "gpuPerJob": 2}});
    match system {
        Oar => pool["oar"] = json!({"memoryPerCore": "256Mi"}),
        Hosts => pool["hosts"] = json!({"names": [crate::system::HOSTS[0]]}),
        // Each job then has one slot, and they divide the machine's GPUs between them.
        Local => pool["limits"]["cpuPerJob"] = json!(2),
        _ => {}
    }
    // These systems tell a job nothing of its GPUs, and the testbed has no devices to find.
    if !matches!(system, Slurm | HtCondor) {
        pool["env"] = json!([{"name": "CUDA_VISIBLE_DEVICES", "value": "0,1"}]);
    }
    system.add_pool(&lab, pool);
    let asked = match system {
        Oar => r#"$(wc -l <"$OAR_NODEFILE")"#,
        Slurm => "$SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE",
        HtCondor => r#"$(sed -n 's/^Request\(Cpus\|Memory\) = //p' "$_CONDOR_JOB_AD" | sort -n | xargs)"#,
        // Of each pair of files, cgroup v2 has the first and v1 the second.
        Kubernetes => {
            r#"$(cd /sys/fs/cgroup
            cat cpu.max cpu/cpu.cfs_quota_us memory.max memory/memory.limit_in_bytes 2>/dev/null |
              { read -r quota _; read -r bytes; echo $((quota / 100000)) $((bytes >> 20)); })"#
        }
        _ => "",
    };
    let script = format!(
        r#"{NOTE} printf 'gpu=[%s]\nasked=[%s]\n' "$CUDA_VISIBLE_DEVICES" "{asked}" >"$SWEEP_RESULT"
        until [ "$(wc -l <"$SCRATCH/runs")" -ge 2 ]; do sleep 0.2; done"#
    );
    let task = json!({"resources": {"cpu": 2, "memory": "512Mi", "gpu": 1}, "expectedDuration": "1m"});
    let sweep = lab.sweep(2, &script, json!({"task": task}));
    lab.succeeded(&sweep);
    let rows = lab.results(&sweep);
    let gpus: BTreeSet<_> = rows.iter().map(|row| row["gpu"].as_str().unwrap()).collect();
    assert!(gpus.len() == 2 && gpus.iter().all(|gpu| gpu.len() > 2 && !gpu.contains(',')), "{gpus:?}");
    let expected = match system {
        Oar => "[2]",
        Slurm => "[2 512]",
        HtCondor => "[4 1024]",
        Kubernetes => "[4 1072]",
        _ => "[]",
    };
    assert_eq!(column(&rows, "asked"), [expected; 2]);
}

macro_rules! each {
    ($test:ident: $($(#[$mark:meta])* $module:ident $system:ident),*) => {
        mod $test {$(
            #[test]
            $(#[$mark])*
            fn $module() {
                super::$test(super::$system);
            }
        )*}
    };
}
pub(crate) use each;

each!(shares_gpus: oar Oar, slurm Slurm, htcondor HtCondor, kubernetes Kubernetes, hosts Hosts, local Local);

#[test]
fn a_task_that_fits_no_pool_says_so_before_any_job() {
    let lab = Lab::on("unfit", &[Slurm, Local]);
    [Slurm, Local].iter().for_each(|system| _ = system.add_pool(&lab, json!({})));
    let sweep = lab.sweep(2, NOTE, json!({"task": {"resources": {"cpu": 3}}}));
    for (task, words) in [
        (json!({}), "pool slurm: a task needs 3 CPUs, and the pool's limits.cpuPerJob is 2"),
        (json!({"resources": {"cpu": 1, "gpu": 1}}), "pool local: a task needs a GPU, and the pool offers none"),
        (json!({"resources": null, "image": "python"}), "pool slurm: it cannot run spec.task.image"),
    ] {
        lab.patch(&sweep, json!({"task": task}));
        lab.until_says(&sweep, "WaitingForPool", words);
        assert_eq!(lab.kubectl(&["get", "shards"]), "");
    }
}

/// The clock gives only an upper bound, which a slow machine cannot break.
fn watches_a_thousand_jobs_with_one_call_an_interval(system: System) {
    let lab = Lab::alone_on(&format!("calls-{}", system.name()), &[system]);
    let (commands, waiting) = match system {
        Slurm => (["squeue", "scontrol", "sacct"], json!({"slurm": {"extraArgs": ["--begin=now+1hour"]}})),
        _ => (
            ["condor_q", "condor_history", "condor_status"],
            json!({"htcondor": {"requirements": "TARGET.Cpus > 1000"}}),
        ),
    };
    let log = lab.scratch.path("runs");
    commands
        .iter()
        .for_each(|name| system.wrap(name, &format!("echo 1 2>/dev/null >>{}\nexec $real \"$@\"", log.display())));
    system.add_pool(&lab, crate::common::merged(waiting, json!({"limits": {"cpu": 1000, "jobs": 1000}})));
    let placement = json!({"tasksPerJob": 1, "objective": "MeanOverhead"});
    let sweep = lab.sweep(10, "true", json!({"placement": placement}));
    for jobs in [10, 1000] {
        lab.patch(&sweep, json!({"parameters": [{"name": "i", "range": {"from": 1, "to": jobs}}]}));
        lab.status_when(&system.pool(), "has them all", |status| status["jobs"]["queued"] == jobs);
        let (calls, start) = (|| fs::read_to_string(&log).unwrap().lines().count(), Instant::now());
        let before = calls();
        until("five more calls are made", || calls() >= before + 5);
        assert!((calls() - before) as f64 <= start.elapsed().as_secs_f64() + 1.0, "with {jobs} jobs");
    }
    assert_eq!(system.live_jobs(&lab).len(), 1000);
    lab.delete(&sweep);
    system.assert_nothing_is_left(&lab);
}

each!(watches_a_thousand_jobs_with_one_call_an_interval: slurm Slurm, htcondor HtCondor);
