//! One site: its connection, its backoff, and the calls that are under way to it.

use std::collections::BTreeMap;

use super::poller::Poller;
use crate::backoff::Backoff;
use crate::fault::{Fault, FaultKind};
use crate::names::{JobId, PoolName, ShardName};
use crate::time::{Span, Time};

const BACKOFF: Backoff = Backoff::from_secs(1.0, 30.0);
/// Sites ban an address that keeps failing to log in.
const BACKOFF_AFTER_REFUSAL: Backoff = Backoff::from_secs(60.0, 3600.0);
/// While a login needs the user, an opening makes no connection. It only looks whether the user has come.
const BACKOFF_FOR_USER: Backoff = Backoff::from_secs(1.0, 2.0);
/// Messages that could not be delivered are sent again after this long.
const RESEND: Span = Span::from_secs(2.0);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Connection {
    Closed,
    Opening,
    /// The site is being opened with an address or credentials that have changed since, so it must be opened again.
    OpeningStale,
    Open,
    Leaving,
}

#[derive(Debug)]
pub struct Site {
    pool: PoolName,
    connection: Connection,
    /// False for a site that only a restored intent names. A site's address is deleted only when the site has been left, so
    /// such an intent was written afterwards, by a leader that had lost its Lease, and was never submitted.
    has_address: bool,
    /// Why the site is not open.
    fault: Option<Fault>,
    /// Why the scheduler does not answer, although the site is open. The jobs there are still followed and fed.
    scheduler_fault: Option<Fault>,
    failed_at: Time,
    /// How many failures in a row came before the last.
    earlier_failures: u32,
    retry_at: Time,
    poller: Poller,
    is_sending: bool,
    /// No messages are sent before this time.
    send_at: Time,
    /// Set once we have given up on the site: the shards that were dropped, and their jobs that may still be alive.
    abandoned: Option<BTreeMap<ShardName, Vec<JobId>>>,
}

impl Site {
    pub(super) fn new(pool: PoolName) -> Self {
        Self {
            pool,
            connection: Connection::Closed,
            has_address: false,
            fault: None,
            scheduler_fault: None,
            failed_at: Time::LONG_AGO,
            earlier_failures: 0,
            retry_at: Time::LONG_AGO,
            poller: Poller::default(),
            is_sending: false,
            send_at: Time::LONG_AGO,
            abandoned: None,
        }
    }

    pub fn pool(&self) -> &PoolName {
        &self.pool
    }

    pub fn connection(&self) -> Connection {
        self.connection
    }

    pub fn is_open(&self) -> bool {
        self.connection == Connection::Open
    }

    /// Whether the site is being reached, and has not failed yet.
    pub fn is_connecting(&self) -> bool {
        !self.is_open() && self.fault.is_none() && !self.is_abandoned()
    }

