//! Writes the rows of the results table that the page shows, and collects what the report must know of every task.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde_json::Value;

use crate::space::MAIN;
use crate::store::{Cell, Error, Spool};
use crate::text::clip;

const CELL_CHARS: usize = 500;

pub struct Rows {
    /// The index of the first column that is neither a parameter nor a result.
    pub first_sweep_column: usize,
    /// How many tasks each step has in each state.
    pub steps: IndexMap<String, BTreeMap<String, u64>>,
    /// The number in the table of each row that is shown.
    pub numbers: Vec<usize>,
    /// The attempt with which each failed task has failed for good, by the number of the task's row.
    pub failed_at: HashMap<usize, u32>,
}

fn text(cell: &Cell) -> Option<String> {
    let json = cell.as_deref()?.get();
    if json == "null" {
        return None;
    }
    let string = if json.starts_with('"') { serde_json::from_str::<String>(json).ok() } else { None };
    Some(clip(string.as_deref().unwrap_or(json), CELL_CHARS))
}

impl Rows {
    /// Appends the rows to `page`, with commas between them. A row is an array of strings, because the browser would
    /// round numbers.
    ///
    /// If the rows' `count` is over `most`, a random sample of `most` rows is written. Taking every nth row would
    /// follow the grid, and miss some values of a parameter altogether.
    pub fn write(
        page: &mut Spool,
        columns: &[String],
        rows: impl Iterator<Item = Result<Vec<Cell>, Error>>,
        count: usize,
        most: usize,
    ) -> Result<Self, Error> {
        // A parameter or a result may have the name of one of our columns, but ours come last.
        let index_of = |name: &str| columns.iter().rposition(|column| column == name);
        let state_column = index_of("sweep_state");
        let attempts_column = index_of("sweep_attempts");
        let step_column = index_of("sweep_step").filter(|index| Some(index + 1) == state_column);
        let mut steps = IndexMap::<_, BTreeMap<_, _>>::new();
        let mut failed_at = HashMap::new();
        let mut numbers = Vec::new();
        let mut random = fastrand::Rng::with_seed(0);
        for (number, cells) in rows.enumerate() {
            let cells = cells?;
            let cell = |column: Option<usize>| text(&cells[column?]);
            let state = cell(state_column).unwrap_or_default();
            let step = cell(step_column).unwrap_or(MAIN.into());
            if state == "Failed"
                && let Some(attempt) = cell(attempts_column).and_then(|text| text.parse::<u32>().ok())
            {
                failed_at.insert(number, attempt);
            }
            *steps.entry(step).or_default().entry(state).or_default() += 1;

            let rows_left = count - number;
            let rows_wanted = most - numbers.len();
            if random.usize(..rows_left) < rows_wanted {
                let comma = if numbers.is_empty() { "" } else { "," };
                page.append(format!("{comma}{}", Value::from_iter(cells.iter().map(text))).as_bytes())?;
                numbers.push(number);
            }
        }
        let first_sweep_column = step_column.or(state_column).unwrap_or(columns.len());
        Ok(Self { first_sweep_column, steps, numbers, failed_at })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;

    /// Writes `count` rows, and also returns the first column of those that are shown.
    fn write(count: usize, most: usize) -> (Rows, Vec<usize>) {
        let columns = ["i", "sweep_state", "sweep_attempts", "sweep_task"].map(String::from);
        let row = |i: usize| {
            let state = if i.is_multiple_of(10) { "Failed" } else { "Succeeded" };
            [&i.to_string(), state, "2", &format!("{i:x}")].map(|text| to_raw_value(text).ok()).into()
        };
        let mut page = Spool::default();
        let rows = Rows::write(&mut page, &columns, (0..count).map(row).map(Ok), count, most).unwrap();
        let written = format!("[{}]", String::from_utf8(page.into_bytes().unwrap()).unwrap());
        let shown: Vec<Vec<String>> = serde_json::from_str(&written).unwrap();
        (rows, shown.iter().map(|cells| cells[0].parse().unwrap()).collect())
    }

    #[test]
    fn too_many_rows_are_sampled_evenly_and_in_order_and_all_are_counted() {
        let (rows, shown) = write(10_000, 1000);
        assert_eq!(rows.steps[MAIN], [("Failed".into(), 1000), ("Succeeded".into(), 9000)].into());
        assert!(shown.len() == 1000 && shown.is_sorted() && (4500..5500).contains(&shown[500]));
        assert!((70..130).contains(&shown.iter().filter(|i| i.is_multiple_of(10)).count()));
        assert_eq!((rows.numbers, rows.failed_at.get(&10), rows.failed_at.get(&11)), (shown, Some(&2), None));
    }

    #[test]
    fn rows_that_fit_are_all_shown() {
        for count in [0, 1, 999, 1000] {
            assert_eq!(write(count, 1000).1, Vec::from_iter(0..count));
        }
        assert_eq!(write(1001, 1000).1.len(), 1000);
    }
}
