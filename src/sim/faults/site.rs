//! The sites: their directories, markers and claims, and what their schedulers say, which may be stale or nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;

use super::objects::{Kind, Pool};
use super::world::{Call, Caller, Cut, Miss, State};
use super::{files, judge};
use crate::backend::{Bundle, JobManager, SiteFiles};
use crate::engine::{JobCursor, JobMessages, JobObservation, PollResult, SchedulerState, SiteInfo, Submission};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName, SiteId, StepId, SweepName, WorkerName};
use crate::record::Intent;
use crate::sim::cluster::Status;
use crate::sim::runner::millis;
use crate::space::Plan;
use crate::store::NamespaceStore;
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::journal::{End, Ending, Entry};

/// For how long a network filesystem shows a file as it was.
const CACHE: f64 = 9.0;

#[derive(Default)]
pub struct Dir {
    step: StepId,
    staged: bool,
    /// The jobs that were submitted, or none if it was sealed first.
    marker: Option<Vec<usize>>,
    revoked: BTreeSet<u32>,
}

#[derive(Default)]
struct Seen {
    /// When its journal was last really read, and how long it was then.
    fresh: f64,
    length: u64,
    /// Listings in a row that have left it out while it was queued. After two it may stay there uncounted, whatever later
    /// ones show. It must still start nothing.
    left_out: u32,
}

#[derive(Default)]
pub struct Sites {
    pub pools: Vec<Pool>,
    /// By pool: until when it is out of reach, and until when its scheduler lists nothing.
    pub away_until: BTreeMap<usize, f64>,
    pub silent_until: BTreeMap<usize, f64>,
    /// How far the frontends' clocks are ahead of the nodes'.
    pub skew: f64,
    /// Those that have anything of ours, each with its pool.
    pub places: BTreeMap<SiteId, (usize, BTreeMap<ShardName, Dir>)>,
    /// A call that comes too late makes one of these again, and the next opening removes it.
    removed: BTreeSet<ShardName>,
    submitted: BTreeSet<ShardName>,
    seen: Vec<Seen>,
}

impl Sites {
    pub fn new(pools: &[Pool]) -> Self {
        Self { pools: pools.into(), ..Self::default() }
    }

    pub fn has_files_of(&self, sweep: &SweepName) -> bool {
        let mut dirs = self.places.values().flat_map(|(_, dirs)| dirs);
        dirs.any(|(shard, dir)| *dir.step.sweep() == *sweep && !self.removed.contains(shard))
    }
}

fn unreachable() -> Fault {
    Fault::new(FaultKind::Unreachable, "the frontend does not answer")
}

fn ids(jobs: &[usize]) -> impl Iterator<Item = JobId> {
    jobs.iter().map(|job| job.to_string().into())
}

fn order(take: Take, messages: Vec<JobMessage>) -> JobMessages {
    JobMessages { step: StepId::default(), shard: ShardName::default(), job: 0, id: None, take, messages, reason: None }
}

impl State {
    /// Those that a scheduler has, and has not hidden.
    pub fn live_jobs(&self) -> impl Iterator<Item = usize> {
        (0..self.sites.seen.len())
            .filter(|job| self.nodes.cluster.jobs[*job].status != Status::Ended && self.sites.seen[*job].left_out == 0)
    }

    fn dirs(&mut self, site: &SiteId) -> Result<&mut BTreeMap<ShardName, Dir>, Fault> {
        let gone = || Fault::new(FaultKind::RunnerFailed, "there is no runner");
        Ok(&mut self.sites.places.get_mut(site).ok_or_else(gone)?.1)
    }

    fn job(&mut self, site: &SiteId, shard: &ShardName, job: u32) -> Option<usize> {
        self.dirs(site).ok()?.get(shard)?.marker.as_ref()?.get(job as usize).copied()
    }

    /// A runner that shares these files ends its tasks when it finds its pack gone.
    fn remove(&mut self, site: &SiteId, doomed: impl Fn(&ShardName) -> bool) -> Result<(), Fault> {
        for (shard, dir) in self.dirs(site)?.extract_if(.., |shard, _| doomed(shard)).collect::<Vec<_>>() {
            self.sites.removed.insert(shard);
            let shared = |job: &usize| self.cut != Some(Cut::Claim) && !self.nodes.truth.jobs[*job].blind;
            for job in dir.marker.into_iter().flatten().filter(shared).collect::<Vec<_>>() {
                self.nodes.post(job, &order(Take::Job, vec![JobMessage::Cancel]), self.now);
            }
        }
        Ok(())
    }

