//! Gathers all that a job manager needs to submit a shard: the job spec, the packs and the input items.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::settings;
use crate::api::BackendPoolSpec;
use crate::names::StepId;
use crate::record::{Attempt, Intent, KeptBytes};
use crate::space::{Item, Plan};
use crate::store::Handed;
use crate::time::Span;
use crate::wire::job_spec::{Container, JobSpec, Keeping, NodeAccess, RanksSpec, Scoring, Share};
use crate::wire::layout::{JOB_SPEC, JobFile, image_item};
use crate::wire::pack;

/// The prefixes of image addresses that Apptainer takes as they are, beside the addresses with `://`.
const TRANSPORTS: [&str; 4] = ["docker-archive:", "docker-daemon:", "oci-archive:", "oci:"];

/// A shard that is ready to be sent to its site.
pub struct Bundle<'a> {
    pub intent: &'a Intent,
    pub pool: &'a BackendPoolSpec,
    pub plan: &'a Arc<Plan>,
    /// What the shard's tasks take from earlier steps and earlier attempts.
    pub handed: &'a Handed,
    /// The variables that come from Secrets.
    pub secrets: &'a [(String, Vec<u8>)],
    /// How many more bytes of extras the shard's Sweep may keep.
    pub room: KeptBytes,
    /// How many bytes of padding to stage with the shard, only so that their transfer can be timed.
    pub padding_bytes: u64,
}

fn container(image: &str, revision: &str, binds: Vec<String>) -> Container {
    // The revision is part of the name, so that a new revision fetches a tag again, which may have moved.
    let name = format!("image-{:.32}", blake3::hash(format!("{image}\0{revision}").as_bytes()).to_hex().as_str());
    let is_path = image.starts_with('/');
    let has_transport = image.contains("://") || TRANSPORTS.iter().any(|prefix| image.starts_with(prefix));
    let image = if is_path || has_transport { image.into() } else { format!("docker://{image}") };
    Container { image, built_as: (!is_path).then_some(name), binds }
}

/// The address of one version of an image in a registry.
pub(super) fn at_digest(image: &str, digest: &str) -> String {
    let name = image.split('@').next().unwrap_or_default();
    // A colon before the last slash is that of a scheme or a port.
    let untagged = match name.rsplit_once(':') {
        Some((untagged, tag)) if !tag.contains('/') => untagged,
        _ => name,
    };
    format!("{untagged}@{digest}")
}

