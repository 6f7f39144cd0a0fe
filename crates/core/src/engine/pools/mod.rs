//! The pools of a namespace: what each can do, how much it has, how its queue behaves, and what has lately gone wrong there.

mod capabilities;
mod health;
mod params;
mod pool;
mod queue_model;
mod shape;
mod site_rules;

use std::collections::BTreeMap;

pub use capabilities::{Allocation, Capabilities, Files, Images, Journal, Memory, Spanning};
pub use health::{Milestone, StepBackoff};
pub use params::{PoolMode, PoolParams, Rates, Scaling, ScalingRule, Width};
pub use pool::{Pool, ReadyWorkers};
pub use shape::{Shape, Usage};
pub use site_rules::Grant;

use crate::model::Learner;
use crate::names::{PoolName, SweepName};
use crate::space::Policy;
use crate::time::Time;

#[derive(Debug, Default)]
pub struct Pools {
    by_name: BTreeMap<PoolName, Pool>,
    /// What the store knew at the start of the pools that have not been added since.
    restored_models: BTreeMap<PoolName, Learner>,
}

impl Pools {
    pub fn get(&self, name: &PoolName) -> Option<&Pool> {
        self.by_name.get(name)
    }

    pub fn get_mut(&mut self, name: &PoolName) -> Option<&mut Pool> {
        self.by_name.get_mut(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pool> {
        self.by_name.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Pool> {
        self.by_name.values_mut()
    }

    pub fn selected_by<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = &'a Pool> {
        self.iter().filter(|pool| pool.is_selected_by(policy))
    }

    /// Whether a pool's sites can hold on to outputs for a later step.
    pub fn keeps_outputs(&self, name: &PoolName) -> bool {
        self.get(name).is_some_and(|pool| pool.capabilities().files == Files::AtSite)
    }

    pub fn restore_model(&mut self, name: PoolName, learner: Learner) {
        self.restored_models.insert(name, learner);
    }

    pub fn add(&mut self, name: PoolName, params: PoolParams, now: Time) {
        let stored = self.restored_models.remove(&name);
        self.by_name.insert(name.clone(), Pool::new(name, params, stored, now));
    }

    /// A pool's settings. Those of a pool that has had none keep the prior of its stored model, since an invalid spec is no
    /// reason to forget what was learnt.
    pub fn last_params(&self, name: &PoolName) -> PoolParams {
        let prior = self.restored_models.get(name).map(|learner| learner.prior).unwrap_or_default();
        self.get(name).map_or_else(|| PoolParams { prior, ..PoolParams::default() }, |pool| pool.params().clone())
    }

    pub fn remove(&mut self, name: &PoolName) {
        self.by_name.remove(name);
    }

    pub fn forget(&mut self, sweep: &SweepName) {
        for pool in self.iter_mut() {
            pool.health_mut().forget(sweep);
        }
    }

    /// Returns the models that have changed and are not being saved, and marks them as being saved.
    pub fn start_saving_models(&mut self) -> Vec<(PoolName, Learner)> {
        self.iter_mut().filter_map(|pool| Some((pool.name().clone(), pool.queue_mut().start_saving()?))).collect()
    }

    pub fn model_saved(&mut self, name: &PoolName) {
        if let Some(pool) = self.get_mut(name) {
            pool.queue_mut().saved();
        }
    }
}
