//! How each trial of a search stands, and which of those that run have fallen behind.
//!
//! Trials are stopped by the rule of Li and others, "A System for Massively Parallel Hyperparameter Tuning": a trial that
//! reaches a rung goes on only if it is among the best of all that have reached it so far. So no trial waits for another.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::score;
use crate::api::{BestTrial, SearchStatus};
use crate::record::{Outcome, Verdict};
use crate::space::{Plan, Search, Trials};
use crate::text::clip;

/// So many of the columns that tasks give are remembered, to be named if the score is not among them.
const MOST_COLUMNS: usize = 20;
/// The characters that the best trial's values share in a status.
const VALUE_CHARS: usize = 4000;

/// What is known of a trial. A loss is a score as a number of which less is better.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Standing {
    Open,
    Scored(f64),
    /// The trial was stopped early. It had this loss at the last rung that it reached.
    Pruned {
        step: u64,
        loss: f64,
    },
    /// A task of the trial has failed, or has given no finite score.
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum TaskEnd {
    Scored(f64),
    /// The task has succeeded, and has given something other than a finite number as its score.
    NotANumber,
    /// The task has succeeded without the score's column.
    NoColumn,
    Pruned,
    Failed,
}

#[derive(Debug)]
pub struct Scoreboard {
    search: Arc<Search>,
    tasks_per_trial: u32,
    /// How each task has ended according to the store, by its index.
    ends: Vec<Option<TaskEnd>>,
    /// The ends that are still on their way to the store. They only steer the next trials.
    unstored: BTreeMap<u32, TaskEnd>,
    /// For each trial that any outcome has concerned.
    standings: Vec<Standing>,
    /// For the step of each rung, the loss there of each task that has reached it.
    at_rung: BTreeMap<u64, BTreeMap<u32, f64>>,
    /// The trials that have reached a rung since they were last judged, each with the highest.
    to_judge: BTreeMap<usize, u64>,
    columns: BTreeSet<String>,
}

fn mean(values: impl ExactSizeIterator<Item = Option<f64>>) -> Option<f64> {
    let count = values.len() as f64;
    values.sum::<Option<f64>>().map(|sum| sum / count)
}

impl Scoreboard {
    /// `None` unless the plan is that of a search.
    pub fn of(plan: &Plan) -> Option<Self> {
        let trials = plan.trials()?;
        Some(Self {
            search: Arc::clone(&trials.search),
            tasks_per_trial: trials.tasks_per_trial(),
            ends: Vec::new(),
            unstored: BTreeMap::new(),
            standings: Vec::new(),
            at_rung: BTreeMap::new(),
            to_judge: BTreeMap::new(),
            columns: BTreeSet::new(),
        })
    }

    fn tasks_of(&self, trial: usize) -> std::ops::Range<u32> {
        trial as u32 * self.tasks_per_trial..(trial as u32 + 1) * self.tasks_per_trial
    }

    fn trial_of(&self, task: u32) -> usize {
        (task / self.tasks_per_trial) as usize
    }

    fn stored_end(&self, task: u32) -> Option<TaskEnd> {
        self.ends.get(task as usize).copied().flatten()
    }

    fn end_of(&self, plan: &Plan, outcome: &Outcome) -> TaskEnd {
        if outcome.verdict != Verdict::Succeeded {
            return TaskEnd::Failed;
        } else if outcome.pruned {
            return TaskEnd::Pruned;
        }
        match score::text(plan, outcome).as_deref().map(score::number) {
            Some(Some(score)) => TaskEnd::Scored(self.search.loss(score)),
            Some(None) => TaskEnd::NotANumber,
            None => TaskEnd::NoColumn,
        }
    }

    /// Takes in the outcome that now counts for a task: its success, or the failure with which it was given up.
    pub fn add(&mut self, plan: &Plan, task: u32, outcome: &Outcome) {
        for (step, score) in &outcome.rungs {
            self.set_rung(task, *step, score);
        }
        let room = MOST_COLUMNS.saturating_sub(self.columns.len());
        self.columns.extend(outcome.result.keys().take(room).map(|name| clip(name, 40)));
        let (end, trial) = (self.end_of(plan, outcome), self.trial_of(task));
        self.ends.resize(self.ends.len().max(task as usize + 1), None);
        self.ends[task as usize] = Some(end);
        self.unstored.remove(&task);
        self.standings.resize(self.standings.len().max(trial + 1), Standing::Open);
        self.standings[trial] = self.standing(trial, |task| self.stored_end(task));
    }

    /// Takes in a task's last outcome before the store has it, since its slot is about to get the next trial.
    pub fn anticipate(&mut self, plan: &Plan, task: u32, outcome: &Outcome) {
        self.unstored.insert(task, self.end_of(plan, outcome));
    }

    /// The outcome that was anticipated for a task has turned out not to be its last.
    pub fn forget_anticipated(&mut self, task: u32) {
        self.unstored.remove(&task);
    }

