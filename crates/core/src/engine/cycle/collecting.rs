//! Brings the artifacts of attempts from the sites into the store, and keeps the extras within their Sweep's `maxKept`.

use std::sync::Arc;

use super::{Output, shards};
use crate::engine::protocol::{Action, Collected};
use crate::engine::state::State;
use crate::engine::sweeps::verdict::out_of_retries;
use crate::reason::NotKept;
use crate::record::{ArchiveRef, Intent, KeptBytes, Outcome, Verdict};
use crate::time::Time;
use crate::wire::layout::Artifact;

/// One collection is for at most so many outcomes, which all wait for each other's artifacts.
const MOST_OUTCOMES: usize = 1000;

pub fn collect_artifacts(state: &mut State, out: &mut Output, now: Time) {
    let due: Vec<_> =
        state.shards.iter().filter(|it| it.needs_collecting()).map(|it| Arc::clone(it.intent())).collect();
    for intent in due {
        let Some((site, shard)) = state.sites.get(&intent.site).zip(state.shards.get_mut(&intent)) else { continue };
        if site.is_abandoned() {
            state.shards.of_mut(&intent.step).give_up_collecting(&intent.shard);
        } else if site.is_open() && shard.may_call(now) {
            let outcomes = shard.take_uncollected(MOST_OUTCOMES);
            collect(state, out, intent, outcomes);
        }
    }
}

fn collect(state: &mut State, out: &mut Output, intent: Arc<Intent>, mut outcomes: Vec<Outcome>) {
    let Some(step) = state.step(&intent.step) else { return };
    let mut room = step.room_to_keep();
    let mut discard = Vec::new();
    for outcome in &mut outcomes {
        discard.extend(drop_excess_extras(outcome, &mut room, step.policy().max_kept()));
        discard.extend(step.checkpoints(outcome.task).spent_by(outcome));
    }
    let keep = step.sweep.is_taken_singly(step.id());
    if let Some(shard) = state.shards.get_mut(&intent) {
        shard.start_collecting(&outcomes);
    }
    out.push(Action::Collect { intent, outcomes, keep, discard });
}

/// Takes an outcome's extras from `room`, and gives up and returns those that do not fit. Half of the Sweep's `total` is for
/// successes alone, so that failed attempts cannot push out their files.
fn drop_excess_extras(outcome: &mut Outcome, room: &mut KeptBytes, total: u64) -> Vec<(ArchiveRef, u64)> {
    let reserved = if outcome.verdict == Verdict::Succeeded { 0 } else { total / 2 };
    let mut excess = Vec::new();
    for (archive, bytes) in outcome.artifacts().filter(|(archive, _)| archive.artifact.is_extra()) {
        let left = if archive.artifact == Artifact::Files { &mut room.files } else { &mut room.logs };
        match left.checked_sub(bytes).filter(|rest| *rest >= reserved) {
            Some(rest) => *left = rest,
            None => excess.push((archive, bytes)),
        }
    }
    for (archive, _) in &excess {
        outcome.give_up(archive.artifact, NotKept::TotalReached);
    }
    excess
}

pub fn collected(state: &mut State, intent: &Intent, collected: Collected, now: Time) {
    let Some((step, shard)) = state.sweeps.step(&intent.step).zip(state.shards.get_mut(intent)) else { return };
    shard.end_collecting(collected.left);
    for mut outcome in collected.done {
        // The attempt may have become a loss only now, because its outputs or its checkpoint could not be had.
        if matches!(outcome.verdict, Verdict::Lost | Verdict::OutOfTime) && !outcome.is_resumable() {
            let earlier: Vec<_> = step.ledger().failed_attempts(outcome.task).collect();
            outcome.gave_up |= out_of_retries(outcome.verdict, &earlier, step.retries());
        }
        state.shards.of_mut(&intent.step).queue_for_store(outcome);
    }
    if let Some(fault) = collected.fault {
        shards::call_failed(state, intent, fault, now);
    }
}
