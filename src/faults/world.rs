//! Holds all that is outside the operator, and carries calls to it. A call may be slow, be lost, or outlive its caller.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::bucket::Bucket;
use super::checker::Checker;
use super::scenario::{FaultRates, FaultScenario};
use super::site::Sites;
use crate::lease_guard::LeaseGuard;
use crate::sim::cloud::Clouds;
use crate::sim::cluster::Cluster;
use crate::sim::event_queue::EventQueue;
use crate::sim::runner::Runners;

/// A safeguard that is disabled, to show that the checker notices its absence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Safeguard {
    /// Intents are not stored.
    Intent,
    /// A job that was taken back starts all the same.
    Claim,
    /// A submission with no answer counts as one that was not sent.
    LookUp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// A read from the store.
    Read,
    /// A write to the store.
    Write,
    /// A call to a site or a cloud. It may take effect long after its caller has given up on it.
    Remote,
    /// A call that removes everything at a site that it was not told to keep. It is assumed to take effect at once or
    /// never.
    Cleanup,
    /// A listing of a cloud, which even an idle operator repeats.
    Listing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallFailure {
    /// The call has no effect.
    NotSent,
    /// The call takes effect, and its answer is lost.
    Unanswered,
}

/// The latest operator process, which alone may act.
pub struct Leader {
    /// The processes are numbered from 1.
    pub incarnation: u32,
    pub lease_guard: LeaseGuard,
    pub crashed_at: Option<f64>,
    /// How many seconds its clock is ahead.
    pub skew: f64,
    /// Whether any process so far has had a clock that was behind that of the one before it.
    pub clock_was_set_back: bool,
}

/// The state of the world. Its methods are spread over the modules that simulate each part.
pub struct State {
    pub now: f64,
    pub random: fastrand::Rng,
    pub fault_rates: FaultRates,
    pub disabled: Option<Safeguard>,
    pub bucket: Bucket,
    pub sites: Sites,
    pub runners: Runners<Checker>,
    pub clouds: Clouds,
    /// When the VMs that have a lease power themselves off.
    pub power_offs: EventQueue<usize>,
    pub leader: Leader,
    /// How many steps there have been. Each call has two: when it is made, and when it takes effect.
    pub steps: u64,
    crash_at_step: Option<u64>,
    /// How many calls have been made that an idle operator does not make, which is all but listings of clouds.
    pub active_calls: u64,
    leader_crashed: Arc<Notify>,
}

/// A shared handle on the state, whose clock is tokio's paused clock.
#[derive(Clone)]
pub struct World {
    start: Instant,
    state: Arc<Mutex<State>>,
    /// Is notified when the leader crashes.
    pub leader_crashed: Arc<Notify>,
}

impl State {
    /// Returns true with the probability `share`. Nothing is drawn for a share of 0.
    pub fn chance(&mut self, share: f64) -> bool {
        share > 0.0 && self.random.f64() < share
    }

    pub fn checker(&mut self) -> &mut Checker {
        &mut self.runners.observer
    }

    fn pass_time(&mut self, now: f64) {
        self.now = now;
        self.checker().now = now;
        self.runners.pass_time(now);
    }

    /// Ends the leader's Lease. The trial then stops the process or lets it linger, and starts the next.
    pub fn crash_leader(&mut self) {
        if self.leader.crashed_at.is_none() {
            self.runners.observer.log("the leader falls");
            self.leader.crashed_at = Some(self.now);
            self.leader.lease_guard.end();
            self.leader_crashed.notify_one();
        }
    }

    /// Counts a step of a call, at which the leader may crash.
    fn step(&mut self, call: Call) {
        self.steps += 1;
        let share = self.fault_rates.crashes * if call == Call::Write { 4.0 } else { 1.0 };
        if self.crash_at_step == Some(self.steps) || self.chance(share) {
            self.crash_leader();
        }
    }

    /// Draws how long a request or an answer travels. Only a slow one can take up to `longest` seconds.
    fn delay(&mut self, longest: f64) -> Duration {
        let most = if self.chance(self.fault_rates.slow_calls) { longest } else { longest.min(0.1) };
        Duration::from_secs_f64(self.random.f64() * most)
    }
}

