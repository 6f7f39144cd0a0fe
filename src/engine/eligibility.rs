//! Which pools a Sweep, or one of its tasks, may go to now.

use super::pool::{Pool, PoolStance};
use super::shape::Shape;
use super::site::Link;
use super::sweep::Sweep;
use super::{Engine, Fault, PoolName, SiteId, Time, Verdict, WorkerName};
use crate::api::Duration;
use crate::space::TaskKey;

/// A place for new jobs.
#[derive(Debug, Clone)]
pub struct Berth {
    pub site: SiteId,
    /// In a pool with workers, those that the jobs may run on.
    pub workers: Vec<WorkerName>,
    /// In slots.
    pub free: u32,
}

impl Engine {
    /// Why none of a pool's sites can be used.
    pub(super) fn outage(&self, pool: &Pool) -> Option<&Fault> {
        let faults: Option<Vec<_>> = pool.sites().iter().map(|site| self.sites.get(site)?.fault.as_ref()).collect();
        faults?.first().copied().filter(|_| !pool.is_its_workers())
    }

    pub(super) fn is_open(&self, site: &SiteId) -> bool {
        self.sites.get(site).is_some_and(|site| site.link == Link::Open)
    }

    /// A site of the pool is being reached, and has not failed yet.
    pub(super) fn is_connecting(&self, pool: &Pool) -> bool {
        let mut sites = pool.sites().iter().filter_map(|site| self.sites.get(site));
        sites.any(|site| site.link != Link::Open && site.fault.is_none() && !site.abandoned)
    }

    /// The sites of a pool that can be sent a job of the Sweep now.
    pub(super) fn usable<'a>(&'a self, sweep: &'a Sweep, pool: &'a Pool) -> impl Iterator<Item = &'a SiteId> {
        let shunned = |site| !pool.params.traits.scheduled && sweep.nodes.avoided(site).next().is_some();
        pool.sites().iter().filter(move |site| self.is_open(site) && sweep.is_supplied(site) && !shunned(site))
    }

    /// Each machine or worker that the Sweep can use, unless a scheduler has machines that we do not know of.
    pub(super) fn machines(&self, sweep: &Sweep, name: &PoolName, shape: Shape) -> Option<Vec<Berth>> {
        let (pool, each) = (&self.pools[name], shape.each);
        let berth = |site: &SiteId| {
            let held = self
                .shards_at(site)
                .map(|shard| shard.intent.each.times(shard.live().map(|(_, job)| shard.parallel(job)).sum()));
            let used = held.fold(each.times(0), |used, held| used + held);
            let free = pool.facts.get(site).map_or(0, |facts| pool.slots_in(*facts, each, used));
            Berth { site: site.clone(), workers: Vec::new(), free }
        };
        if pool.params.workers.is_some() {
            return Some(self.worker_berths(sweep, name, pool, shape));
        }
        (!pool.params.traits.scheduled).then(|| self.usable(sweep, pool).map(berth).collect())
    }

    /// Why a pool that a Sweep selects can take none of its work, even on trial.
    pub(super) fn obstacle(&self, sweep: &Sweep, pool: &Pool) -> Option<String> {
        match &pool.params.stance {
            PoolStance::Serve(_) => {}
            PoolStance::Suspend(_) => return Some("the pool is suspended".into()),
            PoolStance::Hold(why) | PoolStance::Drain(why) => return Some(why.clone()),
            PoolStance::Delete => return Some("the pool is being deleted".into()),
            PoolStance::Abandon => return Some("the pool is abandoned".into()),
        }
        let Shape { each, slots, .. } = match (pool.shape(&sweep.policy), self.outage(pool)) {
            (Err(why), _) => return Some(why),
            (_, Some(fault)) => return Some(fault.message.clone()),
            (Ok(shape), None) => shape,
        };
        let tried =
            |site| pool.facts.contains_key(site) || self.sites.get(site).is_some_and(|site| site.fault.is_some());
        if slots == 0 && pool.sites().iter().all(tried) {
            let memory = each.mebibytes().map(|size| format!(" and {size}Mi of memory")).unwrap_or_default();
            return Some(format!("a task needs {} CPUs{memory}, and no machine that answers has that much", each.cpu));
        }
        let measured = sweep.ledger.successes.mean();
        let (takes, walltime) = measured
            .or(sweep.policy.expected)
            .zip(pool.params.walltime)
            .filter(|(takes, walltime)| takes > walltime && sweep.policy.max_resumes.is_none_or(|most| most == 0))?;
        Some(format!(
            "a task takes {} ({}), and the pool's limits.walltime is {}; raise it, add a pool, or if the task checkpoints set \
             spec.task.maxResumes",
            Duration::from_seconds(takes),
            if measured.is_some() { "measured" } else { "spec.task.expectedDuration" },
            Duration::from_seconds(walltime)
        ))
    }

    pub(super) fn selected<'a>(&'a self, sweep: &'a Sweep) -> impl Iterator<Item = (&'a PoolName, &'a Pool)> {
        self.pools.iter().filter(|(name, pool)| sweep.selects(name, pool))
    }

    /// The pools that can be given work of a Sweep now.
    pub(super) fn open_pools(&self, sweep: &Sweep) -> Vec<PoolName> {
        let reached = |pool: &Pool| pool.is_its_workers() || self.usable(sweep, pool).next().is_some();
        let open = |pool: &Pool| reached(pool) && self.obstacle(sweep, pool).is_none();
        self.selected(sweep).filter(|(_, pool)| open(pool)).map(|(name, _)| name.clone()).collect()
    }

    /// Of the open pools, those that suit a task with setbacks: the one that holds its checkpoint, or else those that
    /// are long enough if any pool is, and not where it last failed if another is moving.
    pub(super) fn suited(&self, sweep: &Sweep, task: TaskKey, open: &[PoolName], now: Time) -> Vec<PoolName> {
        if let Some(holder) = self.checkpoint_holder(sweep, task, now) {
            return open.iter().filter(|name| *name == holder).cloned().collect();
        }
        let outran = sweep.ledger.setbacks(task).filter_map(|setback| setback.outran).fold(0.0, f64::max);
        let longer = |pool: &Pool| pool.params.walltime.is_none_or(|walltime| walltime > outran);
        let any_longer = self.selected(sweep).any(|(_, pool)| pool.could_serve(&sweep.policy) && longer(pool));
        let mut suited: Vec<_> =
            open.iter().filter(|name| !any_longer || longer(&self.pools[*name])).cloned().collect();

        let last = sweep.ledger.setbacks(task).max_by_key(|setback| setback.attempt);
        if let Some(failed_on) = last.filter(|last| last.verdict == Verdict::Failed).map(|last| &last.pool)
            && suited.iter().any(|name| name != failed_on && self.pools[name].is_moving(now))
        {
            suited.retain(|name| name != failed_on);
        }
        suited
    }
}
