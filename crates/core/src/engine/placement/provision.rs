//! Decides which new jobs to submit, and how many tasks each starts with.

use super::estimate::{MOST_BYTES_PER_ARRAY, MOST_TASKS_PER_PACK, PoolEstimate};
use super::problem::{Candidate, CandidateKind, PlacementProblem};
use super::take_back::Shortfall;
use crate::api::Objective;
use crate::model::{self, Lane, Line, Offer, split};
use crate::names::PoolName;
use crate::time::Span;

/// A submit command holds the frontend, and so delays every poll. An array is sized to take about this long.
const ARRAY_TIME: Span = Span::from_secs(8.0);
const FEWEST_JOBS_PER_ARRAY: usize = 8;
const MOST_JOBS_PER_ARRAY: usize = 100;
/// This keeps one submission, and its intent, to a few megabytes.
const MOST_TASKS_PER_ARRAY: u64 = 50_000;
/// While no run time is known, a job that can be fed starts with so many tasks for each slot.
const ROUNDS_WITHOUT_RUN_TIME: u64 = 4;

/// Like jobs for one pool, which are submitted together.
pub struct JobArray {
    pub pool: PoolName,
    /// How many tasks each job runs at once.
    pub slots: u32,
    /// For each job, how many tasks it starts with.
    pub pack_sizes: Vec<u64>,
    /// Whether the jobs will be sent more tasks as they run.
    pub is_fed: bool,
    /// Whether a job that is given more CPUs than it asked for runs more tasks at once.
    pub may_widen: bool,
    /// For how long a job is expected to work, if run times are known.
    pub expected_work: Option<Span>,
    /// How many more jobs are wanted on the pool, and will follow in later arrays.
    pub jobs_to_follow: usize,
}

/// A new job that the split calls for.
struct WantedJob<'a> {
    candidate: &'a Candidate<'a>,
    slots: u32,
    /// How many tasks the job starts with.
    pack: u64,
}

/// Returns the next arrays for each pool, and what jobs that cannot be fed would have taken if more tasks were `pending`.
/// `tasks` is how many the problem was solved for.
pub fn provision(problem: &PlacementProblem<'_>, tasks: u64, pending: &mut u64) -> (Vec<JobArray>, Vec<Shortfall>) {
    let by_mean = problem.step().policy().objective == Objective::MeanOverhead && *pending > 0;
    let mut wanted = if by_mean { for_mean_overhead(problem, *pending) } else { for_soonest_finish(problem) };

    // A job that has to wait for its pool's next array keeps its tasks from the other jobs all the same.
    let mut shortfalls = Vec::new();
    for job in &mut wanted {
        let given = job.pack.min(*pending);
        if !problem.estimate_of(job.candidate).feeds_jobs() {
            shortfalls.push(problem.shortfall(job.candidate, job.pack - given));
            job.slots = job.slots.min(given as u32);
        }
        job.pack = given;
        *pending -= given;
    }
    wanted.retain(|job| job.slots > 0);

    // The first tasks may be the largest, so they go to the pool that would end one soonest.
    let mut pools: Vec<_> = problem.estimates().iter().enumerate().collect();
    pools.sort_by_cached_key(|(pool, _)| wanted.iter().position(|job| job.candidate.pool == *pool));
    let mut arrays = Vec::new();
    for (pool, estimate) in pools {
        // Each of a pool's frontends gets one submission at a time.
        if estimate.free_submitters() > 0 {
            let spares = spare_jobs(problem, pool, tasks);
            let mut jobs: Vec<_> = wanted.iter().filter(|job| job.candidate.pool == pool).chain(&spares).collect();
            arrays.extend((0..estimate.free_submitters()).map_while(|_| next_array(problem, estimate, &mut jobs)));
        }
    }
    (arrays, shortfalls)
}

