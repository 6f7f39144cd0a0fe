//! Reads a Sweep's stored outcomes into the engine, and checks that their outputs still exist.

use std::collections::BTreeMap;

use super::Message;
use super::loader::LoaderEvent;
use super::storing::RetryingStore;
use crate::names::{ShardName, StepId, SweepName};
use crate::spill::Spill;
use crate::store::{Error, spill_result};

/// Bounds the memory that messages take while they wait in the loop's inbox.
const OUTCOMES_PER_MESSAGE: usize = 1000;

pub struct Load {
    pub store: RetryingStore,
    pub sweep: SweepName,
    /// The steps to read, each after the steps that it needs.
    pub steps: Vec<StepId>,
    /// Where the results go of the steps whose results the engine will keep.
    pub spills: BTreeMap<StepId, Spill>,
    /// The intents that could not be read, each with its step.
    pub unreadable: Vec<(ShardName, StepId)>,
    /// What is already known to be unreadable.
    pub damage: Option<String>,
    /// Whether small outputs are read back, and not only checked for existence.
    pub thorough: bool,
}

impl Load {
    /// Sends a step's outcomes to the loop. Returns whether the damaged outputs differ from those that the engine was
    /// told of. An error stops the audit of outputs, but the remaining outcomes are still sent.
    async fn read_step(&self, step: &StepId) -> Result<bool, Error> {
        let Self { store, sweep, thorough, .. } = self;
        let mut reader = store.outcomes(step);
        let mut audit = store.audit(step, *thorough).await;
        while let Some(segment) = reader.next().await {
            let mut outcomes = match segment {
                Ok(outcomes) => outcomes,
                Err(error) => {
                    if audit.is_ok() {
                        audit = Err(error);
                    }
                    continue;
                }
            };
            for outcome in &mut outcomes {
                if let Some(spill) = self.spills.get(step) {
                    spill_result(outcome, spill);
                }
                if let Ok(checking) = &mut audit
                    && let Err(error) = checking.check(outcome).await
                {
                    audit = Err(error);
                }
            }
            let mut outcomes = outcomes.into_iter();
            while outcomes.len() > 0 {
                let batch = outcomes.by_ref().take(OUTCOMES_PER_MESSAGE).collect();
                store.send(Message::Loader(sweep.clone(), LoaderEvent::Outcomes(step.clone(), batch))).await;
            }
        }
        audit?.finish().await
    }

    pub async fn run(self) -> Message {
        let mut damage = self.damage.clone();
        let mut outdated = false;
        let mut repaired = Vec::new();
        for step in &self.steps {
            match self.read_step(step).await {
                Ok(damage_has_changed) => outdated |= damage_has_changed,
                Err(error) => damage = damage.or(Some(error.to_string())),
            }
        }
        for (shard, step) in self.unreadable {
            match self.store.intent(&step, &shard).await {
                Ok(intent) => repaired.push((shard, intent)),
                Err(error) => damage = damage.or(Some(error.to_string())),
            }
        }
        Message::Loader(self.sweep, LoaderEvent::Loaded { damage, repaired, is_outdated: outdated })
    }
}
