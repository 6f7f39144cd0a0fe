//! One VM, from before its launch until its cloud has shown it gone.

use serde::{Deserialize, Serialize};

use super::Power;
use crate::api::WorkerPhase;
use crate::engine::{CloudId, Facts, InstanceId, Time};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Leaving {
    pub why: String,
    pub since: Time,
    /// Its VM is to be terminated now.
    pub ending: bool,
}

/// What is stored of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub cloud: CloudId,
    pub make: u64,
    pub asked: Time,
    /// When the last launch was sent, or answered.
    pub sent: Option<Time>,
    pub instance: Option<InstanceId>,
    pub address: Option<String>,
    pub joined: Option<Time>,
    /// When it last had a job, or else when it joined or was asked for.
    pub active: Time,
    /// A job has begun on it.
    pub used: bool,
    pub leaving: Option<Leaving>,
}

#[derive(Debug, Default)]
pub struct Worker {
    pub record: Record,
    /// Its record is in the store, so its VM may be asked for.
    pub stored: bool,
    /// A launch is under way.
    pub launching: bool,
    /// The last launch has been looked for in vain, for as long as a listing can lag.
    pub unlaunched: bool,
    /// When the one launch was sent that has certainly made it.
    pub timed: Option<Time>,
    /// As last listed.
    pub power: Option<Power>,
    /// Since when the listings have lacked it.
    pub missing: Option<Time>,
    /// When its VM was last to be terminated, and whether the cloud has agreed.
    pub terminated: Option<(Time, bool)>,
    /// Its size, while it answers.
    pub facts: Option<Facts>,
    /// Since when we have waited for it to answer.
    pub silent: Option<Time>,
    /// The last thing that went wrong with it.
    pub problem: Option<String>,
}

impl Worker {
    pub fn new(record: Record) -> Self {
        Self { silent: Some(record.asked), record, ..Self::default() }
    }

    /// With no instance, its launch may have been sent just before the crash.
    pub fn restored(mut record: Record, now: Time) -> Self {
        record.sent = record.sent.filter(|_| record.instance.is_some()).or(Some(now));
        // The clock may have been set back.
        let Record { asked, sent, joined, active, leaving, .. } = &mut record;
        let since = leaving.as_mut().map(|leaving| &mut leaving.since);
        [asked, active].into_iter().chain(sent).chain(joined).chain(since).for_each(|time| *time = time.min(now));
        Self { record, stored: true, silent: Some(now), ..Self::default() }
    }

    pub fn is_staying(&self) -> bool {
        self.record.leaving.is_none()
    }

    pub fn is_ending(&self) -> bool {
        self.record.leaving.as_ref().is_some_and(|leaving| leaving.ending)
    }

    pub fn is_ready(&self) -> bool {
        self.is_staying() && self.facts.is_some()
    }

    /// It answers, and its cloud does not list it: we may be asking another account than the one that pays for it.
    pub fn is_disowned(&self) -> bool {
        self.missing.is_some() && self.facts.is_some() && self.record.instance.is_some() && !self.is_ending()
    }

    /// It certainly runs nothing.
    pub fn is_off(&self) -> bool {
        matches!(self.power, Some(Power::Off | Power::Gone))
    }

    /// Returns whether that is news.
    pub fn drain(&mut self, why: &str, now: Time) -> bool {
        let news = self.is_staying();
        self.record.leaving.get_or_insert_with(|| Leaving { why: why.into(), since: now, ending: false });
        news
    }

    /// Returns whether that is news.
    pub fn end(&mut self, why: &str, now: Time) -> bool {
        self.drain(why, now);
        self.record.leaving.as_mut().is_some_and(|leaving| !std::mem::replace(&mut leaving.ending, true))
    }

    pub fn phase(&self) -> WorkerPhase {
        match &self.record {
            _ if self.is_ending() => WorkerPhase::Terminating,
            Record { leaving: Some(_), .. } => WorkerPhase::Draining,
            Record { joined: Some(_), .. } => WorkerPhase::Ready,
            Record { instance: Some(_), .. } => WorkerPhase::Booting,
            Record { instance: None, .. } => WorkerPhase::Launching,
        }
    }

    /// For how long its VM has existed.
    pub fn seconds(&self, now: Time) -> f64 {
        self.record.instance.as_ref().map_or(0.0, |_| (now - self.record.asked).max(0.0))
    }
}
