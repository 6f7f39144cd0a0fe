//! Takes in what a poll saw of one job.

mod ending;

use super::job::Job;
use super::pool::{Pool, Proof};
use super::sweep::Sweep;
use super::{Cause, Engine, Fault, FaultKind, Intent, ShardName, Sighting, Standing, Time, Traits};
use crate::model::Sample;
use crate::wire::call::Claim;
use crate::wire::journal::{End, Ending, Entry, HEARTBEAT_SECONDS};

/// A runner whose journal stands still for so long is taken to hang.
const SILENCE: f64 = 15.0 * HEARTBEAT_SECONDS as f64;

/// The same for one that the scheduler has forgotten, and that is then taken to have ended.
const FORGOTTEN: f64 = 3.0 * HEARTBEAT_SECONDS as f64;

/// A job with no journal to go by may run for as long as HTCondor's lease on it lasts, by default 40 minutes.
const FORGOTTEN_BLIND: f64 = 45.0 * 60.0;

/// One job, with all that news of it can change.
pub(super) struct Observer<'a> {
    sweep: &'a mut Sweep,
    pool: Option<&'a mut Pool>,
    intent: &'a Intent,
    job: usize,
    /// The longest walltime that any of the Sweep's pools allows.
    longest_walltime: f64,
    /// The Sweep may have other nodes than this job's.
    elsewhere: bool,
    now: Time,
}

impl Engine {
    pub(super) fn observer<'a>(&'a mut self, intent: &'a Intent, job: usize, now: Time) -> Option<Observer<'a>> {
        let sweep = self.sweeps.get_mut(&intent.sweep).filter(|sweep| sweep.shards.contains_key(&intent.shard))?;
        let selected =
            || self.pools.iter().filter(|(name, pool)| sweep.selects(name, pool) && pool.could_serve(&sweep.policy));
        let longest_walltime =
            selected().map(|(_, pool)| pool.params.walltime.unwrap_or(f64::INFINITY)).fold(0.0, f64::max);
        let elsewhere = selected()
            .any(|(_, pool)| pool.params.traits.scheduled || pool.sites().iter().any(|site| *site != intent.site));
        Some(Observer { sweep, pool: self.pools.get_mut(&intent.pool), intent, job, longest_walltime, elsewhere, now })
    }
}

fn job_of<'a>(sweep: &'a mut Sweep, shard: &ShardName, job: usize) -> &'a mut Job {
    match sweep.shards.get_mut(shard) {
        Some(shard) => &mut shard.jobs[job],
        None => unreachable!("an observer is made only for a shard in flight"),
    }
}

