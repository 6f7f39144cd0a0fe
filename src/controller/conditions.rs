//! Derives all conditions of an object from one summary, so that they always agree.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff;

use super::writer::Notice;
use crate::text::clip;

const MESSAGE_CHARS: usize = 2000;

/// The state of an object as Flux and `helm --wait` understand it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    InProgress,
    Healthy,
    Failed,
}

pub struct Summary {
    pub health: Health,
    pub reason: String,
    pub message: String,
}

impl Summary {
    pub fn new(health: Health, reason: &str, message: impl AsRef<str>) -> Self {
        Self { health, reason: reason.into(), message: clip(message.as_ref(), MESSAGE_CHARS) }
    }

    /// Builds the conditions. `extra` is the type and the status of an additional condition, which comes first. A
    /// condition's transition time changes only when its status does.
    pub fn conditions(
        &self,
        extra: Option<(&str, &str)>,
        old: &[Condition],
        generation: Option<i64>,
        now: &Time,
    ) -> Vec<Condition> {
        let standard: &[_] = match self.health {
            Health::InProgress => &[("Ready", "False"), ("Reconciling", "True")],
            Health::Healthy => &[("Ready", "True")],
            Health::Failed => &[("Ready", "False"), ("Stalled", "True")],
        };
        let condition = |(type_, status): (&str, &str)| {
            let unchanged = old.iter().find(|old| old.type_ == type_ && old.status == status);
            Condition {
                type_: type_.into(),
                status: status.into(),
                reason: self.reason.clone(),
                message: self.message.clone(),
                observed_generation: generation,
                last_transition_time: unchanged.map_or(now, |old| &old.last_transition_time).clone(),
            }
        };
        extra.into_iter().chain(standard.iter().copied()).map(condition).collect()
    }
}

pub fn ready(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == "Ready")
}

/// Returns the event to publish if the reason of Ready has changed. Reasons that every object passes through get no
/// event.
pub fn transition(old: &[Condition], new: &[Condition]) -> Option<Notice> {
    let new_ready = ready(new)?;
    let is_routine = matches!(new_ready.reason.as_str(), "Starting" | "Connecting" | "Terminating");
    let is_unchanged = ready(old).is_some_and(|old| old.reason == new_ready.reason);
    if is_routine || is_unchanged {
        return None;
    }
    let warning = new.iter().any(|condition| condition.status == "False");
    Some(Notice { warning, reason: new_ready.reason.clone(), note: new_ready.message.clone() })
}

/// Converts Unix time to what the API server keeps: whole seconds, and years of at most four digits.
pub fn time(second: i64) -> Time {
    Time(jiff::Timestamp::from_second(second.min(jiff::Timestamp::MAX.as_second())).unwrap_or_default())
}

pub fn now() -> Time {
    time(jiff::Timestamp::now().as_second())
}
