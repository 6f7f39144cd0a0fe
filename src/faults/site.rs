//! Simulates the sites: their directories and claims, and what their schedulers say, which may be stale or nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::checker;
use super::objects::{Pool, PoolKind};
use super::world::{Safeguard, State};
use crate::engine::{JobCursor, JobMessages, JobObservation, SchedulerState};
use crate::fault::{Fault, FaultKind};
use crate::names::{ShardName, SiteId, StepId, SweepName};
use crate::record::Intent;
use crate::sim::cluster::Status;
use crate::sim::out_of_reach;
use crate::space::Plan;
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::journal::{End, Ending, Entry};

pub const TOO_MANY_JOBS: &str = "too many jobs";

/// For how many seconds a network filesystem may show a file as it was.
const CACHE_TIME: f64 = 9.0;

/// A shard's directory at a site.
#[derive(Default)]
struct ShardDir {
    step: StepId,
    /// Whether the shard's files were copied here. A look-up also creates the directory, with no files.
    staged: bool,
    /// The jobs that were submitted. The list is empty if the shard was sealed first, and `None` until either happens.
    marker: Option<Vec<usize>>,
    /// The indexes of the jobs whose claims were revoked before they were submitted.
    revoked: BTreeSet<u32>,
}

/// A site that has been prepared, and not yet left.
pub struct Site {
    pub pool: usize,
    dirs: BTreeMap<ShardName, ShardDir>,
}

/// What polls have shown of one job.
#[derive(Default)]
struct PollHistory {
    /// When the journal was last read past the cache.
    cached_at: f64,
    /// How long the journal was at `cached_at`.
    cached_length: u64,
    /// How many listings in a row have left the job out while it was queued. After two, the job may stay in the queue
    /// uncounted, whatever later listings show. It must still start no task.
    left_out: u32,
}

#[derive(Default)]
pub struct Sites {
    pub pools: Vec<Pool>,
    /// For each pool, until when its sites do not answer.
    pub down_until: BTreeMap<usize, f64>,
    /// For each pool, until when its scheduler lists nothing.
    pub silent_until: BTreeMap<usize, f64>,
    /// For each pool, until when queries of its scheduler fail.
    pub scheduler_down_until: BTreeMap<usize, f64>,
    /// For each pool, how many of our jobs its scheduler takes at a time.
    pub most_jobs: BTreeMap<usize, usize>,
    /// How many seconds the frontends' clocks are ahead of the nodes'.
    pub skew: f64,
    /// The sites that have anything of ours.
    pub by_id: BTreeMap<SiteId, Site>,
    /// The shards whose directories have been removed. A call that comes too late may create such a directory again,
    /// and the next opening of the site removes it.
    removed: BTreeSet<ShardName>,
    /// The shards that were still at a site when their Sweep had gone.
    disowned: BTreeSet<ShardName>,
    /// The shards for which a submission has been started.
    submitted: BTreeSet<ShardName>,
    /// One entry for each job, in the order of the cluster's jobs.
    polls: Vec<PollHistory>,
}

impl Sites {
    pub fn new(pools: &[Pool]) -> Self {
        Self { pools: pools.into(), ..Self::default() }
    }

    pub fn has_files_of(&self, sweep: &SweepName) -> bool {
        let mut dirs = self.by_id.values().flat_map(|site| &site.dirs);
        dirs.any(|(shard, dir)| {
            *dir.step.sweep() == *sweep && !self.removed.contains(shard) && !self.disowned.contains(shard)
        })
    }

    /// Keeps the files of a Sweep that went with an unreadable intent from counting against a later Sweep of its name.
    pub fn disown_files_of(&mut self, sweep: &SweepName) {
        let dirs = self.by_id.values().flat_map(|site| &site.dirs);
        self.disowned.extend(dirs.filter(|(_, dir)| dir.step.sweep() == sweep).map(|(shard, _)| shard.clone()));
    }

    fn dirs(&mut self, site: &SiteId) -> Result<&mut BTreeMap<ShardName, ShardDir>, Fault> {
        match self.by_id.get_mut(site) {
            Some(site) => Ok(&mut site.dirs),
            None => Err(Fault::new(FaultKind::RunnerFailed, "there is no runner")),
        }
    }

