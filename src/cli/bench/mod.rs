//! The benchmarks that run in the simulator. They are compiled only with the cargo feature `bench`.

pub mod placement;
pub mod workers;
pub mod workflows;
