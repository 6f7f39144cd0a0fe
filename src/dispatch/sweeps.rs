//! Keeps the engine's Sweeps in step with those that are desired, by starting the next step of each Sweep's loader.

use std::sync::Arc;

use super::defining::{Defined, Pools, SpecProblem, define, define_from_spec_alone};
use super::loader::{Findings, LoaderEvent, SweepLoader};
use super::loading::Load;
use super::site_data::links_to_site_data;
use super::{DesiredSweep, Dispatch, Message, SweepReport};
use crate::api::TaskCounts;
use crate::engine::{Engine, Event, Submission, SweepMode};
use crate::fault::{Fault, FaultKind};
use crate::names::{ShardName, StepId, SweepName};
use crate::record::PoolSetups;
use crate::space::{StepGraph, snapshot_version};
use crate::status::SweepSummary;
use crate::store::{Error, Restored};
use crate::time::Time;
use crate::wire::journal::{Ending, Entry};

pub(super) fn summary(engine: &Engine, name: &SweepName) -> Option<SweepSummary> {
    engine.sweep_view(name).map(SweepSummary::from)
}

/// The items that are worth keeping at a site between two runs: the project's folder, and what `prepare` has built.
fn items_to_keep(graph: &StepGraph) -> impl Iterator<Item = String> {
    graph.plans().flat_map(|plan| {
        let snapshots = plan.common_items().filter(|item| snapshot_version(&item.upload).is_some());
        snapshots.map(|item| item.name.clone()).chain(plan.preparation().map(|preparation| preparation.name))
    })
}

fn is_leaving(wanted: Option<&DesiredSweep>) -> bool {
    wanted.is_none_or(|wanted| wanted.deleting)
}

impl Dispatch {
    /// Causes the Sweeps that use an upload to be expanded again.
    pub(super) fn uploaded(&mut self, upload: &str) {
        for loader in self.sweeps.values_mut().filter(|loader| loader.findings().uploads.contains(upload)) {
            loader.invalidate();
        }
    }

    /// Causes a Sweep to be read from the store again.
    pub(super) fn reload(&mut self, name: &SweepName) {
        if let Some(loader) = self.sweeps.get_mut(name).filter(|loader| !loader.is_released()) {
            loader.invalidate();
        }
    }

