//! Expands a Sweep's spec with its inputs, and stores the definition that follows.

use std::collections::BTreeSet;

use super::SweepWish;
use crate::api::SweepSpec;
use crate::engine::{Edition, SweepName};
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
    pub editions: Vec<Edition>,
    pub flaw: Option<Flaw>,
    pub uploads: BTreeSet<String>,
    pub damage: Option<String>,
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
    let Unfolded { flow, .. } = unfold.run(wanted(&wish?).ok()?).await.ok()?.ok()?;
    let editions = vec![Edition { failures_since: u32::MAX, ..Edition::default() }; flow.steps.len()];
    Some(Defined { flow: Some(flow), editions, ..Defined::default() })
}

/// With no valid spec the stored one serves, so that jobs in flight are still followed and their outcomes kept.
pub async fn define(
    shelf: &Shelf,
    sweep: &SweepName,
    wish: Option<SweepWish>,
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
            let mut outcome = unfold(&mut defined.uploads).run(wanted).await?;
            // A flaw that the stored spec does not have comes from the edit, and not from a table.
            if let Some(flaw) = outcome.as_ref().ok().and_then(|unfolded| unfolded.flow.flaw.clone())
                && let Some(unfolded) = as_stored().await?.filter(|unfolded| unfolded.flow.flaw.is_none())
            {
                (outcome, sound) = (Err(flaw), Some(unfolded));
            }
            match outcome {
                Ok(Unfolded { flow, definition, editions, .. }) => {
                    if stored.as_ref() != Some(&definition) {
                        shelf.define(sweep, &definition).await?;
                    }
                    return Ok(Defined {
                        flaw: flow.flaw.as_ref().map(Flaw::from),
                        flow: Some(flow),
                        editions,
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
        && let Some(Unfolded { flow, editions, .. }) = if sound.is_some() { sound } else { as_stored().await? }
    {
        (defined.flow, defined.editions) = (Some(flow), editions);
    }
    Ok(defined)
}
