//! Limits how long this process may act. The holder of a lease stops by its own clock, before another process can have
//! taken the lease.

use std::pin::pin;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Clone, Copy, Default)]
enum Term {
    #[default]
    Unlimited,
    Until(Instant),
    Ended,
}

impl Term {
    fn holds(self) -> bool {
        match self {
            Self::Unlimited => true,
            Self::Until(end) => Instant::now() < end,
            Self::Ended => false,
        }
    }
}

/// The time until which this process may act. By default there is no limit.
#[derive(Clone, Default)]
pub struct LeaseGuard(watch::Sender<Term>);

impl LeaseGuard {
    pub fn holds(&self) -> bool {
        self.0.borrow().holds()
    }

    fn set_unless_ended(&self, new: Term) {
        self.0.send_modify(|term| {
            if !matches!(term, Term::Ended) {
                *term = new;
            }
        });
    }

    /// Notes a renewal. A late one counts too, because a renewal succeeds only if nobody has taken the lease.
    pub fn last_until(&self, time: Instant) {
        self.set_unless_ended(Term::Until(time));
    }

    /// Removes the limit, for a process that has given its lease back and goes on with work that needs none.
    pub fn lift(&self) {
        self.set_unless_ended(Term::Unlimited);
    }

    /// Ends the guard for good.
    pub fn end(&self) {
        self.0.send_replace(Term::Ended);
    }

    /// Waits until the guard does not hold.
    pub async fn run_out(&self) {
        let mut terms = self.0.subscribe();
        loop {
            let term = *terms.borrow_and_update();
            match term {
                _ if !term.holds() => return,
                Term::Until(end) => drop(tokio::time::timeout_at(end, terms.changed()).await),
                Term::Unlimited | Term::Ended => drop(terms.changed().await),
            }
        }
    }

    /// Waits until the guard holds.
    pub async fn renewed(&self) {
        let _ = self.0.subscribe().wait_for(|term| term.holds()).await;
    }

    /// Wraps a call so that it takes no step while the guard does not hold. Exiting at that time is not enough: a
    /// process that was frozen wakes with its timer and its calls due together, and one of those calls may have only
    /// its submission left to make.
    pub fn bound<F: Future>(&self, call: F) -> impl Future<Output = F::Output> + use<F> {
        let guard = self.clone();
        async move {
            let mut call = pin!(call);
            loop {
                let step = std::future::poll_fn(|context| match guard.holds() {
                    true => call.as_mut().poll(context).map(Some),
                    false => Poll::Ready(None),
                });
                match step.await {
                    Some(output) => return output,
                    None => guard.renewed().await,
                }
            }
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
    async fn a_call_that_outlasts_the_lease_takes_its_next_step_only_after_a_renewal() {
        let (guard, start, mut steps) = (LeaseGuard::default(), Instant::now(), Vec::new());
        guard.last_until(start + 10 * SECOND);
        let call = async {
            for _ in 0..3 {
                steps.push(start.elapsed().as_secs());
                sleep(6 * SECOND).await;
            }
        };
        let renew = async {
            sleep(60 * SECOND).await;
            guard.last_until(start + 70 * SECOND);
        };
        tokio::join!(guard.bound(call), renew);
        assert_eq!(steps, [0, 6, 60]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_renewal_puts_the_end_off_unless_the_guard_was_ended() {
        let (guard, start) = (LeaseGuard::default(), Instant::now());
        guard.last_until(start + 10 * SECOND);
        let renew = async {
            sleep(9 * SECOND).await;
            guard.last_until(start + 19 * SECOND);
        };
        tokio::join!(renew, guard.run_out());
        assert_eq!(start.elapsed(), 19 * SECOND);
        guard.end();
        guard.last_until(start + 60 * SECOND);
        assert!(timeout(SECOND, guard.bound(async {})).await.is_err());
    }
}
