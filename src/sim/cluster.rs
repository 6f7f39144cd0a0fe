//! Batch systems with real queues: so many CPUs, first come first served, shared with other users.

use std::collections::VecDeque;
use std::sync::Arc;

use super::agenda::Agenda;
use super::scenario::{exponential, log_normal};
use super::world::Trouble;
use crate::model::{Line, LoggedJob};

/// Other users have had the queues for so long when the Sweep comes: a log's time, and so many of their run times.
const LOG_WARM_UP: f64 = 3.0 * 86_400.0;
const WARM_UP_RUNS: f64 = 30.0;
const OTHERS_SIGMA: f64 = 1.0;

#[derive(Clone)]
pub enum Others {
    None,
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

#[derive(Clone)]
pub struct Physics {
    pub cpus: u32,
    pub line: Line,
    pub submit_share: f64,
    /// Of the logarithm of the base delay.
    pub sigma: f64,
    pub speed: f64,
    pub lost_jobs: f64,
    pub lost_replies: f64,
    pub preempt_every: f64,
    pub others: Others,
}

#[derive(Clone, Copy)]
pub struct Spell {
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
    /// The longest that it runs.
    life: f64,
}

/// News of one of our jobs, which are numbered from 0 in the order of their submission.
#[derive(Debug, Clone, Copy)]
pub enum Notice {
    Started(usize),
    Killed(usize),
}

#[derive(Clone, Copy)]
enum Waiter {
    Ours(usize),
    Other { cpus: u32, run: f64 },
}

#[derive(Clone, Copy)]
enum Event {
    Joins(Waiter),
    /// Another user's job, with its place in the log.
    Arrives(usize),
    Frees(u32),
    Dies(usize),
    KillAll,
}

#[derive(Clone)]
struct Queue {
    physics: Physics,
    spells: Vec<Spell>,
    free: u32,
    waiting: VecDeque<Waiter>,
    /// When the scheduler has taken in all that was submitted.
    taken_in: f64,
    /// Apart, so that what we do changes nothing of what the others do.
    our_luck: fastrand::Rng,
    their_luck: fastrand::Rng,
}

#[derive(Clone)]
pub struct Cluster {
    pub jobs: Vec<Job>,
    queues: Vec<Queue>,
    agenda: Agenda<(usize, Event)>,
    notices: VecDeque<(f64, Notice)>,
}

impl Cluster {
    pub fn new(pools: Vec<Physics>, random: &mut fastrand::Rng) -> Self {
        let mut cluster =
            Self { jobs: Vec::new(), queues: Vec::new(), agenda: Agenda::default(), notices: VecDeque::new() };
        for (pool, physics) in pools.into_iter().enumerate() {
            match &physics.others {
                Others::None => {}
                Others::Random { run, .. } => cluster.agenda.add(-WARM_UP_RUNS * run, (pool, Event::Arrives(0))),
                Others::Logged { jobs, zero } => {
                    let first = jobs.partition_point(|job| job.submit < zero - LOG_WARM_UP);
                    cluster.agenda.add(
                        jobs.get(first).map_or(f64::INFINITY, |job| job.submit - zero),
                        (pool, Event::Arrives(first)),
                    );
                }
            }
            let (free, our_luck, their_luck) = (physics.cpus, random.fork(), random.fork());
            let (spells, waiting) = (Vec::new(), VecDeque::new());
            cluster.queues.push(Queue { physics, spells, free, waiting, taken_in: 0.0, our_luck, their_luck });
        }
        cluster.next_by(0.0);
        cluster
    }

    pub fn befall(&mut self, pool: usize, spell: Spell) {
        self.queues[pool].spells.push(spell);
        match spell.kind {
            Trouble::Kill => self.agenda.add(spell.from, (pool, Event::KillAll)),
            Trouble::Halt => self.agenda.add(spell.until, (pool, Event::Frees(0))),
            Trouble::Slow | Trouble::Unreachable => {}
        }
    }

    pub fn physics(&self, pool: usize) -> &Physics {
        &self.queues[pool].physics
    }

    pub fn spells(&self, pool: usize, kind: Trouble) -> impl Iterator<Item = &Spell> {
        self.queues[pool].spells.iter().filter(move |spell| spell.kind == kind)
    }

    pub fn suffers(&self, pool: usize, kind: Trouble, now: f64) -> bool {
        self.spells(pool, kind).any(|spell| (spell.from..spell.until).contains(&now))
    }

    /// How many times slower than usual the pool is, and until when.
    fn slowness(&self, pool: usize, now: f64) -> (f64, f64) {
        self.spells(pool, Trouble::Slow).fold((1.0, f64::INFINITY), |(factor, until), spell| match now {
            _ if now < spell.from => (factor, until.min(spell.from)),
            _ if now < spell.until => (factor * spell.factor, until.min(spell.until)),
            _ => (factor, until),
        })
    }

    /// When a task that starts now would end.
    pub fn end_of(&self, pool: usize, now: f64, work: f64) -> f64 {
        let (slowness, until) = self.slowness(pool, now);
        let speed = self.physics(pool).speed / slowness;
        if now + work / speed <= until {
            now + work / speed
        } else {
            self.end_of(pool, until, work - (until - now) * speed)
        }
    }