    /// `alike` has what all of the jobs have in common.
    fn submit(&mut self, intent: &Intent, plan: &Plan, mut alike: judge::Job) -> Result<Option<Vec<usize>>, Fault> {
        let pool = alike.pool;
        alike.outdated = self.judge().setups.get(&pool).is_some_and(|setup| *setup != alike.setup);
        let Some(Dir { marker: None, revoked, .. }) = self.dirs(&intent.site)?.get(&intent.shard) else {
            return Ok(None);
        };
        let (revoked, kind, mut jobs) = (revoked.clone(), self.sites.pools[pool].kind, Vec::new());
        if kind.is_scheduled() && self.chance(self.weather.lost) {
            self.dirs(&intent.site)?.entry(intent.shard.clone()).or_default().marker = Some(Vec::new());
            return Err(Fault::new(FaultKind::SubmissionRefused, "the queue is closed"));
        }
        for (number, pack) in (0..).zip(&intent.packs) {
            let (sweep, blind, submitted) = (intent.step.sweep(), kind.is_blind(), self.now);
            self.judge().jobs.push(judge::Job { sweep: sweep.clone(), number, blind, submitted, ..alike.clone() });
            self.sites.seen.push(Seen::default());
            let job = self.nodes.submit(pool, intent, pack, plan, self.now);
            self.judge().say(format_args!("job {job} is of {}, with {} tasks", intent.shard, pack.len()));
            if revoked.contains(&number) {
                self.nodes.post(job, &order(Take::Job, Vec::new()), self.now);
            }
            self.clouds.house(job, intent, &mut self.nodes, self.now);
            jobs.push(job);
        }
        self.dirs(&intent.site)?.entry(intent.shard.clone()).or_default().marker = Some(jobs.clone());
        let (all, judge) = (&self.nodes.cluster.jobs, &self.nodes.truth);
        let held: Vec<_> =
            self.live_jobs().filter(|job| all[*job].pool == pool && judge.counts(&judge.jobs[*job])).collect();
        let (cpus, judge) = (held.iter().map(|job| all[*job].cpus).sum::<u32>(), self.judge());
        if kind.is_scheduled() && cpus > judge.pools[&pool].most {
            judge.broken(6, format_args!("with {}, our jobs {held:?} have {cpus} CPUs", intent.shard));
        }
        Ok(Some(jobs))
    }

    fn post(&mut self, site: &SiteId, mail: &JobMessages) -> Result<Claim, Fault> {
        let (job, cut) = (self.job(site, &mail.shard, mail.job), self.cut);
        let Some(dir) = self.dirs(site)?.get_mut(&mail.shard).filter(|dir| dir.staged) else {
            return Ok(Claim::Missing);
        };
        dir.revoked.extend((mail.take == Take::Job && job.is_none()).then_some(mail.job));
        let revoked = dir.revoked.contains(&mail.job);
        Ok(match job {
            Some(job) if cut == Some(Cut::Claim) && mail.take == Take::Job && self.is_queued(job) => Claim::Revoked,
            Some(job) => self.nodes.post(job, mail, self.now),
            None if revoked => Claim::Revoked,
            None => Claim::Nobody,
        })
    }

    fn is_queued(&self, job: usize) -> bool {
        self.nodes.cluster.jobs[job].status == Status::Queued
    }

