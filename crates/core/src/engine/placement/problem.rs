//! The problem of placing one group of tasks: every job that could run them, and the split over those that ends soonest.
//!
//! To the solver, a job is one or more lanes: from some time on, so many tasks at once, each for so long. All spans here
//! count from now.

use std::collections::BTreeMap;
use std::ops::Range;

use super::estimate::PoolEstimate;
use super::take_back::Shortfall;
use super::timing::{Timing, running_tasks};
use super::{Snapshot, pools_named, workers};
use crate::engine::shards::{JobInShard, Shard};
use crate::engine::state::StepRef;
use crate::model::{Lane, RunTimes, split};
use crate::names::PoolName;
use crate::time::{Span, Time};

/// The inputs of so many unstarted tasks stand for those of all.
const TASKS_SAMPLED: usize = 64;

#[derive(Clone, Copy)]
pub enum CandidateKind<'a> {
    /// A job of the step that is no longer queued.
    Started(JobInShard<'a>),
    Queued(JobInShard<'a>),
    /// A job that could be submitted now.
    New,
    /// A job that could be submitted if another step gave up what it holds beyond its fair share.
    AfterPreemption,
    /// A job that could be submitted when a worker has joined.
    AfterBoot,
}

/// A job that the step has, or could get.
pub struct Candidate<'a> {
    /// An index into [`PlacementProblem::estimates`].
    pub pool: usize,
    pub kind: CandidateKind<'a>,
    pub slots: u32,
    /// How long one of the unstarted tasks takes in the job.
    pub run_time: Span,
    /// The job's own lanes. If it will end, the lane after these is that of the jobs which will take its place.
    lanes: Range<usize>,
    has_successors: bool,
}

impl<'a> Candidate<'a> {
    /// The job, if it exists.
    pub fn job(&self) -> Option<JobInShard<'a>> {
        match self.kind {
            CandidateKind::Started(job) | CandidateKind::Queued(job) => Some(job),
            CandidateKind::New | CandidateKind::AfterPreemption | CandidateKind::AfterBoot => None,
        }
    }

    pub fn is_started(&self) -> bool {
        matches!(self.kind, CandidateKind::Started(_))
    }

    fn all_lanes(&self) -> Range<usize> {
        self.lanes.start..self.lanes.end + usize::from(self.has_successors)
    }

    pub fn is_new(&self) -> bool {
        matches!(self.kind, CandidateKind::New)
    }
}

/// A lane that the split has given tasks.
pub struct UsedLane<'a> {
    pub pool: usize,
    pub lane: &'a Lane,
    pub tasks: u64,
}

pub struct PlacementProblem<'a> {
    step: StepRef<'a>,
    now: Time,
    estimates: Vec<PoolEstimate<'a>>,
    timing: Timing<'a>,
    candidates: Vec<Candidate<'a>>,
    lanes: Vec<Lane>,
    /// For each lane, the index of its pool.
    lane_pools: Vec<usize>,
    /// For each lane, how many tasks the split gives it.
    shares: Vec<u64>,
    /// When the last task of the split ends.
    finish: Span,
    /// When the last of the tasks ends that must stay in their jobs, and so are no part of the split.
    pinned_finish: Span,
}

impl<'a> PlacementProblem<'a> {
    /// A problem with an estimate for each of `pools`, and no candidate yet. New jobs have at most `most_slots`.
    pub fn new(snapshot: Snapshot<'a>, step: StepRef<'a>, pools: &[PoolName], most_slots: Option<u32>) -> Self {
        let mut shards = BTreeMap::<&PoolName, Vec<&Shard>>::new();
        for shard in step.own_shards() {
            shards.entry(&shard.intent().pool).or_default().push(shard);
        }
        let timing = Timing::new(step, pools, &shards, snapshot.now);
        let missing_input_bytes = missing_input_bytes(step, pools);
        let mut estimates = Vec::new();
        for (index, pool) in pools_named(snapshot.state, pools).enumerate() {
            let mut estimate = PoolEstimate::new(snapshot, step, pool, shards.remove(pool.name()).unwrap_or_default());
            estimate.most_slots = most_slots;
            estimate.run_time = timing.run_time(index, None, timing.unstarted_size());
            estimate.knows_run_time = timing.run_times().is_informed();
            estimate.missing_input_bytes = missing_input_bytes[index];
            estimates.push(estimate);
        }
        for index in 0..estimates.len() {
            estimates[index].workers = workers::offer(&estimates[index], &estimates, snapshot.now);
        }
        Self {
            step,
            now: snapshot.now,
            estimates,
            timing,
            candidates: Vec::new(),
            lanes: Vec::new(),
            lane_pools: Vec::new(),
            shares: Vec::new(),
            finish: Span::ZERO,
            pinned_finish: Span::ZERO,
        }
    }