    fn standing(&self, trial: usize, end_of: impl Fn(u32) -> Option<TaskEnd>) -> Standing {
        let ends = || self.tasks_of(trial).map(&end_of);
        if ends().any(|end| matches!(end, Some(TaskEnd::Failed | TaskEnd::NotANumber | TaskEnd::NoColumn))) {
            Standing::Failed
        } else if ends().any(|end| end == Some(TaskEnd::Pruned)) {
            let last = self.at_rung.keys().rev().find_map(|step| Some((*step, self.loss_at(*step, trial)?)));
            let (step, loss) = last.unwrap_or((0, f64::INFINITY));
            Standing::Pruned { step, loss }
        } else {
            let losses = ends().map(|end| if let Some(TaskEnd::Scored(loss)) = end { Some(loss) } else { None });
            mean(losses).map_or(Standing::Open, Standing::Scored)
        }
    }

    /// The standing of each fixed trial, by all that has been seen.
    pub fn latest_standings(&self, trials: &Trials) -> Vec<Standing> {
        let mut standings = self.standings.clone();
        standings.resize(trials.fixed.len(), Standing::Open);
        for trial in self.unstored.keys().map(|task| self.trial_of(*task)) {
            standings[trial] = self.standing(trial, |task| self.stored_end(task).or(self.unstored.get(&task).copied()));
        }
        standings
    }

    // Stopping early.

    fn set_rung(&mut self, task: u32, step: u64, score: &str) {
        let loss = score::number(score).map_or(f64::INFINITY, |score| self.search.loss(score));
        self.at_rung.entry(step).or_default().insert(task, loss);
    }

    /// A trial's mean loss at a rung, once all of its tasks have reached that.
    fn loss_at(&self, step: u64, trial: usize) -> Option<f64> {
        let losses = self.at_rung.get(&step)?;
        mean(self.tasks_of(trial).map(|task| losses.get(&task).copied()))
    }

    /// A running task has reached a rung with this score.
    pub fn note_rung(&mut self, task: u32, step: u64, score: &str) {
        if self.stored_end(task).is_none() && self.search.rungs.contains(&step) {
            self.set_rung(task, step, score);
            if self.loss_at(step, self.trial_of(task)).is_some() {
                self.to_judge.insert(self.trial_of(task), step);
            }
        }
    }

    /// Judges the trials that have reached a rung, and returns the positions of those that are to stop.
    pub fn take_laggards(&mut self) -> BTreeSet<usize> {
        let mut sorted = BTreeMap::<u64, Vec<f64>>::new();
        let mut laggards = BTreeSet::new();
        for (trial, step) in std::mem::take(&mut self.to_judge) {
            let losses = sorted.entry(step).or_insert_with(|| {
                let first_tasks = self.at_rung[&step].keys().filter(|task| task.is_multiple_of(self.tasks_per_trial));
                let mut losses: Vec<_> =
                    first_tasks.filter_map(|task| self.loss_at(step, self.trial_of(*task))).collect();
                losses.sort_by(f64::total_cmp);
                losses
            });
            let worst_to_go_on = losses[(losses.len() / self.search.factor as usize).saturating_sub(1)];
            if self.loss_at(step, trial).is_some_and(|loss| loss > worst_to_go_on || loss == f64::INFINITY) {
                laggards.insert(trial);
            }
        }
        laggards
    }

    // What is shown.

    fn count(&self, is_meant: impl Fn(TaskEnd) -> bool) -> u64 {
        self.ends.iter().flatten().filter(|end| is_meant(**end)).count() as u64
    }

    pub fn pruned_tasks(&self) -> u64 {
        self.count(|end| end == TaskEnd::Pruned)
    }

    /// If no success has had the score's column, how many there are, and the columns that they have.
    pub fn lacking_the_score(&self) -> Option<(u64, Vec<String>)> {
        if self.ends.iter().flatten().any(|end| !matches!(end, TaskEnd::NoColumn | TaskEnd::Failed)) {
            return None;
        }
        let successes = self.count(|end| end == TaskEnd::NoColumn);
        (successes > 0).then(|| (successes, self.columns.iter().cloned().collect()))
    }

    /// Whether trials have run to their end with a score, and none has reported its progress as `stopEarly` needs it.
    pub fn lacks_progress(&self) -> bool {
        !self.search.rungs.is_empty() && self.at_rung.is_empty() && self.best().is_some()
    }

