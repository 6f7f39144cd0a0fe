//! One VM, from before its launch until its cloud has shown that it is gone.

use super::usage::WorkerUsage;
use super::{Instance, Power};
use crate::api::WorkerPhase;
use crate::engine::protocol::SiteInfo;
use crate::names::InstanceId;
use crate::reason::WorkerReason;
use crate::record::{Leaving, WorkerRecord};
use crate::time::{Span, Time};

#[derive(Debug, Clone, Copy)]
struct Termination {
    answered: Time,
    accepted: bool,
}

#[derive(Debug, Default)]
pub struct Worker {
    record: WorkerRecord,
    /// Whether the record is in the store. Only then may the VM be asked for.
    is_stored: bool,
    is_launching: bool,
    /// Whether listings have lacked the VM of the last launch for as long as a listing can lag, so that it made none.
    launch_made_nothing: bool,
    /// When the launch was sent that has certainly made the VM. The boot is timed from then.
    boot_began: Option<Time>,
    /// What the latest listing has said of the VM.
    power: Option<Power>,
    /// Since when listings have lacked the VM.
    unlisted_since: Option<Time>,
    termination: Option<Termination>,
    /// The worker's size, for as long as it answers.
    info: Option<SiteInfo>,
    /// Since when we have waited for the worker to answer.
    silent_since: Option<Time>,
    /// Since when the Sweep that has the worker to itself has had no work for the pool.
    unwanted_since: Option<Time>,
    /// The last thing that went wrong with the worker.
    problem: Option<String>,
}

impl Worker {
    pub(super) fn new(record: WorkerRecord) -> Self {
        Self { silent_since: Some(record.asked), record, ..Self::default() }
    }

    pub(super) fn restored(mut record: WorkerRecord, now: Time) -> Self {
        // If the record has no instance, a launch may have been sent just before the crash.
        if record.instance.is_none() || record.sent.is_none() {
            record.sent = Some(now);
        }
        // The clock may have been set back.
        let WorkerRecord { asked, sent, joined, active, leaving, .. } = &mut record;
        let leaving_since = leaving.as_mut().map(|leaving| &mut leaving.since);
        for time in [asked, active].into_iter().chain(sent).chain(joined).chain(leaving_since) {
            *time = time.min(now);
        }
        // The worker's Sweep needs a while to be loaded, and to show that it wants the worker.
        let unwanted_since = Some(now + super::fleet::GRACE_AFTER_RESTART);
        Self { record, is_stored: true, silent_since: Some(now), unwanted_since, ..Self::default() }
    }

    pub fn record(&self) -> &WorkerRecord {
        &self.record
    }

    /// The worker's size, for as long as it answers.
    pub fn info(&self) -> Option<SiteInfo> {
        self.info
    }

    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    pub fn phase(&self) -> WorkerPhase {
        match &self.record {
            WorkerRecord { leaving: Some(Leaving { ending: true, .. }), .. } => WorkerPhase::Terminating,
            WorkerRecord { leaving: Some(_), .. } => WorkerPhase::Draining,
            WorkerRecord { joined: Some(_), .. } => WorkerPhase::Ready,
            WorkerRecord { instance: Some(_), .. } => WorkerPhase::Booting,
            WorkerRecord { instance: None, .. } => WorkerPhase::Launching,
        }
    }

    pub fn is_staying(&self) -> bool {
        self.record.leaving.is_none()
    }

    /// Whether the VM is to be terminated now.
    pub fn is_ending(&self) -> bool {
        self.phase() == WorkerPhase::Terminating
    }

    pub fn has_joined(&self) -> bool {
        self.record.joined.is_some()
    }

    /// Whether the worker can be given a job now.
    pub fn is_ready(&self) -> bool {
        self.is_staying() && self.info.is_some()
    }

    /// Whether the worker is booting, or has stopped answering and may come back.
    pub fn is_awaited(&self) -> bool {
        self.is_staying() && self.info.is_none()
    }

