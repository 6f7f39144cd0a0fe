//! A rival: one queue of tasks, and pilot jobs on every pool that each pull the next task at no cost.
//!
//! It is given more than a real one has: it hears of every start, end and kill at once, it knows whether a task fits
//! a pilot's walltime, and of idle pilots the fastest gets the work.

use std::collections::VecDeque;

use super::agenda::Agenda;
use super::cluster::{Cluster, Notice, Status};
use super::scenario::Draw;
use crate::time::Span;

enum Event {
    Done { pilot: usize, task: usize },
    Timeout(usize),
}

#[derive(Default)]
struct Pilot {
    tasks: Vec<usize>,
    until: f64,
}

/// Our jobs on a pool.
#[derive(Clone, Copy, Default)]
struct Held {
    jobs: u32,
    cpus: u32,
    queued_cpus: u32,
}

struct Pull<'a> {
    draw: &'a Draw,
    most_cpus: u32,
    timeout: f64,
    cluster: Cluster,
    agenda: Agenda<Event>,
    pending: VecDeque<usize>,
    pilots: Vec<Pilot>,
    held: Vec<Held>,
    /// Pilots that have found the queue empty.
    idle: Vec<usize>,
}

/// When the last task ends, with pilots of at most so many CPUs that are sent again after waiting for so long.
pub fn pull(draw: &Draw, most_cpus: u32, timeout: f64, deadline: f64) -> Option<f64> {
    let (cluster, pending) = (draw.cluster.clone(), (0..draw.times.len()).collect());
    let (agenda, held) = (Agenda::default(), vec![Held::default(); draw.pools.len()]);
    let mut pull =
        Pull { draw, most_cpus, timeout, cluster, agenda, pending, pilots: Vec::new(), held, idle: Vec::new() };
    let (mut now, mut left) = (0.0, draw.times.len());
    while left > 0 {
        pull.send_pilots(now);
        if let Some((at, notice)) = pull.cluster.next_by(pull.agenda.next_time().min(deadline)) {
            now = at;
            pull.hear(notice, now);
            continue;
        }
        let (at, event) = pull.agenda.pop_by(deadline)?;
        now = at;
        match event {
            Event::Done { pilot, task } if pull.cluster.jobs[pilot].status == Status::Running => {
                left -= 1;
                pull.pilots[pilot].tasks.retain(|running| *running != task);
                pull.fill(pilot, now);
            }
            Event::Timeout(pilot) if pull.cluster.jobs[pilot].status == Status::Queued => {
                pull.held[pull.cluster.jobs[pilot].pool].queued_cpus -= pull.cluster.jobs[pilot].cpus;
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
        for (place, (pool, held)) in self.draw.pools.iter().zip(&mut self.held).enumerate() {
            while held.jobs < pool.width.jobs
                && held.cpus < pool.width.cpu
                && (held.queued_cpus as usize) < self.pending.len()
            {
                let cpus = self.most_cpus.min(pool.width.cpu_per_job).min(pool.width.cpu - held.cpus);
                *held = Held { jobs: held.jobs + 1, cpus: held.cpus + cpus, queued_cpus: held.queued_cpus + cpus };
                self.agenda.add(now + self.timeout, Event::Timeout(self.pilots.len()));
                self.pilots.push(Pilot::default());
                self.cluster.submit(place, cpus, pool.params.walltime.map_or(f64::INFINITY, Span::as_secs), now);
            }
        }
    }

    fn hear(&mut self, notice: Notice, now: f64) {
        match notice {
            Notice::Started(pilot) => {
                let job = self.cluster.jobs[pilot];
                self.held[job.pool].queued_cpus -= job.cpus;
                self.pilots[pilot].until =
                    now + self.draw.pools[job.pool].params.walltime.map_or(f64::INFINITY, Span::as_secs);
                self.fill(pilot, now);
            }
            Notice::Killed(pilot) => {
                std::mem::take(&mut self.pilots[pilot].tasks)
                    .into_iter()
                    .for_each(|task| self.pending.push_front(task));
                self.end(pilot, now);
                let (mut idle, cluster) = (std::mem::take(&mut self.idle), &self.cluster);
                idle.sort_by_key(|pilot| (cluster.end_of(cluster.jobs[*pilot].pool, now, 1e3) as u64, *pilot));
                idle.dedup();
                idle.into_iter().for_each(|pilot| self.fill(pilot, now));
            }
        }
    }

    fn fill(&mut self, pilot: usize, now: f64) {
        let job = self.cluster.jobs[pilot];
        while job.status == Status::Running && self.pilots[pilot].tasks.len() < job.cpus as usize {
            let Some(&task) = self.pending.front() else { return self.idle.push(pilot) };
            let end = self.cluster.end_of(job.pool, now, self.draw.times[task]);
            if end > self.pilots[pilot].until {
                if self.pilots[pilot].tasks.is_empty() {
                    self.end(pilot, now);
                }
                return;
            }
            self.pilots[pilot].tasks.extend(self.pending.pop_front());
            self.agenda.add(end, Event::Done { pilot, task });
        }
    }

    fn end(&mut self, pilot: usize, now: f64) {
        let job = self.cluster.jobs[pilot];
        self.held[job.pool].jobs -= 1;
        self.held[job.pool].cpus -= job.cpus;
        self.cluster.end(pilot, now);
    }
}
