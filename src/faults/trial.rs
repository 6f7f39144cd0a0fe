//! Runs one scenario in phases: the events and faults, a time without faults in which all work must end, a restart,
//! and the deletion of everything.

use std::sync::Arc;

use tokio::time::sleep_until;

use super::objects::{Objects, PoolSettings, SweepSettings, pool_name, sweep_name};
use super::operator::Process;
use super::scenario::{Event, FaultRates, FaultScenario};
use super::table;
use super::world::{State, World};
use crate::dispatch::{Snapshot, SweepReport};
use crate::engine::Power;
use crate::names::SweepName;
use crate::reason::StopReason;
use crate::status::Progress;

/// How many seconds a trial waits for something that must eventually happen.
const PATIENCE: f64 = 2.0 * 3600.0;

/// The error says which promise was broken.
type TrialResult<T = ()> = Result<T, String>;

/// A summary of a trial that passed. The same scenario always gives the same record.
#[derive(Debug, PartialEq, Eq)]
pub struct Record {
    pub steps: u64,
    /// The steps that were taken until the work had ended.
    pub steps_of_work: u64,
    /// How many outcomes of moved attempts were stored.
    pub moves: u32,
    pub pruned: u32,
    /// The percentage of the budgets that was charged while they held.
    pub budget_used: u32,
    /// A digest of the names in the store, before everything was deleted.
    digest: blake3::Hash,
}

struct Trial {
    world: World,
    objects: Objects,
    /// Whether `objects` has changed since it was last sent to the leader.
    has_unsent_changes: bool,
    leader: Option<Process>,
    /// When the next leader starts, while there is no leader.
    next_leader_at: f64,
    /// A former leader that has lost its Lease and is still running.
    deposed: Option<Process>,
    budget_used: u32,
    /// Whether the sites' clock has gone back by so little that a job's earlier times still look possible.
    has_hidden_skew: bool,
}

/// A search whose every trial has failed or been pruned has done all its work, and says that it found nothing.
fn has_found_nothing(report: &SweepReport) -> bool {
    let tasks = report.view.tasks;
    report.view.progress == Progress::Stopped(StopReason::NoScore.to_string())
        && tasks.failed + tasks.pruned == tasks.total
}

fn has_ended(report: &SweepReport) -> bool {
    report.current
        && report.store_trouble.is_none()
        && (report.view.progress == Progress::Ended || has_found_nothing(report))
        && report.view.shards.is_empty()
}

fn all_ended(_: &Trial, snapshot: &Snapshot) -> bool {
    snapshot.sweeps.values().all(has_ended)
}

fn has_no_vms(state: &State) -> bool {
    (0..state.sites.pools.len()).all(|pool| state.clouds.bill(pool, state.now).left == 0)
}

