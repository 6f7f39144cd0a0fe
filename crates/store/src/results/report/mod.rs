//! All that the report's page shows, as JSON documents: the whole, or what has changed since an earlier document. Their
//! times are seconds since the Unix epoch.

mod causes;
mod history;
mod rows;
mod search;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use causes::{Cause, Causes};
use history::{History, Job, Pool};
use roaring::RoaringBitmap;
use rows::Rows;
use search::{Search, TrialEnds};
use serde::Serialize;
use usage::{Usage, Usages};

use crate::api::SpendingStatus;
use crate::names::{ShardName, SweepName};
use crate::record::{Outcome, Verdict};
use crate::results::{Live, Table};
use crate::space::Plan;
use crate::store::{Account, Error, NamespaceStore, Segments, Spool, block_in_place};
use crate::time::Time;

/// The most rows, and the most cells, with which a browser stays quick.
const MOST_ROWS: usize = 200_000;
const MOST_CELLS: usize = 4_000_000;

/// Counts the updates of a report. Each part that is large remembers the version in which it last changed.
type Version = u32;

/// The members of a document that follow `rows`. The rows are written apart, since they are never whole in memory.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rest<'a> {
    /// What to ask for the changes with.
    cursor: String,
    /// In a document of changes, the position of each of its rows. Its jobs then have only their new attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    changed_rows: Option<Vec<usize>>,
    name: &'a SweepName,
    namespace: &'a str,
    /// When the document was made.
    made: Time,
    columns: Vec<String>,
    /// How many of the first columns are parameters.
    parameters: usize,
    /// How many of the columns after the parameters are results.
    results: usize,
    /// Whether the rows are only a random sample of the tasks.
    is_sample: bool,
    /// How many tasks each step has in each state, whether or not they are among the rows.
    steps: Vec<(String, BTreeMap<&'static str, u64>)>,
    pools: Vec<Pool>,
    jobs: Vec<Job>,
    causes: &'a [Cause],
    usage: Vec<&'a Usage>,
    spending: Option<SpendingStatus>,
    search: Option<Search>,
}

/// How far a step's outcomes have been read.
#[derive(Default)]
struct Reading {
    segments: Segments,
    /// The tasks whose outcomes have been counted, by attempt and job. The store may give an outcome twice.
    counted: HashMap<(u32, ShardName, u32), RoaringBitmap>,
}

impl Reading {
    /// Drops the outcomes that are of no current task, or have been counted before.
    fn keep_new(&mut self, plan: &Plan, outcomes: &mut Vec<Outcome>) {
        outcomes.retain(|outcome| {
            let job = || (outcome.attempt, outcome.shard.clone(), outcome.job);
            plan.tasks.index(outcome.task).is_some_and(|index| self.counted.entry(job()).or_default().insert(index))
        });
    }
}

/// The report on a Sweep's current tasks. Those that an edit has dropped are left out.
pub struct Report {
    store: NamespaceStore,
    sweep: SweepName,
    /// Tells this report's cursors from those of any other.
    id: u64,
    version: Version,
    /// The state of the stored definition that `table` is of. `None` if the report can follow it no longer.
    stamp: Option<String>,
    table: Table,
    readings: Vec<Reading>,
    rows: Rows,
    history: History,
    causes: Causes,
    usages: Usages,
    trial_ends: TrialEnds,
}

impl Report {
    /// Makes the report on a table that has all steps. It cannot be updated.
    pub async fn of_table(store: &NamespaceStore, sweep: &SweepName, table: Table) -> Result<Self, Error> {
        Self::new(store, sweep, table, None).await
    }

    /// Reads the report on the stored Sweep. `None` if there is none.
    pub async fn read(store: &NamespaceStore, sweep: &SweepName, live: Live) -> Result<Option<Self>, Error> {
        let stamp = store.definition_stamp(sweep).await?;
        let mut in_table = HashMap::new();
        for step in store.stored_steps().await?.into_iter().filter(|step| step.sweep() == sweep) {
            in_table.insert(step.name().to_string(), store.segments(&step).await?);
        }
        let Some(table) = Table::read(store, sweep, None, None, live).await? else { return Ok(None) };
        Ok(Some(Self { stamp: Some(stamp), ..Self::new(store, sweep, table, Some(in_table)).await? }))
    }

    /// `in_table` has for each step the segments that the table is sure to have. Later ones are left for the first update.
    async fn new(
        store: &NamespaceStore,
        sweep: &SweepName,
        table: Table,
        in_table: Option<HashMap<String, Segments>>,
    ) -> Result<Self, Error> {
        let sizes: Vec<_> = table.outcomes().map(|(plan, _)| plan.tasks.count()).collect();
        let mut report = Self {
            store: store.clone(),
            sweep: sweep.clone(),
            id: fastrand::u64(..),
            version: 0,
            stamp: None,
            readings: Vec::new(),
            rows: Rows::new(&sizes, MOST_ROWS.min(MOST_CELLS / table.columns().len())),
            history: History::default(),
            causes: Causes::default(),
            usages: Usages::default(),
            trial_ends: TrialEnds::default(),
            table,
        };
        for (step, plan) in report.plans().into_iter().enumerate() {
            let (id, mut reading) = (sweep.step(&plan.step), Reading::default());
            let known = in_table.as_ref().map(|steps| steps.get(&plan.step).cloned().unwrap_or_default());
            let mut reader = store.outcomes(&id);
            while let Some(outcomes) = reader.next().await {
                if known.as_ref().is_none_or(|known| reader.has_just_read_one_of(known)) {
                    let mut outcomes = outcomes?;
                    reading.keep_new(&plan, &mut outcomes);
                    block_in_place(|| report.count(step, &outcomes))?;
                }
            }
            report.readings.push(Reading { segments: known.unwrap_or_default(), ..reading });
        }
        for (step, (plan, best_outcomes)) in report.table.outcomes().enumerate() {
            block_in_place(|| report.usages.add(step, plan, best_outcomes, &best_outcomes.succeeded))?;
        }
        Ok(report)
    }

