//! Decides what runs where. The engine is pure: it is told what is wanted and what has happened, and answers with actions.
//!
//! Its state has five owners, each with private fields: [`sweeps`], [`shards`], [`pools`], [`sites`] and [`fleets`].
//! [`placement`] and [`view`] only read them. Each file of [`cycle`] holds one part of [`Engine::advance`], together with
//! the handling of the events that answer that part's actions. `docs/internals/architecture.md` has the whole picture.

mod costs;
mod cycle;
mod fleets;
mod pacing;
mod placement;
mod pools;
mod protocol;
mod shards;
mod sites;
mod state;
mod sweeps;
#[cfg(test)]
mod testing;
mod view;

use cycle::Output;
pub use fleets::{FleetCall, FleetEvent, Instance, Launch, Power};
use pacing::Pacing;
pub use pools::{
    Allocation, Capabilities, Files, Grant, Images, Journal, Memory, PoolMode, PoolParams, Rates, Scaling, ScalingRule,
    Spanning, Width,
};
pub use protocol::{
    Action, Cause, Collected, Event, JobCursor, JobLog, JobMessages, JobObservation, PollResult, Query,
    SchedulerReason, SchedulerState, SiteInfo, StoredInputs, Submission, SubmitRequest,
};
use state::State;
pub use sweeps::{Forecast, SweepMode};
pub use view::{FailureView, PoolView, ShareView, StepPhase, StepView, SweepView};

use crate::fault::Fault;
use crate::model::Learner;
use crate::names::{CloudId, PoolName, ShardName, SiteId, StepId, SweepName, WorkerName};
use crate::record::{Feed, FleetRecord, Intent, Outcome, Spending};
use crate::reuse::Basis;
use crate::space::{StepGraph, TaskKey};
use crate::time::{Span, Time};

/// The ledgers, limits and models of one namespace.
#[derive(Debug)]
pub struct Engine {
    state: State,
    pacing: Pacing,
    /// Used only for the names of new shards and workers.
    random: fastrand::Rng,
}

impl Engine {
    /// Every stored site and intent must be restored before the first call of [`Self::advance`].
    pub fn new(seed: u64) -> Self {
        Self { state: State::default(), pacing: Pacing::default(), random: fastrand::Rng::with_seed(seed) }
    }

    /// Runs one cycle. Returns what is to be done now, and when to call again if no event comes before then.
    pub fn advance(&mut self, now: Time) -> (Vec<Action>, Option<Time>) {
        let Self { state, pacing, random } = self;
        let mut out = Output::default();

        // 1. Find out what there is to place work on: workers that have joined, open sites, healthy nodes, and money.
        cycle::workers::refresh(state, pacing, &mut out, now);
        cycle::connections::open_and_leave(state, &mut out, now);
        cycle::nodes::review(state, pacing.pause(), now);
        cycle::spending::keep_accounts(state, &mut out, now);

        // 2. Place work, if anything has changed or some time has passed.
        let interval = pacing::interval(state);
        if let Some(until) = pacing.paused_until(now) {
            out.wake_by(until);
        } else if pacing.is_due(interval, now) {
            cycle::staging::stage_files(state, &mut out, now);
            cycle::withdrawals::withdraw_unwanted(state, now);
            cycle::ordering::order_tasks(state, now);
            let running_cpus = cycle::placing::place(state, random, &mut out, pacing.pause(), now);
            cycle::searching::prune_and_propose(state, &mut out);
            pacing.placed(running_cpus, now);
        }

        // 3. Start and stop VMs for what placement has asked of them.
        cycle::workers::scale(state, pacing, random, &mut out, now);

        // 4. Bring results into the store, look up lost submissions, and clean up after what has finished.
        cycle::collecting::collect_artifacts(state, &mut out, now);
        cycle::shards::store_look_up_and_retire(state, &mut out, now);
        cycle::staging::tidy_sites(state, &mut out);

        // 5. Talk to the jobs.
        cycle::messages::send(state, &mut out, now);
        cycle::polling::poll(state, &mut out, now);

        // 6. Store what has been learnt of the pools, and say when to come back.
        for (pool, learner) in state.pools.start_saving_models() {
            out.push(Action::SaveModel { pool, learner });
        }
        if let Some(wait) = pacing::next_cycle(state, interval) {
            out.wake_by(now + wait);
        }
        out.finish()
    }

