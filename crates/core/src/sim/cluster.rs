//! Simulates batch systems. Each has a fixed number of CPUs and a first-come, first-served queue, shared with other
//! users. A queue may also backfill, by the rule of Lifka's EASY scheduler.

use std::collections::VecDeque;
use std::sync::Arc;

use super::event_queue::EventQueue;
use super::scenario::{exponential, log_normal};
use super::world::Trouble;
use crate::model::{Line, LoggedJob};

/// How many seconds of a log are replayed before the Sweep is applied.
const LOG_WARM_UP: f64 = 3.0 * 86_400.0;
/// Random jobs of other users start to arrive this many of their run times before the Sweep is applied.
const WARM_UP_RUNS: f64 = 30.0;
/// The standard deviation of the logarithm of other users' run times.
const OTHER_USERS_SIGMA: f64 = 1.0;
/// How many queued jobs are tried for backfill.
const BACKFILL_DEPTH: usize = 100;
/// Other users ask for so many times the time that their jobs take.
const OTHER_USERS_CAUTION: f64 = 2.0;

#[derive(Clone)]
pub enum OtherUsers {
    None,
    /// `gap` is the mean time between arrivals, and `run` the mean run time.
    Random {
        gap: f64,
        run: f64,
        most_cpus: u32,
    },
    /// `zero` is the log's time at our time 0.
    Logged {
        jobs: Arc<[LoggedJob]>,
        zero: f64,
    },
}

/// How a pool really behaves. Most fields are explained in [`super::world::Site`], from which they come.
#[derive(Clone)]
pub struct PoolBehaviour {
    pub cpus: u32,
    pub line: Line,
    pub submit_share: f64,
    /// The standard deviation of the logarithm of the base delay.
    pub sigma: f64,
    pub speed: f64,
    pub backfill: bool,
    pub per_task: f64,
    pub file_lag: f64,
    pub lost_jobs: f64,
    pub lost_replies: f64,
    pub preempt_every: f64,
    pub other_users: OtherUsers,
}

#[derive(Clone, Copy)]
pub struct IncidentPeriod {
    pub kind: Trouble,
    pub from: f64,
    pub until: f64,
    pub factor: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Queued,
    Running,
    Ended,
}

#[derive(Clone, Copy)]
pub struct Job {
    pub pool: usize,
    pub cpus: u32,
    pub status: Status,
    started: f64,
    /// For how long the job had its CPUs, once it has ended.
    pub held: f64,
    walltime: f64,
    /// For how long the job can run before its walltime or a preemption ends it.
    lifetime: f64,
}

#[cfg(any(test, feature = "testing"))]
impl Job {
    /// For how long the job has had its CPUs.
    pub fn held_by(&self, now: f64) -> f64 {
        if self.status == Status::Running { now - self.started } else { self.held }
    }
}

/// Something that happened to one of our jobs. Our jobs are numbered from 0 in the order of their submission.
#[derive(Debug, Clone, Copy)]
pub enum JobEvent {
    Started(usize),
    Killed(usize),
}

#[derive(Clone, Copy)]
enum QueuedJob {
    Ours(usize),
    Other { cpus: u32, run: f64 },
}

#[derive(Clone, Copy)]
enum Event {
    /// A job joins the queue.
    Joins(QueuedJob),
    /// Another user's job arrives. If a log is replayed, the number is the job's index in it.
    OtherJobArrives(usize),
    /// This many CPUs become free. With 0, the queue is only looked at again.
    Frees(u32),
    LifetimeEnds(usize),
    KillAll,
}

/// A running job, as a scheduler that backfills sees it.
#[derive(Clone, Copy)]
struct Booking {
    job: QueuedJob,
    started: f64,
}

#[derive(Clone)]
struct Queue {
    behaviour: PoolBehaviour,
    incidents: Vec<IncidentPeriod>,
    free: u32,
    waiting: VecDeque<QueuedJob>,
    /// The jobs that have started, some of which may have ended. It is kept only for backfill.
    bookings: Vec<Booking>,
    /// When the scheduler has taken in all that was submitted.
    taken_in: f64,
    /// Our jobs have a generator of their own, so that what we do does not change what other users do.
    our_random: fastrand::Rng,
    their_random: fastrand::Rng,
}

