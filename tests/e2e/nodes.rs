//! One node that fails every task at once.

use serde_json::json;

use crate::common::NOTE;
use crate::lab::column;
use crate::system::System::{self, GridEngine, Hosts, HtCondor, Oar, Slurm};
use crate::together::each;

/// The first node that any task lands on is the broken one.
fn broken(system: System) -> String {
    let node = match system {
        Oar => r#"$(head -n 1 "$OAR_NODEFILE")"#,
        Slurm => "$SLURMD_NODENAME",
        HtCondor => r#"$(sed -n 's/^Machine = "\(.*\)"/\1/p' "$_CONDOR_MACHINE_AD")"#,
        _ => "$(uname -n)",
    };
    format!(
        r#"node={node}; ln -s "$node" "$SCRATCH/broken" 2>/dev/null || :; [ "$(readlink "$SCRATCH/broken")" != "$node" ];"#
    )
}

fn a_broken_node_uses_no_retry_and_stops_nothing(system: System) {
    let lab = system.lab("broken");
    // It takes three failures. A job of HTCondor is not fed, and may be the only one that its machine gets.
    let patch = if system == HtCondor { json!({"limits": {"cpu": 8, "cpuPerJob": 4}}) } else { json!({}) };
    system.add_pool(&lab, patch);
    let script = format!("{} {NOTE} sleep 0.1", broken(system));
    let sweep = lab.sweep(60, &script, json!({"task": {"retries": 0}, "maxFailures": 0}));
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(60);
    assert!(column(&lab.results(&sweep), "sweep_attempts").contains(&json!(2)));
}

each!(a_broken_node_uses_no_retry_and_stops_nothing:
    oar Oar, slurm Slurm, gridengine GridEngine, htcondor HtCondor, hosts Hosts);

#[test]
fn a_node_where_setup_fails_is_passed_over() {
    let lab = Slurm.lab("shunned");
    let env = json!([{"name": "SCRATCH", "value": lab.scratch.path("")}]);
    Slurm.add_pool(&lab, json!({"setup": broken(Slurm), "env": env}));
    lab.succeeded(&lab.sweep(4, NOTE, json!({"task": {"retries": 0}})));
    lab.scratch.assert_each_ran_once(4);
}

#[test]
fn tasks_that_fail_on_a_pools_only_node_are_not_excused() {
    let lab = Slurm.lab("only");
    Slurm.add_pool(&lab, json!({"slurm": {"extraArgs": ["--exclude=node[2-4]"]}}));
    let status = lab.ended(&lab.sweep(10, "exit 3", json!({"task": {"retries": 0}})));
    assert_eq!((&status["tasks"]["failed"], &status["failures"][0]["exitCode"]), (&json!(10), &json!(3)));
}

#[test]
#[ignore = "waits for over a minute; hack/test --all runs it"]
fn jobs_that_keep_off_the_only_machine_do_not_wait_for_ever() {
    let lab = HtCondor.lab("lonely");
    HtCondor.add_pool(&lab, json!({"htcondor": {"requirements": "TARGET.Machine == \"worker1.pool\""}}));
    assert_eq!(lab.ended(&lab.sweep(10, "exit 3", json!({"task": {"retries": 0}})))["tasks"]["failed"], 10);
}