impl Trial {
    fn apply(&mut self, event: Event) {
        let mut state = self.world.state();
        let objects = &mut self.objects;
        let now = state.now;
        let mut follow_up = None;
        state.checker().log(format_args!("{event:?}"));
        match event {
            Event::ApplySweep(sweep, settings) => {
                objects.apply_sweep(sweep, settings);
                state
                    .checker()
                    .sweeps
                    .entry(sweep_name(sweep))
                    .or_default()
                    .set(settings.max_parallel.unwrap_or(u32::MAX));
                if settings.duplicates {
                    state.checker().may_repeat.insert(sweep_name(sweep));
                }
            }
            Event::ApplyPool(pool, settings) => {
                objects.apply_pool(pool, state.sites.pools[pool].kind, settings);
                state.checker().pools.entry(pool).or_default().set(settings.cpu);
                state.checker().set_setup(pool, objects.setups.get(&pool).copied().unwrap_or(0));
            }
            Event::EditSetup(pool, setup) => {
                objects.setups.insert(pool, setup);
                if objects.desired.pools.contains_key(&pool_name(pool)) {
                    follow_up = Some(Event::ApplyPool(pool, objects.pools[&pool]));
                }
            }
            Event::EditReuse(sweep, any_setup) => {
                let name = sweep_name(sweep);
                if objects.desired.sweeps.contains_key(&name) {
                    follow_up = Some(Event::ApplySweep(sweep, objects.sweeps[&sweep]));
                }
                if any_setup {
                    objects.any_setup.insert(name);
                } else {
                    objects.any_setup.remove(&name);
                }
            }
            Event::LoseOutput { remove } => state.lose_output(remove),
            Event::SpoilSharedFile(pool) => state.checker().spoil_shared_file(pool),
            Event::DeleteSweep(sweep) => {
                if let Some(sweep) = objects.desired.sweeps.get_mut(&sweep_name(sweep)) {
                    sweep.deleting = true;
                }
            }
            Event::DeletePool(pool) => {
                if let Some(pool) = objects.desired.pools.get_mut(&pool_name(pool)) {
                    pool.deleting = true;
                }
            }
            Event::SiteOutage(pool, lasts) => {
                state.sites.down_until.insert(pool, now + lasts);
            }
            Event::SchedulerSilent(pool, lasts) => {
                state.sites.silent_until.insert(pool, now + lasts);
            }
            Event::SchedulerDown(pool, lasts) => {
                state.sites.scheduler_down_until.insert(pool, now + lasts);
            }
            Event::LimitJobs(pool, most) => {
                state.sites.most_jobs.insert(pool, most);
            }
            Event::KillJobs(pool) => {
                let jobs: Vec<_> =
                    state.live_jobs().filter(|job| state.runners.cluster.jobs[*job].pool == pool).collect();
                for job in jobs {
                    state.runners.kill(job, now);
                }
            }
            Event::KillWorker(pool) => {
                let vms = state.clouds.list(pool, now);
                if let Some(vm) = vms.iter().find(|vm| vm.power == Power::On) {
                    state.end_vm(&vm.id);
                }
            }
            Event::SkewSiteClock(skew) => {
                self.has_hidden_skew |= (0.0..now + 400.0).contains(&(state.sites.skew - skew));
                state.sites.skew = skew;
            }
            Event::StoreOutage(lasts) => state.bucket.down_until = now + lasts,
            Event::StoreFull(lasts) => state.bucket.full_until = now + lasts,
            Event::LateIntent => {
                if let Some((path, bytes)) = state.bucket.last_intent.clone() {
                    state.bucket.objects.insert(path, bytes);
                }
            }
            Event::CorruptObject => state.corrupt_object(),
            Event::RepairStore => state.bucket.repair(),
            Event::CrashLeader => state.crash_leader(),
            Event::EnforceLatestLimits => state.checker().forget_earlier_limits(),
            Event::ExpectAllEnded => {
                let snapshot = Arc::clone(&self.leader.as_ref().unwrap().handle.snapshots.borrow());
                for name in objects.desired.sweeps.keys() {
                    if !has_ended(&snapshot.sweeps[name]) || state.bucket.has_damage(name) {
                        state.checker().report_violation(4, format_args!("{name} is still held up or damaged"));
                    }
                }
            }
        }
        drop(state);
        self.has_unsent_changes = true;
        if let Some(event) = follow_up {
            self.apply(event);
        }
    }