impl Bundle<'_> {
    fn container(&self) -> Option<Container> {
        let image = self.plan.policy.image.as_ref()?;
        let apptainer = self.pool.apptainer.clone()?;
        let mut container = container(image, &self.plan.revision, apptainer.binds.unwrap_or_default());
        if let Some(digest) = self.intent.pinned()
            && container.image.starts_with("docker://")
        {
            container.image = at_digest(&container.image, digest);
            container.built_as = Some(image_item(digest));
        }
        Some(container)
    }

    /// The spec of a job that runs under a scheduler and shares no files with us. Other callers override what differs.
    pub fn job_spec(&self) -> JobSpec {
        let Self { intent, plan, secrets, room, .. } = *self;
        let given = plan.secrets.iter().filter(|used| secrets.iter().any(|(variable, _)| *variable == used.variable));
        let asked = plan.class(intent.class).map_or(&plan.policy, |class| &class.policy).resources;
        let (node, nodes) = (intent.per_slot.per_node(), intent.per_slot.nodes());
        JobSpec {
            pool: intent.pool.to_string(),
            sweep: intent.step.to_string(),
            slots: intent.slots,
            linger_ms: intent.linger.as_millis(),
            shared: false,
            gpus: node.gpu,
            tasks_per_gpu: intent.per_slot.tasks_per_gpu,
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
            setup: intent.setup.unwrap_or_default().to_string()
                + &intent.scripts.map(|it| format!("-{it:x}")).unwrap_or_default(),
            share: Share {
                task_cpus: asked.ranks.map_or(asked.cpu, |ranks| ranks.cpu),
                slot_cpus: node.cpu,
                may_widen: intent.may_widen,
                pool_variables: self.pool.env.iter().flatten().map(|variable| variable.name.clone()).collect(),
            },
            // Every node must see the task's directory.
            scratch: settings::scratch(self.pool).ok().flatten().filter(|_| nodes == 1),
            preparation: plan.preparation(),
            reports_stdout: !plan.patterns.is_empty(),
            has_own_site_data: self.pool.hosts.is_some(),
            scoring: plan.search().map(|search| Scoring { column: search.column.clone(), rungs: search.rungs.clone() }),
            ranks: asked.ranks.map(|ranks| RanksSpec {
                count: ranks.count,
                nodes,
                launcher: self.pool.launcher.clone(),
                access: NodeAccess::default(),
            }),
        }
    }

    /// The items that an attempt is handed: those of earlier steps in the order of the recipe's paths, and then its
    /// checkpoint.
    fn inputs(&self, attempt: &Attempt) -> impl Iterator<Item = &Arc<Item>> + use<'_> {
        let index = if self.plan.needs.is_empty() { None } else { self.plan.tasks.index(attempt.task) };
        let needs = self.plan.needs.iter().zip(&self.handed.inputs);
        let from_earlier_steps = needs.filter_map(move |(need, groups)| groups.get(&need.group(index?))).flatten();
        from_earlier_steps.chain(self.handed.checkpoints.get(&attempt.task))
    }

    /// The encoded pack of each job, in order.
    pub fn packs(&self) -> impl Iterator<Item = Vec<u8>> {
        let packed = |attempt: &Attempt| {
            let mut task = attempt.packed(self.plan);
            task.items.extend(self.inputs(attempt).map(|item| item.name.clone()));
            task
        };
        self.intent.packs.iter().map(move |attempts| pack::encode(attempts.iter().map(packed)))
    }

    /// The items that these attempts need, and those that all tasks of the step have in common, sorted by name.
    pub fn items<'b>(&self, attempts: impl IntoIterator<Item = &'b Attempt>) -> Vec<Arc<Item>> {
        let mut by_name: BTreeMap<_, _> = self.plan.common_items().map(|item| (&item.name, item)).collect();
        if self.plan.has_own_items() || !self.handed.checkpoints.is_empty() {
            for attempt in attempts {
                if let Some(index) = self.plan.tasks.index(attempt.task) {
                    by_name.extend(self.plan.items(index).map(|item| (&item.name, item)));
                }
                by_name.extend(self.inputs(attempt).map(|item| (&item.name, item)));
            }
        }
        by_name.into_values().cloned().collect()
    }
}

/// The name and the content of a file in a shard's directory.
type ShardFile = (String, Vec<u8>);

/// The job spec and the pack of a job that has the one task `index` and belongs to no pool, and the items that it needs.
/// It has no GPUs, no container and no Secrets.
pub fn job_for_shell(step: &StepId, plan: &Arc<Plan>, index: u32, handed: &Handed) -> (Vec<ShardFile>, Vec<Arc<Item>>) {
    let attempt = Attempt { task: plan.tasks.key(index), number: 1, needs: Span::ZERO, inputs: None, site_data: None };
    let class = plan.class_of(index).map(|class| class.id);
    let packs = vec![vec![attempt]];
    let intent = Intent { step: step.clone(), pool: "shell".into(), slots: 1, class, packs, ..Intent::default() };
    let pool = &BackendPoolSpec::default();
    let bundle =
        Bundle { intent: &intent, pool, plan, handed, secrets: &[], room: KeptBytes::default(), padding_bytes: 0 };
    let job_spec = (JOB_SPEC.into(), bundle.job_spec().encode());
    let files = bundle.packs().map(|pack| (JobFile::Pack.of(0), pack)).chain([job_spec]).collect();
    (files, bundle.items([&attempt]))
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
