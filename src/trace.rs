//! Scaffolding: a digest of all that the engine does and shows, in terms that renaming does not change.

use std::cell::RefCell;
use std::fmt::Write as _;

use serde_json::json;

use crate::engine::{Action, FleetCall, PoolView};
use crate::status::{Progress, SweepSummary};

thread_local! {
    static TRACE: RefCell<(blake3::Hasher, String)> = RefCell::default();
}

fn line(text: String) {
    TRACE.with_borrow_mut(|(hasher, all)| {
        hasher.update(text.as_bytes());
        if std::env::var_os("TRACE_DUMP").is_some() {
            writeln!(all, "{text}").unwrap();
        }
    });
}

pub fn finish(name: &str) -> String {
    let (hasher, all) = TRACE.take();
    if let Ok(dir) = std::env::var("TRACE_DUMP") {
        std::fs::write(format!("{dir}/{}", name.replace('/', "-")), all).unwrap();
    }
    format!("{name} {}", hasher.finalize().to_hex())
}

pub fn cycle(now: f64, actions: &[Action], wake: Option<f64>) {
    line(format!("{now} wake {wake:?}"));
    for action in actions {
        let value = match action {
            Action::Open { site, keep, steps } => json!(["open", site, keep, steps]),
            Action::Stage { site, step, .. } => json!(["stage", site, step]),
            Action::Collect { intent, outcomes, keep, discard } => {
                json!(["collect", intent.shard, outcomes, keep, discard])
            }
            Action::Tidy { site, steps } => json!(["tidy", site, steps]),
            Action::Submit(crate::engine::SubmitRequest { intent, inputs, room, padding_bytes, .. }) => {
                let needs: Vec<_> = intent.packs.iter().flatten().map(|attempt| attempt.needs).collect();
                let checkpoints: Vec<_> = inputs.checkpoints.iter().collect();
                json!(["submit", intent, needs, inputs.successes, checkpoints, room.files, room.logs, padding_bytes])
            }
            Action::StoreFeed { intent, feed } => json!(["feed", intent.shard, feed]),
            Action::Send { site, messages: mail } => {
                let mail: Vec<_> = mail
                    .iter()
                    .map(|it| {
                        json!([
                            it.step,
                            it.shard,
                            it.job,
                            it.id,
                            format!("{:?} {:?}", it.take, it.messages).replace("position:", "place:")
                        ])
                    })
                    .collect();
                json!(["send", site, mail])
            }
            Action::LookUp(intent) => json!(["look up", intent.shard]),
            Action::Poll { site, cursors } => {
                let jobs: Vec<_> =
                    cursors.iter().map(|it| json!([it.step, it.shard, it.job, it.id, it.offset, it.ended])).collect();
                json!(["poll", site, jobs])
            }
            Action::Cancel { site, ids } => json!(["cancel", site, ids]),
            Action::StoreOutcomes { step, outcomes } => json!(["store", step, outcomes]),
            Action::SaveModel { pool, learner } => json!([
                "model",
                pool,
                learner.line,
                learner.iqr,
                learner.width,
                learner.samples.len(),
                learner.samples.last()
            ]),
            Action::Retire { intent, logs, abandoned } => {
                let logs: Vec<_> = logs.iter().map(|log| json!([log.job, log.cut_off])).collect();
                json!(["retire", intent.shard, logs, abandoned])
            }
            Action::Leave(site) => json!(["leave", site]),
            Action::Abandon { site, shards } => json!(["abandon", site, shards]),
            Action::Fleet { pool, call } => match call {
                FleetCall::Save(roster) => json!(["fleet", pool, roster]),
                FleetCall::Launch { cloud, worker } => json!(["vm", pool, cloud, worker]),
                FleetCall::List { cloud, asked } => json!(["list", pool, cloud, asked]),
                FleetCall::Terminate { cloud, ids } => json!(["terminate", pool, cloud, ids]),
                FleetCall::Attach { worker, address } => json!(["attach", pool, worker, address]),
                FleetCall::Count { site, workers } => json!(["count", pool, site, workers]),
                FleetCall::Leave { cloud, abandoned } => json!(["leave cloud", pool, cloud, abandoned]),
            },
        };
        line(value.to_string());
    }
}

pub fn sweep(view: &SweepSummary) {
    let progress = match &view.progress {
        Progress::Waiting(why) | Progress::Stopped(why) => why.clone(),
        other => format!("{other:?}"),
    };
    let SweepSummary { tasks, finish, pools, steps, obstacles, failures, shards, leftovers, notes, .. } = view;
    let reruns = crate::reason::describe_reruns(&view.reruns, "run again");
    line(
        json!([progress, tasks, finish, pools, steps, obstacles, failures, shards, leftovers, notes, reruns])
            .to_string(),
    );
}

pub fn pool(view: &PoolView) {
    let PoolView { connected, connecting, fault, wait_reason, last_loss, jobs, model, fleet, sites } = view;
    let fleet = fleet
        .as_ref()
        .map(|it| json!([it.counts, it.workers, it.connected, format!("{:?} {:?}", it.outage, it.start_fault)]));
    line(
        json!([connected, connecting, format!("{fault:?} {sites:?}"), wait_reason, last_loss, jobs, model, fleet])
            .to_string(),
    );
}

/// `TRACE_SEEDS` is `FIRST..END`, and `TRACE_CASES` a part of the placement cases' names. The cases need the feature
/// `bench`.
#[test]
#[ignore = "scaffolding"]
fn record() {
    let seeds = std::env::var("TRACE_SEEDS").unwrap();
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let held = crate::sim::faults::run_seed(seed);
        println!("trace {} {held}", finish(&format!("seed-{seed}")));
    }
    #[cfg(feature = "bench")]
    if let Ok(only) = std::env::var("TRACE_CASES") {
        crate::cli::bench::placement::trace(&only);
    }
}
