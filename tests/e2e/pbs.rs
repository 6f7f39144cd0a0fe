//! What is particular to PBS.

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, until};
use crate::lab::column;
use crate::system::System::Pbs;
use crate::system::command;

#[test]
#[ignore = "needs the part pbs"]
fn a_task_has_its_own_cpus_and_one_that_takes_too_much_memory_is_told_so() {
    let lab = Pbs.lab("share");
    Pbs.add_pool(&lab, json!({"limits": {"cpu": 4, "cpuPerJob": 4}}));
    let script = r#"echo "saw=$NCPUS $(wc -l <"$PBS_NODEFILE") $OMP_NUM_THREADS" >"$SWEEP_RESULT"; echo >"$TMPDIR/x""#;
    let task = json!({"resources": {"cpu": 2, "memory": "100Mi"}, "expectedDuration": "1m"});
    let sweep = lab.sweep(2, script, json!({"task": task}));
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "saw"), ["2 2 2"; 2]);

    let script = format!(r#"held=$(head -c 200000000 /dev/zero | tr '\0' x); {GATE}"#);
    let sweep = lab.named_sweep("greedy", 1, &script, json!({"task": {"resources": {"memory": "50Mi"}, "retries": 0}}));
    assert_says(&lab.ended(&sweep)["failures"][0]["message"], "memory");
}

#[test]
#[ignore = "needs the part pbs"]
fn a_job_that_is_refused_or_can_never_run_is_given_up_with_the_cause() {
    let lab = Pbs.lab("never");
    Pbs.add_pool(&lab, json!({"pbs": {"queue": "absent"}}));
    let sweep = lab.sweep(1, NOTE, json!({"task": {"retries": 0}}));
    lab.until_says(&Pbs.pool(), "SubmissionRefused", "Unknown queue");
    lab.patch(&Pbs.pool(), json!({"pbs": {"queue": "workq", "chunk": "arch=none"}}));
    lab.until_says(&Pbs.pool(), "CannotStart", "Insufficient amount of resource: arch");
    lab.patch(&Pbs.pool(), json!({"pbs": {"chunk": "arch=linux"}}));
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(1);
    Pbs.assert_nothing_is_left(&lab);
}

#[test]
#[ignore = "needs the part pbs"]
fn a_member_of_an_array_that_pbs_runs_again_repeats_no_task() {
    let lab = Pbs.lab("rerun");
    Pbs.add_pool(&lab, json!({"limits": {"cpu": 2, "cpuPerJob": 1}}));
    let script = format!(r#"{NOTE} [ "$SWEEP_ATTEMPT" != 1 ] || {{ {GATE} }}"#);
    let sweep = lab.sweep(2, &script, json!({"task": {"retries": 0, "expectedDuration": "1h"}}));
    until("both run", || lab.scratch.runs().len() == 2);
    command("at-pbs", &["qrerun", &Pbs.live_jobs(&lab)[0]]);
    lab.succeeded(&sweep);
    assert_eq!(lab.scratch.runs(), [(1, 2), (2, 2)].into());
    assert_eq!(column(&lab.results(&sweep), "sweep_attempts"), [2, 2]);
    Pbs.assert_nothing_is_left(&lab);
}
