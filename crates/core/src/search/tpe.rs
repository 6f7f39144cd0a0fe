//! The tree-structured Parzen estimator, on the unit cube.
//!
//! It follows Bergstra, Bardenet, Bengio and Kégl, "Algorithms for Hyper-Parameter Optimization", with the multivariate
//! kernels that Watanabe recommends in "Tree-Structured Parzen Estimator: Understanding Its Algorithm Components and Their
//! Roles for Better Empirical Performance". Candidates are drawn from a density around the good points, and ranked by how
//! much higher that is than the density around all other points.

use std::f64::consts::{SQRT_2, TAU};

use fastrand::Rng;

/// The share of the ended trials that count as good, and the most that do.
const GOOD_SHARE: f64 = 0.1;
const MOST_GOOD: usize = 25;
/// With more other points than this, a random choice of them stands for all.
const MOST_OTHERS: usize = 1000;
/// A kernel is at least this wide, divided by the square root of the number of trials, so that the search does not settle
/// on its first good point.
const LEAST_WIDTH: f64 = 0.5;
const NARROWEST: f64 = 0.01;
/// A trial that has failed repels the search as much as so many with a poor score.
const FAILURE_WEIGHT: f64 = 8.0;

#[derive(Debug, Clone, Copy)]
pub enum Axis {
    /// Numbers, of which neighbours are about so far apart. That is 0 for real numbers.
    Ordered { spacing: f64 },
    /// So many values in no order. Each has an equal part of the axis.
    Unordered(u64),
}

/// How many of so many ended trials count as good.
pub fn good_count(ended: usize) -> usize {
    ((GOOD_SHARE * ended as f64).ceil() as usize).min(MOST_GOOD)
}

struct Kernel<'a> {
    centre: &'a [f64],
    /// For an ordered axis, the standard deviation. For any other, the chance that the value is drawn afresh.
    widths: Vec<f64>,
    weight: f64,
    /// The logarithm of the weight, less that of the kernel's integral over the cube.
    log_scale: f64,
}

/// A mixture of a kernel around each of some points, and of the uniform density.
struct Density<'a> {
    axes: &'a [Axis],
    kernels: Vec<Kernel<'a>>,
    uniform_weight: f64,
}

/// For each point, the larger of the distances to its two neighbours on one axis.
fn gaps(points: &[&[f64]], axis: usize) -> Vec<f64> {
    let mut order: Vec<_> = (0..points.len()).collect();
    order.sort_by(|a, b| points[*a][axis].total_cmp(&points[*b][axis]));
    let mut gaps = vec![0.0_f64; points.len()];
    for pair in order.windows(2) {
        let gap = points[pair[1]][axis] - points[pair[0]][axis];
        for point in pair {
            gaps[*point] = gaps[*point].max(gap);
        }
    }
    gaps
}

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * libm::log(1.0 - random.f64())).sqrt() * libm::cos(TAU * random.f64())
}

