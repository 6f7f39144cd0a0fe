//! Expands a Sweep's spec with its inputs, and stores the definition that follows.

use std::collections::BTreeSet;

use super::DesiredSweep;
use crate::api::SweepSpec;
use crate::names::SweepName;
use crate::record::{Edition, PoolSetups, Setups};
use crate::reuse::{Basis, Reruns};
use crate::space::{Inputs, Invalid, StepGraph};
use crate::store::{Definition, Error, Expanded, Expansion, NamespaceStore};

/// Why a Sweep's spec has no flow of its own, or only part of one.
#[derive(Debug, Clone)]
pub enum Flaw {
    Invalid(String),
    /// Something that it names is not there.
    Awaited(String),
    /// The same, though it was there for this very spec. That matters only if tasks are left.
    Gone(String),
}

impl From<&Invalid> for Flaw {
    fn from(invalid: &Invalid) -> Self {
        (if invalid.awaited { Self::Awaited } else { Self::Invalid })(invalid.to_string())
    }
}

#[derive(Default)]
pub struct Defined {
    pub graph: Option<StepGraph>,
    /// One for each of its steps.
    pub bases: Vec<Basis>,
    pub flaw: Option<Flaw>,
    pub uploads: BTreeSet<String>,
    /// If a pool has another setup than the Sweep has taken from it, the tasks that would run again with that.
    pub stale: Option<Reruns>,
    pub damage: Option<String>,
}

/// The setups that the pools have now.
pub struct Pools {
    pub setups: PoolSetups,
    /// The Sweep is to take them, even if it has not been edited.
    pub follow: bool,
}

/// Whether the user has asked for anything since the stored definition: an edit, a retry, or a new `run`.
fn is_asked_anew(stored: &Definition, wanted: &Definition) -> bool {
    stored.uid != wanted.uid
        || !stored.was_written_as(&wanted.spec)
        || stored.inputs.config_maps != wanted.inputs.config_maps
        || (wanted.retry.is_some() && wanted.retry != stored.retry)
}

/// The tasks that would run again if the Sweep took the setups of the pools. `None` if it has them already.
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
    Ok(Some(expansion.run_on(definition.clone(), pools).await?.map(|expanded| expanded.reruns()).unwrap_or_default()))
}

fn wanted(wish: &DesiredSweep) -> Result<Definition, String> {
    let DesiredSweep { spec, uid, referenced, retry, .. } = wish;
    let inputs = Inputs { config_maps: referenced.config_maps.clone(), ..Inputs::default() };
    Ok(Definition::new(uid.clone(), SweepSpec::clone(&*spec.clone()?), inputs, retry.clone()))
}

/// While its definition is damaged, a Sweep's jobs are followed by the spec alone, or they would keep their place in the
/// pools until it is mended. No earlier failure counts meanwhile.
pub async fn stand_in(store: &NamespaceStore, sweep: &SweepName, wish: Option<DesiredSweep>) -> Option<Defined> {
    let expansion = Expansion { records: store, sweep, earlier: None, read_all: false, uploads: &mut BTreeSet::new() };
    // The setups may be what is damaged.
    let setups = store.setups(sweep).await.unwrap_or_default();
    let Expanded { graph, mut bases, .. } = expansion.run_with(wanted(&wish?).ok()?, &setups).await.ok()?.ok()?;
    for basis in &mut bases {
        basis.edition = Edition { failures_since: u32::MAX, ..Edition::default() };
    }
    Some(Defined { graph: Some(graph), bases, ..Defined::default() })
}

/// With no valid spec the stored one serves, so that jobs in flight are still followed and their outcomes kept.
pub async fn define(
    store: &NamespaceStore,
    sweep: &SweepName,
    wish: Option<DesiredSweep>,
    pools: Pools,
    in_flight: bool,
) -> Result<Defined, Error> {
    let (stored, mut defined) = (store.definition(sweep).await?, Defined::default());
    let expansion = |uploads| Expansion { records: store, sweep, earlier: stored.as_ref(), read_all: false, uploads };
    let as_stored = async || {
        let Some(stored) = &stored else { return Ok::<_, Error>(None) };
        let expansion =
            Expansion { records: store, sweep, earlier: Some(stored), read_all: false, uploads: &mut BTreeSet::new() };
        Ok(expansion.run(stored.clone()).await?.ok())
    };
    let mut sound = None;
    match wish.as_ref().filter(|wish| !wish.deleting).map(wanted) {
        Some(Err(why)) => defined.flaw = Some(Flaw::Invalid(why)),
        Some(Ok(wanted)) => {
            let unchanged =
                stored.as_ref().is_some_and(|stored| stored.uid == wanted.uid && stored.spec == wanted.spec);
            let taken = store.setups(sweep).await?;
            let mut setups = taken.clone();
            let due = pools.follow || stored.as_ref().is_none_or(|stored| is_asked_anew(stored, &wanted));
            // With AnySetup the setups choose among a task's successes, and an edit of a pool is to change no row.
            if due && !wanted.spec.reuses_any_setup() {
                setups.follow(&pools.setups);
            } else {
                setups.add_new(&pools.setups);
            }
            let mut outcome = expansion(&mut defined.uploads).run_with(wanted, &setups).await?;
            // A flaw that the stored spec does not have comes from the edit, and not from a table.
            if let Some(flaw) = outcome.as_ref().ok().and_then(|expanded| expanded.graph.flaw.clone())
                && let Some(expanded) = as_stored().await?.filter(|expanded| expanded.graph.flaw.is_none())
            {
                (outcome, sound) = (Err(flaw), Some(expanded));
            }
            match outcome {
                Ok(Expanded { graph, definition, bases, .. }) => {
                    // The setups come first, since only the old definition shows that the Sweep was to take them.
                    if setups != taken {
                        store.put_setups(sweep, &setups).await?;
                    }
                    if stored.as_ref() != Some(&definition) {
                        store.define(sweep, &definition).await?;
                    }
                    return Ok(Defined {
                        flaw: graph.flaw.as_ref().map(Flaw::from),
                        graph: Some(graph),
                        bases,
                        stale: stale(store, sweep, &definition, &setups, &pools.setups).await?,
                        ..defined
                    });
                }
                Err(invalid) if invalid.awaited && unchanged => defined.flaw = Some(Flaw::Gone(invalid.to_string())),
                Err(invalid) => defined.flaw = Some(Flaw::from(&invalid)),
            }
        }
        None => {}
    }
    if stored.as_ref().is_some_and(|stored| in_flight || wish.is_some_and(|wish| wish.uid == stored.uid))
        && let Some(Expanded { graph, bases, .. }) = if sound.is_some() { sound } else { as_stored().await? }
    {
        (defined.graph, defined.bases) = (Some(graph), bases);
    }
    Ok(defined)
}
