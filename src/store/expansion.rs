//! Makes a Sweep's flow from its spec and from what its steps have done so far.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::outputs::read_member;
use super::{ArchiveRef, Definition, Ends, Error, NamespaceStore, block_in_place};
use crate::api::SweepSpec;
use crate::names::{StepId, SweepName};
use crate::record::{Outcome, PoolSetups, Setups};
use crate::reuse::{Basis, Reruns, ReuseRules};
use crate::space::{GraphBuilder, Inputs, Invalid, StepGraph, sheet, table_uploads};

/// A file's name has at most 255 bytes, and a step's is added to its Sweep's.
const LONGEST_WORKFLOW_NAME: usize = 200;

/// An error ends the reading.
pub type EachOutcome<'a> = dyn FnMut(Outcome) -> Result<(), Error> + Send + 'a;

/// Where a Sweep's past is read from: the store, or the operator that has it.
#[async_trait]
pub trait Records: Sync {
    /// Adds the stored tables of a spec, and these uploads, as far as they exist.
    async fn complete(&self, spec: &SweepSpec, uploads: BTreeSet<String>, inputs: &mut Inputs) -> Result<(), Error>;
    /// The setups that a Sweep has taken from its pools.
    async fn setups(&self, sweep: &SweepName) -> Result<Setups, Error>;
    /// The artifacts of a step that are known to be missing or damaged.
    async fn damaged(&self, step: &StepId) -> Result<BTreeSet<ArchiveRef>, Error>;
    /// An outcome may come twice.
    async fn each_outcome(&self, step: &StepId, each: &mut EachOutcome<'_>) -> Result<(), Error>;
    /// Some bytes from `offset` on.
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

    async fn damaged(&self, step: &StepId) -> Result<BTreeSet<ArchiveRef>, Error> {
        Ok(self.damage(step).await?.artifacts)
    }

    async fn each_outcome(&self, step: &StepId, each: &mut EachOutcome<'_>) -> Result<(), Error> {
        let mut reader = self.outcomes(step);
        while let Some(segment) = reader.next().await {
            segment?.into_iter().try_for_each(&mut *each)?;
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
    /// One for each step.
    pub bases: Vec<Basis>,
    /// The same. They are empty unless all were asked for.
    pub ends: Vec<Ends>,
}

impl Expanded {
    /// As far as the outcomes were read.
    pub fn reruns(&self) -> Reruns {
        self.ends.iter().map(Ends::reruns).sum()
    }
}

pub struct Expansion<'a> {
    pub records: &'a dyn Records,
    pub sweep: &'a SweepName,
    pub earlier: Option<&'a Definition>,
    /// Read the outcomes of every step, and not only of those that later ones depend on.
    pub read_all: bool,
    /// Gets the uploads that the spec names, even if it has no flow: a new one may mend it.
    pub uploads: &'a mut BTreeSet<String>,
}

/// The file at a path from each success, in the order of the points.
async fn read_tables(
    records: &dyn Records,
    step: &StepId,
    ends: &Ends,
    (path, spent): (&str, &mut u64),
) -> Result<Vec<(u32, Result<Vec<u8>, String>)>, Error> {
    let mut files = Vec::new();
    for success in ends.of(&ends.succeeded) {
        let (index, outcome) = success?;
        let file = read_member(records, step, &outcome, path, |size| sheet::check_size(*spent + size)).await?;
        *spent += file.as_ref().map_or(0, |bytes| bytes.len() as u64);
        files.push((index, file));
    }
    Ok(files)
}

impl Expansion<'_> {
    /// The definition needs only its ConfigMaps among its inputs. The inner error is the spec's own.
    pub async fn run(self, definition: Definition) -> Result<Result<Expanded, Invalid>, Error> {
        self.run_on(definition, &PoolSetups::new()).await
    }

    /// As it would be if the Sweep took the setups of these pools.
    pub async fn run_on(self, definition: Definition, pools: &PoolSetups) -> Result<Result<Expanded, Invalid>, Error> {
        let mut setups = self.records.setups(self.sweep).await?;
        if !definition.spec.reuses_any_setup() {
            setups.follow(pools);
        }
        self.run_with(definition, &setups).await
    }

    /// With these setups in the place of the stored ones.
    pub async fn run_with(
        mut self,
        mut definition: Definition,
        setups: &Setups,
    ) -> Result<Result<Expanded, Invalid>, Error> {
        let mut reported = BTreeSet::new();
        loop {
            match self.steps(&mut definition, setups).await {
                Ok((graph, bases, ends)) => return Ok(Ok(Expanded { graph, definition, bases, ends })),
                Err(Error::Given(invalid)) => return Ok(Err(invalid)),
                // A table that a step wrote is damaged. Now that it is reported, its task counts as not done.
                Err(Error::Artifact(path)) if reported.insert(path.clone()) => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn steps(
        &mut self,
        definition: &mut Definition,
        setups: &Setups,
    ) -> Result<(StepGraph, Vec<Basis>, Vec<Ends>), Error> {
        let Self { records, sweep, earlier, read_all, .. } = *self;
        let (uploads, spec) = (&mut *self.uploads, definition.spec.clone());
        let any_setup = spec.reuses_any_setup();
        if spec.steps.is_some() && sweep.len() > LONGEST_WORKFLOW_NAME {
            let problem = format!("a Sweep with steps may have {LONGEST_WORKFLOW_NAME} characters; shorten it");
            return Err(Error::Given(Invalid::new("metadata.name", problem)));
        }
        *uploads = table_uploads(&spec);
        records.complete(&spec, BTreeSet::new(), &mut definition.inputs).await?;
        let mut builder = block_in_place(|| GraphBuilder::new(&spec, &definition.inputs)).map_err(Error::Given)?;
        let (mut bases, mut all_ends, mut spent) = (Vec::new(), Vec::<Ends>::new(), 0);
        while let Some(named) = block_in_place(|| builder.next_points()).map_err(Error::Given)? {
            uploads.extend(named.iter().cloned());
            records.complete(&spec, named, &mut definition.inputs).await?;
            let (name, plan, task) = block_in_place(|| {
                let (step, given) = builder.plan(&definition.inputs).map_err(Error::Given)?;
                Ok::<_, Error>((sweep.step(&step.name), step.plan.clone().ok(), given.task.clone()))
            })?;
            let digest = block_in_place(|| plan.as_ref().map(|plan| plan.tasks.digest()));
            let (edition, mut ends) = (definition.mark(earlier, name.name(), &task, digest), Ends::default());
            let rules = ReuseRules { setups: setups.clone(), any_setup, damaged: records.damaged(&name).await? };
            let basis = Basis { edition, rules: Arc::new(rules) };
            // A step that is watched comes only after others that are.
            if let Some(plan) = plan.filter(|_| read_all || builder.is_watched()) {
                let place = |step: &str| builder.graph.steps.iter().position(|known| known.name == step);
                let needed: Vec<_> =
                    plan.needs.iter().filter_map(|need| all_ends.get(place(&need.earlier.step)?)).collect();
                ends = Ends::read(records, &name, &plan, &basis, &needed).await?;
                for (table, path) in builder.settle(&ends.succeeded, ends.failed.clone()) {
                    let files = read_tables(records, &name, &ends, (&path, &mut spent)).await?;
                    block_in_place(|| builder.read(table, files));
                }
            }
            bases.push(basis);
            all_ends.push(ends);
        }
        if !read_all {
            all_ends.fill_with(Ends::default);
        }
        earlier.into_iter().for_each(|earlier| definition.inherit(earlier));
        Ok((builder.graph, bases, all_ends))
    }
}
