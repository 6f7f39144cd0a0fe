use super::*;
use crate::engine::testing::{attempt, outcome, plan};

fn ledger(plan: &Plan, edition: Edition) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.reset(Arc::clone(&plan.tasks), edition, false);
    ledger
}

#[test]
fn outcomes_give_the_same_states_in_any_order_and_when_applied_twice() {
    let plan = plan(3);
    let key = |index| plan.tasks.key(index);
    let mut outcomes = vec![
        outcome(key(0), Verdict::Lost),
        Outcome { attempt: 2, ..outcome(key(0), Verdict::Succeeded) },
        Outcome { gave_up: true, ..outcome(key(1), Verdict::Failed) },
        outcome(key(2), Verdict::Failed),
    ];
    for seed in 0..20 {
        fastrand::Rng::with_seed(seed).shuffle(&mut outcomes);
        let mut ledger = ledger(&plan, Edition::default());
        for outcome in outcomes.iter().chain(&outcomes) {
            ledger.apply(&plan, outcome, InputSet::default());
        }
        let states = [0, 1, 2].map(|index| ledger.state_at(index));
        assert_eq!(states, [TaskState::Succeeded, TaskState::Failed, TaskState::Pending]);
        assert_eq!((ledger.run_times().count(), ledger.next_attempt(key(2))), (1, 2));
        assert_eq!((ledger.fresh().len(), ledger.to_retry().len()), (0, 1));
    }
}

#[test]
fn a_task_that_two_jobs_hold_is_pending_only_when_both_have_let_go() {
    let plan = plan(1);
    let (mut ledger, task) = (ledger(&plan, Edition::default()), plan.tasks.key(0));
    ledger.hold(attempt(task), &"p".into());
    ledger.hold(attempt(task), &"q".into());
    ledger.start(task, &"q".into());
    assert_eq!(ledger.count_on(&"q".into(), TaskState::Running), 1);
    ledger.release_unstarted(task);
    assert_eq!(ledger.state(task), Some(TaskState::Running));
    ledger.release_started(task);
    assert_eq!((ledger.pending(), ledger.count_on(&"q".into(), TaskState::Running)), (1, 0));
}

#[test]
fn a_later_edition_reuses_successes_forgives_failures_and_keeps_what_jobs_hold() {
    let plan = plan(3);
    let key = |index| plan.tasks.key(index);
    let mut ledger = ledger(&plan, Edition::default());
    ledger.hold(attempt(key(2)), &"p".into());
    ledger.reset(Arc::clone(&plan.tasks), Edition { number: 1, tasks_since: 1, failures_since: 1 }, false);
    ledger.apply(&plan, &outcome(key(0), Verdict::Succeeded), InputSet::default());
    ledger.apply(&plan, &Outcome { gave_up: true, ..outcome(key(1), Verdict::Failed) }, InputSet::default());
    let states = [0, 1, 2].map(|index| ledger.state_at(index));
    assert_eq!(states, [TaskState::Reused, TaskState::Pending, TaskState::Queued]);
    assert_eq!((ledger.failed_attempts(key(1)).count(), ledger.next_attempt(key(1))), (0, 2));
}
