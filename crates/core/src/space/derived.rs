//! Spaces that are derived from another space, by keeping some of its parameters or points, or by joining its points
//! with the rows of a table that a step wrote.

use std::borrow::Cow;
use std::collections::HashMap;

use super::points::check_count;
use super::{Entry, Filter, Invalid, Space};

#[derive(Debug)]
pub(super) struct Derived {
    source: Space,
    /// For each parameter that is kept, its position in a point of `source`.
    positions: Vec<usize>,
    /// For each point, the index of the point of `source` that it is taken from.
    pub points: Vec<u32>,
    /// The joined tables. Each comes with the positions of its columns, in the column order of the first table.
    tables: Vec<(Entry, Vec<usize>)>,
    /// For each point, an index into `tables` and a row of that table. Empty if no table is joined.
    rows: Vec<(u32, u32)>,
}

impl Derived {
    pub fn point(&self, index: u32) -> Vec<Cow<'_, str>> {
        let take = |mut values: Vec<Cow<'_, str>>, positions: &[usize]| -> Vec<String> {
            positions.iter().map(|position| std::mem::take(&mut values[*position]).into_owned()).collect()
        };
        let mut point = take(self.source.point(self.points[index as usize]), &self.positions);
        if let Some((table, row)) = self.rows.get(index as usize) {
            let (entry, positions) = &self.tables[*table as usize];
            point.extend(take(entry.values(*row), positions));
        }
        point.into_iter().map(Cow::Owned).collect()
    }
}

/// The position in `all` of each of `names`. A name that `all` lacks is left out.
fn positions_of(all: &[String], names: &[String]) -> Vec<usize> {
    names.iter().filter_map(|name| all.iter().position(|known| known == name)).collect()
}

/// Numbers the distinct combinations of some parameters' values, in the order in which they first appear. To save
/// memory it holds a hash of each combination, and not its text.
#[derive(Default)]
pub(super) struct Groups(HashMap<[u8; 16], u32>);

impl Groups {
    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    /// The group number of each point of `space`, where points with the same values for `names` share a group.
    pub fn of(&mut self, space: &Space, names: &[String]) -> impl Iterator<Item = u32> {
        let positions = positions_of(&space.names, names);
        (0..space.count()).map(move |index| {
            let next_group = self.count();
            let mut hasher = blake3::Hasher::new();
            let point = if positions.is_empty() { Vec::new() } else { space.point(index) };
            // No value holds a NUL, so a NUL marks the end of each value unambiguously.
            for position in &positions {
                hasher.update(point[*position].as_bytes()).update(&[0]);
            }
            let hash = hasher.finalize();
            *self.0.entry(std::array::from_fn(|at| hash.as_bytes()[at])).or_insert(next_group)
        })
    }
}

impl Space {
    /// The space that has only the parameters `names` and the points with the indexes `points`.
    fn select(&self, names: Vec<String>, points: Vec<u32>) -> Self {
        let positions = positions_of(&self.names, &names);
        Self::derived(names, Derived { source: self.clone(), positions, points, tables: Vec::new(), rows: Vec::new() })
    }

    /// The distinct combinations of the parameters `over`. Parameters and points keep the order that they have in
    /// `self`.
    pub(super) fn project(&self, over: &[String]) -> Self {
        let names: Vec<_> = self.names.iter().filter(|name| over.contains(name)).cloned().collect();
        if names.len() == self.names.len() {
            return self.clone();
        }
        let mut points = Vec::new();
        for (index, group) in (0..).zip(Groups::default().of(self, &names)) {
            let is_first_of_group = group as usize == points.len();
            if is_first_of_group {
                points.push(index);
            }
        }
        self.select(names, points)
    }

    /// Keeps the points that agree with some point of `other` on the parameters that both spaces have. If the spaces
    /// share no parameter, all points are kept.
    pub(super) fn agreeing(self, other: &Self) -> Self {
        let shared: Vec<_> = self.names.iter().filter(|name| other.names.contains(name)).cloned().collect();
        let mut groups = Groups::default();
        // The points of `other` are numbered first, so a higher number is a combination that `other` lacks.
        groups.of(other, &shared).for_each(drop);
        let groups_in_other = groups.count();
        let kept = (0..).zip(groups.of(&self, &shared)).filter(|(_, group)| *group < groups_in_other);
        let points: Vec<_> = kept.map(|(index, _)| index).collect();
        if shared.is_empty() || points.len() == self.count() as usize {
            self
        } else {
            self.select(self.names.clone(), points)
        }
    }

    pub(super) fn filtered(&self, filter: &Filter) -> Result<Self, Invalid> {
        let verdicts = filter.evaluate(&self.names, self.count(), |index| self.point(index))?;
        Ok(self.select(self.names.clone(), (0..self.count()).filter(|index| verdicts[*index as usize]).collect()))
    }

    /// Combines each point with each row of the table that was written at the matching point of `writer`. Each of
    /// `tables` comes with the index of its point in `writer`, and all of them have the same column names.
    pub(super) fn joined(&self, writer: &Space, tables: &[(u32, Entry)]) -> Result<Self, Invalid> {
        let names = tables.first().map_or(&[][..], |(_, entry)| entry.names());
        let mut groups = Groups::default();
        let written: Vec<_> = groups.of(writer, &writer.names).collect();
        let by_group: HashMap<_, _> =
            (0..).zip(tables).map(|(table, (at, _))| (written[*at as usize], table)).collect();
        let table_of_point: Vec<Option<u32>> =
            groups.of(self, &writer.names).map(|group| by_group.get(&group).copied()).collect();
        let row_count = |table: u32| tables[table as usize].1.count();
        check_count([table_of_point.iter().flatten().map(|table| u128::from(row_count(*table))).sum()])?;
        let mut points = Vec::new();
        let mut rows = Vec::new();
        for (index, table) in (0..).zip(table_of_point) {
            let Some(table) = table else { continue };
            for row in 0..row_count(table) {
                points.push(index);
                rows.push((table, row));
            }
        }
        let tables = tables.iter().map(|(_, entry)| (entry.clone(), positions_of(entry.names(), names))).collect();
        let derived =
            Derived { source: self.clone(), positions: (0..self.names.len()).collect(), points, tables, rows };
        Ok(Self::derived([&self.names, names].concat(), derived))
    }
}
