//! Finds the score of a task among what it has reported.

use crate::record::{Columns, Outcome, columns};
use crate::space::{Pattern, Plan};
use crate::wire::journal::TAIL;

fn pattern(plan: &Plan) -> Option<&Pattern> {
    let column = &plan.search()?.column;
    plan.patterns.iter().find(|pattern| pattern.name == *column)
}

/// The last match of a pattern, and the offset of its line.
fn last_match(pattern: &Pattern, stdout: &str) -> Option<(usize, String)> {
    let mut end = stdout.len();
    stdout.rsplit(['\n', '\r']).find_map(|line| {
        let start = end - line.len();
        end = start.saturating_sub(1);
        Some((start, pattern.last_in(line.as_bytes())?))
    })
}

/// The text of a success's score, as its row in the table has it.
pub(super) fn text(plan: &Plan, success: &Outcome) -> Option<String> {
    let printed = pattern(plan).and_then(|pattern| last_match(pattern, &success.stdout));
    let written = || success.result.get(&plan.search()?.column).map(|cell| cell.get().trim_matches('"').into());
    printed.map(|(_, text)| text).or_else(written)
}

/// A number from a task, or `None` for anything that cannot be ranked.
pub(super) fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// The end of what a task has printed. In a search it reaches back to the line with the score.
pub fn stdout_to_keep<'a>(plan: &Plan, stdout: &'a str) -> &'a str {
    if plan.search().is_none() {
        return stdout;
    }
    let mut line_starts = [0].into_iter().chain(stdout.match_indices(['\n', '\r']).map(|(end, _)| end + 1));
    let usual = line_starts.find(|start| stdout.len() - start <= TAIL).unwrap_or(stdout.len());
    let of_score = pattern(plan).and_then(|pattern| last_match(pattern, stdout));
    &stdout[of_score.map_or(usual, |(start, _)| start.min(usual))..]
}

/// A task's result, followed by the last values in its `SWEEP_PROGRESS` that the result lacks.
pub fn with_progress(mut result: Columns, last_values: &[(String, String)]) -> Columns {
    for (name, value) in last_values {
        result.entry(name.clone()).or_insert_with(|| columns::cell(value));
    }
    result
}
