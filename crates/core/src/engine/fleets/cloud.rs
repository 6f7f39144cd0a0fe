//! One cloud that may have VMs of a pool. When the pool is edited to use another, the old one lives on until it has none.

use std::collections::BTreeMap;

use super::{Instance, Power, Worker};
use crate::backoff::Backoff;
use crate::fault::Fault;
use crate::names::InstanceId;
use crate::time::{Span, Time};

/// The time between listings while a VM comes or goes.
const LIST_WHILE_CHANGING: Span = Span::from_secs(2.0);
/// The time between listings while all workers are ready.
const LIST_WHILE_STEADY: Span = Span::from_secs(10.0);
/// The time between listings while there is no worker. These only look for strays.
const LIST_WHILE_EMPTY: Span = Span::from_secs(600.0);
const BACKOFF: Backoff = Backoff::from_secs(2.0, 60.0);
/// A termination that has had no effect is sent again after this long, times the failures in a row.
const TERMINATE_AGAIN: Span = Span::from_secs(5.0);

#[derive(Debug, Default)]
pub struct Cloud {
    /// For how long after a launch a listing may lack the new VM.
    listing_lag: Span,
    /// Whether a listing, or the call that leaves the cloud, is under way.
    is_busy: bool,
    is_terminating: bool,
    /// When the last listing was asked for. `None` if there has been none since the address or credentials were set.
    last_listed: Option<Time>,
    /// Whether a listing has succeeded with the present credentials, and no call has failed since.
    is_working: bool,
    fault: Option<Fault>,
    failures: u32,
    /// VMs with our tags that belong to no worker, each with whether it has yet to be terminated.
    strays: BTreeMap<InstanceId, bool>,
    /// The names of the VMs that we have given up on.
    abandoned: Vec<String>,
}

impl Cloud {
    /// The cloud's address or credentials are new, so nothing that is known of it holds.
    pub fn reset(&mut self, listing_lag: Span) {
        self.listing_lag = listing_lag;
        self.last_listed = None;
        self.is_working = false;
        self.clear_fault();
    }

    pub fn listing_lag(&self) -> Span {
        self.listing_lag
    }

    pub fn is_working(&self) -> bool {
        self.is_working
    }

    /// Whether a listing has succeeded or failed, so that no strays are just about to show.
    pub fn has_been_tried(&self) -> bool {
        self.is_working || self.fault.is_some()
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    pub fn call_failed(&mut self, fault: Fault) {
        self.is_working = false;
        self.fault = Some(fault);
        self.failures += 1;
    }

    /// Reports a fault although calls succeed. Listings slow down as after three failures.
    pub fn set_fault(&mut self, fault: Fault) {
        self.fault = Some(fault);
        self.failures = 3;
    }

    pub fn clear_fault(&mut self) {
        self.fault = None;
        self.failures = 0;
    }

    pub fn strays(&self) -> usize {
        self.strays.len()
    }

    // Listing.

    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// When the next listing is due. `workers` are those in this cloud.
    pub fn next_listing(&self, workers: &[&Worker]) -> Time {
        let interval = if self.fault.is_some() {
            BACKOFF.pause(self.failures.saturating_sub(1))
        } else if !self.strays.is_empty() || workers.iter().any(|worker| !worker.is_ready()) {
            LIST_WHILE_CHANGING
        } else if !workers.is_empty() {
            LIST_WHILE_STEADY
        } else {
            LIST_WHILE_EMPTY
        };
        self.last_listed.map_or(Time::LONG_AGO, |listed| listed + interval)
    }

    pub fn start_listing(&mut self, now: Time) {
        self.is_busy = true;
        self.last_listed = Some(now);
    }

    /// Returns the listed VMs, unless the listing has failed or was made with credentials that have since changed.
    pub fn end_listing(&mut self, result: Result<Vec<Instance>, Fault>) -> Option<Vec<Instance>> {
        self.is_busy = false;
        match result {
            _ if self.last_listed.is_none() => None,
            Ok(instances) => {
                self.is_working = true;
                Some(instances)
            }
            Err(fault) => {
                self.call_failed(fault);
                None
            }
        }
    }

    pub fn set_strays<'a>(&mut self, instances: impl Iterator<Item = &'a Instance>) {
        let existing = instances.filter(|instance| instance.power != Power::Gone);
        self.strays = existing.map(|instance| (instance.id.clone(), instance.power != Power::Ending)).collect();
    }

    // Terminating and leaving.

    /// The VMs to terminate now: those of the `workers` that are due, and the strays. None while another call is under way.
    pub fn start_terminating(&mut self, workers: &[&Worker], now: Time) -> Vec<InstanceId> {
        if self.is_terminating {
            return Vec::new();
        }
        let repeat_after = (TERMINATE_AGAIN * f64::from(self.failures)).clamp(TERMINATE_AGAIN, BACKOFF.longest());
        let due = workers.iter().filter(|worker| worker.needs_termination(repeat_after, now));
        let mut ids: Vec<_> = due.filter_map(|worker| worker.record().instance.clone()).collect();
        for (id, is_due) in &mut self.strays {
            if std::mem::take(is_due) {
                ids.push(id.clone());
            }
        }
        self.is_terminating = !ids.is_empty();
        ids
    }

    pub fn end_terminating(&mut self, result: Result<(), Fault>) {
        self.is_terminating = false;
        match result {
            Ok(()) if self.is_working => self.fault = None,
            Ok(()) => {}
            Err(fault) => self.call_failed(fault),
        }
    }

    /// Gives up on these VMs, and on the strays.
    pub fn abandon(&mut self, vms: Vec<String>) {
        self.abandoned.extend(vms);
        self.abandoned.extend(std::mem::take(&mut self.strays).keys().map(ToString::to_string));
    }

    /// Whether nothing is left to do in the cloud, provided that it has no worker.
    pub fn can_be_left(&self) -> bool {
        self.strays.is_empty() && !self.is_terminating && self.has_been_tried()
    }

    /// Returns the names of the VMs that we have given up on.
    pub fn start_leaving(&mut self) -> Vec<String> {
        self.is_busy = true;
        self.is_working = false;
        std::mem::take(&mut self.abandoned)
    }
}
