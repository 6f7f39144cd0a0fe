//! `spec.search` under `run`.

use std::collections::BTreeSet;
use std::fs;
use std::process::Output;

use serde_json::{Value, json};

use crate::common::{GATE, Scratch, assert_says, merged, stdout, text};
use crate::{run, sweepgrid, write_sweep};

const NOTE_X: &str = r#"echo "$x" >>"$SCRATCH/runs";"#;
const LOSS: &str = r#"echo "loss=$x" >"$SWEEP_RESULT""#;

fn patch(search: Value) -> Value {
    let usual = json!({"minimize": "loss", "trials": 12, "ranges": [{"name": "x", "from": 0, "to": 1}]});
    json!({"parameters": null, "search": merged(usual, search)})
}

/// Runs a search of x, and returns its rows and the values of the tasks that have begun.
fn search(scratch: &Scratch, script: &str, patch: Value) -> (Output, Vec<Value>, Vec<f64>) {
    let (output, rows) = run(scratch, 2, &format!("{NOTE_X} {script}"), patch);
    let begun = fs::read_to_string(scratch.path("runs")).unwrap().lines().map(|x| x.parse().unwrap()).collect();
    fs::write(scratch.path("runs"), "").unwrap();
    (output, rows, begun)
}

fn number(cell: &Value) -> f64 {
    cell.as_f64().unwrap_or_else(|| cell.as_str().unwrap().parse().unwrap())
}

fn numbers(rows: &[Value], column: &str) -> Vec<f64> {
    rows.iter().map(|row| number(&row[column])).collect()
}

fn states(rows: &[Value], state: &str) -> Vec<Value> {
    rows.iter().filter(|row| row["sweep_state"] == state).cloned().collect()
}

#[test]
fn a_search_goes_on_from_its_trials_and_keeps_those_that_fit_new_ranges() {
    let scratch = Scratch::new();
    let (output, first, begun) = search(&scratch, LOSS, patch(json!({})));
    assert_eq!((numbers(&first, "sweep_trial"), begun.len()), ((1..=12).map(f64::from).collect(), 12));
    let best = numbers(&first, "loss").into_iter().reduce(f64::min).unwrap();
    assert_says(text(&output.stderr), &format!(": x={best}"));
    let results = sweepgrid(&scratch, &["results", "-f", "sweep.yaml"]).output().unwrap();
    assert_says(text(&results.stderr), &format!(": x={best}"));
    let (_, again, begun) = search(&scratch, LOSS, patch(json!({})));
    assert_eq!((&again, begun), (&first, vec![]));

    let (_, more, begun) = search(&scratch, LOSS, patch(json!({"trials": 20})));
    assert_eq!((&more[..12], more.len(), begun.len()), (&first[..], 20, 8));
    let narrow = json!({"trials": 20, "ranges": [{"name": "x", "from": 0.3, "to": 1}]});
    let (_, moved, begun) = search(&scratch, LOSS, patch(narrow));
    let kept: Vec<_> = more.iter().filter(|row| number(&row["x"]) >= 0.3).cloned().collect();
    assert_eq!((&moved[..kept.len()], moved.len(), begun.len()), (&kept[..], 20, 20 - kept.len()));
    assert!(begun.iter().all(|x| *x >= 0.3) && !kept.is_empty());
}

#[test]
fn a_trial_scores_the_mean_over_the_parameters_and_may_print_its_score() {
    let scratch = Scratch::new();
    let ranges = json!([{"name": "x", "values": [1, 2, 3]}]);
    let results = json!([{"name": "gain", "pattern": r"gain: (\S+)"}]);
    let given = json!({"search": {"maximize": "gain", "trials": 50, "ranges": ranges}, "task": {"results": results}});
    let script = "case $x-$i in 1-1) echo gain: 9 ;; 2-*) echo gain: $((4 + i)) ;; *) echo gain: 0 ;; esac; seq 2000";
    let (output, rows, _) = search(&scratch, script, given);
    assert_eq!(rows.len(), 6);
    assert_says(text(&output.stderr), "with gain=5.5: x=2");
}

