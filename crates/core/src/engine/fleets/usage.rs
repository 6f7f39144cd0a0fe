//! What our jobs take of each of a pool's workers.

use std::collections::BTreeMap;

use crate::engine::shards::{JobInShard, Shard};
use crate::names::{SiteId, WorkerName};
use crate::space::Resources;

#[derive(Debug, Clone, Copy, Default)]
pub struct WorkerUsage {
    pub jobs: u32,
    /// How many of those jobs are of Sweeps that mind prices, and so keep no shared worker alive.
    pub guests: u32,
    /// What those jobs take. `None` if there is no job.
    pub resources: Option<Resources>,
    pub has_begun_job: bool,
    /// Whether a job is on the worker, may yet start there, or has left files there that we want.
    pub is_held: bool,
}

#[derive(Debug, Default)]
pub struct FleetUsage {
    workers: BTreeMap<WorkerName, WorkerUsage>,
    /// The requests of the queued jobs that may start on any of several workers.
    unbound: Vec<Resources>,
}

/// The worker that a job is on, or the only one that it may start on.
pub(super) fn worker_of(it: JobInShard<'_>) -> Option<&WorkerName> {
    let workers = &it.intent().workers;
    workers.iter().find(|name| workers.len() == 1 || ***name == *WorkerName::of_node(it.job.node()))
}

impl FleetUsage {
    /// `shards` are all those of one pool. `is_worker` says whether a site is itself a worker.
    pub fn measure<'a>(shards: impl Iterator<Item = &'a Shard>, is_worker: impl Fn(&SiteId) -> bool) -> Self {
        let mut usage = Self::default();
        for shard in shards.filter(|shard| !shard.intent().workers.is_empty()) {
            let intent = shard.intent();
            let site_is_worker = is_worker(&intent.site);
            if site_is_worker || shard.live_jobs().any(|job| worker_of(job).is_none()) {
                for name in &intent.workers {
                    usage.workers.entry(name.clone()).or_default().is_held = true;
                }
            }
            for it in shard.live_jobs() {
                let request = intent.per_slot.times(if site_is_worker { it.parallel() } else { intent.slots });
                let Some(name) = worker_of(it) else {
                    usage.unbound.push(request);
                    continue;
                };
                let worker = usage.workers.entry(name.clone()).or_default();
                worker.jobs += 1;
                worker.guests += u32::from(intent.minds_prices);
                worker.resources = Some(worker.resources.map_or(request, |used| used + request));
                worker.has_begun_job |= it.job.has_begun();
                worker.is_held = true;
            }
        }
        usage
    }

    pub fn of(&self, worker: &WorkerName) -> WorkerUsage {
        self.workers.get(worker).copied().unwrap_or_default()
    }

    /// The requests of the queued jobs that may start on any of several workers.
    pub fn unbound(&self) -> &[Resources] {
        &self.unbound
    }
}
