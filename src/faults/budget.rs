//! Gives the pools prices and the Sweeps a budget, and works out what has really been charged.

use fastrand::Rng;

use super::scenario::{Event, FaultScenario};
use super::world::State;

/// What each CPU of a job, or each VM, costs in an hour. That is 1 for each second.
pub const PRICE: f64 = 3600.0;

impl FaultScenario {
    /// In one scenario out of four, makes most pools paid ones, and gives every Sweep the same budget.
    pub fn with_budgets(mut self) -> Self {
        let random = &mut Rng::with_seed(self.seed ^ 0xB0D6E7);
        if random.u8(..4) > 0 {
            return self;
        }
        let budget = random.u32(100..900);
        let deadline = random.bool().then(|| random.u32(30..600));
        let is_paid: Vec<_> = self.pools.iter().map(|_| random.u8(..4) > 0).collect();
        self.lengthen_tasks();
        for (_, event) in &mut self.events {
            match event {
                Event::ApplySweep(_, settings) => (settings.budget, settings.deadline) = (Some(budget), deadline),
                Event::ApplyPool(pool, settings) => settings.is_paid = is_paid[*pool],
                _ => {}
            }
        }
        self
    }

    pub fn has_budgets(&self) -> bool {
        self.events.iter().any(|(_, event)| matches!(event, Event::ApplySweep(_, it) if it.budget.is_some()))
    }
}

impl State {
    /// What a paid pool has charged so far, for its VMs if it has any, and else for its jobs.
    pub fn charged_by(&self, pool: usize) -> f64 {
        if self.sites.pools[pool].kind.has_workers() {
            return self.clouds.bill(pool, self.now).hours * PRICE;
        }
        let jobs = self.runners.cluster.jobs.iter().filter(|job| job.pool == pool);
        jobs.map(|job| job.held_by(self.now) * f64::from(job.cpus)).sum::<f64>() * PRICE / 3600.0
    }
}