#[derive(Clone)]
pub struct Cluster {
    pub jobs: Vec<Job>,
    queues: Vec<Queue>,
    events: EventQueue<(usize, Event)>,
    job_events: VecDeque<(f64, JobEvent)>,
}

impl Cluster {
    pub fn new(pools: Vec<PoolBehaviour>, random: &mut fastrand::Rng) -> Self {
        let mut cluster =
            Self { jobs: Vec::new(), queues: Vec::new(), events: EventQueue::default(), job_events: VecDeque::new() };
        for (pool, behaviour) in pools.into_iter().enumerate() {
            match &behaviour.other_users {
                OtherUsers::None => {}
                OtherUsers::Random { run, .. } => {
                    cluster.events.add(-WARM_UP_RUNS * run, (pool, Event::OtherJobArrives(0)))
                }
                OtherUsers::Logged { jobs, zero } => {
                    let first = jobs.partition_point(|job| job.submit < zero - LOG_WARM_UP);
                    if let Some(job) = jobs.get(first) {
                        cluster.events.add(job.submit - zero, (pool, Event::OtherJobArrives(first)));
                    }
                }
            }
            cluster.queues.push(Queue {
                free: behaviour.cpus,
                behaviour,
                incidents: Vec::new(),
                waiting: VecDeque::new(),
                bookings: Vec::new(),
                taken_in: 0.0,
                our_random: random.fork(),
                their_random: random.fork(),
            });
        }
        cluster.next_by(0.0);
        cluster
    }

    pub fn add_incident(&mut self, pool: usize, incident: IncidentPeriod) {
        self.queues[pool].incidents.push(incident);
        match incident.kind {
            Trouble::Kill => self.events.add(incident.from, (pool, Event::KillAll)),
            Trouble::Halt => self.events.add(incident.until, (pool, Event::Frees(0))),
            Trouble::Slow | Trouble::Unreachable => {}
        }
    }

    pub fn behaviour(&self, pool: usize) -> &PoolBehaviour {
        &self.queues[pool].behaviour
    }

    pub fn incidents(&self, pool: usize, kind: Trouble) -> impl Iterator<Item = &IncidentPeriod> {
        self.queues[pool].incidents.iter().filter(move |incident| incident.kind == kind)
    }

    pub fn has_incident(&self, pool: usize, kind: Trouble, now: f64) -> bool {
        self.incidents(pool, kind).any(|incident| (incident.from..incident.until).contains(&now))
    }

    /// How many times slower than usual the pool is, and until when.
    fn slowness(&self, pool: usize, now: f64) -> (f64, f64) {
        let mut factor = 1.0;
        let mut until = f64::INFINITY;
        for incident in self.incidents(pool, Trouble::Slow) {
            if now < incident.from {
                until = until.min(incident.from);
            } else if now < incident.until {
                factor *= incident.factor;
                until = until.min(incident.until);
            }
        }
        (factor, until)
    }

    /// The work that one CPU does in a second.
    pub fn speed(&self, pool: usize, now: f64) -> f64 {
        self.behaviour(pool).speed / self.slowness(pool, now).0
    }

    /// When a task that starts at `now` would end.
    pub fn end_of(&self, pool: usize, now: f64, work: f64) -> f64 {
        let (slowness, until) = self.slowness(pool, now);
        let speed = self.behaviour(pool).speed / slowness;
        if now + work / speed <= until {
            now + work / speed
        } else {
            self.end_of(pool, until, work - (until - now) * speed)
        }
    }

    /// The work that one CPU does between two times.
    pub fn work_between(&self, pool: usize, from: f64, to: f64) -> f64 {
        let (slowness, until) = self.slowness(pool, from);
        let work = (to.min(until) - from).max(0.0) * self.behaviour(pool).speed / slowness;
        if to <= until { work } else { work + self.work_between(pool, until, to) }
    }

    /// For how long the submit command holds the frontend, for each job.
    pub fn command_time(&self, pool: usize, now: f64) -> f64 {
        let behaviour = self.behaviour(pool);
        let (slowness, _) = self.slowness(pool, now);
        behaviour.line.per_job * behaviour.submit_share * slowness
    }