#[test]
fn trials_that_fail_or_have_no_finite_score_do_not_end_a_search() {
    let scratch = Scratch::new();
    let script = format!(r#"case $x in 1) exit 3 ;; 2) x=NaN ;; 3) exit 0 ;; 4) x=-inf ;; esac; {LOSS}"#);
    let ranges = json!({"ranges": [{"name": "x", "from": 1, "to": 6, "integer": true}]});
    let (output, rows, _) = search(&scratch, &script, patch(ranges));
    assert_says(text(&output.stderr), ": x=5");
    assert_eq!((output.status.code(), rows.len(), states(&rows, "Failed").len()), (Some(0), 6, 1));
}

#[test]
fn a_score_that_no_task_gives_ends_the_search_early_with_the_columns_that_there_are() {
    let scratch = Scratch::new();
    let (output, _, begun) = search(&scratch, LOSS, patch(json!({"minimize": "los", "trials": 500})));
    assert_says(text(&output.stderr), r#"needs the result "los", and its tasks give only loss"#);
    assert!(output.status.code() == Some(1) && begun.len() < 100, "{}", begun.len());
}

#[test]
fn a_goal_ends_the_search_and_its_running_trials() {
    let scratch = Scratch::new();
    let script = format!(r#"mkdir "$SCRATCH/first" || {{ {GATE} }}; {LOSS}"#);
    let (output, rows, _) = search(&scratch, &script, patch(json!({"goal": 1})));
    assert_eq!((output.status.code(), states(&rows, "Succeeded").len(), scratch.living_tasks()), (Some(0), 1, 0));
    assert_eq!(search(&scratch, &script, patch(json!({"goal": 1}))).2, [0.0; 0]);
}

#[test]
fn a_pruned_trial_keeps_its_last_values_and_its_log_and_runs_whole_once_nothing_is_stopped() {
    let scratch = Scratch::new();
    // Each trial is worse than all before it, and from the fourth on it would never end.
    let script = format!(
        r#"n=$(wc -l <"$SCRATCH/runs"); echo "trying $x"; echo "step=1 loss=$n acc=0.5" >>"$SWEEP_PROGRESS"
        [ "$n" -le 3 ] || {{ {GATE} }}; echo "loss=$n" >"$SWEEP_RESULT""#
    );
    let given = |early| merged(patch(json!({"trials": 6, "stopEarly": early})), json!({"maxParallel": 1}));
    let (output, rows, begun) = search(&scratch, &script, given(json!({"maxStep": 3})));
    let pruned = states(&rows, "Pruned");
    assert_eq!((output.status.code(), begun.len()), (Some(0), 6), "{}", text(&output.stderr));
    assert!(pruned.ends_with(&rows[3..]) && rows[0]["sweep_state"] == "Succeeded", "{rows:?}");
    assert_eq!(["step", "loss", "acc"].map(|column| rows[5][column].clone()), [json!(1), json!(6), json!(0.5)]);
    let log = sweepgrid(&scratch, &["logs", "-f", "sweep.yaml", "--where", "sweep_trial=6"]).output().unwrap();
    assert_eq!(stdout(log), format!("trying {}\n", begun[5]));
    assert_eq!(search(&scratch, &script, given(json!({"maxStep": 3}))).2, [0.0; 0]);

    scratch.touch("gate");
    let (_, whole, begun) = search(&scratch, &script, given(Value::Null));
    let values = |values: Vec<f64>| values.into_iter().map(f64::to_bits).collect::<BTreeSet<_>>();
    assert_eq!((states(&whole, "Succeeded").len(), values(begun)), (6, values(numbers(&pruned, "x"))));
}

#[test]
fn a_search_cannot_be_detached_or_run_in_part() {
    let scratch = Scratch::new();
    write_sweep(&scratch, 1, LOSS, patch(json!({})));
    for flag in ["--detach", "--where=x=1"] {
        let output = sweepgrid(&scratch, &["run", "-f", "sweep.yaml", flag]).output().unwrap();
        assert_says(text(&output.stderr), "search");
        assert_eq!(output.status.code(), Some(2));
    }
}