    fn dir(&self, site: &SiteId, shard: &ShardName) -> Option<&ShardDir> {
        self.by_id.get(site)?.dirs.get(shard)
    }

    /// The cluster's number for the job with this index in its shard, if the job was submitted.
    fn job(&self, site: &SiteId, shard: &ShardName, index: u32) -> Option<usize> {
        self.dir(site, shard)?.marker.as_ref()?.get(index as usize).copied()
    }

    fn set_marker(&mut self, intent: &Intent, jobs: Vec<usize>) -> Result<(), Fault> {
        self.dirs(&intent.site)?.entry(intent.shard.clone()).or_default().marker = Some(jobs);
        Ok(())
    }

    /// Returns a shard's jobs. A shard that has not been submitted is sealed, so that it never can be.
    pub fn look_up(&mut self, site: &SiteId, shard: ShardName, step: StepId) -> Result<&[usize], Fault> {
        let dir = self.dirs(site)?.entry(shard).or_insert_with(|| ShardDir { step, ..ShardDir::default() });
        Ok(dir.marker.get_or_insert_default())
    }
}

/// Revokes a job's claim, and carries `messages`. The simulated runner ignores the fields that address a job.
fn revocation(messages: Vec<JobMessage>) -> JobMessages {
    JobMessages {
        step: StepId::default(),
        shard: ShardName::default(),
        job: 0,
        id: None,
        take: Take::Job,
        messages,
        reason: None,
    }
}

impl State {
    /// The jobs that have not ended, except those that their scheduler has hidden.
    pub fn live_jobs(&self) -> impl Iterator<Item = usize> {
        (0..self.sites.polls.len()).filter(|job| {
            self.runners.cluster.jobs[*job].status != Status::Ended && self.sites.polls[*job].left_out == 0
        })
    }

    fn is_queued(&self, job: usize) -> bool {
        self.runners.cluster.jobs[job].status == Status::Queued
    }

    /// Sets a site up, and removes the directories of all shards but `keep`.
    pub fn prepare_site(&mut self, pool: usize, site: &SiteId, keep: &[ShardName]) -> Result<(), Fault> {
        self.sites.by_id.entry(site.clone()).or_insert_with(|| Site { pool, dirs: BTreeMap::new() });
        self.remove_dirs(site, |shard| !keep.contains(shard))
    }

    pub fn leave_site(&mut self, site: &SiteId) -> Result<(), Fault> {
        if self.sites.by_id.contains_key(site) {
            self.remove_dirs(site, |_| true)?;
            self.sites.by_id.remove(site);
        }
        Ok(())
    }

    pub fn remove_shard(&mut self, site: &SiteId, shard: &ShardName) -> Result<(), Fault> {
        self.sites.removed.insert(shard.clone());
        self.remove_dirs(site, |name| name == shard)
    }

    /// Removes the selected shards' directories. A runner that shares these files ends its tasks when it finds its
    /// pack gone.
    fn remove_dirs(&mut self, site: &SiteId, is_selected: impl Fn(&ShardName) -> bool) -> Result<(), Fault> {
        let removed: Vec<_> = self.sites.dirs(site)?.extract_if(.., |shard, _| is_selected(shard)).collect();
        for (shard, dir) in removed {
            self.sites.removed.insert(shard);
            for job in dir.marker.unwrap_or_default() {
                let shares_files = !self.checker().jobs[job].has_deferred_journal;
                if shares_files && self.disabled != Some(Safeguard::Claim) {
                    self.runners.send(job, &revocation(vec![JobMessage::Cancel]), self.now);
                }
            }
        }
        Ok(())
    }

    /// Creates a shard's directory, which is the first half of a submission.
    pub fn stage_shard(&mut self, site: &SiteId, shard: ShardName, step: StepId) -> Result<(), Fault> {
        if !self.sites.submitted.insert(shard.clone()) {
            self.checker().report_violation(3, format_args!("{shard} is submitted again"));
        }
        let dir = self.sites.dirs(site)?.entry(shard).or_insert_with(|| ShardDir {
            step,
            staged: true,
            ..ShardDir::default()
        });
        if dir.staged { Ok(()) } else { Err(Fault::new(FaultKind::FilesFailed, "its directory exists")) }
    }

