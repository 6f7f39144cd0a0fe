//! Finds what attempts have printed: in the store, or at the site for as long as their shard is in flight.

mod reading;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use crate::backend::{self, ConnectParams, Manager};
use crate::names::{PoolName, ShardName, SiteId, StepId, SweepName};
use crate::record::{ArchiveRef, Outcome, Verdict};
use crate::remote::{Frontends, SecretData};
use crate::space::TaskKey;
use crate::store::{Error, NamespaceStore, Records, Restored};
use crate::wire::layout::Artifact;

/// Bounds the memory, at 128 KiB each.
const TASKS_AT_ONCE: usize = 256;

pub type Sites = BTreeMap<SiteId, Manager>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attempts {
    /// The one whose success counts, or else the latest.
    Last,
    Number(u32),
    All,
}

#[derive(Serialize, Deserialize)]
pub struct Query {
    pub tasks: Vec<Asked>,
    pub attempts: Attempts,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Asked {
    pub step: String,
    pub task: TaskKey,
    /// The attempt whose success is its row.
    pub success: Option<u32>,
}

/// One attempt's output.
#[derive(Serialize, Deserialize)]
pub struct Printed {
    /// Its task's place in the query.
    pub place: usize,
    pub attempt: u32,
    pub pool: PoolName,
    /// `None` while it runs.
    pub verdict: Option<Verdict>,
    pub message: String,
    /// Of a long stream, only both ends.
    pub stdout: ByteString,
    pub stderr: ByteString,
    /// For each of the two that is long, where the store has it, and its size.
    pub whole: [Option<(ArchiveRef, u64)>; 2],
    /// Why there may be more than this.
    pub gap: Option<String>,
}

/// An attempt that has ended, or that a job has been given.
struct Trace {
    task: TaskKey,
    step: StepId,
    shard: ShardName,
    job: u32,
    printed: Printed,
}

impl Trace {
    fn new(place: usize, step: &StepId, outcome: Outcome, ended: bool) -> Self {
        let whole = [Artifact::Stdout, Artifact::Stderr].map(|stream| outcome.artifact(stream));
        let Outcome { task, attempt, pool, shard, job, verdict, message, stderr, .. } = outcome;
        // An outcome has the end of stderr, which stands in if the log is not at hand.
        let (verdict, stdout, stderr) = (ended.then_some(verdict), ByteString::default(), ByteString(stderr.into()));
        let printed = Printed { place, attempt, pool, verdict, message, stdout, stderr, whole, gap: None };
        Self { task, step: step.clone(), shard, job, printed }
    }
}

/// The sites of a `run`, for a process beside it. Those of an operator are left to the operator.
pub async fn sites_of_run(
    store: &NamespaceStore,
    sweep: &SweepName,
    secrets: &BTreeMap<String, SecretData>,
) -> Result<Sites, Error> {
    let (frontends, mut sites) = (Frontends::default(), store.in_flight().await?.sites);
    sites.retain(|_, endpoint| endpoint.owner.as_ref() == Some(sweep));
    let reach = |(site, endpoint): (&SiteId, &crate::store::Endpoint)| {
        let (secret, pace) = (endpoint.secret().and_then(|name| secrets.get(name)), Arc::default());
        (
            site.clone(),
            backend::manager(ConnectParams { site, endpoint, secret, frontends: &frontends, pace, store, relay: None }),
        )
    };
    Ok(sites.iter().map(reach).collect())
}

/// For each task of the query, its attempts in their order.
async fn traces(
    store: &NamespaceStore,
    sweep: &SweepName,
    query: &Query,
    flying: &[Restored],
) -> Result<Vec<Vec<Trace>>, Error> {
    let mut steps = HashMap::<_, HashMap<_, _>>::new();
    for (place, Asked { step, task, .. }) in query.tasks.iter().enumerate() {
        steps.entry(step).or_default().insert(*task, place);
    }
    let mut all: Vec<Vec<Trace>> = query.tasks.iter().map(|_| Vec::new()).collect();
    for (step, places) in steps {
        let (step, mut ended) = (sweep.step(step), HashSet::new());
        let mut keep = |outcome: Outcome| {
            if let Some(&place) = places.get(&outcome.task)
                && ended.insert((outcome.task, outcome.attempt))
            {
                all[place].push(Trace::new(place, &step, outcome, true));
            }
            Ok(())
        };
        store.each_outcome(&step, &mut keep).await?;
        for (intent, feeds) in flying.iter().filter(|(intent, _)| intent.step == step) {
            let fed = feeds.iter().flat_map(|feed| &feed.packs).map(|(job, _, pack)| (*job, pack));
            for (job, pack) in (0..).zip(&intent.packs).chain(fed) {
                for given in pack.iter().filter(|given| !ended.contains(&(given.task, given.number))) {
                    let Some(&place) = places.get(&given.task) else { continue };
                    let (task, attempt, pool, shard) =
                        (given.task, given.number, intent.pool.clone(), intent.shard.clone());
                    let unended = Outcome { task, attempt, pool, shard, job, ..Outcome::default() };
                    all[place].push(Trace::new(place, &step, unended, false));
                }
            }
        }
    }
    for (traces, asked) in all.iter_mut().zip(&query.tasks) {
        let only = match query.attempts {
            Attempts::Number(number) => Some(number),
            Attempts::Last => asked.success,
            Attempts::All => None,
        };
        traces.retain(|trace| only.is_none_or(|only| only == trace.printed.attempt));
        traces.sort_by_key(|trace| trace.printed.attempt);
    }
    Ok(all)
}

/// Of one task's attempts, whose output has been read.
fn choose(traces: Vec<Trace>, attempts: Attempts) -> Vec<Printed> {
    let mut all: Vec<_> = traces.into_iter().map(|trace| trace.printed).collect();
    // Only by its output is an attempt that runs told from one that waits in its job, or was taken back.
    all.retain(|one| {
        one.verdict.is_some() || !one.stdout.0.is_empty() || !one.stderr.0.is_empty() || one.gap.is_some()
    });
    all.dedup_by_key(|one| one.attempt);
    let rank = |one: &Printed| one.verdict.is_some() || one.gap.is_none();
    if attempts == Attempts::Last { all.into_iter().max_by_key(rank).into_iter().collect() } else { all }
}

/// In the order of the query, some tasks at a time.
pub async fn find(
    store: NamespaceStore,
    sweep: &SweepName,
    sites: Sites,
    query: Query,
) -> Result<impl Stream<Item = Result<Vec<Printed>, Error>> + Send + use<>, Error> {
    // An attempt that ends between these two reads is then in both, and never in neither.
    let flying = store.in_flight().await?.intents;
    let (traces, attempts) = (traces(&store, sweep, &query, &flying).await?, query.attempts);
    let reader = Arc::new(reading::Reader::new(store, &sites, &flying));
    Ok(stream::iter(traces).chunks(TASKS_AT_ONCE).then(move |mut tasks| {
        let reader = Arc::clone(&reader);
        async move {
            reader.fill(&mut tasks).await?;
            Ok(tasks.into_iter().flat_map(|traces| choose(traces, attempts)).collect())
        }
    }))
}