    pub fn submit(&mut self, pool: usize, cpus: u32, walltime: f64, now: f64) {
        let (joins, preempted_after) = self.take_in(pool, now);
        self.enqueue(pool, cpus, walltime, walltime.min(preempted_after), joins);
    }

    /// Submits, for the oracle of the lower bound, a job whose CPUs each start as soon as they can, and are never taken
    /// away. They ask for no time at all, and so fill any gap.
    pub fn submit_single_cpus(&mut self, pool: usize, cpus: u32) {
        let (joins, _) = self.take_in(pool, 0.0);
        for _ in 0..cpus {
            self.enqueue(pool, 1, 0.0, f64::INFINITY, joins);
        }
    }

    /// Has the scheduler take in one more job. Returns when the job joins the queue, which is never if it is lost, and after
    /// how long it is preempted. The n-th job of every rule, and of the oracle, has the same luck.
    fn take_in(&mut self, pool: usize, now: f64) -> (f64, f64) {
        let (slowness, _) = self.slowness(pool, now);
        let Queue { behaviour, taken_in, our_random, .. } = &mut self.queues[pool];
        *taken_in = taken_in.max(now) + behaviour.line.per_job * slowness;
        let joins = *taken_in + behaviour.line.base * slowness * log_normal(our_random, behaviour.sigma);
        let lost = our_random.f64() < behaviour.lost_jobs;
        (if lost { f64::INFINITY } else { joins }, exponential(our_random, behaviour.preempt_every))
    }

    fn enqueue(&mut self, pool: usize, cpus: u32, walltime: f64, lifetime: f64, joins: f64) {
        self.events.add(joins, (pool, Event::Joins(QueuedJob::Ours(self.jobs.len()))));
        self.jobs.push(Job { pool, cpus, status: Status::Queued, started: 0.0, held: 0.0, walltime, lifetime });
    }

    /// Ends a job that exits or is removed, and frees its CPUs.
    pub fn end(&mut self, job: usize, now: f64) {
        let Job { pool, cpus, status, started, .. } = self.jobs[job];
        if status == Status::Running {
            self.jobs[job].held = now - started;
        }
        self.jobs[job].status = Status::Ended;
        self.events.add(now, (pool, Event::Frees(if status == Status::Running { cpus } else { 0 })));
    }

    /// Lets time pass until something happens to a job of ours, or at most until `time`.
    pub fn next_by(&mut self, time: f64) -> Option<(f64, JobEvent)> {
        while self.job_events.is_empty() {
            let (now, (pool, event)) = self.events.pop_by(time)?;
            match event {
                Event::Joins(queued) => self.queues[pool].waiting.push_back(queued),
                Event::OtherJobArrives(log_index) => self.arrive(pool, log_index, now),
                Event::Frees(cpus) => self.queues[pool].free += cpus,
                Event::LifetimeEnds(job) => self.kill(job, now),
                Event::KillAll => self.kill_all(pool, now),
            }
            self.schedule(pool, now);
        }
        self.job_events.pop_front()
    }

    fn kill_all(&mut self, pool: usize, now: f64) {
        for job in 0..self.jobs.len() {
            if self.jobs[job].pool == pool {
                self.kill(job, now);
            }
        }
    }

    fn kill(&mut self, job: usize, now: f64) {
        if self.jobs[job].status == Status::Running {
            self.end(job, now);
            self.job_events.push_back((now, JobEvent::Killed(job)));
        }
    }

    /// Queues another user's job, and schedules the arrival of the next.
    fn arrive(&mut self, pool: usize, log_index: usize, now: f64) {
        let Queue { behaviour, their_random, waiting, .. } = &mut self.queues[pool];
        let next = match &behaviour.other_users {
            OtherUsers::None => return,
            OtherUsers::Random { gap, run, most_cpus } => {
                let mean_of_log_normal = (OTHER_USERS_SIGMA.powi(2) / 2.0).exp();
                let run = run * log_normal(their_random, OTHER_USERS_SIGMA) / mean_of_log_normal;
                waiting.push_back(QueuedJob::Other { cpus: their_random.u32(1..=*most_cpus), run });
                now + exponential(their_random, *gap)
            }
            OtherUsers::Logged { jobs, zero } => {
                let job = jobs[log_index];
                waiting.push_back(QueuedJob::Other { cpus: job.cpus.min(behaviour.cpus), run: job.end - job.start });
                jobs.get(log_index + 1).map_or(f64::INFINITY, |job| job.submit - zero)
            }
        };
        self.events.add(next, (pool, Event::OtherJobArrives(log_index + 1)));
    }

