//! The reasons for what the engine decides, as types, and the English for each. The engine itself holds no sentence.

mod attempt;
mod job;
mod pool;
mod sweep;
mod worker;

pub use attempt::{AttemptReason, NotKept};
pub use job::JobReason;
pub use pool::{JobLimitReached, Loss, Obstacle, PoolProblem, ShareReason, Unit};
pub use sweep::{Lateness, Note, StopReason, describe_best, describe_reruns};
pub use worker::WorkerReason;

use crate::api::Duration;
use crate::time::Span;

/// A span as a manifest would give it, such as `1h30m`.
fn duration(span: Span) -> Duration {
    Duration::from_seconds(span.as_secs())
}