    pub fn step(&self) -> StepRef<'a> {
        self.step
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn estimates(&self) -> &[PoolEstimate<'a>] {
        &self.estimates
    }

    pub fn estimate_of(&self, candidate: &Candidate<'_>) -> &PoolEstimate<'a> {
        &self.estimates[candidate.pool]
    }

    pub fn pool_names(&self) -> Vec<PoolName> {
        self.estimates.iter().map(|estimate| estimate.name().clone()).collect()
    }

    pub fn candidates(&self) -> &[Candidate<'a>] {
        &self.candidates
    }

    pub fn run_times(&self) -> &RunTimes {
        self.timing.run_times()
    }

    pub fn timing(&self) -> &Timing<'a> {
        &self.timing
    }

    /// How long one of the unstarted tasks takes in a job of this kind.
    pub fn run_time_in(&self, pool: usize, kind: CandidateKind<'a>) -> Span {
        match kind {
            CandidateKind::Started(it) => self.timing.run_time(pool, Some(it.job), self.timing.unstarted_size()),
            _ => self.estimates[pool].run_time,
        }
    }

    /// The same for a candidate, by evidence about its pool or its node alone.
    pub fn proven_run_time(&self, candidate: &Candidate<'_>) -> Span {
        self.timing.proven_run_time(candidate.pool, candidate.job().map(|it| it.job), self.timing.unstarted_size())
    }

    pub fn shortest_run_time(&self) -> Span {
        self.estimates.iter().map(|estimate| estimate.run_time).fold(Span::FOREVER, Span::min)
    }

    pub fn longest_lookahead(&self) -> Span {
        self.estimates.iter().map(PoolEstimate::lookahead).fold(Span::ZERO, Span::max)
    }

    /// How much longer each task that a job runs will take.
    pub fn remaining_run_times(&self, pool: usize, it: JobInShard<'a>) -> impl Iterator<Item = Span> {
        running_tasks(self.step, it, self.now).map(move |task| self.timing.remaining(pool, it.job, &task))
    }

    /// How many tasks have been asked back from the candidates, or are being moved, and have not come yet.
    pub fn recalled_tasks(&self) -> u64 {
        let jobs = self.candidates.iter().filter_map(Candidate::job);
        jobs.map(|it| it.job.tasks().recalled_count() + it.job.moving_count()).sum::<u64>()
            + self.step.shards.unstored_moves()
    }

    // Building.

    /// Adds a candidate with these lanes. If the job ends, in `end`, the jobs that would follow it get a lane too.
    pub fn add(
        &mut self,
        pool: usize,
        kind: CandidateKind<'a>,
        slots: u32,
        lanes: impl IntoIterator<Item = Lane>,
        end: Span,
    ) {
        let first = self.lanes.len();
        self.lanes.extend(lanes);
        let run_time = self.run_time_in(pool, kind);
        self.candidates.push(Candidate {
            pool,
            kind,
            slots,
            run_time,
            lanes: first..self.lanes.len(),
            has_successors: end.is_finite(),
        });
        if end.is_finite() {
            self.lanes.push(self.estimates[pool].successors(end, slots));
        }
        self.lane_pools.resize(self.lanes.len(), pool);
    }

    /// Notes that tasks which cannot be moved will end in `end`.
    pub fn note_pinned(&mut self, end: Span) {
        self.pinned_finish = self.pinned_finish.max(end);
    }

    /// `movable` says for each candidate how many of its waiting tasks could run elsewhere. A job that cannot be fed has room
    /// for only that many of the split's tasks, and only after it has run the others.
    pub fn pin_unmovable_tasks(&mut self, movable: &[u64]) {
        for (candidate, &movable) in self.candidates.iter().zip(movable) {
            if candidate.job().is_none_or(|it| it.job.is_open()) {
                continue;
            }
            for lane in self.lanes[candidate.lanes.clone()].iter_mut().filter(|lane| lane.most > movable) {
                lane.ready = lane.end(lane.most - movable);
                lane.most = movable;
                if lane.ready.is_finite() {
                    self.pinned_finish = self.pinned_finish.max(lane.ready);
                }
            }
        }
    }

