//! The names of Sweeps, steps, pools, sites, shards, jobs and VMs. Each has its own type.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::space::MAIN;
use crate::wire::layout::STEP_MARK;

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl<T: AsRef<str>> From<T> for $name {
            fn from(name: T) -> Self {
                Self(name.as_ref().into())
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

names! {
    SweepName,
    PoolName,
    /// The name of one submission. It is unique, and fit to name a Kubernetes object, a batch job and a directory.
    ShardName,
    /// A pool at one address. When the address is edited, the old site lives on until nothing of ours is left there.
    SiteId,
    /// The batch system's own name for a job.
    JobId,
    /// Our name for a VM. It is unique, and fit to name a Kubernetes object and a host: at most 53 of `a-z0-9-`.
    WorkerName,
    /// One pool's part of one cloud.
    CloudId,
    /// The cloud's own name for a VM.
    InstanceId
}

/// One step of one Sweep. A Sweep with a single `task` has the one step `main`.
///
/// In the store and at sites it is written `SWEEP_STEP`, and the step `main` just `SWEEP`. Steps sort by their Sweep,
/// with `main` first.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId {
    sweep: SweepName,
    /// `None` for the step `main`.
    step: Option<Arc<str>>,
}

impl SweepName {
    pub fn step(&self, step: &str) -> StepId {
        StepId { sweep: self.clone(), step: (step != MAIN).then(|| step.into()) }
    }

    pub fn main_step(&self) -> StepId {
        self.step(MAIN)
    }
}

impl StepId {
    /// Reads the form that `Display` writes.
    pub fn parse(text: &str) -> Self {
        let (sweep, step) = text.split_once(STEP_MARK).unwrap_or((text, MAIN));
        SweepName::from(sweep).step(step)
    }

    pub fn sweep(&self) -> &SweepName {
        &self.sweep
    }

    /// The step's name as the Sweep's spec gives it.
    pub fn name(&self) -> &str {
        self.step.as_deref().unwrap_or(MAIN)
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.step {
            Some(step) => write!(f, "{}{STEP_MARK}{step}", self.sweep),
            None => write!(f, "{}", self.sweep),
        }
    }
}

impl Serialize for StepId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for StepId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::parse(&String::deserialize(deserializer)?))
    }
}

/// The start of `name`, followed by a random suffix.
fn unique(name: &str, random: &mut fastrand::Rng) -> String {
    let stem: String = name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let suffix: String = (0..12).map(|_| random.digit(36)).collect();
    format!("{stem}-{suffix}")
}

impl ShardName {
    pub fn random(step: &StepId, random: &mut fastrand::Rng) -> Self {
        unique(&step.to_string(), random).into()
    }
}

impl WorkerName {
    pub fn random(pool: &PoolName, random: &mut fastrand::Rng) -> Self {
        unique(pool, random).into()
    }

    /// The name that a node would have as a worker: the first label of its host name.
    pub fn of_node(node: &str) -> &str {
        node.split('.').next().unwrap_or_default()
    }

    /// In a pool without a scheduler, each worker is a site of its own, with this id.
    pub fn as_site(&self) -> SiteId {
        SiteId(Arc::clone(&self.0))
    }
}

impl SiteId {
    /// The name of the worker that this site is, if it is a worker. The inverse of [`WorkerName::as_site`].
    pub fn as_worker(&self) -> WorkerName {
        WorkerName(Arc::clone(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_stored_under_its_sweeps_name_and_main_comes_first() {
        let sweep = SweepName::from("scan-2");
        let steps = [sweep.main_step(), sweep.step("fit"), sweep.step("plot")];
        assert!(steps.is_sorted());
        let json = serde_json::to_string(&steps).unwrap();
        assert_eq!(json, r#"["scan-2","scan-2_fit","scan-2_plot"]"#);
        assert_eq!(serde_json::from_str::<[StepId; 3]>(&json).unwrap(), steps);
    }
}
