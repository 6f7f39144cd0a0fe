//! Prints the benchmark's measurements as Markdown tables.

use std::io::{self, Write};

use super::Measured;
use crate::cli::output::time;
use crate::model::median;
use crate::sim::{RIVALS, geometric_mean};

/// The index of the pull queue in [`RIVALS`].
const PULL_QUEUE: usize = 3;

fn header(out: &mut impl Write, columns: &[&str]) -> io::Result<()> {
    writeln!(out, "\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()))
}

fn median_errors(cases: &[Measured]) -> String {
    let of_start = |start: usize| match median(cases.iter().flat_map(|case| &case.forecast_errors[start]).copied()) {
        error if error < 1e9 => format!("{:.0}%", 100.0 * error),
        _ => "none".into(),
    };
    format!("{}; {}", of_start(0), of_start(1))
}

/// The mean ratios of our times, warm and cold, to those that `other` gives for each of the two.
fn ratios(cases: &[Measured], other: impl Fn(&Measured, usize) -> f64) -> String {
    let mean = |start: usize| geometric_mean(cases.iter().map(|it| [it.warm, it.cold][start] / other(it, start)));
    format!("{:.3}; {:.3}", mean(0), mean(1))
}

fn each_case(out: &mut impl Write, cases: &[Measured]) -> io::Result<()> {
    header(out, &[&["Suite", "World", "Work", "Lower bound"][..], &RIVALS, &["Warm", "Cold", "Held"]].concat())?;
    for case in cases {
        let Measured { suite, world, work, bound, held, .. } = case;
        let rivals = case.rivals.map(|it| format!("{}{}", if it.cut_off { "over " } else { "" }, time(it.time)));
        let ours = [case.warm, case.cold].map(|ours| format!("{} ({:.2})", time(ours), ours / case.best()));
        let (rivals, ours) = (rivals.join(" | "), ours.join(" | "));
        writeln!(out, "| {suite} | {world} | {work} | {} | {rivals} | {ours} | {held:.2} |", time(*bound))?;
    }
    Ok(())
}

fn each_world(out: &mut impl Write, cases: &[Measured]) -> io::Result<()> {
    header(out, &["Suite", "World", "To the pull queue", "To the best rival", "Error of the forecast"])?;
    for cases in cases.chunk_by(|a, b| (&a.suite, &a.world) == (&b.suite, &b.world)) {
        let Measured { suite, world, .. } = &cases[0];
        let to_pull_queue = ratios(cases, |case, _| case.rivals[PULL_QUEUE].time);
        let to_best = ratios(cases, |case, _| case.best());
        writeln!(out, "| {suite} | {world} | {to_pull_queue} | {to_best} | {} |", median_errors(cases))?;
    }
    Ok(())
}

fn each_suite(out: &mut impl Write, cases: &[Measured]) -> io::Result<()> {
    let others = ["Best rival", "Worst case", "Lower bound", "Without the pool", "Held"];
    header(out, &[&["Suite", "Cases"][..], &RIVALS, &others].concat())?;
    for cases in cases.chunk_by(|a, b| a.suite == b.suite) {
        let mut cells: Vec<_> =
            (0..RIVALS.len()).map(|rival| ratios(cases, |case, _| case.rivals[rival].time)).collect();
        let worst = |ours: fn(&Measured) -> f64| cases.iter().map(|case| ours(case) / case.best()).fold(0.0, f64::max);
        let to_without = || ratios(cases, |case, start| case.without.unwrap_or_default()[start]);
        cells.extend([
            ratios(cases, |case, _| case.best()),
            format!("{:.2}; {:.2}", worst(|case| case.warm), worst(|case| case.cold)),
            ratios(cases, |case, _| case.bound),
            cases[0].without.map(|_| to_without()).unwrap_or_default(),
            format!("{:.2}", geometric_mean(cases.iter().map(|case| case.held))),
        ]);
        writeln!(out, "| {} | {} | {} |", cases[0].suite, cases.len(), cells.join(" | "))?;
    }
    Ok(())
}

pub fn print(out: &mut impl Write, cases: &[Measured]) -> io::Result<()> {
    each_case(out, cases)?;
    writeln!(out, "\nWhere a cell has two figures, the first is warm and the second cold.")?;
    each_world(out, cases)?;
    each_suite(out, cases)
}