    /// Takes in the answer to an action. What follows from it is decided by the next [`Self::advance`].
    pub fn handle(&mut self, event: Event, now: Time) {
        let Self { state, pacing, .. } = self;
        if event.affects_placement() || brings_first_run_times(state, &event) {
            pacing.note_change();
        }
        match event {
            Event::Opened { site, info } => cycle::connections::opened(state, &site, info, now),
            Event::Left { site, result } => cycle::connections::left(state, &site, result, now),
            Event::Staged { site, step, plan, staging, done } => {
                cycle::staging::staged(state, &site, &step, &plan, staging, done, now);
            }
            Event::Tidied { site, steps, result } => cycle::staging::tidied(state, &site, &steps, result, now),
            Event::Submitted { intent, submission, staging } => {
                cycle::shards::submitted(state, &intent, submission, staging, now);
            }
            Event::Found { intent, ids } => cycle::shards::found(state, &intent, ids, now),
            Event::Retired { intent, result } => cycle::shards::retired(state, &intent, result, now),
            Event::OutcomesStored { step, outcomes } => cycle::loading::stored(state, pacing, &step, outcomes),
            Event::Proposed { step, plan } => cycle::searching::proposed(state, &step, plan),
            Event::Collected { intent, collected } => cycle::collecting::collected(state, &intent, collected, now),
            Event::FeedStored { intent } => cycle::messages::feed_stored(state, &intent),
            Event::Sent { site, messages, claims } => cycle::messages::sent(state, &site, &messages, claims, now),
            Event::Polled { site, result } => cycle::polling::polled(state, &site, result, now),
            Event::Cancelled { site, result } => cycle::polling::cancelled(state, &site, result, now),
            Event::ModelSaved { pool } => state.pools.model_saved(&pool),
            Event::SpendingSaved { sweep } => state.sweeps.get_or_add(&sweep).account_mut().saved(),
            Event::Fleet { pool, event } => cycle::workers::answered(state, pacing, &pool, event, now),
        }
    }

    // What is wanted of pools, sites and clouds.

    /// Adds or edits a pool.
    pub fn set_pool(&mut self, name: PoolName, params: PoolParams, now: Time) {
        self.pacing.note_change();
        cycle::connections::set_pool(&mut self.state, name, params, now);
    }

    /// Sets the mode of a pool whose spec is invalid. It keeps its last valid settings, if it has had any.
    pub fn set_pool_mode(&mut self, name: PoolName, mode: PoolMode, now: Time) {
        let params = PoolParams { mode, ..self.state.pools.last_params(&name) };
        self.set_pool(name, params, now);
    }

    /// Removes a pool. The following cycles cancel its jobs and leave its sites.
    pub fn remove_pool(&mut self, name: &PoolName) {
        self.pacing.note_change();
        self.state.pools.remove(name);
    }

    /// Adds a site, or has it opened again because its address or credentials have changed.
    pub fn set_site(&mut self, site: SiteId, pool: PoolName) {
        self.state.sites.set(site, pool);
    }

    /// Ends the backoff of a pool's sites and VMs, so that they are tried again at once.
    pub fn retry_pool(&mut self, pool: &PoolName) {
        self.state.sites.retry_failed(pool);
        if let Some(fleet) = self.state.fleets.get_mut(pool) {
            fleet.reset_backoff();
        }
    }

    /// Adds a cloud, or has it listed again because its address or credentials have changed. A listing may lack a new VM
    /// for as long as `listing_lag`.
    pub fn set_cloud(&mut self, id: CloudId, pool: PoolName, listing_lag: Span) {
        self.state.fleets.get_or_add(pool).set_cloud(id, listing_lag);
    }

    /// Gives a hash of the user data that a pool's new workers get, or the reason why they can get none.
    pub fn set_user_data(&mut self, pool: &PoolName, user_data: Option<Result<blake3::Hash, Fault>>) {
        if let Some(fleet) = self.state.fleets.get_mut(pool) {
            fleet.set_user_data(user_data);
        }
    }

    /// Lets a worker finish its jobs, and then ends its VM, because the user has deleted it.
    pub fn delete_worker(&mut self, name: &WorkerName, now: Time) {
        self.state.fleets.delete_worker(name, now);
    }

    // What is wanted of Sweeps.

    pub fn set_sweep_mode(&mut self, name: &SweepName, mode: SweepMode) {
        if self.state.sweeps.get_or_add(name).set_mode(mode) {
            self.pacing.note_change();
        }
    }

