//! Derives every condition of an object from one verdict, so that they always agree.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff;

use super::writer::Notice;
use crate::text::clip;

const MESSAGE_CHARS: usize = 2000;

/// What Flux and `helm --wait` are to see.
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

    /// `more` is a further type and its status. A transition time moves only with its status.
    pub fn conditions(
        &self,
        more: Option<(&str, &str)>,
        old: &[Condition],
        generation: Option<i64>,
        now: &Time,
    ) -> Vec<Condition> {
        let own: &[_] = match self.health {
            Health::InProgress => &[("Ready", "False"), ("Reconciling", "True")],
            Health::Healthy => &[("Ready", "True")],
            Health::Failed => &[("Ready", "False"), ("Stalled", "True")],
        };
        let condition = |(type_, status): (&str, &str)| Condition {
            type_: type_.into(),
            status: status.into(),
            reason: self.reason.clone(),
            message: self.message.clone(),
            observed_generation: generation,
            last_transition_time: old
                .iter()
                .find(|old| old.type_ == type_ && old.status == status)
                .map_or(now, |old| &old.last_transition_time)
                .clone(),
        };
        more.into_iter().chain(own.iter().copied()).map(condition).collect()
    }
}

pub fn ready(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == "Ready")
}

/// An event for a change in the reason of Ready. Steps that every object passes through get none.
pub fn transition(old: &[Condition], new: &[Condition]) -> Option<Notice> {
    let passing = |reason: &str| ["Starting", "Connecting", "Terminating"].contains(&reason);
    let new_ready =
        ready(new).filter(|new| !passing(&new.reason) && ready(old).is_none_or(|old| old.reason != new.reason))?;
    let warning = new.iter().any(|condition| condition.status == "False");
    Some(Notice { warning, reason: new_ready.reason.clone(), note: new_ready.message.clone() })
}

/// The API server keeps whole seconds, and years of four digits.
pub fn time(second: i64) -> Time {
    Time(jiff::Timestamp::from_second(second.min(jiff::Timestamp::MAX.as_second())).unwrap_or_default())
}

pub fn now() -> Time {
    time(jiff::Timestamp::now().as_second())
}
