//! Expands a Sweep's spec into its step graph, using what its steps have done so far.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::outputs::read_member;
use super::{ArchiveRef, BestOutcomes, Definition, Error, NamespaceStore, block_in_place};
use crate::api::SweepSpec;
use crate::names::{StepId, SweepName};
use crate::record::{Outcome, PoolSetups, Setups};
use crate::reuse::{Basis, Reruns, ReuseRules};
use crate::space::{GraphBuilder, Inputs, Invalid, StepGraph, Trial, sheet, table_uploads};

/// A file's name has at most 255 bytes, and a step's folder is named after both the Sweep and the step.
const LONGEST_WORKFLOW_NAME: usize = 200;

/// A callback for each outcome of a step. If it returns an error, no more outcomes are read.
pub type EachOutcome<'a> = dyn FnMut(Outcome) -> Result<(), Error> + Send + 'a;

/// Where a Sweep's records are read from: the store itself, or the operator that has the store.
#[async_trait]
pub trait Records: Sync {
    /// Adds the spec's stored tables, and these uploads, to `inputs`. Those that do not exist are left out.
    async fn complete(&self, spec: &SweepSpec, uploads: BTreeSet<String>, inputs: &mut Inputs) -> Result<(), Error>;
    /// The setups that a Sweep has taken from its pools.
    async fn setups(&self, sweep: &SweepName) -> Result<Setups, Error>;
    /// The trials of one series of a search.
    async fn trials(&self, sweep: &SweepName, series: &str) -> Result<Vec<Trial>, Error>;
    /// The artifacts of a step that are known to be missing or damaged.
    async fn damaged(&self, step: &StepId) -> Result<BTreeSet<ArchiveRef>, Error>;
    /// Calls `each` with every outcome of a step. An outcome may come twice.
    async fn each_outcome(&self, step: &StepId, each: &mut EachOutcome<'_>) -> Result<(), Error>;
    /// Reads some bytes of an artifact, from `offset` on.
    async fn archive(&self, step: &StepId, archive: &ArchiveRef, offset: u64) -> Result<Bytes, Error>;
}

#[async_trait]
impl Records for NamespaceStore {
    async fn complete(&self, spec: &SweepSpec, uploads: BTreeSet<String>, inputs: &mut Inputs) -> Result<(), Error> {
        self.add_tables(spec, inputs).await?;
        self.add_uploads(uploads, inputs).await
    }

    async fn setups(&self, sweep: &SweepName) -> Result<Setups, Error> {
        Self::setups(self, sweep).await
    }

    async fn trials(&self, sweep: &SweepName, series: &str) -> Result<Vec<Trial>, Error> {
        self.trials_from(sweep, series, 0).await
    }

    async fn damaged(&self, step: &StepId) -> Result<BTreeSet<ArchiveRef>, Error> {
        Ok(self.damage(step).await?.artifacts)
    }

    async fn each_outcome(&self, step: &StepId, each: &mut EachOutcome<'_>) -> Result<(), Error> {
        let mut reader = self.outcomes(step);
        while let Some(segment) = reader.next().await {
            for outcome in segment? {
                each(outcome)?;
            }
        }
        Ok(())
    }

    async fn archive(&self, step: &StepId, archive: &ArchiveRef, offset: u64) -> Result<Bytes, Error> {
        self.outputs(step, archive, offset).await
    }
}

pub struct Expanded {
    pub graph: StepGraph,
    pub definition: Definition,
    /// For each step, what decides whether its outcomes count.
    pub bases: Vec<Basis>,
    /// For each step, its tasks' best outcomes. These are empty unless [`Expansion::read_all`] was set.
    pub best_outcomes: Vec<BestOutcomes>,
}

impl Expanded {
    /// Counts the tasks that will run again, among the outcomes that were read.
    pub fn reruns(&self) -> Reruns {
        self.best_outcomes.iter().map(BestOutcomes::reruns).sum()
    }
}

pub struct Expansion<'a> {
    pub records: &'a dyn Records,
    pub sweep: &'a SweepName,
    /// The stored definition, from which the steps' editions follow.
    pub earlier: Option<&'a Definition>,
    /// Whether to read the outcomes of every step, and not only of those that later steps depend on.
    pub read_all: bool,
    /// Receives the names of the uploads that the spec refers to, even if it is invalid: a new upload may mend it.
    pub uploads: &'a mut BTreeSet<String>,
}

/// Reads the file at `path` from each success, in the order of the points. `bytes_read` adds up the sizes of all such
/// files, because the limit is on their sum.
async fn read_tables(
    records: &dyn Records,
    step: &StepId,
    best_outcomes: &BestOutcomes,
    path: &str,
    bytes_read: &mut u64,
) -> Result<Vec<(u32, Result<Vec<u8>, String>)>, Error> {
    let mut files = Vec::new();
    for success in best_outcomes.of(&best_outcomes.succeeded) {
        let (index, outcome) = success?;
        let file = read_member(records, step, &outcome, path, |size| sheet::check_size(*bytes_read + size)).await?;
        *bytes_read += file.as_ref().map_or(0, |bytes| bytes.len() as u64);
        files.push((index, file));
    }
    Ok(files)
}

