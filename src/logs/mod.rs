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
use crate::remote::{Frontends, Logins, SecretData};
use crate::space::TaskKey;
use crate::store::{Error, NamespaceStore, Records, Restored};
use crate::wire::layout::Artifact;

/// How many tasks' logs are read at a time. This bounds the memory, at 128 KiB for each.
const TASKS_AT_ONCE: usize = 256;

pub type Sites = BTreeMap<SiteId, Manager>;

/// Which of a task's attempts to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attempts {
    /// The attempt whose success counts, or else the latest.
    Last,
    Number(u32),
    All,
}

#[derive(Serialize, Deserialize)]
pub struct Query {
    pub tasks: Vec<Asked>,
    pub attempts: Attempts,
}

/// A task whose output is asked for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Asked {
    pub step: String,
    pub task: TaskKey,
    /// If the task has a success that counts, its number of attempts. Those of a retry may have failed since.
    pub success: Option<u32>,
}

/// One attempt's output.
#[derive(Serialize, Deserialize)]
pub struct Printed {
    /// The index of the attempt's task in the query.
    #[serde(rename = "place")]
    pub task_index: usize,
    pub attempt: u32,
    pub pool: PoolName,
    /// How the attempt ended, or `None` while it runs.
    pub verdict: Option<Verdict>,
    /// Whether the task has succeeded, or failed for good, with this attempt.
    pub is_final: bool,
    /// Whether the attempt's job has logged it, and so it has ended, even if its outcome has not been collected.
    pub is_logged: bool,
    pub message: String,
    /// What the attempt printed. Of a long stream, `stdout` and `stderr` have only the start and the end.
    pub stdout: ByteString,
    pub stderr: ByteString,
    /// Where the store has the whole of stdout and of stderr, with the size, if the stream is long.
    pub whole: [Option<(ArchiveRef, u64)>; 2],
    /// Why the attempt may have printed more than could be read.
    pub gap: Option<String>,
}

/// An attempt that has ended or has been given to a job, with the job whose log has its output.
struct AttemptLog {
    task: TaskKey,
    step: StepId,
    shard: ShardName,
    job: u32,
    printed: Printed,
}

impl AttemptLog {
    fn new(task_index: usize, step: &StepId, outcome: Outcome, ended: bool) -> Self {
        let whole = [Artifact::Stdout, Artifact::Stderr].map(|stream| outcome.artifact(stream));
        let Outcome { task, attempt, pool, shard, job, verdict, message, stderr, gave_up, .. } = outcome;
        let printed = Printed {
            is_logged: false,
            task_index,
            attempt,
            pool,
            verdict: ended.then_some(verdict),
            is_final: gave_up || verdict == Verdict::Succeeded,
            message,
            stdout: ByteString::default(),
            // An outcome has the end of stderr, which stands in if the log cannot be read.
            stderr: ByteString(stderr.into()),
            whole,
            gap: None,
        };
        Self { task, step: step.clone(), shard, job, printed }
    }
}

/// The sites of a Sweep's `run`, for another process that reads its logs. An operator's sites are left to the operator.
pub async fn sites_of_run(
    store: &NamespaceStore,
    sweep: &SweepName,
    secrets: &BTreeMap<String, SecretData>,
) -> Result<Sites, Error> {
    let (frontends, logins) = (&Frontends::default(), &Logins::default());
    let mut sites = Sites::new();
    for (site, endpoint) in &store.in_flight().await?.sites {
        if endpoint.owner.as_ref() != Some(sweep) {
            continue;
        }
        let secret = endpoint.secret().and_then(|name| secrets.get(name));
        let params =
            ConnectParams { site, endpoint, secret, frontends, logins, call_rate: Arc::default(), store, relay: None };
        sites.insert(site.clone(), backend::manager(params));
    }
    Ok(sites)
}

