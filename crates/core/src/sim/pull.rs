//! Simulates the rival that has one queue of tasks, and pilot jobs on every pool that each pull the next task at no
//! cost.
//!
//! This rival is given more than a real one has: it learns of every start, end and kill at once, it knows whether a
//! task fits a pilot's walltime, and of idle pilots the fastest gets the work.

use std::collections::VecDeque;

use super::cluster::{Cluster, JobEvent, Status};
use super::event_queue::EventQueue;
use super::scenario::Draw;
use crate::time::Span;

enum Event {
    Done { pilot: usize, task: usize },
    Timeout(usize),
}

#[derive(Default)]
struct Pilot {
    tasks: Vec<usize>,
    walltime_ends: f64,
}

/// Our jobs on a pool.
#[derive(Clone, Copy, Default)]
struct InFlight {
    jobs: u32,
    cpus: u32,
    queued_cpus: u32,
}

struct Pull<'a> {
    draw: &'a Draw,
    most_cpus: u32,
    timeout: f64,
    cluster: Cluster,
    events: EventQueue<Event>,
    pending: VecDeque<usize>,
    pilots: Vec<Pilot>,
    in_flight: Vec<InFlight>,
    /// Pilots that have found the queue empty.
    idle: Vec<usize>,
}

/// Returns when the last task ends, unless that is after `deadline`. A pilot has at most `most_cpus` CPUs, and is
/// submitted again if it has been queued for `timeout`.
pub fn pull(draw: &Draw, most_cpus: u32, timeout: f64, deadline: f64) -> Option<f64> {
    let mut pull = Pull {
        draw,
        most_cpus,
        timeout,
        cluster: draw.cluster.clone(),
        events: EventQueue::default(),
        pending: (0..draw.times.len()).collect(),
        pilots: Vec::new(),
        in_flight: vec![InFlight::default(); draw.pools.len()],
        idle: Vec::new(),
    };
    let mut now = 0.0;
    let mut unfinished = draw.times.len();
    while unfinished > 0 {
        pull.send_pilots(now);
        if let Some((at, job_event)) = pull.cluster.next_by(pull.events.next_time().min(deadline)) {
            now = at;
            pull.handle(job_event, now);
            continue;
        }
        let (at, event) = pull.events.pop_by(deadline)?;
        now = at;
        match event {
            Event::Done { pilot, task } if pull.cluster.jobs[pilot].status == Status::Running => {
                unfinished -= 1;
                pull.pilots[pilot].tasks.retain(|running| *running != task);
                pull.start_tasks(pilot, now);
            }
            Event::Timeout(pilot) if pull.cluster.jobs[pilot].status == Status::Queued => {
                pull.in_flight[pull.cluster.jobs[pilot].pool].queued_cpus -= pull.cluster.jobs[pilot].cpus;
                pull.end(pilot, now);
            }
            Event::Done { .. } | Event::Timeout(_) => {}
        }
    }
    Some(now)
}

impl Pull<'_> {
    /// Each pool is asked for enough to run all that is pending, as far as its limits allow.
    fn send_pilots(&mut self, now: f64) {
        for (index, (pool, in_flight)) in self.draw.pools.iter().zip(&mut self.in_flight).enumerate() {
            while in_flight.jobs < pool.width.jobs
                && in_flight.cpus < pool.width.cpu
                && (in_flight.queued_cpus as usize) < self.pending.len()
            {
                let cpus = self.most_cpus.min(pool.width.cpu_per_job).min(pool.width.cpu - in_flight.cpus);
                in_flight.jobs += 1;
                in_flight.cpus += cpus;
                in_flight.queued_cpus += cpus;
                self.events.add(now + self.timeout, Event::Timeout(self.pilots.len()));
                self.pilots.push(Pilot::default());
                self.cluster.submit(index, cpus, pool.params.walltime.map_or(f64::INFINITY, Span::as_secs), now);
            }
        }
    }

    fn handle(&mut self, job_event: JobEvent, now: f64) {
        match job_event {
            JobEvent::Started(pilot) => {
                let job = self.cluster.jobs[pilot];
                self.in_flight[job.pool].queued_cpus -= job.cpus;
                self.pilots[pilot].walltime_ends =
                    now + self.draw.pools[job.pool].params.walltime.map_or(f64::INFINITY, Span::as_secs);
                self.start_tasks(pilot, now);
            }
            JobEvent::Killed(pilot) => {
                for task in std::mem::take(&mut self.pilots[pilot].tasks) {
                    self.pending.push_front(task);
                }
                self.end(pilot, now);
                // The idle pilots take the freed tasks, the fastest first.
                let mut idle = std::mem::take(&mut self.idle);
                let end_of_long_task =
                    |pilot: usize| self.cluster.end_of(self.cluster.jobs[pilot].pool, now, 1e3) as u64;
                idle.sort_by_key(|pilot| (end_of_long_task(*pilot), *pilot));
                idle.dedup();
                for pilot in idle {
                    self.start_tasks(pilot, now);
                }
            }
        }
    }

    fn start_tasks(&mut self, pilot: usize, now: f64) {
        let job = self.cluster.jobs[pilot];
        while job.status == Status::Running && self.pilots[pilot].tasks.len() < job.cpus as usize {
            let Some(&task) = self.pending.front() else {
                self.idle.push(pilot);
                return;
            };
            let end = self.cluster.end_of(job.pool, now, self.draw.times[task]);
            if end > self.pilots[pilot].walltime_ends {
                if self.pilots[pilot].tasks.is_empty() {
                    self.end(pilot, now);
                }
                return;
            }
            self.pending.pop_front();
            self.pilots[pilot].tasks.push(task);
            self.events.add(end, Event::Done { pilot, task });
        }
    }

    fn end(&mut self, pilot: usize, now: f64) {
        let job = self.cluster.jobs[pilot];
        self.in_flight[job.pool].jobs -= 1;
        self.in_flight[job.pool].cpus -= job.cpus;
        self.cluster.end(pilot, now);
    }
}
