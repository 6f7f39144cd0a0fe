//! A shard, ready to be sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::BackendPoolSpec;
use crate::record::{Attempt, Intent, KeptBytes};
use crate::space::{Item, Plan};
use crate::store::Handed;
use crate::wire::job_spec::{Container, JobSpec, Keeping};
use crate::wire::layout::image_item;
use crate::wire::pack;

/// The starts of the addresses that Apptainer takes as they are, beside those with `://`.
const TRANSPORTS: [&str; 4] = ["docker-archive:", "docker-daemon:", "oci-archive:", "oci:"];

pub struct Bundle<'a> {
    pub intent: &'a Intent,
    pub pool: &'a BackendPoolSpec,
    pub plan: &'a Arc<Plan>,
    /// What its tasks take from earlier steps.
    pub handed: &'a Handed,
    /// The variables that come from Secrets.
    pub secrets: &'a [(String, Vec<u8>)],
    /// How many more bytes of extras its Sweep may keep.
    pub room: KeptBytes,
    /// So many more bytes are staged, only to be timed.
    pub padding_bytes: u64,
}

fn container(image: &str, revision: &str, binds: Vec<String>) -> Container {
    // A new revision fetches a tag again, which may have moved.
    let name = format!("image-{:.32}", blake3::hash(format!("{image}\0{revision}").as_bytes()).to_hex().as_str());
    let as_it_is =
        image.starts_with('/') || image.contains("://") || TRANSPORTS.iter().any(|start| image.starts_with(start));
    let built_as = (!image.starts_with('/')).then_some(name);
    Container { image: if as_it_is { image.into() } else { format!("docker://{image}") }, built_as, binds }
}

/// The address of one version of an image in a registry.
pub(super) fn at_digest(image: &str, digest: &str) -> String {
    let name = image.split('@').next().unwrap_or_default();
    // A colon before the last slash is that of a scheme or a port.
    let untagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name);
    format!("{untagged}@{digest}")
}

impl Bundle<'_> {
    fn container(&self) -> Option<Container> {
        let (image, how) = self.plan.policy.image.as_ref().zip(self.pool.apptainer.clone())?;
        let mut container = container(image, &self.plan.revision, how.binds.unwrap_or_default());
        if let Some(digest) = self.intent.pinned().filter(|_| container.image.starts_with("docker://")) {
            (container.image, container.built_as) = (at_digest(&container.image, digest), Some(image_item(digest)));
        }
        Some(container)
    }

    /// For a job that works in a copy of its files, under a scheduler.
    pub fn job_spec(&self) -> JobSpec {
        let Self { intent, plan, secrets, room, .. } = *self;
        let given = plan.secrets.iter().filter(|used| secrets.iter().any(|(variable, _)| *variable == used.variable));
        JobSpec {
            pool: intent.pool.to_string(),
            sweep: intent.step.to_string(),
            slots: intent.slots,
            linger_ms: intent.linger.as_millis(),
            shared: false,
            gpus: intent.per_slot.gpu,
            machine_gpus: None,
            parameters: plan.packed_names(),
            recipe: plan.recipe.clone(),
            secrets: secrets.into(),
            secret_names: given.map(|used| (used.variable.clone(), used.from.name.clone())).collect(),
            container: self.container(),
            keeping: Keeping {
                files: plan.policy.keeps_files.then_some(room.files),
                logs: room.logs,
                checkpoints: true,
            },
            setup: intent.setup.unwrap_or_default().to_string(),
        }
    }

    /// In the order of the recipe's paths, and then its checkpoint.
    fn inputs(&self, attempt: &Attempt) -> impl Iterator<Item = &Arc<Item>> + use<'_> {
        let index = self.plan.needs.first().and_then(|_| self.plan.tasks.index(attempt.task));
        self.plan
            .needs
            .iter()
            .zip(&self.handed.inputs)
            .filter_map(move |(need, groups)| groups.get(&need.group(index?)))
            .flatten()
            .chain(self.handed.checkpoints.get(&attempt.task))
    }

    /// Encoded, one for each job.
    pub fn packs(&self) -> impl Iterator<Item = Vec<u8>> {
        let packed = |attempt: &Attempt| {
            let mut task = attempt.packed(self.plan);
            task.items.extend(self.inputs(attempt).map(|item| item.name.clone()));
            task
        };
        self.intent.packs.iter().map(move |attempts| pack::encode(attempts.iter().map(packed)))
    }

    /// What these attempts need, and what any that are sent after them will.
    pub fn items<'b>(&self, attempts: impl IntoIterator<Item = &'b Attempt>) -> Vec<Arc<Item>> {
        let any_own = self.plan.has_own_items() || !self.handed.checkpoints.is_empty();
        let own = attempts.into_iter().filter(|_| any_own).flat_map(|attempt| {
            self.plan
                .tasks
                .index(attempt.task)
                .into_iter()
                .flat_map(|index| self.plan.items(index))
                .chain(self.inputs(attempt))
        });
        let by_name: BTreeMap<_, _> = self.plan.common_items().chain(own).map(|item| (&item.name, item)).collect();
        by_name.into_values().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_takes_the_place_of_the_tag() {
        for (image, pinned) in [
            ("python:3.13", "python@sha256:0"),
            ("lab:5000/solver", "lab:5000/solver@sha256:0"),
            ("docker://lab:5000/solver:2@sha256:1", "docker://lab:5000/solver@sha256:0"),
            ("docker://alpine", "docker://alpine@sha256:0"),
        ] {
            assert_eq!(at_digest(image, "sha256:0"), pinned);
        }
    }
}
