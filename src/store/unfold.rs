//! Makes a Sweep's flow from its spec and from what its steps have done so far.

use std::collections::BTreeSet;

use async_trait::async_trait;
use bytes::Bytes;

use super::outputs::read_member;
use super::{ArchiveRef, Definition, Ends, Error, Shelf, laborious};
use crate::api::SweepSpec;
use crate::engine::{Edition, Outcome, SweepName};
use crate::space::{Flow, Inputs, Invalid, Unfolding, sheet, table_uploads};

/// A file's name has at most 255 bytes, and a step's is added to its Sweep's.
const LONGEST_WORKFLOW_NAME: usize = 200;

/// An error ends the reading.
pub type EachOutcome<'a> = dyn FnMut(Outcome) -> Result<(), Error> + Send + 'a;

/// Where a Sweep's past is read from: the store, or the operator that has it.
#[async_trait]
pub trait Records: Sync {
    /// Adds the stored tables of a spec, and these uploads, as far as they exist.
    async fn complete(&self, spec: &SweepSpec, uploads: BTreeSet<String>, inputs: &mut Inputs) -> Result<(), Error>;
    /// An outcome may come twice.
    async fn each_outcome(&self, step: &SweepName, each: &mut EachOutcome<'_>) -> Result<(), Error>;
    /// Some bytes from `offset` on.
    async fn archive(&self, step: &SweepName, archive: &ArchiveRef, offset: u64) -> Result<Bytes, Error>;
}

#[async_trait]
impl Records for Shelf {
    async fn complete(&self, spec: &SweepSpec, uploads: BTreeSet<String>, inputs: &mut Inputs) -> Result<(), Error> {
        self.add_tables(spec, inputs).await?;
        self.add_uploads(uploads, inputs).await
    }

    async fn each_outcome(&self, step: &SweepName, each: &mut EachOutcome<'_>) -> Result<(), Error> {
        let mut reader = self.outcomes(step);
        while let Some(segment) = reader.next().await {
            segment?.into_iter().try_for_each(&mut *each)?;
        }
        Ok(())
    }

    async fn archive(&self, step: &SweepName, archive: &ArchiveRef, offset: u64) -> Result<Bytes, Error> {
        self.outputs(step, archive, offset).await
    }
}

pub struct Unfolded {
    pub flow: Flow,
    pub definition: Definition,
    /// One for each step.
    pub editions: Vec<Edition>,
    /// The same. They are empty unless all were asked for.
    pub ends: Vec<Ends>,
}

pub struct Unfold<'a> {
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
    step: &SweepName,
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

impl Unfold<'_> {
    /// The definition needs only its ConfigMaps among its inputs. The inner error is the spec's own.
    pub async fn run(self, mut definition: Definition) -> Result<Result<Unfolded, Invalid>, Error> {
        match self.steps(&mut definition).await {
            Ok((flow, editions, ends)) => Ok(Ok(Unfolded { flow, definition, editions, ends })),
            Err(Error::Given(invalid)) => Ok(Err(invalid)),
            Err(error) => Err(error),
        }
    }

    async fn steps(self, definition: &mut Definition) -> Result<(Flow, Vec<Edition>, Vec<Ends>), Error> {
        let (Self { records, sweep, earlier, read_all, uploads }, spec) = (self, definition.spec.clone());
        if spec.steps.is_some() && sweep.len() > LONGEST_WORKFLOW_NAME {
            let problem = format!("a Sweep with steps may have {LONGEST_WORKFLOW_NAME} characters; shorten it");
            return Err(Error::Given(Invalid::new("metadata.name", problem)));
        }
        *uploads = table_uploads(&spec);
        records.complete(&spec, BTreeSet::new(), &mut definition.inputs).await?;
        let mut unfolding = laborious(|| Unfolding::new(&spec, &definition.inputs)).map_err(Error::Given)?;
        let (mut editions, mut all_ends, mut spent) = (Vec::new(), Vec::new(), 0);
        while let Some(named) = laborious(|| unfolding.next_points()).map_err(Error::Given)? {
            uploads.extend(named.iter().cloned());
            records.complete(&spec, named, &mut definition.inputs).await?;
            let (name, plan, task) = laborious(|| {
                let (step, given) = unfolding.plan(&definition.inputs).map_err(Error::Given)?;
                Ok::<_, Error>((sweep.step(&step.name), step.plan.clone().ok(), given.task.clone()))
            })?;
            let digest = laborious(|| plan.as_ref().map(|plan| plan.tasks.digest()));
            let (edition, mut ends) = (definition.mark(earlier, name.step_name(), &task, digest), Ends::default());
            if let Some(plan) = plan.filter(|_| read_all || unfolding.is_watched()) {
                ends = Ends::read(records, &name, &plan.tasks, edition).await?;
                for (table, path) in unfolding.settle(&ends.succeeded, ends.failed.clone()) {
                    let files = read_tables(records, &name, &ends, (&path, &mut spent)).await?;
                    laborious(|| unfolding.read(table, files));
                }
            }
            editions.push(edition);
            all_ends.push(if read_all { ends } else { Ends::default() });
        }
        earlier.into_iter().for_each(|earlier| definition.inherit(earlier));
        Ok((unfolding.flow, editions, all_ends))
    }
}
