//! Limits how long this process may act. A leader stops by its own clock, before another replica can have taken the
//! Lease.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use tokio::time::Instant;

/// The time until which this process may act. By default there is no limit. Once the time has passed, it cannot be
/// extended.
#[derive(Clone, Default)]
pub struct LeaseGuard(Arc<Mutex<Option<Instant>>>);

impl LeaseGuard {
    fn end_time(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn holds(&self) -> bool {
        self.end_time().is_none_or(|end| Instant::now() < end)
    }

    /// Sets the end, unless the previous end has already passed.
    pub fn last_until(&self, time: Instant) {
        let mut end = self.end_time();
        if end.is_none_or(|end| Instant::now() < end) {
            *end = Some(time);
        }
    }

    pub fn end(&self) {
        self.last_until(Instant::now());
    }

    /// Waits until the guard has ended. If no end is set, this waits forever.
    pub async fn run_out(&self) {
        while self.holds() {
            let Some(end) = *self.end_time() else { return std::future::pending().await };
            tokio::time::sleep_until(end).await;
        }
    }

    /// Wraps a call so that it takes no further step once the guard has ended. Exiting at that time is not enough: a
    /// process that was frozen wakes with its timer and its calls due together, and one of those calls may have only
    /// its submission left to make.
    pub fn bound<F: Future>(&self, call: F) -> impl Future<Output = F::Output> + use<F> {
        let lease_guard = self.clone();
        async move {
            let mut call = pin!(call);
            std::future::poll_fn(
                |context| if lease_guard.holds() { call.as_mut().poll(context) } else { Poll::Pending },
            )
            .await
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{sleep, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_call_that_outlasts_the_lease_takes_no_further_step() {
        let (lease_guard, mut steps) = (LeaseGuard::default(), Vec::new());
        lease_guard.last_until(Instant::now() + 10 * SECOND);
        let call = async {
            for step in ["record", "stage", "submit"] {
                steps.push(step);
                sleep(6 * SECOND).await;
            }
        };
        assert!(timeout(60 * SECOND, lease_guard.bound(call)).await.is_err());
        assert_eq!(steps, ["record", "stage"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_renewal_counts_only_if_it_comes_in_time() {
        let (lease_guard, start) = (LeaseGuard::default(), Instant::now());
        lease_guard.last_until(start + 10 * SECOND);
        let renew = async {
            sleep(9 * SECOND).await;
            lease_guard.last_until(start + 19 * SECOND);
        };
        tokio::join!(renew, lease_guard.run_out());
        assert_eq!(start.elapsed(), 19 * SECOND);
        lease_guard.last_until(start + 60 * SECOND);
        assert!(!lease_guard.holds());
    }
}
