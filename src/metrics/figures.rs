//! Sums up the statuses of a namespace, so that the metrics say what kubectl says.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::api::{BackendPoolStatus, JobCounts, ModelStatus, Phase, SweepStatus, WorkerCounts};

const PHASES: [(Phase, &str); 6] = [
    (Phase::Pending, "Pending"),
    (Phase::Running, "Running"),
    (Phase::Suspended, "Suspended"),
    (Phase::Succeeded, "Succeeded"),
    (Phase::Failed, "Failed"),
    (Phase::Invalid, "Invalid"),
];

/// A count for each value of a label. Counts of zero are included, so that a series does not come and go.
pub type Counts = Vec<(&'static str, i64)>;

/// The numbers that the metrics report for one namespace.
#[derive(Debug)]
pub struct Figures {
    pub(super) phases: Counts,
    pub(super) unready: Counts,
    pub(super) tasks: Counts,
    pub(super) pools: BTreeMap<String, Pool>,
}

#[derive(Debug)]
pub struct Pool {
    pub ready: bool,
    pub reason: String,
    pub tasks: Counts,
    pub jobs: JobCounts,
    pub model: Option<ModelStatus>,
    pub workers: Option<WorkerCounts>,
}

fn ready(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == "Ready")
}

/// Adds up `rows` column by column, and pairs each sum with its label.
fn sums<const N: usize>(labels: [&'static str; N], rows: impl Iterator<Item = [i64; N]>) -> Counts {
    let sums = rows.fold([0; N], |sums: [i64; N], row| std::array::from_fn(|at| sums[at].saturating_add(row[at])));
    labels.into_iter().zip(sums).collect()
}

impl Pool {
    fn new(name: &str, status: Option<&BackendPoolStatus>, sweeps: &[Option<&SweepStatus>]) -> Self {
        let ready = status.and_then(|status| ready(&status.conditions));
        let shares = sweeps.iter().flatten().flat_map(|sweep| &sweep.pools).filter(|share| share.name == name);
        Self {
            ready: ready.is_some_and(|ready| ready.status == "True"),
            reason: ready.map_or("Connecting", |ready| &ready.reason).into(),
            tasks: sums(
                ["queued", "running", "succeeded", "failed"],
                shares.map(|share| [share.queued, share.running, share.succeeded, share.failed]),
            ),
            jobs: status.and_then(|status| status.jobs).unwrap_or_default(),
            model: status.and_then(|status| status.model.clone()),
            workers: status.and_then(|status| status.workers.clone()),
        }
    }
}

impl Figures {
    /// `reasons` lists every reason for which a Sweep can be unready. An object that has no status yet counts as
    /// starting.
    pub fn new<'a>(
        sweeps: Vec<Option<&SweepStatus>>,
        pools: impl Iterator<Item = (&'a str, Option<&'a BackendPoolStatus>)>,
        reasons: &[&'static str],
    ) -> Self {
        let count = |test: &dyn Fn(Option<&SweepStatus>) -> bool| sweeps.iter().filter(|it| test(**it)).count() as i64;
        let in_phase = |phase| count(&|sweep| sweep.and_then(|sweep| sweep.phase).unwrap_or(Phase::Pending) == phase);
        let with_reason = |reason| {
            count(&|sweep| sweep.and_then(|it| ready(&it.conditions)).map_or("Starting", |it| &it.reason) == reason)
        };
        let tasks = sweeps.iter().flatten().filter_map(|sweep| sweep.tasks);
        Self {
            phases: PHASES.map(|(phase, label)| (label, in_phase(phase))).into(),
            unready: reasons.iter().map(|reason| (*reason, with_reason(*reason))).collect(),
            tasks: sums(
                ["pending", "queued", "running", "succeeded", "failed", "skipped"],
                tasks.map(|it| [it.pending, it.queued, it.running, it.with_result(), it.failed, it.skipped]),
            ),
            // Only pools that exist get series, although a Sweep's status also lists the missing pools that it names.
            pools: pools.map(|(name, status)| (name.into(), Pool::new(name, status, &sweeps))).collect(),
        }
    }
}