/// Takes the widest of the `jobs` that are wanted on one pool, as many as one submission takes.
fn next_array(
    problem: &PlacementProblem<'_>,
    estimate: &PoolEstimate<'_>,
    jobs: &mut Vec<&WantedJob<'_>>,
) -> Option<JobArray> {
    let slots = jobs.iter().map(|job| job.slots).max()?;
    let largest_pack = jobs.iter().map(|job| job.pack).fold(1, u64::max);
    let by_time =
        ((ARRAY_TIME / estimate.pool.delay_per_job()) as usize).clamp(FEWEST_JOBS_PER_ARRAY, MOST_JOBS_PER_ARRAY);
    let most_tasks = MOST_TASKS_PER_ARRAY.min(MOST_BYTES_PER_ARRAY / estimate.bytes_per_task().max(1));
    let by_size = (most_tasks / largest_pack).max(1) as usize;
    let most_jobs = by_time.min(by_size).min(estimate.pool.largest_array() as usize);
    let pack_sizes: Vec<_> =
        jobs.extract_if(.., |job| job.slots == slots).take(most_jobs).map(|job| job.pack).collect();
    let is_fed = estimate.feeds_jobs();
    let work = if is_fed { problem.finish() } else { largest_pack.div_ceil(slots.into()) as f64 * estimate.run_time };
    Some(JobArray {
        pool: estimate.name().clone(),
        slots,
        jobs_to_follow: jobs.len(),
        pack_sizes,
        is_fed,
        may_widen: estimate.may_widen_jobs(),
        expected_work: estimate.knows_run_time.then_some(work),
    })
}

fn new_candidates<'a>(problem: &'a PlacementProblem<'a>) -> impl Iterator<Item = &'a Candidate<'a>> {
    problem.candidates().iter().filter(|candidate| candidate.is_new())
}

/// How many tasks a new job starts with. One that can be fed gets only what it needs until we can have seen it begin.
fn first_pack(estimate: &PoolEstimate<'_>, slots: u32, share: u64) -> u64 {
    if let Some(tasks) = estimate.step.policy().tasks_per_job {
        return tasks.into();
    }
    if !estimate.feeds_jobs() {
        return share;
    }
    let frontend_is_held = if estimate.pool.has_scheduler() { ARRAY_TIME } else { Span::ZERO };
    let unseen_for = estimate.lookahead().max(estimate.new_job_wait(0) / 5.0) + frontend_is_held;
    let rounds =
        if estimate.knows_run_time { (unseen_for / estimate.run_time) as u64 + 1 } else { ROUNDS_WITHOUT_RUN_TIME };
    share.min(rounds.saturating_mul(slots.into())).min(MOST_TASKS_PER_PACK)
}

/// Every new job that has a share of the split, in the order in which they would end their first tasks.
fn for_soonest_finish<'a>(problem: &'a PlacementProblem<'a>) -> Vec<WantedJob<'a>> {
    let mut wanted = Vec::new();
    for candidate in new_candidates(problem) {
        let share = problem.share(candidate);
        if share > 0 {
            let pack = first_pack(problem.estimate_of(candidate), candidate.slots, share);
            wanted.push(WantedJob { candidate, slots: u64::from(candidate.slots).min(share.max(pack)) as u32, pack });
        }
    }
    wanted.sort_by(|a, b| problem.next_end(a.candidate).total_cmp(&problem.next_end(b.candidate)));
    wanted
}

