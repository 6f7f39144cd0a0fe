//! Lives through one story: the storm, the calm in which all work must end, and the deletion of everything.

use std::sync::Arc;

use tokio::time::sleep_until;

use super::objects::{Objects, PoolEdit, SweepEdit, pool_name, sweep_name};
use super::operator::Process;
use super::story::{Story, Turn, Weather};
use super::table;
use super::world::{State, World};
use crate::dispatch::{Snapshot, SweepReport};
use crate::engine::Power;
use crate::names::SweepName;
use crate::status::Progress;

/// For whatever must happen in the end.
const PATIENCE: f64 = 2.0 * 3600.0;

type Verdict<T = ()> = Result<T, String>;

#[derive(Debug, PartialEq, Eq)]
pub struct Record {
    pub steps: u64,
    /// Until the work had ended.
    pub steps_of_work: u64,
    /// Of the names in the store, before everything was deleted.
    digest: blake3::Hash,
}

struct Trial {
    world: World,
    objects: Objects,
    /// They have changed since the leader was told.
    untold: bool,
    leader: Option<Process>,
    /// When the next starts, if there is none.
    start_at: f64,
    deposed: Option<Process>,
}

fn has_ended(report: &SweepReport) -> bool {
    report.current
        && report.store_trouble.is_none()
        && report.view.progress == Progress::Ended
        && report.view.shards.is_empty()
}

fn has_no_vms(state: &State) -> bool {
    (0..state.sites.pools.len()).all(|pool| state.clouds.bill(pool, state.now).left == 0)
}

impl Trial {
    fn take(&mut self, turn: Turn) {
        let (mut state, objects) = (self.world.state(), &mut self.objects);
        let (now, mut then) = (state.now, None);
        state.judge().say(format_args!("{turn:?}"));
        match turn {
            Turn::ApplySweep(sweep, edit) => {
                objects.apply_sweep(sweep, edit);
                state.judge().sweeps.entry(sweep_name(sweep)).or_default().set(edit.max_parallel.unwrap_or(u32::MAX));
                state.judge().may_repeat.extend(edit.duplicates.then(|| sweep_name(sweep)));
            }
            Turn::ApplyPool(pool, edit) => {
                objects.apply_pool(pool, state.sites.pools[pool].kind, edit);
                state.judge().pools.entry(pool).or_default().set(edit.cpu);
                state.judge().set_setup(pool, objects.setups.get(&pool).copied().unwrap_or(0));
            }
            Turn::EditSetup(pool, setup) => {
                objects.setups.insert(pool, setup);
                then = objects.desired.pools.get(&pool_name(pool)).map(|_| Turn::ApplyPool(pool, objects.pools[&pool]));
            }
            Turn::EditReuse(sweep, any) => {
                let name = sweep_name(sweep);
                then = objects.desired.sweeps.get(&name).map(|_| Turn::ApplySweep(sweep, objects.sweeps[&sweep]));
                _ = if any { objects.any_setup.insert(name) } else { objects.any_setup.remove(&name) };
            }
            Turn::LoseOutput(remove) => state.lose_output(remove),
            Turn::SpoilSharedFile(pool) => state.judge().spoil_shared_file(pool),
            Turn::DeleteSweep(sweep) => {
                _ = objects.desired.sweeps.entry(sweep_name(sweep)).and_modify(|wish| wish.deleting = true)
            }
            Turn::DeletePool(pool) => {
                _ = objects.desired.pools.entry(pool_name(pool)).and_modify(|wish| wish.deleting = true)
            }
            Turn::SiteAway(pool, lasts) => _ = state.sites.away_until.insert(pool, now + lasts),
            Turn::SchedulerSilent(pool, lasts) => _ = state.sites.silent_until.insert(pool, now + lasts),
            Turn::KillJobs(pool) => {
                let jobs: Vec<_> =
                    state.live_jobs().filter(|job| state.nodes.cluster.jobs[*job].pool == pool).collect();
                jobs.into_iter().for_each(|job| state.nodes.kill(job, now));
            }
            Turn::KillWorker(pool) => {
                state
                    .clouds
                    .list(pool, now)
                    .iter()
                    .find(|vm| vm.power == Power::On)
                    .into_iter()
                    .for_each(|vm| state.end_vm(&vm.id));
            }
            Turn::SiteClock(skew) => state.sites.skew = skew,
            Turn::StoreAway(lasts) => state.bucket.away_until = now + lasts,
            Turn::StoreFull(lasts) => state.bucket.full_until = now + lasts,
            Turn::LateIntent => {
                _ = state.bucket.last_intent.clone().map(|(path, bytes)| state.bucket.objects.insert(path, bytes))
            }
            Turn::Rot => state.rot(),
            Turn::Mend => state.bucket.mend(),
            Turn::Fall => state.fell_leader(),
            Turn::Tighten => state.judge().forget_earlier_limits(),
            Turn::Due => {
                let snapshot = Arc::clone(&self.leader.as_ref().unwrap().handle.snapshots.borrow());
                for name in objects.desired.sweeps.keys() {
                    if !has_ended(&snapshot.sweeps[name]) || state.bucket.hurts(name) {
                        state.judge().broken(4, format_args!("{name} is still held up or damaged"));
                    }
                }
            }
        }
        drop(state);
        self.untold = true;
        if let Some(turn) = then {
            self.take(turn);
        }
    }

