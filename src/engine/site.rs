//! Whether a site can be talked to, and when to try it again.

use std::collections::BTreeMap;

use super::{Fault, FaultKind, JobId, PoolName, ShardName, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Closed,
    Opening,
    /// It is being opened with settings that have changed since.
    OpeningStale,
    Open,
    Leaving,
}

#[derive(Debug)]
pub struct Site {
    pub pool: PoolName,
    pub link: Link,
    /// Why it is not open.
    pub fault: Option<Fault>,
    pub retry_at: Time,
    failed_at: Time,
    failures: i32,
    /// When the poll that is under way was sent.
    pub polling: Option<Time>,
    pub polled_at: Time,
    /// How long the last poll took, with its wait for the frontend.
    pub poll_took: f64,
    pub posting: bool,
    /// After a failed delivery, mail waits until then.
    pub post_at: Time,
    /// When a job was last submitted or seen to change.
    pub news_at: Time,
    /// The last poll left journal unread.
    pub behind: bool,
    /// Only an intent names it. A site is forgotten when it has been left, so that intent came after: a dead leader's.
    pub forgotten: bool,
    /// We gave up on it. Its shards are being dropped.
    pub abandoned: bool,
    /// The shards and jobs that were dropped.
    pub left: BTreeMap<ShardName, Vec<JobId>>,
}

impl Site {
    pub fn new(pool: PoolName) -> Self {
        Self {
            pool,
            link: Link::Closed,
            fault: None,
            retry_at: Time::MIN,
            failed_at: Time::MIN,
            failures: 0,
            polling: None,
            poll_took: 0.0,
            posting: false,
            post_at: Time::MIN,
            polled_at: Time::MIN,
            news_at: Time::MIN,
            behind: false,
            forgotten: false,
            abandoned: false,
            left: BTreeMap::new(),
        }
    }

    pub fn forgotten(pool: PoolName) -> Self {
        Self { forgotten: true, ..Self::new(pool) }
    }

    /// Its address or credentials have changed, so what failed may work now.
    pub fn refresh(&mut self) {
        self.link = match self.link {
            Link::Opening | Link::OpeningStale => Link::OpeningStale,
            Link::Closed | Link::Open => Link::Closed,
            Link::Leaving => Link::Leaving,
        };
        (self.fault, self.retry_at, self.failures) = (None, Time::MIN, 0);
    }

    pub fn opened(&mut self, result: Result<(), Fault>, now: Time) {
        match (self.link, result) {
            (Link::OpeningStale, _) => self.link = Link::Closed,
            (_, Ok(())) => (self.link, self.fault) = (Link::Open, None),
            (_, Err(fault)) => self.close(fault, now),
        }
    }

    /// A call failed. Several that fail together close the site once.
    pub fn failed(&mut self, fault: Fault, now: Time) {
        if self.link == Link::Open {
            self.close(fault, now);
        }
    }

    pub fn close(&mut self, fault: Fault, now: Time) {
        // Sites ban an address that keeps failing to log in.
        let refused = matches!(fault.kind, FaultKind::LoginRefused | FaultKind::HostKeyRejected);
        let (first, longest) = if refused { (10.0, 600.0) } else { (1.0, 30.0) };
        self.failures = if now - self.failed_at > 4.0 * longest { 0 } else { self.failures + 1 };
        self.retry_at = now + (first * 2_f64.powi(self.failures)).min(longest);
        (self.link, self.fault, self.failed_at) = (Link::Closed, Some(fault), now);
    }
}