    /// The position and the loss of the best trial. Of equals, that is the earliest.
    fn best(&self) -> Option<(usize, f64)> {
        let loss = |(trial, standing): (usize, &Standing)| {
            if let Standing::Scored(loss) = standing { Some((trial, *loss)) } else { None }
        };
        self.standings.iter().enumerate().filter_map(loss).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub fn has_reached_goal(&self) -> bool {
        self.search.goal.is_some_and(|goal| self.best().is_some_and(|(_, loss)| loss <= self.search.loss(goal)))
    }

    pub fn status(&self, trials: &Trials) -> SearchStatus {
        let count = |is_meant: fn(&Standing) -> bool| self.standings.iter().filter(|it| is_meant(it)).count() as i64;
        let best = self.best().map(|(trial, loss)| {
            let values =
                trials.fixed[trial].values.iter().map(|value| clip(value, VALUE_CHARS / self.search.names.len()));
            BestTrial {
                trial: trials.fixed[trial].number.into(),
                score: self.search.loss(loss),
                parameters: self.search.names.iter().cloned().zip(values).collect(),
            }
        });
        let goal_reached = self.has_reached_goal();
        SearchStatus {
            column: self.search.column.clone(),
            trials: self.search.budget.into(),
            open: if goal_reached { 0 } else { trials.fixed.len() as i64 - count(|it| *it != Standing::Open) },
            scored: count(|it| matches!(it, Standing::Scored(_))),
            pruned: count(|it| matches!(it, Standing::Pruned { .. })),
            failed: count(|it| *it == Standing::Failed),
            goal_reached,
            best,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::record::columns;
    use crate::space::{Inputs, StepGraph};

    /// A search of the highest `gain` with two folds and six trials.
    fn plan() -> Plan {
        let ranges = json!([{"name": "x", "from": 0, "to": 1}]);
        let spec = json!({
            "parameters": [{"name": "fold", "values": [1, 2]}],
            "search": {"maximize": "gain", "trials": 6, "ranges": ranges, "stopEarly": {"maxStep": 9}, "goal": 5},
            "task": {"script": "fit", "results": [{"name": "gain", "pattern": r"gain: (\S+)"}]},
        });
        let graph = StepGraph::new(&serde_json::from_value(spec).unwrap(), &Inputs::default()).unwrap();
        let plan = graph.plans().next().unwrap();
        plan.with_trials(crate::search::propose(plan.trials().unwrap(), &[], 6))
    }

    fn success(result: &str, stdout: &str) -> Outcome {
        let result = columns::parse(result.as_bytes()).unwrap();
        Outcome { verdict: Verdict::Succeeded, result, stdout: stdout.into(), ..Outcome::default() }
    }

    #[test]
    fn a_trial_scores_the_mean_of_its_tasks_and_only_a_finite_number_counts() {
        let (plan, mut board) = (plan(), Scoreboard::of(&plan()).unwrap());
        board.add(&plan, 0, &success("gian=1", ""));
        assert_eq!(board.lacking_the_score(), Some((1, vec!["gian".into()])));
        board.add(&plan, 2, &success("gain=9", ""));
        board.add(&plan, 4, &success(r#"{"gain": NaN}"#, ""));
        board.add(&plan, 6, &success("gain=.5", ""));
        board.add(&plan, 7, &success("gain=100", "gain: 7\rgain: 2.5\nbye\n"));
        let status = board.status(plan.trials().unwrap());
        assert_eq!((status.open, status.scored, status.failed, status.goal_reached), (3, 1, 2, false));
        assert_eq!(status.best.map(|best| (best.trial, best.score)), Some((4, 1.5)));
        assert_eq!(board.lacking_the_score(), None);

        board.anticipate(&plan, 3, &success("gain=1", ""));
        assert_eq!(board.latest_standings(plan.trials().unwrap())[1], Standing::Scored(-5.0));
        assert!(!board.has_reached_goal());
        board.add(&plan, 3, &success("gain=1", ""));
        assert!(board.has_reached_goal());
    }

    #[test]
    fn a_trial_goes_on_from_a_rung_only_among_the_best_third_so_far() {
        let mut board = Scoreboard::of(&plan()).unwrap();
        let mut is_stopped = |trial: u32, gains: [&str; 2]| {
            board.note_rung(2 * trial, 3, gains[0]);
            assert!(board.take_laggards().is_empty());
            board.note_rung(2 * trial + 1, 3, gains[1]);
            board.take_laggards().contains(&(trial as usize))
        };
        let gains = [["nan", "9"], ["1", "1"], ["0", "1"], ["0", "4"], ["2", "2"], ["1", "2"]];
        let stopped: Vec<_> = (0..).zip(gains).map(|(trial, gains)| is_stopped(trial, gains)).collect();
        assert_eq!(stopped, [true, false, true, false, false, true]);
    }

    #[test]
    fn the_kept_stdout_reaches_back_to_the_score() {
        let (chatter, plan) = ("saving\n".repeat(1000), plan());
        let printed = format!("{chatter}gain: 3\n{chatter}");
        assert_eq!(crate::search::stdout_to_keep(&plan, &printed), format!("gain: 3\n{chatter}"));
        assert_eq!(crate::search::stdout_to_keep(&plan, &chatter), "saving\n".repeat(142));
    }
}