/// The rule of Glatard, Montagnat and Pennec: jobs of one size, no larger than it takes to use every candidate, are split
/// over the pools by their equation 1.
fn for_mean_overhead<'a>(problem: &'a PlacementProblem<'a>, pending: u64) -> Vec<WantedJob<'a>> {
    let candidates_on = |pool| new_candidates(problem).filter(move |candidate| candidate.pool == pool);
    let largest = problem.estimates().iter().map(|it| it.max_tasks_per_job(it.slots_per_job())).max().unwrap_or(1);
    let even = pending.div_ceil(new_candidates(problem).count().max(1) as u64).clamp(1, largest);
    let pack = problem.step().policy().tasks_per_job.map_or(even, u64::from);
    let offer = |(pool, estimate): (usize, &PoolEstimate<'_>)| {
        let model = estimate.pool.delay_model();
        let line = Line { base: model.base.max(estimate.standstill().as_secs()), ..model };
        Offer { line, in_flight: estimate.usage.jobs, room: candidates_on(pool).count() as u64 }
    };
    let offers: Vec<_> = problem.estimates().iter().enumerate().map(offer).collect();
    let jobs_per_pool = model::share(Objective::MeanOverhead, &offers, pending.div_ceil(pack));
    let taken = jobs_per_pool.into_iter().enumerate().flat_map(|(pool, jobs)| candidates_on(pool).take(jobs as usize));
    taken.map(|candidate| WantedJob { candidate, slots: candidate.slots.min(pack as u32), pack }).collect()
}

/// The further jobs that a pool would need if no other pool's queue moved. They carry no task, and cost only a place in the
/// queue. None is asked for that would start long after the split's last task, unless the split rests on a guess.
fn spare_jobs<'a>(problem: &'a PlacementProblem<'a>, pool: usize, tasks: u64) -> Vec<WantedJob<'a>> {
    let estimate = &problem.estimates()[pool];
    let is_unused = |it: &Candidate<'_>| it.pool == pool && it.is_new() && problem.share(it) == 0;
    let suits = estimate.feeds_jobs()
        && estimate.pool.has_scheduler()
        && !estimate.is_used_sparingly()
        && estimate.most_slots.is_none()
        && estimate.run_time < 2.0 * problem.shortest_run_time()
        && !problem.step().has_limited_width();
    if !suits || !problem.candidates().iter().any(is_unused) {
        return Vec::new();
    }
    let awaited = problem.candidates().iter().filter(|it| !it.is_started() && problem.share(it) > 0);
    let doubt = |it: &Candidate<'_>| {
        let pool = problem.estimate_of(it).pool;
        if pool.delay_is_a_guess() || pool.queue().has_lost_a_job() {
            Span::FOREVER
        } else {
            4.0 * pool.queue().spread()
        }
    };
    let latest_useful_start = 2.0 * problem.last_start() + awaited.map(doubt).fold(Span::ZERO, Span::max);

    // The tasks are split again, over the jobs that have started and this pool's others, which are assumed to be lucky.
    let mut lanes = Vec::new();
    let mut unused = Vec::new();
    let mut new_jobs_ahead = 0;
    for candidate in problem.candidates().iter().filter(|it| it.is_started() || it.pool == pool) {
        let wait = match candidate.kind {
            CandidateKind::New => {
                new_jobs_ahead += 1;
                estimate.new_job_wait(new_jobs_ahead - 1)
            }
            CandidateKind::Queued(it) if it.job.is_open() => estimate.remaining_wait(it),
            CandidateKind::Queued(_) | CandidateKind::Started(_) => {
                lanes.extend(problem.lanes_of(candidate));
                continue;
            }
            CandidateKind::AfterPreemption | CandidateKind::AfterBoot => continue,
        };
        let lucky_wait = (wait - estimate.pool.queue().spread()).max(wait / 2.0);
        if is_unused(candidate) && lucky_wait < latest_useful_start {
            unused.push((candidate, lanes.len()));
        }
        lanes.push(Lane::new(lucky_wait, candidate.slots, estimate.run_time));
    }
    if unused.is_empty() {
        return Vec::new();
    }
    let shares = split(&lanes, tasks).shares;
    let spare = |(candidate, lane): (&'a Candidate<'a>, usize)| {
        let slots = u64::from(candidate.slots).min(shares[lane]) as u32;
        (slots > 0).then_some(WantedJob { candidate, slots, pack: 0 })
    };
    unused.into_iter().filter_map(spare).collect()
}
