//! Rivals that deal out packs of one size beforehand: to one pool, in turn, or by the paper's equation 1.
//!
//! They hear of everything at once, and know the pools' true A and B. When a job is killed or waits too long, its
//! unfinished tasks go to the next pool, and after a timeout any pool that has run out takes that pool's unsent packs.

use std::collections::VecDeque;

use super::agenda::Agenda;
use super::cluster::{Cluster, Notice, Status};
use super::scenario::Draw;
use crate::api::Objective;
use crate::model::Offer;
use crate::time::Span;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deal {
    Single(usize),
    RoundRobin,
    Static,
}

enum Event {
    Done { job: usize, task: usize },
    Timeout(usize),
}

type Pack = VecDeque<usize>;

struct Packed<'a> {
    draw: &'a Draw,
    deal: Deal,
    timeout: f64,
    cluster: Cluster,
    agenda: Agenda<Event>,
    unsent: Vec<VecDeque<Pack>>,
    /// The jobs and CPUs in flight on each pool.
    held: Vec<(u32, u32)>,
    /// Each job's waiting and running tasks.
    jobs: Vec<(Pack, Vec<usize>)>,
    /// The pools on which a job has timed out.
    shunned: Vec<usize>,
    turn: usize,
}

fn dealt(draw: &Draw, deal: Deal, size: usize) -> Vec<VecDeque<Pack>> {
    let tasks: Vec<_> = (0..draw.times.len()).collect();
    let pools: Vec<usize> = match deal {
        Deal::Single(pool) => vec![pool],
        Deal::RoundRobin => (0..draw.pools.len()).collect(),
        Deal::Static => {
            let offer = |pool: &super::scenario::SimPool| {
                let jobs = pool.width.cpu / pool.width.cpu_per_job.min(size as u32);
                Offer { line: pool.line, in_flight: 0, room: jobs.min(pool.width.jobs).into() }
            };
            let offers: Vec<_> = draw.pools.iter().map(offer).collect();
            let shares = Objective::MeanOverhead.share_in_waves(&offers, tasks.len().div_ceil(size) as u64);
            shares.iter().enumerate().flat_map(|(pool, jobs)| std::iter::repeat_n(pool, *jobs as usize)).collect()
        }
    };
    let mut unsent = vec![VecDeque::new(); draw.pools.len()];
    for (pack, pool) in tasks.chunks(size).zip(pools.iter().cycle()) {
        unsent[*pool].push_back(pack.iter().copied().collect());
    }
    unsent
}

/// When the last task ends.
pub fn packed(draw: &Draw, deal: Deal, size: usize, timeout: f64, deadline: f64) -> Option<f64> {
    let (cluster, unsent, held) = (draw.cluster.clone(), dealt(draw, deal, size), vec![(0, 0); draw.pools.len()]);
    let mut packed = Packed {
        draw,
        deal,
        timeout,
        cluster,
        agenda: Agenda::default(),
        unsent,
        held,
        jobs: Vec::new(),
        shunned: Vec::new(),
        turn: 0,
    };
    let (mut now, mut left) = (0.0, draw.times.len());
    while left > 0 {
        packed.send(now);
        if let Some((at, notice)) = packed.cluster.next_by(packed.agenda.next_time().min(deadline)) {
            now = at;
            match notice {
                Notice::Started(job) => packed.fill(job, now),
                Notice::Killed(job) => packed.end(job, false, now),
            }
            continue;
        }
        let (at, event) = packed.agenda.pop_by(deadline)?;
        now = at;
        match event {
            Event::Done { job, task } if packed.cluster.jobs[job].status == Status::Running => {
                left -= 1;
                packed.jobs[job].1.retain(|running| *running != task);
                packed.fill(job, now);
            }
            Event::Timeout(job) if packed.cluster.jobs[job].status == Status::Queued => packed.end(job, true, now),
            Event::Done { .. } | Event::Timeout(_) => {}
        }
    }
    Some(now)
}

impl Packed<'_> {
    fn send(&mut self, now: f64) {
        for (place, pool) in self.draw.pools.iter().enumerate() {
            let (jobs, cpus) = &mut self.held[place];
            let cpus_of = |pack: &Pack| pool.width.cpu_per_job.min(pack.len() as u32);
            let sources =
                [place].into_iter().chain(self.shunned.iter().copied().filter(|_| !self.shunned.contains(&place)));
            let fits =
                |pack: &Pack, jobs: u32, cpus: u32| jobs < pool.width.jobs && cpus + cpus_of(pack) <= pool.width.cpu;
            while let Some(pack) =
                sources.clone().find_map(|source| self.unsent[source].pop_front_if(|pack| fits(pack, *jobs, *cpus)))
            {
                (*jobs, *cpus) = (*jobs + 1, *cpus + cpus_of(&pack));
                self.cluster.submit(
                    place,
                    cpus_of(&pack),
                    pool.params.walltime.map_or(f64::INFINITY, Span::as_secs),
                    now,
                );
                self.agenda.add(now + self.timeout, Event::Timeout(self.jobs.len()));
                self.jobs.push((pack, Vec::new()));
            }
        }
    }

    fn fill(&mut self, job: usize, now: f64) {
        let (place, (waiting, running)) = (self.cluster.jobs[job], &mut self.jobs[job]);
        while let Some(task) = waiting.pop_front_if(|_| running.len() < place.cpus as usize) {
            running.push(task);
            self.agenda.add(self.cluster.end_of(place.pool, now, self.draw.times[task]), Event::Done { job, task });
        }
        if running.is_empty() {
            self.end(job, false, now);
        }
    }

    fn end(&mut self, job: usize, timed_out: bool, now: f64) {
        let (place, (waiting, running)) = (self.cluster.jobs[job], std::mem::take(&mut self.jobs[job]));
        self.cluster.end(job, now);
        self.held[place.pool] = (self.held[place.pool].0 - 1, self.held[place.pool].1 - place.cpus);
        let rest: Pack = running.into_iter().chain(waiting).collect();
        if timed_out && !self.shunned.contains(&place.pool) && !matches!(self.deal, Deal::Single(_)) {
            self.shunned.push(place.pool);
        }
        if !rest.is_empty() {
            let others = if matches!(self.deal, Deal::Single(_)) { 0 } else { self.unsent.len() - 1 };
            self.turn += 1;
            let pool = (place.pool + self.turn.checked_rem(others).map_or(0, |step| step + 1)) % self.unsent.len();
            self.unsent[pool].push_back(rest);
        }
    }
}
