//! Makes one summary of a Sweep, in words and small enough for a status, from the engine's view of its steps.

use crate::api::{Failure, PoolShare, SearchStatus, ShardSpec, ShardStatus, SpendingStatus, StepStatus, TaskCounts};
use crate::engine::{FailureView, ShareView, StepPhase, StepView, SweepView};
use crate::names::ShardName;
use crate::reason::{Lateness, Note, Obstacle, StopReason};
use crate::reuse::Reruns;
use crate::text::clip;
use crate::time::Time;

// These keep a status small, whatever the number of failures, parameters and pools.
const FAILURES_SHOWN: usize = 10;
const NOTES_SHOWN: usize = 10;
const POOLS_SHOWN: usize = 32;
const PARAMETERS_SHOWN: usize = 12;
/// The characters that the values of one failure's parameters share.
const PARAMETER_CHARS: usize = 300;
const REASON_CHARS: usize = 300;
/// The length of a reason that ends with the last lines of a log.
const LOG_CHARS: usize = 800;

/// How far a whole Sweep has got.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Progress {
    /// The Sweep's outcomes are being read, or its pools are being reached for the first time.
    #[default]
    Starting,
    /// No pool can take the Sweep's work, for these reasons.
    Waiting(String),
    Running,
    Suspended,
    /// Every task has ended or been skipped, or a search has reached its goal.
    Ended,
    /// Failures have stopped the Sweep, for this reason.
    Stopped(String),
}

impl Progress {
    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Ended | Self::Stopped(_))
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SweepSummary {
    pub progress: Progress,
    pub tasks: TaskCounts,
    pub search: Option<SearchStatus>,
    /// When the last task is expected to end.
    pub finish: Option<Time>,
    pub deadline: Option<Time>,
    /// Set if the Sweep is expected to end after its deadline.
    pub lateness: Option<Lateness>,
    pub spending: Option<SpendingStatus>,
    pub pools: Vec<PoolShare>,
    /// Empty for a Sweep with a single `task`.
    pub steps: Vec<StepStatus>,
    /// For each pool that can take no work, a sentence on why.
    pub obstacles: Vec<String>,
    pub failures: Vec<Failure>,
    pub shards: Vec<(ShardName, ShardSpec, ShardStatus)>,
    /// For each shard that cannot be cleaned up now, a phrase on why.
    pub leftovers: Vec<String>,
    /// The tasks whose successes no longer counted when the Sweep was last read from the store.
    pub reruns: Reruns,
    /// Sentences on what was not kept, and what was damaged.
    pub notes: Vec<String>,
    /// Those of the `notes` that are about a search.
    pub search_notes: Vec<String>,
}

impl From<SweepView> for SweepSummary {
    fn from(view: SweepView) -> Self {
        let (deadline, spending, is_beyond_budget) = (view.deadline, view.spending, view.is_beyond_budget);
        let summary = if view.is_workflow { of_workflow(view) } else { of_single_task(view) };
        let is_late =
            deadline.is_some_and(|deadline| summary.finish.map_or(is_beyond_budget, |finish| finish > deadline));
        let has_budget = spending.is_some_and(|spending| spending.budget.is_some());
        let lateness = if has_budget { Lateness::PoolsOrBudgetTooSmall } else { Lateness::PoolsTooSlow };
        Self { deadline, lateness: is_late.then_some(lateness), spending: spending.map(rounded), ..summary }
    }
}

/// Rounds an amount to so many significant digits.
pub fn to_digits(amount: f64, digits: usize) -> f64 {
    format!("{amount:.*e}", digits - 1).parse().unwrap_or(amount)
}

/// Few digits keep a status from changing with every second. No figure is rounded up beyond the budget.
fn rounded(SpendingStatus { spent, forecast, budget }: SpendingStatus) -> SpendingStatus {
    let most = budget.unwrap_or(f64::INFINITY).max(spent);
    let spent = to_digits(spent, 3).min(most);
    SpendingStatus { spent, forecast: forecast.map(|forecast| to_digits(forecast, 2).min(most).max(spent)), budget }
}

fn is_finished(phase: StepPhase) -> bool {
    matches!(phase, StepPhase::Ended | StepPhase::Stopped(_))
}

