//! The columns that the results of many tasks make together.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde_json::value::to_raw_value;

use crate::record::Columns;
use serde_json::value::RawValue;

/// JSON text, or nothing.
pub type Cell = Option<Box<RawValue>>;

/// Tasks that each name their results differently would otherwise make a table of their number squared.
const MOST: usize = 2000;
/// It has the results past those, as a JSON object.
const OTHERS: &str = "sweep_other_results";

#[derive(Default)]
pub struct ResultColumns {
    names: IndexSet<String>,
    overflows: bool,
}

impl ResultColumns {
    pub fn add(&mut self, result: &Columns) {
        for name in result.keys() {
            match (self.names.contains(name), self.names.len() < MOST) {
                (true, _) => {}
                (false, true) => _ = self.names.insert(name.clone()),
                (false, false) => self.overflows = true,
            }
        }
    }

    /// A result that is named like a parameter, or like one of our columns, gets `result_` before its name.
    pub fn header(&self, parameters: &[String], ours: &[&str]) -> Vec<String> {
        let others = self.overflows.then(|| OTHERS.to_string());
        let mut taken: HashSet<_> =
            parameters.iter().cloned().chain(ours.iter().map(|name| name.to_string())).collect();
        taken.extend(others.clone());
        let free = |result: &String| {
            let mut name = result.clone();
            while (name != *result && self.names.contains(&name)) || !taken.insert(name.clone()) {
                name.insert_str(0, "result_");
            }
            name
        };
        self.names.iter().map(free).chain(others).collect()
    }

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
        assert_eq!((header.len(), &*header[0], &*header[MOST]), (MOST + 1, "result_a", OTHERS));
        let texts = |task| columns.cells(results.get(task)).flatten().map(|cell| cell.to_string()).collect::<Vec<_>>();
        assert_eq!([texts(6), texts(4000)], [["1", "7"], ["1", r#"{"loss4001":4001}"#]]);
    }
}
