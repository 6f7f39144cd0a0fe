//! Tracks how far one Sweep has been loaded into the engine: its spec is expanded, and then its stored outcomes are
//! read.
//!
//! Both steps run as separate tasks, which report with a [`LoaderEvent`]. So does the release of a Sweep that is
//! deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::defining::{Defined, SpecProblem};
use super::{DesiredSweep, Referenced};
use crate::names::{ShardName, StepId};
use crate::record::Outcome;
use crate::reuse::Reruns;
use crate::spill::Spill;
use crate::store::Restored;
use crate::time::{Span, Time};

/// The time between tries to read what was damaged, or an upload that was missing.
const RETRY: Span = Span::from_secs(10.0);
/// The time between looks for data that no pool has.
const SITE_DATA_RETRY: Span = Span::from_secs(60.0);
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
        /// The shards whose intents were unreadable, each with its intent, or with `None` if the intent has gone.
        repaired: Vec<(ShardName, Option<Restored>)>,
        /// Whether the outputs that are damaged differ from those that the expansion knew of.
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
    fn of(wanted: Option<&DesiredSweep>) -> Self {
        wanted.map_or(Self::NoObject, |wanted| Self::Object {
            uid: wanted.uid.clone(),
            generation: wanted.generation,
            config_maps: wanted.referenced.digest,
            retry: wanted.retry.clone(),
        })
    }
}

/// What the last expansion has found, apart from the steps, which the engine has.
#[derive(Default)]
pub struct Findings {
    pub problem: Option<SpecProblem>,
    pub warnings: Vec<String>,
    /// The names of the uploads that the Sweep uses.
    pub uploads: BTreeSet<String>,
    /// Set if a pool has another setup than the Sweep has taken from it: the tasks that would run again with the new
    /// one.
    pub stale: Option<Reruns>,
    /// Whether some task links to data that no pool has.
    pub awaits_site_data: bool,
}

#[derive(Default)]
pub struct SweepLoader {
    state: LoadState,
    /// The version that was last expanded or released. With `None`, the Sweep is expanded again whatever its version.
    version: Option<Version>,
    findings: Findings,
    /// When to look again for an upload, or for data at the sites, that is missing.
    look_for_upload_at: Option<Time>,
    /// When the last expansion began.
    began: Time,
    /// The earliest time for another expansion, if the reason is that results have changed the Sweep's tasks.
    next_expansion: Time,
    /// The latest values of the Sweep's ConfigMaps and Secrets for which no Secret was missing.
    referenced: Option<Arc<Referenced>>,
    /// How many segments of outcomes have been written for each step.
    writes: BTreeMap<StepId, u32>,
    /// Where the results go of each step that a later step needs.
    spills: BTreeMap<StepId, Spill>,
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

    /// Whether the spec has no problem, and the store no damage.
    pub fn is_healthy(&self) -> bool {
        self.findings.problem.is_none() && self.damage().is_none()
    }

    /// Whether the last expansion, finished or not, was of this version of the object.
    pub fn is_for(&self, wanted: Option<&DesiredSweep>) -> bool {
        self.version == Some(Version::of(wanted))
    }

    pub fn is_new(&self) -> bool {
        self.version.is_none()
    }

    /// Causes the Sweep to be expanded and loaded again, although its object has not changed.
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
    pub fn should_look_for_lost_upload(&self, now: Time) -> bool {
        self.look_for_upload_at.is_some_and(|at| now >= at)
            && matches!(self.findings.problem, Some(SpecProblem::Gone(_)))
    }

    pub fn stop_looking_for_upload(&mut self) {
        self.look_for_upload_at = None;
    }

    /// Gives up on whatever has failed, because the Sweep is leaving.
    pub fn stop_retrying(&mut self) {
        self.state = LoadState::Idle;
        self.stop_looking_for_upload();
    }

    /// Records the values of the Sweep's Secrets, and returns whether they differ from the last complete set.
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

    /// Where the results of a step's new successes go.
    pub fn spill(&mut self, step: &StepId) -> Spill {
        self.spills.entry(step.clone()).or_default().clone()
    }

    /// Gives a step a new spill. The old one is freed as soon as no success has its result there.
    pub fn renew_spill(&mut self, step: &StepId) -> Spill {
        self.spills.remove(step);
        self.spill(step)
    }

    pub fn keep_spills(&mut self, is_wanted: impl Fn(&StepId) -> bool) {
        self.spills.retain(|step, _| is_wanted(step));
    }

    // The changes of state.

    pub fn start_expanding(&mut self, wanted: Option<&DesiredSweep>, now: Time) {
        self.state = LoadState::Expanding { damage: self.damage().cloned() };
        self.version = Some(Version::of(wanted));
        self.began = now;
    }

    pub fn set_findings(&mut self, findings: Findings, now: Time) {
        let awaits_something = matches!(findings.problem, Some(SpecProblem::Awaited(_) | SpecProblem::Gone(_)));
        self.look_for_upload_at = (awaits_something && !findings.uploads.is_empty()).then_some(now + RETRY);
        if findings.awaits_site_data {
            self.look_for_upload_at.get_or_insert(now + SITE_DATA_RETRY);
        }
        self.findings = findings;
    }

    pub fn start_loading(&mut self) {
        self.state = LoadState::Loading { damage: self.damage().cloned() };
    }

    /// Records that the expansion and the loading are over. `damage` is what could not be read.
    pub fn finish(&mut self, damage: Option<String>, now: Time) {
        self.state = damage.map_or(LoadState::Idle, |why| LoadState::Damaged { why, retry_at: now + RETRY });
        // Nothing is placed during an expansion, so a stream of results must not cause expansions for more than a fifth
        // of the time.
        self.next_expansion = now + (4.0 * (now - self.began)).clamp(Span::ZERO, LONGEST_PAUSE_BETWEEN_EXPANSIONS);
    }

    pub fn start_releasing(&mut self, wanted: Option<&DesiredSweep>) {
        self.stop_looking_for_upload();
        self.state = LoadState::Releasing;
        self.version = Some(Version::of(wanted));
    }

    pub fn released(&mut self) {
        self.state = LoadState::Released;
        self.spills.clear();
    }

    /// Makes a released loader usable, because its Sweep is wanted again or another object has taken the name.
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
        assert!(loader.is_busy() && !loader.is_healthy());
        loader.finish(None, at(12.0));
        assert!(loader.is_healthy() && loader.is_for(None) && loader.retry_at().is_none());
    }
}
