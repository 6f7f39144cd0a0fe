//! The Sweeps of a namespace: their steps, and the state of each of their tasks.

mod account;
mod checkpoints;
mod gate;
mod history;
mod inputs;
mod ledger;
mod node_health;
mod searching;
mod site_files;
mod step;
mod sweep;
pub mod verdict;

use std::collections::BTreeMap;

pub use history::{Forecast, PoolForecast};
pub use ledger::{Ledger, TaskState};
pub use node_health::{Node, Patience, ProbeProgress};
pub use step::Step;
pub use sweep::{Sweep, SweepMode};

use crate::names::{StepId, SweepName};

#[derive(Debug, Default)]
pub struct Sweeps {
    by_name: BTreeMap<SweepName, Sweep>,
}

impl Sweeps {
    pub fn iter(&self) -> impl Iterator<Item = &Sweep> {
        self.by_name.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Sweep> {
        self.by_name.values_mut()
    }

    pub fn get(&self, name: &SweepName) -> Option<&Sweep> {
        self.by_name.get(name)
    }

    pub fn get_mut(&mut self, name: &SweepName) -> Option<&mut Sweep> {
        self.by_name.get_mut(name)
    }

    pub fn get_or_add(&mut self, name: &SweepName) -> &mut Sweep {
        self.by_name.entry(name.clone()).or_insert_with(|| Sweep::new(name.clone()))
    }

    pub fn remove(&mut self, name: &SweepName) {
        self.by_name.remove(name);
    }

    pub fn step(&self, id: &StepId) -> Option<&Step> {
        self.get(id.sweep())?.step(id)
    }

    pub fn step_mut(&mut self, id: &StepId) -> Option<&mut Step> {
        self.get_mut(id.sweep())?.step_mut(id)
    }

    pub fn steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        self.iter_mut().flat_map(Sweep::steps_mut)
    }
}
