use std::sync::Arc;

use super::*;
use crate::engine::testing::{at, attempts, intent, outcome};
use crate::record::{Feed, Outputs, Verdict};
use crate::wire::inbox::JobMessage;

/// One shard with one job, which has begun and has two tasks.
fn in_flight() -> (Shards, Intent) {
    let intent = intent(vec![attempts(0..2)]);
    let mut shard = Shard::submitting(Arc::new(intent.clone()));
    shard.watch(vec![Some("1".into())]);
    shard.job_mut(0).begin(at(1.0), at(1.0));
    let mut shards = Shards::default();
    shards.add(shard);
    (shards, intent)
}

#[test]
fn an_outcome_with_outputs_is_stored_only_after_them() {
    let (mut shards, intent) = in_flight();
    let step = shards.of_mut(&intent.step);
    let plain = outcome(intent.packs[0][0].task, Verdict::Succeeded);
    step.pass_on(Outcome { outputs: Some(Outputs { position: 0, bytes: 9 }), ..plain });
    assert!(step.start_write(true, at(5.0)).is_none());
    step.give_up_collecting(&intent.shard);
    assert_eq!(step.start_write(true, at(5.0)).unwrap()[0].verdict, Verdict::Lost);
}

#[test]
fn one_write_is_under_way_at_a_time_and_writes_keep_their_distance() {
    let (mut shards, intent) = in_flight();
    let step = shards.of_mut(&intent.step);
    for attempt in &intent.packs[0] {
        step.get_mut(&intent.shard).unwrap().expect_outcome();
        step.pass_on(outcome(attempt.task, Verdict::Succeeded));
    }
    let written = step.start_write(false, at(5.0)).unwrap();
    step.pass_on(outcome(intent.packs[0][0].task, Verdict::Lost));
    assert!(step.start_write(true, at(9.0)).is_none());
    step.stored(&written);
    assert!(step.start_write(false, at(5.5)).is_none());
    assert_eq!(step.start_write(false, at(6.0)).unwrap().len(), 1);
}

#[test]
fn a_shard_is_done_only_when_its_jobs_are_gone_and_its_outcomes_are_stored() {
    let (mut shards, intent) = in_flight();
    let shard = shards.get_mut(&intent).unwrap();
    shard.expect_outcome();
    shard.job_mut(0).finish(at(2.0));
    assert!(!shard.waits_only_for_outcomes());
    shard.job_mut(0).disown();
    assert!(shard.waits_only_for_outcomes() && !shard.is_done());
    shard.outcome_stored();
    assert!(shard.is_done());
}

#[test]
fn a_restored_shard_is_in_doubt_and_asks_back_the_feeds_that_may_never_have_been_sent() {
    let feed = Feed { number: 0, at: at(1.0), packs: vec![(0, 2, attempts(2..5))] };
    let shard = Shard::restored(Arc::new(intent(vec![attempts(0..2)])), &[feed]);
    let job = shard.job(0).job;
    assert_eq!(shard.state(), ShardState::InDoubt);
    assert_eq!((job.tasks().waiting_count(), job.tasks().recalled_count()), (2, 3));
    assert_eq!(job.outbox(), [JobMessage::Skip(2..5)]);
}
