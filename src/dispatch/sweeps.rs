//! Keeps the engine's Sweeps in step with those that are desired, by giving each one's loader its next job.

use std::sync::Arc;

use super::defining::{Defined, Flaw, Pools, define, stand_in};
use super::loader::{Findings, LoaderEvent, SweepLoader};
use super::loading::Load;
use super::{DesiredSweep, Dispatch, Message, SweepReport};
use crate::engine::{Engine, Event, Submission, SweepMode};
use crate::fault::{Fault, FaultKind};
use crate::names::{ShardName, SweepName};
use crate::record::PoolSetups;
use crate::status::SweepSummary;
use crate::store::{Error, Restored};
use crate::time::Time;
use crate::wire::journal::{Ending, Entry};

pub(super) fn summary(engine: &Engine, name: &SweepName) -> Option<SweepSummary> {
    engine.sweep_view(name).map(SweepSummary::from)
}

fn is_leaving(wish: Option<&DesiredSweep>) -> bool {
    wish.is_none_or(|wish| wish.deleting)
}

impl Dispatch {
    /// Has the Sweeps that use an upload expanded again.
    pub(super) fn uploaded(&mut self, upload: &str) {
        for loader in self.sweeps.values_mut().filter(|loader| loader.findings().uploads.contains(upload)) {
            loader.invalidate();
        }
    }

    /// Has a Sweep read from the store again.
    pub(super) fn reload(&mut self, name: &SweepName) {
        if let Some(loader) = self.sweeps.get_mut(name).filter(|loader| !loader.is_released()) {
            loader.invalidate();
        }
    }

    /// Reloads a Sweep whose task could not be given a file. That may be an upload which was replaced straight in the store,
    /// or an output that is damaged.
    pub(super) fn reload_if_inputs_failed(&mut self, event: &Event) {
        match event {
            Event::Staged { step, done: Err(Fault { kind: FaultKind::FilesFailed, .. }), .. } => {
                self.reload(step.sweep())
            }
            Event::Submitted {
                intent,
                submission: Submission::NotSent(Fault { kind: FaultKind::FilesFailed, .. }),
                ..
            } => {
                self.reload(intent.step.sweep());
            }
            Event::Polled { result: Ok(result), .. } => {
                let missed = |entry: &Entry| matches!(entry, Entry::End(end) if end.ending == Ending::InputMissing);
                for seen in result.jobs.iter().filter(|seen| seen.entries.iter().any(missed)) {
                    self.reload(seen.cursor.step.sweep());
                }
            }
            _ => {}
        }
    }

    /// Takes the setups that the pools have now. Every Sweep must learn of a new one before it places work on that pool.
    pub(super) fn set_setups(&mut self, setups: PoolSetups) {
        let any_is_new = setups.iter().any(|(name, setup)| self.setups.get(name) != Some(setup));
        let any_has_gone = setups.len() < self.setups.len();
        for loader in self.sweeps.values_mut().filter(|loader| !loader.is_released()) {
            if any_is_new || (any_has_gone && loader.findings().stale.is_some()) {
                loader.invalidate();
            }
        }
        self.setups = setups;
    }

    /// Starts what each Sweep is due for. Returns when one is next due for something without an event.
    pub(super) fn steer_sweeps(&mut self) -> Option<Time> {
        let (desired, now) = (Arc::clone(&self.desired), self.clock.now());
        for name in desired.sweeps.keys() {
            self.sweeps.entry(name.clone()).or_default();
        }
        let names: Vec<_> = self.sweeps.keys().cloned().collect();
        names.iter().filter_map(|name| self.steer_sweep(name, desired.sweeps.get(name), now)).min_by(Time::total_cmp)
    }