    /// Removes the deleted objects that the leader has released, as the controller does by taking off their finalizers,
    /// and checks that they have left nothing behind.
    fn release(&mut self, snapshot: &Snapshot) {
        let mut state = self.world.state();
        let desired = &mut self.objects.desired;
        for (name, report) in &snapshot.sweeps {
            let wanted = desired.sweeps.get(name).is_some_and(|object| !object.deleting);
            if wanted && report.current && report.store_trouble.is_none() && !state.bucket.has_damage(name) {
                state.checker().note_repaired(name);
            }
        }
        let released = |name: &SweepName| snapshot.sweeps.get(name).is_some_and(|report| report.released);
        for (name, object) in desired.sweeps.extract_if(.., |name, object| object.deleting && released(name)) {
            let jobs = &state.runners.observer.jobs;
            let job = state.live_jobs().find(|job| jobs[*job].sweep == name && !jobs[*job].stranded);
            if (job.is_some() || state.sites.has_files_of(&name)) && state.checker().knows_jobs_of(&name) {
                state.checker().report_violation(5, format_args!("{name} has gone, and left files or the job {job:?}"));
            }
            state.sites.disown_files_of(&name);
            state.checker().log(format_args!("{name} has gone"));
            state.checker().released(&name, object.purge);
            if object.purge {
                self.objects.funded.remove(&name);
            }
            self.has_unsent_changes = true;
        }
        for pool in 0..state.sites.pools.len() {
            let name = pool_name(pool);
            let bill = state.clouds.bill(pool, state.now);
            let clean = snapshot
                .pools
                .get(&name)
                .is_some_and(|report| report.view.sites.is_empty() && report.view.fleet.is_none());
            if clean && desired.pools.get(&name).is_some_and(|object| object.deleting) {
                if bill.left > 0 || state.sites.by_id.values().any(|site| site.pool == pool) {
                    state
                        .checker()
                        .report_violation(5, format_args!("{name} has gone, and left files or {} VMs", bill.left));
                }
                state.checker().log(format_args!("{name} has gone"));
                desired.pools.remove(&name);
                self.has_unsent_changes = true;
            }
        }
    }

    /// Stops a leader that has crashed, or lets it linger. Starts the next leader when it is due.
    fn replace_crashed_leader(&mut self) {
        let mut state = self.world.state();
        if state.leader.crashed_at.is_some() && self.leader.is_some() {
            let lingering_leaders = state.fault_rates.lingering_leaders;
            let crashed = self.leader.take();
            if state.chance(lingering_leaders) {
                self.deposed = crashed;
            } else {
                drop(crashed);
                self.deposed = None;
            }
            self.next_leader_at = state.now + 0.1 + 15.0 * state.random.f64().powi(2);
        } else if self.leader.is_none() && state.now >= self.next_leader_at - 1e-6 {
            drop(state);
            self.leader = Some(Process::start(&self.world));
            self.has_unsent_changes = true;
        }
    }

    /// Lets time pass until a snapshot satisfies `done`, which is then returned, or at most until the time `until`.
    async fn advance(
        &mut self,
        until: f64,
        done: impl Fn(&Self, &Snapshot) -> bool,
    ) -> TrialResult<Option<Arc<Snapshot>>> {
        loop {
            self.replace_crashed_leader();
            if std::mem::take(&mut self.has_unsent_changes) {
                for process in self.leader.iter().chain(&self.deposed) {
                    process.handle.desire(self.objects.desired.clone());
                }
            }
            let snapshot = self.leader.as_mut().and_then(|leader| leader.handle.current());
            if let Some(snapshot) = &snapshot {
                self.release(snapshot);
            }
            let now = self.world.state().now;
            let violation = self.world.state().checker().first_violation.take();
            if let Some(violation) = violation {
                return Err(violation);
            }
            if self.has_unsent_changes {
                continue;
            }
            if let Some(snapshot) = snapshot
                && done(self, &snapshot)
            {
                return Ok(Some(snapshot));
            }
            if now >= until - 1e-6 {
                return Ok(None);
            }
            let wake = self.world.instant(if self.leader.is_some() { until } else { until.min(self.next_leader_at) });
            let changed = async {
                let Some(leader) = &mut self.leader else { return std::future::pending().await };
                leader.handle.snapshots.changed().await
            };
            tokio::select! {
                biased;
                () = self.world.leader_crashed.notified() => {}
                changed = changed => changed.map_err(|_| "the loop has panicked")?,
                () = sleep_until(wake) => {}
            }
        }
    }

    async fn wait(&mut self, seconds: f64) -> TrialResult {
        let until = self.world.state().now + seconds;
        self.advance(until, |_, _| false).await.map(drop)
    }