    /// As the controller takes off finalizers. Then nothing of the object may be left.
    fn release(&mut self, snapshot: &Snapshot) {
        let (mut state, desired) = (self.world.state(), &mut self.objects.desired);
        for (name, report) in &snapshot.sweeps {
            let wanted = desired.sweeps.get(name).is_some_and(|wish| !wish.deleting);
            if wanted && report.current && report.store_trouble.is_none() && !state.bucket.hurts(name) {
                state.judge().sees_again(name);
            }
        }
        let released = |name: &SweepName| snapshot.sweeps.get(name).is_some_and(|report| report.released);
        for (name, wish) in desired.sweeps.extract_if(.., |name, wish| wish.deleting && released(name)) {
            let jobs = &state.nodes.truth.jobs;
            let job = state.live_jobs().find(|job| jobs[*job].sweep == name && !jobs[*job].stranded);
            if (job.is_some() || state.sites.has_files_of(&name)) && state.judge().sees(&name) {
                state.judge().broken(5, format_args!("{name} has gone, and left files or the job {job:?}"));
            }
            state.judge().say(format_args!("{name} has gone"));
            state.judge().released(&name, wish.purge);
            self.untold = true;
        }
        for pool in 0..state.sites.pools.len() {
            let (name, bill) = (pool_name(pool), state.clouds.bill(pool, state.now));
            let clean = snapshot
                .pools
                .get(&name)
                .is_some_and(|report| report.view.sites.is_empty() && report.view.fleet.is_none());
            if clean && desired.pools.get(&name).is_some_and(|wish| wish.deleting) {
                if bill.left > 0 || state.sites.places.values().any(|(own, _)| *own == pool) {
                    state.judge().broken(5, format_args!("{name} has gone, and left files or {} VMs", bill.left));
                }
                state.judge().say(format_args!("{name} has gone"));
                self.untold |= desired.pools.remove(&name).is_some();
            }
        }
    }

    fn succeed_leader(&mut self) {
        let mut state = self.world.state();
        if state.leader.fell.is_some() && self.leader.is_some() {
            let lingers = state.weather.lingers;
            self.deposed = self.leader.take().filter(|_| state.chance(lingers));
            self.start_at = state.now + 0.1 + 15.0 * state.dice.f64().powi(2);
        } else if self.leader.is_none() && state.now >= self.start_at - 1e-6 {
            drop(state);
            (self.leader, self.untold) = (Some(Process::start(&self.world)), true);
        }
    }

