//! Takes each Sweep through its steps off the loop: expand the spec, read the outcomes, and at the end let go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::defining::{Defined, Flaw, Pools, define, stand_in};
use super::recalling::Recall;
use super::{Dispatch, Message, Referenced, SweepReport, SweepWish};
use crate::engine::{
    Event, FaultKind, Outcome, PoolSetups, Progress, Reruns, ShardName, Submission, SweepName, SweepStance, SweepView,
    Time,
};
use crate::store::{Error, Restored};
use crate::wire::journal::{Ending, Entry};

/// Between tries to read what was damaged, or an upload that was missing.
const RETRY: f64 = 10.0;

/// A Sweep's uid, its generation, a digest of its ConfigMaps and its last retry, or nothing for one that only the store
/// knows.
type Version = Option<(String, i64, blake3::Hash, Option<String>)>;

#[derive(Default)]
pub struct Tracked {
    /// What the last step was started for.
    version: Option<Version>,
    busy: bool,
    /// When the last step began, and when the flow may next be made again for its own sake.
    began: Time,
    rested: Time,
    /// That is due.
    unfolds: bool,
    flaw: Option<Flaw>,
    uploads: BTreeSet<String>,
    /// If a pool has another setup than the Sweep has taken from it, the tasks that would run again with that.
    stale: Option<Reruns>,
    /// The last whose Secrets could all be had.
    referenced: Option<Arc<Referenced>>,
    /// When to look again for one that is missing.
    look_at: Option<Time>,
    warnings: Vec<String>,
    /// What cannot be read, and when to try again.
    damage: Option<(String, Time)>,
    released: bool,
    /// Segments written for each step, for pacing the merges.
    pub writes: BTreeMap<SweepName, u32>,
}

pub enum Step {
    Defined(Defined),
    Outcomes(SweepName, Vec<Outcome>),
    /// With what could not be read, and the intents that can be again or have gone.
    Recalled {
        damage: Option<String>,
        mended: Vec<(ShardName, Option<Restored>)>,
        /// Other outputs are damaged than the flow was made with.
        outdated: bool,
    },
    Released,
}

fn version(wish: Option<&SweepWish>) -> Version {
    wish.map(|wish| (wish.uid.clone(), wish.generation, wish.referenced.digest, wish.retry.clone()))
}

fn is_finished(view: &SweepView) -> bool {
    matches!(view.progress, Progress::Ended | Progress::Stopped(_))
}

impl Tracked {
    fn retry_at(&self) -> Option<Time> {
        self.damage.as_ref().map(|(_, retry_at)| *retry_at).or(self.look_at)
    }
}

impl Dispatch {
    pub(super) fn uploaded(&mut self, name: &str) {
        self.sweeps.values_mut().filter(|sweep| sweep.uploads.contains(name)).for_each(|sweep| sweep.version = None);
    }

    /// Has a Sweep read from the store again.
    pub(super) fn reload(&mut self, step: &SweepName) {
        if let Some(sweep) = self.sweeps.get_mut(&step.root()).filter(|sweep| !sweep.released) {
            sweep.version = None;
        }
    }

    /// What a task could not be given may be an upload that was replaced straight in the store, or a damaged output.
    pub(super) fn doubt_inputs(&mut self, event: &Event) {
        match event {
            Event::Supplied { sweep, done: Err(fault), .. } if fault.kind == FaultKind::FilesFailed => {
                self.reload(sweep)
            }
            Event::Launched { intent, submission: Submission::NotSent(fault), .. }
                if fault.kind == FaultKind::FilesFailed =>
            {
                self.reload(&intent.sweep);
            }
            Event::Polled { report: Ok(report), .. } => {
                let missed = |entry: &Entry| matches!(entry, Entry::End(end) if end.ending == Ending::InputMissing);
                for seen in report.sightings.iter().filter(|seen| seen.entries.iter().any(missed)) {
                    self.reload(&seen.watch.sweep);
                }
            }
            _ => {}
        }
    }

