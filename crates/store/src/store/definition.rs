//! Stores a Sweep's last valid spec and the setups of its pools, which together say what its outcomes mean.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Error, NamespaceStore};
use crate::api::{Duration, RETRY_CHOSEN, Resources, SweepSpec, Task};
use crate::names::SweepName;
use crate::record::{Edition, Setups};
use crate::space::Inputs;

/// What is remembered of a step, in order to decide whether an edit starts a new edition of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct StepRecord {
    /// A digest of the set of the step's tasks, if it has any.
    digest: Option<String>,
    /// The tasks' retries, timeout and resources. When these change, failed tasks get another chance.
    chances: (i32, Option<Duration>, Option<Resources>),
    /// A change of this also gives failed tasks another chance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    max_resumes: Option<i32>,
    edition: Edition,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The uid of the Sweep's Kubernetes object, or of one `run`.
    pub uid: String,
    pub spec: SweepSpec,
    pub inputs: Inputs,
    /// The token of the last request to retry the Sweep's failed tasks.
    pub retry: Option<String>,
    /// Each step by name. Steps that an edit has removed are kept, so that their editions never go back.
    steps: BTreeMap<String, StepRecord>,
    /// The spec as its author wrote it, if a migration has changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) migrated_from: Option<SweepSpec>,
}

impl Definition {
    /// Makes a definition that has no steps yet.
    pub fn new(uid: String, spec: SweepSpec, inputs: Inputs, retry: Option<String>) -> Self {
        Self { uid, spec, inputs, retry, steps: BTreeMap::new(), migrated_from: None }
    }

    /// Whether this is the spec that was stored, before any migration or after it.
    pub fn was_written_as(&self, spec: &SweepSpec) -> bool {
        self.spec == *spec || self.migrated_from.as_ref() == Some(spec)
    }

    /// How many steps have tasks, and have the same tasks in both definitions.
    pub(super) fn steps_alike(&self, other: &Self) -> usize {
        let is_alike = |(step, record): &(&String, &StepRecord)| {
            record.digest.is_some() && other.steps.get(*step).is_some_and(|theirs| theirs.digest == record.digest)
        };
        self.steps.iter().filter(is_alike).count()
    }

    /// Whether the user has changed anything. A workflow that has only expanded further has other tasks and more
    /// inputs, but has not been edited.
    fn is_edit_of(&self, earlier: &Self) -> bool {
        let new = &self.inputs;
        let old = &earlier.inputs;
        let has_replaced_upload =
            new.uploads.iter().any(|(name, upload)| old.uploads.get(name).is_some_and(|old| old != upload));
        has_replaced_upload || self.spec != earlier.spec || new.config_maps != old.config_maps
    }

    /// Adds a step, and returns its edition. The edition advances if the step's tasks or their chances differ from
    /// those in the `earlier` definition, or if that was of another Sweep with the same name.
    pub(super) fn add_step(
        &mut self,
        earlier: Option<&Self>,
        step: &str,
        task: &Task,
        digest: Option<String>,
    ) -> Edition {
        let chances = (task.retries.unwrap_or(1), task.run_timeout.clone(), task.resources.clone());
        let old = earlier.and_then(|earlier| earlier.steps.get(step));
        let mut same_tasks = false;
        let mut same_chances = false;
        if let (Some(earlier), Some(old)) = (earlier, old)
            && earlier.uid == self.uid
        {
            let retries_all = self.retry.as_ref().is_some_and(|token| !token.starts_with(RETRY_CHOSEN));
            let is_retried = retries_all && self.retry != earlier.retry;
            same_tasks = (digest.is_some() && old.digest == digest) || !self.is_edit_of(earlier);
            same_chances = old.chances == chances && old.max_resumes == task.max_resumes && !is_retried;
        }
        let before = old.map(|old| old.edition).unwrap_or_default();
        let number = before.number + u32::from(!same_tasks || !same_chances);
        let edition = Edition {
            number,
            tasks_since: if same_tasks { before.tasks_since } else { number },
            failures_since: if same_chances { before.failures_since } else { number },
        };
        self.steps.insert(step.into(), StepRecord { digest, chances, max_resumes: task.max_resumes, edition });
        edition
    }