    /// Waits for a snapshot that satisfies `done`, and fails if there is none within `PATIENCE`.
    async fn wait_until(&mut self, what: &str, done: impl Fn(&Self, &Snapshot) -> bool) -> TrialResult<Arc<Snapshot>> {
        let until = self.world.state().now + PATIENCE;
        while self.world.state().now < until {
            let soon = self.world.state().now + 60.0;
            if let Some(snapshot) = self.advance(soon, &done).await? {
                return Ok(snapshot);
            }
        }
        let last = self.leader.as_ref().map(|leader| Arc::clone(&leader.handle.snapshots.borrow()));
        self.world.state().checker().log(format_args!("{last:#?}"));
        let unfinished = last.iter().flat_map(|last| &last.sweeps).filter(|(_, report)| !has_ended(report));
        let describe =
            |(name, report): (_, &SweepReport)| format!("{name} {:?} {:?}", report.view.progress, report.store_trouble);
        Err(format!("it never happens that {what}: {}", unfinished.map(describe).collect::<Vec<_>>().join("; ")))
    }

    fn is_deleting_anything(&self) -> bool {
        let desired = &self.objects.desired;
        desired.sweeps.values().any(|sweep| sweep.deleting) || desired.pools.values().any(|pool| pool.deleting)
    }

    fn has_damage(&self, sweep: &SweepName) -> bool {
        self.world.state().bucket.has_damage(sweep)
    }

    /// Gives Sweeps that have a budget the time to spend it, and checks that no more has been charged. The promise
    /// assumes that no clock is set back unnoticed.
    async fn check_budgets(&mut self) -> TrialResult {
        if self.objects.granted.is_infinite() {
            return Ok(());
        }
        self.wait(400.0).await?;
        let paid = self.objects.pools.iter().filter(|(_, settings)| settings.is_paid);
        let (charged, granted) =
            (paid.map(|(pool, _)| self.world.state().charged_by(*pool)).sum::<f64>(), self.objects.granted);
        self.budget_used = (100.0 * charged / granted) as u32;
        if charged > granted && !self.has_hidden_skew && !self.world.state().leader.clock_was_set_back {
            Err(format!("promise 12: {charged} is charged, and the budgets are {granted}"))
        } else {
            Ok(())
        }
    }

    /// Stops the random faults, applies every object again with no budget and nothing suspended, and repairs the store.
    async fn stop_faults(&mut self) -> TrialResult {
        self.world.state().fault_rates = FaultRates::default();
        if self.is_deleting_anything() && self.objects.desired.sweeps.keys().any(|name| self.has_damage(name)) {
            self.apply(Event::RepairStore);
        }
        self.wait_until("what was deleted goes", |trial, _| !trial.is_deleting_anything()).await?;
        for (pool, settings) in self.objects.pools.clone() {
            self.apply(Event::ApplyPool(pool, PoolSettings { suspend: false, ..settings }));
        }
        for (sweep, settings) in self.objects.sweeps.clone() {
            self.apply(Event::ApplySweep(sweep, SweepSettings { suspend: false, budget: None, ..settings }));
        }
        self.wait_until("damage holds up only its own Sweep, which says so", |trial, snapshot| {
            snapshot
                .sweeps
                .iter()
                .all(|(name, report)| has_ended(report) || (trial.has_damage(name) && report.store_trouble.is_some()))
        })
        .await?;
        self.apply(Event::RepairStore);
        Ok(())
    }

    /// A Sweep that had ended when its pool was edited only reports its stale tasks. Checks that a retry runs them.
    async fn retry_what_is_stale(&mut self, snapshot: &Snapshot) -> TrialResult {
        for (sweep, settings) in self.objects.sweeps.clone() {
            let name = sweep_name(sweep);
            if snapshot.sweeps[&name].stale.total() > 0 {
                // A value that the story has used would be no new request.
                let retry = Some(u16::MAX);
                self.apply(Event::ApplySweep(sweep, SweepSettings { retry, ..settings }));
                let fresh = |report: &SweepReport| has_ended(report) && report.stale.total() == 0;
                let after = self.wait_until("a retry leaves nothing stale", |_, now| fresh(&now.sweeps[&name])).await?;
                table::check(&self.world, self.leader.as_ref().unwrap(), &self.objects, &name, &after.sweeps[&name])
                    .await?;
            }
        }
        Ok(())
    }