    /// The CPUs and the walltime that a job asks for. `None` if it has been removed.
    fn request(&self, job: QueuedJob) -> Option<(u32, f64)> {
        match job {
            QueuedJob::Ours(job) => {
                let Job { cpus, walltime, status, .. } = self.jobs[job];
                (status != Status::Ended).then_some((cpus, walltime))
            }
            QueuedJob::Other { cpus, run } => Some((cpus, OTHER_USERS_CAUTION * run)),
        }
    }

    fn start(&mut self, pool: usize, queued: QueuedJob, now: f64) {
        let queue = &mut self.queues[pool];
        match queued {
            QueuedJob::Ours(job) => {
                queue.free -= self.jobs[job].cpus;
                self.jobs[job].status = Status::Running;
                self.jobs[job].started = now;
                self.events.add(now + self.jobs[job].lifetime, (pool, Event::LifetimeEnds(job)));
                self.job_events.push_back((now, JobEvent::Started(job)));
            }
            QueuedJob::Other { cpus, run } => {
                queue.free -= cpus;
                self.events.add(now + run, (pool, Event::Frees(cpus)));
            }
        }
        if queue.behaviour.backfill {
            queue.bookings.push(Booking { job: queued, started: now });
        }
    }

    /// Starts jobs from the head of the queue for as long as they fit.
    fn schedule(&mut self, pool: usize, now: f64) {
        if self.has_incident(pool, Trouble::Halt, now) {
            return;
        }
        while let Some(&queued) = self.queues[pool].waiting.front() {
            match self.request(queued) {
                Some((cpus, _)) if cpus > self.queues[pool].free => return self.backfill(pool, cpus, now),
                Some(_) => self.start(pool, queued, now),
                None => {}
            }
            self.queues[pool].waiting.pop_front();
        }
    }

    /// By the walltimes of the running jobs, when so many CPUs will be free, and how many more will be free then.
    fn reservation(&mut self, pool: usize, cpus: u32, now: f64) -> (f64, u32) {
        self.queues[pool].bookings.retain(|booking| match booking.job {
            QueuedJob::Ours(job) => self.jobs[job].status == Status::Running,
            QueuedJob::Other { run, .. } => booking.started + run > now,
        });
        let end = |it: &Booking| self.request(it.job).map(|(cpus, walltime)| (it.started + walltime, cpus));
        let mut ends: Vec<_> = self.queues[pool].bookings.iter().filter_map(end).collect();
        ends.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut free = self.queues[pool].free;
        for (end, freed) in ends {
            free += freed;
            if free >= cpus {
                return (end.max(now), free - cpus);
            }
        }
        (now, 0)
    }

    /// Starts the jobs behind the first that fit now, and cannot delay it. The first job needs `first_cpus`.
    fn backfill(&mut self, pool: usize, first_cpus: u32, now: f64) {
        if !self.behaviour(pool).backfill || self.queues[pool].free == 0 {
            return;
        }
        let (reserved_at, mut spare) = self.reservation(pool, first_cpus, now);
        let mut position = 1;
        for _ in 0..BACKFILL_DEPTH {
            let Some(&queued) = self.queues[pool].waiting.get(position) else { return };
            if let Some((cpus, walltime)) = self.request(queued) {
                let ends_in_time = now + walltime <= reserved_at;
                if cpus > self.queues[pool].free || !(ends_in_time || cpus <= spare) {
                    position += 1;
                    continue;
                }
                spare -= if ends_in_time { 0 } else { cpus };
                self.start(pool, queued, now);
            }
            self.queues[pool].waiting.remove(position);
        }
    }
}
