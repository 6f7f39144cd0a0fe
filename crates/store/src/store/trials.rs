//! Stores the trials of a search. Each batch is written once, under the number of its first trial, and many batches are
//! later merged into a block.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;

use super::objects::encode;
use super::{Error, NamespaceStore};
use crate::names::SweepName;
use crate::space::Trial;

const BLOCK: &str = "block";
/// The batches are merged each time that the trials' numbers pass a multiple of this.
const TRIALS_PER_MERGE: u32 = 128;
const READS_AT_ONCE: usize = 16;

fn is_block(path: &Path) -> bool {
    path.filename().is_some_and(|name| name.starts_with(BLOCK))
}

/// The number of a batch's first trial, or of a block's last.
fn number(path: &Path) -> u32 {
    path.as_ref().rsplit('-').next().and_then(|number| number.parse().ok()).unwrap_or(0)
}

impl NamespaceStore {
    async fn list_trials(&self, sweep: &SweepName, series: &str) -> Result<Vec<Path>, Error> {
        let listed = self.objects.list(&self.path(&["sweeps", sweep, "trials", series])).await?;
        Ok(listed.into_iter().map(|object| object.location).collect())
    }

    /// The trials in these objects by their numbers, or `None` if an object has gone. Of two with one number, the later in
    /// `paths` counts. So a block outweighs a batch that a dead process has written late.
    async fn read_trials(&self, paths: Vec<Path>) -> Result<Option<Vec<Trial>>, Error> {
        let read = stream::iter(paths).map(async |path| self.objects.get::<Vec<Trial>>(&path).await);
        let read: Vec<_> = read.buffered(READS_AT_ONCE).try_collect().await?;
        let Some(batches) = read.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let by_number: BTreeMap<_, _> = batches.into_iter().flatten().map(|trial| (trial.number, trial)).collect();
        Ok(Some(by_number.into_values().collect()))
    }

    /// The trials of one series from the number `first` on, in the order of their numbers.
    pub async fn trials_from(&self, sweep: &SweepName, series: &str, first: u32) -> Result<Vec<Trial>, Error> {
        let mut paths = self.list_trials(sweep, series).await?;
        loop {
            let trials = self.read_trials(paths.iter().filter(|path| number(path) >= first).cloned().collect()).await?;
            // A listing that overlaps a merge may show neither the batches nor their block.
            let listed = std::mem::replace(&mut paths, self.list_trials(sweep, series).await?);
            if let Some(trials) = trials
                && paths.iter().all(|path| !is_block(path) || listed.contains(path))
            {
                return Ok(trials.into_iter().filter(|trial| trial.number >= first).collect());
            }
        }
    }

    /// The trials of one series, without those whose object is damaged.
    pub(super) async fn intact_trials(&self, sweep: &SweepName, series: &str) -> Result<Vec<Trial>, Error> {
        let mut intact = Vec::new();
        for path in self.list_trials(sweep, series).await? {
            if !matches!(self.objects.get::<Vec<Trial>>(&path).await, Err(Error::Damaged { .. })) {
                intact.push(path);
            }
        }
        Ok(self.read_trials(intact).await?.unwrap_or_default())
    }

    /// Stores new trials, whose numbers follow those of the stored ones. It can be repeated.
    pub async fn add_trials(&self, sweep: &SweepName, series: &str, trials: &[Trial]) -> Result<(), Error> {
        let Some((first, last)) = trials.first().zip(trials.last()) else { return Ok(()) };
        let path = |name: String| self.path(&["sweeps", sweep, "trials", series, &name]);
        let batch = path(format!("batch-{:010}", first.number));
        self.objects.create_or_repair(&batch, &encode(&batch, trials)?).await?;
        if first.number.saturating_sub(1) / TRIALS_PER_MERGE == last.number / TRIALS_PER_MERGE {
            return Ok(());
        }
        let mut batches = self.list_trials(sweep, series).await?;
        let block = path(format!("{BLOCK}-{:010}", last.number));
        let merged_before = batches.iter().rfind(|path| is_block(path) && **path != block).map(number);
        batches.retain(|path| !is_block(path));
        // If an earlier try has written the block whole, it may also have removed some of the batches.
        if !matches!(self.objects.get::<Vec<Trial>>(&block).await, Ok(Some(_))) {
            let is_new = |path: &&Path| merged_before.is_none_or(|last| number(path) > last);
            let Some(merged) = self.read_trials(batches.iter().filter(is_new).cloned().collect()).await? else {
                return Ok(());
            };
            self.objects.create_or_repair(&block, &encode(&block, &merged)?).await?;
        }
        for batch in &batches {
            self.objects.delete(batch).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Store;

    #[tokio::test]
    async fn trials_come_back_whole_through_merges_repeats_and_a_late_write() {
        let store = Store::on(object_store::memory::InMemory::new()).namespace("n");
        let (sweep, trial) =
            (SweepName::from("s"), |number, x: &str| Trial { number, values: [("x".into(), x.into())].into() });
        let all: Vec<_> = (1..=300).map(|number| trial(number, "ran")).collect();
        for batch in all.chunks(5) {
            store.add_trials(&sweep, "a", batch).await.unwrap();
            store.add_trials(&sweep, "a", batch).await.unwrap();
            if batch[0].number == 141 {
                store.add_trials(&sweep, "a", &[trial(6, "late")]).await.unwrap();
            }
            assert_eq!(store.trials_from(&sweep, "a", 0).await.unwrap(), all[..batch[4].number as usize]);
        }
        assert_eq!(store.list_trials(&sweep, "a").await.unwrap().len(), 2 + 8);
        assert_eq!(store.trials_from(&sweep, "a", 251).await.unwrap(), all[250..]);
        assert_eq!(store.trials_from(&sweep, "b", 0).await.unwrap(), []);
    }
}
