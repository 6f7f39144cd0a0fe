//! Stores the logs of jobs, in pieces that are named by their offsets.

use bytes::Bytes;
use object_store::PutMode;
use object_store::path::Path;

use super::{Error, NamespaceStore};
use crate::names::{ShardName, StepId};

impl NamespaceStore {
    pub async fn put_log(
        &self,
        step: &StepId,
        shard: &ShardName,
        job: u32,
        offset: u64,
        bytes: &[u8],
    ) -> Result<(), Error> {
        self.objects.put_bytes(&self.log_path(step, shard, job, offset), bytes, PutMode::Overwrite).await
    }

    /// Reads the piece of a job's log that starts at `offset`. The next piece starts where this one ends.
    pub async fn log(&self, step: &StepId, shard: &ShardName, job: u32, offset: u64) -> Result<Option<Bytes>, Error> {
        self.objects.get_bytes(&self.log_path(step, shard, job, offset)).await
    }

    fn log_path(&self, step: &StepId, shard: &ShardName, job: u32, offset: u64) -> Path {
        self.path(&["sweeps", &step.to_string(), "logs", shard, &format!("{job}-{offset:012}")])
    }
}
