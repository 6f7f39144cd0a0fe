//! The benchmark of deadlines: how many are met, and at what cost beside an oracle's.

use serde_json::json;

use super::on_all_cores;
use super::placement::Selection;
use super::placement::cases::{self, Case};
use crate::cli::output::{aligned, print_text, time};
use crate::sim::Contest;

/// The deadlines of each case, as multiples of its lower bound with every pool at no cost.
const DEADLINES: [f64; 5] = [1.5, 2.0, 3.0, 5.0, 8.0];
/// A deadline counts if the oracle can end in this share of it.
const SHARE_OF_ORACLE: f64 = 0.8;

#[derive(Default, Clone, Copy)]
struct Tally {
    runs: u32,
    met: u32,
    cost: f64,
    /// What the oracle pays to end at the deadline itself.
    least_cost: f64,
    /// The runs in which the oracle pays nothing, and how many of those cost us anything.
    free: (u32, u32),
}

impl Tally {
    fn add(self, other: Self) -> Self {
        Self {
            runs: self.runs + other.runs,
            met: self.met + other.met,
            cost: self.cost + other.cost,
            least_cost: self.least_cost + other.least_cost,
            free: (self.free.0 + other.free.0, self.free.1 + other.free.1),
        }
    }

    fn row(self, name: &str, hint: &str) -> [String; 6] {
        let met = format!("{:.1}%", 100.0 * f64::from(self.met) / f64::from(self.runs));
        let ratio = format!("{:.2}", self.cost / self.least_cost);
        [name.into(), hint.into(), self.runs.to_string(), met, ratio, format!("{} of {}", self.free.1, self.free.0)]
    }
}

/// The Sweeps start with no model of any pool. If they are `hinted`, they have an `expectedDuration`.
fn measure(selection: &Selection, case: &Case, hinted: bool) -> anyhow::Result<Tally> {
    let contest = Contest::new(&case.scenario, selection.seeds());
    let mut tally = Tally::default();
    for deadline in DEADLINES.map(|times| (times * contest.bound()).round()) {
        let runs = contest.cold(&case.workload.sweep(hinted, &json!({"deadline": time(deadline)}))?);
        let oracle = contest.least_costs(SHARE_OF_ORACLE * deadline).into_iter().zip(contest.least_costs(deadline));
        for (run, (with_time_to_spare, least_cost)) in runs.iter().zip(oracle) {
            let Some(least_cost) = with_time_to_spare.and(least_cost) else { continue };
            let met = run.sweeps[0].last.is_some_and(|last| last <= deadline).into();
            let free = ((least_cost == 0.0).into(), (least_cost == 0.0 && run.cost > 0.0).into());
            tally = tally.add(Tally { runs: 1, met, cost: run.cost, least_cost, free });
        }
    }
    Ok(tally)
}

pub fn run(selection: &Selection) -> anyhow::Result<()> {
    let name = |case: &Case| format!("{}/{}", case.world, case.work);
    let cases = cases::all(selection, "deadlines.yaml")?;
    let both = |case: Case| Ok((name(&case), [measure(selection, &case, false)?, measure(selection, &case, true)?]));
    let tallies = on_all_cores(cases, both)?;
    let mut rows = Vec::new();
    for (index, hint) in ["none", "given"].into_iter().enumerate() {
        let all = tallies.iter().fold(Tally::default(), |all, (_, tally)| all.add(tally[index]));
        rows.extend(tallies.iter().map(|(name, tally)| tally[index].row(name, hint)).chain([all.row("all", hint)]));
    }
    Ok(print_text(&aligned(
        ["CASE", "EXPECTED DURATION", "RUNS", "MET", "COST / ORACLE'S", "PAID WHERE IT DOES NOT"],
        rows,
    ))?)
}
