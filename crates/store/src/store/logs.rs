//! Stores the logs of jobs, in pieces that are named by their offsets.

use bytes::Bytes;
use object_store::PutMode;
use object_store::path::Path;

use super::{Error, NamespaceStore};
use crate::names::{ShardName, StepId};
use crate::wire::line;
use crate::wire::log::{self, Output};

impl NamespaceStore {
    pub async fn put_log(
        &self,
        step: &StepId,
        shard: &ShardName,
        job: u32,
        offset: u64,
        bytes: &[u8],
    ) -> Result<(), Error> {
        // The job that has run a `prepare` script could not be found among all others, so that log is kept apart too.
        if offset == 0
            && let Some(Ok(Output { task, streams: [printed, _], .. })) = line::lines(bytes).next().map(log::decode)
            && let Some(pool) = task.strip_prefix(log::PREPARE)
        {
            self.objects.put_bytes(&self.prepare_folder(step).join(pool), &printed, PutMode::Overwrite).await?;
        }
        self.objects.put_bytes(&self.log_path(step, shard, job, offset), bytes, PutMode::Overwrite).await
    }

    fn prepare_folder(&self, step: &StepId) -> Path {
        self.path(&["sweeps", &step.to_string(), "prepare"])
    }

    /// What a step's `prepare` script last printed on each pool.
    pub async fn prepare_logs(&self, step: &StepId) -> Result<Vec<(String, String)>, Error> {
        let mut logs = Vec::new();
        for object in self.objects.list(&self.prepare_folder(step)).await? {
            let printed = self.objects.get_bytes(&object.location).await?.unwrap_or_default();
            let pool = object.location.filename().unwrap_or_default();
            logs.push((pool.into(), String::from_utf8_lossy(&printed).into()));
        }
        Ok(logs)
    }

    /// Reads the piece of a job's log that starts at `offset`. The next piece starts where this one ends.
    pub async fn log(&self, step: &StepId, shard: &ShardName, job: u32, offset: u64) -> Result<Option<Bytes>, Error> {
        self.objects.get_bytes(&self.log_path(step, shard, job, offset)).await
    }

    fn log_path(&self, step: &StepId, shard: &ShardName, job: u32, offset: u64) -> Path {
        self.path(&["sweeps", &step.to_string(), "logs", shard, &format!("{job}-{offset:012}")])
    }
}
