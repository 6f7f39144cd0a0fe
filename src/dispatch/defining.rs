//! Expands a Sweep's spec with its inputs, and stores the definition that follows.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::DesiredSweep;
use super::site_data::{SitesToWatch, look_at_data};
use crate::api::SweepSpec;
use crate::names::SweepName;
use crate::record::{Edition, PoolSetups, Setups};
use crate::reuse::{Basis, Reruns};
use crate::space::{Inputs, Invalid, StepGraph};
use crate::store::{Definition, Error, Expanded, Expansion, IntactRecords, NamespaceStore};

/// Why a Sweep's spec gives no graph of steps, or only part of one.
#[derive(Debug, Clone)]
pub enum SpecProblem {
    Invalid(String),
    /// Something that the spec names does not exist.
    Awaited(String),
    /// Something that the spec names has gone since this same spec was stored. That matters only if tasks are left.
    Gone(String),
}

impl From<&Invalid> for SpecProblem {
    fn from(invalid: &Invalid) -> Self {
        let why = invalid.to_string();
        if invalid.awaited { Self::Awaited(why) } else { Self::Invalid(why) }
    }
}

/// The result of expanding a Sweep.
#[derive(Default)]
pub struct Defined {
    pub graph: Option<StepGraph>,
    /// The basis of each step of `graph`.
    pub bases: Vec<Basis>,
    pub problem: Option<SpecProblem>,
    /// The names of the uploads that the Sweep uses.
    pub uploads: BTreeSet<String>,
    /// Set if a pool's setup differs from the one that the Sweep has taken: the tasks that would run again with the new
    /// setup.
    pub stale: Option<Reruns>,
    /// What could not be read from the store.
    pub damage: Option<String>,
}

/// The pools' current setups.
pub struct Pools {
    pub setups: PoolSetups,
    /// Whether the Sweep is to take these setups even if it has not been edited.
    pub follow: bool,
    pub sites: SitesToWatch,
}

/// Whether the user has asked for anything since the stored definition: an edit, a retry, or a new `run`.
fn has_user_changes(stored: &Definition, new: &Definition) -> bool {
    stored.uid != new.uid
        || !stored.was_written_as(&new.spec)
        || stored.inputs.config_maps != new.inputs.config_maps
        || (new.retry.is_some() && new.retry != stored.retry)
}

/// Returns the tasks that would run again if the Sweep took the pools' current setups, or `None` if it need not take
/// them.
async fn stale(
    store: &NamespaceStore,
    sweep: &SweepName,
    definition: &Definition,
    taken: &Setups,
    pools: &PoolSetups,
) -> Result<Option<Reruns>, Error> {
    if !taken.is_behind(pools) || definition.spec.reuses_any_setup() {
        return Ok(None);
    }
    let expansion =
        Expansion { records: store, sweep, earlier: Some(definition), read_all: true, uploads: &mut BTreeSet::new() };
    let expanded = expansion.run_on(definition.clone(), pools).await?;
    Ok(Some(expanded.map(|expanded| expanded.reruns()).unwrap_or_default()))
}

fn definition_of(wanted: &DesiredSweep) -> Result<Definition, String> {
    let DesiredSweep { spec, uid, referenced, retry, given, .. } = wanted;
    let inputs = Inputs { config_maps: referenced.config_maps.clone(), ..Inputs::clone(given) };
    Ok(Definition::new(uid.clone(), SweepSpec::clone(&*spec.clone()?), inputs, retry.clone()))
}

/// Expands a Sweep whose stored definition or trials are damaged. Its jobs must still be followed, or they would take up room in
/// the pools until that is repaired. No earlier failure counts meanwhile.
pub async fn define_from_spec_alone(
    store: &NamespaceStore,
    sweep: &SweepName,
    wanted: Option<DesiredSweep>,
) -> Option<Defined> {
    let records = &IntactRecords(store);
    let expansion = Expansion { records, sweep, earlier: None, read_all: false, uploads: &mut BTreeSet::new() };
    // The setups may be what is damaged.
    let setups = store.setups(sweep).await.unwrap_or_default();
    let definition = definition_of(&wanted?).ok()?;
    let Ok(Ok(Expanded { graph, mut bases, .. })) = expansion.run_with(definition, &setups).await else { return None };
    for basis in &mut bases {
        basis.edition = Edition { failures_since: u32::MAX, ..Edition::default() };
    }
    Some(Defined { graph: Some(graph), bases, ..Defined::default() })
}