impl Expansion<'_> {
    /// Expands a definition. Of its inputs, only the ConfigMaps need to be filled in. The outer error is the store's,
    /// and the inner error says what is wrong with the spec.
    pub async fn run(self, definition: Definition) -> Result<Result<Expanded, Invalid>, Error> {
        self.run_on(definition, &PoolSetups::new()).await
    }

    /// Expands a definition as if the Sweep had taken the current setups of these pools.
    pub async fn run_on(self, definition: Definition, pools: &PoolSetups) -> Result<Result<Expanded, Invalid>, Error> {
        let mut setups = self.records.setups(self.sweep).await?;
        if !definition.spec.reuses_any_setup() {
            setups.follow(pools);
        }
        self.run_with(definition, &setups).await
    }

    /// Expands a definition with these setups instead of the stored ones.
    pub async fn run_with(
        mut self,
        mut definition: Definition,
        setups: &Setups,
    ) -> Result<Result<Expanded, Invalid>, Error> {
        if let Some(earlier) = self.earlier {
            definition.inputs.inherit(&earlier.inputs);
        }
        let mut reported = BTreeSet::new();
        loop {
            match self.expand_steps(&mut definition, setups).await {
                Ok((graph, bases, best_outcomes)) => {
                    return Ok(Ok(Expanded { graph, definition, bases, best_outcomes }));
                }
                Err(Error::Given(invalid)) => return Ok(Err(invalid)),
                // A table that a step wrote is damaged. Reading it has reported that, so in the next round its task
                // counts as not done.
                Err(Error::Artifact(path)) if reported.insert(path.clone()) => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn expand_steps(
        &mut self,
        definition: &mut Definition,
        setups: &Setups,
    ) -> Result<(StepGraph, Vec<Basis>, Vec<BestOutcomes>), Error> {
        let Self { records, sweep, earlier, read_all, .. } = *self;
        let uploads = &mut *self.uploads;
        let spec = definition.spec.clone();
        let any_setup = spec.reuses_any_setup();
        // Inputs are lenient only for a command that reads results and runs nothing.
        let keeps_reopened = definition.inputs.lenient;
        if spec.steps.is_some() && sweep.len() > LONGEST_WORKFLOW_NAME {
            let problem = format!("a Sweep with steps may have {LONGEST_WORKFLOW_NAME} characters; shorten it");
            return Err(Error::Given(Invalid::new("metadata.name", problem)));
        }
        *uploads = table_uploads(&spec);
        records.complete(&spec, BTreeSet::new(), &mut definition.inputs).await?;
        let mut builder = block_in_place(|| GraphBuilder::new(&spec, &definition.inputs)).map_err(Error::Given)?;
        let mut bases = Vec::new();
        let mut by_step = Vec::<BestOutcomes>::new();
        let mut table_bytes = 0;
        while let Some(step_uploads) = block_in_place(|| builder.next_points()).map_err(Error::Given)? {
            uploads.extend(step_uploads.iter().cloned());
            records.complete(&spec, step_uploads, &mut definition.inputs).await?;
            let (name, mut plan, task) = block_in_place(|| {
                let (step, given) = builder.plan(&definition.inputs).map_err(Error::Given)?;
                Ok::<_, Error>((sweep.step(&step.name), step.plan.clone().ok(), given.task.clone()))
            })?;
            let digest = block_in_place(|| plan.as_ref().map(|plan| plan.tasks.digest()));
            let edition = definition.add_step(earlier, name.name(), &task, digest);
            // New trials are no edit, so they are added only after the edition is decided.
            if let Some(series) = plan.as_ref().and_then(|plan| plan.series()) {
                let trials = records.trials(sweep, &series).await?;
                plan = block_in_place(|| builder.add_trials(trials));
            }
            let damaged = records.damaged(&name).await?;
            let rules = ReuseRules { setups: setups.clone(), any_setup, damaged, keeps_reopened };
            let basis = Basis { edition, rules: Arc::new(rules) };
            let mut best_outcomes = BestOutcomes::default();
            // A watched step needs only steps that are watched too, so their outcomes have been read.
            if let Some(plan) = plan
                && (read_all || builder.is_watched())
            {
                let index_of = |step: &str| builder.graph.steps.iter().position(|known| known.name == step);
                let needed: Vec<_> =
                    plan.needs.iter().filter_map(|need| by_step.get(index_of(&need.earlier.step)?)).collect();
                best_outcomes = BestOutcomes::read(records, &name, &plan, &basis, &needed).await?;
                for (table, path) in builder.settle(&best_outcomes.succeeded, best_outcomes.failed.clone()) {
                    let files = read_tables(records, &name, &best_outcomes, &path, &mut table_bytes).await?;
                    block_in_place(|| builder.read(table, files));
                }
            }
            bases.push(basis);
            by_step.push(best_outcomes);
        }
        if !read_all {
            by_step.fill_with(BestOutcomes::default);
        }
        if let Some(earlier) = earlier {
            definition.inherit(earlier);
        }
        Ok((builder.graph, bases, by_step))
    }
}