    /// A Sweep that calibrates replaces what its pool has learnt, and stages `padding_bytes` more with each submission.
    pub fn set_calibration(&mut self, name: &SweepName, padding_bytes: Option<u64>) {
        self.state.sweeps.get_or_add(name).set_calibration(padding_bytes);
    }

    /// Has the jobs withdrawn that were submitted with earlier values of the Sweep's Secrets.
    pub fn secrets_changed(&mut self, name: &SweepName, now: Time) {
        self.state.sweeps.get_or_add(name).note_secrets_changed(now);
        self.pacing.note_change();
    }

    /// Gives a Sweep its steps, with a basis for each. Returns the steps whose stored outcomes must now be read: call
    /// [`Self::load_outcomes`] for each in that order, and then [`Self::finish_loading`].
    pub fn set_steps(&mut self, name: &SweepName, graph: Option<StepGraph>, bases: &[Basis]) -> Vec<StepId> {
        cycle::loading::set_steps(&mut self.state, &mut self.pacing, name, graph, bases)
    }

    /// Returns all steps that have tasks, to be read as after [`Self::set_steps`]. Their ledgers stay as they are, and
    /// take in the outcomes that could not be read before.
    pub fn start_rereading(&mut self, name: &SweepName) -> Vec<StepId> {
        self.state.sweeps.get_or_add(name).start_rereading()
    }

    pub fn load_outcomes(&mut self, step: &StepId, outcomes: &[Outcome]) {
        if let Some(sweep) = self.state.sweeps.get_mut(step.sweep()) {
            sweep.load_outcomes(step, outcomes);
        }
    }

    /// Gives a Sweep what the store has of its spending. It uses no paid pool until then. Only the first call counts.
    pub fn load_spending(&mut self, name: &SweepName, stored: Spending) {
        self.state.sweeps.get_or_add(name).account_mut().load(stored);
    }

    pub fn has_loaded_spending(&self, name: &SweepName) -> bool {
        self.state.sweeps.get(name).is_some_and(|sweep| sweep.account().is_loaded())
    }

    pub fn finish_loading(&mut self, name: &SweepName) {
        cycle::loading::finish(&mut self.state, &mut self.pacing, name);
    }

    /// Drops a Sweep that is idle.
    pub fn forget_sweep(&mut self, name: &SweepName) {
        self.state.sweeps.remove(name);
        self.state.shards.forget(name);
        self.state.pools.forget(name);
    }

    // What the store had in flight at a restart.

    pub fn restore_shard(&mut self, intent: Intent, feeds: Vec<Feed>, now: Time) {
        cycle::shards::restore(&mut self.state, intent, feeds, now);
    }

    /// Notes a shard whose intent cannot be read. Its files stay at the sites until it is forgotten.
    pub fn restore_unreadable_shard(&mut self, shard: ShardName, step: StepId) {
        self.state.shards.add_unreadable(shard, step);
    }

    pub fn forget_unreadable_shard(&mut self, shard: &ShardName) {
        self.state.shards.remove_unreadable(shard);
    }

    /// Gives what was learnt of a pool before. It counts when the pool is next added.
    pub fn restore_model(&mut self, pool: PoolName, learner: Learner) {
        self.state.pools.restore_model(pool, learner);
    }

    pub fn restore_fleet(&mut self, pool: PoolName, record: FleetRecord, now: Time) {
        self.state.fleets.get_or_add(pool).restore(record, now);
    }

    // Questions, which change nothing.

    pub fn sweep_view(&self, name: &SweepName) -> Option<SweepView> {
        view::sweep(&self.state, name)
    }

    pub fn pool_view(&self, name: &PoolName, now: Time) -> Option<PoolView> {
        view::pool(&self.state, name, now)
    }

    /// Every site that is in use or not yet clean, apart from workers, each with why it cannot be reached.
    pub fn sites(&self) -> Vec<(SiteId, Option<Fault>)> {
        view::sites(&self.state, None)
    }

    pub fn pool_params(&self, name: &PoolName) -> Option<&PoolParams> {
        self.state.pools.get(name).map(|pool| pool.params())
    }

    /// The shards of a Sweep whose intents cannot be read, each with its step.
    pub fn unreadable_shards(&self, name: &SweepName) -> Vec<(ShardName, StepId)> {
        let own = self.state.shards.unreadable().iter().filter(|(_, step)| step.sweep() == name);
        own.map(|(shard, step)| (shard.clone(), step.clone())).collect()
    }