    /// Every Sweep meets a new setup before it places work on it.
    pub(super) fn set_setups(&mut self, setups: PoolSetups) {
        let new = setups.iter().any(|(name, setup)| self.setups.get(name) != Some(setup));
        let fewer = setups.len() < self.setups.len();
        let affected = self.sweeps.iter().filter(|(_, sweep)| new || (fewer && sweep.stale.is_some()));
        for name in affected.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.reload(&name);
        }
        self.setups = setups;
    }

    /// Starts the step that each Sweep is due for, and returns when a retry next is.
    pub(super) fn steer_sweeps(&mut self) -> Option<Time> {
        let (desired, now) = (Arc::clone(&self.desired), self.clock.now());
        desired.sweeps.keys().for_each(|name| _ = self.sweeps.entry(name.clone()).or_default());
        for name in self.sweeps.keys().cloned().collect::<Vec<_>>() {
            self.steer_sweep(&name, desired.sweeps.get(&name), now);
        }
        let waiting = self.sweeps.values().filter(|sweep| !sweep.busy);
        waiting.filter_map(|sweep| sweep.retry_at().or(sweep.unfolds.then_some(sweep.rested))).min_by(f64::total_cmp)
    }

    fn steer_sweep(&mut self, name: &SweepName, wish: Option<&SweepWish>, now: Time) {
        let (idle, tidy, store) = (self.engine.is_idle(name), self.engine.is_tidy(name), self.store.clone());
        let Some(sweep) = self.sweeps.get_mut(name) else { return };
        let leaving = wish.is_none_or(|wish| wish.deleting);
        sweep.unfolds = !leaving && sweep.flaw.is_none() && sweep.damage.is_none() && self.engine.can_unfold(name);
        // A Sweep that has ended takes a new setup unasked only if that runs nothing, since running spends money.
        let sound = !leaving && !sweep.busy && sweep.flaw.is_none() && sweep.damage.is_none();
        let unfinished = || self.engine.sweep_view(name).is_some_and(|view| !is_finished(&view));
        let follows = sound && sweep.stale.as_ref().is_some_and(|stale| stale.total() == 0 || unfinished());
        let stale = follows || sweep.version != Some(version(wish)) || (sweep.unfolds && now >= sweep.rested);
        let resumable = self.context.only.is_some() && wish.is_some_and(|wish| !wish.purge);
        if resumable && !sweep.released {
            self.keeps_checkpoints = !self.engine.has_succeeded(name);
        }
        let stance = match wish {
            _ if leaving && resumable => SweepStance::Interrupt,
            _ if leaving => SweepStance::Cancel,
            Some(wish) if wish.suspend => SweepStance::Suspend,
            Some(wish) if wish.referenced.secrets.is_err() => SweepStance::Hold,
            _ if stale || sweep.busy || sweep.flaw.is_some() || sweep.damage.is_some() => SweepStance::Hold,
            _ => SweepStance::Run,
        };
        self.engine.set_stance(name, stance);
        if let Some(new) = wish.map(|wish| &wish.referenced).filter(|new| new.secrets.is_ok())
            && sweep
                .referenced
                .replace(Arc::clone(new))
                .is_some_and(|old| !Arc::ptr_eq(&old, new) && old.secrets != new.secrets)
        {
            self.engine.secrets_changed(name, now);
        }
        let finished = || self.engine.sweep_view(name).is_some_and(|view| is_finished(&view));
        sweep.look_at.take_if(|at| now >= *at && matches!(sweep.flaw, Some(Flaw::Gone(_))) && finished());
        self.engine.set_calibration(name, wish.and_then(|wish| wish.calibration));
        sweep.released &= leaving && (!stale || wish.is_none());
        if sweep.busy {
            return;
        }
        if sweep.released {
            if wish.is_none() {
                self.sweeps.remove(name);
                self.engine.forget(name);
            }
        } else if leaving && idle && !tidy {
            (sweep.damage, sweep.look_at) = (None, None);
        } else if leaving && idle {
            (sweep.busy, sweep.version, sweep.damage, sweep.look_at) = (true, Some(version(wish)), None, None);
            let (purge, unreadable, name) =
                (wish.is_some_and(|wish| wish.purge), self.unreadable_of(name), name.clone());
            self.spawn(async move {
                for (shard, step) in &unreadable {
                    store.insist(|| store.shelf.delete_intent(step, shard)).await;
                }
                if purge {
                    store.insist(|| store.shelf.purge(&name)).await;
                }
                Message::Sweep(name, Step::Released)
            });
        } else if stale || sweep.retry_at().is_some_and(|retry_at| now >= retry_at) {
            let checked =
                wish.filter(|wish| wish.check && sweep.version.is_none()).and_then(|wish| wish.spec.as_ref().ok());
            checked.iter().flat_map(|spec| spec.pools.iter().flatten()).for_each(|pool| self.engine.retry_sites(pool));
            (sweep.busy, sweep.version, sweep.began) = (true, Some(version(wish)), now);
            let (name, wish, unfollowed) = (name.clone(), wish.cloned(), !idle && !self.engine.follows(name));
            let pools = Pools { setups: self.setups.clone(), follow: follows };
            self.spawn(async move {
                let defined = match define(&store.shelf, &name, wish.clone(), pools, !idle).await {
                    Ok(defined) => defined,
                    Err(error) => {
                        let wish = wish.filter(|_| unfollowed && matches!(error, Error::Damaged { .. }));
                        let defined = stand_in(&store.shelf, &name, wish).await.unwrap_or_default();
                        Defined { damage: Some(error.to_string()), ..defined }
                    }
                };
                Message::Sweep(name, Step::Defined(defined))
            });
        }
    }

    /// Whether the engine has the flow of the stored definition.
    pub(super) fn is_sound(&self, name: &SweepName) -> bool {
        self.sweeps.get(name).is_some_and(|sweep| !sweep.busy && sweep.damage.is_none())
    }

    /// Each with its step.
    fn unreadable_of(&self, name: &SweepName) -> Vec<(ShardName, SweepName)> {
        let own = self.unreadable.iter().filter(|(_, (step, _))| step.root() == *name);
        own.map(|(shard, (step, _))| (shard.clone(), step.clone())).collect()
    }

    /// An unreadable intent is readable again, or gone. Then its site is opened anew, which removes its files.
    fn mend(&mut self, shard: &ShardName, intent: Option<Restored>) {
        self.unreadable.remove(shard);
        self.engine.set_unreadable(self.unreadable.keys().cloned().collect());
        match intent {
            Some((intent, feeds)) => self.engine.restore(intent, feeds, self.clock.now()),
            None => {
                self.sites.iter().for_each(|(id, site)| self.engine.set_site(id.clone(), site.endpoint.pool.clone()))
            }
        }
    }

    pub(super) fn step(&mut self, name: &SweepName, step: Step) {
        let (unreadable, now) = (self.unreadable_of(name), self.clock.now());
        let (retry_at, Some(sweep)) = (now + RETRY, self.sweeps.get_mut(name)) else { return };
        // Nothing is placed while a flow is made, so failures that keep coming may not take more than a fifth of the time.
        sweep.rested = now + (4.0 * (now - sweep.began)).clamp(0.0, 60.0);
        match step {
            Step::Defined(Defined { damage: Some(why), flow: None, .. }) => {
                (sweep.busy, sweep.damage) = (false, Some((why, retry_at)));
                // With no plan, no outcome can be judged. That does not matter to a Sweep whose jobs are to be cancelled.
                if self.desired.sweeps.get(name).is_none_or(|wish| wish.deleting) {
                    self.engine.recalled(name);
                }
            }
            Step::Defined(Defined { flow, bases, flaw, uploads, stale, damage }) => {
                sweep.warnings = flow.as_ref().map(|flow| flow.warnings.clone()).unwrap_or_default();
                sweep.look_at =
                    (matches!(flaw, Some(Flaw::Awaited(_) | Flaw::Gone(_))) && !uploads.is_empty()).then_some(retry_at);
                (sweep.flaw, sweep.uploads, sweep.stale) = (flaw, uploads, stale);
                let mut steps = self.engine.set_flow(name, flow, &bases);
                if sweep.damage.is_some() {
                    steps = self.engine.read_again(name);
                }
                sweep.busy = !steps.is_empty() || sweep.damage.is_some() || damage.is_some() || !unreadable.is_empty();
                if sweep.busy {
                    let (store, sweep, thorough) = (self.store.clone(), name.clone(), self.context.only.is_some());
                    self.spawn(Recall { store, sweep, steps, unreadable, damage, thorough }.run());
                }
            }
            Step::Outcomes(step, outcomes) => self.engine.recall(&step, &outcomes),
            Step::Recalled { damage, mended, outdated } => {
                sweep.version.take_if(|_| outdated);
                (sweep.busy, sweep.damage) = (false, damage.map(|why| (why, retry_at)));
                mended.into_iter().for_each(|(shard, intent)| self.mend(&shard, intent));
                self.engine.recalled(name);
            }
            Step::Released => {
                (sweep.busy, sweep.released) = (false, true);
                unreadable.iter().for_each(|(shard, _)| self.mend(shard, None));
                self.engine.forget(name);
            }
        }
    }

    pub(super) fn sweep_report(&self, name: &SweepName) -> Option<SweepReport> {
        let sweep = self.sweeps.get(name)?;
        let current =
            sweep.version == Some(version(self.desired.sweeps.get(name))) && (!sweep.busy || sweep.damage.is_some());
        let damage = sweep.damage.as_ref().map(|(why, _)| why);
        let failing_write = self.store_trouble.values().next().filter(|_| !self.engine.is_idle(name));
        let view = self.engine.sweep_view(name)?;
        let unfinished = !is_finished(&view);
        let secrets = self.desired.sweeps.get(name).and_then(|wish| wish.referenced.secrets.as_ref().err());
        let (invalid, awaited) = match &sweep.flaw {
            Some(Flaw::Invalid(why)) => (Some(why.clone()), None),
            Some(Flaw::Awaited(why)) => (None, Some(why.clone())),
            Some(Flaw::Gone(why)) => (None, Some(why.clone()).filter(|_| unfinished)),
            None => (None, secrets.map(ToString::to_string).filter(|_| unfinished)),
        };
        Some(SweepReport {
            current,
            invalid,
            awaited,
            store_trouble: damage.or(failing_write).cloned(),
            warnings: sweep.warnings.clone(),
            retry: self.desired.sweeps.get(name).and_then(|wish| wish.retry.clone()),
            stale: sweep.stale.clone().filter(|_| !unfinished).unwrap_or_default(),
            released: sweep.released,
            view,
        })
    }
}