    /// As the runner on the frontend reads a job's files, after the scheduler was asked.
    fn inspect(&mut self, (pool, site): (usize, &SiteId), cursor: JobCursor) -> JobObservation {
        let (now, staged) =
            (self.now, self.dirs(site).is_ok_and(|dirs| dirs.get(&cursor.shard).is_some_and(|dir| dir.staged)));
        let kind = self.sites.pools[pool].kind;
        let Some(job) = self.job(site, &cursor.shard, cursor.job) else {
            let revoked = self
                .dirs(site)
                .is_ok_and(|dirs| dirs.get(&cursor.shard).is_some_and(|dir| dir.revoked.contains(&cursor.job)));
            let scheduler =
                if kind.is_scheduled() && !kind.is_blind() { SchedulerState::Unlisted } else { SchedulerState::Ended };
            let claim = if revoked || kind.is_blind() {
                Claim::Revoked
            } else if staged {
                Claim::Nobody
            } else {
                Claim::Missing
            };
            return JobObservation::new(cursor, scheduler, claim);
        };
        let node = self.clouds.home(job).map_or(String::new(), ToString::to_string);
        let mut observation = self.nodes.inspect(job, &node, cursor.clone(), now);
        for entry in &mut observation.entries {
            if let Entry::End(end) = entry {
                self.finish_attempt(job, end);
            }
        }
        let silent = kind.is_scheduled() && self.sites.silent_until.get(&pool).is_some_and(|until| now < *until);
        if kind.is_blind() {
            let observation = blind(observation, silent, node, millis(now));
            for entry in &observation.entries {
                if let Entry::End(End { task, ending: Ending::Exit(0), .. }) = entry {
                    self.judge().delivered(job, *task);
                }
            }
            return observation;
        }
        let stale = self.chance(self.weather.stale) && kind.is_scheduled() && now - self.sites.seen[job].fresh < CACHE;
        let (queued, seen) = (self.is_queued(job), &mut self.sites.seen[job]);
        if stale {
            observation.offset = seen.length.max(cursor.offset);
            observation.entries.truncate((observation.offset - cursor.offset) as usize);
        } else {
            (seen.fresh, seen.length) = (now, observation.offset);
        }
        seen.left_out = if queued && (silent || seen.left_out >= 2) { seen.left_out + 1 } else { 0 };
        // Slurm soon forgets a job that has ended.
        let silent = silent || (kind == Kind::Slurm && observation.scheduler == SchedulerState::Ended && job % 4 == 3);
        JobObservation {
            scheduler: if silent || cursor.id.is_none() { SchedulerState::Unlisted } else { observation.scheduler },
            ..observation
        }
    }
}

/// What HTCondor's queue and event log show of a job. Its journal comes only if it ends by itself.
fn blind(whole: JobObservation, silent: bool, node: String, now_ms: u64) -> JobObservation {
    let (ran, read) = (whole.claim == Claim::Runner, whole.cursor.offset > 0);
    let (scheduler, claim) = match whole.scheduler {
        SchedulerState::Ended if read || whole.entries.last() == Some(&Entry::Finish) => return whole,
        SchedulerState::Ended => (SchedulerState::Ended, if ran { Claim::Runner } else { Claim::Revoked }),
        _ if silent => (SchedulerState::Unlisted, Claim::Runner),
        _ => (SchedulerState::Alive, whole.claim),
    };
    JobObservation { started_ms: ran.then_some(now_ms), node, ..JobObservation::new(whole.cursor, scheduler, claim) }
}

#[derive(Clone)]
pub struct Manager {
    pub caller: Caller,
    pub site: SiteId,
    pub pool: usize,
    pub store: NamespaceStore,
}

impl Manager {
    async fn ask<T: Send + 'static>(
        &self,
        (call, what): (Call, &str),
        effect: impl FnOnce(&mut State, usize, &SiteId) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (what, Self { site, pool, .. }) = (format!("{what} at {}", self.site), self.clone());
        let effect = move |state: &mut State| {
            let off = state.clouds.is_off(&site, state.now);
            let away = off || state.sites.away_until.get(&pool).is_some_and(|until| state.now < *until);
            if away { Err(unreachable()) } else { effect(state, pool, &site) }
        };
        self.caller.call(call, what, effect).await.map_err(|_: Miss| unreachable())?
    }
}