    /// Whether the VM certainly runs nothing.
    pub(super) fn is_off(&self) -> bool {
        matches!(self.power, Some(Power::Off | Power::Gone))
    }

    /// Whether the worker can be forgotten.
    pub(super) fn is_gone(&self) -> bool {
        self.power == Some(Power::Gone) && !self.is_launching
    }

    /// Whether the worker answers although its cloud does not list it. We may be asking another account than the one that
    /// pays for it.
    pub(super) fn is_unlisted_but_alive(&self) -> bool {
        self.unlisted_since.is_some() && self.info.is_some() && self.record.instance.is_some() && !self.is_ending()
    }

    /// Whether listings up to the one that was `asked` for then have lacked the VM for at least `lag`.
    pub(super) fn is_unlisted_for(&self, lag: Span, asked: Time) -> bool {
        self.unlisted_since.is_some_and(|since| asked - since >= lag)
    }

    pub(super) fn is_silent_for(&self, span: Span, now: Time) -> bool {
        self.silent_since.is_some_and(|since| now - since >= span)
    }

    /// In how long an awaited worker is expected to answer. What is late by some time is expected to take as long again.
    pub fn expected_wait(&self, boot_time: Span, now: Time) -> Span {
        match self.silent_since {
            Some(since) if self.has_joined() => now - since,
            _ => (boot_time - (now - self.record.asked)).abs(),
        }
    }

    // Launching.

    pub(super) fn note_stored(&mut self) {
        self.is_stored = true;
    }

    pub(super) fn is_launching(&self) -> bool {
        self.is_launching
    }

    /// A launch whose answer was lost is sent again, under the same name, only when listings have shown that it made nothing.
    pub(super) fn needs_launch(&self) -> bool {
        self.is_stored && self.is_staying() && (self.record.sent.is_none() || self.launch_made_nothing)
    }

    pub(super) fn start_launch(&mut self, now: Time) {
        self.is_launching = true;
        self.launch_made_nothing = false;
        self.record.sent = Some(now);
        self.boot_began = Some(now);
    }

    pub(super) fn launch_accepted(&mut self, id: InstanceId, now: Time) {
        self.is_launching = false;
        self.record.sent = Some(now);
        self.record.instance = Some(id);
        self.problem = None;
    }

    pub(super) fn launch_unanswered(&mut self, problem: String, now: Time) {
        self.is_launching = false;
        self.record.sent = Some(now);
        self.boot_began = None;
        self.problem = Some(problem);
    }

    // Joining and working.

    /// Notes the worker's size, or with `None` that it does not answer.
    pub(super) fn set_info(&mut self, info: Option<SiteInfo>, now: Time) {
        self.info = info;
        self.silent_since = info.is_none().then_some(now);
    }

    /// Marks the worker's first answer. Returns how long its boot took, if we know when that began.
    pub(super) fn join(&mut self, now: Time) -> Option<Span> {
        self.record.joined = Some(now);
        self.record.active = now;
        self.boot_began.map(|began| now - began)
    }

    pub(super) fn note_problem(&mut self, problem: String) {
        self.problem = Some(problem);
    }

    /// Notes whether the Sweep that has the worker to itself has work for the pool. Returns for how long it has had none.
    pub(super) fn note_wanted(&mut self, is_wanted: bool, now: Time) -> Span {
        self.unwanted_since = self.unwanted_since.or(Some(now)).filter(|_| !is_wanted);
        self.unwanted_since.map_or(Span::ZERO, |since| now - since)
    }

    /// Returns whether the record should be saved for that. The time of the last job alone is not worth a write.
    pub(super) fn note_usage(&mut self, usage: WorkerUsage, now: Time) -> bool {
        if usage.jobs > usage.guests || (usage.jobs > 0 && self.record.owner().is_some()) {
            self.record.active = now;
        }
        usage.has_begun_job && !std::mem::replace(&mut self.record.used, true)
    }

