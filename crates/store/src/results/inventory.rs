//! Lists what a namespace has in the store, and frees what nothing uses.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Live, Table};
use crate::api::SweepSpec;
use crate::names::SweepName;
use crate::record::Outcome;
use crate::space::snapshot_version;
use crate::store::{Definition, Error, Garbage, NamespaceStore, Records, StoredUpload};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StoredSweep {
    pub name: SweepName,
    pub tasks: u64,
    pub succeeded: u64,
    pub failed: u64,
    /// Whether the Sweep is a search that has ended with a best trial.
    #[serde(default)]
    pub has_found_best: bool,
    /// Whether any of the Sweep's jobs may be queued or running.
    pub has_jobs: bool,
    /// Why the Sweep's tasks cannot be counted.
    pub trouble: Option<String>,
    pub bytes: u64,
    /// Of all attempts that the store has, whether or not their tasks are current.
    pub cpu_hours: f64,
    /// The uploads that the Sweep's tasks use.
    pub uploads: BTreeSet<String>,
}

impl StoredSweep {
    pub fn has_succeeded(&self) -> bool {
        self.trouble.is_none() && (self.succeeded == self.tasks || self.has_found_best)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Inventory {
    pub sweeps: Vec<StoredSweep>,
    pub uploads: Vec<StoredUpload>,
}

/// Whether any point of a spec may use an upload. Its points need not be known.
pub fn may_use(spec: &SweepSpec, upload: &str) -> bool {
    let fits = |stored: &str| {
        let name = stored.split('/').next().unwrap_or_default();
        name.split_once("$(")
            .map_or(name == upload, |(start, _)| upload.starts_with(start) && snapshot_version(upload).is_none())
    };
    let mut values = vec![json!(spec)];
    while let Some(value) = values.pop() {
        match value {
            Value::Object(fields) if fields.get("stored").and_then(Value::as_str).is_some_and(fits) => return true,
            Value::Object(fields) => values.extend(fields.into_values()),
            Value::Array(items) => values.extend(items),
            _ => {}
        }
    }
    false
}

async fn count_tasks(store: &NamespaceStore, uploads: &[StoredUpload], sweep: &mut StoredSweep) -> Result<(), Error> {
    if let Some(Definition { spec, inputs, .. }) = store.definition(&sweep.name).await? {
        // After a `run --where`, the inputs have only what the chosen points use.
        let named = uploads.iter().map(|upload| &upload.name).filter(|name| may_use(&spec, name));
        sweep.uploads = inputs.uploads.into_keys().chain(named.cloned()).collect();
    }
    let table = Table::read_outcomes(store, &sweep.name, None, None, Live::default()).await?;
    sweep.has_found_best = table
        .as_ref()
        .and_then(Table::search_status)
        .is_some_and(|it| it.goal_reached || (it.best.is_some() && it.scored + it.pruned + it.failed == it.trials));
    for (plan, best_outcomes) in table.iter().flat_map(Table::outcomes) {
        sweep.tasks += u64::from(plan.tasks.count());
        sweep.succeeded += best_outcomes.succeeded.len();
        sweep.failed += best_outcomes.failed.len();
    }
    Ok(())
}

impl Inventory {
    pub async fn read(store: &NamespaceStore) -> Result<Self, Error> {
        let mut sweeps = BTreeMap::<SweepName, StoredSweep>::new();
        for step in store.stored_steps().await? {
            let bytes = store.size_of_step(&step).await?;
            if bytes == 0 {
                continue;
            }
            let name = step.sweep().clone();
            let sweep = sweeps.entry(name.clone()).or_insert(StoredSweep { name, ..StoredSweep::default() });
            sweep.bytes += bytes;
            // The store may give an outcome twice.
            let mut seen = HashSet::new();
            let mut add = |outcome: Outcome| {
                if seen.insert((outcome.task, outcome.attempt)) {
                    sweep.cpu_hours += outcome.cpu_hours();
                }
                Ok(())
            };
            if let Err(error) = store.each_outcome(&step, &mut add).await {
                sweep.trouble = Some(error.to_string());
            }
        }
        let (in_flight, uploads) = (store.in_flight().await?, store.stored_uploads().await?);
        let with_intents = in_flight.intents.iter().map(|(intent, _)| &intent.step);
        let busy: Vec<_> = with_intents.chain(in_flight.unreadable.values().map(|(step, _)| step)).collect();
        for sweep in sweeps.values_mut() {
            sweep.has_jobs = busy.iter().any(|step| *step.sweep() == sweep.name);
            if let Err(error) = count_tasks(store, &uploads, sweep).await {
                sweep.trouble = Some(error.to_string());
            }
        }
        Ok(Self { sweeps: sweeps.into_values().collect(), uploads })
    }

    /// The uploads that no Sweep uses, and that were last sent at least `grace` ago. With a Sweep that cannot be read,
    /// any upload may be in use.
    pub fn unused_uploads(&self, grace: Duration) -> Vec<String> {
        let is_used = |name| self.sweeps.iter().any(|sweep| sweep.trouble.is_some() || sweep.uploads.contains(name));
        let unused = self.uploads.iter().filter(|upload| upload.age >= grace && !is_used(&upload.name));
        unused.map(|upload| upload.name.clone()).collect()
    }
}

/// What `gc` removes from the store.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Collection {
    /// The Sweeps that have outcomes which no current task uses.
    pub results: BTreeMap<SweepName, Garbage>,
    pub uploads: Vec<String>,
    pub upload_bytes: u64,
    /// What is left alone for now, and why.
    pub skipped: Vec<String>,
}

impl Collection {
    pub fn bytes(&self) -> u64 {
        self.upload_bytes + self.results.values().map(|garbage| garbage.bytes).sum::<u64>()
    }

    /// Adds a Sweep's unused outcomes, and with `remove`, removes them.
    pub async fn add_results(
        &mut self,
        store: &NamespaceStore,
        sweep: &StoredSweep,
        remove: bool,
    ) -> Result<(), Error> {
        if let Some(trouble) = &sweep.trouble {
            self.skipped.push(format!("Sweep {} is left alone, since {trouble}", sweep.name));
        } else if sweep.has_jobs {
            self.skipped.push(format!("Sweep {} is left alone, since it has jobs in flight", sweep.name));
        } else {
            let garbage = store.collect_results(&sweep.name, remove).await?;
            self.results.extend((garbage.count > 0).then(|| (sweep.name.clone(), garbage)));
        }
        Ok(())
    }

    /// Adds these uploads, and with `remove`, removes them.
    pub async fn add_uploads(
        &mut self,
        store: &NamespaceStore,
        unused: Vec<String>,
        grace: Duration,
        remove: bool,
    ) -> Result<(), Error> {
        self.upload_bytes = store.collect_uploads(&unused, grace, remove).await?;
        self.uploads = unused;
        Ok(())
    }
}
