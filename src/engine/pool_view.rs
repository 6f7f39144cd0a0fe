//! What the engine shows of a pool.

use super::view::{REASON_CHARS, job_counts};
use super::{Engine, Fault, FleetView, PoolName, SiteId, Time, clip};
use crate::api::{Duration, JobCounts, ModelStatus};

#[derive(Debug, Clone, PartialEq)]
pub struct PoolView {
    /// A site of it is open.
    pub connected: bool,
    /// A site of it is being reached, and has not failed yet.
    pub connecting: bool,
    pub fault: Option<Fault>,
    pub wait_reason: Option<String>,
    pub last_loss: Option<String>,
    pub jobs: JobCounts,
    pub model: ModelStatus,
    /// For as long as it has workers, or may have a VM.
    pub fleet: Option<FleetView>,
    /// Its sites that still hold something of ours, each with why it cannot be reached.
    pub sites: Vec<(SiteId, Option<Fault>)>,
}

impl Engine {
    pub fn pool_view(&self, name: &PoolName, now: Time) -> Option<PoolView> {
        let pool = self.pools.get(name)?;
        let brief = |words: &Option<String>| words.as_ref().map(|words| clip(words, REASON_CHARS));
        let shards =
            self.sweeps.values().flat_map(|sweep| sweep.shards.values()).filter(|shard| shard.intent.pool == *name);
        let (line, samples) = (pool.line(), &pool.learner.samples);
        let fleet = self.fleet_view(name, now);
        let cloud = fleet.as_ref().filter(|_| pool.scaling().is_some());
        let unmanned = self.fleets.get(name).filter(|_| cloud.is_some()).and_then(|fleet| fleet.hindrance());
        let reached = pool.is_its_workers() || pool.sites().iter().any(|site| self.is_open(site));
        Some(PoolView {
            connected: reached && cloud.is_none_or(|cloud| cloud.connected || cloud.counts.ready > 0),
            connecting: self.is_connecting(pool),
            fault: self.outage(pool).or(unmanned).or(pool.trouble.as_ref()).cloned(),
            wait_reason: brief(&pool.wait_reason),
            last_loss: brief(&pool.last_loss),
            jobs: job_counts(shards),
            model: ModelStatus {
                per_job: Duration::from_seconds(line.per_job),
                base: Duration::from_seconds(line.base),
                iqr: Duration::from_seconds(pool.learner.iqr),
                samples: samples.len() as i64,
                per_job_in_queue: pool.learner.per_job_in_queue.map(Duration::from_seconds),
                width: pool.learner.width.map(i64::from),
                staging_bytes_per_second: Some(1.0 / pool.learner.seconds_per_byte())
                    .filter(|rate| rate.is_finite())
                    .map(|rate| rate as i64),
            },
            sites: self.sites(|pool| pool == name),
            fleet,
        })
    }

    /// The sites of some pools, but for their workers, each with why it cannot be reached.
    pub fn sites(&self, of: impl Fn(&PoolName) -> bool) -> Vec<(SiteId, Option<Fault>)> {
        self.sites
            .iter()
            .filter(|(id, site)| of(&site.pool) && !self.is_worker(id))
            .map(|(id, site)| (id.clone(), site.fault.clone()))
            .collect()
    }
}