    // Leaving.

    /// Gives the worker no more work, and lets its jobs finish. Returns whether it was staying until now.
    pub(super) fn drain(&mut self, why: &WorkerReason, now: Time) -> bool {
        let was_staying = self.is_staying();
        self.record.leaving.get_or_insert_with(|| Leaving { why: why.to_string(), since: now, ending: false });
        was_staying
    }

    /// Has the VM of a draining worker terminated. Returns whether that is new.
    pub(super) fn finish_draining(&mut self) -> bool {
        self.record.leaving.as_mut().is_some_and(|leaving| !std::mem::replace(&mut leaving.ending, true))
    }

    /// Has the VM terminated at once. Returns whether that is new.
    pub(super) fn end(&mut self, why: &WorkerReason, now: Time) -> bool {
        self.drain(why, now);
        self.finish_draining()
    }

    /// Takes the VM to be gone. Returns whether that is new.
    pub(super) fn assume_gone(&mut self) -> bool {
        self.power.replace(Power::Gone) != Some(Power::Gone)
    }

    /// Whether the cloud is to be asked now to terminate the VM. A request with no effect is repeated after `repeat_after`.
    pub(super) fn needs_termination(&self, repeat_after: Span, now: Time) -> bool {
        self.is_ending()
            && !matches!(self.power, Some(Power::Ending | Power::Gone))
            && self.termination.is_none_or(|last| now - last.answered >= repeat_after)
    }

    pub(super) fn note_termination(&mut self, accepted: bool, now: Time) {
        self.termination = Some(Termination { answered: now, accepted });
    }

    pub(super) fn termination_failed(&self) -> bool {
        self.termination.is_some_and(|last| !last.accepted)
    }

    // Listings.

    /// Takes in what a listing, `asked` for then, has of this worker. A listing may lack a new VM for as long as `lag`.
    /// Returns why the worker has ended, if that is new and was not our doing.
    pub(super) fn note_listing(
        &mut self,
        listed: Option<&Instance>,
        asked: Time,
        lag: Span,
        now: Time,
    ) -> Option<WorkerReason> {
        // A listing from before the launch says nothing.
        let sent = self.record.sent.filter(|sent| *sent <= asked && !self.is_launching)?;
        let ended = match listed {
            Some(instance) => self.note_listed(instance),
            None => self.note_unlisted(self.power.is_some() || asked >= sent + lag, asked, lag),
        };
        ended.filter(|why| self.end(why, now))
    }

    fn note_listed(&mut self, instance: &Instance) -> Option<WorkerReason> {
        // A stale listing brings no VM back to life.
        if !self.is_off() || instance.power == Power::Gone {
            self.power = Some(instance.power);
        }
        self.unlisted_since = None;
        self.launch_made_nothing = false;
        self.record.instance = Some(instance.id.clone());
        if instance.address.is_some() {
            self.record.address.clone_from(&instance.address);
        }
        (instance.power != Power::On).then(|| WorkerReason::VmEnded { cloud_said: instance.reason.clone() })
    }

    /// Absence from a listing never shows by itself that a VM is gone. `should_show` says that the VM is not too new for it.
    fn note_unlisted(&mut self, should_show: bool, asked: Time, lag: Span) -> Option<WorkerReason> {
        self.unlisted_since.get_or_insert(asked);
        self.launch_made_nothing = should_show && self.record.instance.is_none();
        let was_terminated = self.termination.is_some_and(|last| last.accepted && last.answered <= asked);
        if (should_show && was_terminated) || (self.launch_made_nothing && self.is_ending()) {
            self.power = Some(Power::Gone);
        }
        let is_lost = self.record.instance.is_some()
            && should_show
            && self.is_unlisted_for(lag, asked)
            && !self.is_unlisted_but_alive();
        is_lost.then_some(WorkerReason::NoLongerListed)
    }
}
