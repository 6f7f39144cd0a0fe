//! The run times of the tasks, on a pool of speed 1.

use std::collections::HashMap;

use super::scenario::log_normal;
use super::world::{Effect, RunTime};
use crate::model::{ORDERED_TASKS, spread};
use crate::space::{Invalid, Space, closest};

const FIELD: &str = "spec.runTimeFollows";
const HIGHEST_POWER: f64 = 10.0;

#[derive(Debug, Clone)]
pub enum Work {
    Drawn {
        tasks: u32,
        run_time: RunTime,
    },
    /// Given run times, in an order that the seed picks.
    Bag(Vec<f64>),
    /// Other work, with each task's time multiplied by a factor that its value of one parameter decides.
    Scaled(Box<Work>, Factors),
    /// The work of each step, in order.
    Steps(Vec<Work>),
}

/// The factors of one parameter.
#[derive(Debug, Clone)]
pub struct Factors {
    /// For each task, the number of its value.
    value_of_task: Vec<usize>,
    /// For each value, its factor apart from chance. Their geometric mean is 1.
    of_value: Vec<f64>,
    sigma: f64,
}

impl Factors {
    fn new(effect: &Effect, space: &Space, position: usize) -> Result<Self, Invalid> {
        let Effect { parameter, power, sigma } = effect;
        if power.is_none() && sigma.is_none() {
            return Err(Invalid::new(FIELD, format!("{parameter} has no effect; give it a power or a sigma")));
        }
        if power.is_some_and(|power| !(-HIGHEST_POWER..=HIGHEST_POWER).contains(&power)) {
            return Err(Invalid::new(
                FIELD,
                format!("give {parameter} a power from -{HIGHEST_POWER} to {HIGHEST_POWER}"),
            ));
        }
        let mut numbers = HashMap::new();
        let mut logarithms = Vec::new();
        let mut value_of_task = Vec::new();
        for index in 0..space.count() {
            let value = space.point(index).swap_remove(position);
            if !numbers.contains_key(&value) {
                let positive = value.parse::<f64>().ok().filter(|number| *number > 0.0 && number.is_finite());
                let problem =
                    || format!("a power needs numbers above 0, and {parameter} is {value:?}; give it a sigma");
                logarithms.push(match power {
                    Some(power) => power * positive.ok_or_else(|| Invalid::new(FIELD, problem()))?.ln(),
                    None => 0.0,
                });
            }
            value_of_task.push(*numbers.entry(value).or_insert(logarithms.len() - 1));
        }
        let centre = logarithms.iter().sum::<f64>() / logarithms.len() as f64;
        let of_value = logarithms.iter().map(|logarithm| (logarithm - centre).exp()).collect();
        Ok(Self { value_of_task, of_value, sigma: sigma.map_or(0.0, |sigma| sigma.0) })
    }
}

impl Work {
    /// The work of the points of a space. Effects of parameters that the space lacks are left out.
    pub fn of_points(space: &Space, run_time: RunTime, effects: &[Effect]) -> Result<Self, Invalid> {
        let mut work = Self::Drawn { tasks: space.count(), run_time };
        for effect in effects {
            if let Some(position) = space.names.iter().position(|name| *name == effect.parameter) {
                work = Self::Scaled(Box::new(work), Factors::new(effect, space, position)?);
            }
        }
        Ok(work)
    }

    /// Refuses an effect of a parameter that is not among `names`.
    pub fn check_effects(effects: &[Effect], names: &[&str]) -> Result<(), Invalid> {
        let Some(Effect { parameter, .. }) = effects.iter().find(|effect| !names.contains(&&*effect.parameter)) else {
            return Ok(());
        };
        let hint = closest(parameter, names.iter().copied());
        let hint = hint.map_or("remove it".into(), |name| format!("did you mean {name:?}?"));
        Err(Invalid::new(FIELD, format!("the Sweep has no parameter {parameter:?}; {hint}")))
    }

    /// The run time of each point, given the `times` in the order in which the rivals start them.
    ///
    /// The engine starts tasks in an order of its own. Where run times are mere chance, its k-th task gets the time of the
    /// rivals' k-th, so that no rule is luckier than another in when its longest tasks come up.
    pub(super) fn by_point(&self, times: &[f64]) -> Vec<f64> {
        let mut by_point = times.to_vec();
        match self {
            Self::Steps(steps) if steps.len() == 1 => return steps[0].by_point(times),
            Self::Drawn { .. } | Self::Bag(_) if ORDERED_TASKS.contains(&(times.len() as u64)) => {
                for (point, time) in spread(times.len() as u32).into_iter().zip(times) {
                    by_point[point as usize] = *time;
                }
            }
            _ => {}
        }
        by_point
    }

    pub(super) fn draw(&self, random: &mut fastrand::Rng) -> Vec<f64> {
        match self {
            Self::Drawn { tasks, run_time } => {
                let sigma = run_time.sigma.map_or(0.0, |sigma| sigma.0);
                (0..*tasks).map(|_| run_time.median.0 * log_normal(random, sigma)).collect()
            }
            Self::Bag(times) => {
                let mut times = times.clone();
                random.shuffle(&mut times);
                times
            }
            Self::Scaled(work, Factors { value_of_task, of_value, sigma }) => {
                let factors: Vec<_> = of_value.iter().map(|factor| factor * log_normal(random, *sigma)).collect();
                work.draw(random).iter().zip(value_of_task).map(|(time, value)| time * factors[*value]).collect()
            }
            Self::Steps(steps) => steps.iter().flat_map(|step| step.draw(random)).collect(),
        }
    }
}
