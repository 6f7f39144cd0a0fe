//! What the engine shows of a pool, its sites and its workers.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time as ApiTime;
use k8s_openapi::jiff::Timestamp;

use super::job_counts;
use crate::api::{Duration, JobCounts, ModelStatus, WorkerCounts, WorkerPhase, WorkerStatus};
use crate::engine::fleets::{Fleet, FleetUsage, Worker};
use crate::engine::pools::Pool;
use crate::engine::shards::Shard;
use crate::engine::state::State;
use crate::fault::Fault;
use crate::names::{PoolName, SiteId, WorkerName};
use crate::text::clip;
use crate::time::{Span, Time};

const MESSAGE_CHARS: usize = 300;
/// The hours of the VMs that exist grow in steps of this much, so that time alone seldom changes a status.
const HOURS_STEP: Span = Span::from_secs(360.0);

#[derive(Debug, Clone, PartialEq)]
pub struct PoolView {
    /// Whether a site of the pool is open.
    pub connected: bool,
    /// Whether a site of the pool is being reached, and has not failed yet.
    pub connecting: bool,
    pub fault: Option<Fault>,
    /// Why no more jobs are submitted, or else what the scheduler has last said of why a job waits.
    pub wait_reason: Option<String>,
    /// Whether the site takes no more jobs from us for now.
    pub is_at_job_limit: bool,
    /// The last job or worker that ended although we had not asked for that.
    pub last_loss: Option<String>,
    pub jobs: JobCounts,
    pub model: ModelStatus,
    /// Set for as long as the pool has workers, or may have a VM.
    pub fleet: Option<FleetView>,
    /// The pool's sites that may still hold something of ours, each with why it cannot be reached.
    pub sites: Vec<(SiteId, Option<Fault>)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct FleetView {
    pub counts: WorkerCounts,
    pub workers: Vec<(WorkerName, WorkerStatus)>,
    /// Whether a cloud has answered.
    pub connected: bool,
    /// Why a cloud cannot be asked.
    pub outage: Option<Fault>,
    /// Why workers do not start.
    pub start_fault: Option<Fault>,
}

pub fn pool(state: &State, name: &PoolName, now: Time) -> Option<PoolView> {
    let pool = state.pools.get(name)?;
    let fleet = state.fleets.get(name).filter(|fleet| fleet.has_clouds());
    let wanted_fleet = fleet.filter(|_| pool.scaling().is_some());
    let fleet_serves =
        |fleet: &Fleet| fleet.is_connected() || fleet.workers().any(|(_, it)| it.phase() == WorkerPhase::Ready);
    let is_reached = pool.sites_are_workers() || pool.sites().iter().any(|site| state.sites.is_open(site));
    let outage = state.outage(pool).or(state.scheduler_fault(pool));
    let has_use_for_more = || state.steps().any(|step| step.wants_work() && pool.is_selected_by(step.policy()));
    let job_limit = pool.rules().most_jobs().and_then(|_| pool.rules().limit_reached(state.submitted_jobs(name)));
    let job_limit = job_limit.filter(|_| has_use_for_more()).map(|limit| limit.to_string());
    let cut_off = state.shards.on_pool(name).flat_map(Shard::live_jobs).find_map(|it| it.job.why_unreachable());
    Some(PoolView {
        connected: is_reached && wanted_fleet.is_none_or(fleet_serves),
        connecting: state.is_connecting(pool),
        fault: outage.or(wanted_fleet.and_then(Fleet::blocking_fault)).or(pool.health().fault()).cloned(),
        wait_reason: cut_off
            .or(job_limit.as_deref())
            .or(pool.queue().wait_reason())
            .map(|words| clip(words, MESSAGE_CHARS)),
        is_at_job_limit: job_limit.is_some(),
        last_loss: pool.health().last_loss().map(|loss| clip(&loss.to_string(), MESSAGE_CHARS)),
        jobs: job_counts(state.shards.on_pool(name)),
        model: model_status(pool, now),
        fleet: fleet.map(|fleet| fleet_view(fleet, &state.fleet_usage(name), now)),
        sites: sites(state, Some(name)),
    })
}

/// The sites of one pool, or of all, each with why it cannot be reached. Workers are left out.
pub fn sites(state: &State, pool: Option<&PoolName>) -> Vec<(SiteId, Option<Fault>)> {
    let sites =
        state.sites.iter().filter(|(id, site)| pool.is_none_or(|pool| site.pool() == pool) && !state.is_worker(id));
    sites.map(|(id, site)| (id.clone(), site.any_fault().cloned())).collect()
}

fn model_status(pool: &Pool, now: Time) -> ModelStatus {
    let (line, learner) = (pool.delay_model(), pool.queue().learner());
    let staging_speed = 1.0 / learner.seconds_per_byte();
    ModelStatus {
        per_job: Duration::from_seconds(line.per_job),
        base: Duration::from_seconds(line.base),
        iqr: Duration::from_seconds(learner.iqr),
        samples: learner.samples.len() as i64,
        per_job_in_queue: learner.per_job_in_queue.map(Duration::from_seconds),
        width: learner.width.map(i64::from),
        speed: learner.speed.and_then(|speed| speed.at(now)).map(|speed| (speed * 100.0).round() / 100.0),
        staging_bytes_per_second: staging_speed.is_finite().then_some(staging_speed as i64),
    }
}

fn fleet_view(fleet: &Fleet, usage: &FleetUsage, now: Time) -> FleetView {
    let count = |phase| fleet.workers().filter(|(_, worker)| worker.phase() == phase).count() as i64;
    let total = i64::from(fleet.vms());
    let booting = count(WorkerPhase::Launching) + count(WorkerPhase::Booting);
    let ready = count(WorkerPhase::Ready);
    let living: Span = fleet.workers().map(|(_, worker)| worker.record().lifetime(now)).sum();
    let lifetime = fleet.past_lifetime() + (living / HOURS_STEP).floor() * HOURS_STEP;
    let thousandths_of_hours = (lifetime.as_secs() / 3.6).round();
    FleetView {
        counts: WorkerCounts {
            total,
            booting,
            ready,
            stopping: total - booting - ready,
            hours: thousandths_of_hours / 1000.0,
            boot_time: fleet.measured_boot_time().map(|boot| Duration::from_seconds(boot.as_secs())),
        },
        workers: fleet.workers().map(|(name, it)| (name.clone(), worker_status(it, usage.of(name).jobs))).collect(),
        connected: fleet.is_connected(),
        outage: fleet.outage().cloned(),
        start_fault: fleet.start_fault().cloned(),
    }
}

fn worker_status(worker: &Worker, jobs: u32) -> WorkerStatus {
    let record = worker.record();
    let why_silent = worker.problem().filter(|_| worker.info().is_none());
    let message = record.leaving.as_ref().map(|leaving| &*leaving.why).or(why_silent);
    WorkerStatus {
        phase: Some(worker.phase()),
        instance: record.instance.as_ref().map(ToString::to_string),
        address: record.address.clone(),
        jobs: Some(jobs.into()),
        join_time: record.joined.and_then(|at| Timestamp::from_second(at.as_secs() as i64).ok()).map(ApiTime),
        message: message.map(|words| clip(words, MESSAGE_CHARS)),
    }
}