impl World {
    pub fn new(scenario: &FaultScenario) -> Self {
        let mut random = fastrand::Rng::with_seed(scenario.seed);
        let leader_crashed = Arc::<Notify>::default();
        let mut cluster = Cluster::new(scenario.pools.iter().map(|pool| pool.behaviour.clone()).collect(), &mut random);
        for (pool, slowdown) in &scenario.slowdowns {
            cluster.add_incident(*pool, *slowdown);
        }
        let mut runners = Runners::<Checker>::new(cluster, scenario.times.clone(), scenario.failures, random.fork());
        runners.observer.verbose = scenario.verbose;
        if scenario.is_cpu_bound {
            runners.measure_pace(scenario.pools.len(), random.fork());
        }
        let state = State {
            now: 0.0,
            fault_rates: scenario.fault_rates,
            disabled: scenario.disabled,
            bucket: Bucket::default(),
            sites: Sites::new(&scenario.pools),
            runners,
            clouds: Clouds::new(random.fork()),
            power_offs: EventQueue::default(),
            leader: Leader {
                incarnation: 0,
                lease_guard: LeaseGuard::default(),
                crashed_at: Some(0.0),
                skew: 0.0,
                clock_was_set_back: false,
            },
            steps: 0,
            crash_at_step: scenario.crash_at_step,
            active_calls: 0,
            leader_crashed: Arc::clone(&leader_crashed),
            random,
        };
        Self { start: Instant::now(), state: Arc::new(state.into()), leader_crashed }
    }

    pub fn instant(&self, time: f64) -> Instant {
        self.start + Duration::from_secs_f64(time)
    }

    /// Locks the state, and brings it up to the current time.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap();
        let now = self.start.elapsed().as_secs_f64();
        while let Some((at, vm)) = state.power_offs.pop_by(now) {
            state.pass_time(at);
            state.power_off(vm);
        }
        state.pass_time(now);
        state
    }
}

/// What will happen to one call.
struct CallPlan {
    request_delay: Duration,
    answer_delay: Duration,
    failure: Option<CallFailure>,
}

/// Makes the calls of one operator process.
#[derive(Clone)]
pub struct Caller {
    pub world: World,
    pub incarnation: u32,
}

impl Caller {
    /// Draws what will happen to a call. Returns `None` if the caller has crashed, which it may do at this very step.
    fn plan_call(&self, call: Call, what: &dyn Display) -> Option<CallPlan> {
        let mut state = self.world.state();
        let is_latest = state.leader.incarnation == self.incarnation;
        let crashed_at = if is_latest { state.leader.crashed_at } else { Some(f64::MIN) };
        if let Some(crashed_at) = crashed_at {
            if crashed_at < state.now && call != Call::Read {
                state.checker().report_violation(2, format_args!("a leader that has fallen goes on to {what}"));
            }
            return None;
        }
        state.step(call);
        if state.leader.crashed_at.is_some() {
            return None;
        }
        if call != Call::Listing {
            state.active_calls += 1;
        }
        let longest = match call {
            Call::Read | Call::Write => 8.0,
            Call::Remote | Call::Listing => 40.0,
            Call::Cleanup => 0.05,
        };
        let possible_failure = if state.random.bool() { CallFailure::NotSent } else { CallFailure::Unanswered };
        let lost_calls = state.fault_rates.lost_calls;
        let failure = state.chance(lost_calls).then_some(possible_failure);
        Some(CallPlan { request_delay: state.delay(longest), answer_delay: state.delay(40.0), failure })
    }

    /// Makes a call, which `what` describes for the log. The effect happens even if the caller has gone by then. The
    /// call of a caller that has crashed never returns.
    pub async fn call<T: Send + 'static>(
        &self,
        call: Call,
        what: String,
        effect: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T, CallFailure> {
        let Some(CallPlan { request_delay, answer_delay, failure }) = self.plan_call(call, &what) else {
            return std::future::pending().await;
        };
        let Self { world, incarnation } = self.clone();
        let effect = tokio::spawn(async move {
            sleep(request_delay).await;
            let mut state = world.state();
            let note = failure.map_or(String::new(), |failure| format!("({failure:?})"));
            state.checker().log(format_args!("leader {incarnation}: {what} {note}"));
            let answer = if failure == Some(CallFailure::NotSent) { None } else { Some(effect(&mut state)) };
            state.step(call);
            answer
        });
        // A remote call can fail before it has taken effect.
        let answer = if failure.is_some() && call == Call::Remote { None } else { effect.await.unwrap() };
        sleep(answer_delay).await;
        match failure {
            Some(failure) => Err(failure),
            None => Ok(answer.unwrap()),
        }
    }
}
