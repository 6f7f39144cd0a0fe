//! All that is outside the operator, and the way of a call to it: late, lost, or outlived by its caller.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::bucket::Bucket;
use super::judge::Judge;
use super::site::Sites;
use super::story::{Story, Weather};
use crate::dispatch::LeaseGuard;
use crate::sim::cloud::Clouds;
use crate::sim::cluster::Cluster;
use crate::sim::runner::Nodes;

/// A safeguard that is taken out, to show that its loss is noticed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// Intents are not stored.
    Intent,
    /// A job that was taken back starts all the same.
    Claim,
    /// A submission with no answer counts as one that was not sent.
    LookUp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Read,
    Write,
    /// To a site or a cloud. It may take effect long after its caller has given up on it.
    Far,
    /// One that removes all that it was not told of. It is assumed to take effect at once or never.
    Sweeping,
    /// A listing of a cloud, which goes on for ever.
    Listing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Miss {
    NotSent,
    Unanswered,
}

/// The operator that may act.
pub struct Leader {
    pub life: u32,
    pub lease_guard: LeaseGuard,
    pub fell: Option<f64>,
}

pub struct State {
    pub now: f64,
    pub dice: fastrand::Rng,
    pub weather: Weather,
    pub cut: Option<Cut>,
    pub bucket: Bucket,
    pub sites: Sites,
    pub nodes: Nodes<Judge>,
    pub clouds: Clouds,
    pub leader: Leader,
    /// Each call has two: when it is made, and when it takes effect.
    pub steps: u64,
    fall_at: Option<u64>,
    /// The calls that a settled system does not make.
    pub restless: u64,
    stirred: Arc<Notify>,
}

#[derive(Clone)]
pub struct World {
    start: Instant,
    state: Arc<Mutex<State>>,
    /// The leader has fallen.
    pub stirred: Arc<Notify>,
}

impl State {
    pub fn chance(&mut self, share: f64) -> bool {
        share > 0.0 && self.dice.f64() < share
    }

    pub fn judge(&mut self) -> &mut Judge {
        &mut self.nodes.truth
    }

    pub fn fell_leader(&mut self) {
        if self.leader.fell.is_none() {
            self.nodes.truth.say("the leader falls");
            self.leader.fell = Some(self.now);
            self.leader.lease_guard.end();
            self.stirred.notify_one();
        }
    }

    fn step(&mut self, call: Call) {
        self.steps += 1;
        let share = self.weather.falls * if call == Call::Write { 4.0 } else { 1.0 };
        if self.fall_at == Some(self.steps) || self.chance(share) {
            self.fell_leader();
        }
    }

    fn delay(&mut self, longest: f64) -> Duration {
        let most = if self.chance(self.weather.late) { longest } else { longest.min(0.1) };
        Duration::from_secs_f64(self.dice.f64() * most)
    }
}

impl World {
    pub fn new(story: &Story) -> Self {
        let (mut dice, stirred) = (fastrand::Rng::with_seed(story.seed), Arc::<Notify>::default());
        let cluster = Cluster::new(story.pools.iter().map(|pool| pool.physics.clone()).collect(), &mut dice);
        let mut nodes = Nodes::<Judge>::new(cluster, story.times.clone(), story.failures, dice.fork());
        nodes.truth.aloud = story.aloud;
        let state = State {
            now: 0.0,
            weather: story.weather,
            cut: story.cut,
            bucket: Bucket::default(),
            sites: Sites::new(&story.pools),
            nodes,
            clouds: Clouds::new(dice.fork()),
            leader: Leader { life: 0, lease_guard: LeaseGuard::default(), fell: Some(0.0) },
            steps: 0,
            fall_at: story.fall_at,
            restless: 0,
            stirred: Arc::clone(&stirred),
            dice,
        };
        Self { start: Instant::now(), state: Arc::new(state.into()), stirred }
    }

    pub fn instant(&self, time: f64) -> Instant {
        self.start + Duration::from_secs_f64(time)
    }

    /// As it is by now.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let (mut state, now) = (self.state.lock().unwrap(), self.start.elapsed().as_secs_f64());
        (state.now, state.nodes.truth.now) = (now, now);
        state.nodes.pass_time(now);
        state
    }
}

/// One operator process's way to the world.
#[derive(Clone)]
pub struct Caller {
    pub world: World,
    pub life: u32,
}

impl Caller {
    /// `None` if the caller has fallen in this very moment.
    fn send(&self, call: Call, what: &dyn Display) -> Option<([Duration; 2], Option<Miss>)> {
        let mut state = self.world.state();
        let fell = if state.leader.life == self.life { state.leader.fell } else { Some(f64::MIN) };
        match fell {
            None => state.step(call),
            Some(fell) if fell < state.now && call != Call::Read => {
                state.judge().broken(2, format_args!("a leader that has fallen goes on to {what}"));
            }
            Some(_) => {}
        }
        (fell.is_none() && state.leader.fell.is_none()).then_some(())?;
        state.restless += u64::from(call != Call::Listing);
        let longest = match call {
            Call::Read | Call::Write => 8.0,
            Call::Far | Call::Listing => 40.0,
            Call::Sweeping => 0.05,
        };
        let (lost, unsent) = (state.weather.lost, state.dice.bool());
        let miss = state.chance(lost).then_some(if unsent { Miss::NotSent } else { Miss::Unanswered });
        Some(([state.delay(longest), state.delay(40.0)], miss))
    }

    /// The effect comes whether or not the caller is still there.
    pub async fn call<T: Send + 'static>(
        &self,
        call: Call,
        what: String,
        effect: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T, Miss> {
        let Some(([there, back], miss)) = self.send(call, &what) else { return std::future::pending().await };
        let Self { world, life } = self.clone();
        let effect = tokio::spawn(async move {
            sleep(there).await;
            let mut state = world.state();
            state.judge().say(format_args!(
                "leader {life}: {what} {}",
                miss.map_or(String::new(), |miss| format!("({miss:?})"))
            ));
            let answer = (miss != Some(Miss::NotSent)).then(|| effect(&mut state));
            state.step(call);
            answer
        });
        let answer = if miss.is_some() && call == Call::Far { None } else { effect.await.unwrap() };
        sleep(back).await;
        miss.map_or_else(|| Ok(answer.unwrap()), Err)
    }
}
