//! Tests for the bugs that random scenarios have found, or cannot show. Each scenario has little more than its bug
//! needs.

use super::assert_all_hold;
use super::objects::{PoolKind, PoolSettings, SweepSettings};
use super::scenario::{Event, FaultRates, FaultScenario};

fn sweep() -> SweepSettings {
    SweepSettings { points: (1, 12), retries: 1, ..SweepSettings::default() }
}

/// A scenario in which pool 0 and Sweep 0 are applied at the start, and `events` follow.
fn scenario(seed: u64, kind: PoolKind, fault_rates: FaultRates, events: &[(f64, Event)]) -> FaultScenario {
    let pool = PoolSettings { cpu: 4, cpu_per_job: 2, ..PoolSettings::default() };
    let events = [&[(0.0, Event::ApplyPool(0, pool)), (0.0, Event::ApplySweep(0, sweep()))], events].concat();
    FaultScenario {
        seed,
        fault_rates,
        events,
        times: vec![3.0, 5.0, 8.0],
        faults_end_at: 150.0,
        ..FaultScenario::quiet(kind)
    }
}

#[test]
fn a_late_answer_does_not_show_that_a_cached_journal_is_whole() {
    let fault_rates = FaultRates { slow_calls: 0.15, stale_reads: 1.0, ..FaultRates::default() };
    assert_all_hold(0..40, "seed", |seed| scenario(seed, PoolKind::Slurm, fault_rates, &[]));
}

#[test]
fn a_torn_write_is_mended_by_the_next_try() {
    let fault_rates = FaultRates { torn_writes: 0.4, ..FaultRates::default() };
    assert_all_hold(0..10, "seed", |seed| scenario(seed, PoolKind::Hosts, fault_rates, &[(16.0, Event::CrashLeader)]));
    assert_all_hold(0..10, "seed", |seed| {
        scenario(seed, PoolKind::Hosts, fault_rates, &[(600.0, Event::ExpectAllEnded)])
    });
}

#[test]
fn a_fallen_leader_does_not_define_or_purge() {
    let fault_rates = FaultRates { lingering_leaders: 1.0, ..FaultRates::default() };
    let events = [(10.0, Event::CrashLeader), (11.0, Event::ApplySweep(0, SweepSettings { revision: 1, ..sweep() }))];
    assert_all_hold(0..2, "seed", |seed| scenario(seed, PoolKind::Hosts, fault_rates, &events));
    let purging = Event::ApplySweep(0, SweepSettings { purge: true, ..sweep() });
    let events = [(1.0, purging), (100.0, Event::CrashLeader), (101.0, Event::DeleteSweep(0))];
    assert_all_hold(0..2, "seed", |seed| scenario(seed, PoolKind::Hosts, fault_rates, &events));
}

#[test]
fn a_success_that_was_stored_again_after_an_edit_is_reused_before_and_after_a_restart() {
    let wider = Event::ApplySweep(0, SweepSettings { points: (1, 13), ..sweep() });
    let events = [(12.0, Event::CorruptObject), (12.0, Event::CrashLeader), (12.0, wider), (60.0, Event::RepairStore)];
    assert_all_hold(0..10, "seed", |seed| scenario(seed, PoolKind::Hosts, FaultRates::default(), &events));
}

#[test]
fn work_goes_round_a_pool_that_is_away() {
    let other = Event::ApplyPool(1, PoolSettings { cpu: 8, cpu_per_job: 2, ..PoolSettings::default() });
    let events = [(0.0, other), (0.0, Event::SiteOutage(1, 600.0)), (300.0, Event::ExpectAllEnded)];
    for kind in [PoolKind::Slurm, PoolKind::Hosts, PoolKind::Condor] {
        assert_all_hold(0..2, "seed", |seed| {
            let mut scenario = scenario(seed, PoolKind::Hosts, FaultRates::default(), &events);
            scenario.pools.extend(FaultScenario::quiet(kind).pools);
            scenario
        });
    }
}

