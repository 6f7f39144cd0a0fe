//! A Sweep's last valid spec, which says what its outcomes mean.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Error, NamespaceStore};
use crate::api::{Duration, Resources, SweepSpec, Task};
use crate::names::SweepName;
use crate::record::Edition;
use crate::space::Inputs;

/// What decides whether a step's next edit is a new edition.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Mark {
    /// Of the set of its tasks, if it has any.
    digest: Option<String>,
    /// Its retries, timeout and resources.
    chances: (i32, Option<Duration>, Option<Resources>),
    /// As much a part of its chances.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    max_resumes: Option<i32>,
    edition: Edition,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// Of the object, or of one `run`.
    pub uid: String,
    pub spec: SweepSpec,
    pub inputs: Inputs,
    /// The last wish to reopen its failures.
    pub retry: Option<String>,
    /// Also those that it once had, so that their editions never go back.
    steps: BTreeMap<String, Mark>,
    /// The spec as its author wrote it, if a migration has changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) migrated_from: Option<SweepSpec>,
}

impl Definition {
    /// With no steps yet.
    pub fn new(uid: String, spec: SweepSpec, inputs: Inputs, retry: Option<String>) -> Self {
        Self { uid, spec, inputs, retry, steps: BTreeMap::new(), migrated_from: None }
    }

    /// Whether this is the spec that was stored, before any migration or after it.
    pub fn was_written_as(&self, spec: &SweepSpec) -> bool {
        self.spec == *spec || self.migrated_from.as_ref() == Some(spec)
    }

    /// How many steps have tasks, and the same tasks in both.
    pub(super) fn steps_alike(&self, other: &Self) -> usize {
        let is_alike = |(step, mark): &(&String, &Mark)| {
            mark.digest.is_some() && other.steps.get(*step).is_some_and(|theirs| theirs.digest == mark.digest)
        };
        self.steps.iter().filter(is_alike).count()
    }

    /// A flow that has only unfolded further has other tasks and more inputs, and has not been edited.
    fn is_edit_of(&self, earlier: &Self) -> bool {
        let (new, old) = (&self.inputs, &earlier.inputs);
        let replaced = new.uploads.iter().any(|(name, upload)| old.uploads.get(name).is_some_and(|old| old != upload));
        replaced || self.spec != earlier.spec || new.config_maps != old.config_maps
    }

    /// Adds a step, and returns the edition that follows from an earlier definition.
    pub(super) fn mark(&mut self, earlier: Option<&Self>, step: &str, task: &Task, digest: Option<String>) -> Edition {
        let chances = (task.retries.unwrap_or(1), task.run_timeout.clone(), task.resources.clone());
        let old = earlier.and_then(|earlier| earlier.steps.get(step));
        let same = earlier.filter(|earlier| earlier.uid == self.uid).zip(old);
        let same_tasks =
            same.is_some_and(|(earlier, old)| (digest.is_some() && old.digest == digest) || !self.is_edit_of(earlier));
        let retried = |earlier: &Self| self.retry.is_some() && self.retry != earlier.retry;
        let same_chances = same.is_some_and(|(earlier, old)| {
            old.chances == chances && old.max_resumes == task.max_resumes && !retried(earlier)
        });
        let before = old.map(|old| old.edition).unwrap_or_default();
        let number = before.number + u32::from(!same_tasks || !same_chances);
        let edition = Edition {
            number,
            tasks_since: if same_tasks { before.tasks_since } else { number },
            failures_since: if same_chances { before.failures_since } else { number },
        };
        self.steps.insert(step.into(), Mark { digest, chances, max_resumes: task.max_resumes, edition });
        edition
    }

    /// After the last step, keeps what must outlast an edit.
    pub(super) fn inherit(&mut self, earlier: &Self) {
        for (step, mark) in &earlier.steps {
            self.steps.entry(step.clone()).or_insert_with(|| Mark { digest: None, ..mark.clone() });
        }
        self.retry = self.retry.take().or_else(|| earlier.retry.clone());
        if self.spec == earlier.spec {
            self.migrated_from.clone_from(&earlier.migrated_from);
        }
    }
}

impl NamespaceStore {
    pub async fn definition(&self, sweep: &SweepName) -> Result<Option<Definition>, Error> {
        match self.objects.get_with_version(&self.path(&["sweeps", sweep, "definition"])).await? {
            Some((1, definition)) => self.migrate(sweep, definition).await.map(Some),
            found => Ok(found.map(|(_, definition)| definition)),
        }
    }

    pub async fn define(&self, sweep: &SweepName, definition: &Definition) -> Result<(), Error> {
        self.objects.replace(&self.path(&["sweeps", sweep, "definition"]), definition).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_edit_moves_its_own_mark() {
        let mut last = None::<Definition>;
        let mut apply = |uid: &str, digest: &str, retries: u32, suspend: bool, retry: Option<&str>| {
            let spec =
                json!({"parameters": [], "task": {"script": &digest[..1], "retries": retries}, "suspend": suspend});
            let spec: SweepSpec = serde_json::from_value(spec).unwrap();
            let mut next = Definition::new(uid.into(), spec.clone(), Inputs::default(), retry.map(String::from));
            let edition = next.mark(last.as_ref(), "main", &spec.task.unwrap(), Some(digest.into()));
            last.iter().for_each(|last| next.inherit(last));
            last = Some(next);
            [edition.number, edition.tasks_since, edition.failures_since]
        };
        assert_eq!(apply("a", "x", 1, false, None), [1, 1, 1]);
        assert_eq!(apply("a", "x", 1, true, None), [1, 1, 1]);
        assert_eq!(apply("a", "y", 1, true, None), [2, 2, 1]);
        assert_eq!(apply("a", "y unfolded", 1, true, None), [2, 2, 1]);
        assert_eq!(apply("a", "y unfolded", 2, true, None), [3, 2, 3]);
        assert_eq!(apply("a", "y unfolded", 2, true, Some("now")), [4, 2, 4]);
        assert_eq!(apply("a", "y unfolded", 2, true, None), [4, 2, 4]);
        assert_eq!(apply("a", "y unfolded", 2, true, Some("now")), [4, 2, 4]);
        assert_eq!(apply("b", "y unfolded", 2, true, None), [5, 5, 5]);
    }
}
