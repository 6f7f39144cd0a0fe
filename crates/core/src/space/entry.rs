//! One entry of `spec.parameters`, with its repeated points removed.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::kept::Kept;
use super::points::check_count;
use super::shape::{Shape, all_names};
use super::{Invalid, Sheet};

/// The distinct points of one entry of `spec.parameters`. An `Entry` is cheap to clone.
#[derive(Debug, Clone)]
pub struct Entry {
    pub(super) shape: Arc<Shape>,
    /// The indexes in `shape` of the distinct points, or `None` if no point repeats.
    kept: Option<Arc<Kept>>,
    /// Warnings about points that repeat, and about table cells that may not be what the user meant.
    pub warnings: Vec<String>,
}

/// For each point, whether no earlier point equals it. The points are sorted by a hash, so that the text of all points
/// is never in memory at once.
fn first_occurrences(shape: &Shape) -> Vec<bool> {
    // Each sort key is a hash of the point, with the point's index in its low bits.
    const INDEX_BITS: u32 = 24;
    const INDEX_MASK: u32 = (1 << INDEX_BITS) - 1;
    let hasher = RandomState::new();
    let mut scratch = Vec::new();
    let sort_key = |index: u32| {
        scratch.clear();
        shape.push(index, &mut scratch);
        (hasher.hash_one(&scratch) << INDEX_BITS) | u64::from(index)
    };
    let mut order: Vec<_> = (0..shape.count as u32).map(sort_key).collect();
    order.sort_unstable();
    let mut is_first = vec![true; order.len()];
    for same_hash in order.chunk_by(|a, b| a >> INDEX_BITS == b >> INDEX_BITS).filter(|keys| keys.len() > 1) {
        let mut seen = Vec::new();
        for index in same_hash.iter().map(|key| *key as u32 & INDEX_MASK) {
            let mut point = Vec::new();
            shape.push(index, &mut point);
            if seen.contains(&point) {
                is_first[index as usize] = false;
            } else {
                seen.push(point);
            }
        }
    }
    is_first
}

impl Entry {
    /// Makes an entry from a table that the caller has already read.
    pub fn of_sheet(field: &str, sheet: Sheet) -> Result<Self, Invalid> {
        Self::of_shape(Shape::of_sheet(field.into(), sheet))
    }

    pub(super) fn of_shape(shape: Shape) -> Result<Self, Invalid> {
        all_names([&shape])?;
        // The limit on points also lets an index fit in 24 bits.
        let count = check_count([shape.count])?;
        let mut warnings = shape.warnings();
        let is_first = if shape.is_distinct() { Vec::new() } else { first_occurrences(&shape) };
        let Some(repeat) = is_first.iter().position(|first| !first) else {
            return Ok(Self { shape: Arc::new(shape), kept: None, warnings });
        };
        let kept = is_first.into_iter().collect::<Kept>();
        let mut point = Vec::new();
        shape.push(repeat as u32, &mut point);
        let source = shape.source(repeat as u32);
        let text = point.join(", ");
        let more = count - kept.count() - 1;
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

    /// The values of the point `index`, in the order of [`Self::names`].
    pub fn values(&self, index: u32) -> Vec<Cow<'_, str>> {
        let mut values = Vec::with_capacity(self.names().len());
        self.push(index, &mut values);
        values
    }

    pub(super) fn push<'a>(&'a self, index: u32, point: &mut Vec<Cow<'a, str>>) {
        self.shape.push(self.kept.as_ref().map_or(index, |kept| kept.nth(index)), point);
    }
}
