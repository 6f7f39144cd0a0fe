//! Defines the `World` manifest. It says what the pools are really like, which the engine is never told.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use crate::api::Duration;

/// The `apiVersion` of a World. A World is not a custom resource: only `simulate` reads it.
pub const WORLD_VERSION: &str = "simulation.sweepgrid.dev/v1alpha1";

/// A duration, in seconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Seconds(pub f64);

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Duration::deserialize(deserializer)?.seconds().map(Self).map_err(serde::de::Error::custom)
    }
}

/// A number from `LEAST` to `MOST` thousandths.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Within<const LEAST: u32, const MOST: u32>(pub f64);

impl<'de, const LEAST: u32, const MOST: u32> Deserialize<'de> for Within<LEAST, MOST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = f64::deserialize(deserializer)?;
        let least = f64::from(LEAST) / 1000.0;
        let most = f64::from(MOST) / 1000.0;
        if !(least..=most).contains(&number) {
            return Err(serde::de::Error::custom(format!("is {number}; give a number from {least} to {most}")));
        }
        Ok(Self(number))
    }
}

pub type Share = Within<0, 1000>;
pub type Factor = Within<1, 1_000_000>;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct World {
    pub run_time: Option<RunTime>,
    /// How the tasks' parameters change their run times.
    #[serde(default)]
    pub run_time_follows: Vec<Effect>,
    /// Whether the tasks spend their time computing, so that a runner can measure its node's pace. The default is true.
    pub cpu_bound: Option<bool>,
    #[serde(default)]
    pub pools: BTreeMap<String, Site>,
    /// The mean time between crashes of the operator.
    pub crash_every: Option<Seconds>,
    /// The share of attempts that fail.
    pub failures: Option<Share>,
}

/// A log-normal distribution of run times, on a pool of speed 1.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunTime {
    pub median: Seconds,
    pub sigma: Option<Within<0, 5000>>,
}

/// What one parameter does to the run time.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Effect {
    pub parameter: String,
    /// The run time grows as this power of the parameter's value.
    pub power: Option<f64>,
    /// Each value of the parameter has a log-normal factor of its own, with this sigma.
    pub sigma: Option<Within<0, 5000>>,
}

/// What one pool is really like. A field that is left out follows from the BackendPool's limits and model.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Site {
    pub cpus: Option<std::num::NonZeroU32>,
    /// The scheduler takes in one job at a time, each for this long.
    pub per_job: Option<Seconds>,
    /// The share of `per_job` for which the submit command holds the frontend.
    pub submit_share: Option<Share>,
    /// The time from when the scheduler has taken in a job until the job joins the queue.
    pub base: Option<Seconds>,
    /// The interquartile range of `base`.
    pub iqr: Option<Seconds>,
    pub speed: Option<Factor>,
    /// Whether a job may start ahead of its turn, if its walltime shows that it will not delay the first job in the queue.
    #[serde(default)]
    pub backfill: bool,
    /// What our runner adds to each task. The rivals pay nothing.
    pub per_task: Option<Seconds>,
    /// How long it takes until what a node writes can be read at the frontend, and the other way round.
    pub file_lag: Option<Seconds>,
    /// The share of jobs that stay queued for ever.
    pub lost_jobs: Option<Share>,
    /// The share of submissions whose answer is lost.
    pub lost_replies: Option<Share>,
    /// The mean life of a running job.
    pub preempt_every: Option<Seconds>,
    /// What the VMs are like, if the pool has `workers`.
    pub workers: Option<Vms>,
    pub load: Option<Load>,
    pub replay: Option<Replay>,
    #[serde(default)]
    pub incidents: Vec<Incident>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Vms {
    /// The CPUs of each VM.
    pub cpus: Option<std::num::NonZeroU32>,
    /// The median time from a launch to a join. The default is a minute.
    pub boot: Option<Seconds>,
    /// The share of VMs that never join.
    pub failed_boots: Option<Share>,
    /// The share of launches whose answer is lost.
    pub lost_replies: Option<Share>,
    /// The longest that a new VM is not listed.
    pub listing_lag: Option<Seconds>,
    /// The mean life of a VM.
    pub interrupt_every: Option<Seconds>,
}

/// Other users' jobs, which arrive at random.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Load {
    /// The share of the CPUs that other users use.
    pub utilisation: Within<1, 2000>,
    /// The mean run time of other users' jobs.
    pub run_time: Seconds,
    /// The most CPUs that another user's job takes.
    pub cpus: Option<std::num::NonZeroU32>,
}

/// Other users' jobs, from a log. The seed picks when the Sweep is applied, between `from_day` and `to_day`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Replay {
    pub partition: Option<i64>,
    pub from_day: f64,
    pub to_day: Option<f64>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Incident {
    pub at: Moment,
    pub kind: Trouble,
    /// How long the incident lasts. The default is for ever.
    #[serde(rename = "for")]
    pub lasts: Option<Seconds>,
    /// How many times slower the pool is during a `Slow` incident. The default is 10.
    pub factor: Option<Factor>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Trouble {
    /// Tasks and the scheduler take longer.
    Slow,
    /// Our running jobs are killed.
    Kill,
    /// No job starts.
    Halt,
    /// The frontend does not answer, and jobs go on.
    Unreachable,
}

/// A time after the start, or a percentage of the least time that the Sweep would need with no incident.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Moment {
    After(f64),
    Share(f64),
}

impl TryFrom<String> for Moment {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_suffix('%').and_then(|percent| percent.parse::<f64>().ok()) {
            Some(percent) if (0.0..=1e6).contains(&percent) => Ok(Self::Share(percent / 100.0)),
            _ => Duration(text).seconds().map(Self::After).map_err(|why| why + ", or like 50%"),
        }
    }
}
