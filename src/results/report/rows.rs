//! The rows of the results table that the page gets, and what must be known of every task.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde_json::Value;

use crate::space::MAIN;
use crate::store::{Cell, Error, Spool};
use crate::text::clip;

const CELL_CHARS: usize = 500;

pub struct Rows {
    /// The place of the first column that is neither a parameter nor a result.
    pub ours: usize,
    pub steps: IndexMap<String, BTreeMap<String, u64>>,
    /// The number in the table of each row that is shown.
    pub numbers: Vec<usize>,
    /// By number, the attempt with which a task has failed for good.
    pub failed_at: HashMap<usize, u32>,
}

fn text(cell: &Cell) -> Option<String> {
    let json = cell.as_deref()?.get();
    let string = json.starts_with('"').then(|| serde_json::from_str::<String>(json).ok()).flatten();
    (json != "null").then(|| clip(string.as_deref().unwrap_or(json), CELL_CHARS))
}

impl Rows {
    /// Appends the rows to `page`, with commas between. Each is an array of texts: the browser would round numbers.
    /// If their `count` is over `most`, so many are drawn by lot. Every nth would follow the grid, and miss whole values.
    pub fn write(
        page: &mut Spool,
        columns: &[String],
        rows: impl Iterator<Item = Result<Vec<Cell>, Error>>,
        count: usize,
        most: usize,
    ) -> Result<Self, Error> {
        let place = |name: &str| columns.iter().rposition(|column| column == name);
        let [state, attempts] = ["sweep_state", "sweep_attempts"].map(place);
        let step = place("sweep_step").filter(|step| Some(step + 1) == state);
        let (mut steps, mut failed_at) = (IndexMap::<_, BTreeMap<_, _>>::new(), HashMap::new());
        let (mut numbers, mut lot) = (Vec::new(), fastrand::Rng::with_seed(0));
        for (number, cells) in rows.enumerate() {
            let cells = cells?;
            let cell = |column: Option<usize>| text(&cells[column?]);
            let (state, step) = (cell(state).unwrap_or_default(), steps.entry(cell(step).unwrap_or(MAIN.into())));
            let last = cell(attempts.filter(|_| state == "Failed")).and_then(|attempts| attempts.parse::<u32>().ok());
            failed_at.extend(last.map(|attempt| (number, attempt)));
            *step.or_default().entry(state).or_default() += 1;
            if lot.usize(..count - number) < most - numbers.len() {
                let comma = if numbers.is_empty() { "" } else { "," };
                page.append(format!("{comma}{}", Value::from_iter(cells.iter().map(text))).as_bytes())?;
                numbers.push(number);
            }
        }
        Ok(Self { ours: step.or(state).unwrap_or(columns.len()), steps, numbers, failed_at })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;

    /// With the first column of the rows that were written.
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
