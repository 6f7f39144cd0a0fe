use serde_json::{Value, json};

use super::*;
use crate::engine::pools::{PoolMode, PoolParams};
use crate::engine::sweeps::SweepMode;
use crate::engine::testing::{at, graph, params};
use crate::model::Line;
use crate::names::{SiteId, SweepName};

/// Adds an open pool whose jobs wait for `delay` seconds, and that gives us so many CPUs.
fn add_pool(state: &mut State, name: &str, delay: f64, cpus: u32) {
    let site = SiteId::from(name);
    let prior = Line { per_job: 0.0, base: delay };
    let params = PoolParams { mode: PoolMode::Serve(vec![site.clone()]), prior, cpu: Some(cpus), ..params() };
    state.pools.add(name.into(), params, at(0.0));
    state.sites.set(site.clone(), name.into());
    state.sites.get_mut(&site).unwrap().opened(Ok(()), at(0.0));
}

/// Adds a Sweep of tasks that take ten seconds. `spec` gives its other fields.
fn add_sweep(state: &mut State, name: &str, tasks: u32, mut spec: Value) {
    spec["task"]["script"] = json!("true");
    spec["task"]["expectedDuration"] = json!("10s");
    let sweep = state.sweeps.get_or_add(&name.into());
    sweep.set_mode(SweepMode::Run);
    sweep.set_steps(Some(graph(tasks, spec)), &[]);
    sweep.finish_loading(&|_| true);
}

/// How many new jobs the first plan of the Sweep "a" gives each pool.
fn new_jobs(state: &State, shares: &FairShare) -> Vec<(String, usize)> {
    let (now, step) = (at(0.0), state.step(&SweepName::from("a").main_step()).unwrap());
    let snapshot = Snapshot { state, usage: &queues::usage(state, now), pause: Span::ZERO, now };
    let group = task_groups(step, &eligibility::open_pools(step), now).pop().unwrap();
    let arrays = plan(snapshot, step, &group, shares).new_jobs;
    arrays.iter().map(|array| (array.pool.to_string(), array.pack_sizes.len())).collect()
}

#[test]
fn a_pool_with_a_long_queue_gets_jobs_only_when_there_is_enough_work() {
    let jobs_for = |tasks| {
        let mut state = State::default();
        add_pool(&mut state, "near", 1.0, 4);
        add_pool(&mut state, "far", 300.0, 20);
        add_sweep(&mut state, "a", tasks, json!({}));
        new_jobs(&state, &FairShare::default())
    };
    assert_eq!(jobs_for(8), [("near".into(), 4)]);
    assert_eq!(jobs_for(5000), [("near".into(), 4), ("far".into(), 20)]);
}

#[test]
fn max_parallel_and_the_fair_share_each_limit_the_jobs() {
    let mut state = State::default();
    add_pool(&mut state, "p", 1.0, 10);
    add_sweep(&mut state, "a", 1000, json!({"maxParallel": 7}));
    assert_eq!(new_jobs(&state, &FairShare::default()), [("p".into(), 7)]);
    let mut shares = FairShare::default();
    for sweep in ["a", "b"] {
        shares.add_contender(&"p".into(), &SweepName::from(sweep).main_step());
    }
    assert_eq!(new_jobs(&state, &shares), [("p".into(), 5)]);
}

#[test]
fn a_slower_pool_waits_a_moment_while_a_quicker_one_is_sent_the_first_files() {
    let mut state = State::default();
    add_pool(&mut state, "quick", 1.0, 4);
    add_pool(&mut state, "slow", 2.0, 4);
    add_sweep(&mut state, "a", 8, json!({"pools": ["quick", "slow"]}));
    let pools_with_jobs = |state: &mut State, staging_since| {
        let step = state.sweeps.step_mut(&SweepName::from("a").main_step()).unwrap();
        step.files_mut().start_staging("quick".into(), at(staging_since));
        new_jobs(state, &FairShare::default()).into_iter().map(|(pool, _)| pool).collect::<Vec<_>>()
    };
    assert_eq!(pools_with_jobs(&mut state, -1.0), ["quick"]);
    assert_eq!(pools_with_jobs(&mut state, -3.0), ["quick", "slow"]);
}
