//! Finds the room on the machines of a pool that has neither a scheduler nor workers.

use std::cmp::Reverse;
use std::iter::once;

use super::eligibility::{Target, usable_sites};
use crate::engine::pools::{Pool, Shape};
use crate::engine::state::StepRef;
use crate::names::SiteId;

fn name_of<'a>(pool: &'a Pool, site: &SiteId) -> Option<&'a String> {
    pool.params().machine_names.get(pool.sites().iter().position(|known| known == site)?)
}

/// For how many tasks one machine has room, or for how many parts of tasks that span machines.
fn free_slots(step: StepRef<'_>, pool: &Pool, shape: Shape, site: &SiteId) -> u32 {
    let (slot, name) = (shape.per_slot.per_node(), name_of(pool, site));
    let mut used = slot.times(0);
    for shard in step.state.shards.on_pool(pool.name()) {
        let intent = shard.intent();
        if intent.site == *site || name.is_some_and(|name| intent.machines.contains(name)) {
            used = used + intent.per_slot.per_node().times(shard.live_jobs().map(|job| job.parallel()).sum());
        }
    }
    pool.site_info().get(site).map_or(0, |info| pool.params().free_slots(*info, slot, used))
}

/// Divides the free slots of machines into sets of so many different machines, as many sets as there can be. Each set has
/// the machines' places in `free`, in order.
fn sets(mut free: Vec<u32>, nodes: usize) -> Vec<Vec<usize>> {
    let mut sets = Vec::new();
    loop {
        let mut emptiest: Vec<_> = (0..free.len()).filter(|machine| free[*machine] > 0).collect();
        if emptiest.len() < nodes {
            return sets;
        }
        emptiest.sort_by_key(|machine| Reverse(free[*machine]));
        emptiest.truncate(nodes);
        emptiest.sort_unstable();
        emptiest.iter().for_each(|machine| free[*machine] -= 1);
        sets.push(emptiest);
    }
}

/// Each machine that the step can use. For tasks that span machines, each set of machines that has room for one task.
pub(super) fn targets(step: StepRef<'_>, pool: &Pool, shape: Shape) -> Vec<Target> {
    let mut sites: Vec<_> = usable_sites(step, pool).collect();
    let nodes = shape.per_slot.nodes() as usize;
    // Any machine of a set may have made its job fail, so each try starts with another.
    if let Some(backoff) = pool.health().backoff(step.id()).filter(|_| nodes > 1 && !sites.is_empty()) {
        let first = (backoff.earlier_failures as usize + 1) % sites.len();
        sites.rotate_left(first);
    }
    let free = sites.iter().map(|site| free_slots(step, pool, shape, site));
    let target =
        |site: &SiteId, machines, free_slots| Target { site: site.clone(), workers: Vec::new(), machines, free_slots };
    if nodes == 1 {
        return sites.iter().zip(free).map(|(site, free)| target(site, Vec::new(), free)).collect();
    }
    let names = |set: &[usize]| set.iter().filter_map(|machine| name_of(pool, sites[*machine]).cloned()).collect();
    sets(free.collect(), nodes).iter().map(|set| target(sites[set[0]], names(set), 1)).collect()
}

/// The sites from which a target's job could be started.
pub(super) fn sites_of<'a>(pool: &'a Pool, target: &'a Target) -> impl Iterator<Item = &'a SiteId> {
    let named = pool.sites().iter().zip(&pool.params().machine_names).filter(|_| !target.machines.is_empty());
    once(&target.site).chain(named.filter(|(_, name)| target.machines.contains(name)).map(|(site, _)| site))
}

/// Makes one of [`sites_of`] a target's first machine, which is where a task keeps its checkpoint.
pub(super) fn start_from(pool: &Pool, target: &mut Target, site: &SiteId) {
    if let Some(place) = target.machines.iter().position(|name| Some(name) == name_of(pool, site)) {
        target.machines.swap(0, place);
        target.site = site.clone();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_set_has_a_machine_twice_and_no_slot_is_wasted() {
        assert_eq!(sets(vec![1, 1, 2], 2), [[0, 2], [1, 2]]);
        assert_eq!(sets(vec![5, 0, 1], 2), [[0, 2]]);
        assert!(sets(vec![5, 5], 3).is_empty());
    }
}
