//! Formats counts of tasks and failures, for `run` and `watch`.

use std::collections::HashSet;

use super::harmless;
use crate::api::{Failure, SearchStatus, SpendingStatus, TaskCounts};
use crate::reason::describe_best;
use crate::text::cause_of_failure;

const STDERR_LINES: usize = 5;

/// Lists the counts that are not zero, each after a comma.
pub fn listed(counts: &[(i64, &str)]) -> String {
    counts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!(", {count} {state}")).collect()
}

/// Lists the counts other than that of successes.
pub fn others(tasks: TaskCounts) -> String {
    let TaskCounts { pruned, failed, skipped, running, queued, .. } = tasks;
    listed(&[(pruned, "pruned"), (failed, "failed"), (skipped, "skipped"), (running, "running"), (queued, "queued")])
}

pub fn counts(tasks: TaskCounts) -> String {
    format!("{}/{} succeeded{}", tasks.succeeded, tasks.total, others(tasks))
}

/// What failures that are shown as one have in common.
pub fn cause(failure: &Failure) -> (Option<String>, String) {
    (failure.step.clone(), cause_of_failure(&failure.message, &failure.stderr))
}

/// Describes the first failure of each cause with how many are like it, and says what to type next. `sweep` has the words
/// that point a command at the Sweep.
pub fn failures(failures: &[Failure], sweep: &str) -> Vec<String> {
    let (mut causes, mut lines) = (HashSet::new(), Vec::new());
    for first in failures.iter().filter(|failure| causes.insert(cause(failure))) {
        lines.extend(failure(first));
        lines.extend((first.alike > 1).then(|| format!("  {} tasks failed in this way", first.alike)));
        lines.push(format!("  to see its output: sweepgrid logs {sweep} --where sweep_task={}", first.task));
    }
    if !lines.is_empty() {
        lines.push("To try a task by hand, type the same with `shell` in place of `logs`.".into());
    }
    lines
}

fn assignment((name, value): (&String, &String)) -> String {
    let is_plain = !value.is_empty() && value.chars().all(|c| c.is_alphanumeric() || "+-./_".contains(c));
    if is_plain { format!("{name}={value}") } else { format!("{name}={value:?}") }
}

/// Names the best trial of a search with its score and its values, if there is one.
pub fn best_trial(search: &SearchStatus) -> Option<String> {
    let values: Vec<_> = search.best.as_ref()?.parameters.iter().map(assignment).collect();
    Some(harmless(&format!("{}: {}", describe_best(search)?, values.join(" "))))
}

/// Returns a line that describes a failure, followed by the last lines of the task's stderr.
pub fn failure(failure: &Failure) -> Vec<String> {
    let point = failure.parameters.iter().map(assignment);
    let point: Vec<_> = failure.step.iter().map(|step| format!("step {step}")).chain(point).collect();
    // Of a progress bar, which overwrites its line, only the last state is shown.
    let stderr: Vec<_> =
        failure.stderr.lines().filter_map(|line| line.rsplit('\r').find(|it| !it.is_empty())).collect();
    let last = stderr[stderr.len().saturating_sub(STDERR_LINES)..].iter().map(|line| format!("    {line}"));
    let first = format!("failed on {}: {}: {}", failure.pool, point.join(" "), failure.message);
    [first].into_iter().chain(last).map(|line| harmless(&line)).collect()
}

/// Such as `spent 3.1 of 40, forecast 12`.
pub fn spending(SpendingStatus { spent, forecast, budget }: SpendingStatus) -> String {
    let budget = budget.map(|budget| format!(" of {budget}")).unwrap_or_default();
    let forecast =
        forecast.filter(|it| *it > spent).map(|forecast| format!(", forecast {forecast}")).unwrap_or_default();
    format!("spent {spent}{budget}{forecast}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_quoted_only_where_its_end_would_not_show() {
        let parameters =
            [("a", "0.5"), ("b", "x y"), ("c", "")].map(|(name, value)| (name.into(), value.into())).into();
        let failed = Failure { parameters, pool: "here".into(), message: "exited with 2".into(), ..Failure::default() };
        assert_eq!(failure(&failed), [r#"failed on here: a=0.5 b="x y" c="": exited with 2"#]);
    }
}