    /// `wish` is `None` for a Sweep that only the store knows. Returns when to look at the Sweep again.
    fn steer_sweep(&mut self, name: &SweepName, wish: Option<&DesiredSweep>, now: Time) -> Option<Time> {
        let (is_idle, is_tidy) = (self.engine.is_idle(name), self.engine.is_tidy(name));
        let loader = self.sweeps.get(name)?;
        let may_expand = !is_leaving(wish) && loader.is_sound();
        let results_have_changed_tasks = may_expand && self.engine.needs_expansion(name);
        let takes_new_setups = may_expand && self.takes_new_setups(name, loader);
        let is_outdated =
            takes_new_setups || !loader.is_for(wish) || (results_have_changed_tasks && now >= loader.next_expansion());
        self.tell_engine_what_is_wanted(name, wish, is_outdated, now);

        let loader = self.sweeps.get_mut(name)?;
        // A lost upload matters only while tasks are left.
        if loader.seeks_lost_upload(now) && summary(&self.engine, name).is_some_and(|it| it.progress.is_finished()) {
            loader.stop_seeking_upload();
        }
        if loader.is_released() && wish.is_some_and(|wish| !wish.deleting || is_outdated) {
            loader.revive();
        }

        if loader.is_busy() {
            return None;
        } else if loader.is_released() {
            if wish.is_none() {
                self.sweeps.remove(name);
                self.engine.forget_sweep(name);
            }
        } else if is_leaving(wish) && is_idle {
            loader.stop_retrying();
            if is_tidy {
                loader.start_releasing(wish);
                self.release(name.clone(), wish.is_some_and(|wish| wish.purge));
            }
        } else if is_outdated || loader.retry_at().is_some_and(|retry_at| now >= retry_at) {
            // A check is to show how its pool is now, and so does not wait for a backoff.
            if let Some(Ok(spec)) = wish.filter(|wish| wish.check && loader.is_new()).map(|wish| &wish.spec) {
                for pool in spec.pools.iter().flatten() {
                    self.engine.retry_pool(&pool.into());
                }
            }
            loader.start_expanding(wish, now);
            self.expand(name.clone(), wish.cloned(), takes_new_setups);
        } else {
            return loader.retry_at().or(results_have_changed_tasks.then_some(loader.next_expansion()));
        }
        None
    }

    /// Whether a Sweep is to take its pools' new setups unasked. One that has ended does so only if that runs nothing, since
    /// running spends money.
    fn takes_new_setups(&self, name: &SweepName, loader: &SweepLoader) -> bool {
        let is_unfinished = || summary(&self.engine, name).is_some_and(|it| !it.progress.is_finished());
        !loader.is_busy() && loader.findings().stale.as_ref().is_some_and(|stale| stale.total() == 0 || is_unfinished())
    }

    fn tell_engine_what_is_wanted(
        &mut self,
        name: &SweepName,
        wish: Option<&DesiredSweep>,
        is_outdated: bool,
        now: Time,
    ) {
        let Some(loader) = self.sweeps.get_mut(name) else { return };
        // The Sweep of a `run` can be run again, unless its results are to be removed.
        let is_resumable = self.context.only.is_some() && wish.is_some_and(|wish| !wish.purge);
        if is_resumable && !loader.is_released() {
            self.keeps_checkpoints = !self.engine.has_succeeded(name);
        }
        let is_loaded = !is_outdated && !loader.is_busy() && loader.is_sound();
        let mode = match wish.filter(|wish| !wish.deleting) {
            None if is_resumable => SweepMode::Interrupt,
            None => SweepMode::Cancel,
            Some(wish) if wish.suspend => SweepMode::Suspend,
            Some(wish) if wish.referenced.secrets.is_err() || !is_loaded => SweepMode::Hold,
            Some(_) => SweepMode::Run,
        };
        self.engine.set_sweep_mode(name, mode);
        if wish.is_some_and(|wish| loader.note_secrets(&wish.referenced)) {
            self.engine.secrets_changed(name, now);
        }
        self.engine.set_calibration(name, wish.and_then(|wish| wish.calibration));
    }

    fn expand(&mut self, name: SweepName, wish: Option<DesiredSweep>, takes_new_setups: bool) {
        let store = self.store.clone();
        let pools = Pools { setups: self.setups.clone(), follow: takes_new_setups };
        let is_in_flight = !self.engine.is_idle(&name);
        let has_unpolled_jobs = !self.engine.polls_all_jobs(&name);
        self.spawn(async move {
            let defined = match define(&store, &name, wish.clone(), pools, is_in_flight).await {
                Ok(defined) => defined,
                Err(error) => {
                    let wish = wish.filter(|_| has_unpolled_jobs && matches!(error, Error::Damaged { .. }));
                    let defined = stand_in(&store, &name, wish).await.unwrap_or_default();
                    Defined { damage: Some(error.to_string()), ..defined }
                }
            };
            Message::Loader(name, LoaderEvent::Expanded(defined))
        });
    }

    /// Deletes a Sweep's unreadable intents, and with `purge` its results.
    fn release(&mut self, name: SweepName, purge: bool) {
        let (store, unreadable) = (self.store.clone(), self.engine.unreadable_shards(&name));
        self.spawn(async move {
            for (shard, step) in &unreadable {
                store.retry_until_ok(|| store.delete_intent(step, shard)).await;
            }
            if purge {
                store.retry_until_ok(|| store.purge(&name)).await;
            }
            Message::Loader(name, LoaderEvent::Released)
        });
    }