#[async_trait]
impl JobManager for Manager {
    async fn reach(&self) -> Result<(), Fault> {
        self.ask((Call::Far, "log in"), |_, _, _| Ok(())).await
    }

    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault> {
        let keep = keep.to_vec();
        self.ask((Call::Sweeping, "prepare"), move |state, pool, site| {
            state.sites.places.entry(site.clone()).or_insert_with(|| (pool, BTreeMap::new()));
            state.remove(site, |shard| !keep.contains(shard))?;
            Ok(SiteInfo { cpus: 4, ..SiteInfo::default() })
        })
        .await
    }

    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer) {
        let (intent, plan) = (Arc::new(bundle.intent.clone()), Arc::clone(bundle.plan));
        let (shard, sweep, cut) = (intent.shard.clone(), intent.step.clone(), self.caller.world.state().cut);
        let inputs = match files::stage_inputs(&self.store, &bundle).await {
            Ok(inputs) => inputs,
            Err(fault) => return (Submission::NotSent(fault), Transfer::default()),
        };
        let setup = bundle.pool.setup.as_ref().unwrap().parse().unwrap();
        let alike = judge::Job {
            step: sweep.clone(),
            shard: shard.clone(),
            pool: self.pool,
            setup,
            inputs,
            ..judge::Job::default()
        };
        let what = format!("stage {shard}");
        let staged = self.ask((Call::Far, &what), move |state, _, site| {
            if !state.sites.submitted.insert(shard.clone()) {
                state.judge().broken(3, format_args!("{shard} is submitted again"));
            }
            let dir =
                state.dirs(site)?.entry(shard).or_insert_with(|| Dir { step: sweep, staged: true, ..Dir::default() });
            dir.staged.then_some(()).ok_or_else(|| Fault::new(FaultKind::FilesFailed, "its directory exists"))
        });
        if let Err(fault) = staged.await {
            return (Submission::NotSent(fault), Transfer::default());
        }
        let what = format!("submit {}", intent.shard);
        let submission =
            match self.ask((Call::Far, &what), move |state, _, _| state.submit(&intent, &plan, alike)).await {
                Ok(Some(jobs)) => Submission::Accepted(ids(&jobs).collect()),
                Err(fault) if fault.kind == FaultKind::SubmissionRefused => Submission::Refused(fault),
                Err(fault) if cut == Some(Cut::LookUp) => Submission::NotSent(fault),
                other => Submission::Unknown(other.err().unwrap_or_else(unreachable)),
            };
        (submission, Transfer::default())
    }

    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault> {
        let (shard, sweep) = (intent.shard.clone(), intent.step.clone());
        self.ask((Call::Far, &format!("look up {shard}")), |state, _, site| {
            let dir = state.dirs(site)?.entry(shard).or_insert_with(|| Dir { step: sweep, ..Dir::default() });
            Ok(ids(dir.marker.get_or_insert_default()).map(Some).collect())
        })
        .await
    }

    async fn send(&self, mail: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault> {
        let mail = mail.to_vec();
        self.ask((Call::Far, "post"), move |state, pool, site| {
            let deliver = |mail: &JobMessages| {
                state.judge().say(format_args!("  {} {}: {:?} {:?}", mail.shard, mail.job, mail.take, mail.messages));
                if !state.sites.pools[pool].kind.is_blind() {
                    return state.post(site, mail).map(Some);
                }
                let job = mail.id.as_ref().map(|id| id.parse().unwrap()).filter(|_| mail.take == Take::Job);
                let job = job.filter(|job| mail.messages.contains(&JobMessage::Cancel) || state.is_queued(*job));
                job.into_iter().for_each(|job| state.nodes.kill(job, state.now));
                Ok(Some(Claim::Nobody))
            };
            mail.iter().map(deliver).collect()
        })
        .await
    }

    async fn poll(&self, cursors: Vec<JobCursor>) -> Result<PollResult, Fault> {
        self.ask((Call::Far, "poll"), |state, pool, site| {
            state.dirs(site)?;
            let observations: Vec<_> = cursors.into_iter().map(|cursor| state.inspect((pool, site), cursor)).collect();
            for JobObservation { cursor, scheduler, claim, entries, .. } in &observations {
                state.judge().say(format_args!(
                    "  {} {}: {scheduler:?} {claim:?} {} entries",
                    cursor.shard,
                    cursor.job,
                    entries.len()
                ));
            }
            Ok(PollResult { site_now_ms: millis(state.now + state.sites.skew), jobs: observations })
        })
        .await
    }

    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault> {
        let jobs: Vec<usize> = ids.iter().map(|id| id.parse().unwrap()).collect();
        self.ask((Call::Far, &format!("cancel {jobs:?}")), |state, _, _| {
            jobs.into_iter().for_each(|job| state.nodes.kill(job, state.now));
            Ok(())
        })
        .await
    }

    async fn remove(&self, shard: &ShardName) -> Result<(), Fault> {
        let shard = shard.clone();
        self.ask((Call::Far, &format!("remove {shard}")), move |state, _, site| {
            state.sites.removed.insert(shard.clone());
            state.remove(site, |name| *name == shard)
        })
        .await
    }

    async fn census(&self, workers: &[WorkerName]) -> Result<Vec<(WorkerName, SiteInfo)>, Fault> {
        let workers = workers.to_vec();
        self.ask((Call::Far, "count workers"), |state, pool, _| {
            let joined = |name: WorkerName| state.clouds.worker(&name, state.now)?.1.map(|facts| (name, facts));
            let known = state.sites.pools[pool].kind == Kind::CondorWorkers;
            Ok(workers.into_iter().filter(|_| known).filter_map(joined).collect())
        })
        .await
    }

    async fn leave(&self, _: bool) -> Result<(), Fault> {
        self.ask((Call::Sweeping, "leave"), |state, _, site| {
            let _ = state.remove(site, |_| true);
            state.sites.places.remove(site);
            Ok(())
        })
        .await
    }

    fn site_files(&self) -> Option<&SiteFiles> {
        None
    }
}