    pub fn has_address(&self) -> bool {
        self.has_address
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    pub fn scheduler_fault(&self) -> Option<&Fault> {
        self.scheduler_fault.as_ref()
    }

    pub fn set_scheduler_fault(&mut self, fault: Option<Fault>) {
        self.scheduler_fault = fault.filter(|_| self.is_open());
    }

    /// Why the site, or only its scheduler, does not answer.
    pub fn any_fault(&self) -> Option<&Fault> {
        self.fault().or(self.scheduler_fault())
    }

    pub fn is_backing_off(&self, now: Time) -> bool {
        now < self.retry_at
    }

    /// Cuts the backoff short.
    pub fn retry_by(&mut self, time: Time) {
        self.retry_at = self.retry_at.min(time);
    }

    pub(super) fn learn_address(&mut self) {
        self.has_address = true;
        self.reopen();
    }

    /// Has the site opened anew, and forgets its failures.
    pub fn reopen(&mut self) {
        self.connection = match self.connection {
            Connection::Opening | Connection::OpeningStale => Connection::OpeningStale,
            Connection::Closed | Connection::Open => Connection::Closed,
            Connection::Leaving => Connection::Leaving,
        };
        self.fault = None;
        self.scheduler_fault = None;
        self.earlier_failures = 0;
        self.retry_at = Time::LONG_AGO;
    }

    pub fn start_opening(&mut self) {
        self.connection = Connection::Opening;
    }

    pub fn opened(&mut self, result: Result<(), Fault>, now: Time) {
        match (self.connection, result) {
            (Connection::OpeningStale, _) => self.connection = Connection::Closed,
            (_, Ok(())) => {
                self.connection = Connection::Open;
                self.fault = None;
            }
            (_, Err(fault)) => self.close(fault, now),
        }
    }

    pub fn start_leaving(&mut self) {
        self.connection = Connection::Leaving;
    }

    /// Closes the site after a call has failed. Several calls that fail together close it once.
    pub fn call_failed(&mut self, fault: Fault, now: Time) {
        if self.is_open() {
            self.close(fault, now);
        }
    }

    pub(super) fn close(&mut self, fault: Fault, now: Time) {
        let backoff = match fault.kind {
            FaultKind::LoginRefused | FaultKind::HostKeyRejected => BACKOFF_AFTER_REFUSAL,
            FaultKind::SecondFactorNeeded => BACKOFF_FOR_USER,
            _ => BACKOFF,
        };
        let is_new_streak = now - self.failed_at > 4.0 * backoff.longest();
        self.earlier_failures = if is_new_streak { 0 } else { self.earlier_failures + 1 };
        self.retry_at = now + backoff.pause(self.earlier_failures);
        self.failed_at = now;
        self.connection = Connection::Closed;
        self.fault = Some(fault);
        self.scheduler_fault = None;
    }

    // Polls and messages.

    pub fn poller(&self) -> &Poller {
        &self.poller
    }

    pub fn poller_mut(&mut self) -> &mut Poller {
        &mut self.poller
    }

    pub fn can_be_polled(&self) -> bool {
        self.is_open() && !self.poller.is_polling()
    }

    pub fn can_send(&self, now: Time) -> bool {
        self.is_open() && !self.is_sending && now >= self.send_at
    }

    pub fn start_sending(&mut self) {
        self.is_sending = true;
    }

    pub fn end_sending(&mut self) {
        self.is_sending = false;
    }

    /// Some messages could not be delivered, so the next try waits a moment.
    pub fn delay_sending(&mut self, now: Time) {
        self.send_at = now + RESEND;
    }

    pub fn has_calls_under_way(&self) -> bool {
        self.poller.is_polling() || self.is_sending
    }

    // Giving up.

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.is_some()
    }

    /// Gives up on the site. The following cycles drop its shards.
    pub fn abandon(&mut self) {
        self.abandoned.get_or_insert_default();
    }

    /// Closes an abandoned site, and adds to what stays behind there.
    pub fn leave_behind(&mut self, shards: Vec<(ShardName, Vec<JobId>)>) {
        self.connection = Connection::Closed;
        let left = self.abandoned.get_or_insert_default();
        for (shard, jobs) in shards {
            left.entry(shard).or_default().extend(jobs);
        }
    }

    pub fn take_left_behind(&mut self) -> Vec<(ShardName, Vec<JobId>)> {
        self.abandoned.as_mut().map(std::mem::take).into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::at;

    fn fail_to_open(site: &mut Site, kind: FaultKind, now: f64) -> f64 {
        site.start_opening();
        site.opened(Err(Fault::new(kind, "")), at(now));
        site.retry_at.as_secs() - now
    }

    #[test]
    fn a_refused_login_is_retried_far_more_slowly_than_an_outage() {
        let pauses = |kind| {
            let mut site = Site::new("p".into());
            [0.0, 20.0, 60.0].map(|now| fail_to_open(&mut site, kind, now))
        };
        assert_eq!(pauses(FaultKind::Unreachable), [1.0, 2.0, 4.0]);
        assert_eq!(pauses(FaultKind::LoginRefused), [60.0, 120.0, 240.0]);
    }

    #[test]
    fn calls_that_fail_together_count_as_one_failure() {
        let mut site = Site::new("p".into());
        site.opened(Ok(()), at(0.0));
        for _ in 0..5 {
            site.call_failed(Fault::new(FaultKind::Unreachable, ""), at(1.0));
        }
        assert_eq!((site.connection(), site.retry_at), (Connection::Closed, at(2.0)));
    }

    #[test]
    fn an_opening_with_credentials_that_have_since_changed_does_not_count() {
        let mut site = Site::new("p".into());
        site.start_opening();
        site.learn_address();
        site.opened(Err(Fault::new(FaultKind::LoginRefused, "")), at(0.0));
        assert!(site.is_connecting() && !site.is_backing_off(at(0.0)));
    }
}