    /// Submits a staged shard's jobs. Returns `None` if the shard has been sealed or removed. `template` holds what the
    /// checker's records of all these jobs have in common.
    pub fn submit_shard(
        &mut self,
        intent: &Intent,
        plan: &Plan,
        mut template: checker::Job,
    ) -> Result<Option<Vec<usize>>, Fault> {
        let pool = template.pool;
        let kind = self.sites.pools[pool].kind;
        let Some(ShardDir { marker: None, revoked, .. }) = self.sites.dirs(&intent.site)?.get(&intent.shard) else {
            return Ok(None);
        };
        let revoked = revoked.clone();
        if kind.has_scheduler() && self.chance(self.fault_rates.lost_calls) {
            self.sites.set_marker(intent, Vec::new())?;
            return Err(Fault::new(FaultKind::SubmissionRefused, "the queue is closed"));
        }
        let in_flight = self.live_jobs().filter(|job| self.runners.cluster.jobs[*job].pool == pool).count();
        let is_over_limit = self.sites.most_jobs.get(&pool).is_some_and(|most| in_flight + intent.packs.len() > *most);
        if kind.has_scheduler() && is_over_limit {
            self.sites.set_marker(intent, Vec::new())?;
            return Err(Fault::new(FaultKind::SubmissionRefused, TOO_MANY_JOBS));
        }

        template.sweep = intent.step.sweep().clone();
        template.outdated = self.checker().setups.get(&pool).is_some_and(|setup| *setup != template.setup);
        template.has_deferred_journal = kind.is_htcondor();
        template.submitted = self.now;
        let mut jobs = Vec::new();
        for (number, pack) in (0..).zip(&intent.packs) {
            self.checker().jobs.push(checker::Job { number, ..template.clone() });
            self.sites.polls.push(PollHistory::default());
            let job = self.runners.submit(pool, intent, pack, plan, self.now);
            self.checker().log(format_args!("job {job} is of {}, with {} tasks", intent.shard, pack.len()));
            if revoked.contains(&number) {
                self.runners.send(job, &revocation(Vec::new()), self.now);
            }
            self.clouds.assign_job(job, intent, &mut self.runners, self.now);
            jobs.push(job);
        }
        self.sites.set_marker(intent, jobs.clone())?;
        if kind.has_scheduler() {
            self.check_cpu_limit(pool, &intent.shard);
        }
        Ok(Some(jobs))
    }

    /// Checks that our jobs on a pool, queued and running, are within its limit after a shard was submitted.
    fn check_cpu_limit(&mut self, pool: usize, shard: &ShardName) {
        let jobs = &self.runners.cluster.jobs;
        let checker = &self.runners.observer;
        let is_counted = |job: &usize| jobs[*job].pool == pool && checker.counts_towards_limits(&checker.jobs[*job]);
        let counted: Vec<_> = self.live_jobs().filter(is_counted).collect();
        let cpus: u32 = counted.iter().map(|job| jobs[*job].cpus).sum();
        if cpus > checker.pools[&pool].most {
            self.checker().report_violation(6, format_args!("with {shard}, our jobs {counted:?} have {cpus} CPUs"));
        }
    }

    /// Delivers the messages for one job, and returns who holds the job's claim afterwards.
    pub fn send_to_job(&mut self, pool: usize, site: &SiteId, to_job: &JobMessages) -> Result<Claim, Fault> {
        let JobMessages { shard, job: index, take, messages, .. } = to_job;
        self.checker().log(format_args!("  {shard} {index}: {take:?} {messages:?}"));
        if self.sites.pools[pool].kind.is_htcondor() {
            out_of_reach::send(&mut self.runners, to_job, self.now);
            return Ok(Claim::Nobody);
        }
        let job = self.sites.job(site, shard, *index);
        let Some(dir) = self.sites.dirs(site)?.get_mut(shard).filter(|dir| dir.staged) else {
            return Ok(Claim::PackMissing);
        };
        let Some(job) = job else {
            if *take == Take::Job {
                dir.revoked.insert(*index);
            }
            return Ok(if dir.revoked.contains(index) { Claim::Revoked } else { Claim::Nobody });
        };
        if self.disabled == Some(Safeguard::Claim) && *take == Take::Job && self.is_queued(job) {
            return Ok(Claim::Revoked);
        }
        Ok(self.runners.send(job, to_job, self.now))
    }

