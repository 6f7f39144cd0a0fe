//! Runs the real engine on virtual pools with a virtual clock, and the rival rules that it is measured against.
//!
//! A [`Scenario`] describes the pools and the work, and a seed turns it into a draw. A [`Contest`] runs the engine
//! (`driver`) and the rivals (`packed` and `pull`) on the same draws, and compares them with a lower bound (`bound`).
//! All of them submit to the batch systems in `cluster`. Nothing here does I/O. The tests in `src/faults` use the
//! same virtual pools to check the operator's promises.
//!
//! The virtual world's own times are plain seconds from its start. They become `Time` and `Span` where they meet the
//! engine.

mod bound;
pub mod cloud;
pub mod cluster;
mod contest;
mod curve;
pub mod driver;
pub mod event_queue;
#[cfg(feature = "bench")]
mod job_for_each;
#[cfg(feature = "bench")]
mod oracle;
pub mod out_of_reach;
mod pace;
mod packed;
mod pull;
pub mod runner;
mod scenario;
pub mod truth;
mod work;
pub mod world;

pub use cloud::Bill;
pub use contest::{Contest, RIVALS, Setting, geometric_mean};
pub use driver::Summary;
pub use scenario::{Given, Scenario};
pub use work::Work;
pub use world::{Effect, RunTime, Seconds, WORLD_VERSION, World};
