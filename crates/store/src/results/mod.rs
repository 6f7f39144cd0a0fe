//! Builds what a user reads of a Sweep: its results table, and the data of its report.

pub mod inventory;
pub mod lines;
mod patterns;
pub mod report;
mod table;

pub use table::{Given, Live, Table};
