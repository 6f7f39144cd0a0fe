//! What the engine shows of a step, for statuses and progress bars.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::State;
use super::pool::Pool;
use super::shard::{Shard, Stage};
use super::sweep::{Sweep, SweepStance};
use super::{Engine, FaultKind, Forecast, Outcome, PoolName, Reruns, ShardName, SweepName, Time, forecast};
use crate::api::{Failure, JobCounts, PoolShare, ShardPhase, ShardSpec, ShardStatus, StepStatus, TaskCounts};
use crate::space::{Plan, TaskKey};

/// With these, ten failures and any number of parameters keep a status small.
const PARAMETER_CHARS: usize = 300;
const PARAMETERS_SHOWN: usize = 12;
pub(super) const FAILURES_SHOWN: usize = 10;
pub(super) const MOST_POOLS_SHOWN: usize = 32;
pub(super) const REASON_CHARS: usize = 300;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Progress {
    /// Its outcomes are being read, or its pools are being reached for the first time.
    #[default]
    Starting,
    /// No pool can take its work, for these reasons.
    Waiting(String),
    /// Of a step only: all of the tasks that it has left wait for their inputs.
    Blocked,
    Running,
    Suspended,
    /// Every task has succeeded or failed.
    Ended,
    /// Failures have stopped it, for this reason.
    Stopped(String),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SweepView {
    pub progress: Progress,
    pub tasks: TaskCounts,
    /// When the last task is expected to end.
    pub finish: Option<Time>,
    pub pools: Vec<PoolShare>,
    pub steps: Vec<StepStatus>,
    /// Why each of its pools that can take no work cannot.
    pub obstacles: Vec<String>,
    pub failures: Vec<Failure>,
    pub shards: Vec<(ShardName, ShardSpec, ShardStatus)>,
    /// What cannot be cleaned up now, and why.
    pub leftovers: Vec<String>,
    /// The tasks that had a success which no longer counts, when the Sweep was last read from the store.
    pub reruns: Reruns,
    /// What was not kept, and what was damaged.
    pub notes: Vec<String>,
}

/// At most so many characters of a text.
pub fn clip(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

pub(super) fn job_counts<'a>(shards: impl Iterator<Item = &'a Shard>) -> JobCounts {
    let (running, queued): (Vec<_>, Vec<_>) = shards.flat_map(Shard::live).partition(|(_, job)| job.began.is_some());
    JobCounts { queued: queued.len() as i64, running: running.len() as i64 }
}

fn shard_view(shard: &Shard) -> (ShardName, ShardSpec, ShardStatus) {
    let intent = &shard.intent;
    let spec = ShardSpec {
        sweep: intent.sweep.root().to_string(),
        pool: intent.pool.to_string(),
        jobs: intent.packs.len() as i64,
        cpu_per_job: intent.request().cpu.into(),
    };
    let phase = match shard.stage {
        Stage::Launching | Stage::InDoubt | Stage::LookingUp => ShardPhase::Submitting,
        Stage::Watched if shard.live().next().is_some() => ShardPhase::Submitted,
        Stage::Watched | Stage::Retiring => ShardPhase::Removing,
    };
    let tasks = Some(shard.jobs.iter().map(|job| job.tasks.len() as i64).sum());
    (intent.shard.clone(), spec, ShardStatus { phase: Some(phase), tasks, jobs: Some(job_counts([shard].into_iter())) })
}

fn failure(plan: &Plan, index: u32, outcome: &Outcome) -> Failure {
    let most = (PARAMETER_CHARS / plan.space.names.len().clamp(1, PARAMETERS_SHOWN)).min(200);
    Failure {
        task: outcome.task.to_string(),
        step: None,
        parameters: plan
            .space
            .names
            .iter()
            .cloned()
            .zip(plan.space.point(index).iter().map(|value| clip(value, most)))
            .take(PARAMETERS_SHOWN)
            .collect(),
        pool: outcome.pool.to_string(),
        attempts: outcome.attempt as i32,
        exit_code: outcome.exit_code,
        message: clip(&outcome.message, REASON_CHARS),
        stderr: outcome.stderr.replace(|c: char| c.is_control() && !c.is_whitespace(), "?"),
    }
}

fn notes(sweep: &Sweep) -> Vec<String> {
    let mut notes = Vec::new();
    if let (count, Some((_, first))) = &sweep.ledger.left_out {
        let first = clip(first, REASON_CHARS);
        notes.push(format!(
            "{count} task(s) had something left out, as the column sweep_left_out says; the first: {first}"
        ));
    }
    if let Some((first, count)) = &sweep.damaged_journals {
        notes.push(format!(
            "{count} journal(s) were damaged, first that of {first}; the tasks whose ends were lost run again"
        ));
    }
    notes
}

impl Engine {
    /// The tasks that are queued and that are running, of those that the ledger counts as either.
    ///
    /// A task is held until its outcome is in the store, by when its slot may run the next. Counting both as running
    /// would show more than the limits allow. A job whose journal cannot be seen is taken to use all of its slots.
    fn in_jobs(&self, sweep: &Sweep, pool: Option<&PoolName>, count: impl Fn(State) -> i64) -> (i64, i64) {
        let (mut seen, mut presumed) = (0, 0);
        for (shard, _, job) in sweep.jobs().filter(|(shard, ..)| pool.is_none_or(|pool| *pool == shard.intent.pool)) {
            let blind = self.pools.get(&shard.intent.pool).is_some_and(|pool| pool.params.traits.blind);
            seen += job.running.len() as i64;
            presumed += if blind && job.began.is_some() { i64::from(shard.parallel(job)) } else { 0 };
        }
        let running = count(State::Running).min(seen) + presumed.min(count(State::Queued));
        (count(State::Queued) + count(State::Running) - running, running)
    }

    /// Why a pool that has no fault does less for a Sweep than it might.
    fn caveat(&self, sweep: &Sweep, pool: &Pool) -> Option<String> {
        let own = sweep
            .shards
            .values()
            .filter(|shard| pool.sites().contains(&shard.intent.site) && !shard.uncollected.is_empty());
        if let Some((fault, _)) = own.filter_map(|shard| shard.stuck.as_ref()).next() {
            return Some(clip(&format!("outputs cannot be fetched: {fault}"), REASON_CHARS));
        }
        let avoided: Vec<_> = pool.sites().iter().flat_map(|site| sweep.nodes.avoided(site)).collect();
        if !avoided.is_empty() {
            return Some(clip(
                &format!("avoids {} for now, since work failed there at once", avoided.join(", ")),
                REASON_CHARS,
            ));
        }
        let unsupplied = !pool.sites().is_empty() && !pool.sites().iter().any(|site| sweep.is_supplied(site));
        let staging = sweep.active() && sweep.unstarted() > 0 && unsupplied;
        staging.then(|| "gets its first task when the stored files have reached it".into())
    }

    /// The pools that a Sweep names or selects, each with why it can take no work.
    fn hindrances(&self, name: &SweepName, sweep: &Sweep) -> BTreeMap<PoolName, Option<String>> {
        let hindrance = |pool: PoolName| {
            let why = self.pools.get(&pool).map_or(Some("there is no such BackendPool".into()), |known| {
                let unmanned =
                    self.fleets.get(&pool).filter(|_| known.scaling().is_some()).and_then(|fleet| fleet.hindrance());
                let fault = unmanned.or(known.backoffs.get(name).map(|backoff| &backoff.fault));
                self.obstacle(sweep, known).or_else(|| fault.map(|fault| fault.message.clone()))
            });
            (pool, why.map(|why| clip(&why, REASON_CHARS)))
        };
        let named = sweep.policy.pools.iter().flatten().map(PoolName::from);
        named.chain(self.selected(sweep).map(|(name, _)| name.clone())).map(hindrance).collect()
    }

    fn shares(&self, sweep: &Sweep, wanted: &BTreeMap<PoolName, Option<String>>) -> Vec<PoolShare> {
        let share = |pool: &PoolName| {
            let count = |state| sweep.ledger.pools.get(pool).map_or(0, |tally| tally.of(state) as i64);
            let (queued, running) = self.in_jobs(sweep, Some(pool), count);
            let placed = || {
                self.pools
                    .get(pool)
                    .map(|known| self.caveat(sweep, known).unwrap_or_else(|| forecast::reason(sweep, pool, known)))
            };
            let share = PoolShare {
                name: pool.to_string(),
                queued,
                running,
                succeeded: count(State::Succeeded) + count(State::Reused),
                failed: count(State::Failed),
                reason: wanted.get(pool).cloned().flatten().or_else(placed),
            };
            (wanted.contains_key(pool) || share.queued + share.running + share.succeeded + share.failed > 0)
                .then_some(share)
        };
        let all: BTreeSet<_> = wanted.keys().chain(sweep.ledger.pools.keys()).collect();
        all.into_iter().filter_map(share).take(MOST_POOLS_SHOWN).collect()
    }

    fn leftover(&self, shard: &Shard) -> Option<String> {
        let site = self.sites.get(&shard.intent.site)?;
        let fault = site.fault.as_ref().or(shard.stuck.as_ref().map(|(fault, _)| fault))?;
        Some(format!("shard {} on pool {} ({fault})", shard.intent.shard, shard.intent.pool))
    }

    /// Something has failed once that does not yet show a pool to be of no use: a job on one node, or the staging of files
    /// that may have been replaced just then.
    fn tries_again(&self, name: &SweepName, sweep: &Sweep) -> bool {
        let first_faults =
            self.selected(sweep).filter_map(|(_, pool)| pool.backoffs.get(name).filter(|it| it.count == 0));
        first_faults
            .map(|backoff| backoff.fault.kind)
            .any(|kind| sweep.nodes.shuns_any() || kind == FaultKind::FilesFailed)
    }

    /// Whether a Sweep with work to do is getting any done.
    fn activity(
        &self,
        name: &SweepName,
        sweep: &Sweep,
        wanted: &BTreeMap<PoolName, Option<String>>,
        obstacles: &[String],
    ) -> Progress {
        if sweep.jobs().any(|(.., job)| job.began.is_some())
            || self.open_pools(sweep).iter().any(|pool| wanted[pool].is_none())
        {
            Progress::Running
        } else if obstacles.len() < wanted.len() || self.tries_again(name, sweep) {
            Progress::Starting
        } else if wanted.is_empty() {
            Progress::Waiting(
                "there is no BackendPool that is not explicitOnly; create one, or name one in spec.pools".into(),
            )
        } else {
            Progress::Waiting(obstacles.join("; "))
        }
    }

    pub(super) fn step_view(&self, name: &SweepName) -> Option<SweepView> {
        let sweep = self.sweeps.get(name)?;
        let count = |state| sweep.ledger.count(state) as i64;
        let leftovers: Vec<_> = sweep.shards.values().filter_map(|shard| self.leftover(shard)).collect();
        let (pending, (queued, running)) =
            (count(State::Pending) + count(State::Blocked), self.in_jobs(sweep, None, count));
        // The end is announced after the clean-up, unless that has to wait for a site.
        let ended =
            leftovers.len() == sweep.shards.len() && (sweep.stopped.is_some() || pending + queued + running == 0);
        let wanted = if sweep.dropped || sweep.awaits_table { BTreeMap::new() } else { self.hindrances(name, sweep) };
        let obstacles: Vec<_> =
            wanted.iter().filter_map(|(pool, why)| Some(format!("pool {pool}: {}", why.as_ref()?))).collect();
        let progress = match &sweep.stopped {
            _ if !sweep.loaded => Progress::Starting,
            Some(why) if ended => Progress::Stopped(why.clone()),
            None if ended => Progress::Ended,
            _ if sweep.stance == SweepStance::Suspend => Progress::Suspended,
            _ if sweep.stopped.is_some() || pending + queued + running == 0 => Progress::Running,
            _ if count(State::Pending) + queued + running == 0 => Progress::Blocked,
            _ => self.activity(name, sweep, &wanted, &obstacles),
        };
        let skipped = if matches!(progress, Progress::Stopped(_)) { pending } else { 0 };
        let (reused, failed) = (count(State::Reused), count(State::Failed));
        let succeeded = count(State::Succeeded) + reused;
        let total = sweep.ledger.total() as i64;
        let failures = sweep
            .plan
            .iter()
            .flat_map(|plan| sweep.ledger.failures.iter().map(|(index, outcome)| failure(plan, *index, outcome)));
        Some(SweepView {
            progress,
            tasks: TaskCounts {
                total,
                pending: pending - skipped,
                queued,
                running,
                succeeded,
                failed,
                skipped: skipped + count(State::Skipped),
                reused,
            },
            finish: sweep.forecast.finish.filter(|_| sweep.active() && !ended && count(State::Blocked) == 0),
            steps: Vec::new(),
            pools: self.shares(sweep, &wanted),
            obstacles,
            failures: failures.collect(),
            shards: sweep.shards.values().map(shard_view).collect(),
            leftovers,
            reruns: sweep.ledger.reruns.clone(),
            notes: notes(sweep),
        })
    }

    pub fn forecast(&self, name: &SweepName) -> Option<&Forecast> {
        self.sweeps.get(name).map(|sweep| &sweep.forecast)
    }

    /// The tasks of a Sweep that are in jobs, each with whether it has started, and where.
    pub fn in_flight(&self, name: &SweepName) -> impl Iterator<Item = (TaskKey, bool, &PoolName)> {
        self.steps(name).flat_map(|(_, step)| step.ledger.held())
    }
}