    /// Lets the candidate with this index, and the jobs that would follow it, have at most so many tasks.
    pub fn limit(&mut self, candidate: usize, tasks: u64) {
        let lanes = &mut self.lanes[self.candidates[candidate].all_lanes()];
        let shares = split(lanes, tasks).shares;
        for (lane, share) in lanes.iter_mut().zip(shares) {
            lane.most = share;
        }
    }

    /// Splits so many tasks over the candidates.
    pub fn solve(&mut self, tasks: u64) {
        let best = split(&self.lanes, tasks);
        self.finish = best.finish;
        self.shares = best.shares;
    }

    // Reading the solution.

    pub fn finish(&self) -> Span {
        self.finish
    }

    pub fn pinned_finish(&self) -> Span {
        self.pinned_finish
    }

    /// When the last task of the split starts.
    pub fn last_start(&self) -> Span {
        self.used_lanes().map(|used| used.lane.end(used.tasks) - used.lane.run_time).fold(Span::ZERO, Span::max)
    }

    pub fn lanes_of(&self, candidate: &Candidate<'_>) -> &[Lane] {
        &self.lanes[candidate.lanes.clone()]
    }

    pub fn lanes_with_successors(&self, candidate: &Candidate<'_>) -> &[Lane] {
        &self.lanes[candidate.all_lanes()]
    }

    /// Every lane, with the index of its pool.
    pub fn lanes(&self) -> impl Iterator<Item = (usize, &Lane)> {
        self.lane_pools.iter().copied().zip(&self.lanes)
    }

    /// The candidates' own lanes with their proven run times, each with the number of tasks that the split gives it.
    pub fn proven_lanes(&self) -> impl Iterator<Item = (Lane, u64)> {
        self.candidates.iter().flat_map(move |candidate| {
            let run_time = self.proven_run_time(candidate);
            candidate.lanes.clone().map(move |lane| (Lane { run_time, ..self.lanes[lane] }, self.shares[lane]))
        })
    }

    pub fn used_lanes(&self) -> impl Iterator<Item = UsedLane<'_>> {
        let all = self.lanes().zip(&self.shares);
        all.filter(|(_, tasks)| **tasks > 0).map(|((pool, lane), tasks)| UsedLane { pool, lane, tasks: *tasks })
    }

    /// How many tasks the split gives a candidate.
    pub fn share(&self, candidate: &Candidate<'_>) -> u64 {
        self.shares[candidate.lanes.clone()].iter().sum()
    }

    /// How many tasks of its share a candidate would start within `time`.
    pub fn share_within(&self, candidate: &Candidate<'_>, time: Span) -> u64 {
        candidate.lanes.clone().map(|lane| self.shares[lane].min(self.lanes[lane].started_by(time))).sum()
    }

    /// When a candidate would end the next task that it is given.
    pub fn next_end(&self, candidate: &Candidate<'_>) -> Span {
        let ready = self.lanes_of(candidate).iter().map(|lane| lane.ready).fold(Span::FOREVER, Span::min);
        ready + candidate.run_time
    }

    /// So many `tasks` that a candidate lacks.
    pub fn shortfall(&self, candidate: &Candidate<'_>, tasks: u64) -> Shortfall {
        let run_time = self.proven_run_time(candidate);
        Shortfall { tasks, end: self.next_end(candidate) - candidate.run_time + run_time, run_time }
    }

    /// For each pool, the CPUs of the jobs that the split uses and that need another step to give way.
    pub fn owed_cpus(&self) -> BTreeMap<PoolName, u32> {
        let mut owed = BTreeMap::new();
        for candidate in &self.candidates {
            if matches!(candidate.kind, CandidateKind::AfterPreemption) && self.share(candidate) > 0 {
                let estimate = self.estimate_of(candidate);
                *owed.entry(estimate.name().clone()).or_default() += candidate.slots * estimate.shape.per_slot.cpu;
            }
        }
        owed
    }
}

/// For each of `pools`, about how many bytes of one task's inputs from earlier steps it does not have.
fn missing_input_bytes(step: StepRef<'_>, pools: &[PoolName]) -> Vec<u64> {
    let Some(plan) = step.step.plan().filter(|plan| !plan.needs.is_empty()) else { return vec![0; pools.len()] };
    let waiting =
        step.shards.live_jobs().flat_map(|it| it.job.tasks().waiting()).filter_map(|task| plan.tasks.index(task));
    let unstarted = step.ledger().fresh().iter().chain(step.ledger().to_retry()).chain(waiting);
    let sample: Vec<_> = unstarted.take(TASKS_SAMPLED).collect();
    step.sweep.earlier_steps(plan).missing_bytes(&sample, pools, &|pool| step.state.pools.keeps_outputs(pool))
}
