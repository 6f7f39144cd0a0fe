//! Runs the operator's real loop, engine and store in virtual time, injects faults, and checks the promises that are
//! numbered in `docs/internals/promises.md`. A seed decides everything, so `hack/faults SEED` replays a failure.
//!
//! Only what is behind `JobManager`, `Provider` and `ObjectStore` is simulated. Outputs reach the store as those of
//! pods do, so nothing is staged at a site or fetched from one.
//!
//! | Module | Job |
//! |---|---|
//! | `scenario` | Draws the pools, the Sweeps, the fault rates and the timed events from a seed. |
//! | `trial` | Runs one scenario, and carries out its events. |
//! | `objects`, `operator` | Stand in for the API server, and start the operator's processes. |
//! | `world` | Holds the state outside the operator, and delays or loses the calls to it. |
//! | `bucket`, `cloud`, `site`, `manager`, `files` | Simulate the store, the clouds, the sites and the tasks' files. |
//! | `checker`, `table` | Check the promises as tasks run, and once a Sweep has ended. |
//! | `budget` | Adds prices and budgets to a scenario, and works out what is charged. |
//! | `found` | Has a small regression test for each bug that was found. |
//!
//! To add a fault that happens at a given time, add a variant to `scenario::Event`, carry it out in `Trial::apply`, and
//! draw it in `scenario`. To add a fault that hits a share of the calls, add a field to `FaultRates`, and test it with
//! `State::chance` where the call takes effect. To add a check, call `Checker::report_violation`.
//!
//! An extra random draw changes what every seed means, and some tests depend on particular seeds. To keep their
//! meaning, draw from a generator of your own, as `FaultScenario::with_changing_causes` does.

mod bucket;
mod budget;
mod checker;
mod cloud;
mod files;
mod found;
mod manager;
mod objects;
mod operator;
mod scenario;
mod site;
mod table;
mod trial;
mod world;

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use scenario::FaultScenario;
use world::Safeguard;

/// No further scenario is started once this many have failed.
const MAX_FAILURES: usize = 20;

/// Reads `SWEEPGRID_SEEDS`, which is `FIRST..END`, or one seed, whose every step is then printed.
fn seeds() -> Range<u64> {
    let given = std::env::var("SWEEPGRID_SEEDS").unwrap_or("0..100".into());
    let number = |text: &str| text.parse::<u64>().expect("SWEEPGRID_SEEDS is FIRST..END, or one seed");
    match given.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&given)..number(&given) + 1,
    }
}

fn without_searches(seed: u64) -> FaultScenario {
    FaultScenario::new(seed).with_changing_causes().with_slow_pools().with_budgets()
}

fn with_everything(seed: u64) -> FaultScenario {
    without_searches(seed).with_a_search()
}

/// Runs the scenario for each number, using every core. A failure is reported with `label` and the number.
fn assert_all_hold(numbers: Range<u64>, label: &str, scenario: impl Fn(u64) -> FaultScenario + Sync) {
    let next = AtomicU64::new(numbers.start);
    let steps = AtomicU64::new(0);
    let (moves, budgets) = (AtomicU64::new(0), AtomicU64::new(0));
    let failures = Mutex::new(Vec::new());
    let work = || {
        while let number = next.fetch_add(1, Ordering::Relaxed)
            && number < numbers.end
            && failures.lock().unwrap().len() < MAX_FAILURES
        {
            match trial::run(scenario(number)) {
                Ok(record) => {
                    steps.fetch_add(record.steps, Ordering::Relaxed);
                    moves.fetch_add(record.moves.into(), Ordering::Relaxed);
                    budgets.fetch_add((record.budget_used > 50).into(), Ordering::Relaxed);
                }
                Err(why) => failures.lock().unwrap().push(format!("{label} {number}: {why}")),
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    println!("{} stories held, in {} steps", numbers.end - numbers.start, steps.into_inner());
    println!(
        "{} attempts were moved, and {} stories spent over half of their budgets",
        moves.into_inner(),
        budgets.into_inner()
    );
}

#[test]
fn every_promise_holds_whatever_the_seed() {
    let verbose = seeds().count() == 1;
    assert_all_hold(seeds(), "hack/faults", |seed| FaultScenario { verbose, ..with_everything(seed) });
}

#[test]
fn the_seeds_have_tasks_that_are_moved_or_pruned_and_budgets_that_run_out() {
    let any = |is_wanted: fn(&FaultScenario) -> bool, has_happened: fn(trial::Record) -> bool| {
        (0..300).map(with_everything).filter(is_wanted).any(|scenario| has_happened(trial::run(scenario).unwrap()))
    };
    assert!(any(|scenario| scenario.is_cpu_bound, |record| record.moves > 0));
    assert!(any(|_| true, |record| record.pruned > 0));
    assert!(any(FaultScenario::has_budgets, |record| record.budget_used > 60));
}

#[test]
fn a_search_ends_with_no_score_if_the_trial_that_outdid_the_others_fails() {
    assert!(trial::run(with_everything(5127)).unwrap().pruned > 0);
}

#[test]
fn the_jobs_of_a_search_whose_trials_are_damaged_leave_their_pool_to_other_sweeps() {
    trial::run(with_everything(14712)).unwrap();
}

#[test]
fn an_intent_that_was_written_late_does_not_make_an_ended_sweep_run_again_with_a_new_setup() {
    trial::run(with_everything(67141)).unwrap();
}

#[test]
fn no_later_task_starts_between_the_replacement_of_its_input_and_the_next_expansion() {
    trial::run(with_everything(76525)).unwrap();
}

#[test]
fn a_sweep_that_is_applied_again_ends_beside_the_job_that_its_damaged_intent_had_left_behind() {
    trial::run(with_everything(99004)).unwrap();
}

#[test]
fn a_straggler_gets_no_copy_while_its_input_is_made_again() {
    for seed in [2509, 3009] {
        trial::run(FaultScenario::new(seed).with_changing_causes()).unwrap();
    }
}

#[test]
fn a_budget_holds_if_a_job_ends_unseen_by_a_wrong_clock_or_its_files_go_just_before_a_crash() {
    for seed in [3978, 14500] {
        trial::run(without_searches(seed)).unwrap();
    }
}

#[test]
fn an_intent_that_is_repaired_while_its_worker_is_being_forgotten_frees_its_tasks() {
    trial::run(without_searches(13389)).unwrap();
}

#[test]
fn every_promise_holds_with_a_crash_at_each_step_in_turn() {
    for pool in objects::POOL_KINDS {
        let steps = trial::run(FaultScenario::quiet(pool)).unwrap().steps_of_work;
        assert_all_hold(1..steps + 1, &format!("{pool:?}, step"), |step| FaultScenario {
            crash_at_step: Some(step),
            ..FaultScenario::quiet(pool)
        });
    }
}

#[test]
fn a_seed_always_takes_the_same_steps() {
    for seed in 0..12 {
        let run = || trial::run(with_everything(seed));
        assert_eq!(run(), run(), "{seed}");
    }
}

#[test]
fn without_the_intent_the_claim_or_the_look_up_a_task_is_seen_to_run_twice() {
    for safeguard in [Safeguard::Intent, Safeguard::Claim, Safeguard::LookUp] {
        let runs_a_task_twice = |seed: &u64| {
            let scenario = FaultScenario { disabled: Some(safeguard), ..FaultScenario::new(*seed) };
            trial::run(scenario).is_err_and(|why| why.contains("promise 2"))
        };
        println!("with no {safeguard:?}, seed {} fails", (0..2000).find(runs_a_task_twice).unwrap());
    }
}
