use super::*;
use crate::api::WorkerPolicy;
use crate::engine::fleets::{FleetCall, FleetEffect, FleetUsage, Instance, Launch, Power};
use crate::engine::pools::{Pool, PoolParams, Scaling, ScalingRule, StepBackoff};
use crate::engine::protocol::SiteInfo;
use crate::engine::testing::{at, params, pool, secs};
use crate::record::WorkerRecord;

fn pool_with_workers() -> Pool {
    let rule = ScalingRule {
        policy: WorkerPolicy::SharedQueue,
        min: 0,
        max: 3,
        jobs_per_worker: 1,
        idle_timeout: secs(600.0),
    };
    let scaling = Scaling { rule, boot_timeout: secs(600.0), cloud: "a".into(), template_hash: 0, cpus: 1 };
    pool(PoolParams { workers: Some(scaling), ..params() })
}

/// A fleet with the clouds "a" and "b", whose listings may lag by a minute.
fn empty_fleet() -> Fleet {
    let mut fleet = Fleet::new("p".into());
    for id in ["a", "b"].map(CloudId::from) {
        fleet.set_cloud(id.clone(), secs(60.0));
        fleet.clouds.get_mut(&id).unwrap().start_listing(at(0.0));
    }
    fleet
}

/// The same, with the worker "w" in the cloud "a", which answers.
fn fleet_with_worker() -> Fleet {
    let (instance, sent) = (Some("i-1".into()), Some(at(0.0)));
    let record = WorkerRecord { cloud: "a".into(), instance, sent, joined: sent, ..WorkerRecord::default() };
    let mut fleet = empty_fleet();
    fleet.workers.insert("w".into(), Worker::new(record));
    fleet.note_answer(&"w".into(), Some(SiteInfo::default()), at(0.0));
    fleet
}

fn list(fleet: &mut Fleet, cloud: &str, vms: &[(&str, &str)], now: f64) -> Vec<FleetEffect> {
    let vm = |&(id, worker): &(&str, &str)| Instance {
        id: id.into(),
        worker: worker.into(),
        power: Power::On,
        address: None,
        reason: None,
    };
    fleet.listed(&cloud.into(), at(now), Ok(vms.iter().map(vm).collect()), at(now))
}

fn launches(fleet: &mut Fleet, pool: &Pool, now: f64) -> Vec<WorkerName> {
    let launched = |effect| match effect {
        FleetEffect::Call(FleetCall::Launch { worker, .. }) => Some(worker),
        _ => None,
    };
    fleet.due_calls(Some(pool), &|_, _| true, at(now)).into_iter().filter_map(launched).collect()
}

#[test]
fn a_vm_is_asked_for_only_once_its_worker_is_stored_and_again_only_when_listings_show_none() {
    let (mut fleet, pool, mut random) = (empty_fleet(), pool_with_workers(), fastrand::Rng::with_seed(0));
    let mut scale = |fleet: &mut Fleet| fleet.scale(&pool, true, &FleetUsage::default(), &mut random, at(0.0));
    fleet.add_demand(&"s".into(), Demand { jobs: 1, workers: 1.0 });
    scale(&mut fleet);
    assert_eq!(fleet.vms(), 0, "the clouds have not shown their strays");
    list(&mut fleet, "a", &[], 0.0);
    list(&mut fleet, "b", &[], 0.0);
    scale(&mut fleet);
    assert_eq!((fleet.vms(), launches(&mut fleet, &pool, 0.0)), (1, Vec::new()));

    fleet.saved();
    let launched = launches(&mut fleet, &pool, 1.0);
    fleet.launched(&launched[0], Launch::Unknown(Fault::new(FaultKind::CloudFailed, "lost")), at(2.0));
    list(&mut fleet, "a", &[], 61.0);
    assert_eq!(launches(&mut fleet, &pool, 61.0), []);
    list(&mut fleet, "a", &[], 62.0);
    assert_eq!(launches(&mut fleet, &pool, 62.0), launched);
}

#[test]
fn a_worker_that_another_way_to_its_cloud_lists_is_no_stray() {
    let mut fleet = fleet_with_worker();
    list(&mut fleet, "b", &[("i-1", "w"), ("i-2", "unknown")], 1.0);
    assert_eq!(fleet.clouds.get_mut(&"b".into()).unwrap().start_terminating(&[], at(1.0)), ["i-2".into()]);
}

#[test]
fn a_worker_that_is_not_listed_is_kept_for_as_long_as_it_answers() {
    let mut fleet = fleet_with_worker();
    assert!([100.0, 200.0].iter().all(|now| list(&mut fleet, "a", &[], *now).is_empty()));
    assert!(fleet.outage().unwrap().message.contains("another account"));
    fleet.note_answer(&"w".into(), None, at(250.0));
    let [FleetEffect::NoteLoss(loss)] = &list(&mut fleet, "a", &[], 300.0)[..] else { panic!("no loss") };
    assert_eq!(loss.to_string(), "worker w: its cloud no longer lists it");
    assert_eq!(fleet.outage(), None);
}

#[test]
fn a_step_whose_jobs_keep_failing_asks_for_one_worker_and_then_for_none() {
    let left = |earlier_failures, until| {
        let backoff = StepBackoff { fault: Fault::new(FaultKind::SetupFailed, ""), until: at(until), earlier_failures };
        let Demand { jobs, workers } =
            Demand { jobs: 40, workers: 10.0 }.during_backoff(&backoff, secs(1200.0), at(0.0));
        (jobs, workers)
    };
    assert_eq!(
        [left(0, 5.0), left(3, 40.0), left(9, 2560.0), left(9, 0.0)],
        [(40, 10.0), (1, 1.0), (0, 0.0), (1, 1.0)]
    );
}
