//! Keeps what sweepgrid must not lose, and reads it back as tables and reports.

// Those macros panic when nobody reads the stream any more.
#![warn(clippy::print_stderr, clippy::print_stdout)]

pub mod lease_guard;
pub mod results;
pub mod store;

#[cfg(test)]
use sweepgrid_core::fuzz;
use sweepgrid_core::{engine, model, names, record, reuse, search, space, spill, text, time};
use {sweepgrid_api as api, sweepgrid_wire as wire};
