//! The parts of sweepgrid that decide: the space of tasks, the models, the engine, and the simulator around it.

// Those macros panic when nobody reads the stream any more.
#![warn(clippy::print_stderr, clippy::print_stdout)]

pub mod backoff;
pub mod engine;
pub mod fault;
#[cfg(any(test, feature = "testing"))]
#[allow(clippy::unwrap_used, reason = "only tests run it")]
pub mod fuzz;
pub mod model;
pub mod names;
pub mod reason;
pub mod record;
pub mod reuse;
pub mod search;
pub mod sim;
pub mod space;
pub mod spill;
pub mod status;
pub mod text;
pub mod time;

use {sweepgrid_api as api, sweepgrid_wire as wire};