fn of_single_task(view: SweepView) -> SweepSummary {
    let mut steps = view.steps.into_iter().map(of_step);
    let mut summary = steps.next().unwrap_or_default();
    // Steps that an edit has dropped may still have jobs.
    for dropped in steps {
        if summary.progress.is_finished() && !dropped.progress.is_finished() {
            summary.progress = Progress::Running;
        }
        summary.shards.extend(dropped.shards);
        summary.leftovers.extend(dropped.leftovers);
    }
    summary
}

/// Of several steps, the first with the highest rank speaks for the Sweep.
fn rank(phase: StepPhase) -> u8 {
    match phase {
        StepPhase::Ended => 0,
        StepPhase::Stopped(_) => 1,
        StepPhase::WaitingForInputs => 2,
        StepPhase::WaitingForPool => 3,
        StepPhase::Starting => 4,
        StepPhase::Running => 5,
        StepPhase::Suspended => 6,
        StepPhase::Loading => 7,
    }
}

fn of_workflow(view: SweepView) -> SweepSummary {
    let unfinished = view.steps.iter().filter(|step| !is_finished(step.phase));
    let finishes: Option<Vec<Time>> = unfinished.map(|step| step.finish).collect();
    let finish = finishes.and_then(|all| all.into_iter().reduce(Time::max)).filter(|_| !view.may_get_more_tasks);
    let mut summary = SweepSummary { progress: Progress::Ended, finish, ..SweepSummary::default() };
    let mut highest_rank = 0;
    for step in view.steps {
        let (name, phase, definition) = (step.id.name().to_string(), step.phase, step.definition.clone());
        let own = of_step(step);
        if let Some(definition) = definition {
            let has_no_pool = own.tasks.pending > 0 && own.obstacles.len() >= own.pools.len();
            let message = definition.err().or(own.obstacles.first().filter(|_| has_no_pool).cloned());
            let message = message.map(|message| clip(&message, REASON_CHARS));
            summary.steps.push(StepStatus { name: name.clone(), tasks: own.tasks, message });
        }
        if rank(phase) > highest_rank {
            highest_rank = rank(phase);
            summary.progress = match &own.progress {
                Progress::Waiting(why) => Progress::Waiting(said_of_step(&name, why)),
                other => other.clone(),
            };
        }
        let is_placing = own.tasks.pending + own.tasks.queued > 0 && phase != StepPhase::WaitingForInputs;
        add_step(&mut summary, &name, own, is_placing);
    }
    if summary.progress == Progress::Ended && view.may_get_more_tasks {
        summary.progress = Progress::Running;
    }
    summary.pools.sort_by(|a, b| a.name.cmp(&b.name));
    summary.pools.truncate(POOLS_SHOWN);
    summary.failures.truncate(FAILURES_SHOWN);
    summary.notes.truncate(NOTES_SHOWN);
    summary
}

/// Adds one step's summary to that of its Sweep. A pool shows the reason of the last step that `is_placing` tasks.
fn add_step(all: &mut SweepSummary, name: &str, step: SweepSummary, is_placing: bool) {
    add_counts(&mut all.tasks, step.tasks);
    for share in step.pools {
        let reason = share.reason.as_ref().map(|reason| said_of_step(name, reason));
        let Some(sum) = all.pools.iter_mut().find(|known| known.name == share.name) else {
            all.pools.push(PoolShare { reason, ..share });
            continue;
        };
        sum.queued += share.queued;
        sum.running += share.running;
        sum.succeeded += share.succeeded;
        sum.failed += share.failed;
        if sum.reason.is_none() || is_placing {
            sum.reason = reason;
        }
    }
    for failure in step.failures {
        all.failures.push(Failure { step: Some(name.into()), message: with_step_fields(&failure.message), ..failure });
    }
    all.obstacles.extend(step.obstacles.iter().map(|why| said_of_step(name, why)));
    all.notes.extend(step.notes.iter().map(|note| said_of_step(name, note)));
    all.shards.extend(step.shards);
    all.leftovers.extend(step.leftovers);
    all.reruns.include(&step.reruns);
}