    /// Takes over what must outlast an edit. Call this after the last step has been added.
    pub(super) fn inherit(&mut self, earlier: &Self) {
        for (step, record) in &earlier.steps {
            self.steps.entry(step.clone()).or_insert_with(|| StepRecord { digest: None, ..record.clone() });
        }
        self.retry = self.retry.take().or_else(|| earlier.retry.clone());
        if self.spec == earlier.spec {
            self.migrated_from.clone_from(&earlier.migrated_from);
        }
    }
}

impl NamespaceStore {
    /// Reads a Sweep's definition. One of format 1 is migrated in memory.
    pub async fn definition(&self, sweep: &SweepName) -> Result<Option<Definition>, Error> {
        match self.objects.get_with_version(&self.path(&["sweeps", sweep, "definition"])).await? {
            Some((1, definition)) => self.migrate(sweep, definition).await.map(Some),
            found => Ok(found.map(|(_, definition)| definition)),
        }
    }

    /// A text that changes whenever the Sweep's definition or its setups are written.
    pub async fn definition_stamp(&self, sweep: &SweepName) -> Result<String, Error> {
        let definition = self.objects.stamp(&self.path(&["sweeps", sweep, "definition"])).await?;
        Ok(definition + &self.objects.stamp(&self.path(&["sweeps", sweep, "setups"])).await?)
    }

    pub async fn define(&self, sweep: &SweepName, definition: &Definition) -> Result<(), Error> {
        self.objects.replace(&self.path(&["sweeps", sweep, "definition"]), definition).await
    }

    /// The setups that a Sweep has taken from its pools.
    pub async fn setups(&self, sweep: &SweepName) -> Result<Setups, Error> {
        Ok(self.objects.get(&self.path(&["sweeps", sweep, "setups"])).await?.unwrap_or_default())
    }

    pub async fn put_setups(&self, sweep: &SweepName, setups: &Setups) -> Result<(), Error> {
        self.objects.replace(&self.path(&["sweeps", sweep, "setups"]), setups).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_edit_moves_its_own_part_of_the_edition() {
        let mut last = None::<Definition>;
        let mut apply = |uid: &str, digest: &str, retries: u32, suspend: bool, retry: Option<&str>| {
            let spec =
                json!({"parameters": [], "task": {"script": &digest[..1], "retries": retries}, "suspend": suspend});
            let spec: SweepSpec = serde_json::from_value(spec).unwrap();
            let mut next = Definition::new(uid.into(), spec.clone(), Inputs::default(), retry.map(String::from));
            let edition = next.add_step(last.as_ref(), "main", &spec.task.unwrap(), Some(digest.into()));
            if let Some(last) = &last {
                next.inherit(last);
            }
            last = Some(next);
            [edition.number, edition.tasks_since, edition.failures_since]
        };
        assert_eq!(apply("a", "x", 1, false, None), [1, 1, 1]);
        assert_eq!(apply("a", "x", 1, true, None), [1, 1, 1]);
        assert_eq!(apply("a", "y", 1, true, None), [2, 2, 1]);
        assert_eq!(apply("a", "y expanded", 1, true, None), [2, 2, 1]);
        assert_eq!(apply("a", "y expanded", 2, true, None), [3, 2, 3]);
        assert_eq!(apply("a", "y expanded", 2, true, Some("now")), [4, 2, 4]);
        assert_eq!(apply("a", "y expanded", 2, true, None), [4, 2, 4]);
        assert_eq!(apply("a", "y expanded", 2, true, Some("now")), [4, 2, 4]);
        assert_eq!(apply("b", "y expanded", 2, true, None), [5, 5, 5]);
    }
}
