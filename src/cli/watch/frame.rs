//! The lines that say how a Sweep is going.

use console::{Style, measure_text_width};

use crate::api::{PoolShare, TaskCounts, WorkerCounts};
use crate::cli::output::words::{best_trial, counts, listed, others, spending};
use crate::cli::output::{harmless, time};
use crate::dispatch::RunStatus;
use crate::time::Time;

const BAR_WIDTH: i64 = 24;

/// One line of progress, for the Sweep, a step or a pool.
pub struct Row {
    pub label: String,
    tasks: TaskCounts,
    pub counts: String,
    /// Extra text, such as the forecast. It changes so often that a change in it alone does not print a new line.
    pub aside: String,
}

fn note(words: &str) -> String {
    if words.is_empty() { String::new() } else { format!("; {}", harmless(words)) }
}

fn progress(label: String, tasks: TaskCounts, message: &str, aside: String) -> Row {
    Row { label, tasks, counts: counts(tasks) + &note(message), aside }
}

/// Returns a pool's row, whose bar shows the pool's share of all tasks.
fn pool(share: &PoolShare, total: i64, workers: Option<&WorkerCounts>) -> Row {
    let &PoolShare { queued, running, succeeded, failed, .. } = share;
    let tasks = TaskCounts { total, queued, running, succeeded, failed, ..TaskCounts::default() };
    let workers = workers.map(|workers| {
        let more = listed(&[(workers.booting, "booting"), (workers.stopping, "stopping")]);
        format!("; workers: {} ready{more}", workers.ready)
    });
    let counts = format!("{succeeded} succeeded{}{}", others(tasks), workers.unwrap_or_default());
    Row {
        label: format!("pool {}", share.name),
        tasks,
        counts,
        aside: note(share.reason.as_deref().unwrap_or_default()),
    }
}

/// Returns a row for the Sweep, and then one for each step and each pool.
pub fn rows(name: &str, run_status: &RunStatus, now: Time) -> Vec<Row> {
    let left = run_status
        .finish
        .map(|finish| (finish - now).as_secs().round())
        .filter(|left| *left >= 1.0 && !run_status.over);
    let forecast = left.map(|left| format!("; about {} left", time(left))).unwrap_or_default();
    let aside = forecast + &note(&run_status.spending.map(spending).unwrap_or_default());
    let mut whole = progress(format!("{name} {:?}", run_status.phase), run_status.tasks, &run_status.message, aside);
    if run_status.finish.zip(run_status.deadline).is_some_and(|(finish, deadline)| finish > deadline) {
        whole.counts += "; the deadline cannot be met";
    }
    if let Some(best) = run_status.search.as_ref().and_then(best_trial) {
        whole.counts += &format!("; {best}");
    }
    let steps = run_status.steps.iter().map(|step| {
        progress(format!("step {}", step.name), step.tasks, step.message.as_deref().unwrap_or_default(), String::new())
    });
    let pools =
        run_status.pools.iter().map(|share| pool(share, run_status.tasks.total, run_status.workers.get(&share.name)));
    [whole].into_iter().chain(steps).chain(pools).collect()
}

/// Draws a bar. Each state has its own character, so that the bar can be read without colour.
fn bar(tasks: TaskCounts) -> String {
    let parts = [
        (tasks.with_result(), "=", Style::new().green()),
        (tasks.failed + tasks.skipped, "x", Style::new().red()),
        (tasks.running, ">", Style::new().cyan()),
        (tasks.queued, ".", Style::new().dim()),
    ];
    let mut bar = String::new();
    let mut counted = 0;
    let mut drawn = 0;
    for (count, sign, style) in parts {
        counted += count;
        let end = (counted * BAR_WIDTH / tasks.total.max(1)).clamp(drawn, BAR_WIDTH);
        bar += &style.apply_to(sign.repeat((end - drawn) as usize)).to_string();
        drawn = end;
    }
    format!("[{bar}{}]", " ".repeat((BAR_WIDTH - drawn) as usize))
}

pub fn bars(rows: &[Row]) -> Vec<String> {
    let width = rows.iter().map(|row| measure_text_width(&row.label)).max().unwrap_or(0);
    rows.iter().map(|row| format!("{:width$} {} {}{}", row.label, bar(row.tasks), row.counts, row.aside)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_frame_has_the_forecast_and_a_bar_for_each_step_and_pool() {
        let tasks = TaskCounts { total: 12, succeeded: 6, failed: 1, running: 2, queued: 1, ..TaskCounts::default() };
        let run_status = json!({
            "phase": "Running", "message": "", "tasks": tasks, "steps": [{"name": "fit", "tasks": tasks}],
            "pools": [{"name": "ec2", "queued": 0, "running": 2, "succeeded": 3, "failed": 0, "reason": "why"}],
            "workers": {"ec2": {"total": 3, "booting": 1, "ready": 2, "stopping": 0, "hours": 0}},
            "failures": [], "finish": 130, "over": false, "beat": 0,
        });
        let lines = bars(&rows("a", &serde_json::from_value(run_status).unwrap(), Time::from_secs(100.0)));
        assert_eq!(
            lines.iter().map(|line| console::strip_ansi_codes(line)).collect::<Vec<_>>(),
            [
                "a Running [============xx>>>>..    ] 6/12 succeeded, 1 failed, 2 running, 1 queued; about 30s left",
                "step fit  [============xx>>>>..    ] 6/12 succeeded, 1 failed, 2 running, 1 queued",
                "pool ec2  [======>>>>              ] 3 succeeded, 2 running; workers: 2 ready, 1 booting; why",
            ]
        );
    }
}
