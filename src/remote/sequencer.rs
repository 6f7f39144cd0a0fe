//! Sends one scheduler call at a time to a frontend, and no more of them than a pool allows.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

use crate::metrics::Calls;

/// One lock for each frontend, which every pool and namespace that uses the frontend shares.
#[derive(Default)]
pub struct Frontends(std::sync::Mutex<HashMap<String, Weak<Mutex<()>>>>);

impl Frontends {
    pub fn sequencer(&self, frontend: String, call_rate: Arc<CallRate>) -> Sequencer {
        let mut turns = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&frontend).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(frontend, Arc::downgrade(&turn));
        Sequencer { turn, call_rate }
    }
}

/// A pool's `callsPerMinute`, kept as an even gap between calls.
#[derive(Default)]
pub struct CallRate {
    gap_ms: AtomicU64,
    last: Mutex<Option<Instant>>,
    calls: OnceLock<Arc<Calls>>,
}

impl CallRate {
    /// Names the pool under which the calls appear in the metrics.
    pub fn belongs_to(&self, namespace: &str, pool: &str) {
        self.calls.get_or_init(|| Calls::new(namespace, pool));
    }

    pub fn set(&self, calls_per_minute: Option<u32>) {
        self.gap_ms
            .store(calls_per_minute.map_or(0, |calls| 60_000_u64.div_ceil(calls.max(1).into())), Ordering::Relaxed);
    }
}

pub struct Sequencer {
    turn: Arc<Mutex<()>>,
    call_rate: Arc<CallRate>,
}

/// The right to call a frontend's scheduler. The call counts as lasting until the `Turn` is dropped.
pub struct Turn {
    _held: OwnedMutexGuard<()>,
    calls: Option<Arc<Calls>>,
    asked: Instant,
    began: Instant,
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(calls) = &self.calls {
            calls.observe(self.began - self.asked, self.began.elapsed());
        }
    }
}

impl Sequencer {
    /// Waits until a call may be made. It waits for the pool's rate limit before it takes the frontend's lock, so that
    /// a throttled pool does not hold up other pools on the same frontend.
    pub async fn turn(&self) -> Turn {
        let asked = Instant::now();
        let mut last = self.call_rate.last.lock().await;
        if let Some(last) = *last {
            tokio::time::sleep_until(last + Duration::from_millis(self.call_rate.gap_ms.load(Ordering::Relaxed))).await;
        }
        let _held = Arc::clone(&self.turn).lock_owned().await;
        let began = Instant::now();
        *last = Some(began);
        Turn { _held, calls: self.call_rate.calls.get().cloned(), asked, began }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::metrics::{self, Figures, Passes};

    #[tokio::test(start_paused = true)]
    async fn pools_on_one_frontend_take_turns_and_others_do_not_wait() {
        let frontends = Frontends::default();
        let [first, second, elsewhere] = ["a", "a", "b"].map(|host| frontends.sequencer(host.into(), Arc::default()));
        let held = first.turn().await;
        assert!(second.turn().now_or_never().is_none());
        assert!(elsewhere.turn().now_or_never().is_some());
        drop(held);
        assert!(second.turn().now_or_never().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn calls_are_spaced_by_the_pace() {
        let call_rate = Arc::new(CallRate::default());
        call_rate.set(Some(6));
        let sequencer = Frontends::default().sequencer("a".into(), call_rate);
        let start = Instant::now();
        for _ in 0..7 {
            sequencer.turn().await;
        }
        assert_eq!(start.elapsed().as_secs(), 60);
    }

    #[tokio::test(start_paused = true)]
    async fn the_wait_for_a_turn_is_measured_apart_from_the_call() {
        let call_rate = Arc::new(CallRate::default());
        let passes = Passes::new("paced");
        passes.end(Some(Figures::new(vec![], [("site", None)].into_iter(), &[])));
        call_rate.set(Some(6));
        call_rate.belongs_to("paced", "site");
        let sequencer = Frontends::default().sequencer("a".into(), call_rate);
        for _ in 0..2 {
            let _turn = sequencer.turn().await;
            tokio::time::advance(Duration::from_secs(3)).await;
        }
        let (_, page) = metrics::text();
        for (name, value) in [("duration_seconds_count", 2), ("duration_seconds_sum", 6), ("wait_seconds_total", 7)] {
            let line = format!("sweepgrid_scheduler_call_{name}{{namespace=\"paced\",pool=\"site\"}} {value}");
            assert!(page.contains(&line), "{line} is not in {page}");
        }
    }
}
