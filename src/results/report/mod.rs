//! Writes all that the report's page shows, as one JSON document. Its times are seconds since the Unix epoch.

mod causes;
mod history;
mod rows;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use causes::{Cause, Causes};
use history::{History, Job, Pool};
use roaring::RoaringBitmap;
use rows::Rows;
use serde::Serialize;
use usage::Usage;

use crate::api::SpendingStatus;
use crate::names::SweepName;
use crate::record::Outcome;
use crate::results::Table;
use crate::store::{Account, Error, NamespaceStore, Records, Spool, block_in_place};
use crate::time::Time;

/// The most rows, and the most cells, with which a browser stays quick.
const MOST_ROWS: usize = 200_000;
const MOST_CELLS: usize = 4_000_000;

/// The members of the document that follow `rows`. The rows are written apart, since they are never whole in memory.
#[derive(Serialize)]
struct Rest {
    name: SweepName,
    namespace: String,
    /// When the report was made.
    made: Time,
    columns: Vec<String>,
    /// How many of the first columns are parameters.
    parameters: usize,
    /// How many of the columns after the parameters are results.
    results: usize,
    /// How many tasks each step has in each state, whether or not they are among the rows.
    steps: Vec<(String, BTreeMap<String, u64>)>,
    pools: Vec<Pool>,
    jobs: Vec<Job>,
    causes: Vec<Cause>,
    usage: Vec<Usage>,
    spending: Option<SpendingStatus>,
}

/// Writes the report on the tasks of `table`, which must have all steps. Tasks that an edit has dropped are left out.
pub async fn write(store: &NamespaceStore, sweep: &SweepName, table: Table) -> Result<Spool, Error> {
    let columns = table.columns();
    let parameters = table.parameters().len();
    let steps = table.steps();
    let task_count = steps.iter().map(|(_, tasks)| tasks.count() as usize).sum();
    let most_rows = MOST_ROWS.min(MOST_CELLS / columns.len());
    let usage = block_in_place(|| usage::of(&table))?;
    let mut page = Spool::default();
    page.append(br#"{"rows":["#)?;
    let rows = block_in_place(|| Rows::write(&mut page, &columns, table.into_rows(), task_count, most_rows))?;

    let mut history = History::default();
    let mut causes = Causes::default();
    let mut rows_before_step = 0;
    for (step, (name, tasks)) in steps.iter().filter(|(_, tasks)| tasks.count() > 0).enumerate() {
        // The store may give an outcome twice.
        let mut seen = HashMap::<_, RoaringBitmap>::new();
        let mut note = |outcome: Outcome| {
            let Some(index) = tasks.index(outcome.task) else { return Ok(()) };
            let is_new = seen.entry((outcome.attempt, outcome.shard.clone(), outcome.job)).or_default().insert(index);
            if is_new {
                let number = rows_before_step + index as usize;
                let is_final = rows.failed_at.get(&number) == Some(&outcome.attempt);
                let cause = causes.note(step, &outcome, is_final);
                history.note(step, &outcome, rows.numbers.binary_search(&number).ok(), cause);
            }
            Ok(())
        };
        store.each_outcome(&sweep.step(name), &mut note).await?;
        rows_before_step += tasks.count() as usize;
    }

    let (mut pools, jobs) = history.finish();
    for pool in &mut pools {
        // The pool's workers may have been an operator's, or those of this Sweep's `run`.
        for owner in [None, Some(sweep)] {
            if let Some(fleet) = store.fleet_record(&Account::fleet_name(&pool.name, owner)).await? {
                pool.add_workers(fleet.lives());
            }
        }
    }
    let spending = store.spending(sweep).await?.filter(|it| it.spent() > 0.0 || it.budget.is_some());
    let rest = Rest {
        spending: spending.map(|it| SpendingStatus { spent: it.spent(), forecast: it.forecast, budget: it.budget }),
        name: sweep.clone(),
        namespace: store.namespace.to_string(),
        made: Time::of(SystemTime::now()),
        columns,
        parameters,
        results: rows.first_sweep_column - parameters,
        steps: rows.steps.into_iter().collect(),
        pools,
        jobs,
        causes: causes.finish(),
        usage,
    };
    let rest = block_in_place(|| serde_json::to_vec(&rest)).map_err(Error::temporary)?;
    page.append(b"],")?;
    // The document's opening brace was written before the rows.
    page.append(&rest[1..])?;
    Ok(page)
}