    async fn finish_work(&mut self) -> TrialResult {
        self.wait_until("all Sweeps end", all_ended).await?;
        // An output that nobody has read is found missing when its Sweep is next loaded.
        if !self.world.state().checker().lost.is_empty() {
            self.apply(Event::CrashLeader);
            self.wait_until("what was lost is made again", all_ended).await?;
        }
        Ok(())
    }

    /// Checks that the operator falls idle once the work has ended, and returns its snapshot from then.
    async fn check_settles(&mut self) -> TrialResult<Arc<Snapshot>> {
        self.wait_until("all VMs go", |trial, _| has_no_vms(&trial.world.state())).await?;
        self.wait(700.0).await?;
        let snapshot = self.wait_until("they stay ended", all_ended).await?;
        let calls = self.world.state().active_calls;
        self.wait(700.0).await?;
        if self.world.state().active_calls != calls {
            return Err("promise 8: a settled system goes on calling".into());
        }
        Ok(snapshot)
    }

    /// The operator's memory is only a cache, so a new leader must come to the same counts without running anything.
    /// Also checks each Sweep's table.
    async fn check_restart(&mut self, before: &Snapshot) -> TrialResult {
        let starts = self.world.state().checker().starts;
        self.apply(Event::CrashLeader);
        let after = self.wait_until("they are ended after a restart", all_ended).await?;
        for (name, report) in &after.sweeps {
            let old = before.sweeps[name].view.tasks;
            let new = report.view.tasks;
            if old != new || self.world.state().checker().starts != starts {
                return Err(format!("promise 1: {name} had {old:?}, and after a restart runs or has {new:?}"));
            }
            table::check(&self.world, self.leader.as_ref().unwrap(), &self.objects, name, report).await?;
        }
        Ok(())
    }

    /// Deletes every object, and checks that the store is left with no record of anything in flight.
    async fn delete_everything(&mut self) -> TrialResult {
        for sweep in self.objects.sweeps.clone().into_keys() {
            self.apply(Event::DeleteSweep(sweep));
        }
        for pool in self.objects.pools.clone().into_keys() {
            self.apply(Event::DeletePool(pool));
        }
        self.wait_until("everything goes", |_, snapshot| snapshot.sweeps.is_empty() && snapshot.pools.is_empty())
            .await?;
        for path in self.world.state().bucket.objects.keys() {
            if matches!(path.as_ref().split('/').nth(2), Some("intents" | "feeds" | "sites" | "clouds")) {
                return Err(format!("promise 5: {path} is left"));
            }
        }
        Ok(())
    }

    async fn run(&mut self, events: Vec<(f64, Event)>, faults_end_at: f64) -> TrialResult<Record> {
        for (at, event) in events {
            self.advance(at, |_, _| false).await?;
            self.apply(event);
        }
        self.advance(faults_end_at, |_, _| false).await?;
        self.check_budgets().await?;
        self.stop_faults().await?;
        self.finish_work().await?;
        let steps_of_work = self.world.state().steps;

        let settled = self.check_settles().await?;
        self.check_restart(&settled).await?;
        self.retry_what_is_stale(&settled).await?;
        let digest = blake3::hash(format!("{:?}", self.world.state().bucket.objects.keys()).as_bytes());

        self.delete_everything().await?;
        let state = self.world.state();
        let (moves, pruned) = (state.runners.observer.moves, state.runners.observer.pruned);
        Ok(Record { steps: state.steps, steps_of_work, moves, pruned, budget_used: self.budget_used, digest })
    }
}

/// Runs a scenario on a runtime of its own, whose clock is virtual.
pub fn run(scenario: FaultScenario) -> TrialResult<Record> {
    fastrand::seed(scenario.seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = World::new(&scenario);
        let mut trial = Trial {
            world,
            objects: Objects::default(),
            has_unsent_changes: true,
            leader: None,
            next_leader_at: 0.0,
            deposed: None,
            budget_used: 0,
            has_hidden_skew: false,
        };
        trial.run(scenario.events, scenario.faults_end_at).await
    })
}
