//! Simulates the rivals that assign packs of one size in advance: to one pool, in turn, or by the paper's equation 1.
//!
//! These rivals learn of every event at once, and know the pools' true A and B. When a job is killed or waits too long,
//! its unfinished tasks go to the next pool, and after a timeout any pool that has run out takes that pool's unsent
//! packs.

use std::collections::VecDeque;

use super::cluster::{Cluster, Job, JobEvent, Status};
use super::event_queue::EventQueue;
use super::scenario::{Draw, SimPool};
use crate::api::Objective;
use crate::model::{self, Offer};
use crate::time::Span;

/// How the packs are assigned to pools.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Distribution {
    Single(usize),
    RoundRobin,
    Static,
}

enum Event {
    Done { job: usize, task: usize },
    Timeout(usize),
}

/// The tasks of one job, as indexes into the draw's run times.
type Pack = VecDeque<usize>;

#[derive(Default)]
struct JobTasks {
    waiting: Pack,
    running: Vec<usize>,
}

/// What we have in flight on one pool.
#[derive(Clone, Copy, Default)]
struct InFlight {
    jobs: u32,
    cpus: u32,
}

struct Packed<'a> {
    draw: &'a Draw,
    distribution: Distribution,
    timeout: f64,
    cluster: Cluster,
    events: EventQueue<Event>,
    /// For each pool, the packs that are assigned to it and not yet submitted.
    unsent: Vec<VecDeque<Pack>>,
    in_flight: Vec<InFlight>,
    jobs: Vec<JobTasks>,
    /// The pools on which a job has timed out.
    avoided: Vec<usize>,
    /// How many packs have been reassigned, so that the other pools get them in turn.
    reassigned: usize,
}

fn assign_packs(draw: &Draw, distribution: Distribution, size: usize) -> Vec<VecDeque<Pack>> {
    let tasks: Vec<_> = (0..draw.times.len()).collect();
    let pools: Vec<usize> = match distribution {
        Distribution::Single(pool) => vec![pool],
        Distribution::RoundRobin => (0..draw.pools.len()).collect(),
        Distribution::Static => {
            let offer = |pool: &SimPool| {
                let jobs = pool.width.cpu / pool.width.cpu_per_job.min(size as u32);
                Offer { line: pool.line, in_flight: 0, room: jobs.min(pool.width.jobs).into() }
            };
            let offers: Vec<_> = draw.pools.iter().map(offer).collect();
            let shares = model::share_in_waves(Objective::MeanOverhead, &offers, tasks.len().div_ceil(size) as u64);
            shares.iter().enumerate().flat_map(|(pool, jobs)| std::iter::repeat_n(pool, *jobs as usize)).collect()
        }
    };
    let mut unsent = vec![VecDeque::new(); draw.pools.len()];
    for (pack, pool) in tasks.chunks(size).zip(pools.iter().cycle()) {
        unsent[*pool].push_back(pack.iter().copied().collect());
    }
    unsent
}

/// Returns when the last task ends, unless that is after `deadline`. A pack has `size` tasks, and a job that has been
/// queued for `timeout` is given up.
pub fn packed(draw: &Draw, distribution: Distribution, size: usize, timeout: f64, deadline: f64) -> Option<f64> {
    let mut packed = Packed {
        draw,
        distribution,
        timeout,
        cluster: draw.cluster.clone(),
        events: EventQueue::default(),
        unsent: assign_packs(draw, distribution, size),
        in_flight: vec![InFlight::default(); draw.pools.len()],
        jobs: Vec::new(),
        avoided: Vec::new(),
        reassigned: 0,
    };
    let mut now = 0.0;
    let mut unfinished = draw.times.len();
    while unfinished > 0 {
        packed.submit_packs(now);
        if let Some((at, event)) = packed.cluster.next_by(packed.events.next_time().min(deadline)) {
            now = at;
            match event {
                JobEvent::Started(job) => packed.start_tasks(job, now),
                JobEvent::Killed(job) => packed.end_job(job, now),
            }
            continue;
        }
        let (at, event) = packed.events.pop_by(deadline)?;
        now = at;
        match event {
            Event::Done { job, task } if packed.cluster.jobs[job].status == Status::Running => {
                unfinished -= 1;
                packed.jobs[job].running.retain(|running| *running != task);
                packed.start_tasks(job, now);
            }
            Event::Timeout(job) if packed.cluster.jobs[job].status == Status::Queued => packed.time_out(job, now),
            Event::Done { .. } | Event::Timeout(_) => {}
        }
    }
    Some(now)
}

impl Packed<'_> {
    /// Submits to each pool as many packs as its limits allow: its own first, and then those of avoided pools.
    fn submit_packs(&mut self, now: f64) {
        for (index, pool) in self.draw.pools.iter().enumerate() {
            let in_flight = &mut self.in_flight[index];
            let cpus_of = |pack: &Pack| pool.width.cpu_per_job.min(pack.len() as u32);
            let helped: &[usize] = if self.avoided.contains(&index) { &[] } else { &self.avoided };
            while in_flight.jobs < pool.width.jobs {
                let fits = |pack: &mut Pack| in_flight.cpus + cpus_of(pack) <= pool.width.cpu;
                let mut sources = std::iter::once(&index).chain(helped);
                let Some(pack) = sources.find_map(|source| self.unsent[*source].pop_front_if(fits)) else { break };
                in_flight.jobs += 1;
                in_flight.cpus += cpus_of(&pack);
                let walltime = pool.params.walltime.map_or(f64::INFINITY, Span::as_secs);
                self.cluster.submit(index, cpus_of(&pack), walltime, now);
                self.events.add(now + self.timeout, Event::Timeout(self.jobs.len()));
                self.jobs.push(JobTasks { waiting: pack, running: Vec::new() });
            }
        }
    }

    /// Fills a job's free CPUs, and ends the job if it has no task left.
    fn start_tasks(&mut self, job: usize, now: f64) {
        let Job { pool, cpus, .. } = self.cluster.jobs[job];
        let JobTasks { waiting, running } = &mut self.jobs[job];
        while running.len() < cpus as usize
            && let Some(task) = waiting.pop_front()
        {
            running.push(task);
            self.events.add(self.cluster.end_of(pool, now, self.draw.times[task]), Event::Done { job, task });
        }
        if running.is_empty() {
            self.end_job(job, now);
        }
    }

    fn uses_one_pool(&self) -> bool {
        matches!(self.distribution, Distribution::Single(_))
    }

    fn time_out(&mut self, job: usize, now: f64) {
        let pool = self.cluster.jobs[job].pool;
        if !self.avoided.contains(&pool) && !self.uses_one_pool() {
            self.avoided.push(pool);
        }
        self.end_job(job, now);
    }

    /// Ends a job, and assigns its unfinished tasks to another pool if there is one.
    fn end_job(&mut self, job: usize, now: f64) {
        let Job { pool, cpus, .. } = self.cluster.jobs[job];
        let JobTasks { waiting, running } = std::mem::take(&mut self.jobs[job]);
        self.cluster.end(job, now);
        self.in_flight[pool].jobs -= 1;
        self.in_flight[pool].cpus -= cpus;
        let unfinished: Pack = running.into_iter().chain(waiting).collect();
        if unfinished.is_empty() {
            return;
        }
        self.reassigned += 1;
        let pools = self.unsent.len();
        let offset = if self.uses_one_pool() || pools == 1 { 0 } else { 1 + self.reassigned % (pools - 1) };
        self.unsent[(pool + offset) % pools].push_back(unfinished);
    }
}
