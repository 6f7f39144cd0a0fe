//! A story for each fault that the seeds have found or cannot show, with little in it but what brings that fault about.

use super::assert_all_hold;
use super::objects::{Kind, PoolEdit, SweepEdit};
use super::story::{Story, Turn, Weather};

fn sweep() -> SweepEdit {
    SweepEdit { points: (1, 12), retries: 1, ..SweepEdit::default() }
}

fn story(seed: u64, kind: Kind, weather: Weather, turns: &[(f64, Turn)]) -> Story {
    let pool = PoolEdit { cpu: 4, cpu_per_job: 2, ..PoolEdit::default() };
    let turns = [&[(0.0, Turn::ApplyPool(0, pool)), (0.0, Turn::ApplySweep(0, sweep()))], turns].concat();
    Story { seed, weather, turns, times: vec![3.0, 5.0, 8.0], calm_at: 150.0, ..Story::quiet(kind) }
}

#[test]
fn a_late_answer_does_not_show_that_a_cached_journal_is_whole() {
    let weather = Weather { late: 0.15, stale: 1.0, ..Weather::default() };
    assert_all_hold(0..40, "seed", |seed| story(seed, Kind::Slurm, weather, &[]));
}

#[test]
fn a_torn_write_is_mended_by_the_next_try() {
    let weather = Weather { torn: 0.4, ..Weather::default() };
    assert_all_hold(0..10, "seed", |seed| story(seed, Kind::Hosts, weather, &[(16.0, Turn::Fall)]));
    assert_all_hold(0..10, "seed", |seed| story(seed, Kind::Hosts, weather, &[(600.0, Turn::Due)]));
}

#[test]
fn a_fallen_leader_does_not_define_or_purge() {
    let weather = Weather { lingers: 1.0, ..Weather::default() };
    let turns = [(10.0, Turn::Fall), (11.0, Turn::ApplySweep(0, SweepEdit { revision: 1, ..sweep() }))];
    assert_all_hold(0..2, "seed", |seed| story(seed, Kind::Hosts, weather, &turns));
    let purging = Turn::ApplySweep(0, SweepEdit { purge: true, ..sweep() });
    let turns = [(1.0, purging), (100.0, Turn::Fall), (101.0, Turn::DeleteSweep(0))];
    assert_all_hold(0..2, "seed", |seed| story(seed, Kind::Hosts, weather, &turns));
}

#[test]
fn a_success_that_was_stored_again_after_an_edit_is_reused_before_and_after_a_restart() {
    let wider = Turn::ApplySweep(0, SweepEdit { points: (1, 13), ..sweep() });
    let turns = [(12.0, Turn::Rot), (12.0, Turn::Fall), (12.0, wider), (60.0, Turn::Mend)];
    assert_all_hold(0..10, "seed", |seed| story(seed, Kind::Hosts, Weather::default(), &turns));
}

#[test]
fn work_goes_round_a_pool_that_is_away() {
    let other = Turn::ApplyPool(1, PoolEdit { cpu: 8, cpu_per_job: 2, ..PoolEdit::default() });
    let turns = [(0.0, other), (0.0, Turn::SiteAway(1, 600.0)), (300.0, Turn::Due)];
    for kind in [Kind::Slurm, Kind::Hosts, Kind::Condor] {
        assert_all_hold(0..2, "seed", |seed| {
            let mut story = story(seed, Kind::Hosts, Weather::default(), &turns);
            story.pools.extend(Story::quiet(kind).pools);
            story
        });
    }
}

#[test]
fn a_lowered_limit_holds_once_the_jobs_from_before_have_ended() {
    let long = SweepEdit { points: (1, 350), ..sweep() };
    let pool = Turn::ApplyPool(0, PoolEdit { cpu: 1, cpu_per_job: 1, ..PoolEdit::default() });
    for kind in [Kind::Slurm, Kind::Hosts, Kind::Condor] {
        for lower in [pool, Turn::ApplySweep(0, SweepEdit { max_parallel: Some(1), ..long })] {
            let turns = [(0.0, Turn::ApplySweep(0, long)), (30.0, lower), (400.0, Turn::Tighten)];
            assert_all_hold(0..1, &format!("{kind:?}, {lower:?}"), |seed| {
                story(seed, kind, Weather::default(), &turns)
            });
        }
    }
}

#[test]
fn a_job_that_htcondor_does_not_list_for_a_while_has_not_ended() {
    let turns = [(20.0, Turn::SchedulerSilent(0, 400.0))];
    assert_all_hold(0..2, "seed", |seed| Story {
        times: vec![500.0],
        ..story(seed, Kind::Condor, Weather::default(), &turns)
    });
}

#[test]
fn a_clock_that_is_set_back_keeps_no_worker() {
    let weather = Weather { jumps: 1.0, ..Weather::default() };
    assert_all_hold(0..8, "seed", |seed| story(seed, Kind::HostWorkers, weather, &[(20.0, Turn::Fall)]));
}

#[test]
fn a_worker_that_went_while_its_intent_was_damaged_frees_its_tasks() {
    let turns = [[(18.0, Turn::Rot); 8].as_slice(), &[(18.0, Turn::Fall), (18.0, Turn::KillWorker(0))]].concat();
    assert_all_hold(0..4, "seed", |seed| story(seed, Kind::HostWorkers, Weather::default(), &turns));
}

#[test]
fn a_task_that_fails_while_an_edit_has_dropped_its_step_keeps_its_retries() {
    let steps = Turn::ApplySweep(0, SweepEdit { steps: true, ..sweep() });
    let turns = [(1.0, Turn::SiteAway(0, 20.0)), (15.0, steps), (60.0, Turn::ApplySweep(0, sweep()))];
    assert_all_hold(0..8, "seed", |seed| Story {
        failures: 0.6,
        ..story(seed, Kind::Hosts, Weather::default(), &turns)
    });
}

#[test]
fn three_sweeps_on_four_cpus_do_not_keep_taking_each_others_place_in_the_queue() {
    let wide = Turn::ApplyPool(0, PoolEdit { cpu: 4, cpu_per_job: 4, ..PoolEdit::default() });
    let turns = [wide, Turn::ApplySweep(1, sweep()), Turn::ApplySweep(2, sweep())].map(|turn| (0.0, turn));
    assert_all_hold(0..2, "seed", |seed| {
        let mut story = story(seed, Kind::Slurm, Weather::default(), &turns);
        story.pools[0].physics.line.base = 30.0;
        story
    });
}

#[test]
fn an_intent_that_a_dead_leader_wrote_late_does_not_outlive_its_pool() {
    let turns =
        [(50.0, Turn::DeletePool(0)), (100.0, Turn::LateIntent), (120.0, Turn::Fall), (145.0, Turn::DeleteSweep(0))];
    assert_all_hold(0..2, "seed", |seed| story(seed, Kind::Hosts, Weather::default(), &turns));
}

/// For a fault that no smaller story brings about. Its shape shows whether the seed still means the same.
fn assert_holds(seed: u64, turns: usize, last_at: u32) {
    let story = Story::new(seed);
    assert_eq!(
        (story.turns.len(), story.turns.last().unwrap().0 as u32),
        (turns, last_at),
        "find a seed for the fault anew"
    );
    assert_all_hold(seed..seed + 1, "seed", Story::new);
}

#[test]
fn the_lost_job_of_a_damaged_sweep_does_not_keep_the_pool_from_the_others() {
    assert_holds(66_305, 17, 185);
}

#[test]
fn two_sweeps_do_not_split_their_queued_jobs_anew_for_ever() {
    assert_holds(61_183, 5, 24);
}