/// Expands the stored definition. Returns `None` if there is none, or if it is invalid.
async fn expand_stored(
    store: &NamespaceStore,
    sweep: &SweepName,
    stored: Option<&Definition>,
) -> Result<Option<Expanded>, Error> {
    let Some(stored) = stored else { return Ok(None) };
    let expansion =
        Expansion { records: store, sweep, earlier: Some(stored), read_all: false, uploads: &mut BTreeSet::new() };
    Ok(expansion.run(stored.clone()).await?.ok())
}

/// Returns the setups with which to expand the definition `new`, given those that the Sweep has `taken` so far.
fn next_setups(taken: &Setups, pools: &Pools, stored: Option<&Definition>, new: &Definition) -> Setups {
    let mut setups = taken.clone();
    let follows_pools = pools.follow || stored.is_none_or(|stored| has_user_changes(stored, new));
    // With AnySetup the setups choose among a task's successes, and an edit of a pool must not change any row.
    if follows_pools && !new.spec.reuses_any_setup() {
        setups.follow(&pools.setups);
    } else {
        setups.add_new(&pools.setups);
    }
    setups
}

/// Expands a Sweep's spec, and stores its definition. Without a valid spec the stored definition is expanded instead,
/// so that jobs in flight are still followed and their outcomes kept.
pub async fn define(
    store: &NamespaceStore,
    sweep: &SweepName,
    wanted: Option<DesiredSweep>,
    pools: Pools,
    in_flight: bool,
) -> Result<Defined, Error> {
    let stored = store.definition(sweep).await?;
    let stored = stored.as_ref();
    let mut defined = Defined::default();
    let mut fallback = None;
    match wanted.as_ref().filter(|wanted| !wanted.deleting).map(definition_of) {
        Some(Err(why)) => defined.problem = Some(SpecProblem::Invalid(why)),
        Some(Ok(mut new)) => {
            let unchanged = stored.is_some_and(|stored| stored.uid == new.uid && stored.spec == new.spec);
            let taken = store.setups(sweep).await?;
            let setups = next_setups(&taken, &pools, stored, &new);
            let mut expand = async |definition| {
                let uploads = &mut defined.uploads;
                Expansion { records: store, sweep, earlier: stored, read_all: false, uploads }
                    .run_with(definition, &setups)
                    .await
            };
            let mut outcome = expand(new.clone()).await?;
            if let Ok(Expanded { graph, definition, .. }) = &outcome {
                let (seen, warnings) = look_at_data(graph, &definition.inputs.site_data, &pools.sites).await;
                if seen != *definition.inputs.site_data {
                    new.inputs.site_data = Arc::new(seen);
                    outcome = expand(new).await?;
                }
                if let Ok(expanded) = &mut outcome {
                    expanded.graph.warnings.extend(warnings);
                }
            }
            // A problem that the stored spec does not have comes from the edit, and not from a table.
            if let Some(problem) = outcome.as_ref().ok().and_then(|expanded| expanded.graph.flaw.clone())
                && let Some(expanded) = expand_stored(store, sweep, stored).await?
                && expanded.graph.flaw.is_none()
            {
                outcome = Err(problem);
                fallback = Some(expanded);
            }
            match outcome {
                Ok(Expanded { graph, definition, bases, .. }) => {
                    // The setups are written first, since only the old definition shows that the Sweep was to take
                    // them.
                    if setups != taken {
                        store.put_setups(sweep, &setups).await?;
                    }
                    if stored != Some(&definition) {
                        store.define(sweep, &definition).await?;
                    }
                    return Ok(Defined {
                        problem: graph.flaw.as_ref().map(SpecProblem::from),
                        graph: Some(graph),
                        bases,
                        stale: stale(store, sweep, &definition, &setups, &pools.setups).await?,
                        ..defined
                    });
                }
                Err(invalid) if invalid.awaited && unchanged => {
                    defined.problem = Some(SpecProblem::Gone(invalid.to_string()))
                }
                Err(invalid) => defined.problem = Some(SpecProblem::from(&invalid)),
            }
        }
        None => {}
    }
    let stored_applies =
        stored.is_some_and(|stored| in_flight || wanted.is_some_and(|wanted| wanted.uid == stored.uid));
    if stored_applies {
        if fallback.is_none() {
            fallback = expand_stored(store, sweep, stored).await?;
        }
        if let Some(Expanded { graph, bases, .. }) = fallback {
            defined.graph = Some(graph);
            defined.bases = bases;
        }
    }
    Ok(defined)
}
