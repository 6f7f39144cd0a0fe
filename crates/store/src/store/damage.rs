//! Stores the lists of artifacts that have been found missing or damaged. A success that has lost its files no longer
//! counts.

use std::collections::BTreeSet;

use object_store::path::Path;

use super::objects::encode;
use super::{Error, NamespaceStore};
use crate::names::StepId;
use crate::record::ArchiveRef;

/// A step's damaged artifacts, merged from all its lists. Anyone who reads the store may add a list.
#[derive(Default)]
pub struct Damage {
    pub artifacts: BTreeSet<ArchiveRef>,
    lists: Vec<Path>,
}

impl NamespaceStore {
    pub(super) async fn damage(&self, step: &StepId) -> Result<Damage, Error> {
        let mut damage = Damage::default();
        for list in self.objects.list(&self.path(&["sweeps", &step.to_string(), "damaged"])).await? {
            match self.objects.get::<Vec<ArchiveRef>>(&list.location).await {
                Ok(artifacts) => damage.artifacts.extend(artifacts.into_iter().flatten()),
                // Whoever next needs an artifact from a damaged list will find the damage again.
                Err(Error::Damaged { .. }) => {}
                Err(error) => return Err(error),
            }
            damage.lists.push(list.location);
        }
        Ok(damage)
    }

    /// Adds a list of damaged artifacts, which is named by its content, and returns its path.
    pub(super) async fn report_damage(&self, step: &StepId, artifacts: &BTreeSet<ArchiveRef>) -> Result<Path, Error> {
        let folder = self.path(&["sweeps", &step.to_string(), "damaged"]);
        let body = encode(&folder, artifacts)?;
        let path = folder.join(&blake3::hash(&body).to_hex()[..32]);
        self.objects.create_or_repair(&path, &body).await?;
        Ok(path)
    }

    /// Replaces the lists that `old` was read from with a single list.
    pub(super) async fn replace_damage(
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
