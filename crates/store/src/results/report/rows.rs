//! Chooses and writes the rows of the results table that the page shows.

use serde_json::Value;

use super::Version;
use crate::results::Table;
use crate::store::{Cell, Error, Spool};
use crate::text::clip;

const CELL_CHARS: usize = 500;

/// A task, as the index of its step and its index in that step.
type Task = (usize, u32);

pub struct Rows {
    /// The tasks that are shown, in their order, each with the version in which its row last changed.
    shown: Vec<(Task, Version)>,
    is_sample: bool,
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
    /// Chooses among the tasks of steps with these sizes. If they are more than `most`, a random sample of `most` is shown.
    /// Taking every nth row would follow the grid, and miss some values of a parameter altogether.
    pub fn new(sizes: &[u32], most: usize) -> Self {
        let count = sizes.iter().map(|size| *size as usize).sum::<usize>();
        let tasks = sizes.iter().enumerate().flat_map(|(step, size)| (0..*size).map(move |index| (step, index)));
        let (mut shown, mut random) = (Vec::new(), fastrand::Rng::with_seed(0));
        for (number, task) in tasks.enumerate() {
            if random.usize(..count - number) < most - shown.len() {
                shown.push((task, 0));
            }
        }
        Self { shown, is_sample: count > most }
    }

    pub fn is_sample(&self) -> bool {
        self.is_sample
    }

    /// Notes that a task's row has changed, and returns its position if it is shown.
    pub fn touch(&mut self, task: Task, version: Version) -> Option<usize> {
        let position = self.shown.binary_search_by_key(&task, |(shown, _)| *shown).ok()?;
        self.shown[position].1 = version;
        Some(position)
    }

    /// Appends all rows to `page`, or those that have changed `since` a version, and returns their positions. A row is an
    /// array of strings, because the browser would round numbers.
    pub fn write(&self, page: &mut Spool, table: &Table, since: Option<Version>) -> Result<Vec<usize>, Error> {
        let with_values: Vec<_> = table.outcomes().map(|(plan, _)| plan.fixed_tasks()).collect();
        let mut positions = Vec::new();
        for (position, (task, changed)) in self.shown.iter().enumerate() {
            if since < Some(*changed) && task.1 < with_values[task.0] {
                let comma = if positions.is_empty() { "" } else { "," };
                page.append(
                    format!("{comma}{}", Value::from_iter(table.read_row(*task)?.iter().map(text))).as_bytes(),
                )?;
                positions.push(position);
            }
        }
        Ok(positions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(count: u32, most: usize) -> Vec<u32> {
        Rows::new(&[count], most).shown.into_iter().map(|((_, index), _)| index).collect()
    }

    #[test]
    fn too_many_rows_are_sampled_evenly_and_in_order() {
        let shown = shown(10_000, 1000);
        assert!(shown.len() == 1000 && shown.is_sorted() && (4500..5500).contains(&shown[500]));
        assert!((70..130).contains(&shown.iter().filter(|i| i.is_multiple_of(10)).count()));
    }

    #[test]
    fn rows_that_fit_are_all_shown() {
        for count in [0, 1, 999, 1000] {
            assert_eq!(shown(count, 1000), Vec::from_iter(0..count));
        }
        assert_eq!(shown(1001, 1000).len(), 1000);
    }
}
