//! sweepgrid runs one parameter sweep on every cluster that a research group can reach.
//!
//! The library's interface is [`api`], the custom resources. All else is internal to the `sweepgrid` command.

// Those macros panic when nobody reads the stream any more.
#![warn(clippy::print_stderr, clippy::print_stdout)]

pub mod api;
#[doc(hidden)]
pub mod cli;

mod backend;
mod backoff;
mod cloud;
mod controller;
mod dispatch;
mod engine;
mod fault;
#[cfg(test)]
mod fuzz;
mod lease_guard;
mod metrics;
mod model;
mod names;
mod reason;
mod record;
mod remote;
mod results;
mod reuse;
mod search;
mod server;
#[cfg_attr(not(feature = "bench"), allow(dead_code, unused_imports, reason = "some of it serves only the benchmarks"))]
mod sim;
mod space;
mod spill;
mod status;
mod store;
mod text;
mod time;
mod tls;
#[expect(dead_code, reason = "the other half of each format is the runner's")]
mod wire;
