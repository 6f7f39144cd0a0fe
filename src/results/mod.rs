//! Builds what a user reads of a Sweep: its results table, what its tasks printed, and the data of its report.

pub mod inventory;
pub mod kit;
pub mod logs;
mod patterns;
pub mod report;
mod table;

pub use table::{Given, Live, Table};
