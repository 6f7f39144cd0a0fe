//! Reads a Sweep's stored outcomes into the engine, and checks on the way that their outputs are still there.

use super::Message;
use super::loader::LoaderEvent;
use super::storing::RetryingStore;
use crate::names::{ShardName, StepId, SweepName};
use crate::store::Error;

/// This bounds what waits in the loop's inbox.
const OUTCOMES_PER_MESSAGE: usize = 1000;

pub struct Load {
    pub store: RetryingStore,
    pub sweep: SweepName,
    /// Each after those that it needs.
    pub steps: Vec<StepId>,
    /// The intents that could not be read, each with its step.
    pub unreadable: Vec<(ShardName, StepId)>,
    /// What is known already not to be readable.
    pub damage: Option<String>,
    /// Small outputs are read, and not only looked for.
    pub thorough: bool,
}

impl Load {
    /// Says whether other outputs are damaged than the engine was told. An error ends only the audit.
    async fn read_step(&self, step: &StepId) -> Result<bool, Error> {
        let Self { store, sweep, thorough, .. } = self;
        let (mut reader, mut audit) = (store.outcomes(step), store.audit(step, *thorough).await);
        while let Some(segment) = reader.next().await {
            let outcomes = segment.unwrap_or_else(|error| {
                if audit.is_ok() {
                    audit = Err(error);
                }
                Vec::new()
            });
            for outcome in &outcomes {
                if let Ok(checking) = &mut audit
                    && let Err(error) = checking.check(outcome).await
                {
                    audit = Err(error);
                }
            }
            let mut outcomes = outcomes.into_iter();
            while outcomes.len() > 0 {
                let some = outcomes.by_ref().take(OUTCOMES_PER_MESSAGE).collect();
                store.tell(Message::Loader(sweep.clone(), LoaderEvent::Outcomes(step.clone(), some))).await;
            }
        }
        audit?.finish().await
    }

    pub async fn run(self) -> Message {
        let (mut damage, mut outdated, mut mended) = (self.damage.clone(), false, Vec::new());
        for step in &self.steps {
            match self.read_step(step).await {
                Ok(news) => outdated |= news,
                Err(error) => damage = damage.or(Some(error.to_string())),
            }
        }
        for (shard, step) in self.unreadable {
            match self.store.intent(&step, &shard).await {
                Ok(intent) => mended.push((shard, intent)),
                Err(error) => damage = damage.or(Some(error.to_string())),
            }
        }
        Message::Loader(self.sweep, LoaderEvent::Loaded { damage, mended, is_outdated: outdated })
    }
}
