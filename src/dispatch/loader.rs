//! How far one Sweep has been loaded into the engine: its spec is expanded, and then its stored outcomes are read.
//!
//! Both happen beside the loop, and come back as a [`LoaderEvent`]. The same goes for releasing a Sweep that is deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::defining::{Defined, Flaw};
use super::{DesiredSweep, Referenced};
use crate::names::{ShardName, StepId};
use crate::record::Outcome;
use crate::reuse::Reruns;
use crate::store::Restored;
use crate::time::{Span, Time};

/// The time between tries to read what was damaged, or an upload that was missing.
const RETRY: Span = Span::from_secs(10.0);
const LONGEST_PAUSE_BETWEEN_EXPANSIONS: Span = Span::from_secs(60.0);

#[derive(Debug, Default)]
pub enum LoadState {
    /// Nothing is under way. The engine has the Sweep as it was last loaded, if it has been.
    #[default]
    Idle,
    /// The spec is being expanded into steps. `damage` is what the last try could not read.
    Expanding { damage: Option<String> },
    /// The stored outcomes are being read. `damage` is what the last try could not read.
    Loading { damage: Option<String> },
    /// Something of the Sweep in the store cannot be read.
    Damaged { why: String, retry_at: Time },
    /// The Sweep is being deleted, has nothing in flight, and its results are being removed if that is wanted.
    Releasing,
    /// Nothing of the Sweep is left.
    Released,
}

pub enum LoaderEvent {
    Expanded(Defined),
    /// Some of a step's stored outcomes.
    Outcomes(StepId, Vec<Outcome>),
    Loaded {
        /// What could not be read.
        damage: Option<String>,
        /// The shards whose intents were unreadable, and can now be read or have gone.
        mended: Vec<(ShardName, Option<Restored>)>,
        /// Whether other outputs have turned out to be damaged than the expansion knew of.
        is_outdated: bool,
    },
    Released,
}

/// All of a Sweep's object that its expansion depends on.
#[derive(Debug, Clone, PartialEq)]
enum Version {
    /// There is no object, and only the store knows the Sweep.
    NoObject,
    Object {
        uid: String,
        generation: i64,
        config_maps: blake3::Hash,
        retry: Option<String>,
    },
}

impl Version {
    fn of(wish: Option<&DesiredSweep>) -> Self {
        wish.map_or(Self::NoObject, |wish| Self::Object {
            uid: wish.uid.clone(),
            generation: wish.generation,
            config_maps: wish.referenced.digest,
            retry: wish.retry.clone(),
        })
    }
}

/// What the last expansion has found, apart from the steps, which the engine has.
#[derive(Default)]
pub struct Findings {
    pub flaw: Option<Flaw>,
    pub warnings: Vec<String>,
    /// The names of the uploads that the Sweep uses.
    pub uploads: BTreeSet<String>,
    /// Set if a pool has another setup than the Sweep has taken from it: the tasks that would run again with the new one.
    pub stale: Option<Reruns>,
}

#[derive(Default)]
pub struct SweepLoader {
    state: LoadState,
    /// The version that was last expanded or released. `None` has the Sweep expanded again, whatever its version.
    version: Option<Version>,
    findings: Findings,
    /// When to look again for an upload that is missing.
    look_for_upload_at: Option<Time>,
    /// When the last expansion began.
    began: Time,
    /// Results that change the Sweep's tasks have it expanded again no sooner than this.
    next_expansion: Time,
    /// The last values of the Sweep's ConfigMaps and Secrets in which every Secret could be had.
    referenced: Option<Arc<Referenced>>,
    /// How many segments of outcomes have been written for each step.
    writes: BTreeMap<StepId, u32>,
}