fn add_counts(all: &mut TaskCounts, more: TaskCounts) {
    all.total += more.total;
    all.pending += more.pending;
    all.queued += more.queued;
    all.running += more.running;
    all.succeeded += more.succeeded;
    all.pruned += more.pruned;
    all.failed += more.failed;
    all.skipped += more.skipped;
    all.reused += more.reused;
}

/// Messages name a task's fields as `spec.task.FIELD`, and outcomes store them so. A step has those fields itself.
fn with_step_fields(words: &str) -> String {
    words.replace("spec.task.", "the step's ")
}

fn said_of_step(step: &str, words: &str) -> String {
    format!("step {step}: {}", with_step_fields(words))
}

/// The summary that a Sweep would have if this were its only step.
fn of_step(step: StepView) -> SweepSummary {
    let obstacle = |(pool, why): &(_, Obstacle)| {
        let most =
            if matches!(why, Obstacle::Fault(it) if it.kind.is_of_one_step()) { LOG_CHARS } else { REASON_CHARS };
        format!("pool {pool}: {}", clip(&why.to_string(), most))
    };
    let obstacles: Vec<_> = step.obstacles.iter().map(obstacle).collect();
    let has_no_score = step.search.as_ref().is_some_and(|search| search.best.is_none());
    let progress = match step.phase {
        StepPhase::Loading | StepPhase::Starting => Progress::Starting,
        StepPhase::WaitingForPool if obstacles.is_empty() => Progress::Waiting(
            "there is no BackendPool that is not explicitOnly; create one, or name one in spec.pools".into(),
        ),
        StepPhase::WaitingForPool => Progress::Waiting(obstacles.join("; ")),
        StepPhase::WaitingForInputs | StepPhase::Running => Progress::Running,
        StepPhase::Suspended => Progress::Suspended,
        StepPhase::Ended | StepPhase::Stopped(StopReason::NoScore) if has_no_score => {
            let cause = step.notes.iter().find(|note| matches!(note, Note::NoScore { .. }));
            Progress::Stopped(cause.map_or(StopReason::NoScore.to_string(), Note::to_string))
        }
        StepPhase::Ended | StepPhase::Stopped(StopReason::GoalReached) => Progress::Ended,
        StepPhase::Stopped(why) => Progress::Stopped(why.to_string()),
    };
    let leftover = |(shard, pool, fault)| format!("shard {shard} on pool {pool} ({fault})");
    SweepSummary {
        progress,
        tasks: step.tasks,
        search: step.search,
        finish: step.finish,
        pools: step.pools.into_iter().take(POOLS_SHOWN).map(pool_share).collect(),
        steps: Vec::new(),
        obstacles,
        failures: step.failures.into_iter().map(failure).collect(),
        shards: step.shards,
        leftovers: step.stuck_shards.into_iter().map(leftover).collect(),
        reruns: step.reruns,
        notes: step.notes.iter().map(ToString::to_string).collect(),
        search_notes: step.notes.iter().filter(|note| note.is_about_search()).map(ToString::to_string).collect(),
        ..SweepSummary::default()
    }
}

fn pool_share(share: ShareView) -> PoolShare {
    let ShareView { pool, queued, running, succeeded, failed, reason } = share;
    let reason = reason.map(|reason| clip(&reason.to_string(), REASON_CHARS));
    PoolShare { name: pool.to_string(), queued, running, succeeded, failed, reason }
}

fn failure(FailureView { parameters, last_attempt: outcome, alike }: FailureView) -> Failure {
    let value_chars = (PARAMETER_CHARS / parameters.len().clamp(1, PARAMETERS_SHOWN)).min(200);
    let shown = parameters.into_iter().take(PARAMETERS_SHOWN);
    Failure {
        task: outcome.task.to_string(),
        step: None,
        parameters: shown.map(|(name, value)| (name, clip(&value, value_chars))).collect(),
        pool: outcome.pool.to_string(),
        attempts: outcome.attempt as i32,
        exit_code: outcome.exit_code,
        alike: alike as i64,
        message: clip(&outcome.message, REASON_CHARS),
        stderr: outcome.stderr.replace(|c: char| c.is_control() && !c.is_whitespace(), "?"),
    }
}
