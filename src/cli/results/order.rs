//! `--sort`, for which alone the rows are held in memory.

use std::cmp::Ordering;

use super::filter::{Number, place};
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
        Number::new(&text).map_or_else(|| if text.is_empty() { Self::Empty } else { Self::Text(text) }, Self::Number)
    }

    /// Either way numbers come first, so that the best result is never a missing one.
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

pub struct Order {
    /// Each a place, and whether it descends.
    by: Vec<(usize, bool)>,
    rows: Vec<(Vec<Key>, Vec<Cell>)>,
}

impl Order {
    pub fn new(names: &[String], columns: &[String]) -> Result<Self, BadInput> {
        let by = |name: &String| {
            Ok((place("--sort", name.strip_prefix('-').unwrap_or(name), columns)?, name.starts_with('-')))
        };
        Ok(Self { by: names.iter().map(by).collect::<Result<_, _>>()?, rows: Vec::new() })
    }

    /// Gives the row back if there is nothing to sort by.
    pub fn hold(&mut self, row: Vec<Cell>) -> Option<Vec<Cell>> {
        if self.by.is_empty() {
            return Some(row);
        }
        self.rows.push((self.by.iter().map(|(place, _)| Key::new(&row[*place])).collect(), row));
        None
    }

    pub fn into_sorted(mut self) -> impl Iterator<Item = Vec<Cell>> {
        self.rows.sort_by(|(one, _), (other, _)| {
            let mut orders = one.iter().zip(other).zip(&self.by).map(|((one, other), by)| one.compare(other, by.1));
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
        self.rows.into_iter().map(|(_, row)| row)
    }
}
