//! Reads the columns of `results` from what successes have printed, each time that a table is read.

use std::collections::{BTreeMap, HashMap};

use roaring::RoaringBitmap;

use crate::names::{ShardName, StepId};
use crate::record::{Edition, Outcome, columns};
use crate::space::{Pattern, Plan};
use crate::store::{BestOutcomes, Error, NamespaceStore};
use crate::text::counted;
use crate::wire::layout::Artifact;
use crate::wire::{line, log};

/// The rest of a longer line is not searched.
const LONGEST_LINE: usize = 1 << 20;

/// Finds the last match of each pattern in a stream that comes in pieces.
struct Search<'a> {
    patterns: &'a [Pattern],
    found: Vec<Option<String>>,
    line: Vec<u8>,
}

impl<'a> Search<'a> {
    fn new(patterns: &'a [Pattern]) -> Self {
        Self { patterns, found: vec![None; patterns.len()], line: Vec::new() }
    }

    fn feed(&mut self, bytes: &[u8]) {
        // A progress bar ends its lines with a carriage return alone.
        for (number, part) in bytes.split(|byte| matches!(byte, b'\n' | b'\r')).enumerate() {
            if number > 0 {
                self.end_line();
            }
            self.line.extend(&part[..part.len().min(LONGEST_LINE - self.line.len())]);
        }
    }

    fn end_line(&mut self) {
        if log::gap_size(&self.line).is_some() {
            // The last match may be in the part that was not kept, so an earlier one must not stand in for it.
            self.found.fill(None);
        } else if !self.line.is_empty() {
            for (pattern, found) in self.patterns.iter().zip(&mut self.found) {
                *found = pattern.last_in(&self.line).or(found.take());
            }
        }
        self.line.clear();
    }

    fn finish(mut self) -> Vec<Option<String>> {
        self.end_line();
        self.found
    }

    fn whole(patterns: &'a [Pattern], bytes: &[u8]) -> Vec<Option<String>> {
        let mut search = Self::new(patterns);
        search.feed(bytes);
        search.finish()
    }
}

struct Reader<'a> {
    store: &'a NamespaceStore,
    step: &'a StepId,
    patterns: &'a [Pattern],
    edition: Edition,
    best_outcomes: &'a mut BestOutcomes,
    /// For each pattern, how many successes it has matched.
    matched: Vec<u64>,
}

impl Reader<'_> {
    fn record(&mut self, index: u32, mut success: Outcome, found: Vec<Option<String>>) -> Result<(), Error> {
        for ((pattern, found), matched) in self.patterns.iter().zip(found).zip(&mut self.matched) {
            if let Some(text) = found {
                success.result.insert(pattern.name.clone(), columns::cell(&text));
                *matched += 1;
            }
        }
        self.best_outcomes.put(index, &success, self.edition)
    }

    /// Searches a stdout that is too long for its job's log. `None` if the store does not have it whole.
    async fn search_archive(&self, success: &Outcome) -> Result<Option<Vec<Option<String>>>, Error> {
        let Some((archive, size)) = success.artifact(Artifact::Stdout) else { return Ok(None) };
        let (mut search, mut offset) = (Search::new(self.patterns), 0);
        while offset < size {
            let bytes = match self.store.outputs(self.step, &archive, offset).await {
                Err(Error::Missing(_) | Error::Damaged { .. }) => return Ok(None),
                read => read?,
            };
            search.feed(&bytes);
            offset += bytes.len() as u64;
        }
        Ok(Some(search.finish()))
    }

    /// Searches one job's log for the `wanted` attempts, each with its task's index. Those that it lacks are left there.
    async fn search_log(
        &mut self,
        shard: &ShardName,
        job: u32,
        wanted: &mut HashMap<(String, u32), u32>,
    ) -> Result<(), Error> {
        let (mut unread, mut offset) = (Vec::new(), 0);
        while !wanted.is_empty() {
            let piece = match self.store.log(self.step, shard, job, offset).await {
                Err(Error::Damaged { .. }) => break,
                read => read?.unwrap_or_default(),
            };
            if piece.is_empty() {
                break;
            }
            offset += piece.len() as u64;
            unread.extend(piece);
            let whole = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
            for output in line::lines(unread.drain(..whole).as_slice()).flat_map(log::decode) {
                if let Some(index) = wanted.remove(&(output.task, output.attempt))
                    && let Some(success) = self.best_outcomes.get(index)?
                {
                    self.record(index, success, Search::whole(self.patterns, &output.streams[0]))?;
                }
            }
        }
        Ok(())
    }
}

/// Adds the columns of a step's patterns to its successes `among` these tasks. Returns a sentence for each pattern that some lack.
pub async fn apply(
    store: &NamespaceStore,
    step: &StepId,
    plan: &Plan,
    edition: Edition,
    best_outcomes: &mut BestOutcomes,
    among: &RoaringBitmap,
) -> Result<Vec<String>, Error> {
    let patterns = &plan.patterns[..];
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let successes = (among & &best_outcomes.succeeded) - &best_outcomes.pruned;
    let mut reader = Reader { store, step, patterns, edition, best_outcomes, matched: vec![0; patterns.len()] };
    let mut by_job = BTreeMap::<_, HashMap<_, _>>::new();
    for index in &successes {
        let Some(success) = reader.best_outcomes.get(index)? else { continue };
        let found = Search::whole(patterns, success.stdout.as_bytes());
        if found.iter().all(Option::is_some) {
            reader.record(index, success, found)?;
        } else if let Some(found) = reader.search_archive(&success).await? {
            reader.record(index, success, found)?;
        } else {
            by_job
                .entry((success.shard, success.job))
                .or_default()
                .insert((success.task.to_string(), success.attempt), index);
        }
    }
    for ((shard, job), mut wanted) in by_job {
        reader.search_log(&shard, job, &mut wanted).await?;
        for index in wanted.into_values() {
            let Some(success) = reader.best_outcomes.get(index)? else { continue };
            let found = Search::whole(patterns, success.stdout.as_bytes());
            reader.record(index, success, found)?;
        }
    }
    let unmatched = patterns.iter().zip(reader.matched).filter(|(_, matched)| *matched < successes.len());
    let sentence = |(pattern, matched): (&Pattern, u64)| {
        let tasks = counted(successes.len() - matched, "successful task");
        format!("the pattern of {} matches no line in the stdout of {tasks}, and their cells are empty", pattern.name)
    };
    Ok(unmatched.map(sentence).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::space::{Inputs, StepGraph};

    #[test]
    fn the_last_match_counts_however_the_stream_is_cut_but_none_before_a_gap() {
        let results = json!([{"name": "a", "pattern": r"loss (\S+)"}, {"name": "b", "pattern": r"^seed=(\d+)$"}]);
        let spec = serde_json::from_value(json!({"parameters": [], "task": {"script": "x", "results": results}}));
        let plan = StepGraph::new(&spec.unwrap(), &Inputs::default()).unwrap().plans().next().unwrap().clone();
        let printed = b"seed=7\r\nloss 3\rloss 2 loss 1.5\nbye";
        for cut in 0..printed.len() {
            let mut search = Search::new(&plan.patterns);
            search.feed(&printed[..cut]);
            search.feed(&printed[cut..]);
            assert_eq!(search.finish(), [Some("1.5".into()), Some("7".into())]);
        }
        let with_gap = format!("seed=7\nloss 3{}seed=8", log::gap(99));
        assert_eq!(Search::whole(&plan.patterns, with_gap.as_bytes()), [None, Some("8".into())]);
    }
}
