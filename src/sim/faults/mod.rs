//! The real loop, engine and store in a world of virtual time that a seed decides, with every fault that we know of.
//!
//! Only what is behind `JobManager`, `Provider` and `ObjectStore` is imitated. Outputs reach the store as those of
//! pods do, so nothing is staged at a site or fetched from one.

mod bucket;
mod cloud;
mod files;
mod found;
mod judge;
mod objects;
mod operator;
mod site;
mod story;
mod table;
mod trial;
mod world;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use story::Story;
use world::Cut;

/// `SWEEPGRID_SEEDS` is `FIRST..END`, or one seed, whose every step is then printed.
fn seeds() -> std::ops::Range<u64> {
    let given = std::env::var("SWEEPGRID_SEEDS").unwrap_or("0..300".into());
    let number = |text: &str| text.parse::<u64>().expect("SWEEPGRID_SEEDS is FIRST..END, or one seed");
    given.split_once("..").map_or_else(|| number(&given)..number(&given) + 1, |(first, end)| number(first)..number(end))
}

/// Tries each story on every core, and stops early at twenty that fail.
fn assert_all_hold(numbers: std::ops::Range<u64>, what: &str, story: impl Fn(u64) -> Story + Sync) {
    let (next, steps, broken) = (AtomicU64::new(numbers.start), AtomicU64::new(0), Mutex::new(Vec::new()));
    let work = || {
        while let number = next.fetch_add(1, Ordering::Relaxed)
            && number < numbers.end
            && broken.lock().unwrap().len() < 20
        {
            match trial::run(story(number)) {
                Ok(record) => _ = steps.fetch_add(record.steps, Ordering::Relaxed),
                Err(why) => broken.lock().unwrap().push(format!("{what} {number}: {why}")),
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });
    let broken = broken.into_inner().unwrap();
    assert!(broken.is_empty(), "{}", broken.join("\n"));
    println!("{} stories held, in {} steps", numbers.end - numbers.start, steps.into_inner());
}

#[test]
fn every_promise_holds_whatever_the_seed() {
    let aloud = seeds().count() == 1;
    assert_all_hold(seeds(), "hack/faults", |seed| Story { aloud, ..Story::new(seed).with_changing_causes() });
}

#[test]
fn a_straggler_gets_no_copy_while_its_input_is_made_again() {
    for seed in [2509, 3009] {
        trial::run(Story::new(seed).with_changing_causes()).unwrap();
    }
}

#[test]
fn every_promise_holds_with_a_crash_at_each_step_in_turn() {
    for pool in objects::KINDS {
        let steps = trial::run(Story::quiet(pool)).unwrap().steps_of_work;
        assert_all_hold(1..steps + 1, &format!("{pool:?}, step"), |step| Story {
            fall_at: Some(step),
            ..Story::quiet(pool)
        });
    }
}

#[test]
fn a_seed_always_takes_the_same_steps() {
    for seed in 0..12 {
        let run = || trial::run(Story::new(seed).with_changing_causes());
        assert_eq!(run(), run(), "{seed}");
    }
}

#[test]
fn without_the_intent_the_claim_or_the_look_up_a_task_is_seen_to_run_twice() {
    for cut in [Cut::Intent, Cut::Claim, Cut::LookUp] {
        let twice =
            |seed| trial::run(Story { cut: Some(cut), ..Story::new(seed) }).is_err_and(|why| why.contains("promise 2"));
        println!("with no {cut:?}, seed {} fails", (0..2000).find(|seed| twice(*seed)).unwrap());
    }
}

pub fn run_seed(seed: u64) -> String {
    format!("{:?}", trial::run(Story::new(seed).with_changing_causes()))
}
