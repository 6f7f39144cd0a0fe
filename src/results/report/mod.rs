//! All that the report's page shows, as one JSON document. Its times are seconds since the Unix epoch.

mod causes;
mod history;
mod rows;

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use causes::{Cause, Causes};
use history::{History, Job, Pool};
use roaring::RoaringBitmap;
use rows::Rows;
use serde::Serialize;

use crate::names::SweepName;
use crate::record::{FleetRecord, Outcome};
use crate::results::Table;
use crate::store::{Account, Error, NamespaceStore, Records, Spool, block_in_place};
use crate::time::Time;

/// A browser stays quick with so many rows, and so many cells.
const MOST_ROWS: usize = 200_000;
const MOST_CELLS: usize = 4_000_000;

/// What follows the member `rows`, which is never whole in memory.
#[derive(Serialize)]
struct Rest {
    name: SweepName,
    namespace: String,
    made: Time,
    columns: Vec<String>,
    /// How many of the first columns are parameters.
    parameters: usize,
    /// How many of the next ones are results.
    results: usize,
    /// Each step's tasks in each state, whether or not they are among the rows.
    steps: Vec<(String, BTreeMap<String, u64>)>,
    pools: Vec<Pool>,
    jobs: Vec<Job>,
    causes: Vec<Cause>,
}

impl NamespaceStore {
    /// Of the tasks in a table of all steps. What an edit has dropped is left out.
    pub async fn report(&self, sweep: &SweepName, table: Table) -> Result<Spool, Error> {
        let (columns, parameters) = (table.columns(), table.parameters().len());
        let (most, tasks) = (MOST_ROWS.min(MOST_CELLS / columns.len()), table.steps());
        let (count, mut page) = (tasks.iter().map(|(_, tasks)| tasks.count() as usize).sum(), Spool::default());
        page.append(br#"{"rows":["#)?;
        let Rows { ours, steps, numbers, failed_at } =
            block_in_place(|| Rows::write(&mut page, &columns, table.into_rows(), count, most))?;
        let (mut history, mut causes, mut before) = (History::default(), Causes::default(), 0);
        for (step, (name, tasks)) in tasks.iter().filter(|(_, tasks)| tasks.count() > 0).enumerate() {
            let mut seen = HashMap::<_, RoaringBitmap>::new();
            let mut note = |outcome: Outcome| {
                let Some(index) = tasks.index(outcome.task) else { return Ok(()) };
                if seen.entry((outcome.attempt, outcome.shard.clone(), outcome.job)).or_default().insert(index) {
                    let number = before + index as usize;
                    let cause = causes.note(step, &outcome, failed_at.get(&number) == Some(&outcome.attempt));
                    history.note(step, &outcome, numbers.binary_search(&number).ok(), cause);
                }
                Ok(())
            };
            self.each_outcome(&sweep.step(name), &mut note).await?;
            before += tasks.count() as usize;
        }
        let (mut pools, jobs) = history.finish();
        for pool in &mut pools {
            // The store may be an operator's, or that of `run`.
            for name in [None, Some(sweep)].map(|owner| Account::roster(&pool.name, owner)) {
                let fleet = self.fleet_record(&name).await?;
                pool.add_workers(fleet.iter().flat_map(FleetRecord::lives));
            }
        }
        let rest = Rest {
            name: sweep.clone(),
            namespace: self.namespace.to_string(),
            made: Time::of(SystemTime::now()),
            columns,
            parameters,
            results: ours - parameters,
            steps: steps.into_iter().collect(),
            pools,
            jobs,
            causes: causes.finish(),
        };
        let rest = block_in_place(|| serde_json::to_vec(&rest)).map_err(Error::temporary)?;
        page.append(b"],")?;
        // Its opening brace has been written.
        page.append(&rest[1..])?;
        Ok(page)
    }
}