    fn plans(&self) -> Vec<Arc<Plan>> {
        self.table.outcomes().map(|(plan, _)| Arc::clone(plan)).collect()
    }

    /// Counts new outcomes, which the table already has.
    fn count(&mut self, step: usize, outcomes: &[Outcome]) -> Result<(), Error> {
        let Some((plan, best_outcomes)) = self.table.outcomes().nth(step) else { return Ok(()) };
        for outcome in outcomes {
            let Some(index) = plan.tasks.index(outcome.task) else { continue };
            let is_final = outcome.gave_up
                && best_outcomes.failed.contains(index)
                && best_outcomes.get(index)?.is_some_and(|last| last.attempt == outcome.attempt);
            let cause = self.causes.note(step, outcome, is_final);
            let row = self.rows.touch((step, index), self.version);
            self.history.note(step, outcome, row, cause, self.version);
            if let Some(trials) = plan.trials().filter(|_| outcome.verdict == Verdict::Succeeded) {
                self.trial_ends.note(trials.of_task(index), outcome.at, self.version);
            }
        }
        Ok(())
    }

    /// Takes in what has been stored since the last update. Returns false if the report must be read anew, as after an edit.
    async fn update(&mut self, live: Live) -> Result<bool, Error> {
        let (store, sweep) = (self.store.clone(), self.sweep.clone());
        // An update that fails or is dropped half way leaves a report that cannot be trusted.
        let Some(stamp) = self.stamp.take() else { return Ok(false) };
        if stamp != store.definition_stamp(&sweep).await? {
            return Ok(false);
        }
        self.version += 1;
        // What a task needs is stored before its outcome, and so is read after it: its inputs, and its trial.
        let mut new = Vec::new();
        for (plan, reading) in self.plans().iter().zip(&mut self.readings).rev() {
            let mut reader = store.outcomes(&sweep.step(&plan.step)).after(std::mem::take(&mut reading.segments));
            let mut outcomes = Vec::new();
            while let Some(segment) = reader.next().await {
                outcomes.extend(segment?);
            }
            reading.segments = reader.finish();
            new.insert(0, outcomes);
        }
        for index in self.table.add_new_trials(&store, &sweep).await? {
            self.rows.touch((0, index), self.version);
        }
        for (step, (plan, mut outcomes)) in self.plans().iter().zip(new).enumerate() {
            self.readings[step].keep_new(plan, &mut outcomes);
            let Some(succeeded) = self.table.add_outcomes(&store, &sweep, step, &outcomes).await? else {
                return Ok(false);
            };
            self.count(step, &outcomes)?;
            if let Some((_, best_outcomes)) = self.table.outcomes().nth(step) {
                self.usages.add(step, plan, best_outcomes, &succeeded)?;
            }
        }
        let Some(moved) = self.table.set_live(live) else { return Ok(false) };
        for task in moved {
            self.rows.touch(task, self.version);
        }
        self.stamp = Some(stamp);
        Ok(true)
    }

    /// Brings a `kept` report up to date, and writes what has changed since the document that had this `cursor`. The document
    /// is whole if the cursor is of no use. An empty one has the Sweep read anew. `None` if the store has no such Sweep.
    pub async fn changes(
        kept: &mut Option<Self>,
        store: &NamespaceStore,
        sweep: &SweepName,
        live: Live,
        cursor: &str,
    ) -> Result<Option<Spool>, Error> {
        let is_current = match kept.as_mut().filter(|_| !cursor.is_empty()) {
            Some(report) => report.update(Live { held: live.held.clone(), graph: None, ..live }).await?,
            None => false,
        };
        if !is_current {
            *kept = None;
            *kept = Self::read(store, sweep, live).await?;
        }
        let Some(report) = kept else { return Ok(None) };
        let since = cursor.strip_prefix(&format!("{:x}-", report.id)).and_then(|version| version.parse().ok());
        report.write(since).await.map(Some)
    }

    /// Writes the whole report, or with `since`, what has changed after that version.
    pub async fn write(&self, since: Option<Version>) -> Result<Spool, Error> {
        let Self { store, sweep, table, .. } = self;
        let mut page = Spool::default();
        page.append(br#"{"rows":["#)?;
        let changed_rows = block_in_place(|| self.rows.write(&mut page, table, since))?;
        let mut pools = self.history.pools();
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
            cursor: format!("{:x}-{}", self.id, self.version),
            changed_rows: since.map(|_| changed_rows),
            name: sweep,
            namespace: &store.namespace,
            made: Time::of(SystemTime::now()),
            columns: table.columns(),
            parameters: table.parameters().len(),
            results: table.result_count(),
            is_sample: self.rows.is_sample(),
            steps: table.state_counts(),
            pools,
            jobs: self.history.jobs(since),
            causes: self.causes.all(),
            usage: self.usages.all(),
            spending: spending.map(|it| SpendingStatus { spent: it.spent(), forecast: it.forecast, budget: it.budget }),
            search: Search::of(table, &self.trial_ends, since),
        };
        let rest = block_in_place(|| serde_json::to_vec(&rest)).map_err(Error::temporary)?;
        page.append(b"],")?;
        // The document's opening brace was written before the rows.
        page.append(&rest[1..])?;
        Ok(page)
    }
}