    /// Shows each job as the runner on the frontend does, which reads the job's files after the scheduler was asked.
    pub fn poll_site(
        &mut self,
        pool: usize,
        site: &SiteId,
        cursors: Vec<JobCursor>,
    ) -> Result<Vec<JobObservation>, Fault> {
        // The poll fails if the site has not been prepared.
        self.sites.dirs(site)?;
        let observations: Vec<_> = cursors.into_iter().map(|cursor| self.inspect(pool, site, cursor)).collect();
        for JobObservation { cursor, scheduler, claim, entries, .. } in &observations {
            let JobCursor { shard, job, .. } = cursor;
            self.checker().log(format_args!("  {shard} {job}: {scheduler:?} {claim:?} {} entries", entries.len()));
        }
        Ok(observations)
    }

    fn inspect(&mut self, pool: usize, site: &SiteId, cursor: JobCursor) -> JobObservation {
        let now = self.now;
        let kind = self.sites.pools[pool].kind;
        let Some(job) = self.sites.job(site, &cursor.shard, cursor.job) else {
            return observe_unsubmitted_job(kind, self.sites.dir(site, &cursor.shard), cursor);
        };
        let node = self.clouds.worker_of_job(job).map_or(String::new(), ToString::to_string);
        let mut observation = self.runners.inspect(job, &node, cursor.clone(), now);
        for entry in &mut observation.entries {
            if let Entry::End(end) = entry {
                self.finish_attempt(job, end);
            }
        }
        let is_silent = kind.has_scheduler() && self.sites.silent_until.get(&pool).is_some_and(|until| now < *until);
        if kind.is_htcondor() {
            let observation = out_of_reach::as_shown(observation, is_silent, node, self.runners.began(job));
            for entry in &observation.entries {
                if let Entry::End(End { task, ending: Ending::Exit(0), .. }) = entry {
                    self.checker().delivered(job, *task);
                }
            }
            return observation;
        }

        let may_be_stale = self.chance(self.fault_rates.stale_reads) && kind.has_scheduler();
        let is_queued = self.is_queued(job);
        let history = &mut self.sites.polls[job];
        if may_be_stale && now - history.cached_at < CACHE_TIME {
            observation.offset = history.cached_length.max(cursor.offset);
            observation.entries.truncate((observation.offset - cursor.offset) as usize);
        } else {
            history.cached_at = now;
            history.cached_length = observation.offset;
        }
        history.left_out = if is_queued && (is_silent || history.left_out >= 2) { history.left_out + 1 } else { 0 };
        // Slurm soon forgets a job that has ended. Here it forgets every fourth job at once.
        let is_forgotten = kind == PoolKind::Slurm && observation.scheduler == SchedulerState::Ended && job % 4 == 3;
        if is_silent || is_forgotten || cursor.id.is_none() {
            observation.scheduler = SchedulerState::Unlisted;
        }
        observation
    }
}

/// What a poll shows of a job that was never submitted, or whose shard's directory is gone.
fn observe_unsubmitted_job(kind: PoolKind, dir: Option<&ShardDir>, cursor: JobCursor) -> JobObservation {
    if kind.is_htcondor() {
        return JobObservation::new(cursor, SchedulerState::Ended, Claim::Revoked);
    }
    let scheduler = if kind.has_scheduler() { SchedulerState::Unlisted } else { SchedulerState::Ended };
    let claim = match dir {
        Some(dir) if dir.revoked.contains(&cursor.job) => Claim::Revoked,
        Some(dir) if dir.staged => Claim::Nobody,
        _ => Claim::PackMissing,
    };
    JobObservation::new(cursor, scheduler, claim)
}
