//! Each task's success, or else its last attempt, by index. Memory does not grow with their number.

use std::sync::{Mutex, PoisonError};

use roaring::RoaringBitmap;

use super::{Error, Records, Spool};
use crate::engine::{Edition, Outcome, SweepName, Verdict};
use crate::space::Tasks;

/// Of an entry: where an outcome is, and its length.
const ENTRY: u64 = 16;

#[derive(Default)]
struct Spools {
    entries: Spool,
    outcomes: Spool,
}

#[derive(Default)]
pub struct Ends {
    spools: Mutex<Spools>,
    pub succeeded: RoaringBitmap,
    /// For good.
    pub failed: RoaringBitmap,
    /// Those that have any result column.
    pub with_results: RoaringBitmap,
}

impl Edition {
    /// Of two copies that both succeeded, the one that we learnt of first stays the result.
    fn rank(self, outcome: &Outcome) -> (bool, f64, f64) {
        match outcome.verdict {
            Verdict::Succeeded => (true, -outcome.at, -f64::from(outcome.attempt)),
            _ => (false, f64::from(self.gives_up(outcome)), outcome.attempt.into()),
        }
    }
}

impl Ends {
    pub async fn read(records: &dyn Records, step: &SweepName, tasks: &Tasks, edition: Edition) -> Result<Self, Error> {
        let mut ends = Self::default();
        let mut keep = |outcome: Outcome| {
            tasks.index(outcome.task).map_or(Ok(()), |index| ends.consider(index, &outcome, edition))
        };
        records.each_outcome(step, &mut keep).await?;
        Ok(ends)
    }

    fn consider(&mut self, index: u32, outcome: &Outcome, edition: Edition) -> Result<(), Error> {
        if self.get(index)?.is_some_and(|known| edition.rank(&known) >= edition.rank(outcome)) {
            return Ok(());
        }
        let (text, spools) =
            (serde_json::to_vec(outcome), self.spools.get_mut().unwrap_or_else(PoisonError::into_inner));
        let text = text.map_err(Error::temporary)?;
        let entry = [spools.outcomes.append(&text)?, text.len() as u64].map(u64::to_le_bytes);
        spools.entries.write(u64::from(index) * ENTRY, entry.as_flattened())?;
        for (tasks, among) in [
            (&mut self.succeeded, outcome.verdict == Verdict::Succeeded),
            (&mut self.failed, edition.gives_up(outcome)),
            (&mut self.with_results, !outcome.result.is_empty()),
        ] {
            _ = if among { tasks.insert(index) } else { tasks.remove(index) };
        }
        Ok(())
    }

    pub fn get(&self, index: u32) -> Result<Option<Outcome>, Error> {
        let (mut spools, mut entry) = (self.spools.lock().unwrap_or_else(PoisonError::into_inner), [[0; 8]; 2]);
        spools.entries.read(u64::from(index) * ENTRY, entry.as_flattened_mut())?;
        let [at, length] = entry.map(u64::from_le_bytes);
        let mut text = vec![0; length as usize];
        spools.outcomes.read(at, &mut text)?;
        (length > 0).then(|| serde_json::from_slice(&text).map_err(Error::temporary)).transpose()
    }

    /// Those of some tasks, each with its index.
    pub fn of(&self, tasks: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Result<(u32, Outcome), Error>> {
        tasks.into_iter().filter_map(|index| self.get(index).map(|end| Some((index, end?))).transpose())
    }
}
