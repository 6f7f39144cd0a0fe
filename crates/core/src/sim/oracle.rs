//! What a deadline costs an oracle, which knows every run time, wait and incident, and can cut tasks freely.

use super::bound::obtain_cpus;
use super::cloud::{BOOT, SHUTDOWN};
use super::scenario::{Draw, SimPool};

/// A VM, or a paid CPU: when it can start work, how many CPUs it has, and what it costs for each second and beside its work.
struct Offer {
    pool: usize,
    start: f64,
    cpus: f64,
    rate: f64,
    fixed_cost: f64,
}

fn vms(pool: usize, SimPool { vms, params, line, .. }: &SimPool) -> Vec<Offer> {
    let Some(((cpus, vms), scaling)) = vms.zip(params.workers.as_ref()) else { return Vec::new() };
    let (price, cpus) = (params.price.unwrap_or_default(), f64::from(cpus));
    let start = vms.boot.map_or(BOOT, |boot| boot.0) + line.at(1);
    let (rate, fixed_cost) = (price.per_worker + price.per_cpu * cpus, price.per_worker * (start + SHUTDOWN));
    (0..scaling.rule.max).map(|_| Offer { pool, start, cpus, rate, fixed_cost }).collect()
}

/// The least that it costs to have done all work in `time` seconds, or `None` if that cannot be bought.
pub fn least_cost(draw: &Draw, time: f64) -> Option<f64> {
    let mut work: f64 = draw.times.iter().sum();
    let mut offers: Vec<_> = draw.pools.iter().enumerate().flat_map(|(index, pool)| vms(index, pool)).collect();
    for cpu in
        obtain_cpus(&draw.pools, &draw.cluster, &draw.times).into_iter().filter(|it| draw.pools[it.pool].vms.is_none())
    {
        match draw.pools[cpu.pool].params.price {
            Some(price) => {
                offers.push(Offer { pool: cpu.pool, start: cpu.start, cpus: 1.0, rate: price.per_cpu, fixed_cost: 0.0 })
            }
            None => work -= cpu.work_by(&draw.cluster, time),
        }
    }
    let speed = |offer: &Offer| offer.cpus * draw.cluster.behaviour(offer.pool).speed;
    offers.sort_by(|a, b| (a.rate / speed(a)).total_cmp(&(b.rate / speed(b))));
    let mut cost = 0.0;
    for offer in offers.iter().filter(|offer| offer.start < time) {
        if work > 0.0 {
            let seconds = (work / speed(offer)).min(time - offer.start);
            cost += offer.fixed_cost + offer.rate * seconds;
            work -= seconds * speed(offer) + 1e-9;
        }
    }
    let longest = draw.times.iter().copied().fold(0.0, f64::max);
    (work <= 0.0 && longest < time).then_some(cost)
}
