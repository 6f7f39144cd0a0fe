//! One of the entries that are crossed, without the points that it repeats.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::kept::Kept;
use super::points::check_count;
use super::shape::{Shape, all_names};
use super::{Invalid, Sheet};

/// Cheap to clone.
#[derive(Debug, Clone)]
pub struct Entry {
    pub(super) shape: Arc<Shape>,
    /// Only if some points repeat.
    kept: Option<Arc<Kept>>,
    /// About points that repeat, and cells that may not be as they were meant.
    pub warnings: Vec<String>,
}

/// Whether each point is the first of its kind. Points are sorted by a hash, so that their text is never all held.
fn firsts(shape: &Shape) -> Vec<bool> {
    let (hasher, mut scratch) = (RandomState::new(), Vec::new());
    let tagged = |index: u32| {
        scratch.clear();
        shape.push(index, &mut scratch);
        (hasher.hash_one(&scratch) << 24) | u64::from(index)
    };
    let mut order: Vec<_> = (0..shape.count as u32).map(tagged).collect();
    order.sort_unstable();
    let mut firsts = vec![true; order.len()];
    for alike in order.chunk_by(|a, b| a >> 24 == b >> 24).filter(|alike| alike.len() > 1) {
        let mut seen = Vec::new();
        for index in alike.iter().map(|tagged| *tagged as u32 & 0xff_ffff) {
            let mut point = Vec::new();
            shape.push(index, &mut point);
            firsts[index as usize] = !seen.contains(&point);
            seen.extend(firsts[index as usize].then_some(point));
        }
    }
    firsts
}

impl Entry {
    /// For a table that has been read elsewhere.
    pub fn of_sheet(field: &str, sheet: Sheet) -> Result<Self, Invalid> {
        Self::of_shape(Shape::of_sheet(field.into(), sheet))
    }

    pub(super) fn of_shape(shape: Shape) -> Result<Self, Invalid> {
        all_names([&shape])?;
        // That also lets an index fit in 24 bits.
        let count = check_count([shape.count])?;
        let mut warnings = shape.warnings();
        let firsts = if shape.is_distinct() { Vec::new() } else { firsts(&shape) };
        let Some(repeat) = firsts.iter().position(|first| !first) else {
            return Ok(Self { shape: Arc::new(shape), kept: None, warnings });
        };
        let (kept, mut point) = (firsts.into_iter().collect::<Kept>(), Vec::new());
        shape.push(repeat as u32, &mut point);
        let (source, text, more) = (shape.source(repeat as u32), point.join(", "), count - kept.count() - 1);
        let others = if more > 0 { format!(", as do {more} more") } else { String::new() };
        let what = if point.len() == 1 { "value" } else { "point" };
        warnings.push(format!("{source}: {text:.80?} repeats an earlier {what}{others}; each point is run once"));
        Ok(Self { shape: Arc::new(shape), kept: Some(Arc::new(kept)), warnings })
    }

    pub fn names(&self) -> &[String] {
        &self.shape.names
    }

    pub fn count(&self) -> u32 {
        self.kept.as_ref().map_or(self.shape.count as u32, |kept| kept.count())
    }

    /// In the order of its names.
    pub fn values(&self, index: u32) -> Vec<Cow<'_, str>> {
        let mut values = Vec::with_capacity(self.names().len());
        self.push(index, &mut values);
        values
    }

    pub(super) fn push<'a>(&'a self, index: u32, point: &mut Vec<Cow<'a, str>>) {
        self.shape.push(self.kept.as_ref().map_or(index, |kept| kept.nth(index)), point);
    }
}