impl Observer<'_> {
    fn job(&mut self) -> &mut Job {
        job_of(self.sweep, &self.intent.shard, self.job)
    }

    /// The pool, unless it has been edited since this job was made.
    fn same_pool(&mut self) -> Option<&mut Pool> {
        self.pool.as_deref_mut().filter(|pool| pool.changed <= self.intent.at)
    }

    fn traits(&self) -> Traits {
        self.pool.as_ref().map(|pool| pool.params.traits).unwrap_or_default()
    }

    /// `asked` is when the poll was sent. An answer that was long on its way shows nothing of the time since.
    pub fn see(mut self, sighting: Sighting, site_now_ms: u64, asked: Time) {
        let Sighting { watch, standing, claim, entries, offset, more, fault, cause, started_ms, node } = sighting;
        let (now, submitted) = (self.now, self.intent.at);
        let (lag, out_of_sight) = (self.traits().file_lag, self.traits().blind && standing == Standing::Alive);
        // One that has been told to go is taken at its scheduler's word sooner, or its Sweep's deletion would wait.
        let blind = self.traits().blind;
        let patience = if blind && !self.job().cancelled { FORGOTTEN_BLIND } else { FORGOTTEN };
        let job = self.job();
        if offset > job.offset
            || more
            || (out_of_sight && started_ms.is_some())
            || (blind && standing == Standing::Unlisted && job.unlisted == 0)
            || (claim == Claim::Runner && job.heard.is_none())
        {
            job.heard = Some(now);
        }
        job.offset = offset;
        job.seen = if more { job.seen } else { Some(now) };
        job.unlisted = if standing == Standing::Unlisted { job.unlisted + 1 } else { 0 };
        if standing == Standing::Ended {
            job.ended.get_or_insert(now);
        }
        let our_time = |at_ms: u64| (now - (site_now_ms as f64 - at_ms as f64) / 1000.0).min(now).max(submitted);
        if let Some(started_ms) = started_ms {
            self.begin(our_time(started_ms), node.clone());
        }
        entries.into_iter().for_each(|entry| self.read(entry, our_time));
        fault.into_iter().for_each(|fault| self.failed(fault, &node));
        self.explain(standing, cause);

        self.claimed(claim);
        let job = self.job();
        if job.settled.is_some() {
            return;
        }
        job.open &= job.ended.is_none();
        if blind && job.cancelled && job.removed.is_none() && job.ended.is_none() {
            job.heard = Some(now);
        }
        let silence = job.heard.map_or(f64::INFINITY, |heard| asked - heard);
        let forgotten = job.gone() && job.ended.is_none() && silence > patience + lag;
        let read_to_the_end = watch.ended && !more && job.ended.is_some_and(|ended| asked - ended >= lag);
        match claim {
            // Only winning the claim proves that the job will start nothing.
            Claim::Nobody | Claim::Emptied if job.gone() && !job.is_withdrawn() => {
                job.withdraw();
                self.count_barren();
            }
            Claim::Nobody | Claim::Emptied | Claim::Revoked => {}
            Claim::Runner | Claim::Missing if read_to_the_end || forgotten => self.settle(),
            Claim::Runner if silence <= SILENCE.max(patience) => {}
            Claim::Runner | Claim::Missing => {
                job.withdraw();
                job.doomed.get_or_insert(now);
            }
        }
    }

    /// The job has failed outside of its tasks, or can never start.
    fn failed(&mut self, fault: Fault, node: &str) {
        let (intent, job) = (self.intent, self.job());
        if job.began.is_none() {
            job.withdraw();
        }
        if fault.kind == FaultKind::CannotStart && !intent.avoid.is_empty() {
            job.blamed = true;
            return self.sweep.nodes.trust(&intent.site);
        }
        self.blame(fault, node);
    }

    /// Tells the pool why a job waits, or why it ended under its tasks.
    fn explain(&mut self, standing: Standing, cause: Option<Cause>) {
        let (Some(cause), job) = (cause, self.job()) else { return };
        if standing == Standing::Alive && job.is_queued() {
            return self.pool.iter_mut().for_each(|pool| pool.wait_reason = Some(cause.words.clone()));
        }
        // The first word is the most telling: an evicted pod is later only known to be gone.
        let (ours, id) = (job.cancelled || job.removed.is_some(), job.id.clone().unwrap_or_default());
        let (hurt, cause) = (job.lost || job.settled.is_none(), job.cause.get_or_insert(cause));
        let loss = (hurt && !ours).then(|| format!("job {id}: {}", cause.words));
        if let Some(pool) = &mut self.pool {
            pool.last_loss = loss.or(pool.last_loss.take());
        }
    }

    /// Frees what we have won back.
    pub fn claimed(&mut self, claim: Claim) {
        match claim {
            Claim::Revoked => self.settle(),
            Claim::Emptied => {
                self.sweep.close(&self.intent.shard, self.job, 0..self.intent.packs[self.job].len() as u32)
            }
            Claim::Nobody | Claim::Runner | Claim::Missing => {}
        }
    }

    fn read(&mut self, entry: Entry, our_time: impl Fn(u64) -> Time) {
        if self.job().settled.is_some() {
            return;
        }
        match entry {
            Entry::Begin { at_ms, node } => {
                self.begin(our_time(at_ms), node);
                self.absolve(Proof::JobBegan);
            }
            Entry::Start { task, at_ms } => self.start(task, our_time(at_ms)),
            Entry::End(end) => {
                self.start(end.task, self.now);
                self.end(&end);
            }
            Entry::Close(places) => self.sweep.close(&self.intent.shard, self.job, places),
            Entry::Image { digest, pullable } => self.job().image = Some((digest, pullable)),
            Entry::Damaged => self.note_damage(),
            Entry::Heartbeat => {}
            Entry::Finish => self.settle(),
        }
    }

    fn note_damage(&mut self) {
        if !std::mem::replace(&mut self.job().damaged, true) {
            let name = format!("job {} on pool {}", self.job().id.clone().unwrap_or_default(), self.intent.pool);
            self.sweep.damaged_journals.get_or_insert((name, 0)).1 += 1;
        }
    }

    fn absolve(&mut self, proof: Proof) {
        let sweep = &self.intent.sweep;
        self.same_pool().into_iter().for_each(|pool| pool.absolve(sweep, proof));
    }

    fn begin(&mut self, at: Time, node: String) {
        let (now, job) = (self.now, self.job());
        if !node.is_empty() {
            job.node = node;
        }
        if job.began.is_some() || job.settled.is_some() {
            return;
        }
        (job.began, job.active) = (Some(at), now);
        self.sweep.reshuffled = 0;
        let (intent, shard) = (self.intent, &self.sweep.shards[&self.intent.shard]);
        let overhead = (at - intent.asked - shard.staging).max(0.0);
        let sample =
            Sample { submitted: intent.at, n: intent.load_of(self.job), overhead, submission: shard.submission };
        if let Some(pool) = &mut self.pool {
            pool.stall.take_if(|stall| stall.since <= intent.at);
            pool.learner.learn(sample);
            if self.sweep.policy.wait_timeout.is_some_and(|timeout| overhead < timeout) {
                pool.timeouts.clear();
            }
            if pool.front < (intent.at, self.job) {
                pool.front = (intent.at, self.job);
            }
            pool.unsaved = true;
        }
        self.job().delay = Some(sample);
    }

    /// Tasks start in order, so those before this one have started too, even if their lines were damaged.
    fn start(&mut self, place: u32, at: Time) {
        for place in self.job().unlist(0..place.saturating_add(1)) {
            let (cpus, job) = (self.intent.slots as usize, self.job());
            job.running.insert(place, at);
            job.first_round.extend((job.first_round.len() < cpus).then_some(place));
            let task = job.attempt(place).task;
            self.sweep.ledger.start(task, &self.intent.pool);
        }
    }

    /// The job runs nothing and never will: what it was running is lost, and what it had not started is free.
    pub fn settle(&mut self) {
        let (now, walltime, blind) = (self.now, self.intent.walltime, self.traits().blind);
        // With no journal, any of its tasks may have run.
        if let Some(began) = self.job().began.filter(|_| blind && !self.job().blamed) {
            self.start(u32::MAX, began);
        }
        let job = self.job();
        let over = job.ended.unwrap_or(now);
        // A scheduler that is quicker than the runner's own deadline leaves no word of why the job ended.
        let timed_out =
            job.began.zip(walltime).is_some_and(|(began, walltime)| over - began >= walltime && job.ended.is_some());
        let ending = match &job.cause {
            _ if job.cancelled => Ending::Interrupted,
            // Of several tasks, nobody knows which one took the memory.
            Some(cause) if cause.out_of_memory && job.running.len() == 1 => Ending::OutOfMemory,
            _ if timed_out => Ending::Walltime,
            _ => Ending::Interrupted,
        };
        let problem = match &job.cause {
            _ if job.damaged => "its end is in a part of its job's journal that is damaged".into(),
            Some(cause) => format!("its job ended while it ran: {}", cause.words),
            None => String::new(),
        };
        let cut_off: Vec<_> = job.running.keys().map(|place| job.attempt(*place)).collect();
        job.cut_off.extend(cut_off);
        for (task, started) in job.running.clone() {
            self.end(&End { problem: problem.clone(), ..End::bare(task, ending, ((over - started) * 1000.0) as u64) });
        }
        self.sweep.close(&self.intent.shard, self.job, 0..u32::MAX);
        self.job().settled.get_or_insert(now);
    }

    /// `node` is empty unless the fault may be its alone.
    fn blame(&mut self, fault: Fault, node: &str) {
        let (intent, first) = (self.intent, !std::mem::replace(&mut self.job().blamed, true));
        let Some(pool) = self.pool.as_deref_mut().filter(|pool| first && pool.changed <= intent.at) else { return };
        pool.blame(&intent.sweep, fault, self.now);
        if !node.is_empty() {
            self.sweep.shun(&intent.sweep, pool, &intent.site, node);
        }
    }

    /// One job that vanishes may have been removed by hand. If the next shard's does too, the pool is at fault.
    fn count_barren(&mut self) {
        let Some(id) = self.job().id.clone() else { return };
        let Some(shard) = self.sweep.shards.get_mut(&self.intent.shard) else { return };
        let first = !std::mem::replace(&mut shard.barren, true);
        let Some(pool) = self.same_pool().filter(|_| first) else { return };
        pool.barren += 1;
        if pool.barren > 1 {
            let why = self.job().cause.as_ref().map_or("ask the scheduler why".into(), |cause| cause.words.clone());
            let message = format!(
                "jobs end before they start the runner, most lately job {id}: {why}; check that the nodes can see workDir"
            );
            self.blame(Fault::new(FaultKind::JobsFail, message), "");
        }
    }
}