/// Lists the wanted attempts of each task of the query, in the order of their numbers. Their output is not read yet.
async fn list_attempts(
    store: &NamespaceStore,
    sweep: &SweepName,
    query: &Query,
    in_flight: &[Restored],
) -> Result<Vec<Vec<AttemptLog>>, Error> {
    let mut indexes_by_step = HashMap::<_, HashMap<_, _>>::new();
    for (index, Asked { step, task, .. }) in query.tasks.iter().enumerate() {
        indexes_by_step.entry(step).or_default().insert(*task, index);
    }
    let mut by_task: Vec<Vec<AttemptLog>> = query.tasks.iter().map(|_| Vec::new()).collect();
    for (step, indexes) in indexes_by_step {
        let step = sweep.step(step);
        let mut ended = HashSet::new();
        let mut add_ended = |outcome: Outcome| {
            if let Some(&index) = indexes.get(&outcome.task)
                && ended.insert((outcome.task, outcome.attempt))
            {
                by_task[index].push(AttemptLog::new(index, &step, outcome, true));
            }
            Ok(())
        };
        store.each_outcome(&step, &mut add_ended).await?;

        for (intent, feeds) in in_flight.iter().filter(|(intent, _)| intent.step == step) {
            let fed_packs = feeds.iter().flat_map(|feed| &feed.packs).map(|(job, _, pack)| (*job, pack));
            for (job, pack) in (0..).zip(&intent.packs).chain(fed_packs) {
                for given in pack.iter().filter(|given| !ended.contains(&(given.task, given.number))) {
                    let Some(&index) = indexes.get(&given.task) else { continue };
                    let unended = Outcome {
                        task: given.task,
                        attempt: given.number,
                        pool: intent.pool.clone(),
                        shard: intent.shard.clone(),
                        job,
                        ..Outcome::default()
                    };
                    by_task[index].push(AttemptLog::new(index, &step, unended, false));
                }
            }
        }
    }
    for (logs, asked) in by_task.iter_mut().zip(&query.tasks) {
        let wanted = match query.attempts {
            Attempts::Number(number) => Some(number),
            Attempts::Last => asked.success.and_then(|attempts| {
                let successes = logs.iter().filter(|log| log.printed.verdict == Some(Verdict::Succeeded));
                successes.map(|log| log.printed.attempt).filter(|number| *number <= attempts).max().or(asked.success)
            }),
            Attempts::All => None,
        };
        if let Some(number) = wanted {
            logs.retain(|log| log.printed.attempt == number);
        }
        logs.sort_by_key(|log| log.printed.attempt);
    }
    Ok(by_task)
}

/// Chooses which of one task's attempts to show, once their output has been read.
fn choose(logs: Vec<AttemptLog>, attempts: Attempts) -> Vec<Printed> {
    let mut all: Vec<_> = logs.into_iter().map(|log| log.printed).collect();
    // Only its output tells an attempt that runs from one that waits in its job, or was taken back.
    all.retain(|printed| {
        let has_output = !printed.stdout.0.is_empty() || !printed.stderr.0.is_empty();
        printed.verdict.is_some() || has_output || printed.gap.is_some()
    });
    all.dedup_by_key(|printed| printed.attempt);
    if attempts != Attempts::Last {
        return all;
    }
    // Prefer an attempt that is known to have started. Among equals, `max_by_key` takes the last.
    let has_started = |printed: &Printed| printed.verdict.is_some() || printed.gap.is_none();
    Vec::from_iter(all.into_iter().max_by_key(has_started))
}

/// Streams what the query's tasks have printed, in the order of the query, some tasks at a time.
pub async fn find(
    store: NamespaceStore,
    sweep: &SweepName,
    sites: Sites,
    query: Query,
) -> Result<impl Stream<Item = Result<Vec<Printed>, Error>> + Send + use<>, Error> {
    // Intents are read before outcomes, so an attempt that ends in between is in both, and never in neither.
    let in_flight = store.in_flight().await?.intents;
    let by_task = list_attempts(&store, sweep, &query, &in_flight).await?;
    let attempts = query.attempts;
    let reader = Arc::new(reading::Reader::new(store, &sites, &in_flight));
    Ok(stream::iter(by_task).chunks(TASKS_AT_ONCE).then(move |mut tasks| {
        let reader = Arc::clone(&reader);
        async move {
            reader.fill(&mut tasks).await?;
            Ok(tasks.into_iter().flat_map(|logs| choose(logs, attempts)).collect())
        }
    }))
}