    /// Lets time pass until a snapshot passes the test, or until then.
    async fn pass(&mut self, until: f64, done: impl Fn(&Self, &Snapshot) -> bool) -> Verdict<Option<Arc<Snapshot>>> {
        loop {
            self.succeed_leader();
            if std::mem::take(&mut self.untold) {
                self.leader
                    .iter()
                    .chain(&self.deposed)
                    .for_each(|process| process.handle.desire(self.objects.desired.clone()));
            }
            let snapshot = self.leader.as_mut().and_then(|leader| leader.handle.current());
            snapshot.iter().for_each(|snapshot| self.release(snapshot));
            let now = self.world.state().now;
            let verdict = self.world.state().judge().verdict.take();
            match (verdict, snapshot) {
                (Some(verdict), _) => return Err(verdict),
                _ if self.untold => continue,
                (_, Some(snapshot)) if done(self, &snapshot) => return Ok(Some(snapshot)),
                _ if now >= until - 1e-6 => return Ok(None),
                _ => {}
            }
            let wake = self.world.instant(if self.leader.is_some() { until } else { until.min(self.start_at) });
            let changed = async {
                let Some(leader) = &mut self.leader else { return std::future::pending().await };
                leader.handle.snapshots.changed().await
            };
            tokio::select! {
                biased;
                () = self.world.stirred.notified() => {}
                changed = changed => changed.map_err(|_| "the loop has panicked")?,
                () = sleep_until(wake) => {}
            }
        }
    }

    async fn wait(&mut self, seconds: f64) -> Verdict {
        let until = self.world.state().now + seconds;
        self.pass(until, |_, _| false).await.map(drop)
    }

    async fn see(&mut self, what: &str, done: impl Fn(&Self, &Snapshot) -> bool) -> Verdict<Arc<Snapshot>> {
        let until = self.world.state().now + PATIENCE;
        while self.world.state().now < until {
            let soon = self.world.state().now + 60.0;
            if let Some(snapshot) = self.pass(soon, &done).await? {
                return Ok(snapshot);
            }
        }
        let last = self.leader.as_ref().map(|leader| Arc::clone(&leader.handle.snapshots.borrow()));
        self.world.state().judge().say(format_args!("{last:#?}"));
        let unfinished = last.iter().flat_map(|last| &last.sweeps).filter(|(_, report)| !has_ended(report));
        let brief =
            |(name, report): (_, &SweepReport)| format!("{name} {:?} {:?}", report.view.progress, report.store_trouble);
        Err(format!("it never happens that {what}: {}", unfinished.map(brief).collect::<Vec<_>>().join("; ")))
    }

    /// The weather clears, and every object is applied again with nothing suspended.
    async fn calm_down(&mut self) -> Verdict {
        self.world.state().weather = Weather::default();
        let leaving = |trial: &Self| {
            let desired = &trial.objects.desired;
            desired.sweeps.values().any(|wish| wish.deleting) || desired.pools.values().any(|wish| wish.deleting)
        };
        let hurt = |trial: &Self, name: &SweepName| trial.world.state().bucket.hurts(name);
        let sound = |trial: &Self| !trial.objects.desired.sweeps.keys().any(|name| hurt(trial, name));
        if leaving(self) && !sound(self) {
            self.take(Turn::Mend);
        }
        self.see("what was deleted goes", |trial, _| !leaving(trial)).await?;
        self.objects
            .pools
            .clone()
            .into_iter()
            .for_each(|(pool, edit)| self.take(Turn::ApplyPool(pool, PoolEdit { suspend: false, ..edit })));
        self.objects
            .sweeps
            .clone()
            .into_iter()
            .for_each(|(sweep, edit)| self.take(Turn::ApplySweep(sweep, SweepEdit { suspend: false, ..edit })));
        self.see("damage holds up only its own Sweep, which says so", |trial, snapshot| {
            snapshot
                .sweeps
                .iter()
                .all(|(name, report)| has_ended(report) || (hurt(trial, name) && report.store_trouble.is_some()))
        })
        .await?;
        self.take(Turn::Mend);
        Ok(())
    }

