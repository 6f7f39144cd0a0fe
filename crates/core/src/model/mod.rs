//! Models the delay of a pool and the run time of a task, and splits work accordingly. Nothing here does I/O. Times
//! that are plain numbers are in seconds.
//!
//! The model of delay is that of Glatard, Montagnat and Pennec, "An experimental comparison of Grid5000 clusters
//! and the EGEE grid", which is called "the paper" throughout. A job's overhead is the time from its submission to its
//! start. It is modelled as A·n + B, where n is the number of our jobs in flight on the pool.

mod fit;
mod learner;
mod log;
mod means;
mod overhead;
mod pace;
mod run_times;
mod runs;
mod sizes;
mod speeds;
mod split;
mod spread;
mod stall;

pub use fit::{Line, Sample, median};
pub use learner::{Learner, Transfer};
pub use log::{Fitted, LoggedJob, fit_log};
pub use means::{geometric_mean, mean};
pub use overhead::{Offer, Phases, share, share_in_waves};
pub use pace::{PaceLog, Slowdown};
pub use run_times::{Evidence, RunTimes};
pub use runs::{PoolRuns, Run, Runs};
pub use sizes::{Features, SizeSample, Sizes};
pub use speeds::{Speed, rescale};
pub use split::{Lane, split};
pub use spread::{ORDERED_TASKS, spread};

/// A configuration with which property tests try the same cases on every run.
#[cfg(any(test, feature = "testing"))]
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