impl SweepLoader {
    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.state, LoadState::Expanding { .. } | LoadState::Loading { .. } | LoadState::Releasing)
    }

    pub fn is_released(&self) -> bool {
        matches!(self.state, LoadState::Released)
    }

    /// What cannot be read from the store. It is reported until a later try has read it.
    pub fn damage(&self) -> Option<&String> {
        match &self.state {
            LoadState::Expanding { damage } | LoadState::Loading { damage } => damage.as_ref(),
            LoadState::Damaged { why, .. } => Some(why),
            LoadState::Idle | LoadState::Releasing | LoadState::Released => None,
        }
    }

    /// Whether the spec has no flaw, and the store no damage.
    pub fn is_sound(&self) -> bool {
        self.findings.flaw.is_none() && self.damage().is_none()
    }

    /// Whether the last expansion, finished or not, was of this version of the object.
    pub fn is_for(&self, wish: Option<&DesiredSweep>) -> bool {
        self.version == Some(Version::of(wish))
    }

    pub fn is_new(&self) -> bool {
        self.version.is_none()
    }

    /// Has the Sweep expanded and loaded again, although its object has not changed.
    pub fn invalidate(&mut self) {
        self.version = None;
    }

    /// When to try again what has failed.
    pub fn retry_at(&self) -> Option<Time> {
        match self.state {
            LoadState::Damaged { retry_at, .. } => Some(retry_at),
            _ => self.look_for_upload_at,
        }
    }

    pub fn next_expansion(&self) -> Time {
        self.next_expansion
    }

    /// Whether it is time to look again for an upload that this very spec once had.
    pub fn seeks_lost_upload(&self, now: Time) -> bool {
        self.look_for_upload_at.is_some_and(|at| now >= at) && matches!(self.findings.flaw, Some(Flaw::Gone(_)))
    }

    pub fn stop_seeking_upload(&mut self) {
        self.look_for_upload_at = None;
    }

    /// Gives up on whatever has failed, because the Sweep is leaving.
    pub fn stop_retrying(&mut self) {
        self.state = LoadState::Idle;
        self.stop_seeking_upload();
    }

    /// Returns whether the values of the Sweep's Secrets differ from those that could last be had.
    pub fn note_secrets(&mut self, new: &Arc<Referenced>) -> bool {
        if new.secrets.is_err() {
            return false;
        }
        let old = self.referenced.replace(Arc::clone(new));
        old.is_some_and(|old| !Arc::ptr_eq(&old, new) && old.secrets != new.secrets)
    }

    /// Counts a segment of outcomes, and returns how many the step has had.
    pub fn count_write(&mut self, step: &StepId) -> u32 {
        let writes = self.writes.entry(step.clone()).or_default();
        *writes += 1;
        *writes
    }

    // The changes of state.

    pub fn start_expanding(&mut self, wish: Option<&DesiredSweep>, now: Time) {
        self.state = LoadState::Expanding { damage: self.damage().cloned() };
        self.version = Some(Version::of(wish));
        self.began = now;
    }

    pub fn set_findings(&mut self, findings: Findings, now: Time) {
        let awaits_something = matches!(findings.flaw, Some(Flaw::Awaited(_) | Flaw::Gone(_)));
        self.look_for_upload_at = (awaits_something && !findings.uploads.is_empty()).then_some(now + RETRY);
        self.findings = findings;
    }

    pub fn start_loading(&mut self) {
        self.state = LoadState::Loading { damage: self.damage().cloned() };
    }

    /// The expansion and the loading are over. `damage` is what could not be read.
    pub fn finish(&mut self, damage: Option<String>, now: Time) {
        self.state = damage.map_or(LoadState::Idle, |why| LoadState::Damaged { why, retry_at: now + RETRY });
        // Nothing is placed meanwhile, so results that keep coming must not have it take more than a fifth of the time.
        self.next_expansion = now + (4.0 * (now - self.began)).clamp(Span::ZERO, LONGEST_PAUSE_BETWEEN_EXPANSIONS);
    }

    pub fn start_releasing(&mut self, wish: Option<&DesiredSweep>) {
        self.stop_seeking_upload();
        self.state = LoadState::Releasing;
        self.version = Some(Version::of(wish));
    }

    pub fn released(&mut self) {
        self.state = LoadState::Released;
    }

    /// A released Sweep is wanted again, or another object has taken its name.
    pub fn revive(&mut self) {
        self.state = LoadState::Idle;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_is_reported_through_each_retry_until_one_reads_everything() {
        let (mut loader, at) = (SweepLoader::default(), Time::from_secs);
        loader.start_expanding(None, at(0.0));
        loader.finish(Some("torn".into()), at(1.0));
        assert_eq!((loader.is_busy(), loader.retry_at(), loader.next_expansion()), (false, Some(at(11.0)), at(5.0)));
        loader.start_expanding(None, at(11.0));
        loader.start_loading();
        assert!(loader.is_busy() && !loader.is_sound());
        loader.finish(None, at(12.0));
        assert!(loader.is_sound() && loader.is_for(None) && loader.retry_at().is_none());
    }
}
