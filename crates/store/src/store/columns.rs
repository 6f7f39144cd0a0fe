//! Merges the results of many tasks into one set of columns.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde_json::value::{RawValue, to_raw_value};

use crate::record::Columns;

/// A table's cell: JSON text, or `None` if the cell is empty.
pub type Cell = Option<Box<RawValue>>;

/// Returns a cell as text: a string without its quotes, nothing for null, and anything else as its JSON.
pub fn plain(cell: &Cell) -> String {
    match cell.as_deref().map(RawValue::get) {
        None | Some("null") => String::new(),
        Some(json) => serde_json::from_str(json).unwrap_or_else(|_| json.into()),
    }
}

/// Without this limit, N tasks that each name their results differently would make a table of N by N cells.
const MOST_COLUMNS: usize = 2000;
/// The column that has the results beyond the limit, as a JSON object.
const OTHERS: &str = "sweep_other_results";

#[derive(Default)]
pub struct ResultColumns {
    names: IndexSet<String>,
    overflows: bool,
}

impl ResultColumns {
    pub fn add(&mut self, result: &Columns) {
        for name in result.keys() {
            if self.names.contains(name) {
                continue;
            }
            if self.names.len() < MOST_COLUMNS {
                self.names.insert(name.clone());
            } else {
                self.overflows = true;
            }
        }
    }

    /// The columns' names. A result that is named like a parameter, or like one of `ours`, gets the prefix `result_`.
    pub fn header(&self, parameters: &[String], ours: &[&str]) -> Vec<String> {
        let others = self.overflows.then(|| OTHERS.to_string());
        let mut taken: HashSet<_> =
            parameters.iter().cloned().chain(ours.iter().map(|name| name.to_string())).collect();
        taken.extend(others.clone());
        let unique_name = |result: &String| {
            let mut name = result.clone();
            while (name != *result && self.names.contains(&name)) || !taken.insert(name.clone()) {
                name.insert_str(0, "result_");
            }
            name
        };
        self.names.iter().map(unique_name).chain(others).collect()
    }

    /// One task's cells, in the order of [`Self::header`].
    pub fn cells(&self, result: Option<&Columns>) -> impl Iterator<Item = Cell> {
        let others = move || {
            let others: IndexMap<_, _> = result?.iter().filter(|(name, _)| !self.names.contains(*name)).collect();
            to_raw_value(&others).ok().filter(|_| !others.is_empty())
        };
        self.names.iter().map(move |name| result?.get(name).cloned()).chain(self.overflows.then(others))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_past_the_limit_share_one_column_and_none_is_lost() {
        let of_task = |n| serde_json::from_str::<Columns>(&format!(r#"{{"a": 1, "loss{n}": {n}}}"#)).unwrap();
        let results: Vec<_> = (1..5000).map(of_task).collect();
        let mut columns = ResultColumns::default();
        results.iter().for_each(|result| columns.add(result));
        let header = columns.header(&["a".into()], &[]);
        assert_eq!((header.len(), &*header[0], &*header[MOST_COLUMNS]), (MOST_COLUMNS + 1, "result_a", OTHERS));
        let texts = |task| columns.cells(results.get(task)).flatten().map(|cell| cell.to_string()).collect::<Vec<_>>();
        assert_eq!([texts(6), texts(4000)], [["1", "7"], ["1", r#"{"loss4001":4001}"#]]);
    }
}
