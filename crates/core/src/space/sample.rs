//! Sobol, Latin hypercube and random samples. Any point is computed from its index alone.
//!
//! Task keys are computed from the points, so no change to this module may change the points that it gives.

use std::borrow::Cow;
use std::sync::LazyLock;

use sobol::Sobol;
use sobol::params::JoeKuoD6;

use super::{Domain, Invalid};
use crate::api::{Sample, SampleMethod, SampleRange};

static JOE_KUO: LazyLock<JoeKuoD6> = LazyLock::new(JoeKuoD6::standard);
const ROUNDS: u64 = 8;

#[derive(Debug, Clone)]
struct Dimension {
    domain: Domain,
    /// The seed of this dimension's stream of random numbers, derived from the sample's seed and the parameter's name.
    key: u64,
    directions: Vec<u32>,
}

#[derive(Debug, Clone)]
pub struct Sampler {
    method: SampleMethod,
    seeded: bool,
    dimensions: Vec<Dimension>,
    pub count: u64,
}

/// Number `index` of the SplitMix64 stream that starts at `key`.
fn random(key: u64, index: u64) -> u64 {
    let mut bits = key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Turns random bits into a number that is at least 0 and below 1.
fn fraction(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1_u64 << 53) as f64
}

/// A permutation of `0..count` that needs no list: a Feistel network, applied until it lands in range.
fn shuffled(key: u64, mut index: u64, count: u64) -> u64 {
    let half = (count.next_power_of_two().trailing_zeros().div_ceil(2)).max(3);
    let mask = (1 << half) - 1;
    loop {
        let round = |(left, right): (u64, u64), round: u64| (right, left ^ (random(key, (round << 32) | right) & mask));
        let (left, right) = (1..=ROUNDS).fold((index >> half, index & mask), round);
        index = (left << half) | right;
        if index < count {
            return index;
        }
    }
}

impl Sampler {
    pub fn new(field: &str, sample: &Sample) -> Result<Self, Invalid> {
        let ranges = &sample.ranges;
        let seed = sample.seed.unwrap_or(0);
        let directions = match sample.method {
            SampleMethod::Sobol if ranges.len() > JOE_KUO.max_dims => {
                let problem = format!("has {} ranges, and the limit is {}; use fewer", ranges.len(), JOE_KUO.max_dims);
                return Err(Invalid::new(format!("{field}.ranges"), problem));
            }
            SampleMethod::Sobol => Sobol::<u32>::init_direction_vals::<u32>(ranges.len(), 32, &*JOE_KUO),
            _ => Vec::new(),
        };
        let dimension = |(position, range): (usize, &SampleRange)| {
            let hash = blake3::derive_key("sweepgrid sample 1", format!("{seed} {}", range.name).as_bytes());
            // Sobol's dimensions go to the names in sorted order, so that the order of the list does not matter.
            let rank = ranges.iter().filter(|other| other.name < range.name).count();
            Ok(Dimension {
                domain: Domain::new(&format!("{field}.ranges[{position}]"), range)?,
                key: u64::from_le_bytes(std::array::from_fn(|at| hash[at])),
                directions: directions.get(rank).cloned().unwrap_or_default(),
            })
        };
        let dimensions = ranges.iter().enumerate().map(dimension).collect::<Result<_, Invalid>>()?;
        Ok(Self { method: sample.method, seeded: seed != 0, dimensions, count: sample.count.unsigned_abs() })
    }

    /// Whether the points are certain to differ. In each dimension, the first 2^n points of a Sobol sequence are at
    /// least 2^-n apart.
    pub fn is_distinct(&self) -> bool {
        let apart = 0.5 / self.count as f64;
        let resolves = |dimension: &Dimension| matches!(dimension.domain, Domain::Real(span) if span.resolves(apart));
        self.method == SampleMethod::Sobol && self.dimensions.iter().any(resolves)
    }

    fn fraction(&self, Dimension { key, directions, .. }: &Dimension, index: u32) -> f64 {
        let drawn = fraction(random(*key, index.into()));
        match self.method {
            SampleMethod::Random => drawn,
            SampleMethod::LatinHypercube => {
                (shuffled(*key, index.into(), self.count) as f64 + drawn) / self.count as f64
            }
            SampleMethod::Sobol => {
                let gray = index ^ (index >> 1);
                let shift = if self.seeded { (key >> 32) as u32 } else { 0 };
                let used = directions.iter().enumerate().filter(|(bit, _)| (gray >> bit) & 1 == 1);
                fraction(u64::from(used.fold(shift, |bits, (_, direction)| bits ^ direction)) << 32)
            }
        }
    }

    /// The values of the point `index`, in the order of the sample's ranges.
    pub fn point(&self, index: u32) -> impl Iterator<Item = Cow<'_, str>> {
        self.dimensions.iter().map(move |dimension| dimension.domain.at(self.fraction(dimension, index)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generator_is_splitmix64() {
        let expected = [6457827717110365317, 3203168211198807973, 9817491932198370423];
        assert_eq!([0, 1, 2].map(|index| random(1234567, index)), expected);
    }
}
