//! Virtual pools and a virtual clock around the real engine, and the rules that it is measured against. Pure.
//!
//! The virtual world's own times are plain seconds from its start. They become `Time` and `Span` where they meet the engine.

mod agenda;
mod bound;
pub mod cloud;
pub mod cluster;
mod contest;
mod driver;
#[cfg(test)]
pub mod faults;
mod packed;
mod pull;
pub mod runner;
mod scenario;
#[cfg(test)]
mod tests;
pub mod truth;
pub mod world;

pub use cloud::Bill;
pub use contest::{Contest, RIVALS, Setting, geometric_mean};
pub use driver::Summary;
pub use scenario::{Given, Scenario, Work};
pub use world::{RunTime, Seconds, WORLD_VERSION, World};