    /// The work that one CPU does between two times.
    pub fn work_between(&self, pool: usize, from: f64, to: f64) -> f64 {
        let (slowness, until) = self.slowness(pool, from);
        let work = (to.min(until) - from).max(0.0) * self.physics(pool).speed / slowness;
        if to <= until { work } else { work + self.work_between(pool, until, to) }
    }

    /// For how long the submit command holds the frontend, for each job.
    pub fn command_time(&self, pool: usize, now: f64) -> f64 {
        self.physics(pool).line.per_job * self.physics(pool).submit_share * self.slowness(pool, now).0
    }

    pub fn submit(&mut self, pool: usize, cpus: u32, walltime: f64, now: f64) {
        let joins = self.take_in(pool, now);
        let Queue { physics, our_luck, .. } = &mut self.queues[pool];
        let life = walltime.min(exponential(our_luck, physics.preempt_every));
        self.enqueue(Job { pool, cpus, status: Status::Queued, life }, joins);
    }

    /// For the oracle: a job whose CPUs each start as soon as they can, and are never taken away.
    pub fn submit_loose(&mut self, pool: usize, cpus: u32) {
        let joins = self.take_in(pool, 0.0);
        (0..cpus).for_each(|_| self.enqueue(Job { pool, cpus: 1, status: Status::Queued, life: f64::INFINITY }, joins));
    }

    /// When a job joins the queue.
    fn take_in(&mut self, pool: usize, now: f64) -> f64 {
        let (slowness, _) = self.slowness(pool, now);
        let Queue { physics, taken_in, our_luck, .. } = &mut self.queues[pool];
        *taken_in = taken_in.max(now) + physics.line.per_job * slowness;
        let joins = *taken_in + physics.line.base * slowness * log_normal(our_luck, physics.sigma);
        let lost = our_luck.f64() < physics.lost_jobs;
        if lost { f64::INFINITY } else { joins }
    }

    fn enqueue(&mut self, job: Job, joins: f64) {
        self.agenda.add(joins, (job.pool, Event::Joins(Waiter::Ours(self.jobs.len()))));
        self.jobs.push(job);
    }

    /// The job exits, or is removed.
    pub fn end(&mut self, job: usize, now: f64) {
        let Job { pool, cpus, status, .. } = self.jobs[job];
        self.jobs[job].status = Status::Ended;
        self.agenda.add(now, (pool, Event::Frees(if status == Status::Running { cpus } else { 0 })));
    }

    /// Lets time pass until there is news of a job of ours, or at most until then.
    pub fn next_by(&mut self, time: f64) -> Option<(f64, Notice)> {
        while self.notices.is_empty() {
            let (now, (pool, event)) = self.agenda.pop_by(time)?;
            match event {
                Event::Joins(waiter) => self.queues[pool].waiting.push_back(waiter),
                Event::Arrives(place) => self.arrive(pool, place, now),
                Event::Frees(cpus) => self.queues[pool].free += cpus,
                Event::Dies(job) => self.kill(job, now),
                Event::KillAll => {
                    (0..self.jobs.len()).for_each(|job| _ = (self.jobs[job].pool == pool).then(|| self.kill(job, now)))
                }
            }
            self.schedule(pool, now);
        }
        self.notices.pop_front()
    }

    fn kill(&mut self, job: usize, now: f64) {
        if self.jobs[job].status == Status::Running {
            self.end(job, now);
            self.notices.push_back((now, Notice::Killed(job)));
        }
    }

    fn arrive(&mut self, pool: usize, place: usize, now: f64) {
        let Queue { physics, their_luck, waiting, .. } = &mut self.queues[pool];
        let (cpus, run, next) = match &physics.others {
            Others::None => return,
            Others::Random { gap, run, most_cpus } => {
                let run = run * log_normal(their_luck, OTHERS_SIGMA) / (OTHERS_SIGMA.powi(2) / 2.0).exp();
                (their_luck.u32(1..=*most_cpus), run, now + exponential(their_luck, *gap))
            }
            Others::Logged { jobs, zero } => {
                let next = jobs.get(place + 1).map_or(f64::INFINITY, |job| job.submit - zero);
                (jobs[place].cpus.min(physics.cpus), jobs[place].end - jobs[place].start, next)
            }
        };
        waiting.push_back(Waiter::Other { cpus, run });
        self.agenda.add(next, (pool, Event::Arrives(place + 1)));
    }

    fn schedule(&mut self, pool: usize, now: f64) {
        if self.suffers(pool, Trouble::Halt, now) {
            return;
        }
        let queue = &mut self.queues[pool];
        while let Some(&waiter) = queue.waiting.front() {
            match waiter {
                Waiter::Ours(job) if self.jobs[job].status == Status::Ended => {}
                Waiter::Ours(job) if self.jobs[job].cpus <= queue.free => {
                    queue.free -= self.jobs[job].cpus;
                    self.jobs[job].status = Status::Running;
                    self.agenda.add(now + self.jobs[job].life, (pool, Event::Dies(job)));
                    self.notices.push_back((now, Notice::Started(job)));
                }
                Waiter::Other { cpus, run } if cpus <= queue.free => {
                    queue.free -= cpus;
                    self.agenda.add(now + run, (pool, Event::Frees(cpus)));
                }
                _ => return,
            }
            queue.waiting.pop_front();
        }
    }
}
