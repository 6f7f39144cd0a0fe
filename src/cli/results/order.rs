//! `--sort`: orders the rows of the results table. Rows are held in memory only when this flag is given.

use std::cmp::Ordering;

use super::filter::{Number, column_index};
use crate::cli::BadInput;
use crate::cli::output::plain;
use crate::store::Cell;

enum Key {
    Number(Number),
    Text(String),
    Empty,
}

impl Key {
    fn new(cell: &Cell) -> Self {
        let text = plain(cell);
        match Number::new(&text) {
            Some(number) => Self::Number(number),
            None if text.is_empty() => Self::Empty,
            None => Self::Text(text),
        }
    }

    /// Numbers come before text and empty cells in both directions, so that the first row never lacks its result.
    fn compare(&self, other: &Self, descending: bool) -> Ordering {
        let within = match (self, other) {
            (Self::Number(one), Self::Number(other)) => one.partial_cmp(other).unwrap_or(Ordering::Equal),
            (Self::Text(one), Self::Text(other)) => one.cmp(other),
            (Self::Empty, Self::Empty) => Ordering::Equal,
            (Self::Number(_), _) | (_, Self::Empty) => return Ordering::Less,
            (_, Self::Number(_)) | (Self::Empty, _) => return Ordering::Greater,
        };
        if descending { within.reverse() } else { within }
    }
}

struct SortColumn {
    index: usize,
    descending: bool,
}

pub struct Order {
    by: Vec<SortColumn>,
    rows: Vec<(Vec<Key>, Vec<Cell>)>,
}

impl Order {
    pub fn new(names: &[String], columns: &[String]) -> Result<Self, BadInput> {
        let mut by = Vec::new();
        for name in names {
            let index = column_index("--sort", name.strip_prefix('-').unwrap_or(name), columns)?;
            by.push(SortColumn { index, descending: name.starts_with('-') });
        }
        Ok(Self { by, rows: Vec::new() })
    }

    /// Keeps a row for sorting, or returns it at once if there is nothing to sort by.
    pub fn hold(&mut self, row: Vec<Cell>) -> Option<Vec<Cell>> {
        if self.by.is_empty() {
            return Some(row);
        }
        let keys = self.by.iter().map(|column| Key::new(&row[column.index])).collect();
        self.rows.push((keys, row));
        None
    }

    pub fn into_sorted(mut self) -> impl Iterator<Item = Vec<Cell>> {
        self.rows.sort_by(|(one, _), (other, _)| {
            let mut orders =
                one.iter().zip(other).zip(&self.by).map(|((one, other), by)| one.compare(other, by.descending));
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
        self.rows.into_iter().map(|(_, row)| row)
    }
}
