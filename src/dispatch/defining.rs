//! Expands a Sweep's spec with its inputs, and stores the definition that follows.

use std::collections::BTreeSet;

use super::SweepWish;
use crate::api::SweepSpec;
use crate::names::SweepName;
use crate::record::{Edition, PoolSetups, Setups};
use crate::reuse::{Basis, Reruns};
use crate::space::{Flow, Inputs, Invalid};
use crate::store::{Definition, Error, Shelf, Unfold, Unfolded};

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
    pub flow: Option<Flow>,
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
    shelf: &Shelf,
    sweep: &SweepName,
    definition: &Definition,
    taken: &Setups,
    pools: &PoolSetups,
) -> Result<Option<Reruns>, Error> {
    if !taken.is_behind(pools) || definition.spec.reuses_any_setup() {
        return Ok(None);
    }
    let unfold =
        Unfold { records: shelf, sweep, earlier: Some(definition), read_all: true, uploads: &mut BTreeSet::new() };
    Ok(Some(unfold.run_on(definition.clone(), pools).await?.map(|unfolded| unfolded.reruns()).unwrap_or_default()))
}

fn wanted(wish: &SweepWish) -> Result<Definition, String> {
    let SweepWish { spec, uid, referenced, retry, .. } = wish;
    let inputs = Inputs { config_maps: referenced.config_maps.clone(), ..Inputs::default() };
    Ok(Definition::new(uid.clone(), SweepSpec::clone(&*spec.clone()?), inputs, retry.clone()))
}

/// While its definition is damaged, a Sweep's jobs are followed by the spec alone, or they would keep their place in the
/// pools until it is mended. No earlier failure counts meanwhile.
pub async fn stand_in(shelf: &Shelf, sweep: &SweepName, wish: Option<SweepWish>) -> Option<Defined> {
    let unfold = Unfold { records: shelf, sweep, earlier: None, read_all: false, uploads: &mut BTreeSet::new() };
    // The setups may be what is damaged.
    let setups = shelf.setups(sweep).await.unwrap_or_default();
    let Unfolded { flow, mut bases, .. } = unfold.run_with(wanted(&wish?).ok()?, &setups).await.ok()?.ok()?;
    for basis in &mut bases {
        basis.edition = Edition { failures_since: u32::MAX, ..Edition::default() };
    }
    Some(Defined { flow: Some(flow), bases, ..Defined::default() })
}

/// With no valid spec the stored one serves, so that jobs in flight are still followed and their outcomes kept.
pub async fn define(
    shelf: &Shelf,
    sweep: &SweepName,
    wish: Option<SweepWish>,
    pools: Pools,
    in_flight: bool,
) -> Result<Defined, Error> {
    let (stored, mut defined) = (shelf.definition(sweep).await?, Defined::default());
    let unfold = |uploads| Unfold { records: shelf, sweep, earlier: stored.as_ref(), read_all: false, uploads };
    let as_stored = async || {
        let Some(stored) = &stored else { return Ok::<_, Error>(None) };
        let unfold =
            Unfold { records: shelf, sweep, earlier: Some(stored), read_all: false, uploads: &mut BTreeSet::new() };
        Ok(unfold.run(stored.clone()).await?.ok())
    };
    let mut sound = None;
    match wish.as_ref().filter(|wish| !wish.deleting).map(wanted) {
        Some(Err(why)) => defined.flaw = Some(Flaw::Invalid(why)),
        Some(Ok(wanted)) => {
            let unchanged =
                stored.as_ref().is_some_and(|stored| stored.uid == wanted.uid && stored.spec == wanted.spec);
            let taken = shelf.setups(sweep).await?;
            let mut setups = taken.clone();
            let due = pools.follow || stored.as_ref().is_none_or(|stored| is_asked_anew(stored, &wanted));
            // With AnySetup the setups choose among a task's successes, and an edit of a pool is to change no row.
            if due && !wanted.spec.reuses_any_setup() {
                setups.follow(&pools.setups);
            } else {
                setups.add_new(&pools.setups);
            }
            let mut outcome = unfold(&mut defined.uploads).run_with(wanted, &setups).await?;
            // A flaw that the stored spec does not have comes from the edit, and not from a table.
            if let Some(flaw) = outcome.as_ref().ok().and_then(|unfolded| unfolded.flow.flaw.clone())
                && let Some(unfolded) = as_stored().await?.filter(|unfolded| unfolded.flow.flaw.is_none())
            {
                (outcome, sound) = (Err(flaw), Some(unfolded));
            }
            match outcome {
                Ok(Unfolded { flow, definition, bases, .. }) => {
                    // The setups come first, since only the old definition shows that the Sweep was to take them.
                    if setups != taken {
                        shelf.put_setups(sweep, &setups).await?;
                    }
                    if stored.as_ref() != Some(&definition) {
                        shelf.define(sweep, &definition).await?;
                    }
                    return Ok(Defined {
                        flaw: flow.flaw.as_ref().map(Flaw::from),
                        flow: Some(flow),
                        bases,
                        stale: stale(shelf, sweep, &definition, &setups, &pools.setups).await?,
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
        && let Some(Unfolded { flow, bases, .. }) = if sound.is_some() { sound } else { as_stored().await? }
    {
        (defined.flow, defined.bases) = (Some(flow), bases);
    }
    Ok(defined)
}
