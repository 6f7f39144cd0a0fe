//! A search under the operator, over two real batch systems.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::common::{GATE, merged, until};
use crate::lab::{Lab, column, without_moves};
use crate::link::Link;
use crate::system::System::{Oar, Slurm};

const NOTE: &str = r#"echo "$x" >>"$SCRATCH/runs";"#;

fn lab(name: &str) -> (Lab, [Link; 2]) {
    let lab = Lab::on(name, &[Slurm, Oar]);
    let links = [Slurm, Oar].map(|system| system.add_pool(&lab, json!({})));
    (lab, links)
}

fn patch(search: Value, duration: &str) -> Value {
    let search = merged(json!({"minimize": "loss", "ranges": [{"name": "x", "from": 0, "to": 1}]}), search);
    let patch = json!({"parameters": null, "search": search, "maxParallel": 8, "task": {"expectedDuration": duration}});
    merged(without_moves(), patch)
}

fn begun(lab: &Lab) -> Vec<String> {
    fs::read_to_string(lab.scratch.path("runs")).unwrap().lines().map(Into::into).collect()
}

fn restart_when_pruned(lab: &mut Lab, sweep: &str, trials: u64) {
    lab.status_when(sweep, "has pruned", |status| status["search"]["pruned"].as_u64() >= Some(trials));
    lab.kill_operator();
    lab.start_operator();
}

/// Returns the rows, of which each has begun once, and each that has begun has a row.
fn rows_of_whole_search(lab: &Lab, sweep: &str, trials: u64) -> Vec<Value> {
    lab.succeeded(sweep);
    let (rows, mut begun) = (lab.results(sweep), begun(lab));
    let values: BTreeSet<_> = rows.iter().map(|row| row["x"].as_str().unwrap()).collect();
    begun.sort();
    assert_eq!(begun, Vec::from_iter(values));
    assert_eq!(column(&rows, "sweep_trial"), (1..=trials).map(Value::from).collect::<Vec<_>>());
    assert_eq!(rows.iter().map(|row| row["sweep_pool"].as_str()).collect::<BTreeSet<_>>().len(), 2);
    fs::write(lab.scratch.path("runs"), "").unwrap();
    rows
}

#[test]
fn no_trial_is_lost_or_doubled_when_the_operator_is_killed_between_two_prunings() {
    let (mut lab, _links) = lab("search");
    // Each trial is worse than those before it, and only the gate or a pruning ends it.
    let script = format!(
        r#"{NOTE} n=$(wc -l <"$SCRATCH/runs"); touch "$SCRATCH/on-$SWEEP_POOL"
        until [ "$(ls "$SCRATCH" | grep -c ^on-)" != 1 ]; do sleep 0.5; done
        echo "step=1 loss=$n" >>"$SWEEP_PROGRESS"; {GATE} echo "loss=$n" >"$SWEEP_RESULT""#
    );
    let sweep = lab.sweep(1, &script, patch(json!({"trials": 15, "stopEarly": {"maxStep": 3}}), "10m"));
    restart_when_pruned(&mut lab, &sweep, 1);
    until("all trials have begun", || begun(&lab).len() >= 15);
    lab.scratch.touch("gate");
    let rows = rows_of_whole_search(&lab, &sweep, 15);
    let pruned: Vec<_> = rows.iter().filter(|row| row["sweep_state"] == "Pruned").collect();
    assert!(pruned.len() >= 7 && pruned.iter().all(|row| row["step"] == 1 && row["loss"].as_u64() > Some(1)));
}

#[test]
#[ignore = "it takes five minutes; hack/test --all runs it"]
fn stopping_early_halves_the_time_for_which_a_search_holds_cpus() {
    let (mut lab, _links) = lab("halving");
    let script = format!(
        r#"{NOTE} for step in $(seq 27); do sleep 1
            loss=$(awk "BEGIN {{ print ($x - 0.3) ^ 2 + 1 / $step }}"); echo "step=$step loss=$loss" >>"$SWEEP_PROGRESS"
        done"#
    );
    let seconds = |rows: Vec<Value>| rows.iter().map(|row| row["sweep_run_seconds"].as_f64().unwrap()).sum::<f64>();
    let sweep = lab.sweep(1, &script, patch(json!({"trials": 40, "stopEarly": {"maxStep": 27}}), "27s"));
    restart_when_pruned(&mut lab, &sweep, 5);
    let with = seconds(rows_of_whole_search(&lab, &sweep, 40));
    let sweep = lab.named_sweep("whole", 1, &script, patch(json!({"trials": 40}), "27s"));
    let without = seconds(rows_of_whole_search(&lab, &sweep, 40));
    eprintln!("{with:.0} CPU-seconds with stopEarly, and {without:.0} without");
    assert!(with < without / 2.0);
}
