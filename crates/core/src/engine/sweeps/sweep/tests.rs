use serde_json::{Value, json};

use super::*;
use crate::engine::testing::{attempt, graph, outcome};
use crate::record::Verdict;

fn loaded(points: u32, spec: Value) -> Sweep {
    let mut sweep = Sweep::new("s".into());
    sweep.set_mode(SweepMode::Run);
    sweep.set_steps(Some(graph(points, spec)), &[]);
    sweep.finish_loading(&|_| true);
    sweep
}

fn two_steps() -> Value {
    json!({"steps": [{"name": "a", "script": "a"}, {"name": "b", "script": "b", "after": ["a"]}]})
}

/// Runs one task to a final end.
fn end(sweep: &mut Sweep, step: &str, index: u32, verdict: Verdict) {
    let id = sweep.name.step(step);
    let step = sweep.step_or_add(&id);
    let task = step.plan().unwrap().tasks.key(index);
    step.ledger_mut().hold(attempt(task), &"p".into());
    sweep.apply_stored(&id, &[Outcome { gave_up: verdict == Verdict::Failed, ..outcome(task, verdict) }], &|_| true);
}

fn states(sweep: &Sweep, step: &str) -> Vec<TaskState> {
    let ledger = sweep.steps[&sweep.name.step(step)].ledger();
    (0..ledger.total() as u32).map(|index| ledger.state_at(index)).collect()
}

#[test]
fn a_task_waits_for_its_own_input_and_is_skipped_if_that_fails() {
    let mut sweep = loaded(3, two_steps());
    end(&mut sweep, "a", 0, Verdict::Succeeded);
    end(&mut sweep, "a", 1, Verdict::Failed);
    assert_eq!(states(&sweep, "b"), [TaskState::Pending, TaskState::Skipped, TaskState::Blocked]);
}

#[test]
fn max_failures_counts_over_all_steps() {
    let mut spec = two_steps();
    spec["maxFailures"] = json!(1);
    let mut sweep = loaded(3, spec);
    end(&mut sweep, "a", 0, Verdict::Succeeded);
    end(&mut sweep, "a", 1, Verdict::Failed);
    assert!(sweep.is_running());
    end(&mut sweep, "b", 0, Verdict::Failed);
    assert_eq!(sweep.stopped(), Some(StopReason::OverMaxFailures { failed: 2, allowed: 1 }));
}

#[test]
fn only_the_steps_whose_tasks_have_changed_are_loaded_again() {
    let mut sweep = loaded(3, two_steps());
    assert_eq!(sweep.set_steps(Some(graph(3, two_steps())), &[]), []);
    let mut edited = two_steps();
    edited["steps"][1]["script"] = json!("other");
    assert_eq!(sweep.set_steps(Some(graph(3, edited)), &[]), [sweep.name.step("b")]);
}

#[test]
fn a_step_that_an_edit_drops_stays_until_the_sweep_goes_and_holds_up_no_success() {
    let mut sweep = loaded(1, two_steps());
    sweep.set_steps(Some(graph(1, json!({"steps": [{"name": "a", "script": "a"}]}))), &[]);
    sweep.finish_loading(&|_| true);
    assert!(sweep.steps[&sweep.name.step("b")].is_dropped());
    assert!(!sweep.has_succeeded());
    end(&mut sweep, "a", 0, Verdict::Succeeded);
    assert!(sweep.has_succeeded());
}