impl<'a> Density<'a> {
    /// `weight` is given the position of a point. The uniform density has the weight 1.
    fn new(axes: &'a [Axis], points: &[&'a [f64]], narrowest: f64, weight: impl Fn(usize) -> f64) -> Self {
        let gaps: Vec<_> = (0..axes.len()).map(|axis| gaps(points, axis)).collect();
        let total = 1.0 + (0..points.len()).map(&weight).sum::<f64>();
        let kernel = |(position, centre): (usize, &&'a [f64])| {
            let weight = weight(position) / total;
            let (mut widths, mut log_scale) = (Vec::new(), libm::log(weight));
            for ((axis, gaps), middle) in axes.iter().zip(&gaps).zip(*centre) {
                let Axis::Ordered { spacing } = axis else {
                    widths.push(1.0 / (1.0 + points.len() as f64).sqrt());
                    continue;
                };
                let width = gaps[position].max(narrowest).max(spacing / 2.0);
                let inside = libm::erf(middle / (width * SQRT_2)) + libm::erf((1.0 - middle) / (width * SQRT_2));
                log_scale -= libm::log(inside / 2.0 * width * TAU.sqrt());
                widths.push(width);
            }
            Kernel { centre, widths, weight, log_scale }
        };
        Self { axes, kernels: points.iter().enumerate().map(kernel).collect(), uniform_weight: 1.0 / total }
    }

    fn draw(&self, random: &mut Rng) -> Vec<f64> {
        let mut left = random.f64();
        let chosen = self.kernels.iter().find(|kernel| {
            left -= kernel.weight;
            left < 0.0
        });
        let Some(Kernel { centre, widths, .. }) = chosen else {
            return self.axes.iter().map(|_| random.f64()).collect();
        };
        let draw = |((axis, middle), width): ((&Axis, &f64), &f64)| match axis {
            Axis::Ordered { .. } => loop {
                if let inside @ 0.0..1.0 = middle + width * normal(random) {
                    break inside;
                }
            },
            Axis::Unordered(_) if random.f64() < *width => random.f64(),
            Axis::Unordered(_) => *middle,
        };
        self.axes.iter().zip(*centre).zip(widths).map(draw).collect()
    }

    fn log_at(&self, point: &[f64]) -> f64 {
        let of_kernel = |Kernel { centre, widths, log_scale, .. }: &Kernel<'_>| {
            let of_axis = |(((axis, middle), width), at): (((&Axis, &f64), &f64), &f64)| match axis {
                Axis::Ordered { .. } => -0.5 * ((at - middle) / width) * ((at - middle) / width),
                Axis::Unordered(count) if at == middle => libm::log(width + (1.0 - width) * *count as f64),
                Axis::Unordered(_) => libm::log(*width),
            };
            log_scale + self.axes.iter().zip(*centre).zip(widths).zip(point).map(of_axis).sum::<f64>()
        };
        let logs: Vec<_> = self.kernels.iter().map(of_kernel).chain([libm::log(self.uniform_weight)]).collect();
        let highest = logs.iter().copied().fold(f64::MIN, f64::max);
        highest + libm::log(logs.iter().map(|log| libm::exp(log - highest)).sum())
    }
}

/// A trial that is not among the good ones.
#[derive(Clone, Copy)]
pub struct Other<'a> {
    pub point: &'a [f64],
    pub has_failed: bool,
}

pub struct Estimator<'a> {
    good: Density<'a>,
    others: Density<'a>,
}

impl<'a> Estimator<'a> {
    /// `good` has the best point first. A trial that is still running belongs among the `others`, which keeps the next
    /// ones away from it. That is the constant liar of Ginsbourger, Le Riche and Carraro, "Kriging is Well-Suited to
    /// Parallelize Optimization".
    pub fn new(axes: &'a [Axis], good: &[&'a [f64]], others: &[Other<'a>], random: &mut Rng) -> Self {
        let chosen = random.choose_multiple(others.iter().copied(), MOST_OTHERS);
        let points: Vec<_> = chosen.iter().map(|other| other.point).collect();
        let narrowest = (LEAST_WIDTH / ((good.len() + others.len()) as f64).sqrt()).max(NARROWEST);
        let by_rank = |rank: usize| 2.0 * (good.len() - rank) as f64 / (good.len() + 1) as f64;
        Self {
            good: Density::new(axes, good, narrowest, by_rank),
            others: Density::new(
                axes,
                &points,
                narrowest,
                |at| if chosen[at].has_failed { FAILURE_WEIGHT } else { 1.0 },
            ),
        }
    }

    pub fn draw(&self, random: &mut Rng) -> Vec<f64> {
        self.good.draw(random)
    }

    /// The higher this is, the more a trial at the point is expected to gain.
    pub fn promise(&self, point: &[f64]) -> f64 {
        self.good.log_at(point) - self.others.log_at(point)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_density_integrates_to_one_and_its_draws_follow_it() {
        let axes = [Axis::Ordered { spacing: 0.0 }, Axis::Unordered(2)];
        let density =
            Density::new(&axes, &[&[0.02, 0.25], &[0.3, 0.25], &[0.35, 0.75]], 0.05, |rank| rank as f64 + 0.5);
        let mass = |cells: u32, choice| {
            (0..cells)
                .map(|cell| density.log_at(&[(f64::from(cell) + 0.5) / 1000.0, choice]).exp() / 2000.0)
                .sum::<f64>()
        };
        assert!((mass(1000, 0.25) + mass(1000, 0.75) - 1.0).abs() < 1e-4);
        let random = &mut Rng::with_seed(1);
        let in_corner = (0..20_000).map(|_| density.draw(random)).filter(|it| it[0] < 0.3 && it[1] < 0.5).count();
        assert!((in_corner as f64 / 20_000.0 - mass(300, 0.25)).abs() < 0.01);
    }
}