    pub(super) fn loader_event(&mut self, name: &SweepName, event: LoaderEvent) {
        let now = self.clock.now();
        let Some(loader) = self.sweeps.get_mut(name) else { return };
        match event {
            LoaderEvent::Expanded(Defined { damage: Some(why), graph: None, .. }) => {
                loader.finish(Some(why), now);
                // With no steps, no outcome can be judged. That does not matter to a Sweep whose jobs are to be cancelled.
                if is_leaving(self.desired.sweeps.get(name)) {
                    self.engine.finish_loading(name);
                }
            }
            LoaderEvent::Expanded(Defined { graph, bases, flaw, uploads, stale, damage }) => {
                let warnings = graph.as_ref().map(|graph| graph.warnings.clone()).unwrap_or_default();
                loader.set_findings(Findings { flaw, warnings, uploads, stale }, now);
                let mut steps = self.engine.set_steps(name, graph, &bases);
                let was_damaged = loader.damage().is_some();
                if was_damaged {
                    steps = self.engine.start_rereading(name);
                }
                let unreadable = self.engine.unreadable_shards(name);
                if steps.is_empty() && unreadable.is_empty() && !was_damaged && damage.is_none() {
                    loader.finish(None, now);
                } else {
                    loader.start_loading();
                    let (store, sweep, thorough) = (self.store.clone(), name.clone(), self.context.only.is_some());
                    self.spawn(Load { store, sweep, steps, unreadable, damage, thorough }.run());
                }
            }
            LoaderEvent::Outcomes(step, outcomes) => self.engine.load_outcomes(&step, &outcomes),
            LoaderEvent::Loaded { damage, mended, is_outdated } => {
                if is_outdated {
                    loader.invalidate();
                }
                loader.finish(damage, now);
                for (shard, intent) in mended {
                    self.mend(&shard, intent);
                }
                self.engine.finish_loading(name);
            }
            LoaderEvent::Released => {
                loader.released();
                for (shard, _) in self.engine.unreadable_shards(name) {
                    self.mend(&shard, None);
                }
                self.engine.forget_sweep(name);
            }
        }
    }

    /// An unreadable intent can be read again, or with `None` has gone.
    fn mend(&mut self, shard: &ShardName, intent: Option<Restored>) {
        self.engine.forget_unreadable_shard(shard);
        if let Some((intent, feeds)) = intent {
            self.engine.restore_shard(intent, feeds, self.clock.now());
        } else {
            // We do not know which site has the shard's files. Opening a site anew removes those of unknown shards.
            for (id, site) in &self.sites {
                self.engine.set_site(id.clone(), site.endpoint.pool.clone());
            }
        }
    }

    /// Whether the engine has the steps of the Sweep's stored definition.
    pub(super) fn is_loaded(&self, name: &SweepName) -> bool {
        self.sweeps.get(name).is_some_and(|loader| !loader.is_busy() && loader.damage().is_none())
    }

    pub(super) fn sweep_report(&self, name: &SweepName) -> Option<SweepReport> {
        let (loader, wish) = (self.sweeps.get(name)?, self.desired.sweeps.get(name));
        let summary = summary(&self.engine, name)?;
        let is_finished = summary.progress.is_finished();
        let missing_secret = wish.and_then(|wish| wish.referenced.secrets.as_ref().err());
        let (invalid, awaited) = match &loader.findings().flaw {
            Some(Flaw::Invalid(why)) => (Some(why.clone()), None),
            Some(Flaw::Awaited(why)) => (None, Some(why.clone())),
            Some(Flaw::Gone(_)) | None if is_finished => (None, None),
            Some(Flaw::Gone(why)) => (None, Some(why.clone())),
            None => (None, missing_secret.map(ToString::to_string)),
        };
        let failing_write = self.store_trouble.values().next().filter(|_| !self.engine.is_idle(name));
        Some(SweepReport {
            current: loader.is_for(wish) && (!loader.is_busy() || loader.damage().is_some()),
            invalid,
            awaited,
            store_trouble: loader.damage().or(failing_write).cloned(),
            warnings: loader.findings().warnings.clone(),
            retry: wish.and_then(|wish| wish.retry.clone()),
            stale: loader.findings().stale.clone().filter(|_| is_finished).unwrap_or_default(),
            released: loader.is_released(),
            view: summary,
        })
    }
}
