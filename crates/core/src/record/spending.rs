//! What is stored of the money that a Sweep spends.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// What one job or one worker costs. It tells a restart the most that may have been spent since it was written.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Tab {
    /// What it had cost by the time `at`.
    pub spent: f64,
    pub at: Time,
    /// The most that it can cost for each further second. It is 0 once all is over.
    pub rate: f64,
    /// The most that it can cost in all, if a walltime or the life of a VM limits that.
    pub most: Option<f64>,
}

impl Tab {
    /// The most that it can have cost by `now`. If the clock has been set back, any time may have passed.
    pub fn by(self, now: Time) -> f64 {
        if now < self.at {
            return self.most.unwrap_or(self.spent);
        }
        (self.spent + self.rate * (now - self.at).as_secs()).min(self.most.unwrap_or(f64::INFINITY))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    /// When the Sweep began its present work. A deadline that is a duration counts from then.
    pub started: Option<Time>,
    /// The cost of the jobs and the workers that are gone.
    pub settled: f64,
    /// The others, by their names.
    pub tabs: BTreeMap<String, Tab>,
    /// The budget, and what the Sweep was expected to have spent at its end, when this was written. They are for the report.
    pub budget: Option<f64>,
    pub forecast: Option<f64>,
}

impl Spending {
    pub fn spent(&self) -> f64 {
        self.settled + self.tabs.values().map(|tab| tab.spent).sum::<f64>()
    }
}
