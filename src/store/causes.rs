//! What decides, beside the outcomes themselves, whether a success still counts: the setups that a Sweep has taken from
//! its pools, and the artifacts that have been found damaged.

use std::collections::BTreeSet;

use object_store::path::Path;

use super::objects::encode;
use super::{Error, NamespaceStore};
use crate::names::{StepId, SweepName};
use crate::record::{ArchiveRef, Setups};

/// The lists of damaged artifacts that a step has. Anyone who reads the store may add one.
#[derive(Default)]
pub struct Damage {
    pub artifacts: BTreeSet<ArchiveRef>,
    lists: Vec<Path>,
}

impl NamespaceStore {
    pub async fn setups(&self, sweep: &SweepName) -> Result<Setups, Error> {
        Ok(self.objects.get(&self.path(&["sweeps", sweep, "setups"])).await?.unwrap_or_default())
    }

    pub async fn put_setups(&self, sweep: &SweepName, setups: &Setups) -> Result<(), Error> {
        self.objects.replace(&self.path(&["sweeps", sweep, "setups"]), setups).await
    }

    pub(super) async fn damage(&self, step: &StepId) -> Result<Damage, Error> {
        let mut damage = Damage::default();
        for list in self.objects.list(&self.path(&["sweeps", &step.to_string(), "damaged"])).await? {
            match self.objects.get::<Vec<ArchiveRef>>(&list.location).await {
                Ok(artifacts) => damage.artifacts.extend(artifacts.into_iter().flatten()),
                // What it listed is found again by whoever next needs it.
                Err(Error::Damaged { .. }) => {}
                Err(error) => return Err(error),
            }
            damage.lists.push(list.location);
        }
        Ok(damage)
    }

    pub(super) async fn report_damage(&self, step: &StepId, artifacts: &BTreeSet<ArchiveRef>) -> Result<Path, Error> {
        let folder = self.path(&["sweeps", &step.to_string(), "damaged"]);
        let body = encode(&folder, artifacts)?;
        let path = folder.join(&blake3::hash(&body).to_hex()[..32]);
        self.objects.settle(&path, &body).await.map(|()| path)
    }

    /// Puts one list in the place of those that were read.
    pub(super) async fn restate_damage(
        &self,
        step: &StepId,
        old: &Damage,
        artifacts: &BTreeSet<ArchiveRef>,
    ) -> Result<(), Error> {
        let new = if artifacts.is_empty() { None } else { Some(self.report_damage(step, artifacts).await?) };
        for list in old.lists.iter().filter(|list| Some(*list) != new.as_ref()) {
            self.objects.delete(list).await?;
        }
        Ok(())
    }
}
