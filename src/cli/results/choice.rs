//! Chooses tasks by their rows in the results table, for the commands that then do something with each.

use anyhow::Context;

use super::filter::{Number, column_index};
use super::{Condition, Filter};
use crate::cli::output::plain;
use crate::cli::store_args::{ColumnInfo, Source};
use crate::space::{MAIN, TaskKey};
use crate::store::Cell;
use crate::text::clip;

const VALUE_CHARS: usize = 60;

#[derive(Default, clap::Args)]
#[group(skip)]
pub struct Choice {
    /// Take only the tasks whose row in `results` meets this condition, such as zeta=0.5, 'loss<0.1' or sweep_pool=oar.
    /// If you repeat the flag, all conditions must hold, except that several = conditions on one column are
    /// alternatives.
    #[arg(long = "where", value_name = "CONDITION")]
    pub conditions: Vec<Condition>,
    /// Take only the task with the lowest number in this column.
    #[arg(long, value_name = "COLUMN", conflicts_with = "max")]
    min: Option<String>,
    /// Take only the task with the highest number in this column.
    #[arg(long, value_name = "COLUMN")]
    max: Option<String>,
    /// Take only the tasks of this step.
    #[arg(long, value_name = "STEP")]
    pub step: Option<String>,
}

pub struct Chosen {
    pub step: String,
    pub task: TaskKey,
    /// The number of the task's row, from 0.
    pub row: u32,
    /// The cells of `sweep_state` and `sweep_attempts`.
    pub state: String,
    pub attempts: u32,
    /// The task's step and parameters, in words.
    pub title: String,
}

impl Chosen {
    pub fn has_result(&self) -> bool {
        matches!(&*self.state, "Succeeded" | "Pruned")
    }
}

struct Chooser<F> {
    filter: Filter,
    takes_state: F,
    /// The column of `--min` or `--max`, with whether its highest number is wanted.
    extreme: Option<(usize, bool)>,
    best: Option<Number>,
    columns: Vec<String>,
    info: ColumnInfo,
    /// The step of all the rows, unless the table mixes steps.
    step: String,
    rows: u32,
    chosen: Vec<Chosen>,
}

impl<F: Fn(&str) -> bool> Chooser<F> {
    fn consider(&mut self, row: Vec<Cell>) -> anyhow::Result<()> {
        self.rows += 1;
        // A result may have the name of one of our columns, but ours come last.
        let ours = |name| self.columns.iter().rposition(|column| column == name).map(|index| plain(&row[index]));
        let state = ours("sweep_state").unwrap_or_default();
        if !self.filter.matches(&row) || !(self.takes_state)(&state) {
            return Ok(());
        }
        if let Some((column, wants_highest)) = self.extreme {
            let Some(number) = Number::new(&plain(&row[column])) else { return Ok(()) };
            if self.best.is_some_and(|best| if wants_highest { number <= best } else { number >= best }) {
                return Ok(());
            }
            self.best = Some(number);
            self.chosen.clear();
        }
        let step = ours("sweep_step").filter(|_| self.info.mixed);
        let point = self.columns.iter().zip(&row).take(self.info.parameters).filter(|(_, value)| value.is_some());
        let point = point.map(|(name, value)| format!("{name}={}", clip(&plain(value), VALUE_CHARS)));
        let title: Vec<_> = step.iter().map(|step| format!("step {step}")).chain(point).collect();
        self.chosen.push(Chosen {
            step: step.unwrap_or_else(|| self.step.clone()),
            task: ours("sweep_task").context("the results table has no sweep_task column")?.parse()?,
            row: self.rows - 1,
            state,
            attempts: ours("sweep_attempts").and_then(|attempts| attempts.parse().ok()).unwrap_or(0),
            title: title.join(" "),
        });
        Ok(())
    }
}

impl Choice {
    /// Whether the flags look at the cells of a row.
    pub fn has_conditions(&self) -> bool {
        !self.conditions.is_empty() || self.min.is_some() || self.max.is_some()
    }

    /// The tasks that the flags choose among those whose state passes `takes_state`, in the order of the table.
    pub async fn of(&self, source: &Source, takes_state: impl Fn(&str) -> bool) -> anyhow::Result<Vec<Chosen>> {
        let start = |columns: Vec<String>, info| {
            let extreme = match (&self.min, &self.max) {
                (Some(name), _) => Some((column_index("--min", name, &columns)?, false)),
                (_, Some(name)) => Some((column_index("--max", name, &columns)?, true)),
                _ => None,
            };
            let (filter, step) =
                (Filter::new(self.conditions.clone(), &columns)?, self.step.clone().unwrap_or(MAIN.into()));
            Ok(Chooser { filter, takes_state, extreme, best: None, columns, info, step, rows: 0, chosen: Vec::new() })
        };
        Ok(source.rows(self.step.as_deref(), start, Chooser::consider).await?.chosen)
    }
}