#[test]
fn a_lowered_limit_holds_once_the_jobs_from_before_have_ended() {
    let long = SweepSettings { points: (1, 350), ..sweep() };
    let pool = Event::ApplyPool(0, PoolSettings { cpu: 1, cpu_per_job: 1, ..PoolSettings::default() });
    for kind in [PoolKind::Slurm, PoolKind::Hosts, PoolKind::Condor] {
        for lower in [pool, Event::ApplySweep(0, SweepSettings { max_parallel: Some(1), ..long })] {
            let events = [(0.0, Event::ApplySweep(0, long)), (30.0, lower), (400.0, Event::EnforceLatestLimits)];
            assert_all_hold(0..1, &format!("{kind:?}, {lower:?}"), |seed| {
                scenario(seed, kind, FaultRates::default(), &events)
            });
        }
    }
}

#[test]
fn a_job_that_htcondor_does_not_list_for_a_while_has_not_ended() {
    let events = [(20.0, Event::SchedulerSilent(0, 400.0))];
    assert_all_hold(0..2, "seed", |seed| FaultScenario {
        times: vec![500.0],
        ..scenario(seed, PoolKind::Condor, FaultRates::default(), &events)
    });
}

#[test]
fn a_clock_that_is_set_back_keeps_no_worker() {
    let fault_rates = FaultRates { clock_jumps: 1.0, ..FaultRates::default() };
    assert_all_hold(0..8, "seed", |seed| {
        scenario(seed, PoolKind::HostWorkers, fault_rates, &[(20.0, Event::CrashLeader)])
    });
}

#[test]
fn a_worker_that_went_while_its_intent_was_damaged_frees_its_tasks() {
    let events =
        [[(18.0, Event::CorruptObject); 8].as_slice(), &[(18.0, Event::CrashLeader), (18.0, Event::KillWorker(0))]]
            .concat();
    assert_all_hold(0..4, "seed", |seed| scenario(seed, PoolKind::HostWorkers, FaultRates::default(), &events));
}

#[test]
fn a_task_that_fails_while_an_edit_has_dropped_its_step_keeps_its_retries() {
    let steps = Event::ApplySweep(0, SweepSettings { steps: true, ..sweep() });
    let events = [(1.0, Event::SiteOutage(0, 20.0)), (15.0, steps), (60.0, Event::ApplySweep(0, sweep()))];
    assert_all_hold(0..8, "seed", |seed| FaultScenario {
        failures: 0.6,
        ..scenario(seed, PoolKind::Hosts, FaultRates::default(), &events)
    });
}

#[test]
fn three_sweeps_on_four_cpus_do_not_keep_taking_each_others_place_in_the_queue() {
    let wide = Event::ApplyPool(0, PoolSettings { cpu: 4, cpu_per_job: 4, ..PoolSettings::default() });
    let events = [wide, Event::ApplySweep(1, sweep()), Event::ApplySweep(2, sweep())].map(|event| (0.0, event));
    assert_all_hold(0..2, "seed", |seed| {
        let mut scenario = scenario(seed, PoolKind::Slurm, FaultRates::default(), &events);
        scenario.pools[0].behaviour.line.base = 30.0;
        scenario
    });
}

#[test]
fn an_intent_that_a_dead_leader_wrote_late_does_not_outlive_its_pool() {
    let events = [
        (50.0, Event::DeletePool(0)),
        (100.0, Event::LateIntent),
        (120.0, Event::CrashLeader),
        (145.0, Event::DeleteSweep(0)),
    ];
    assert_all_hold(0..2, "seed", |seed| scenario(seed, PoolKind::Hosts, FaultRates::default(), &events));
}

/// Runs a seed whose bug no smaller scenario shows. The number of events and the time of the last one confirm that the
/// seed still gives the same scenario.
fn assert_holds(seed: u64, events: usize, last_at: u32) {
    let scenario = FaultScenario::new(seed);
    assert_eq!(
        (scenario.events.len(), scenario.events.last().unwrap().0 as u32),
        (events, last_at),
        "find a seed for the fault anew"
    );
    assert_all_hold(seed..seed + 1, "seed", FaultScenario::new);
}

#[test]
fn the_lost_job_of_a_damaged_sweep_does_not_keep_the_pool_from_the_others() {
    assert_holds(66_305, 17, 185);
}

#[test]
fn two_sweeps_do_not_split_their_queued_jobs_anew_for_ever() {
    assert_holds(61_183, 5, 24);
}
