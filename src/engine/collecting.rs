//! Brings what attempts have left into the store, and holds the extras to their Sweep's total.

use std::sync::Arc;

use super::shard::Stage;
use super::site::Link;
use super::sweep::Sweep;
use super::verdict::out_of_retries;
use super::{Action, ArchiveRef, Engine, Fault, Intent, KeptBytes, Outcome, SweepName, Time, Verdict};
use crate::wire::layout::Artifact;
use crate::wire::room::TOTAL_REACHED;

/// So many outcomes wait for each other's artifacts at most.
const MOST_COLLECTED: usize = 1000;

impl Sweep {
    /// The extras that are in the store, or on their way there.
    fn kept(&self) -> KeptBytes {
        let collecting = self.shards.values().filter_map(|shard| shard.collecting);
        collecting.chain(self.storing).fold(self.ledger.kept + KeptBytes::of(&self.unstored), std::ops::Add::add)
    }

    /// The stored checkpoints of its task that an outcome makes useless. Until a new one is stored, the last stays.
    fn spent_checkpoints(&self, outcome: &Outcome) -> Vec<(ArchiveRef, u64)> {
        let earlier = self.ledger.checkpoints(outcome.task).into_iter();
        let mut stored: Vec<_> = earlier.filter_map(|earlier| earlier.artifact(Artifact::Checkpoint)).collect();
        if outcome.verdict != Verdict::Succeeded {
            stored.pop();
        }
        stored
    }
}

/// Gives up the extras of an outcome that there is no room for, and returns them.
/// Half of the Sweep's total is for successes alone, so that failed attempts cannot push out their files.
fn trim(outcome: &mut Outcome, room: &mut KeptBytes, total: u64) -> Vec<(ArchiveRef, u64)> {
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
        outcome.give_up(archive.artifact, TOTAL_REACHED);
    }
    excess
}

impl Engine {
    /// How many more bytes of extras the Sweep of a step may keep.
    pub(super) fn room_to_keep(&self, step: &SweepName) -> KeptBytes {
        let kept = self.steps(&step.root()).fold(KeptBytes::default(), |all, (_, step)| all + step.kept());
        let most = self.sweeps[step].policy.max_kept();
        KeptBytes { files: most.saturating_sub(kept.files), logs: most.saturating_sub(kept.logs) }
    }

    pub(super) fn collect_outputs(&mut self, now: Time) {
        let mut due = Vec::new();
        for sweep in self.sweeps.values_mut() {
            let waiting = sweep.shards.values_mut().filter(|shard| !shard.uncollected.is_empty());
            for shard in waiting.filter(|shard| shard.collecting.is_none()) {
                let Some(site) = self.sites.get(&shard.intent.site) else { continue };
                if site.abandoned {
                    for outcome in &mut shard.uncollected {
                        for (archive, _) in outcome.artifacts().collect::<Vec<_>>() {
                            outcome.give_up(archive.artifact, "its site was abandoned");
                        }
                    }
                    sweep.unstored.append(&mut shard.uncollected);
                } else if site.link == Link::Open && shard.stuck.as_ref().is_none_or(|(_, retry_at)| now >= *retry_at) {
                    let outcomes = shard.uncollected.drain(..shard.uncollected.len().min(MOST_COLLECTED)).collect();
                    due.push((Arc::clone(&shard.intent), outcomes));
                }
            }
        }
        for (intent, outcomes) in due {
            self.collect(intent, outcomes);
        }
    }

    fn collect(&mut self, intent: Arc<Intent>, mut outcomes: Vec<Outcome>) {
        let (mut room, mut discard) = (self.room_to_keep(&intent.sweep), Vec::new());
        let total = self.sweeps[&intent.sweep].policy.max_kept();
        for outcome in &mut outcomes {
            discard.extend(trim(outcome, &mut room, total));
            discard.extend(self.sweeps[&intent.sweep].spent_checkpoints(outcome));
        }
        if let Some(shard) = self.shard_mut(&intent) {
            shard.collecting = Some(KeptBytes::of(&outcomes));
        }
        self.actions.push(Action::Collect { keep: self.is_taken_singly(&intent.sweep), intent, outcomes, discard });
    }

    pub(super) fn collected(
        &mut self,
        intent: &Intent,
        [outcomes, left]: [Vec<Outcome>; 2],
        fault: Option<Fault>,
        now: Time,
    ) {
        let Some(shard) = self.shard_mut(intent) else { return };
        shard.uncollected.splice(..0, left);
        (shard.collecting, shard.stuck) = (None, None);
        let Some(sweep) = self.sweeps.get_mut(&intent.sweep) else { return };
        for mut outcome in outcomes {
            // It may have become a loss only now, for want of its outputs or its checkpoint.
            if matches!(outcome.verdict, Verdict::Lost | Verdict::OutOfTime) && !outcome.is_resumable() {
                let earlier: Vec<_> = sweep.ledger.setbacks(outcome.task).collect();
                outcome.gave_up |= out_of_retries(outcome.verdict, &earlier, sweep.retries());
            }
            sweep.unstored.push(outcome);
        }
        if let Some(fault) = fault {
            self.stuck(intent, Stage::Watched, fault, now);
        }
    }
}