    pub fn forecast(&self, step: &StepId) -> Option<&Forecast> {
        self.state.sweeps.step(step).map(|step| step.history().forecast())
    }

    /// The tasks of a Sweep that are in jobs, each with whether it has started, and on which pool.
    pub fn tasks_in_flight(&self, name: &SweepName) -> impl Iterator<Item = (TaskKey, bool, &PoolName)> {
        self.state.steps_of(name).flat_map(|step| step.ledger().held())
    }

    /// The steps and the basis of a Sweep that has a single `task`.
    pub fn single_step(&self, name: &SweepName) -> Option<(StepGraph, Basis)> {
        self.state.sweeps.get(name)?.single_step()
    }

    /// Whether the engine keeps the results of a step's successes, because a later step needs them.
    pub fn keeps_results(&self, step: &StepId) -> bool {
        self.state.sweeps.step(step).is_some_and(|step| step.ledger().is_needed())
    }

    pub fn has_any_success(&self, step: &StepId) -> bool {
        self.state.sweeps.step(step).is_some_and(|step| step.ledger().has_any_success())
    }

    pub fn has_succeeded(&self, name: &SweepName) -> bool {
        self.state.sweeps.get(name).is_none_or(|sweep| sweep.has_succeeded())
    }

    /// Whether the Sweep's spec should be expanded again, because results have changed which tasks it has.
    pub fn needs_expansion(&self, name: &SweepName) -> bool {
        self.state.sweeps.get(name).is_some_and(|sweep| sweep.needs_expansion())
    }

    /// Whether a success that later steps take has given way to another. Until the Sweep has been expanded again, a
    /// later task would get the new one, and be recorded as made from the old.
    pub fn has_replaced_a_success(&self, name: &SweepName) -> bool {
        self.state.steps_of(name).any(|step| step.ledger().has_replaced_a_success())
    }

    /// Whether new trials of the Sweep are on their way to the store. It must not be expanded until they have arrived.
    pub fn is_proposing(&self, name: &SweepName) -> bool {
        self.state.steps_of(name).any(|step| step.searching().is_proposing())
    }

    /// Whether all of the Sweep's jobs are being polled. Those of a step are not until its outcomes have been loaded.
    pub fn polls_all_jobs(&self, name: &SweepName) -> bool {
        self.state.steps_of(name).all(|step| step.is_loaded() || step.shards.is_empty())
    }

    /// Whether nothing of the Sweep is in flight, at a site or on its way to the store.
    pub fn is_idle(&self, name: &SweepName) -> bool {
        self.state.is_idle(name)
    }

    /// Whether a submission, a feed or a message of the Sweep has yet to reach its site.
    pub fn is_delivering(&self, name: &SweepName) -> bool {
        self.state.is_delivering(name)
    }

    /// For each pool whose data can be looked at, its sites, or `None` unless all of them are open.
    pub fn sites_to_watch(&self) -> impl Iterator<Item = (&PoolName, Option<&[SiteId]>)> {
        let open = |sites: &&[SiteId]| !sites.is_empty() && sites.iter().all(|site| self.state.sites.is_open(site));
        let pools = self.state.pools.iter().filter(|pool| pool.can_watch_data());
        pools.map(move |pool| (pool.name(), Some(pool.sites()).filter(open)))
    }

    /// Whether a site of any pool is being reached, and has not failed yet.
    pub fn is_connecting(&self) -> bool {
        self.state.pools.iter().any(|pool| self.state.is_connecting(pool))
    }

    /// Whether the Sweep's checkpoints and kept outputs are gone from every site that answers, unless they are to stay,
    /// and what it has spent is in the store.
    pub fn is_tidy(&self, name: &SweepName) -> bool {
        // The next cycle takes the start of its deadline out of a cancelled Sweep's account, and writes that.
        let is_final = |it: &sweeps::Sweep| it.mode() != SweepMode::Cancel || it.account().started().is_none();
        cycle::staging::is_tidy(&self.state, name)
            && self.state.sweeps.get(name).is_none_or(|it| it.account().is_closed() && is_final(it))
    }
}

/// Whether an event stores outcomes of a step that has had no success, and so may show how long its tasks take.
fn brings_first_run_times(state: &State, event: &Event) -> bool {
    let Event::OutcomesStored { step, .. } = event else { return false };
    state.sweeps.step(step).is_some_and(|step| !step.ledger().has_any_success())
}
