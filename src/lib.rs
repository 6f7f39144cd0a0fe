//! sweepgrid runs one parameter sweep on every cluster that a research group can reach.
//!
//! The library's interface is [`api`], the custom resources. All else is internal to the `sweepgrid` command.

// Those macros panic when nobody reads the stream any more.
#![warn(clippy::print_stderr, clippy::print_stdout)]

#[doc(hidden)]
pub mod cli;

mod backend;
mod cloud;
mod controller;
mod dispatch;
#[cfg(test)]
mod faults;
mod kit;
mod logs;
mod metrics;
mod remote;
mod server;
#[cfg(test)]
mod simulations;
mod tls;

pub use sweepgrid_api as api;
#[cfg(test)]
use sweepgrid_core::fuzz;
use sweepgrid_core::{
    engine, fault, model, names, reason, record, reuse, search, sim, space, spill, status, text, time,
};
use sweepgrid_store::{lease_guard, results, store};
use sweepgrid_wire as wire;