    /// A Sweep that had ended when its pool was edited has only said so. A retry runs the difference.
    async fn retry_what_is_stale(&mut self, snapshot: &Snapshot) -> Verdict {
        for (sweep, edit) in self.objects.sweeps.clone() {
            let name = sweep_name(sweep);
            if snapshot.sweeps[&name].stale.total() > 0 {
                let retry = Some(edit.retry.map_or(0, |retry| retry.wrapping_add(1)));
                self.take(Turn::ApplySweep(sweep, SweepEdit { retry, ..edit }));
                let fresh = |report: &SweepReport| has_ended(report) && report.stale.total() == 0;
                let after = self.see("a retry leaves nothing stale", |_, now| fresh(&now.sweeps[&name])).await?;
                table::check(&self.world, self.leader.as_ref().unwrap(), &self.objects, &name, &after.sweeps[&name])
                    .await?;
            }
        }
        Ok(())
    }

    async fn live(&mut self, turns: Vec<(f64, Turn)>, calm_at: f64) -> Verdict<Record> {
        for (at, turn) in turns {
            self.pass(at, |_, _| false).await?;
            self.take(turn);
        }
        self.pass(calm_at, |_, _| false).await?;
        self.calm_down().await?;
        let all_ended = |_: &Self, snapshot: &Snapshot| snapshot.sweeps.values().all(has_ended);
        self.see("all Sweeps end", all_ended).await?;
        // An output that nobody has read is found missing when its Sweep is next loaded.
        if !self.world.state().judge().lost.is_empty() {
            self.take(Turn::Fall);
            self.see("what was lost is made again", all_ended).await?;
        }
        let steps_of_work = self.world.state().steps;
        self.see("all VMs go", |trial, _| has_no_vms(&trial.world.state())).await?;
        self.wait(700.0).await?;
        let (before, calls) = (self.see("they stay ended", all_ended).await?, self.world.state().restless);
        self.wait(700.0).await?;
        let settled = self.world.state().restless == calls;
        settled.then_some(()).ok_or("promise 8: a settled system goes on calling")?;

        // Memory is a cache, so the next leader must come to the same.
        let starts = self.world.state().judge().starts;
        self.take(Turn::Fall);
        for (name, report) in &self.see("they are ended after a restart", all_ended).await?.sweeps {
            let (old, new) = (before.sweeps[name].view.tasks, report.view.tasks);
            (old == new && self.world.state().judge().starts == starts)
                .then_some(())
                .ok_or_else(|| format!("promise 1: {name} had {old:?}, and after a restart runs or has {new:?}"))?;
            table::check(&self.world, self.leader.as_ref().unwrap(), &self.objects, name, report).await?;
        }
        self.retry_what_is_stale(&before).await?;
        let digest = blake3::hash(format!("{:?}", self.world.state().bucket.objects.keys()).as_bytes());

        self.objects.sweeps.clone().into_keys().for_each(|sweep| self.take(Turn::DeleteSweep(sweep)));
        self.objects.pools.clone().into_keys().for_each(|pool| self.take(Turn::DeletePool(pool)));
        self.see("everything goes", |_, snapshot| snapshot.sweeps.is_empty() && snapshot.pools.is_empty()).await?;
        let state = self.world.state();
        let in_flight = |path: &&object_store::path::Path| {
            ["intents", "feeds", "sites", "clouds"].iter().any(|kind| path.as_ref().split('/').nth(2) == Some(kind))
        };
        let left = state.bucket.objects.keys().find(in_flight);
        left.map_or(Ok(Record { steps: state.steps, steps_of_work, digest }), |path| {
            Err(format!("promise 5: {path} is left"))
        })
    }
}

pub fn run(story: Story) -> Verdict<Record> {
    fastrand::seed(story.seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = World::new(&story);
        let mut trial =
            Trial { world, objects: Objects::default(), untold: true, leader: None, start_at: 0.0, deposed: None };
        trial.live(story.turns, story.calm_at).await
    })
}