    /// Reloads a Sweep whose task could not be given a file. The file may be an upload that was replaced directly in
    /// the store, or an output that is damaged.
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
                let lacked_input =
                    |entry: &Entry| matches!(entry, Entry::End(end) if end.ending == Ending::InputMissing);
                for job in result.jobs.iter().filter(|job| job.entries.iter().any(lacked_input)) {
                    self.reload(job.cursor.step.sweep());
                }
            }
            _ => {}
        }
    }

    /// Records the pools' current setups. Every Sweep must learn of a new setup before it places work on that pool.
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

    /// Starts whatever is due for each Sweep. Returns the next time at which something is due even if no event arrives.
    pub(super) fn reconcile_sweeps(&mut self) -> Option<Time> {
        let desired = Arc::clone(&self.desired);
        let now = self.clock.now();
        for name in desired.sweeps.keys() {
            self.sweeps.entry(name.clone()).or_default();
        }
        let names: Vec<_> = self.sweeps.keys().cloned().collect();
        names
            .iter()
            .filter_map(|name| self.reconcile_sweep(name, desired.sweeps.get(name), now))
            .min_by(Time::total_cmp)
    }

    /// `wanted` is `None` for a Sweep that only the store knows. Returns when to look at the Sweep again.
    fn reconcile_sweep(&mut self, name: &SweepName, wanted: Option<&DesiredSweep>, now: Time) -> Option<Time> {
        let is_idle = self.engine.is_idle(name);
        let loader = self.sweeps.get(name)?;
        let may_expand = !is_leaving(wanted) && loader.is_healthy();
        let results_have_changed_tasks = may_expand && self.engine.needs_expansion(name);
        let takes_new_setups = may_expand && self.takes_new_setups(name, loader);
        let is_outdated = takes_new_setups
            || !loader.is_for(wanted)
            || (results_have_changed_tasks && now >= loader.next_expansion());
        let has_outdated_inputs = results_have_changed_tasks && self.engine.has_replaced_a_success(name);
        self.tell_engine_what_is_wanted(name, wanted, is_outdated || has_outdated_inputs, now);
        let is_tidy = self.engine.is_tidy(name);

        let loader = self.sweeps.get_mut(name)?;
        // A lost upload matters only while tasks are left.
        if loader.should_look_for_lost_upload(now)
            && summary(&self.engine, name).is_some_and(|it| it.progress.is_finished())
        {
            loader.stop_looking_for_upload();
        }
        if loader.is_released() && wanted.is_some_and(|wanted| !wanted.deleting || is_outdated) {
            loader.revive();
        }

        if loader.is_busy() || self.engine.is_proposing(name) {
            return None;
        } else if loader.is_released() {
            if wanted.is_none() {
                self.sweeps.remove(name);
                self.engine.forget_sweep(name);
            }
        } else if is_leaving(wanted) && is_idle {
            loader.stop_retrying();
            if is_tidy {
                loader.start_releasing(wanted);
                self.release(name.clone(), wanted.is_some_and(|wanted| wanted.purge));
            }
        } else if is_outdated || loader.retry_at().is_some_and(|retry_at| now >= retry_at) {
            // The data is looked at through open sites. Their opening ends with an event, which brings us back here.
            if wanted.is_some_and(links_to_site_data) && self.engine.is_connecting() {
                return None;
            }
            // A check must show the pool's current state, and so does not wait for a backoff.
            if loader.is_new()
                && let Some(DesiredSweep { check: true, spec: Ok(spec), .. }) = wanted
            {
                self.logins.forget_refusals();
                for pool in spec.pools.iter().flatten() {
                    self.engine.retry_pool(&pool.into());
                }
            }
            loader.start_expanding(wanted, now);
            self.expand(name.clone(), wanted.cloned(), takes_new_setups);
        } else {
            return loader.retry_at().or(results_have_changed_tasks.then_some(loader.next_expansion()));
        }
        None
    }

    /// Whether a Sweep is to take its pools' new setups without being asked. A Sweep that has ended does so only if no
    /// task would run again, because running tasks costs money. The same holds if it has only jobs left to clear away,
    /// as it may after a restart.
    fn takes_new_setups(&self, name: &SweepName, loader: &SweepLoader) -> bool {
        let has_work = |tasks: TaskCounts| tasks.pending + tasks.queued + tasks.running > 0;
        let is_unfinished =
            || summary(&self.engine, name).is_some_and(|it| !it.progress.is_finished() && has_work(it.tasks));
        !loader.is_busy() && loader.findings().stale.as_ref().is_some_and(|stale| stale.total() == 0 || is_unfinished())
    }

    fn tell_engine_what_is_wanted(
        &mut self,
        name: &SweepName,
        wanted: Option<&DesiredSweep>,
        is_outdated: bool,
        now: Time,
    ) {
        let Some(loader) = self.sweeps.get_mut(name) else { return };
        // The Sweep of a `run` can be run again, unless its results are to be removed.
        let is_resumable = self.context.only.is_some() && wanted.is_some_and(|wanted| !wanted.purge);
        if is_resumable && !is_leaving(wanted) {
            self.keep.checkpoints = !self.engine.has_succeeded(name);
        }
        let is_loaded = !is_outdated && !loader.is_busy() && loader.is_healthy();
        let mode = match wanted.filter(|wanted| !wanted.deleting) {
            None if is_resumable => SweepMode::Interrupt,
            None => SweepMode::Cancel,
            Some(wanted) if wanted.suspend => SweepMode::Suspend,
            Some(wanted) if wanted.referenced.secrets.is_err() || !is_loaded => SweepMode::Hold,
            Some(wanted) if wanted.detaching => SweepMode::HandOut,
            Some(_) => SweepMode::Run,
        };
        self.engine.set_sweep_mode(name, mode);
        if let Some(wanted) = wanted
            && loader.note_secrets(&wanted.referenced)
        {
            self.engine.secrets_changed(name, now);
        }
        self.engine.set_calibration(name, wanted.and_then(|wanted| wanted.calibration));
    }

    fn expand(&mut self, name: SweepName, wanted: Option<DesiredSweep>, takes_new_setups: bool) {
        let store = self.store.clone();
        let pools = Pools { setups: self.setups.clone(), follow: takes_new_setups, sites: self.sites_to_watch() };
        let is_in_flight = !self.engine.is_idle(&name);
        let has_unpolled_jobs = !self.engine.polls_all_jobs(&name);
        let has_spending = self.engine.has_loaded_spending(&name);
        self.spawn(async move {
            let defining = async {
                if !has_spending {
                    let spending = store.spending(&name).await?.unwrap_or_default();
                    store.send(Message::Spending(name.clone(), spending)).await;
                }
                define(&store, &name, wanted.clone(), pools, is_in_flight).await
            };
            let defined = match defining.await {
                Ok(defined) => defined,
                Err(error) => {
                    let wanted = wanted.filter(|_| has_unpolled_jobs && matches!(error, Error::Damaged { .. }));
                    let defined = define_from_spec_alone(&store, &name, wanted).await.unwrap_or_default();
                    Defined { damage: Some(error.to_string()), ..defined }
                }
            };
            Message::Loader(name, LoaderEvent::Expanded(defined))
        });
    }

    /// Deletes a Sweep's unreadable intents, and with `purge` its results.
    fn release(&mut self, name: SweepName, purge: bool) {
        let store = self.store.clone();
        let unreadable = self.engine.unreadable_shards(&name);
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
                // With no steps, no outcome can be judged. That does not matter to a Sweep whose jobs are to be
                // cancelled.
                if is_leaving(self.desired.sweeps.get(name)) {
                    self.engine.finish_loading(name);
                }
            }
            LoaderEvent::Expanded(Defined { graph, bases, problem, uploads, stale, damage }) => {
                let warnings = graph.as_ref().map(|graph| graph.warnings.clone()).unwrap_or_default();
                let awaits_site_data = graph.as_ref().is_some_and(StepGraph::lacks_site_data);
                loader.set_findings(Findings { problem, warnings, uploads, stale, awaits_site_data }, now);
                if self.context.only.is_some() && self.desired.sweeps.get(name).is_some_and(|it| !it.purge) {
                    self.keep.items = graph.iter().flat_map(items_to_keep).collect();
                }
                let mut steps = self.engine.set_steps(name, graph, &bases);
                loader.keep_spills(|step| self.engine.keeps_results(step));
                let was_damaged = loader.damage().is_some();
                if was_damaged {
                    steps = self.engine.start_rereading(name);
                }
                let unreadable = self.engine.unreadable_shards(name);
                if steps.is_empty() && unreadable.is_empty() && !was_damaged && damage.is_none() {
                    loader.finish(None, now);
                } else {
                    loader.start_loading();
                    // A step that is only read again has its results in a spill already.
                    let is_empty =
                        |step: &&StepId| self.engine.keeps_results(step) && !self.engine.has_any_success(step);
                    let spills =
                        steps.iter().filter(is_empty).map(|step| (step.clone(), loader.renew_spill(step))).collect();
                    let load = Load {
                        store: self.store.clone(),
                        sweep: name.clone(),
                        steps,
                        spills,
                        unreadable,
                        damage,
                        thorough: self.context.only.is_some(),
                    };
                    self.spawn(load.run());
                }
            }
            LoaderEvent::Outcomes(step, outcomes) => self.engine.load_outcomes(&step, &outcomes),
            LoaderEvent::Loaded { damage, repaired, is_outdated } => {
                if is_outdated {
                    loader.invalidate();
                }
                loader.finish(damage, now);
                for (shard, intent) in repaired {
                    self.resolve_unreadable_shard(&shard, intent);
                }
                self.engine.finish_loading(name);
            }
            LoaderEvent::Released => {
                loader.released();
                for (shard, _) in self.engine.unreadable_shards(name) {
                    self.resolve_unreadable_shard(&shard, None);
                }
                self.engine.forget_sweep(name);
            }
        }
    }

    /// Handles a shard whose intent was unreadable. `intent` is what has been read since, or `None` if the intent has
    /// gone.
    fn resolve_unreadable_shard(&mut self, shard: &ShardName, intent: Option<Restored>) {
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
        let loader = self.sweeps.get(name)?;
        let wanted = self.desired.sweeps.get(name);
        let summary = summary(&self.engine, name)?;
        let is_finished = summary.progress.is_finished();
        let missing_secret = wanted.and_then(|wanted| wanted.referenced.secrets.as_ref().err());
        let (invalid, awaited) = match &loader.findings().problem {
            Some(SpecProblem::Invalid(why)) => (Some(why.clone()), None),
            Some(SpecProblem::Awaited(why)) => (None, Some(why.clone())),
            Some(SpecProblem::Gone(_)) | None if is_finished => (None, None),
            Some(SpecProblem::Gone(why)) => (None, Some(why.clone())),
            None => (None, missing_secret.map(ToString::to_string)),
        };
        let failing_write = self.store_trouble.values().next().filter(|_| !self.engine.is_idle(name));
        Some(SweepReport {
            current: loader.is_for(wanted) && (!loader.is_busy() || loader.damage().is_some()),
            invalid,
            awaited,
            store_trouble: loader.damage().or(failing_write).cloned(),
            warnings: loader.findings().warnings.clone(),
            retry: wanted.and_then(|wanted| wanted.retry.clone()),
            stale: loader.findings().stale.clone().filter(|_| is_finished).unwrap_or_default(),
            released: loader.is_released(),
            delivering: wanted.is_some_and(|wanted| wanted.detaching) && self.engine.is_delivering(name),
            view: summary,
        })
    }
}
